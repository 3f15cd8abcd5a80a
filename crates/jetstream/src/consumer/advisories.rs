//! What consumers report under `$JS.EVENT`.

use gnatwire_jetstream_api::advisory::{
    AckMetric, Action, Advisory, ConsumerAction, ConsumerPause, Event, MaxDeliveries, Nak,
    Terminated,
};
use gnatwire_store::Sequence;

use super::clock::timestamp;
use super::limits::MAX_REASON_BYTES;
use super::machine::Consumer;
use super::pending::Entry;
use crate::turn::{Turn, random_name};

pub(super) fn publish(event: impl Event, turn: &mut Turn<'_>) {
    let subject = event.subject();
    // Most are never read, and a nak should not cost a JSON document.
    if turn.env.has_interest(subject.as_bytes()) {
        let mut advisory = Advisory::new(random_name(22, turn.env), timestamp(turn.now), event);
        advisory.domain.clone_from(&turn.env.address().domain);
        turn.out.advise(&subject, &advisory);
    }
}

impl Consumer {
    pub(super) fn names(&self, turn: &Turn<'_>) -> (String, String) {
        (turn.config.name.clone(), self.name.to_string())
    }

    pub(super) fn advise_action(&self, action: Action, turn: &mut Turn<'_>) {
        let mut event = ConsumerAction::default();
        (event.stream, event.consumer) = self.names(turn);
        event.action = action;
        if !self.settings.config.direct {
            publish(event, turn);
        }
    }

    pub(super) fn advise_pause(&self, turn: &mut Turn<'_>) {
        let mut event = ConsumerPause::default();
        (event.stream, event.consumer) = self.names(turn);
        (event.paused, event.pause_until) = (self.paused, self.settings.config.pause_until);
        publish(event, turn);
    }

    pub(super) fn advise_max_deliveries(
        &self,
        seq: Sequence,
        deliveries: u64,
        turn: &mut Turn<'_>,
    ) {
        let mut event = MaxDeliveries::default();
        (event.stream, event.consumer) = self.names(turn);
        (event.stream_seq, event.deliveries) = (seq.0, deliveries);
        publish(event, turn);
    }

    pub(super) fn advise_nak(
        &self,
        seq: Sequence,
        delivery: u64,
        deliveries: u64,
        turn: &mut Turn<'_>,
    ) {
        let mut event = Nak::default();
        (event.stream, event.consumer) = self.names(turn);
        (event.stream_seq, event.consumer_seq, event.deliveries) = (seq.0, delivery, deliveries);
        publish(event, turn);
    }

    pub(super) fn advise_terminated(
        &self,
        seq: Sequence,
        delivery: u64,
        deliveries: u64,
        reason: &[u8],
        turn: &mut Turn<'_>,
    ) {
        let reason = reason.get(..MAX_REASON_BYTES).unwrap_or(reason);
        let mut event = Terminated::default();
        (event.stream, event.consumer) = self.names(turn);
        (event.stream_seq, event.consumer_seq, event.deliveries) = (seq.0, delivery, deliveries);
        event.reason = (!reason.is_empty()).then(|| String::from_utf8_lossy(reason).into_owned());
        publish(event, turn);
    }

    pub(super) fn advise_ack(&self, entry: &Entry, delivery: u64, turn: &mut Turn<'_>) {
        let mut event = AckMetric::default();
        (event.stream, event.consumer) = self.names(turn);
        (event.stream_seq, event.consumer_seq) = (entry.seq.0, delivery);
        (event.deliveries, event.ack_time) = (entry.deliveries, turn.now.since(entry.since));
        publish(event, turn);
    }
}
