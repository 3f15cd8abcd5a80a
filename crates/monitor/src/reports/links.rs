//! `/routez`, `/gatewayz` and `/leafz`, and the links' part of `/varz`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::SystemTime;

use gnatwire_cluster::{LinkKind, LinkStats, Links, PeerInterest};
use gnatwire_core::access::{Entry, Rule};
use gnatwire_transport::Address;
use jiff::Timestamp;
use serde::Serialize;

use crate::connz::switch;
use crate::{Monitor, format};

#[derive(Serialize)]
pub(crate) struct Report {
    server_id: String,
    server_name: String,
    now: Timestamp,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Routes {
        num_routes: usize,
        routes: Vec<Route>,
    },
    Gateways {
        #[serde(flatten)]
        own: Option<Listening>,
        outbound_gateways: BTreeMap<String, Gateway>,
        inbound_gateways: BTreeMap<String, Vec<Gateway>>,
    },
    Leaves {
        leafnodes: usize,
        leafs: Vec<Leaf>,
    },
}

/// What all three kinds have.
#[derive(Serialize)]
struct Link {
    ip: IpAddr,
    port: u16,
    start: Timestamp,
    last_activity: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    rtt: Option<String>,
    uptime: String,
    idle: String,
    in_msgs: u64,
    out_msgs: u64,
    in_bytes: u64,
    out_bytes: u64,
    subscriptions: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subscriptions_list: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls_cipher_suite: Option<String>,
}

#[derive(Serialize)]
struct Route {
    rid: u64,
    remote_id: String,
    remote_name: String,
    did_solicit: bool,
    is_configured: bool,
    #[serde(flatten)]
    link: Link,
    pending_size: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<String>,
    compression: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    import: Option<Permission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    export: Option<Permission>,
}

#[derive(Serialize)]
struct Permission {
    #[serde(skip_serializing_if = "Option::is_none")]
    allow: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deny: Vec<String>,
}

#[derive(Serialize)]
struct Gateway {
    configured: bool,
    connection: GatewayConnection,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accounts: Vec<GatewayAccount>,
}

#[derive(Serialize)]
struct GatewayConnection {
    cid: u64,
    name: String,
    #[serde(flatten)]
    link: Link,
    pending_bytes: usize,
}

#[derive(Serialize)]
struct GatewayAccount {
    name: String,
    num_subs: usize,
    num_queue_subs: usize,
}

#[derive(Serialize)]
struct Leaf {
    id: u64,
    name: String,
    is_spoke: bool,
    account: String,
    #[serde(flatten)]
    link: Link,
    compression: &'static str,
}

#[derive(Serialize)]
struct Listening {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    host: String,
    port: u16,
}

#[derive(Serialize)]
struct Cluster {
    name: Option<String>,
    addr: String,
    cluster_port: u16,
}

#[derive(Serialize)]
pub(crate) struct Summary {
    #[serde(skip_serializing_if = "Option::is_none")]
    cluster: Option<Cluster>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gateway: Option<Listening>,
    #[serde(skip_serializing_if = "Option::is_none")]
    leaf: Option<Listening>,
    routes: usize,
    remotes: usize,
    leafnodes: usize,
}

pub(crate) fn summary(links: &Links) -> Summary {
    let all = links.links();
    let count = |kind| all.iter().filter(|link| link.peer.kind == kind).count();
    let cluster =
        |at: Address| Cluster { name: links.cluster_name(), addr: at.host, cluster_port: at.port };
    Summary {
        cluster: links.route_address().map(cluster),
        gateway: own_gateway(links),
        leaf: links.leaf_address().map(|at| Listening { name: None, host: at.host, port: at.port }),
        routes: count(LinkKind::Route),
        remotes: links.servers().len(),
        leafnodes: count(LinkKind::Leaf),
    }
}

fn own_gateway(links: &Links) -> Option<Listening> {
    let at = links.gateway_address()?;
    Some(Listening { name: links.cluster_name(), host: at.host, port: at.port })
}

pub(crate) fn report(
    monitor: &Monitor,
    endpoint: &str,
    query: &HashMap<String, String>,
) -> Result<Report, String> {
    let get = |name| query.get(name).map(String::as_str).filter(|value| !value.is_empty());
    let subs = get("subs") == Some("detail") || switch("subs", get("subs"))?;
    let view = View { links: monitor.links.as_ref(), subs, now: SystemTime::now() };
    let body = match endpoint {
        "/routez" => {
            let routes: Vec<_> = view.all(LinkKind::Route).map(|link| view.route(&link)).collect();
            Body::Routes { num_routes: routes.len(), routes }
        }
        "/leafz" => {
            let wanted = |link: &LinkStats| {
                get("acc").is_none_or(|name| link.peer.account.as_deref() == Some(name))
            };
            let leafs: Vec<_> =
                view.all(LinkKind::Leaf).filter(wanted).map(|link| view.leaf(&link)).collect();
            Body::Leaves { leafnodes: leafs.len(), leafs }
        }
        _ => {
            let accounts = switch("accs", get("accs"))? || get("acc_name").is_some();
            let (mut outbound_gateways, mut inbound_gateways) =
                (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
            for link in view.all(LinkKind::Gateway) {
                let name = link.peer.cluster.clone();
                if get("gw_name").is_some_and(|wanted| wanted != name) {
                    continue;
                }
                let gateway = view.gateway(&link, |name| {
                    accounts && get("acc_name").is_none_or(|wanted| wanted == name)
                });
                match link.peer.dialled {
                    true => drop(outbound_gateways.insert(name, gateway)),
                    false => inbound_gateways.entry(name).or_default().push(gateway),
                }
            }
            Body::Gateways {
                own: view.links.and_then(own_gateway),
                outbound_gateways,
                inbound_gateways,
            }
        }
    };
    let (server_id, server_name) =
        (monitor.broker.id().to_owned(), monitor.broker.name().to_owned());
    Ok(Report { server_id, server_name, now: format::timestamp(view.now), body })
}

struct View<'a> {
    links: Option<&'a Links>,
    subs: bool,
    now: SystemTime,
}

impl View<'_> {
    fn all(&self, kind: LinkKind) -> impl Iterator<Item = LinkStats> {
        self.links.into_iter().flat_map(Links::links).filter(move |link| link.peer.kind == kind)
    }

    fn interest(&self, link: &LinkStats) -> Vec<PeerInterest> {
        self.links.map(|links| links.interest(link.peer.link)).unwrap_or_default()
    }

    fn link(&self, link: &LinkStats) -> Link {
        let LinkStats { peer, traffic, .. } = link;
        let listed = self.subs.then(|| self.interest(link)).into_iter().flatten();
        Link {
            ip: peer.address.ip(),
            port: peer.address.port(),
            start: format::timestamp(link.started),
            last_activity: format::timestamp(link.last_activity),
            rtt: link.rtt.map(format::rtt),
            uptime: format::uptime(format::between(link.started, self.now)),
            idle: format::uptime(format::between(link.last_activity, self.now)),
            in_msgs: traffic.in_msgs,
            out_msgs: traffic.out_msgs,
            in_bytes: traffic.in_bytes,
            out_bytes: traffic.out_bytes,
            subscriptions: link.subscriptions,
            subscriptions_list: listed.map(|interest| interest.filter.to_string()).collect(),
            tls_version: peer.tls.as_ref().map(|(version, _)| version.clone()),
            tls_cipher_suite: peer.tls.as_ref().map(|(_, cipher)| cipher.clone()),
        }
    }

    fn route(&self, link: &LinkStats) -> Route {
        let peer = &link.peer;
        Route {
            rid: peer.link,
            remote_id: peer.server_id.clone(),
            remote_name: peer.server_name.clone(),
            did_solicit: peer.dialled,
            is_configured: peer.configured,
            link: self.link(link),
            pending_size: link.pending_bytes,
            account: peer.account.clone(),
            compression: link.compression.as_str(),
            import: permission(&link.import),
            export: permission(&link.export),
        }
    }

    fn leaf(&self, link: &LinkStats) -> Leaf {
        let peer = &link.peer;
        Leaf {
            id: peer.link,
            name: peer.server_name.clone(),
            is_spoke: peer.is_hub,
            account: peer.account.clone().unwrap_or_default(),
            link: self.link(link),
            compression: link.compression.as_str(),
        }
    }

    fn gateway(&self, link: &LinkStats, shows: impl Fn(&str) -> bool) -> Gateway {
        let (peer, interest) = (&link.peer, self.interest(link));
        let names: BTreeSet<_> = interest.iter().map(|one| one.account.as_str()).collect();
        let account = |name: &str| {
            let own = interest.iter().filter(|one| one.account == name);
            let num_queue_subs = own.clone().filter(|one| one.queue.is_some()).count();
            GatewayAccount { name: name.to_owned(), num_subs: own.count(), num_queue_subs }
        };
        Gateway {
            configured: peer.configured,
            connection: GatewayConnection {
                cid: peer.link,
                name: peer.server_id.clone(),
                link: self.link(link),
                pending_bytes: link.pending_bytes,
            },
            accounts: names.into_iter().filter(|name| shows(name)).map(account).collect(),
        }
    }
}

fn permission(rule: &Rule) -> Option<Permission> {
    let texts = |entries: &Vec<Entry>| entries.iter().map(Entry::to_string).collect();
    (!rule.is_open())
        .then(|| Permission { allow: rule.allow.as_ref().map(texts), deny: texts(&rule.deny) })
}
