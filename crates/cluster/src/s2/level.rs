use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Compression;

/// The largest block that the format allows.
const LARGEST_BLOCK: usize = 4 << 20;

/// What `s2_auto` uses up to each round-trip time. Beyond the last it is `s2_best`.
const AUTO: [(Duration, Compression); 3] = [
    (Duration::from_millis(10), Compression::Uncompressed),
    (Duration::from_millis(50), Compression::Fast),
    (Duration::from_millis(100), Compression::Better),
];

/// Whether a link is compressed, given our setting and the `compression` of the peer's INFO.
pub(crate) fn negotiate(ours: Compression, theirs: &str) -> Option<Level> {
    use Compression::{Accept, Auto, Fast, Off};
    let mode = match (ours, theirs.parse().ok()?) {
        (Off, _) | (_, Off) | (Accept, Accept) => return None,
        (Accept, Auto) => Fast,
        (Accept, mode) | (mode, _) => mode,
    };
    Some(Level::new(mode))
}

/// How hard one link compresses. Clones share it, so that it can change under a writer.
#[derive(Debug, Clone)]
pub(crate) struct Level(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    setting: Compression,
    round_trip: Duration,
    largest_block: usize,
}

impl Level {
    pub(super) fn new(setting: Compression) -> Self {
        let state = State { setting, round_trip: Duration::ZERO, largest_block: LARGEST_BLOCK };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Takes note of a ping's round trip, which `s2_auto` follows.
    pub(crate) fn observe(&self, round_trip: Duration) {
        self.0.lock().round_trip = round_trip;
    }

    /// Follows a reload. `Off` and `Accept` are no levels, and change nothing.
    pub(crate) fn set(&self, setting: Compression) {
        if !matches!(setting, Compression::Off | Compression::Accept) {
            self.0.lock().setting = setting;
        }
    }

    /// The level in use, which is never `Auto`.
    pub(crate) fn mode(&self) -> Compression {
        let state = self.0.lock();
        if state.setting != Compression::Auto {
            return state.setting;
        }
        let fitting = AUTO.iter().find(|(longest, _)| state.round_trip <= *longest);
        fitting.map_or(Compression::Best, |(_, mode)| *mode)
    }

    /// Makes a reader that was given this level refuse blocks above `bytes`, while the peer is
    /// still a stranger. `None` lifts that.
    pub(crate) fn limit_blocks(&self, bytes: Option<usize>) {
        self.0.lock().largest_block = bytes.unwrap_or(LARGEST_BLOCK);
    }

    pub(super) fn largest_block(&self) -> usize {
        self.0.lock().largest_block
    }
}
