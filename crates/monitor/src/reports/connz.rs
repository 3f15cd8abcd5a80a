//! `/connz`: a sorted page of connections.

use std::cmp::{Ordering, Reverse};
use std::collections::HashMap;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use gnatwire_core::Broker;
use gnatwire_core::access::ConnectionType;
use gnatwire_core::accounts::DEFAULT;
use gnatwire_core::stats::{ConnectionInfo, SubscriptionInfo};
use jiff::Timestamp;
use serde::Serialize;

use crate::format;

const DEFAULT_LIMIT: usize = 1024;

/// What the query asks for.
pub(crate) struct Selection {
    open: bool,
    closed: bool,
    cid: Option<u64>,
    account: Option<String>,
    user: Option<String>,
    /// There are no MQTT clients, so none is found by such an id.
    names_mqtt_client: bool,
    /// Whether users and accounts are shown.
    auth: bool,
    order: Order,
    subs: Subs,
    offset: usize,
    limit: usize,
}

type Order = fn(&ConnectionInfo, &ConnectionInfo, SystemTime) -> Ordering;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Subs {
    Counted,
    Listed,
    Detailed,
}

#[derive(Serialize)]
pub(crate) struct Connz {
    server_id: String,
    now: Timestamp,
    num_connections: usize,
    total: usize,
    offset: usize,
    limit: usize,
    connections: Vec<Connection>,
}

#[derive(Serialize)]
struct Connection {
    cid: u64,
    kind: &'static str,
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    ip: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    start: Timestamp,
    last_activity: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rtt: Option<String>,
    uptime: String,
    idle: String,
    pending_bytes: usize,
    in_msgs: u64,
    out_msgs: u64,
    in_bytes: u64,
    out_bytes: u64,
    stalls: u64,
    subscriptions: usize,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    lang: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls_cipher_suite: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    authorized_user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    account: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subscriptions_list: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subscriptions_list_detail: Vec<Subscription>,
}

#[derive(Serialize)]
struct Subscription {
    subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    qgroup: Option<String>,
    sid: String,
    msgs: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<u64>,
    cid: u64,
}

fn until_end(connection: &ConnectionInfo, from: SystemTime, now: SystemTime) -> Duration {
    format::between(from, connection.closed.map_or(now, |(stop, _)| stop))
}

/// Counts and recency put the largest first; the rest put the smallest first.
fn order(name: &str, only_closed: bool) -> Result<Order, String> {
    macro_rules! by {
        (|$connection:ident, $now:pat_param| $key:expr) => {
            |a, b, $now| {
                let key = |$connection: &ConnectionInfo| $key;
                key(a).cmp(&key(b))
            }
        };
    }
    Ok(match name {
        "cid" => by!(|c, _| c.id),
        "start" => by!(|c, _| c.started),
        "subs" => by!(|c, _| Reverse(c.subscriptions)),
        "pending" => by!(|c, _| Reverse(c.pending_bytes)),
        "msgs_to" => by!(|c, _| Reverse(c.traffic.out_msgs)),
        "msgs_from" => by!(|c, _| Reverse(c.traffic.in_msgs)),
        "bytes_to" => by!(|c, _| Reverse(c.traffic.out_bytes)),
        "bytes_from" => by!(|c, _| Reverse(c.traffic.in_bytes)),
        "last" => by!(|c, _| Reverse(c.last_activity)),
        "idle" => by!(|c, now| Reverse(until_end(c, c.last_activity, now))),
        "uptime" => by!(|c, now| until_end(c, c.started, now)),
        "rtt" => by!(|c, _| Reverse(c.rtt)),
        "stop" | "reason" if !only_closed => {
            return Err(format!("sort by {name} only valid on closed connections"));
        }
        "stop" => by!(|c, _| Reverse(c.closed.map(|(stop, _)| stop))),
        "reason" => by!(|c, _| c.closed.map(|(_, reason)| reason.to_string())),
        _ => return Err(format!("invalid sorting option: {name:?}")),
    })
}

fn number<T: FromStr>(name: &str, text: Option<&str>) -> Result<Option<T>, String> {
    let parse = |text: &str| text.parse().map_err(|_| format!("{name} {text:?} is not a count"));
    text.map(parse).transpose()
}

/// A query option that is on or off.
pub(crate) fn switch(name: &str, text: Option<&str>) -> Result<bool, String> {
    match text.unwrap_or_default().to_ascii_lowercase().as_str() {
        "" | "0" | "f" | "false" => Ok(false),
        "1" | "t" | "true" => Ok(true),
        other => Err(format!("{name} {other:?} is not true or false")),
    }
}

impl Selection {
    pub(crate) fn parse(query: &HashMap<String, String>) -> Result<Self, String> {
        let get = |name| query.get(name).map(String::as_str).filter(|value| !value.is_empty());
        let word = |name, default: &str| get(name).unwrap_or(default).to_ascii_lowercase();
        let (open, closed) = match word("state", "open").as_str() {
            "open" => (true, false),
            "closed" => (false, true),
            "any" | "all" => (true, true),
            other => return Err(format!("state {other:?} is not open, closed or any")),
        };
        let subs = match word("subs", "0").as_str() {
            "0" | "f" | "false" => Subs::Counted,
            "1" | "t" | "true" => Subs::Listed,
            "detail" => Subs::Detailed,
            other => return Err(format!("subs {other:?} is not true, false or detail")),
        };
        Ok(Self {
            open,
            closed,
            cid: number("cid", get("cid"))?.filter(|&cid| cid > 0),
            account: get("acc").map(str::to_owned),
            user: get("user").map(str::to_owned),
            names_mqtt_client: get("mqtt_client").is_some(),
            auth: switch("auth", get("auth"))? || get("acc").or(get("user")).is_some(),
            order: order(&word("sort", "cid"), !open)?,
            subs,
            offset: number("offset", get("offset"))?.unwrap_or(0),
            limit: number("limit", get("limit"))?.filter(|&n| n > 0).unwrap_or(DEFAULT_LIMIT),
        })
    }

    pub(crate) fn report(&self, broker: &Broker) -> Connz {
        let mut all = if self.open { broker.connections() } else { Vec::new() };
        if self.closed {
            all.extend(broker.closed_connections());
        }
        all.retain(|connection| {
            !self.names_mqtt_client
                && self.cid.is_none_or(|cid| cid == connection.id)
                && self.account.as_ref().is_none_or(|name| *name == connection.account)
                && self.user.as_ref().is_none_or(|name| *name == connection.user)
        });
        let (total, now) = (all.len(), SystemTime::now());
        all.sort_by(|a, b| (self.order)(a, b, now));

        let page = all.into_iter().skip(self.offset).take(self.limit);
        let connections: Vec<_> = page.map(|info| self.describe(info, broker, now)).collect();
        Connz {
            server_id: broker.id().to_owned(),
            now: format::timestamp(now),
            num_connections: connections.len(),
            total,
            offset: self.offset,
            limit: self.limit,
            connections,
        }
    }

    fn describe(&self, info: ConnectionInfo, broker: &Broker, now: SystemTime) -> Connection {
        let subscriptions = |wanted| {
            (self.subs == wanted).then(|| broker.subscriptions(info.id)).into_iter().flatten()
        };
        let detail = |subscription: SubscriptionInfo| Subscription {
            subject: subscription.filter.to_string(),
            qgroup: subscription.queue,
            sid: subscription.sid,
            msgs: subscription.delivered,
            max: subscription.limit,
            cid: info.id,
        };
        Connection {
            cid: info.id,
            kind: "Client",
            r#type: if info.connection_type == ConnectionType::WebSocket {
                "websocket"
            } else {
                "nats"
            },
            ip: info.address.map(|address| address.ip()),
            port: info.address.map(|address| address.port()),
            start: format::timestamp(info.started),
            last_activity: format::timestamp(info.last_activity),
            stop: info.closed.map(|(stop, _)| format::timestamp(stop)),
            reason: info.closed.map(|(_, reason)| reason.to_string()),
            rtt: info.rtt.map(format::rtt),
            uptime: format::uptime(until_end(&info, info.started, now)),
            idle: format::uptime(until_end(&info, info.last_activity, now)),
            pending_bytes: info.pending_bytes,
            in_msgs: info.traffic.in_msgs,
            out_msgs: info.traffic.out_msgs,
            in_bytes: info.traffic.in_bytes,
            out_bytes: info.traffic.out_bytes,
            stalls: info.traffic.stalls,
            subscriptions: info.subscriptions,
            subscriptions_list: subscriptions(Subs::Listed).map(|s| s.filter.to_string()).collect(),
            subscriptions_list_detail: subscriptions(Subs::Detailed).map(detail).collect(),
            tls_version: info.tls.as_deref().map(|(version, _)| version.clone()),
            tls_cipher_suite: info.tls.as_deref().map(|(_, cipher)| cipher.clone()),
            authorized_user: if self.auth { info.user } else { String::new() },
            account: Some(info.account)
                .filter(|name| self.auth && name != DEFAULT)
                .unwrap_or_default(),
            name: info.name,
            lang: info.lang,
            version: info.version,
        }
    }
}
