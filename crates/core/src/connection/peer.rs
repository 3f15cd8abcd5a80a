use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::access::Grant;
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
    /// Whether the registry's follower has been told of it.
    pub(crate) is_announced: AtomicBool,
    /// Whether it alone is told that the server is in lame duck mode.
    pub(crate) is_asked_to_move: AtomicBool,
    pub(super) profile: Mutex<Profile>,
}

/// What the connection has told us, and when.
pub(super) struct Profile {
    /// Its counts and its last activity are filled in on demand.
    pub(super) info: ConnectionInfo,
    pub(super) last_activity: Instant,
    /// None is the default grant.
    pub(super) grant: Option<Arc<Grant>>,
}

impl Peer {
    pub(super) fn new(outlet: Arc<Outlet>, info: ConnectionInfo, now: Instant) -> Self {
        let (id, profile) =
            (info.id, Mutex::new(Profile { info, last_activity: now, grant: None }));
        let (attachment, settled, is_announced, is_asked_to_move) = Default::default();
        Self { id, outlet, attachment, settled, is_announced, is_asked_to_move, profile }
    }

    pub(crate) fn grant(&self) -> Option<Grant> {
        self.attachment.get()?;
        Some(self.profile.lock().grant.as_deref().cloned().unwrap_or_default())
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
