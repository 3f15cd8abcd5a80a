//! What is known of one other server.

use std::collections::VecDeque;

use bytes::Bytes;
use gnatwire_store::Time;
use parking_lot::Mutex;

use super::lane::{Inbound, Outbound};
use crate::wire::packet::Receipt;

/// A server is down after this many of our own beats without a word from it. Counting beats and not
/// time keeps a server that has been paused, or whose clock has jumped, from blaming the others.
pub(super) const SILENT_BEATS: u32 = 5;
/// How many of a server's earlier processes are remembered.
const MAX_RETIRED: usize = 8;

pub(super) struct Link {
    pub id: u64,
    pub subject: String,
    /// Never held while sending. The lock of a lane is never taken inside it.
    pub state: Mutex<State>,
    pub lanes: [Mutex<Outbound>; 2],
}

#[derive(Default)]
pub(super) struct State {
    /// Empty until it has been heard.
    pub name: String,
    pub status: Bytes,
    pub max_packet: Option<usize>,
    pub last_heard: Time,
    pub is_alive: bool,
    /// How often it has come up.
    pub life: u64,
    pub inbound: [Inbound; 2],
    boot: u64,
    retired: VecDeque<u64>,
    silent_beats: u32,
}

/// What a packet tells of its sender.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Heard {
    /// It is from a process that has been replaced, and is to be ignored.
    Late,
    Again,
    Up,
    /// It has restarted without being missed.
    Restarted,
}

impl Link {
    pub(super) fn new(id: u64) -> Self {
        let (state, lanes) = Default::default();
        Self { id, subject: super::subject_of(id), state, lanes }
    }
}

impl State {
    pub(super) fn hear(&mut self, boot: u64, now: Time) -> Heard {
        let is_new = boot != self.boot;
        if is_new {
            // A straggler may have displaced the process that runs, which is let back in when the
            // other has fallen silent.
            if self.is_alive && self.retired.contains(&boot) {
                return Heard::Late;
            }
            self.retired.truncate(MAX_RETIRED - 1);
            self.retired.push_front(std::mem::replace(&mut self.boot, boot));
            (self.inbound, self.status) = Default::default();
        }
        (self.last_heard, self.silent_beats) = (now, 0);
        let heard = match (std::mem::replace(&mut self.is_alive, true), is_new) {
            (true, false) => return Heard::Again,
            (true, true) => Heard::Restarted,
            (false, _) => Heard::Up,
        };
        self.life += 1;
        heard
    }

    /// Counts one of our beats, and says whether the server has now been silent for too long.
    pub(super) fn count_beat(&mut self) -> bool {
        self.silent_beats = self.silent_beats.saturating_add(1);
        self.silent_beats > SILENT_BEATS && self.lose()
    }

    /// Says whether it was alive until now.
    pub(super) fn lose(&mut self) -> bool {
        self.inbound.iter_mut().for_each(Inbound::forget_partial);
        std::mem::take(&mut self.is_alive)
    }

    pub(super) fn receipt(&self) -> Receipt {
        Receipt { boot: self.boot, heard: self.inbound.each_ref().map(|lane| lane.heard) }
    }
}
