use std::sync::Arc;

use gnatwire_subject::Filter;

use super::{Account, Kind, Membership, Site};

/// One subscription, as a follower of an account's interest sees it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Interest<'a> {
    /// The subjects wanted.
    pub filter: &'a Filter,
    /// Its queue group and weight.
    pub queue: Option<&'a Membership>,
    /// The kind of receiver that wants them.
    pub kind: Kind,
    /// That receiver's [`Attachment::id`](super::Attachment::id), so that a link can tell its own.
    pub receiver: usize,
    /// The leaf cluster that wants them, if it is one.
    pub site: Option<&'a Site>,
}

/// Hears of each subscription that an account gains or loses, in order.
///
/// Both methods run while the index is held for writing. They must be quick, and only enqueue.
pub trait Follower: Send + Sync + 'static {
    /// A subscription exists.
    fn added(&self, interest: Interest<'_>);

    /// A subscription has ended.
    fn removed(&self, interest: Interest<'_>);
}

/// Keeps a [`Follower`] informed until it is dropped.
#[derive(Debug)]
#[must_use = "dropping this stops the following"]
pub struct Following {
    pub(super) account: Arc<Account>,
    pub(super) key: usize,
}

impl Drop for Following {
    fn drop(&mut self) {
        // The follower's own destructor must not run under the lock.
        let _follower = self.account.table.write().unfollow(self.key);
    }
}
