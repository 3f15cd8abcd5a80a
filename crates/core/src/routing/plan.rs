//! Who gets the subject that is being routed.
//!
//! The index cannot change during a batch, so a plan holds for as long as the publisher repeats a
//! subject, or moves among subjects that match the same filters. This is all the caching there is,
//! and a change to the index has nothing to invalidate.

use bytes::Bytes;
use gnatwire_subject::Likeness;

use super::batch::VISIT_WEIGHT;
use super::slots::Slots;
use super::table::{
    Attached, GroupKey, ReceiverKey, Subscribers, Subscription, SubscriptionKey, Table,
};
use super::{Envelope, Origin, Stage};
use crate::access::Screen;

/// The most sids for which one plan encodes a shared copy. Further ones are encoded per receiver.
const MOST_CROWDS: usize = 8;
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
    /// The first `crowds_used` take the place of more targets; the rest keep their buffers.
    crowds: Vec<Crowd>,
    crowds_used: usize,
    /// Subscriptions with a limit, those of imports, and those of links that may also serve a queue.
    pub(super) conditional: Vec<SubscriptionKey>,
    /// Groups of one name stand together.
    pub(super) groups: Vec<GroupKey>,
    /// What each target has been given, counted here once for all of them.
    messages: u64,
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Target {
    subscription: SubscriptionKey,
    receiver: ReceiverKey,
    slot: usize,
}

/// Targets that would be sent the very same bytes, as instances of one program are: they have one
/// encoding and one sid. Their deliveries are encoded once, and shared when the plan ends.
#[derive(Default)]
struct Crowd {
    encoding: &'static str,
    members: Vec<Target>,
    stage: Stage,
    /// The buffer that was shared last. It is reused if every receiver has let go of it.
    lent: Option<Bytes>,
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
            self.gather_crowds(table, slots, origin);
        }
        weight
    }

    /// A crowd's bytes reach its members late, so only a receiver that gets nothing else while the
    /// plan holds may join one. The sender gets its acknowledgements and errors.
    fn gather_crowds(&mut self, table: &Table, slots: &mut Slots, origin: &Origin) {
        let Self { targets, crowds, crowds_used, .. } = self;
        let sid = |target: &Target| &table.subscriptions[target.subscription].sid;
        targets.retain(|target| {
            let alone =
                slots.open()[target.slot].planned == 1 && origin.sender != Some(target.receiver);
            let encoding = table.receivers[target.receiver].receiver.encoding();
            let Some(encoding) = encoding.filter(|_| alone) else { return true };
            let fits = |crowd: &Crowd| {
                crowd.encoding == encoding && crowd.members.first().map(sid) == Some(sid(target))
            };
            let at = crowds[..*crowds_used].iter().position(fits).unwrap_or(*crowds_used);
            if at == MOST_CROWDS {
                return true;
            }
            *crowds_used = (*crowds_used).max(at + 1);
            crowds.resize_with(crowds.len().max(at + 1), Crowd::default);
            crowds[at].encoding = encoding;
            crowds[at].members.push(*target);
            false
        });
        for at in (0..*crowds_used).rev() {
            if crowds[at].members.len() == 1 {
                targets.append(&mut crowds[at].members);
                *crowds_used -= 1;
                crowds.swap(at, *crowds_used);
            } else {
                crowds[at].reclaim();
            }
        }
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
        let stage = |target: &Target, stage: &mut Stage| {
            let sid = table.subscriptions[target.subscription].sid.as_token();
            let delivery = origin.delivery(envelope, sid, &[]);
            table.receivers[target.receiver].receiver.stage(&delivery, stage);
        };
        let slots = slots.open();
        for target in &self.targets {
            stage(target, &mut slots[target.slot].stage);
        }
        for crowd in &mut self.crowds[..self.crowds_used] {
            stage(&crowd.members[0], &mut crowd.stage);
        }
        self.messages += 1;
        self.bytes += envelope.shown().size() as u64;
        self.targets.len() + self.crowds_used
    }

    /// Gives the crowds' bytes and all counts to the slots, and forgets the plan. Returns about how
    /// many bytes that staged.
    pub(super) fn end(&mut self, table: &Table, slots: &mut Slots) -> usize {
        let (slots, mut staged) = (slots.open(), 0);
        for crowd in &mut self.crowds[..std::mem::take(&mut self.crowds_used)] {
            crowd.lent = crowd.stage.freeze();
            for member in &crowd.members {
                slots[member.slot].stage.append(&crowd.stage, crowd.lent.as_ref());
            }
            let copied = if crowd.lent.is_some() { 0 } else { crowd.stage.bytes().len() };
            staged += crowd.members.len() * (copied + size_of::<Bytes>());
            self.targets.append(&mut crowd.members);
            crowd.stage.clear();
        }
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

impl Crowd {
    fn reclaim(&mut self) {
        if let Some(Ok(buffer)) = self.lent.take().map(Bytes::try_into_mut)
            && buffer.capacity() > self.stage.bytes().capacity()
        {
            *self.stage.bytes() = buffer.into();
            self.stage.clear();
        }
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
