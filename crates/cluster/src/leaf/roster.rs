//! Which leaves are here. One that returns before its old link is known to be dead replaces that.

use std::sync::Arc;

use foldhash::HashMap;
use gnatwire_proto::LinkConnect;
use parking_lot::Mutex;

use crate::Reason;
use crate::link::Link;

pub(super) const DUPLICATE: &str = "Duplicate Remote LeafNode Connection";

/// What makes two links the same: the leaf's name and cluster, its account and ours.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Identity([String; 4]);

impl Identity {
    /// `None` if the peer says too little to be told from others.
    pub(super) fn of(connect: &LinkConnect, account: &str) -> Option<Self> {
        let LinkConnect { name, cluster, remote_account, .. } = connect;
        let parts = [name.as_str(), cluster, remote_account, account];
        (!name.is_empty() && !remote_account.is_empty()).then(|| Self(parts.map(str::to_owned)))
    }
}

#[derive(Default)]
pub(super) struct Roster(Mutex<HashMap<Identity, Arc<Link>>>);

impl Roster {
    /// Ends the link that has `identity`, and returns it.
    pub(super) fn evict(&self, identity: Option<&Identity>) -> Option<Arc<Link>> {
        let old = self.0.lock().remove(identity?)?;
        old.refuse(DUPLICATE, Reason::Duplicate);
        Some(old)
    }

    pub(super) fn enter(&self, identity: Option<Identity>, link: &Arc<Link>) {
        let rival = identity.and_then(|identity| self.0.lock().insert(identity, Arc::clone(link)));
        rival.into_iter().for_each(|rival| rival.refuse(DUPLICATE, Reason::Duplicate));
    }

    pub(super) fn leave(&self, identity: &Identity, link: &Arc<Link>) {
        let mut links = self.0.lock();
        if links.get(identity).is_some_and(|listed| Arc::ptr_eq(listed, link)) {
            links.remove(identity);
        }
    }
}
