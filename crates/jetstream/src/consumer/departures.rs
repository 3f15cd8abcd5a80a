//! Deliveries that a crash must not take for sent.
//!
//! A delivery is logged when it is decided, and may then wait in the outbox for that very batch.
//! Mostly no harm comes of a crash in between: no ack arrives, and the message is repeated. Where
//! nothing would repeat it ([`Settings::is_final`]), the delivery is *unsent* until the outbox has let
//! it go and a later record says so. Recovery takes unsent deliveries back.
//!
//! [`Settings::is_final`]: super::settings::Settings::is_final

use gnatwire_jetstream_api::Retention;
use gnatwire_store::Sequence;

use super::machine::Logging;
use super::progress::Event;
use super::{Consumers, Id};
use crate::outbox::Ticket;
use crate::turn::Turn;

/// A consumer's deliveries up to `delivery` have left once `ticket` has.
#[derive(Debug, Clone, Copy)]
pub(super) struct Departure {
    ticket: Ticket,
    pub id: Id,
    delivery: u64,
}

impl Consumers {
    /// Call after a consumer has added deliveries to the outbox.
    pub(super) fn expect_departure(&mut self, id: Id, turn: &Turn<'_>) {
        let Some(consumer) = self.roster.get_mut(id) else { return };
        let delivery = consumer.progress.delivered().delivery;
        if consumer.logging == Logging::Off {
            consumer.record(Event::Sent, Sequence(delivery), turn.now);
        } else if consumer.progress.unsent_up_to(delivery).next().is_some() {
            self.departures.push_back(Departure { ticket: turn.out.ticket(), id, delivery });
        }
    }

    /// Records what has left. Only now is a message that needs no ack done with.
    pub(super) fn record_departures(&mut self, turn: &mut Turn<'_>) {
        while let Some(left) = self.departures.pop_front_if(|next| turn.out.has_left(next.ticket)) {
            let Some(consumer) = self.roster.get_mut(left.id) else { continue };
            if !consumer.settings.needs_acks() && turn.config.retention != Retention::Limits {
                self.scratch.settled.extend(consumer.progress.unsent_up_to(left.delivery));
            }
            consumer.record(Event::Sent, Sequence(left.delivery), turn.now);
            self.agenda.touch(left.id);
        }
        self.release_settled(turn);
    }
}
