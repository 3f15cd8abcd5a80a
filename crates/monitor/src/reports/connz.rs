//! `/connz`: a sorted page of connections.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use gnatwire_core::Filter;
use gnatwire_core::access::ConnectionType;
use gnatwire_core::accounts::DEFAULT;
use gnatwire_core::stats::ConnectionInfo;
use jiff::Timestamp;
use serde::Serialize;

use super::{PAGE, Subscription};
use crate::params::Params;
use crate::{Monitor, format};

/// Which connections [`Monitor::connz`] shows, and what of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnzOptions {
    /// Open ones, closed ones or both.
    pub state: State,
    /// Only the one with this number.
    pub cid: Option<u64>,
    /// Only those of this account.
    pub account: Option<String>,
    /// Only those of this user.
    pub user: Option<String>,
    /// Only those with a subscription that overlaps this.
    pub filter_subject: Option<Filter>,
    /// Whether users and accounts are shown. Filtering by either shows them too.
    pub auth: bool,
    /// What is shown of their subscriptions.
    pub subscriptions: Listing,
    /// Their order.
    pub sort: Sort,
    /// How many to pass over.
    pub offset: usize,
    /// The size of a page. 1,024.
    pub limit: Option<usize>,
}

/// Whether connections are open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Open.
    #[default]
    Open,
    /// Closed, and still remembered.
    Closed,
    /// Either.
    Any,
}

/// How much is shown of subscriptions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// Their number.
    #[default]
    Count,
    /// Their subjects too.
    Subjects,
    /// All that is known of each.
    Detail,
}

/// An order of connections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sort {
    /// Oldest first.
    #[default]
    Cid,
    /// Earliest start first.
    Start,
    /// Most subscriptions first.
    Subs,
    /// Most pending bytes first.
    Pending,
    /// Most messages sent to it first.
    MsgsTo,
    /// Most messages from it first.
    MsgsFrom,
    /// Most bytes sent to it first.
    BytesTo,
    /// Most bytes from it first.
    BytesFrom,
    /// Most recently active first.
    Last,
    /// Longest idle first.
    Idle,
    /// Shortest open first.
    Uptime,
    /// Longest round trip first.
    Rtt,
    /// Most recently closed first.
    Stop,
    /// By the reason for closing.
    Reason,
    /// Most messages in both directions first.
    Busiest,
}

/// A page of connections.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Connz {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// How many are on this page.
    pub num_connections: usize,
    /// How many there are on all pages.
    pub total: usize,
    /// How many come before this page.
    pub offset: usize,
    /// The size of a page.
    pub limit: usize,
    /// The page.
    pub connections: Vec<Connection>,
}

/// A client's connection.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Connection {
    /// The server's number for it.
    pub cid: u64,
    /// `Client`.
    pub kind: &'static str,
    /// `nats` or `websocket`.
    #[serde(rename = "type")]
    pub transport: &'static str,
    /// Where it comes from.
    #[serde(skip_serializing_if = "format::is_default")]
    pub ip: Option<IpAddr>,
    /// From which port.
    #[serde(skip_serializing_if = "format::is_default")]
    pub port: Option<u16>,
    /// When it was made.
    pub start: Timestamp,
    /// When it last carried more than a ping.
    pub last_activity: Timestamp,
    /// The latest round-trip time.
    #[serde(skip_serializing_if = "format::is_default", serialize_with = "format::as_rtt")]
    pub rtt: Option<Duration>,
    /// How long it has been open.
    #[serde(serialize_with = "format::as_uptime")]
    pub uptime: Duration,
    /// How long it has carried nothing.
    #[serde(serialize_with = "format::as_uptime")]
    pub idle: Duration,
    /// When it closed.
    #[serde(skip_serializing_if = "format::is_default")]
    pub stop: Option<Timestamp>,
    /// Why it closed.
    #[serde(skip_serializing_if = "format::is_default")]
    pub reason: Option<String>,
    /// Bytes that wait to be written to it.
    pub pending_bytes: usize,
    /// Messages received.
    pub in_msgs: u64,
    /// Messages sent.
    pub out_msgs: u64,
    /// Header and payload bytes received.
    pub in_bytes: u64,
    /// Header and payload bytes sent.
    pub out_bytes: u64,
    /// How often it was paused for a subscriber that was behind.
    pub stalls: u64,
    /// How many subscriptions it has.
    pub subscriptions: usize,
    /// The application's name for it.
    #[serde(skip_serializing_if = "format::is_default")]
    pub name: String,
    /// The language of its library.
    #[serde(skip_serializing_if = "format::is_default")]
    pub lang: String,
    /// The version of its library.
    #[serde(skip_serializing_if = "format::is_default")]
    pub version: String,
    /// Its TLS version.
    #[serde(skip_serializing_if = "format::is_default")]
    pub tls_version: Option<String>,
    /// Its cipher suite.
    #[serde(skip_serializing_if = "format::is_default")]
    pub tls_cipher_suite: Option<String>,
    /// Its user.
    #[serde(skip_serializing_if = "format::is_default")]
    pub authorized_user: String,
    /// Its account, unless that is the default one.
    #[serde(skip_serializing_if = "format::is_default")]
    pub account: String,
    /// The subjects of its subscriptions.
    #[serde(skip_serializing_if = "format::is_default")]
    pub subscriptions_list: Vec<String>,
    /// Its subscriptions.
    #[serde(skip_serializing_if = "format::is_default")]
    pub subscriptions_list_detail: Vec<Subscription>,
}

fn until_end(connection: &ConnectionInfo, from: SystemTime, now: SystemTime) -> Duration {
    format::between(from, connection.closed.map_or(now, |(stop, _)| stop))
}

impl Sort {
    fn parse(name: &str, state: State) -> Result<Self, String> {
        Ok(match name {
            "stop" | "reason" if state != State::Closed => {
                return Err(format!("sort by {name} only valid on closed connections"));
            }
            "cid" => Self::Cid,
            "start" => Self::Start,
            "subs" => Self::Subs,
            "pending" => Self::Pending,
            "msgs_to" => Self::MsgsTo,
            "msgs_from" => Self::MsgsFrom,
            "bytes_to" => Self::BytesTo,
            "bytes_from" => Self::BytesFrom,
            "last" => Self::Last,
            "idle" => Self::Idle,
            "uptime" => Self::Uptime,
            "rtt" => Self::Rtt,
            "stop" => Self::Stop,
            "reason" => Self::Reason,

            _ => return Err(format!("invalid sorting option: {name:?}")),
        })
    }

    fn apply(self, all: &mut [ConnectionInfo], now: SystemTime) {
        match self {
            Self::Cid => all.sort_by_cached_key(|c| c.id),
            Self::Start => all.sort_by_cached_key(|c| c.started),
            Self::Subs => all.sort_by_cached_key(|c| Reverse(c.subscriptions)),
            Self::Pending => all.sort_by_cached_key(|c| Reverse(c.pending_bytes)),
            Self::MsgsTo => all.sort_by_cached_key(|c| Reverse(c.traffic.out_msgs)),
            Self::MsgsFrom => all.sort_by_cached_key(|c| Reverse(c.traffic.in_msgs)),
            Self::BytesTo => all.sort_by_cached_key(|c| Reverse(c.traffic.out_bytes)),
            Self::BytesFrom => all.sort_by_cached_key(|c| Reverse(c.traffic.in_bytes)),
            Self::Last => all.sort_by_cached_key(|c| Reverse(c.last_activity)),
            Self::Idle => all.sort_by_cached_key(|c| Reverse(until_end(c, c.last_activity, now))),
            Self::Uptime => all.sort_by_cached_key(|c| until_end(c, c.started, now)),
            Self::Rtt => all.sort_by_cached_key(|c| Reverse(c.rtt)),
            Self::Stop => all.sort_by_cached_key(|c| Reverse(c.closed.map(|(stop, _)| stop))),
            Self::Busiest => all.sort_by_key(|c| Reverse(c.traffic.in_msgs + c.traffic.out_msgs)),
            Self::Reason => all.sort_by_cached_key(|c| c.closed.map(|(_, why)| why.to_string())),
        }
    }
}

impl Listing {
    pub(super) fn parse(params: &Params) -> Result<Self, String> {
        let is_detail = params.get(&["subs"]).is_some_and(|it| it.eq_ignore_ascii_case("detail"));
        if is_detail || params.switch(&["subscriptions_detail"])? {
            return Ok(Self::Detail);
        }
        let is_on = params
            .switch(&["subs", "subscriptions"])
            .map_err(|why| why.replace(" or false", ", false or detail"))?;
        Ok(if is_on { Self::Subjects } else { Self::Count })
    }
}

impl ConnzOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        let word = |name, default| params.get(&[name]).unwrap_or(default).to_ascii_lowercase();
        let state = match &*word("state", "open") {
            "open" | "0" => State::Open,
            "closed" | "1" => State::Closed,
            "any" | "all" | "2" => State::Any,
            other => return Err(format!("state {other:?} is not open, closed or any")),
        };
        let filter =
            params.get(&["filter_subject"]).filter(|it| *it != ">").map(Filter::new).transpose();
        Ok(Self {
            state,
            // There are no MQTT clients, and no connection has the number 0.
            cid: params.get(&["mqtt_client"]).map(|_| 0).or(params.count("cid")?),
            account: params.text(&["acc"]),
            user: params.text(&["user"]),
            filter_subject: filter.map_err(|error| format!("filter_subject: {error}"))?,
            auth: params.switch(&["auth"])?,
            subscriptions: Listing::parse(params)?,
            sort: Sort::parse(&word("sort", "cid"), state)?,
            offset: params.count("offset")?.unwrap_or(0),
            limit: params.count("limit")?,
        })
    }
}

impl Monitor {
    /// A page of connections. In-process clients are not connections.
    pub fn connz(&self, options: &ConnzOptions) -> Connz {
        let broker = self.broker();
        let mut all =
            if options.state == State::Closed { Vec::new() } else { broker.connections() };
        if options.state != State::Open {
            all.extend(broker.closed_connections());
        }
        let wants = |id, filter: &Filter| {
            broker.subscriptions(id).iter().any(|it| it.filter.overlaps(filter))
        };
        all.retain(|connection| {
            options.cid.is_none_or(|cid| cid == connection.id)
                && options.account.as_ref().is_none_or(|name| *name == connection.account)
                && options.user.as_ref().is_none_or(|name| *name == connection.user)
                && options.filter_subject.as_ref().is_none_or(|filter| wants(connection.id, filter))
        });
        let (total, now) = (all.len(), SystemTime::now());
        options.sort.apply(&mut all, now);
        let (offset, limit) = (options.offset, options.limit.unwrap_or(PAGE));
        let page = all.into_iter().skip(offset).take(limit);
        let connections: Vec<_> = page.map(|info| self.connection(info, options, now)).collect();
        let (server_id, now) = (broker.id().to_owned(), format::timestamp(now));
        Connz {
            server_id,
            now,
            num_connections: connections.len(),
            total,
            offset,
            limit,
            connections,
        }
    }

    fn connection(
        &self,
        info: ConnectionInfo,
        options: &ConnzOptions,
        now: SystemTime,
    ) -> Connection {
        let subscriptions = |wanted| {
            (options.subscriptions == wanted)
                .then(|| self.broker().subscriptions(info.id))
                .into_iter()
                .flatten()
        };
        let auth = options.auth || options.account.is_some() || options.user.is_some();
        Connection {
            cid: info.id,
            kind: "Client",
            transport: transport(&info),
            ip: info.address.map(|address| address.ip()),
            port: info.address.map(|address| address.port()),
            start: format::timestamp(info.started),
            last_activity: format::timestamp(info.last_activity),
            stop: info.closed.map(|(stop, _)| format::timestamp(stop)),
            reason: info.closed.map(|(_, reason)| reason.to_string()),
            rtt: info.rtt,
            uptime: until_end(&info, info.started, now),
            idle: until_end(&info, info.last_activity, now),
            pending_bytes: info.pending_bytes,
            in_msgs: info.traffic.in_msgs,
            out_msgs: info.traffic.out_msgs,
            in_bytes: info.traffic.in_bytes,
            out_bytes: info.traffic.out_bytes,
            stalls: info.traffic.stalls,
            subscriptions: info.subscriptions,
            subscriptions_list: subscriptions(Listing::Subjects)
                .map(|s| s.filter.to_string())
                .collect(),
            subscriptions_list_detail: subscriptions(Listing::Detail)
                .map(|s| Subscription::new("", s))
                .collect(),
            tls_version: info.tls.as_deref().map(|tls| tls.version.clone()),
            tls_cipher_suite: info.tls.as_deref().map(|tls| tls.cipher.clone()),
            authorized_user: if auth { info.user } else { String::new() },
            account: Some(info.account).filter(|name| auth && name != DEFAULT).unwrap_or_default(),
            name: info.name,
            lang: info.lang,
            version: info.version,
        }
    }
}

pub(crate) fn transport(info: &ConnectionInfo) -> &'static str {
    if info.connection_type == ConnectionType::WebSocket { "websocket" } else { "nats" }
}
