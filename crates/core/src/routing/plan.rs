//! Who gets the subject that is being routed.
//!
//! The index cannot change during a batch, so a plan holds for as long as the publisher repeats a
//! subject, or moves among subjects that match the same filters. This is all the caching there is,
//! and a change to the index has nothing to invalidate.

use gnatwire_proto::Token;
use gnatwire_subject::Likeness;

use super::batch::VISIT_WEIGHT;
use super::crowd::Crowds;
use super::slots::Slots;
use super::table::{
    Attached, GroupKey, ReceiverKey, Subscribers, Subscription, SubscriptionKey, Table,
};
use super::{Envelope, Origin, Stage};
use crate::access::Screen;

/// What it weighs to find that a filter matches.
const FILTER_WEIGHT: usize = 16;

#[derive(Default)]
pub(super) struct Plan {
    /// No subject is empty, so an empty one means "no plan".
    subject: Vec<u8>,
    /// Which other subjects are known to match the same filters.
    likeness: Option<Likeness>,
    /// The filters that matched, by the address of their subscribers.
    filters: Vec<usize>,
    /// It is for messages that show another subject, which screens must see one by one.
    rerouted: bool,
    /// Subscriptions that get every message.
    targets: Vec<Target>,
    /// More of those, in groups.
    crowds: Crowds,
    /// Subscriptions with a limit, those of imports, and those of links that may also serve a queue.
    pub(super) conditional: Vec<SubscriptionKey>,
    /// Groups of one name stand together.
    pub(super) groups: Vec<GroupKey>,
    /// What each target has been given, counted here once for all of them.
    messages: u64,
    bytes: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) subscription: SubscriptionKey,
    pub(super) receiver: ReceiverKey,
    pub(super) slot: usize,
}

impl Target {
    #[inline(always)]
    pub(super) fn stage(
        &self,
        table: &Table,
        envelope: &Envelope<'_>,
        origin: &Origin,
        stage: &mut Stage,
    ) {
        let delivery = origin.delivery(envelope, self.sid(table), &[]);
        table.receivers[self.receiver].receiver.stage(&delivery, stage);
    }

    #[inline(always)]
    pub(super) fn sid<'a>(&self, table: &'a Table) -> Token<'a> {
        table.subscriptions[self.subscription].sid.as_token()
    }
}

impl Plan {
    /// Makes this the plan for `envelope`. Returns the weight of that work.
    #[inline(always)]
    pub(super) fn prepare(
        &mut self,
        table: &Table,
        slots: &mut Slots,
        envelope: &Envelope<'_>,
        origin: &Origin,
    ) -> usize {
        let (subject, mut weight) = (envelope.route().as_bytes(), 0);
        if self.rerouted != envelope.is_rerouted() {
            weight = self.end(table, slots);
            self.rerouted = envelope.is_rerouted();
        }
        let holds = same(&self.subject, subject)
            || self.likeness.is_some_and(|likeness| likeness.holds(&self.subject, subject));
        weight + if holds { 0 } else { self.change(table, slots, subject, origin) }
    }

    fn change(
        &mut self,
        table: &Table,
        slots: &mut Slots,
        subject: &[u8],
        origin: &Origin,
    ) -> usize {
        let mut matching = table.index.matches(subject);
        let holds = self.filters.iter().all(|&filter| matching.next().map(address) == Some(filter))
            && matching.next().is_none();
        let remade = if holds { 0 } else { self.remake(table, slots, subject, origin) };
        self.likeness = holds.then(|| matching.likeness());
        self.subject.clear();
        self.subject.extend_from_slice(subject);
        remade + self.filters.len() * FILTER_WEIGHT
    }

    #[inline(never)]
    fn remake(
        &mut self,
        table: &Table,
        slots: &mut Slots,
        subject: &[u8],
        origin: &Origin,
    ) -> usize {
        let mut weight = self.end(table, slots);
        for subscribers in table.index.matches(subject) {
            weight += (subscribers.plain.len() + subscribers.groups.len()) * VISIT_WEIGHT;
            self.filters.push(address(subscribers));
            self.groups.extend(subscribers.groups.values());
            let reached = |key: &&SubscriptionKey| origin.reaches(table, **key, subject);
            self.conditional.extend(subscribers.plain.iter().filter(reached));
        }
        self.conditional.retain(|&key| {
            let Subscription { receiver, limit, .. } = table.subscriptions[key];
            let Attached { kind, screen, bridge, .. } = &table.receivers[receiver];
            let varies = limit.is_some()
                || bridge.is_some()
                || (kind.is_link() && !self.groups.is_empty())
                || (self.rerouted && screen.as_ref().is_some_and(Screen::hides_any));
            if !varies {
                let slot = slots.position(receiver);
                let planned = &mut slots.open()[slot].planned;
                if !kind.is_link() || *planned == 0 {
                    *planned += 1;
                    self.targets.push(Target { subscription: key, receiver, slot });
                }
            }
            varies
        });
        if self.filters.len() > 1 {
            self.groups.sort_unstable_by_key(|&key| &*table.groups[key].name);
        }
        if self.targets.len() > 1 && !self.has_choices() {
            self.crowds.gather(&mut self.targets, table, slots, origin);
        }
        weight
    }

    /// Whether some deliveries are decided message by message.
    #[inline(always)]
    pub(super) fn has_choices(&self) -> bool {
        !(self.conditional.is_empty() && self.groups.is_empty())
    }

    /// Stages a message for all who get every one. Returns how many copies that made.
    #[inline(always)]
    pub(super) fn stage(
        &mut self,
        table: &Table,
        slots: &mut Slots,
        envelope: &Envelope<'_>,
        origin: &Origin,
    ) -> usize {
        let slots = slots.open();
        for target in &self.targets {
            target.stage(table, envelope, origin, &mut slots[target.slot].stage);
        }
        self.messages += 1;
        self.bytes += envelope.shown().size() as u64;
        self.targets.len() + self.crowds.stage(table, envelope, origin)
    }

    /// Gives the crowds' bytes and all counts to the slots, and forgets the plan. Returns about how
    /// many bytes that staged.
    pub(super) fn end(&mut self, table: &Table, slots: &mut Slots) -> usize {
        let slots = slots.open();
        let staged = self.crowds.disperse(&mut self.targets, table, slots);
        for target in self.targets.drain(..) {
            let slot = &mut slots[target.slot];
            slot.planned = 0;
            slot.count(table, target.subscription, self.messages);
            slot.stage.deliveries += self.messages;
            slot.stage.delivered_bytes += self.bytes;
        }
        (self.messages, self.bytes) = (0, 0);
        self.likeness = None;
        self.subject.clear();
        self.filters.clear();
        self.conditional.clear();
        self.groups.clear();
        staged
    }
}

fn address(subscribers: &Subscribers) -> usize {
    std::ptr::from_ref(subscribers).addr()
}

/// Subjects that differ mostly do so at the end, which this sees without calling `memcmp`.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.last() == b.last() && a == b
}
