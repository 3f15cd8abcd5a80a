//! Pausing, deleting and looking at consumers, and what they ask of changes to their stream.

use std::time::Duration;

use gnatwire_jetstream_api::advisory::Action;
use gnatwire_jetstream_api::{
    AccountLimits, ApiError, ConsumerConfig, ConsumerInfo, ErrorCode, Retention, Status,
    StreamConfig,
};
use gnatwire_store::{Sequence, StoreError};
use gnatwire_subject::Filter;
use jiff::Timestamp;

use super::limits::{MAX_CONSUMERS, MAX_DIRECT};
use super::machine::{Consumer, Logging, Outlet};
use super::{Change, Consumers, Id};
use crate::rules;
use crate::turn::Turn;

pub(super) fn store_failed(error: StoreError) -> ApiError {
    ErrorCode::StreamGeneral.with(error)
}

impl Consumers {
    /// Logs a consumer whose config is new, unless it can stay out of the log.
    pub(super) fn log_config(&mut self, id: Id, turn: &mut Turn<'_>) {
        let Some(consumer) = self.roster.get_mut(id) else { return };
        if consumer.logging == Logging::Off {
            if consumer.settings.is_disposable(turn.config) {
                return;
            }
            consumer.logging = Logging::Whole;
        }
        consumer.log_whole();
        self.log(id, turn.store);
        turn.out.visible_change();
    }

    /// Pauses until a time, or resumes. Returns the time that is left, if it is now paused.
    pub(crate) fn pause(
        &mut self,
        name: &str,
        until: Option<Timestamp>,
        turn: &mut Turn<'_>,
    ) -> Result<Option<Duration>, ApiError> {
        let id = self.id_of(name)?;
        let consumer = self.roster.get_mut(id).ok_or(ErrorCode::ConsumerNotFound)?;
        consumer.settings.set_pause(until);
        let end = consumer.settings.pause_until;
        (consumer.paused, consumer.active_at) = (end > turn.now, turn.now);
        consumer.advise_pause(turn);
        self.agenda.wake(id);
        self.log_config(id, turn);
        Ok((end > turn.now).then(|| end.since(turn.now)))
    }

    pub(crate) fn delete(&mut self, name: &str, turn: &mut Turn<'_>) -> Result<(), ApiError> {
        let id = self.id_of(name)?;
        self.discard(id, turn);
        Ok(())
    }

    /// Deletes a consumer, and the messages that were kept for it alone.
    pub(super) fn discard(&mut self, id: Id, turn: &mut Turn<'_>) {
        let Some(consumer) = self.dismiss(id, turn) else { return };
        if consumer.logging != Logging::Off {
            self.log_deletion(&consumer, turn.store);
            turn.store.note_frees_space();
            turn.out.visible_change();
        }
        if let Some(from) = consumer.lowest_claim() {
            let filters =
                if consumer.progress.has_strays() { &[] } else { &consumer.settings.filters[..] };
            self.sweep(filters, from, turn);
        }
    }

    /// Takes a consumer away, and tells everyone concerned but the log.
    pub(super) fn dismiss(&mut self, id: Id, turn: &mut Turn<'_>) -> Option<Consumer> {
        let mut consumer = self.withdraw(id)?;
        if let Outlet::Pull(pulls) = &mut consumer.outlet {
            pulls.end_all(Status::CONSUMER_DELETED, turn.out);
        }
        self.departures.retain(|departure| departure.id != id);
        consumer.advise_action(Action::Delete, turn);
        self.changes.push(Change::Deleted(consumer.name.to_string()));
        Some(consumer)
    }

    /// The answer must wait for `After::Everything`.
    pub(crate) fn info(
        &mut self,
        name: &str,
        turn: &mut Turn<'_>,
    ) -> Result<ConsumerInfo, ApiError> {
        let id = self.id_of(name)?;
        self.serve(id, turn);
        self.describe(id, turn)
    }

    /// One page of infos, in the order of the names.
    pub(crate) fn list(
        &mut self,
        offset: usize,
        limit: usize,
        turn: &mut Turn<'_>,
    ) -> Result<Vec<ConsumerInfo>, ApiError> {
        let page: Vec<_> = self.roster.listed().skip(offset).take(limit).map(|it| it.0).collect();
        page.into_iter().map(|id| self.describe(id, turn)).collect()
    }

    /// The names, in order.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.roster.listed().map(|(_, consumer)| &*consumer.name)
    }

    pub(crate) fn count(&self) -> usize {
        self.roster.len() - self.roster.hidden
    }

    /// Whether a mirror answers this stream's direct gets too.
    pub(crate) fn has_direct_mirror(&self) -> bool {
        self.roster.direct_mirrors > 0
    }

    pub(super) fn id_of(&mut self, name: &str) -> Result<Id, ErrorCode> {
        self.roster.find(name.as_bytes()).ok_or(ErrorCode::ConsumerNotFound)
    }

    pub(super) fn describe(
        &mut self,
        id: Id,
        turn: &mut Turn<'_>,
    ) -> Result<ConsumerInfo, ApiError> {
        // Looking may reveal that a subscriber has come or gone.
        self.agenda.wake(id);
        let consumer = self.roster.get_mut(id).ok_or(ErrorCode::ConsumerNotFound)?;
        consumer.info(turn).map_err(store_failed)
    }

    /// Whether consumers that come from an archive could have been created on `stream`.
    pub(crate) fn check_restored(
        &self,
        stream: &StreamConfig,
        limits: (&rules::Limits, &AccountLimits),
    ) -> Result<(), String> {
        let most = rules::account::max_consumers(stream, limits.1).unwrap_or(u64::MAX);
        if self.count() as u64 > most.min(MAX_CONSUMERS as u64) || self.roster.hidden > MAX_DIRECT {
            return Err(ApiError::from(ErrorCode::MaximumConsumersLimit).description);
        }
        self.roster.iter().try_for_each(|(_, Consumer { name, settings, .. })| {
            // The stream lowers the number of replicas, and what was right at the creation stays so.
            let mut config = settings.config.clone();
            (config.num_replicas, config.name) = (0, Some(name.to_string()));
            let mut stream = stream.clone();
            stream.retention = Retention::Limits;
            config.direct = false;
            let admitted = rules::check_name(name, rules::Named::Consumer)
                .and_then(|()| rules::account::admit_consumer(config, &stream, limits, false));
            admitted.map(drop).map_err(|error| format!("consumer {name:?}: {}", error.description))
        })
    }

    /// Whether the consumers allow their stream to change from `old` to `new`.
    pub(crate) fn check_stream_update(
        &self,
        old: &StreamConfig,
        new: &StreamConfig,
    ) -> Result<(), ApiError> {
        let added = new.subjects.iter().filter(|subject| !old.subjects.contains(subject));
        for filter in added.filter_map(|subject| Filter::new(subject).ok()) {
            if self.watched.keys().any(|target| filter.matches(target)) {
                return Err(ErrorCode::ConsumerDeliverCycle.into());
            }
        }
        for (_, consumer) in self.roster.iter() {
            consumer.settings.check_letter_cycle(new).map_err(|why| {
                ErrorCode::StreamUpdate.with(format_args!("consumer {:?}: {why}", consumer.name))
            })?;
        }
        if new.consumer_limits == old.consumer_limits {
            return Ok(());
        }
        let exceeds = |config: &ConsumerConfig| {
            let limits = rules::consumer::limits_for(config, new);
            limits.inactive_threshold.is_some_and(|max| config.inactive_threshold > Some(max))
                || limits
                    .max_ack_pending
                    .is_some_and(|max| config.max_ack_pending.get() > Some(max))
        };
        let over = self.roster.iter().filter(|(_, consumer)| exceeds(&consumer.settings.config));
        let names: Vec<_> = over.map(|(_, consumer)| &*consumer.name).collect();
        if names.is_empty() {
            return Ok(());
        }
        let names = names.join(", ");
        Err(ErrorCode::StreamUpdate.with(format!("change to limits violates consumers: {names}")))
    }

    /// Call after an update, with the new config in `turn`. It logs the consumers that can no longer
    /// stay out of the log, and after a change to interest retention removes what nobody needs.
    pub(crate) fn stream_updated(&mut self, turn: &mut Turn<'_>) {
        for id in self.roster.ids() {
            let Some(consumer) = self.roster.get_mut(id) else { continue };
            let (replicas, most) =
                (&mut consumer.settings.config.num_replicas, turn.config.num_replicas);
            let has_too_many = *replicas > most.max(1);
            *replicas = most.max(1).min(*replicas);
            if has_too_many || consumer.logging == Logging::Off {
                self.log_config(id, turn);
            }
        }
        let before = std::mem::replace(&mut self.retention, turn.config.retention);
        if before != Retention::Interest && self.retention == Retention::Interest {
            self.sweep(&[], Sequence(1), turn);
        }
    }
}
