//! The servers of the cluster, and the connections to each.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use gnatwire_core::Topology;
use gnatwire_proto::LinkInfo;
use gnatwire_transport::{Address, Url};

use super::name::Name;
use super::slot::{Layout, Slot};
use super::{DEFAULT_PORT, Routes, gossip};
use crate::link::Link;
use crate::options::is_name;
use crate::reason::quote;
use crate::shared::{Cluster, reachable};
use crate::{ClusterMember, Event, Reason};

/// The most servers in a cluster, beside this one.
pub(super) const MOST_MEMBERS: usize = 1024;
/// The most connections from one server beyond those that this one expects.
const MOST_EXTRA_SLOTS: usize = 1024;
/// The most addresses of one kind that a server may advertise, and the bytes in any of them, its id
/// or its name.
const MOST_URLS: usize = 32;
const LONGEST_TEXT: usize = 256;

/// The links to each server, by its id.
pub(super) type Directory = BTreeMap<String, (Layout, BTreeMap<Slot, Arc<Link>>)>;

pub(super) struct Mesh {
    pub(super) name: Name,
    pub(super) members: BTreeMap<String, Member>,
    next_claim: u64,
    /// What clients were last told.
    topology: Topology,
}

/// A server to which at least one connection is up, or in its handshake.
pub(super) struct Member {
    /// The latest that it has said of itself.
    pub(super) info: LinkInfo,
    /// Where it accepts routes.
    pub(super) address: Address,
    pub(super) layout: Layout,
    holders: BTreeMap<Slot, Holder>,
    /// Whether its joining has been announced.
    has_joined: bool,
}

struct Holder {
    claim: u64,
    origin: Origin,
    /// Absent during the handshake.
    link: Option<Arc<Link>>,
}

/// How a connection came about.
#[derive(Debug, Clone)]
pub(super) struct Origin {
    pub(super) dialled: bool,
    /// The configured route that was dialled, if it was one.
    pub(super) via: Option<Address>,
    pub(super) local: IpAddr,
    pub(super) remote: SocketAddr,
}

/// The right to a slot, until it is dropped or a better claim takes it.
pub(super) struct Claim {
    pub(super) routes: Arc<Routes>,
    pub(super) id: String,
    pub(super) slot: Slot,
    number: u64,
}

impl Mesh {
    pub(super) fn new(name: Name) -> Self {
        Self { name, members: BTreeMap::new(), next_claim: 0, topology: Topology::default() }
    }

    /// Whether every slot to the server `id` is taken.
    pub(super) fn is_full(&self, id: &str) -> bool {
        self.members.get(id).is_some_and(|member| member.vacancy().is_none())
    }

    pub(super) fn joined(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.has_joined)
    }
}

impl Member {
    pub(super) fn link(&self, slot: &Slot) -> Option<&Arc<Link>> {
        self.holders.get(slot)?.link.as_ref()
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Arc<Link>> {
        self.holders.values().filter_map(|holder| holder.link.as_ref())
    }

    pub(super) fn vacancy(&self) -> Option<Slot> {
        self.layout.slots().find(|slot| !self.holders.contains_key(slot))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.layout.slots().all(|slot| self.link(&slot).is_some())
    }

    fn names(&self) -> (String, String) {
        (self.info.server_id.clone(), self.info.server_name.clone())
    }

    fn describe(&self) -> ClusterMember {
        let info = &self.info;
        let urls = |urls: &[String]| -> Vec<String> {
            let usable = urls.iter().filter(|url| is_text(url));
            usable.take(MOST_URLS).cloned().collect()
        };
        ClusterMember {
            id: info.server_id.clone(),
            name: info.server_name.clone(),
            is_complete: self.is_complete(),
            is_lame_duck: info.ldm,
            connect_urls: urls(&info.connect_urls),
            ws_connect_urls: urls(&info.ws_connect_urls),
            gateway_url: Some(info.gateway_url.clone()).filter(|url| is_text(url)),
            leaf_urls: urls(&info.leafnode_urls),
        }
    }
}

pub(super) fn is_text(text: &str) -> bool {
    is_name(text) && text.len() <= LONGEST_TEXT
}

/// Where the server that says `info` accepts routes, if it says so in full.
pub(super) fn advertised(info: &LinkInfo) -> Option<Address> {
    let url: Url = Some(&info.ip).filter(|ip| is_text(ip))?.parse().ok()?;
    Some(url.address(DEFAULT_PORT))
}

impl Routes {
    /// Meets the cluster name of a peer.
    pub(super) fn meet(&self, theirs: &str, is_dynamic: bool) -> Result<(), Reason> {
        let mesh = &mut *self.mesh.lock();
        let is_alone = mesh.joined().next().is_none();
        if mesh.name.meet(theirs, is_dynamic, is_alone)? {
            tracing::info!("Cluster name updated to {}", mesh.name);
            self.shared.emit(Event::ClusterRenamed(mesh.name.to_string()));
        }
        self.publish(mesh);
        Ok(())
    }

    /// Takes a slot to the server that says `info`: the one that it asks for, or if this server
    /// dialled, the first that is vacant.
    pub(super) fn claim(
        self: &Arc<Self>,
        info: &LinkInfo,
        origin: Origin,
    ) -> Result<Claim, Reason> {
        let (id, own_id) = (&info.server_id, self.shared.broker.id());
        let mesh = &mut *self.mesh.lock();
        self.check_identity(mesh, info)?;
        let layout = self.layout(info)?;
        let requested = (!origin.dialled).then(|| layout.requested(info)).transpose()?;
        let address = advertised(info);
        let member = mesh.members.entry(id.clone()).or_insert_with(|| Member {
            info: info.clone(),
            address: address.unwrap_or(SocketAddr::new(origin.remote.ip(), info.port).into()),
            layout: layout.clone(),
            holders: BTreeMap::new(),
            has_joined: false,
        });
        if member.layout.pool != layout.pool {
            // The peer has been reloaded. It is met afresh once the old connections have gone.
            member.links().for_each(|link| link.close(Reason::Reconfigured));
            return Err(Reason::Reconfigured);
        }
        let slot = requested.or_else(|| member.vacancy()).ok_or(Reason::Duplicate)?;
        match member.holders.get(&slot) {
            // Both dialled at once. On both sides the connection from the lesser id stays.
            Some(ours) if ours.origin.dialled && **id < *own_id => {
                ours.link.iter().for_each(|link| link.close(Reason::Duplicate));
            }
            // The peer may know better than we do that the first one is dead.
            Some(first) => {
                first.link.iter().for_each(|link| link.probe());
                return Err(Reason::Duplicate);
            }
            None if member.holders.len() >= layout.slots().count() + MOST_EXTRA_SLOTS => {
                return Err(Reason::Refused("the peer pins too many accounts".to_owned()));
            }
            None => {}
        }
        mesh.next_claim += 1;
        member.holders.insert(slot.clone(), Holder { claim: mesh.next_claim, origin, link: None });
        Ok(Claim { routes: Arc::clone(self), id: id.clone(), slot, number: mesh.next_claim })
    }

    fn check_identity(&self, mesh: &Mesh, info: &LinkInfo) -> Result<(), Reason> {
        let LinkInfo { server_id: id, server_name: name, .. } = info;
        if !is_text(id) || name.len() > LONGEST_TEXT || name.contains(char::is_control) {
            return Err(Reason::Protocol("the peer's id or name is not usable".to_owned()));
        } else if id == self.shared.broker.id() {
            return Err(Reason::Itself);
        } else if mesh.members.contains_key(id) {
            return Ok(());
        } else if mesh.members.len() >= MOST_MEMBERS {
            return Err(Reason::Refused(format!("the cluster has {MOST_MEMBERS} other servers")));
        }
        let namesake = mesh.members.values().find(|member| member.info.server_name == *name);
        // It may be this very server's earlier self, whose host vanished without a word.
        namesake.into_iter().flat_map(Member::links).for_each(|link| link.probe());
        if namesake.is_some() || name == self.shared.broker.name() {
            return Err(Reason::DuplicateName(quote(name.as_bytes())));
        }
        Ok(())
    }

    /// Notes what a server now says of itself.
    pub(super) fn update(&self, info: LinkInfo) {
        let mesh = &mut *self.mesh.lock();
        let Some(member) = mesh.members.get_mut(&info.server_id) else { return };
        let (id, name) = member.names();
        if info.ldm && !member.info.ldm {
            tracing::info!("Server {name:?} is in lame duck mode");
            self.shared.emit(Event::ServerLeaving { id, name: name.clone() });
        }
        if let Some(address) = advertised(&info) {
            member.address = address;
        }
        let was_leaving = member.info.ldm;
        member.info = info;
        // Its connections do not keep order among themselves, and neither of these goes back.
        member.info.ldm |= was_leaving;
        member.info.server_name = name;
        self.publish(mesh);
    }

    /// Closes the connections for which `why` has a reason, given the configured route of each.
    pub(super) fn drop_routes(&self, why: impl Fn(Option<&Address>) -> Option<Reason>) {
        let mesh = &mut *self.mesh.lock();
        for (id, member) in &mut mesh.members {
            let mut is_remade = false;
            member.holders.retain(|_, holder| {
                let Some(reason) = why(holder.origin.via.as_ref()) else { return true };
                is_remade |= reason == Reason::Reconfigured;
                if reason == Reason::Removed {
                    self.forget_discovered(id);
                }
                // A handshake that has lost its slot ends by itself.
                holder.link.as_ref().map(|link| link.close(reason)).is_some()
            });
            if is_remade && let Ok(layout) = self.layout(&member.info) {
                member.layout = layout;
            }
        }
        mesh.members.retain(|_, member| !member.holders.is_empty());
        self.publish(mesh);
    }

    /// Passes on whatever has changed: to the dialling tasks, the other links, and clients.
    pub(super) fn publish(&self, mesh: &mut Mesh) {
        self.changed.send_replace(());
        let entries = mesh.members.iter().map(|(id, member)| {
            let links =
                member.holders.iter().filter_map(|(s, h)| Some((s.clone(), h.link.clone()?)));
            (id.clone(), (member.layout.clone(), links.collect()))
        });
        self.directory.store(Arc::new(entries.collect()));
        let servers = mesh.joined().map(Member::describe).collect();
        let mut cluster = Cluster { servers, ..Cluster::default() };
        mesh.name.describe(&mut cluster);
        let topology = self.topology(mesh, &cluster);
        if topology != mesh.topology {
            mesh.topology = topology.clone();
            self.shared.broker.set_topology(topology);
        }
        if *self.shared.cluster.borrow() != cluster {
            self.shared.cluster.send_replace(cluster);
            self.shared.poke_links();
        }
    }

    fn topology(&self, mesh: &Mesh, cluster: &Cluster) -> Topology {
        let mut topology = Topology::default();
        topology.cluster.clone_from(&cluster.name);
        topology.cluster_dynamic = mesh.name.is_dynamic();
        if self.settings.load().options.no_advertise {
            return topology;
        }
        let holders = mesh.joined().flat_map(|member| member.holders.values());
        let mut locals: BTreeSet<_> = holders.map(|holder| holder.origin.local).collect();
        if self.shared.is_lame_duck() {
            locals.clear();
        }
        let urls = |own: &[Address], theirs: fn(&ClusterMember) -> &Vec<String>| {
            let own = own.iter().flat_map(|own| locals.iter().map(|&ip| reachable(own, ip)));
            let staying = cluster.servers.iter().filter(|server| !server.is_lame_duck);
            let all = own.map(|own| own.to_string()).chain(staying.flat_map(theirs).cloned());
            Vec::from_iter(all.collect::<BTreeSet<_>>())
        };
        let clients = self.shared.advertised().clients;
        topology.connect_urls = urls(&clients.tcp, |server| &server.connect_urls);
        topology.ws_connect_urls = urls(&clients.websocket, |server| &server.ws_connect_urls);
        topology
    }
}

impl Claim {
    fn holder<'a>(&self, member: &'a mut Member) -> Option<&'a mut Holder> {
        member.holders.get_mut(&self.slot).filter(|holder| holder.claim == self.number)
    }

    /// Puts `link` in the slot, unless the claim has been lost.
    pub(super) fn fill(&self, link: &Arc<Link>) -> Result<(), Reason> {
        let routes = &self.routes;
        let mesh = &mut *routes.mesh.lock();
        let member = mesh.members.get_mut(&self.id).ok_or(Reason::Duplicate)?;
        self.holder(member).ok_or(Reason::Duplicate)?.link = Some(Arc::clone(link));
        if !std::mem::replace(&mut member.has_joined, true) {
            let (id, name) = member.names();
            if member.info.jetstream && member.info.gnatwire_version.is_empty() {
                tracing::warn!(
                    "Server {name:?} is nats-server with JetStream enabled. Replicated JetStream \
                     cannot be shared between nats-server and gnatwire: this server will not vote \
                     or hold replicas, so the nats-server members need a quorum among themselves, \
                     and its clients cannot use their JetStream API. Connect this server as a leaf \
                     node for that. If it has JetStream too, both kinds answer the same requests: \
                     turn it off on one kind"
                );
            }
            routes.shared.emit(Event::ServerJoined { id, name });
            gossip::introduce(mesh, &self.id);
        }
        routes.publish(mesh);
        Ok(())
    }

    /// Puts the slot's account in the pool, as the peer has refused to pin it.
    pub(super) fn unpin(&self) {
        let mut mesh = self.routes.mesh.lock();
        if let Some((member, account)) = mesh.members.get_mut(&self.id).zip(self.slot.account()) {
            let name = &member.info.server_name;
            tracing::warn!(
                "Server {name:?} has no route of its own for account {account:?}, which goes in \
                 the pool instead. cluster.accounts and system_account should be the same on both"
            );
            member.layout.unpin(account);
            member.links().for_each(|link| link.poke());
        }
    }

    /// Tries all pinned accounts again, as the peer has been given a new one.
    pub(super) fn repin(&self) {
        let mesh = &mut *self.routes.mesh.lock();
        let Some(member) = mesh.members.get_mut(&self.id) else { return };
        if let Ok(layout) = self.routes.layout(&member.info)
            && layout.pool == member.layout.pool
        {
            member.layout = layout;
            member.links().for_each(|link| link.poke());
            self.routes.publish(mesh);
        }
    }

    /// Gives the slot up. `reason` is told if it was the last to that server.
    pub(super) fn release(&self, reason: &Reason) {
        let mesh = &mut *self.routes.mesh.lock();
        let Some(member) = mesh.members.get_mut(&self.id) else { return };
        if self.holder(member).is_none() {
            return;
        }
        member.holders.remove(&self.slot);
        if member.links().next().is_none() && std::mem::take(&mut member.has_joined) {
            let (id, name) = member.names();
            self.routes.shared.emit(Event::ServerLeft { id, name, reason: reason.clone() });
        }
        if member.holders.is_empty() {
            mesh.members.remove(&self.id);
        }
        self.routes.publish(mesh);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release(&Reason::Duplicate);
    }
}
