//! What accounts and servers use, across the cluster.
//!
//! Each stream's leader tells the others of its size at every tick in which that has changed. So
//! streams that fill on different servers at once can together pass a limit, by a tick's worth.

use std::collections::BTreeMap;
use std::time::Duration;

use gnatwire_jetstream::seam::Figures;
use gnatwire_store::{LogId, Time};

use super::beacon::Space;
use super::council::Council;
use super::message::{Holding, Message};

/// What has not changed is told again this often, for those that have missed it.
const REPEAT: Duration = Duration::from_secs(5);
/// A beacon gives what is used in steps of this many bytes, so that it seldom changes.
const GRAIN: u64 = 1 << 16;

#[derive(Default)]
pub(super) struct Tally {
    /// The bytes and consumers that leaders have told of, for streams of the catalog.
    heard: BTreeMap<LogId, (u64, u64)>,
    told: Vec<Holding>,
    told_at: Time,
}

impl Council {
    pub(super) fn count_usage(&mut self, now: Time) {
        let stats = self.site.stats();
        let space = |limit, used: u64| Space { limit, used: used - used % GRAIN };
        self.roll.mine.memory = space(stats.max_memory, stats.memory);
        self.roll.mine.file = space(stats.max_file, stats.file);
        self.replicas.found.retain(|id| {
            let open = self.replicas.running.get(id).filter(|it| it.handle.view().leader.is_some());
            open.inspect(|running| self.site.count_as_found(&running.replica)).is_none()
        });

        self.tally.heard.retain(|id, _| self.catalog.sitings.contains_key(id));
        let mut led = Vec::new();
        for account in self.site.limited_accounts() {
            self.site.set_figures(&account, &self.figures(&account));
            led.extend(self.led_holdings(&account));
        }
        let Tally { told, told_at, .. } = &mut self.tally;
        if *told_at + REPEAT <= now || *told_at <= self.roll.last_arrival {
            (*told, *told_at) = (Vec::new(), now);
        }
        led.sort_unstable();
        let news: Vec<_> =
            led.iter().filter(|it| told.binary_search(it).is_err()).copied().collect();
        *told = led;
        if !news.is_empty() {
            self.peers.broadcast(Message::Holdings(news).encode(&[]));
        }
    }

    pub(super) fn take_holdings(&mut self, streams: Vec<Holding>) {
        let known =
            streams.into_iter().filter(|it| self.catalog.sitings.contains_key(&LogId(it.0)));
        self.tally
            .heard
            .extend(known.map(|(id, bytes, consumers)| (LogId(id), (bytes, consumers))));
    }

    fn led_holding(&self, id: LogId) -> Option<(u64, u64)> {
        let replica = &self.replicas.running.get(&id)?.replica;
        replica.is_leading().then(|| replica.holds())
    }

    /// What the streams of an account hold that this server leads.
    pub(super) fn led_holdings(&self, account: &str) -> impl Iterator<Item = Holding> {
        self.catalog.entries.matching(account, None).filter_map(|entry| {
            self.led_holding(entry.id).map(|(bytes, consumers)| (entry.id.0, bytes, consumers))
        })
    }

    /// What all streams of an account hold, as far as this server knows.
    pub(super) fn figures(&self, account: &str) -> Figures {
        let mut figures = Figures::default();
        for entry in self.catalog.entries.matching(account, None) {
            let heard = || self.tally.heard.get(&entry.id).copied();
            let here = || self.replicas.running.get(&entry.id).map(|it| it.replica.holds());
            let holds = self.led_holding(entry.id).or_else(heard).or_else(here);
            let (bytes, consumers) = holds.unwrap_or_default();
            figures.add(&entry.config, bytes, consumers);
        }
        figures
    }
}
