//! The deliveries that are decided message by message: to a member of each queue group, to
//! subscriptions with a limit, to links, and to imports.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use smallvec::SmallVec;

use super::crossing::Crossings;
use super::plan::Plan;
use super::slots::Slots;
use super::table::{GroupKey, ReceiverKey, SubscriptionKey, Table};
use super::{Delivery, Envelope, Origin, Receiver, Stage, queue_group};

/// One message, on its way to those receivers.
pub(super) struct Choice<'a> {
    table: &'a Table,
    envelope: &'a Envelope<'a>,
    origin: &'a Origin,
    slots: &'a mut Slots,
    used_up: &'a mut Vec<SubscriptionKey>,
    crossings: &'a mut Crossings,
    /// What links and imports were picked for, kept until all of it is known.
    links: SmallVec<[(ReceiverKey, SubscriptionKey, Option<&'a str>); 8]>,
    staged: usize,
}

impl<'a> Choice<'a> {
    pub(super) fn new(
        table: &'a Table,
        envelope: &'a Envelope<'a>,
        origin: &'a Origin,
        slots: &'a mut Slots,
        used_up: &'a mut Vec<SubscriptionKey>,
        crossings: &'a mut Crossings,
    ) -> Self {
        Self {
            table,
            envelope,
            origin,
            slots,
            used_up,
            crossings,
            links: SmallVec::new(),
            staged: 0,
        }
    }

    /// Stages the message, and returns for how many receivers, and how many subscriptions it looked at.
    pub(super) fn make(mut self, plan: &Plan, rng: &mut Rng) -> (usize, usize) {
        let (table, envelope, origin) = (self.table, self.envelope, self.origin);
        let may_see =
            |key| !(envelope.is_rerouted() && table.hides(key, &envelope.shown().subject));
        for &key in plan.conditional.iter().filter(|&&key| may_see(key)) {
            self.offer(key, None);
        }
        let name = |group: &GroupKey| &*table.groups[*group].name;
        let visits = Cell::new(plan.conditional.len() + plan.groups.len());
        let eligible = |key| {
            visits.set(visits.get() + 1);
            !table.subscriptions[key].is_used_up()
                && origin.reaches(table, key, &envelope.route())
                && may_see(key)
        };
        for groups in plan.groups.chunk_by(|a, b| name(a) == name(b)) {
            let Some(queue) = groups.first().map(name).filter(|name| envelope.serves(name)) else {
                continue;
            };
            let groups = groups.iter().map(|&group| &table.groups[group]);
            while let Some(key) = queue_group::pick(groups.clone(), rng, eligible)
                && !self.offer(key, Some(queue))
            {}
        }
        if !self.links.is_empty() {
            self.stage_links();
        }
        (self.staged, visits.get())
    }

    /// Delivers to one subscription, unless it has reached its limit.
    #[inline(always)]
    fn offer(&mut self, key: SubscriptionKey, queue: Option<&'a str>) -> bool {
        let subscription = &self.table.subscriptions[key];
        let slot = self.slots.of(subscription.receiver);
        match subscription.limit {
            None => slot.count(self.table, key, 1),
            Some(limit) => {
                let before = subscription.delivered.fetch_add(1, Relaxed);
                if before >= limit.get() {
                    return false;
                } else if before + 1 == limit.get() {
                    self.used_up.push(key);
                }
            }
        }
        let attached = &self.table.receivers[subscription.receiver];
        if attached.kind.is_link() || attached.bridge.is_some() {
            self.links.push((subscription.receiver, key, queue));
        } else {
            let sid = subscription.sid.as_token();
            let delivery = self.origin.delivery(self.envelope, sid, &[]);
            stage(&*attached.receiver, &delivery, &mut slot.stage);
            self.staged += 1;
        }
        true
    }

    fn stage_links(&mut self) {
        self.links.sort_unstable();
        for picks in self.links.chunk_by(|a, b| a.0 == b.0) {
            let &[(link, key, _), ..] = picks else { continue };
            let queues: SmallVec<[&str; 4]> = picks.iter().filter_map(|pick| pick.2).collect();
            let (attached, envelope) = (&self.table.receivers[link], self.envelope);
            self.staged += 1;
            if let Some(bridge) = &attached.bridge {
                self.crossings.add(bridge, envelope, &queues);
                continue;
            }
            let sid = self.table.subscriptions[key].sid.as_token();
            let delivery = self.origin.delivery(envelope, sid, &queues);
            stage(&*attached.receiver, &delivery, &mut self.slots.of(link).stage);
        }
    }
}

#[inline(always)]
fn stage(receiver: &dyn Receiver, delivery: &Delivery<'_>, stage: &mut Stage) {
    stage.deliveries += 1;
    stage.delivered_bytes += delivery.envelope.shown().size() as u64;
    receiver.stage(delivery, stage);
}
