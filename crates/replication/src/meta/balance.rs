//! Giving leaderships back to a server that has returned.
//!
//! A new stream is led by the server that leads least. A restart undoes that, so for a while after
//! one, servers that lead clearly more hand streams over. At other times leaders stay where they are,
//! which may be where an operator has put them.

use std::ops::Range;
use std::time::Duration;

use gnatwire_store::Time;

use super::council::Council;

/// When, after a server has come. By then it has had time to catch up.
const SEASON: Range<Duration> = Duration::from_secs(10)..Duration::from_secs(70);
/// A difference up to this is not worth a stream's pause.
const TOLERANCE: usize = 2;

impl Council {
    /// Hands over one stream at most.
    pub(super) fn spread_leaders(&mut self, now: Time) {
        let led = self.replicas.running.values().filter(|running| {
            running.replica.is_leading() && running.replica.entry().config.num_replicas > 1
        });
        let leads = led.clone().count();
        self.roll.mine.leads = leads;
        let since = now.since(self.roll.last_arrival);
        if leads <= TOLERANCE || !SEASON.contains(&since) || !self.is_caught_up {
            return;
        }
        let is_idler = |name: &&String| {
            let beacon = self.roll.fellow(name);
            beacon.is_some_and(|it| !it.is_retiring && it.leads + TOLERANCE < leads)
        };
        // Only the server that was meant to lead it takes a stream, so none is handed on twice.
        let handover = led.into_iter().find_map(|running| {
            let siting = self.catalog.sitings.get(&running.replica.entry().id)?;
            let heir = siting.preferred.as_ref().filter(is_idler)?;
            siting.has_arrived().then_some((running, heir))
        });
        if let Some((running, heir)) = handover {
            running.handle.step_down(Some(heir));
        }
    }
}
