use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::outlet::Outlet;
use crate::routing::Attachment;
use crate::stats::ConnectionInfo;

/// How a byte stream reached the broker. The default suits one that crossed no network.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Arrival {
    /// Where it came from.
    pub peer: Option<SocketAddr>,
    /// The server's host, as the client is told it.
    pub host: Arc<str>,
    /// The server's port, as the client is told it.
    pub port: u16,
}

/// What starts each log line about a connection.
#[derive(Debug, Clone, Copy)]
pub(super) struct Label {
    pub(super) id: u64,
    pub(super) address: Option<SocketAddr>,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(address) = self.address {
            write!(f, "{address} - ")?;
        }
        write!(f, "cid:{}", self.id)
    }
}

/// The part of a connection that the rest of the broker can see.
pub(crate) struct Peer {
    pub(crate) outlet: Arc<Outlet>,
    pub(crate) attachment: Attachment,
    pub(super) profile: Mutex<Profile>,
    started: SystemTime,
}

/// What the connection has told us, and when.
pub(super) struct Profile {
    pub(super) name: Box<str>,
    pub(super) lang: Box<str>,
    pub(super) version: Box<str>,
    pub(super) rtt: Option<Duration>,
    pub(super) last_activity: Instant,
}

impl Peer {
    pub(super) fn new(outlet: Arc<Outlet>, attachment: Attachment, now: Instant) -> Self {
        let (name, lang, version) = Default::default();
        let profile = Profile { name, lang, version, rtt: None, last_activity: now };
        Self { outlet, attachment, profile: Mutex::new(profile), started: SystemTime::now() }
    }

    pub(crate) fn id(&self) -> u64 {
        self.outlet.label.id
    }

    pub(crate) fn info(&self) -> ConnectionInfo {
        let subscriptions = self.attachment.subscription_count();
        let (pending_bytes, last_delivery) = self.outlet.backlog();
        let profile = self.profile.lock();
        let idle = last_delivery.map_or(profile.last_activity, |at| at.max(profile.last_activity));
        let last_activity = SystemTime::now().checked_sub(idle.elapsed()).unwrap_or(self.started);
        ConnectionInfo {
            id: self.id(),
            address: self.outlet.label.address,
            name: profile.name.to_string(),
            lang: profile.lang.to_string(),
            version: profile.version.to_string(),
            started: self.started,
            last_activity: last_activity.max(self.started),
            rtt: profile.rtt,
            pending_bytes,
            traffic: self.outlet.counters.read(),
            subscriptions,
            closed: None,
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.outlet.label)?;
        match &*self.profile.lock().name {
            "" => Ok(()),
            name => write!(f, " - {name:?}"),
        }
    }
}
