use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::link::Outlet;
use crate::routing::Attachment;
use crate::stats::ConnectionInfo;

/// The part of a connection that the rest of the broker can see.
pub(crate) struct Peer {
    pub(crate) id: u64,
    pub(crate) outlet: Arc<Outlet>,
    /// Set when it is let in. A connection never changes its account.
    pub(crate) attachment: OnceLock<Attachment>,
    /// The broker's generation that it has caught up with.
    pub(super) settled: AtomicU64,
    pub(super) profile: Mutex<Profile>,
}

/// What the connection has told us, and when.
pub(super) struct Profile {
    /// Its counts and its last activity are filled in on demand.
    pub(super) info: ConnectionInfo,
    pub(super) last_activity: Instant,
}

impl Peer {
    pub(super) fn new(outlet: Arc<Outlet>, info: ConnectionInfo, now: Instant) -> Self {
        let (id, profile) = (info.id, Mutex::new(Profile { info, last_activity: now }));
        Self { id, outlet, attachment: OnceLock::new(), settled: AtomicU64::new(0), profile }
    }

    pub(crate) fn has_settled(&self, generation: u64) -> bool {
        self.settled.load(Ordering::Acquire) >= generation
    }

    pub(crate) fn info(&self) -> ConnectionInfo {
        let subscriptions = self.attachment.get().map_or(0, Attachment::subscription_count);
        let (pending_bytes, last_delivery) = self.outlet.backlog();
        let profile = self.profile.lock();
        let idle = last_delivery.map_or(profile.last_activity, |at| at.max(profile.last_activity));
        let started = profile.info.started;
        let last_activity = SystemTime::now().checked_sub(idle.elapsed()).unwrap_or(started);
        ConnectionInfo {
            last_activity: last_activity.max(started),
            pending_bytes,
            traffic: self.outlet.traffic(),
            subscriptions,
            ..profile.info.clone()
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.outlet.label())?;
        let info = &self.profile.lock().info;
        if !info.name.is_empty() {
            write!(f, " - {:?}", info.name)?;
        }
        if !info.user.is_empty() {
            write!(f, " - user {:?} in {:?}", info.user, info.account)?;
        }
        Ok(())
    }
}
