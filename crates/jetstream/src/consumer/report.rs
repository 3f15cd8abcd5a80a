//! What consumers show to monitoring.

use gnatwire_jetstream_api::ConsumerInfo;
use gnatwire_store::{Store, Time};

use super::Consumers;
use super::limits::MAX_LETTERS;
use super::machine::{Consumer, Outlet};
use crate::{ConsumerReport, Holdup};

/// What a consumer has done since this server began to lead it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    pub redeliveries: u64,
    pub dead_letters: u64,
}

impl Consumers {
    /// A follower gives no `store`: it does not keep count of what its consumers have yet to deliver.
    pub(crate) fn report(
        &mut self,
        stream: &str,
        mut store: Option<&mut Store>,
        now: Time,
    ) -> Vec<ConsumerReport> {
        let ids: Vec<_> = self.roster.listed().map(|(id, _)| id).collect();
        let report = |id| {
            let consumer = self.roster.get_mut(id)?;
            let info = store.as_mut().and_then(|store| consumer.describe(stream, store, now).ok());
            Some(ConsumerReport {
                name: consumer.name.to_string(),
                holdup: info.as_ref().and_then(|info| consumer.holdup(info)),
                info,
                redeliveries: consumer.tally.redeliveries,
                dead_letters: consumer.tally.dead_letters,
                waiting_letters: consumer.progress.letters.len() as u64,
            })
        };
        ids.into_iter().filter_map(report).collect()
    }
}

impl Consumer {
    fn holdup(&self, info: &ConsumerInfo) -> Option<Holdup> {
        let pending = &self.progress.pending;
        let has_only_new = pending.repeats() == 0;
        let is_blocked =
            pending.undelivered() > 0 && self.lanes.as_ref().is_some_and(|it| !it.has_ready());
        Some(match &self.outlet {
            _ if info.paused => Holdup::Paused,
            _ if has_only_new && info.num_pending == 0 => return None,
            _ if has_only_new && pending.in_flight() >= self.settings.max_pending => {
                Holdup::AckLimit
            }
            _ if has_only_new && self.progress.letters.len() >= MAX_LETTERS => Holdup::DeadLetters,
            _ if has_only_new
                && is_blocked
                && (self.has_receiver() || info.num_pending == pending.undelivered() as u64) =>
            {
                Holdup::KeyBlocked
            }
            Outlet::Pull(pulls) if pulls.is_empty() => Holdup::NoPulls,
            Outlet::Push(push) if !push.is_bound() => Holdup::NoSubscriber,
            Outlet::Push(push) if !push.is_open() => Holdup::FlowControl,
            _ => return None,
        })
    }
}
