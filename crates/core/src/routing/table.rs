//! An account's receivers and subscriptions. Everything is addressed by slab key, so a publisher
//! can remember what it matched without borrowing or counting references.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use gnatwire_proto::TokenBuf;
use gnatwire_subject::{Filter, FilterMap};
use slab::Slab;
use smallvec::SmallVec;

use super::queue_group::Group;
use super::{Bridge, Follower, Footprint, Interest, Kind, Membership, Receiver, Site};
use crate::access::Screen;
use crate::accounts::Ingress;
use crate::stats::SubscriptionInfo;

pub(super) type ReceiverKey = usize;
pub(super) type SubscriptionKey = usize;
pub(super) type GroupKey = usize;

#[derive(Default)]
pub(super) struct Table {
    pub(super) index: FilterMap<Subscribers>,
    pub(super) subscriptions: Slab<Subscription>,
    pub(super) groups: Slab<Group>,
    pub(super) receivers: Slab<Attached>,
    followers: Slab<Arc<dyn Follower>>,
    pub(super) ingress: Option<Arc<Ingress>>,
    pub(super) closed: bool,
}

/// Who has subscribed to one filter.
#[derive(Default)]
pub(super) struct Subscribers {
    pub(super) plain: SmallVec<[SubscriptionKey; 2]>,
    pub(super) groups: BTreeMap<Arc<str>, GroupKey>,
    /// How many screens have an entry with this filter. They keep it in the index, so that subjects
    /// which match the same filters are also screened alike, and can share a plan.
    screens: usize,
}

impl Subscribers {
    pub(super) fn has_any(&self) -> bool {
        !(self.plain.is_empty() && self.groups.is_empty())
    }
}

pub(super) struct Attached {
    pub(super) receiver: Arc<dyn Receiver>,
    pub(super) kind: Kind,
    pub(super) by_sid: HashMap<TokenBuf, SubscriptionKey>,
    pub(super) footprint: Footprint,
    pub(super) screen: Option<Screen>,
    /// What takes its deliveries, if they are for another account.
    pub(super) bridge: Option<Arc<dyn Bridge>>,
}

pub(super) struct Subscription {
    pub(super) receiver: ReceiverKey,
    pub(super) sid: TokenBuf,
    pub(super) filter: Filter,
    pub(super) queue: Option<Membership>,
    pub(super) site: Option<Site>,
    /// Batches add to this before they release the index, so under the write lock it is exact.
    pub(super) delivered: AtomicU64,
    pub(super) limit: Option<NonZeroU64>,
    /// Its place among the plain subscribers of its filter, or in its group.
    position: usize,
}

impl Subscription {
    pub(super) fn info(&self, connection: Option<u64>) -> SubscriptionInfo {
        SubscriptionInfo {
            filter: self.filter.clone(),
            queue: self.queue_name().map(str::to_owned),
            sid: String::from_utf8_lossy(&self.sid.as_token()).into_owned(),
            delivered: self.delivered.load(Relaxed),
            limit: self.limit.map(NonZeroU64::get),
            connection,
        }
    }

    fn footprint(&self) -> Footprint {
        Footprint::of(
            &self.filter,
            self.sid.as_token().len() + self.queue_name().map_or(0, str::len),
        )
    }

    pub(super) fn queue_name(&self) -> Option<&str> {
        self.queue.as_ref().map(Membership::name)
    }

    #[inline]
    pub(super) fn is_used_up(&self) -> bool {
        self.limit.is_some_and(|limit| self.delivered.load(Relaxed) >= limit.get())
    }
}

impl Table {
    /// Who has subscribed with `subject` itself as the filter.
    pub(super) fn exactly(&self, subject: &[u8]) -> Option<&Subscribers> {
        self.index.get(&Filter::new(str::from_utf8(subject).ok()?).ok()?)
    }

    /// Adds a subscription, unless the receiver has one with this sid.
    pub(super) fn subscribe(
        &mut self,
        receiver: ReceiverKey,
        sid: TokenBuf,
        filter: Filter,
        queue: Option<Membership>,
        site: Option<Site>,
    ) -> bool {
        // A publisher removes what it used up only after handing it over, so the client may already
        // be reusing the sid.
        if let Some(&old) = self.receivers[receiver].by_sid.get(&sid) {
            if !self.subscriptions[old].is_used_up() {
                return false;
            }
            self.remove(old);
        }
        let key = self.subscriptions.vacant_key();
        self.receivers[receiver].by_sid.insert(sid.clone(), key);
        let subscribers = self.index.get_or_insert_with(&filter, Subscribers::default);
        let position = match &queue {
            Some(queue) => {
                let name = queue.shared_name();
                let group = subscribers.groups.entry(Arc::clone(name));
                let group =
                    *group.or_insert_with(|| self.groups.insert(Group::new(Arc::clone(name))));
                self.groups[group].add(key, queue)
            }
            None => {
                subscribers.plain.push(key);
                subscribers.plain.len() - 1
            }
        };
        let delivered = AtomicU64::new(0);
        let subscription =
            Subscription { receiver, sid, filter, queue, site, delivered, limit: None, position };
        self.receivers[receiver].footprint += subscription.footprint();
        for (_, follower) in &self.followers {
            follower.added(self.interest(&subscription));
        }
        self.subscriptions.insert(subscription);
        true
    }

    pub(super) fn remove(&mut self, key: SubscriptionKey) {
        let subscription = self.subscriptions.remove(key);
        let Subscription { receiver, ref sid, ref filter, ref queue, position, .. } = subscription;
        self.receivers[receiver].by_sid.remove(sid);
        self.receivers[receiver].footprint -= subscription.footprint();
        for (_, follower) in &self.followers {
            follower.removed(self.interest(&subscription));
        }

        let Some(subscribers) = self.index.get_mut(filter) else { return };
        let group = queue.as_ref().and_then(|queue| subscribers.groups.get(queue.name()).copied());
        let moved = match group {
            Some(group) => {
                let moved = self.groups[group].remove(position);
                if self.groups[group].is_empty() {
                    subscribers.groups.remove(&self.groups.remove(group).name);
                }
                moved
            }
            None => {
                subscribers.plain.swap_remove(position);
                subscribers.plain.get(position).copied()
            }
        };
        if let Some(moved) = moved {
            self.subscriptions[moved].position = position;
        }
        if !subscribers.has_any() && subscribers.screens == 0 {
            self.index.remove(filter);
        }
    }

    pub(super) fn set_screen(&mut self, receiver: ReceiverKey, screen: Option<Screen>) {
        for filter in screen.iter().flat_map(Screen::filters) {
            self.index.get_or_insert_with(filter, Subscribers::default).screens += 1;
        }
        let old = std::mem::replace(&mut self.receivers[receiver].screen, screen);
        for filter in old.iter().flat_map(Screen::filters) {
            let Some(subscribers) = self.index.get_mut(filter) else { continue };
            subscribers.screens -= 1;
            if !subscribers.has_any() && subscribers.screens == 0 {
                self.index.remove(filter);
            }
        }
    }

    /// Whether a subscription's receiver is denied the subject that a message shows, though the
    /// message was routed by another.
    pub(super) fn hides(&self, key: SubscriptionKey, shown: &[u8]) -> bool {
        let subscription = &self.subscriptions[key];
        let screen = self.receivers[subscription.receiver].screen.as_ref();
        screen.is_some_and(|screen| screen.hides(shown, subscription.queue_name()))
    }

    /// Removes the subscription under `key`, if there still is one and `test` holds for it. Keys
    /// are reused, so one that was noted under an earlier hold of the lock must come through here.
    pub(super) fn remove_if(&mut self, key: SubscriptionKey, test: impl Fn(&Subscription) -> bool) {
        if self.subscriptions.get(key).is_some_and(test) {
            self.remove(key);
        }
    }

    pub(super) fn follow(&mut self, follower: Arc<dyn Follower>) -> usize {
        for (_, subscription) in &self.subscriptions {
            follower.added(self.interest(subscription));
        }
        self.followers.insert(follower)
    }

    pub(super) fn unfollow(&mut self, key: usize) -> Arc<dyn Follower> {
        self.followers.remove(key)
    }

    fn interest<'a>(&self, subscription: &'a Subscription) -> Interest<'a> {
        Interest {
            filter: &subscription.filter,
            queue: subscription.queue.as_ref(),
            kind: self.receivers[subscription.receiver].kind,
            receiver: subscription.receiver,
            site: subscription.site.as_ref(),
        }
    }
}
