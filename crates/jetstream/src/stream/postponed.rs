//! Inputs that wait to be tried again: reads of a message that a peer is repairing, and what came
//! while leadership was being handed over.

use std::time::Duration;

use gnatwire_store::Time;

use crate::packet::{Packet, Packets};

const MAX_BYTES: usize = 1 << 20;
const PACE: Duration = Duration::from_millis(20);
/// Less than clients wait for an answer.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Postponed {
    inputs: Packets,
    due: Time,
    /// When the oldest came.
    since: Option<Time>,
}

impl Postponed {
    pub(super) fn has_room(&self) -> bool {
        self.inputs.len() < MAX_BYTES
    }

    /// Whether a read may wait, instead of failing.
    pub(super) fn is_patient(&self, now: Time) -> bool {
        self.has_room() && self.since.is_none_or(|since| now < since + PATIENCE)
    }

    pub(super) fn add(&mut self, input: &Packet<'_>, now: Time) {
        if self.inputs.is_empty() {
            self.due = now + PACE;
        }
        self.since.get_or_insert(now);
        self.inputs.push(input);
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        (!self.inputs.is_empty()).then_some(self.due)
    }

    /// Begins a round of tries.
    #[inline]
    pub(super) fn take_due(&mut self, now: Time) -> Option<Packets> {
        self.deadline().filter(|&due| due <= now).map(|_| std::mem::take(&mut self.inputs))
    }

    pub(super) fn end_round(&mut self) {
        self.since.take_if(|_| self.inputs.is_empty());
    }

    pub(super) fn into_inputs(self) -> Packets {
        self.inputs
    }
}
