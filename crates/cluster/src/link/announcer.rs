//! Telling the peer of our interest, as fast as the link has room for it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use gnatwire_core::link::Outlet;
use gnatwire_core::routing::{Account, Follower, Following, Interest, Kind};
use gnatwire_proto::{Dialect, LinkFrame, LinkInterest, Token};
use parking_lot::Mutex;

use super::key::{Key, Scope};
use super::ledger::Ledger;
use super::sender::is_printable;
use super::{Link, Rules, Spec};
use crate::leaf::LOOP_MARK;

/// The link's task tells interest only while less than this waits to be written.
const WINDOW: usize = 256 << 10;
/// The most that a publisher tells before its messages.
const MOST_AHEAD: usize = 1 << 20;
/// What a key costs of such a budget at least, so that time is bounded even if nothing is written.
const COST_OF_KEY: usize = 16;

pub(super) struct Announcer {
    dialect: Dialect,
    longest_line: usize,
    ledger: Mutex<Ledger>,
    /// Whether the ledger may have something to tell. Publishers look at this once per batch.
    is_due: AtomicBool,
    /// The outlet's.
    max_pending: AtomicUsize,
}

impl Announcer {
    pub(super) fn new(spec: &Spec) -> Self {
        let Spec { dialect, longest_line, ref rules, .. } = *spec;
        let mut ledger = Ledger::default();
        ledger.set_asks(rules.asks.clone());
        let (is_due, max_pending) = Default::default();
        Self { dialect, longest_line, ledger: Mutex::new(ledger), is_due, max_pending }
    }

    pub(super) fn set_max_pending(&self, max_pending: usize) {
        self.max_pending.store(max_pending, Relaxed);
    }

    pub(super) fn set_rules(&self, rules: &Rules) {
        self.change(|ledger| ledger.set_asks(rules.asks.clone()));
    }

    pub(super) fn add(&self, outlet: &Outlet, key: Key, weight: u32, is_backlog: bool) {
        if self.change(|ledger| ledger.add(key, weight, is_backlog)) {
            outlet.wake();
        }
    }

    fn remove(&self, outlet: &Outlet, key: Key, weight: u32) {
        if self.change(|ledger| ledger.remove(key, weight)) {
            outlet.wake();
        }
    }

    pub(super) fn forget(&self, account: &str) {
        self.change(|ledger| ledger.forget(account));
    }

    /// Says whether there is now something to tell, where there was nothing.
    fn change(&self, change: impl FnOnce(&mut Ledger)) -> bool {
        let mut ledger = self.ledger.lock();
        change(&mut ledger);
        !ledger.is_settled() && !self.is_due.swap(true, Release)
    }

    pub(super) fn is_due(&self) -> bool {
        self.is_due.load(Acquire)
    }

    /// Whether interest from before the link is still to be told.
    pub(super) fn has_backlog(&self) -> bool {
        self.is_due() && self.ledger.lock().has_backlog()
    }

    /// Tells what there is room for, from the link's task.
    pub(super) fn tell_some(&self, outlet: &Outlet) {
        if self.is_due() {
            let window = WINDOW.min(self.max_pending.load(Relaxed).div_ceil(4));
            let room = window.saturating_sub(outlet.pending());
            self.tell(outlet, room, room);
        }
    }

    /// Tells what has changed, before `len` bytes of messages are queued: the subscription to a
    /// request's reply must be there when the request is. Interest may always take as much of the
    /// link as those messages do, so it gets through however full they keep it.
    #[inline]
    pub(super) fn tell_ahead_of(&self, outlet: &Outlet, len: usize) {
        if self.is_due() {
            let half = self.max_pending.load(Relaxed) / 2;
            let share = len.min(half / 8).clamp(1, WINDOW);
            self.tell(
                outlet,
                half.saturating_sub(outlet.pending()).clamp(share, MOST_AHEAD),
                share,
            );
        }
    }

    /// Writes changes up to about `most` bytes, and the backlog up to `most_backlog`.
    #[inline(never)]
    fn tell(&self, outlet: &Outlet, most: usize, most_backlog: usize) {
        let (mut ledger, mut lines, mut spent) = (self.ledger.lock(), Vec::new(), 0);
        while spent < most
            && let Some((key, weight)) = ledger.next(spent < most_backlog)
        {
            let before = lines.len();
            let weight = weight.filter(|_| key.longest_line() <= self.longest_line);
            if let Some(frame) = weight.and_then(|weight| frame(&key, weight)) {
                frame.encode(self.dialect, &mut lines);
            }
            spent += COST_OF_KEY.max(lines.len() - before);
        }
        // Both under the lock: lines keep their order, and no message can slip ahead of them.
        if !lines.is_empty() {
            outlet.send(&lines);
        }
        self.is_due.store(!ledger.is_settled(), Release);
    }
}

/// The line for `key`, unless it has a character that no link carries.
fn frame(key: &Key, weight: u32) -> Option<LinkFrame<'_>> {
    fn token(text: &str) -> Option<Token<'_>> {
        Token::new(text.as_bytes()).filter(|token| is_printable(token))
    }
    let Scope { account, queue, site } = &*key.scope;
    let mut interest = LinkInterest::new(token(&key.filter)?, None);
    interest.account = Some(token(account)?);
    if let Some(queue) = queue {
        interest.queue = Some(token(queue)?);
    }
    interest.origin = site.as_ref().and_then(|site| token(site.name()));
    Some(match weight {
        0 => LinkFrame::Unsubscribe(interest),
        weight => LinkFrame::Subscribe { interest, weight },
    })
}

/// Counts the subscriptions of one account for one link.
struct Counter {
    link: Arc<Link>,
    scope: Arc<Scope>,
    /// The link's own number in the account.
    own: usize,
    /// Whether it is being told of the subscriptions that were there already.
    is_catching_up: AtomicBool,
}

/// Has `link` tell its peer of the interest in `account`, until the result is dropped and the
/// account [forgotten](Announcer::forget).
pub(super) fn follow(
    link: &Arc<Link>,
    account: &Arc<Account>,
    scope: &Arc<Scope>,
    own: usize,
) -> Following {
    let (link, scope) = (Arc::clone(link), Arc::clone(scope));
    let counter = Arc::new(Counter { link, scope, own, is_catching_up: AtomicBool::new(true) });
    let following = account.follow(Arc::clone(&counter) as _);
    counter.is_catching_up.store(false, Relaxed);
    following
}

impl Counter {
    fn key(&self, interest: &Interest<'_>) -> Option<(Key, u32)> {
        let (spec, site) = (&self.link.spec, interest.site);
        let is_theirs =
            interest.receiver == self.own || (site.is_some() && site == spec.site.as_ref());
        let is_a_leafs = interest.kind == Kind::Leaf || site.is_some();
        // A loop can pass through two hubs of one leaf, so its marks go where other interest does not.
        let is_mark = || spec.kind == Kind::Hub && interest.filter.starts_with(LOOP_MARK);
        if is_theirs
            || (spec.is_isolated && is_a_leafs)
            || !((spec.tells)(interest.kind) || is_mark())
        {
            return None;
        }
        let site = site.filter(|_| spec.names_sites).cloned();
        let key = self.scope.key(interest.filter.clone(), interest.queue.map(|q| q.name()), site);
        Some((key, interest.queue.map_or(1, |queue| queue.weight().get())))
    }
}

impl Follower for Counter {
    fn added(&self, interest: Interest<'_>) {
        if let Some((key, weight)) = self.key(&interest) {
            let Link { announcer, outlet, .. } = &*self.link;
            announcer.add(outlet, key, weight, self.is_catching_up.load(Relaxed));
        }
    }

    fn removed(&self, interest: Interest<'_>) {
        if let Some((key, weight)) = self.key(&interest) {
            self.link.announcer.remove(&self.link.outlet, key, weight);
        }
    }
}
