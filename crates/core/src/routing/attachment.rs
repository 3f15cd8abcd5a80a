use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gnatwire_proto::{Token, TokenBuf};
use gnatwire_subject::Filter;

use super::account::Writing;
use super::table::ReceiverKey;
use super::{Account, Kind, Membership, Origin, Site};
use crate::access::Screen;
use crate::stats::SubscriptionInfo;

/// A receiver's presence in an account. Dropping it ends the receiver's subscriptions.
#[derive(Debug)]
#[must_use = "dropping this detaches the receiver"]
pub struct Attachment {
    pub(super) account: Arc<Account>,
    pub(super) key: ReceiverKey,
    pub(super) kind: Kind,
}

impl Attachment {
    /// The account.
    #[inline]
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// A number that no other receiver of the account has while this one is attached.
    pub fn id(&self) -> usize {
        self.key
    }

    /// The origin of what this receiver publishes. Without `echo`, none of it comes back to it.
    #[inline]
    pub fn origin(&self, echo: bool) -> Origin {
        Origin { sender: Some(self.key), echo, ..Origin::new(self.kind) }
    }

    /// Holds the index for changes to this receiver's subscriptions. Publishers wait meanwhile.
    pub fn edit(&self) -> Edit<'_> {
        Edit { table: self.account.write(), key: self.key }
    }

    /// Ends all of its subscriptions.
    pub fn clear(&self) {
        self.account.clear(self.key, |_| true);
    }

    /// How many subscriptions it has.
    pub fn subscription_count(&self) -> usize {
        self.account.table.read().receivers[self.key].by_sid.len()
    }

    /// Its subscriptions, in no order.
    pub(crate) fn subscriptions(&self, connection: u64) -> Vec<SubscriptionInfo> {
        let table = self.account.table.read();
        let all = table.receivers[self.key].by_sid.values().map(|&key| &table.subscriptions[key]);
        all.map(|subscription| subscription.info(Some(connection))).collect()
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.clear();
        // The receiver's own destructor must not run under the lock.
        let mut table = self.account.table.write();
        table.set_screen(self.key, None);
        let _attached = table.receivers.remove(self.key);
        drop(table);
    }
}

/// The index, held for changes to one receiver's subscriptions. Each change applies to every message
/// routed after it.
pub struct Edit<'a> {
    table: Writing<'a>,
    key: ReceiverKey,
}

impl Edit<'_> {
    /// Adds a subscription, and says whether it did: a `sid` that is in use changes nothing.
    pub fn subscribe(&mut self, sid: Token<'_>, filter: Filter, queue: Option<Membership>) -> bool {
        self.subscribe_from(sid, filter, queue, None)
    }

    /// The same for a link, on behalf of a leaf cluster.
    pub fn subscribe_from(
        &mut self,
        sid: Token<'_>,
        filter: Filter,
        queue: Option<Membership>,
        site: Option<Site>,
    ) -> bool {
        self.table.subscribe(self.key, sid.into(), filter, queue, site)
    }

    /// Sets what the receiver may be given, whatever it subscribes to. A message that shows another
    /// subject than it is routed by is also withheld if that one is denied.
    pub fn screen(&mut self, screen: Option<Screen>) {
        self.table.set_screen(self.key, screen);
    }

    /// Ends a subscription once it has had `after` messages in all, so at once for 0. An unknown
    /// `sid` changes nothing.
    pub fn unsubscribe(&mut self, sid: Token<'_>, after: u64) {
        let by_sid = &self.table.receivers[self.key].by_sid;
        let Some(&key) = by_sid.get(&TokenBuf::from(sid)) else { return };
        let subscription = &mut self.table.subscriptions[key];
        if !subscription.is_used_up() && subscription.delivered.load(Relaxed) < after {
            subscription.limit = NonZeroU64::new(after);
        } else {
            self.table.remove(key);
        }
    }

    /// Ends each subscription that `is_withdrawn` says so of, and returns their sids and filters.
    pub(crate) fn withdraw(
        &mut self,
        is_withdrawn: impl Fn(&Filter, Option<&str>) -> bool,
    ) -> Vec<(TokenBuf, Filter)> {
        let all = self.table.receivers[self.key].by_sid.values();
        let all = all.map(|&key| &self.table.subscriptions[key]);
        let withdrawn = all.filter(|one| is_withdrawn(&one.filter, one.queue_name()));
        let mut ended: Vec<_> =
            withdrawn.map(|one| (one.sid.clone(), one.filter.clone())).collect();
        ended.sort_unstable();
        ended.iter().for_each(|(sid, _)| self.unsubscribe(sid.as_token(), 0));
        ended
    }

    /// Whether a receiver that may have `most` subscriptions has room for another.
    pub(crate) fn has_room(&self, most: usize) -> bool {
        let receiver = &self.table.receivers[self.key];
        receiver.by_sid.len() < most && receiver.footprint.has_room(most)
    }
}

impl fmt::Debug for Edit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edit").field("receiver", &self.key).finish_non_exhaustive()
    }
}
