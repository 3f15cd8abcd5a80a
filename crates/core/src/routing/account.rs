use std::cell::Cell;
use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gnatwire_proto::{Token, TokenBuf};
use gnatwire_subject::Filter;
use parking_lot::{RwLock, RwLockWriteGuard};
use thread_local::ThreadLocal;

use super::batch::Workspace;
use super::table::{Attached, ReceiverKey, Table};
use super::{Batch, Follower, Following, Kind, Membership, Origin, Receiver};
use crate::stats::SubscriptionInfo;

/// How many subscriptions are removed in one hold of the lock, so that publishers get their turns
/// while a client with a million of them leaves.
const REMOVALS_PER_HOLD: usize = 1024;

/// A subject space. Messages never pass from one account to another by themselves.
pub struct Account {
    name: String,
    pub(super) table: RwLock<Table>,
    /// A batch never waits, so one workspace per thread serves any number of publishers.
    pub(super) workspaces: ThreadLocal<Cell<Option<Box<Workspace>>>>,
}

impl Account {
    /// An account with no receivers.
    pub fn new(name: impl Into<String>) -> Arc<Self> {
        let (table, workspaces) = Default::default();
        Arc::new(Self { name: name.into(), table, workspaces })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Lets `receiver` subscribe, until the attachment is dropped. If the account has closed, the
    /// receiver is told so at once.
    pub fn attach(self: &Arc<Self>, receiver: Arc<dyn Receiver>, kind: Kind) -> Attachment {
        let mut table = self.table.write();
        if table.closed {
            receiver.close();
        }
        let key = table.receivers.insert(Attached { receiver, kind, by_sid: Default::default() });
        Attachment { account: Arc::clone(self), key, kind }
    }

    /// Starts routing messages from `origin`. Subscriptions cannot change while the batch lives, so
    /// it must not be held across an `await`, nor beside another batch or an [`Edit`].
    #[inline]
    pub fn batch(&self, origin: Origin) -> Batch<'_> {
        Batch::new(self, origin)
    }

    /// Whether any subscription matches `subject`.
    pub fn has_interest(&self, subject: impl AsRef<[u8]>) -> bool {
        self.table.read().index.matches(&subject).next().is_some()
    }

    /// Whether somebody has subscribed to this very subject, and not just to a wildcard that covers
    /// it: in the group `queue`, or for `None` outside any group.
    pub fn has_exact_interest(&self, subject: impl AsRef<[u8]>, queue: Option<&str>) -> bool {
        self.table.read().exactly(subject.as_ref()).is_some_and(|subscribers| match queue {
            Some(name) => subscribers.groups.contains_key(name),
            None => !subscribers.plain.is_empty(),
        })
    }

    /// Whether somebody who has subscribed to this very subject [is behind](Receiver::is_behind).
    pub fn is_behind(&self, subject: impl AsRef<[u8]>) -> bool {
        let table = self.table.read();
        let Some(subscribers) = table.exactly(subject.as_ref()) else { return false };
        let members = subscribers.groups.values().flat_map(|&group| table.groups[group].members());
        let mut all = subscribers.plain.iter().copied().chain(members);
        all.any(|key| table.receivers[table.subscriptions[key].receiver].receiver.is_behind())
    }

    /// Tells `follower` of every subscription that exists, and then of every change.
    pub fn follow(self: &Arc<Self>, follower: Arc<dyn Follower>) -> Following {
        Following { account: Arc::clone(self), key: self.table.write().follow(follower) }
    }

    /// The number of subscriptions.
    pub fn subscription_count(&self) -> usize {
        self.table.read().subscriptions.len()
    }

    /// Stops routing, and tells every receiver.
    pub(crate) fn close(&self) {
        let mut table = self.table.write();
        if !std::mem::replace(&mut table.closed, true) {
            table.receivers.iter().for_each(|(_, attached)| attached.receiver.close());
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.table.read().closed
    }

    /// Ends the subscriptions of a receiver that takes no more, unless it has left meanwhile.
    pub(super) fn clear_closed(&self, key: ReceiverKey, receiver: &Arc<dyn Receiver>) {
        self.clear(key, |attached| Arc::ptr_eq(&attached.receiver, receiver));
    }

    fn clear(&self, receiver: ReceiverKey, is_it: impl Fn(&Attached) -> bool) {
        let mut table = self.table.write();
        let Some(attached) = table.receivers.get(receiver) else { return };
        let keys: Vec<_> = attached.by_sid.values().copied().collect();
        for keys in keys.chunks(REMOVALS_PER_HOLD) {
            if !table.receivers.get(receiver).is_some_and(&is_it) {
                return;
            }
            for &key in keys {
                table.remove_if(key, |subscription| subscription.receiver == receiver);
            }
            RwLockWriteGuard::bump(&mut table);
        }
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A receiver's presence in an account. Dropping it ends the receiver's subscriptions.
#[derive(Debug)]
#[must_use = "dropping this detaches the receiver"]
pub struct Attachment {
    account: Arc<Account>,
    key: ReceiverKey,
    kind: Kind,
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
        Origin { kind: self.kind, sender: Some(self.key), echo, may_write: false }
    }

    /// Holds the index for changes to this receiver's subscriptions. Publishers wait meanwhile.
    pub fn edit(&self) -> Edit<'_> {
        Edit { table: self.account.table.write(), key: self.key }
    }

    /// Ends all of its subscriptions.
    pub fn clear(&self) {
        self.account.clear(self.key, |_| true);
    }

    pub(crate) fn subscription_count(&self) -> usize {
        self.account.table.read().receivers[self.key].by_sid.len()
    }

    /// Its subscriptions, in no order.
    pub(crate) fn subscriptions(&self) -> Vec<SubscriptionInfo> {
        let table = self.account.table.read();
        let all = table.receivers[self.key].by_sid.values().map(|&key| &table.subscriptions[key]);
        all.map(|subscription| SubscriptionInfo {
            filter: subscription.filter.clone(),
            queue: subscription.queue.as_ref().map(|queue| queue.name().to_owned()),
            sid: String::from_utf8_lossy(&subscription.sid.as_token()).into_owned(),
            delivered: subscription.delivered.load(Relaxed),
            limit: subscription.limit.map(NonZeroU64::get),
        })
        .collect()
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.clear();
        // The receiver's own destructor must not run under the lock.
        let _attached = self.account.table.write().receivers.remove(self.key);
    }
}

/// The index, held for changes to one receiver's subscriptions. Each change applies to every message
/// routed after it.
pub struct Edit<'a> {
    table: RwLockWriteGuard<'a, Table>,
    key: ReceiverKey,
}

impl Edit<'_> {
    /// Adds a subscription, and says whether it did: a `sid` that is in use changes nothing.
    pub fn subscribe(&mut self, sid: Token<'_>, filter: Filter, queue: Option<Membership>) -> bool {
        self.table.subscribe(self.key, sid.into(), filter, queue)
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

    /// The number of subscriptions that the receiver has.
    pub fn count(&self) -> usize {
        self.table.receivers[self.key].by_sid.len()
    }
}

impl fmt::Debug for Edit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Edit").field("receiver", &self.key).finish_non_exhaustive()
    }
}
