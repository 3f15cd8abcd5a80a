//! Read-only snapshots of a broker, for monitoring.

use std::net::SocketAddr;
use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use gnatwire_subject::Filter;

use crate::access::ConnectionType;
use crate::{Arrival, CloseReason};

/// The totals of a broker since it started, or of one of its accounts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Connections that are open. In-process clients are not connections.
    pub connections: usize,
    /// Connections that were ever made.
    pub total_connections: u64,
    /// Subscriptions that exist, in-process ones included.
    pub subscriptions: usize,
    /// The traffic of all clients, in-process ones included.
    pub traffic: Traffic,
    /// Connections and in-process subscriptions that were dropped for being slow.
    pub slow_consumers: u64,
    /// Connections that were dropped for not answering pings.
    pub stale_connections: u64,
}

impl Stats {
    /// Adds what a connection that has closed leaves behind.
    pub(crate) fn add_closed(&mut self, traffic: Traffic, reason: CloseReason) {
        self.traffic += traffic;
        self.slow_consumers += u64::from(reason.is_slow_consumer());
        self.stale_connections += u64::from(reason == CloseReason::Stale);
    }
}

/// Messages, and their header and payload bytes, as the server sees them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Messages published.
    pub in_msgs: u64,
    /// Their bytes.
    pub in_bytes: u64,
    /// Messages delivered.
    pub out_msgs: u64,
    /// Their bytes.
    pub out_bytes: u64,
    /// How often publishing paused for a subscriber that was falling behind.
    pub stalls: u64,
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.in_msgs += other.in_msgs;
        self.in_bytes += other.in_bytes;
        self.out_msgs += other.out_msgs;
        self.out_bytes += other.out_bytes;
        self.stalls += other.stalls;
    }
}

/// One connection, open or closed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConnectionInfo {
    /// The server's number for it.
    pub id: u64,
    /// Where it came from, if over a network.
    pub address: Option<SocketAddr>,
    /// Whether it is a WebSocket.
    pub connection_type: ConnectionType,
    /// Its TLS version and cipher suite, if it uses TLS.
    pub tls: Option<Box<TlsInfo>>,
    /// Its account; empty if it has not been let in.
    pub account: String,
    /// Its user, if it is known as one.
    pub user: String,
    /// The application's name for it.
    pub name: String,
    /// The language of its client library.
    pub lang: String,
    /// The version of its client library.
    pub version: String,
    /// When it was made.
    pub started: SystemTime,
    /// When it last sent something other than a ping or pong, or was sent a message.
    pub last_activity: SystemTime,
    /// The round-trip time of the last ping that it answered.
    pub rtt: Option<Duration>,
    /// Bytes that wait to be written to it.
    pub pending_bytes: usize,
    /// What it has sent and been sent.
    pub traffic: Traffic,
    /// How many subscriptions it has, or had when it closed.
    pub subscriptions: usize,
    /// When and why it closed.
    pub closed: Option<(SystemTime, CloseReason)>,
}

impl ConnectionInfo {
    /// For a connection that has just arrived.
    pub(crate) fn new(id: u64, arrival: &Arrival) -> Self {
        let (started, tls) = (SystemTime::now(), arrival.tls.as_ref());
        Self {
            id,
            address: arrival.peer,
            connection_type: arrival.connection_type,
            tls: tls.map(|tls| Box::new(TlsInfo::new(&tls.version, &tls.cipher))),
            account: String::new(),
            user: String::new(),
            name: String::new(),
            lang: String::new(),
            version: String::new(),
            started,
            last_activity: started,
            rtt: None,
            pending_bytes: 0,
            traffic: Traffic::default(),
            subscriptions: 0,
            closed: None,
        }
    }
}

/// What the two ends of a TLS connection agreed on.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsInfo {
    /// The protocol version, such as `1.3`.
    pub version: String,
    /// The cipher suite's name.
    pub cipher: String,
}

impl TlsInfo {
    #[doc(hidden)]
    pub fn new(version: impl ToString, cipher: impl ToString) -> Self {
        Self { version: version.to_string(), cipher: cipher.to_string() }
    }
}

/// One subscription.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub struct SubscriptionInfo {
    /// The subjects that it wants.
    pub filter: Filter,
    /// Its queue group.
    pub queue: Option<String>,
    /// The client's name for it.
    pub sid: String,
    /// How many messages it has had.
    pub delivered: u64,
    /// How many it ends after.
    pub limit: Option<u64>,
    /// The connection that has it, unless it is in the server's own process.
    pub connection: Option<u64>,
}

/// A connection has come or gone.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum ConnectionEvent {
    /// It has sent `CONNECT`, and is in its account.
    Connected(Box<ConnectionInfo>),
    /// One that was [`Connected`](Self::Connected) has closed.
    Disconnected(Box<ConnectionInfo>),
    /// It was not let in, or not any longer. If it had been, `Disconnected` follows.
    Refused(Box<ConnectionInfo>),
}

/// One client's live [`Traffic`]. It is added to once per batch, and summed only on demand.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    in_msgs: AtomicU64,
    in_bytes: AtomicU64,
    out_msgs: AtomicU64,
    out_bytes: AtomicU64,
    stalls: AtomicU64,
    /// Subscriptions of an in-process client that reached their limit.
    overflows: AtomicU64,
}

impl Counters {
    pub(crate) fn published(&self, messages: u64, bytes: u64) {
        self.in_msgs.fetch_add(messages, Relaxed);
        self.in_bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn delivered(&self, messages: u64, bytes: u64) {
        self.out_msgs.fetch_add(messages, Relaxed);
        self.out_bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn stalled(&self) {
        self.stalls.fetch_add(1, Relaxed);
    }

    pub(crate) fn overflowed(&self) {
        self.overflows.fetch_add(1, Relaxed);
    }

    pub(crate) fn add_to(&self, stats: &mut Stats) {
        stats.traffic += self.read();
        stats.slow_consumers += self.overflows.load(Relaxed);
    }

    pub(crate) fn read(&self) -> Traffic {
        Traffic {
            in_msgs: self.in_msgs.load(Relaxed),
            in_bytes: self.in_bytes.load(Relaxed),
            out_msgs: self.out_msgs.load(Relaxed),
            out_bytes: self.out_bytes.load(Relaxed),
            stalls: self.stalls.load(Relaxed),
        }
    }
}
