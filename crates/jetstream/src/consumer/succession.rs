//! What the consumers have to do with a change of leader.

use std::collections::BTreeMap;

use gnatwire_store::{Sequence, Time};

use super::machine::{Consumer, Logging};
use super::{Change, Consumers};

impl Consumers {
    pub(crate) fn set_term(&mut self, term: u64) {
        self.scratch.stamp.term = term;
    }

    /// The latest time at which any of them did something that is logged.
    pub(crate) fn latest_time(&self) -> Time {
        let latest = |consumer: &Consumer| {
            let (delivered_at, settled_at) = consumer.progress.last_active();
            let waits = consumer.progress.pending.iter().map(|entry| entry.since);
            waits.fold(consumer.created.max(delivered_at).max(settled_at), Time::max)
        };
        self.roster.iter().map(|(_, consumer)| latest(consumer)).max().unwrap_or_default()
    }

    /// Reports again all that the shell has to listen to.
    pub(crate) fn announce(&mut self) {
        let names = self.roster.iter().map(|(_, consumer)| consumer.name.to_string());
        self.changes.extend(names.map(Change::Created));
        self.changes.extend(self.watched.keys().cloned().map(Change::Watch));
    }

    pub(super) fn logged(&self) -> impl Iterator<Item = &Consumer> {
        self.roster.iter().map(|(_, it)| it).filter(|it| it.logging != Logging::Off)
    }

    /// The last name among those that the next leader will have.
    pub(crate) fn last_logged(&self) -> Option<&str> {
        self.logged().last().map(|consumer| &*consumer.name)
    }

    /// What replaying the notes since the last call would cost, beyond their size.
    pub(crate) fn take_replay_cost(&mut self) -> u64 {
        std::mem::take(&mut self.replay_cost)
    }

    /// The logged state of each, as text.
    pub(crate) fn describe_logged(&self) -> BTreeMap<String, String> {
        let describe = |consumer: &Consumer| {
            let progress = &consumer.progress;
            let unsettled = progress.unsettled_up_to(Sequence(u64::MAX));
            let unsettled: Vec<_> = unsettled.map(|seq| (seq.0, progress.unsettled(seq))).collect();
            let letters: Vec<_> = progress.letters.sequences().collect();
            let unsent: Vec<_> = progress.unsent_up_to(u64::MAX).collect();
            let config = serde_json::to_string(&consumer.settings.config).unwrap_or_default();
            let text = format!(
                "delivered {:?}, floor {:?}, unsettled {unsettled:?}, repeats {}, next due {:?}, \
                 letters {letters:?}, unsent {unsent:?}, created {:?}, config {config}",
                progress.delivered(),
                progress.floor(),
                progress.pending.repeats(),
                progress.pending.next_due(&consumer.settings),
                consumer.created,
            );
            (consumer.name.to_string(), text)
        };
        self.logged().map(describe).collect()
    }
}
