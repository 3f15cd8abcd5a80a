use std::cell::Cell;
use std::fmt;
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use thread_local::ThreadLocal;

use super::batch::Workspace;
use super::crossing::Placeholder;
use super::seats::Seats;
use super::table::{Attached, ReceiverKey, Table};
use super::{Attachment, Batch, Bridge, Chores, Follower, Following, Kind, Origin, Receiver};
use crate::accounts::{Ingress, Limits};
use crate::stats::{Stats, SubscriptionInfo};

/// How many subscriptions are removed in one hold of the lock, so that publishers get their turns
/// while a client with a million of them leaves.
const REMOVALS_PER_HOLD: usize = 1024;

/// A subject space. Messages pass from one account to another only through imports.
pub struct Account {
    name: String,
    pub(super) table: RwLock<Table>,
    /// A batch never waits, so one workspace per thread serves any number of publishers.
    pub(super) workspaces: ThreadLocal<Cell<Option<Box<Workspace>>>>,
    pub(super) seats: Seats,
    /// The totals of its clients that have left.
    pub(crate) departed: Mutex<Stats>,
    limits: ArcSwap<Limits>,
    /// Set once changes to its index can lead to changes in other accounts.
    chores: OnceLock<Arc<Chores>>,
}

impl Account {
    /// An account with no receivers.
    pub fn new(name: impl Into<String>) -> Arc<Self> {
        let (table, workspaces, seats, departed, limits, chores) = Default::default();
        Arc::new(Self { name: name.into(), table, workspaces, seats, departed, limits, chores })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its limits.
    pub fn limits(&self) -> Limits {
        **self.limits.load()
    }

    pub(crate) fn configure(&self, limits: Limits, ingress: Option<Arc<Ingress>>) {
        self.limits.store(Arc::new(limits));
        self.table.write().ingress = ingress;
    }

    pub(crate) fn share_chores(&self, chores: &Arc<Chores>) {
        self.chores.get_or_init(|| Arc::clone(chores));
    }

    /// Holds the index for a change that followers hear of.
    pub(super) fn write(&self) -> Writing<'_> {
        Writing { table: self.table.write(), _then: Afterwards(self) }
    }

    /// Lets `receiver` subscribe, until the attachment is dropped. If the account has closed, the
    /// receiver is told so at once.
    pub fn attach(self: &Arc<Self>, receiver: Arc<dyn Receiver>, kind: Kind) -> Attachment {
        self.attach_any(receiver, kind, None)
    }

    /// As [`attach`](Self::attach), for what takes its messages into another account.
    pub(crate) fn attach_bridge(self: &Arc<Self>, to: Arc<dyn Bridge>, kind: Kind) -> Attachment {
        self.attach_any(Arc::new(Placeholder { admits: true }), kind, Some(to))
    }

    /// For subscriptions that followers are to hear of, and that get no message.
    pub(crate) fn attach_notice(self: &Arc<Self>, kind: Kind) -> Attachment {
        self.attach_any(Arc::new(Placeholder { admits: false }), kind, None)
    }

    fn attach_any(
        self: &Arc<Self>,
        receiver: Arc<dyn Receiver>,
        kind: Kind,
        bridge: Option<Arc<dyn Bridge>>,
    ) -> Attachment {
        let mut table = self.table.write();
        if table.closed {
            receiver.close();
        }
        let (by_sid, screen) = Default::default();
        let footprint = Default::default();
        let key =
            table.receivers.insert(Attached { receiver, kind, by_sid, footprint, screen, bridge });
        Attachment { account: Arc::clone(self), key, kind }
    }

    /// Starts routing messages from `origin`. Subscriptions cannot change while the batch lives, so
    /// it must not be held across an `await`, nor beside another batch or an [`Edit`](super::Edit).
    #[inline]
    pub fn batch(&self, origin: Origin) -> Batch<'_> {
        Batch::new(self, origin)
    }

    /// Whether any subscription matches `subject`. For the reply of an imported request, that is
    /// whether the request is open and somebody in its own account still listens.
    pub fn has_interest(&self, subject: impl AsRef<[u8]>) -> bool {
        let (table, mut bridges) = (self.table.read(), Vec::new());
        for subscribers in table.index.matches(&subject) {
            if !subscribers.groups.is_empty() {
                return true;
            }
            for &key in &subscribers.plain {
                match &table.receivers[table.subscriptions[key].receiver].bridge {
                    Some(bridge) => bridges.push(Arc::clone(bridge)),
                    None => return true,
                }
            }
        }
        drop(table);
        bridges.iter().any(|bridge| bridge.leads_anywhere(subject.as_ref()))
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
        Following { account: Arc::clone(self), key: self.write().follow(follower) }
    }

    /// The number of subscriptions.
    pub fn subscription_count(&self) -> usize {
        self.table.read().subscriptions.len()
    }

    /// How many subscriptions there are that no link has made, and that match `subject` if it is
    /// given; and a `page` of them. `connection` says whose a receiver is.
    pub(crate) fn subscriptions(
        &self,
        subject: Option<&str>,
        page: Range<usize>,
        connection: impl Fn(ReceiverKey) -> Option<u64>,
    ) -> (usize, Vec<SubscriptionInfo>) {
        let (table, mut total, mut listed) = (self.table.read(), 0, Vec::new());
        let mut visit = |key| {
            let subscription = &table.subscriptions[key];
            if !table.receivers[subscription.receiver].kind.is_link() {
                if page.contains(&total) {
                    listed.push(subscription.info(connection(subscription.receiver)));
                }
                total += 1;
            }
        };
        match subject {
            None => table.subscriptions.iter().for_each(|(key, _)| visit(key)),
            Some(subject) => {
                for matching in table.index.matches(subject) {
                    let members =
                        matching.groups.values().flat_map(|&it| table.groups[it].members());
                    matching.plain.iter().copied().chain(members).for_each(&mut visit);
                }
            }
        }
        (total, listed)
    }

    /// Stops routing, and tells every receiver.
    pub(crate) fn close(&self) {
        let mut table = self.table.write();
        if !std::mem::replace(&mut table.closed, true) {
            table.receivers.iter().for_each(|(_, attached)| attached.receiver.close());
        }
    }

    /// Whether it has been removed, or its broker has closed.
    pub fn is_closed(&self) -> bool {
        self.table.read().closed
    }

    /// Ends the subscriptions of a receiver that takes no more, unless it has left meanwhile.
    pub(super) fn clear_closed(&self, key: ReceiverKey, receiver: &Arc<dyn Receiver>) {
        self.clear(key, |attached| Arc::ptr_eq(&attached.receiver, receiver));
    }

    pub(super) fn clear(&self, receiver: ReceiverKey, is_it: impl Fn(&Attached) -> bool) {
        let mut table = self.write();
        let Some(attached) = table.receivers.get(receiver) else { return };
        let keys: Vec<_> = attached.by_sid.values().copied().collect();
        for keys in keys.chunks(REMOVALS_PER_HOLD) {
            if !table.receivers.get(receiver).is_some_and(&is_it) {
                return;
            }
            for &key in keys {
                table.remove_if(key, |subscription| subscription.receiver == receiver);
            }
            RwLockWriteGuard::bump(&mut table.table);
        }
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Account").field("name", &self.name).finish_non_exhaustive()
    }
}

/// An index, held for writing. Once it is released, what its followers left to do is done.
pub(super) struct Writing<'a> {
    table: RwLockWriteGuard<'a, Table>,
    /// Fields are dropped in order, so this comes after the release.
    _then: Afterwards<'a>,
}

struct Afterwards<'a>(&'a Account);

impl Drop for Afterwards<'_> {
    fn drop(&mut self) {
        self.0.chores.get().inspect(|chores| chores.finish());
    }
}

impl Deref for Writing<'_> {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl DerefMut for Writing<'_> {
    fn deref_mut(&mut self) -> &mut Table {
        &mut self.table
    }
}
