use std::fmt;
use std::sync::Arc;

use fastrand::Rng;
use gnatwire_proto::RequestInfo;
use parking_lot::RwLockReadGuard;

use super::choice::Choice;
use super::crossing::Crossings;
use super::plan::Plan;
use super::slots::{Slot, Slots};
use super::table::{SubscriptionKey, Table};
use super::{Account, Envelope, Handover, Origin, Outcome, Receiver, Stage, Stall};
use crate::accounts::{Ingress, Scratch};

/// A batch is full once it weighs this much. That bounds both its memory and the time for which it
/// holds the index and its thread.
pub(crate) const FULL_WEIGHT: usize = 1 << 20;
/// What it weighs to look at a subscription, and what a delivery weighs besides its own bytes.
pub(super) const VISIT_WEIGHT: usize = 32;

/// A run of messages from one publisher. Dropping it hands them over, as
/// [`finish`](Self::finish) does.
pub struct Batch<'a> {
    account: &'a Account,
    origin: Origin,
    weight: usize,
    /// Taken when the batch ends.
    held: Option<(RwLockReadGuard<'a, Table>, Box<Workspace>)>,
}

impl<'a> Batch<'a> {
    #[inline]
    pub(super) fn new(account: &'a Account, origin: Origin) -> Self {
        let workspace = account.workspaces.get_or_default().take().unwrap_or_default();
        Self { account, origin, weight: 0, held: Some((account.table.read(), workspace)) }
    }

    /// Whether the account has closed, so that nothing is delivered any more.
    pub fn is_closed(&self) -> bool {
        self.held.as_ref().is_none_or(|(table, _)| table.closed)
    }

    /// Whether it should end now, to let others have the thread and the index.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.weight >= FULL_WEIGHT
    }

    /// Stages a message for each plain subscription that matches, and for one member of each queue
    /// group. Says whether there was any.
    #[inline(always)]
    pub fn publish(&mut self, envelope: &Envelope<'_>) -> bool {
        let Some((table, workspace)) = &mut self.held else { return false };
        let (table, workspace, shown) = (&**table, &mut **workspace, envelope.shown());
        let Workspace { plan, slots, .. } = workspace;
        self.weight += plan.prepare(table, slots, envelope, &self.origin);
        let mut staged = plan.stage(table, slots, envelope, &self.origin);
        if plan.has_choices() {
            let (chosen, visits) = workspace.choose(table, envelope, &self.origin, staged);
            staged += chosen;
            self.weight += visits * VISIT_WEIGHT;
        }
        let subjects = shown.subject.len() + shown.reply.map_or(0, |reply| reply.len());
        self.weight += staged * (VISIT_WEIGHT + subjects + shown.size());
        staged > 0
    }

    /// As [`publish`](Self::publish), for a message from outside the cluster, such as a leaf node's.
    /// The account's mappings apply, and a forged `Nats-Request-Info` is removed.
    #[inline]
    pub fn publish_foreign(&mut self, envelope: &Envelope<'_>) -> bool {
        let Some(ingress) = self.ingress() else { return self.publish(envelope) };
        let (mut scratch, shown) = (Scratch::default(), *envelope.shown());
        let routed = gnatwire_proto::MessageRef { subject: envelope.route(), ..shown };
        let Some(mut admitted) = ingress.admit(routed, &mut scratch) else { return true };
        let route = admitted.subject;
        if envelope.is_rerouted() {
            admitted.subject = shown.subject;
        }
        self.publish(&envelope.rewritten(admitted).routed_to(route))
    }

    /// What the account does to messages as they enter it, if anything.
    #[inline]
    pub(crate) fn ingress(&self) -> Option<Arc<Ingress>> {
        self.held.as_ref()?.0.ingress.clone()
    }

    /// Says which request of the batch before is being carried into this one.
    pub(super) fn carries_for(&mut self, cause: Option<usize>) {
        self.held.iter_mut().for_each(|(_, workspace)| workspace.crossings.cause = cause);
    }

    /// Stages a message for the sender alone: for the first of its plain subscriptions that matches,
    /// if any does. It does not count toward that subscription's limit.
    pub fn answer(&mut self, envelope: &Envelope<'_>) {
        let (Some((table, workspace)), Some(sender)) = (&mut self.held, self.origin.sender) else {
            return;
        };
        let matching = table.index.matches(envelope.route().as_bytes()).flat_map(|s| &s.plain);
        let matching = matching.inspect(|_| self.weight += VISIT_WEIGHT);
        let mut matching = matching.map(|&key| &table.subscriptions[key]);
        if let Some(own) = matching.find(|own| own.receiver == sender && !own.is_used_up()) {
            let delivery = self.origin.delivery(envelope, own.sid.as_token(), &[]);
            let stage = &mut workspace.slots.of(sender).stage;
            table.receivers[sender].receiver.stage(&delivery, stage);
        }
    }

    /// The sender's own stage, for what must keep its order among the deliveries to it.
    pub(crate) fn own_stage(&mut self) -> Option<&mut Stage> {
        let (_, workspace) = self.held.as_mut()?;
        Some(&mut workspace.slots.of(self.origin.sender?).stage)
    }

    /// Hands every stage to its receiver. If one is falling behind, the publisher should wait on the
    /// stall before its next batch.
    #[must_use = "a publisher that ignores a stall gets slow subscribers dropped early"]
    pub fn finish(mut self) -> Option<Stall> {
        self.conclude(None, &[]).stall
    }

    /// As [`finish`](Self::finish), for a publisher that can `describe` itself to imported services.
    pub(crate) fn finish_as(mut self, describe: &dyn Fn() -> RequestInfo) -> Outcome {
        self.conclude(Some(describe), &[])
    }

    pub(super) fn conclude(
        &mut self,
        describe: Option<&dyn Fn() -> RequestInfo>,
        trail: &[usize],
    ) -> Outcome {
        let crossings = self.held.as_mut().map(|(_, workspace)| &mut workspace.crossings);
        let crossings = crossings.map(std::mem::take).filter(|crossings| crossings.len() > 0);
        let stall = self.hand_over();
        let Some(crossings) = crossings else { return Outcome { stall, unheard: Vec::new() } };
        let onward = crossings.carry(self.account, &self.origin, describe, trail);
        Outcome { stall: Stall::longer(stall, onward.stall), ..onward }
    }

    fn hand_over(&mut self) -> Option<Stall> {
        let (table, mut workspace) = self.held.take()?;
        let mut stall = None;
        let mut closed = Vec::new();
        let mut note = |handover, slot: &Slot, receiver: &Arc<dyn Receiver>| match handover {
            Handover::Behind(behind) => {
                stall =
                    Stall::longer(stall.take(), Some(behind.fitted(slot.stage.delivered_bytes)));
            }
            Handover::Closed => closed.push((slot.key, Arc::clone(receiver))),
            Handover::Done | Handover::Reserved => {}
        };

        workspace.plan.end(&table, &mut workspace.slots);
        for slot in workspace.slots.open() {
            slot.settle(&table);
            let receiver = &table.receivers[slot.key].receiver;
            match receiver.accept(&mut slot.stage, self.origin.may_write) {
                Handover::Reserved => slot.reserved = Some(Arc::clone(receiver)),
                handover => note(handover, slot, receiver),
            }
        }
        drop(table);
        // A client that has its last message may count on the subscription being gone.
        if !workspace.used_up.is_empty() {
            let mut table = self.account.write();
            for key in workspace.used_up.drain(..) {
                table.remove_if(key, |subscription| subscription.is_used_up());
            }
        }
        for slot in workspace.slots.open() {
            if let Some(receiver) = slot.reserved.take() {
                note(receiver.complete(&mut slot.stage), slot, &receiver);
            }
        }
        for (key, receiver) in closed {
            self.account.clear_closed(key, &receiver);
        }

        workspace.slots.close_all();
        self.account.workspaces.get_or_default().set(Some(workspace));
        stall
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        if self.held.is_some() {
            self.conclude(None, &[]);
        }
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("origin", &self.origin).finish_non_exhaustive()
    }
}

/// The memory that a batch works in. It is reused from batch to batch, so routing allocates nothing.
pub(super) struct Workspace {
    plan: Plan,
    slots: Slots,
    /// Subscriptions that reached their limit, to be removed once the index can be written.
    used_up: Vec<SubscriptionKey>,
    crossings: Crossings,
    rng: Rng,
}

impl Default for Workspace {
    fn default() -> Self {
        let (plan, slots, used_up, crossings) = Default::default();
        Self { plan, slots, used_up, crossings, rng: crate::random::generator() }
    }
}

impl Workspace {
    /// Stages a message for the part of the plan that is decided anew each time, after
    /// `staged` copies for the rest of it.
    #[inline(never)]
    fn choose(
        &mut self,
        table: &Table,
        envelope: &Envelope<'_>,
        origin: &Origin,
        staged: usize,
    ) -> (usize, usize) {
        let Self { plan, slots, used_up, crossings, rng } = self;
        let first = crossings.len();
        let (chosen, visits) =
            Choice::new(table, envelope, origin, slots, used_up, crossings).make(plan, rng);
        if staged + chosen == crossings.len() - first {
            crossings.took_alone(first);
        }
        (chosen, visits)
    }
}
