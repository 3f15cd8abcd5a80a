//! Reading every message once a day, slowly, so that damage is found while others still have a copy.

use std::time::Duration;

use gnatwire_store::{Sequence, Store, StoreError, Time};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// The first pass starts at a random second of this, so that a server's streams do not all read at once.
const FIRST_PASS: std::ops::Range<u64> = 60..60 * 60;
const STEP: Duration = Duration::from_millis(250);
/// A step reads the least of this that ends the pass within a day.
const STEP_BYTES: (u64, u64) = (256 << 10, 8 << 20);

#[derive(Debug)]
pub(super) struct Scrub {
    from: Sequence,
    due: Time,
}

impl Scrub {
    pub(super) fn new(seed: u64, now: Time) -> Self {
        let wait = Duration::from_secs(fastrand::Rng::with_seed(seed).u64(FIRST_PASS));
        Self { from: Sequence(0), due: now + wait }
    }

    pub(super) fn deadline(&self) -> Time {
        self.due
    }

    pub(super) fn poll(&mut self, store: &mut Store, now: Time) -> Result<(), StoreError> {
        if now < self.due {
            return Ok(());
        }
        self.due = now + STEP;
        let steps = (DAY.as_millis() / STEP.as_millis()) as u64;
        let bytes = (store.state().bytes / steps).clamp(STEP_BYTES.0, STEP_BYTES.1);
        match store.scrub(self.from, bytes as usize)? {
            Some(next) => self.from = next,
            None => (self.from, self.due) = (Sequence(0), now + DAY),
        }
        Ok(())
    }
}
