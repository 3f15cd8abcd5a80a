//! Making a consumer start again, from its first unacknowledged message or from a given one.

use gnatwire_jetstream_api::{ApiError, ConsumerReset, DeliverPolicy, ErrorCode};
use gnatwire_store::Sequence;

use super::admin::store_failed;
use super::cursor::Cursor;
use super::machine::{Consumer, Outlet};
use super::progress::Progress;
use super::{Consumers, Id, clock};
use crate::turn::Turn;

impl Consumer {
    /// A reset must not get round the start that the consumer was given.
    fn check_reset(&self, to: Sequence, turn: &mut Turn<'_>) -> Result<(), ApiError> {
        let config = &self.settings.config;
        let complaint = match config.deliver_policy {
            _ if to.0 > u64::MAX / 2 => "sequence is too large",
            DeliverPolicy::All => return Ok(()),
            DeliverPolicy::ByStartSequence if Some(to.0) >= config.opt_start_seq => return Ok(()),
            DeliverPolicy::ByStartSequence => "below start seq",
            DeliverPolicy::ByStartTime => {
                let time = config.opt_start_time.map(clock::time).unwrap_or_default();
                let first = turn.store.first_at_or_after(time).map_err(store_failed)?;
                let next = turn.store.next_matching(&self.settings.filters, to);
                if next.map_err(store_failed)?.is_none_or(|next| next >= first) {
                    return Ok(());
                }
                "below start time"
            }
            _ => "not allowed",
        };
        Err(ErrorCode::ConsumerInvalidReset.with(complaint))
    }

    /// Where it stands if nothing unacknowledged has been delivered.
    fn rewound_cursor(&mut self) -> Cursor {
        let progress = &mut self.progress;
        if self.settings.config.deliver_policy != DeliverPolicy::LastPerSubject {
            return Cursor::at(progress.lowest_unsettled().unwrap_or(progress.cursor.next()));
        }
        let mut unsettled: Vec<_> = progress.unsettled_up_to(Sequence(u64::MAX)).collect();
        unsettled.sort_unstable();
        unsettled.into_iter().rev().for_each(|seq| progress.cursor.take_back(seq));
        std::mem::take(&mut progress.cursor)
    }
}

impl Consumers {
    pub(crate) fn reset(
        &mut self,
        name: &str,
        seq: Option<u64>,
        turn: &mut Turn<'_>,
    ) -> Result<ConsumerReset, ApiError> {
        let (id, mut reset) = (self.id_of(name)?, ConsumerReset::default());
        reset.reset_seq = self.start_again(id, seq.map(Sequence), turn)?.0;
        reset.info = self.describe(id, turn)?;
        Ok(reset)
    }

    /// Forgets its deliveries, and returns the first sequence that it may deliver.
    pub(super) fn start_again(
        &mut self,
        id: Id,
        to: Option<Sequence>,
        turn: &mut Turn<'_>,
    ) -> Result<Sequence, ApiError> {
        let consumer = self.roster.get_mut(id).ok_or(ErrorCode::ConsumerNotFound)?;
        to.map_or(Ok(()), |to| consumer.check_reset(to, turn))?;
        if consumer.progress.letters.len() > 0 {
            return Err(ErrorCode::ConsumerInvalidReset.with("dead letters have yet to be stored"));
        }
        let claim = consumer.lowest_claim();
        let mut cursor = to.map_or_else(|| consumer.rewound_cursor(), Cursor::at);
        let (next, refiltered) = (cursor.next(), cursor.refilter(&consumer.settings, turn.store));
        let letters = std::mem::take(&mut consumer.progress.letters);
        consumer.progress = Progress::new(cursor);
        (consumer.progress.letters, consumer.lanes, consumer.active_at) = (letters, None, turn.now);
        consumer.pace.reset();
        if let Outlet::Push(push) = &mut consumer.outlet {
            push.start_again();
        }
        self.departures.retain(|departure| departure.id != id);
        self.with_strays.remove(&id);
        self.agenda.wake(id);
        self.log_config(id, turn);
        if let Err(error) = refiltered {
            self.fail(error);
        }
        claim.into_iter().for_each(|from| self.sweep(&[], from, turn));
        Ok(next)
    }
}
