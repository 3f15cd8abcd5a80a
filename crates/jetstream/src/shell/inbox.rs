//! A stream's queue of inputs, and the count of threads that will look at it.
//!
//! Publishes, acks, pulls and requests share one queue, so each sees what its client sent before it.
//! From three quarters of [`SOFT_BYTES`], publishers are held until the queue has drained. Each can
//! add one more batch, so only very many together reach [`HARD_BYTES`]. Their publishes are then
//! refused, while other inputs still have [`RESERVE_BYTES`].
//!
//! A link is never held, as that would stop all else that it carries. Its publishes are refused from
//! [`LINK_BYTES`] instead.

use gnatwire_core::routing::{Fill, Pressure, Stall};

use super::call::{Call, Reply};
use super::interests::Interests;
use crate::catalog::Entry;
use crate::consumer::Closing;
use crate::packet::Packet;
use crate::stream::Input;

const SOFT_BYTES: usize = 4 << 20;
const HARD_BYTES: usize = 64 << 20;
const LINK_BYTES: usize = 32 << 20;
const RESERVE_BYTES: usize = 8 << 20;
/// During a sync, publishes simply wait for it to end, until there are enough to be worth a thread.
const WORTH_A_THREAD: usize = 256 << 10;

/// What the [`Packet::route`] of an input starts with if that came over a link.
pub(super) const FROM_LINK: &[u8] = b"~";

/// What has happened besides inputs.
#[derive(Debug, Default)]
pub(super) struct Signals {
    /// What the catalog now wants.
    pub entry: Option<Box<Entry>>,
    pub interests: Interests,
    /// Stays set, and no input is taken after it.
    pub closing: Option<Closing>,
}

#[derive(Default)]
pub(super) struct Inbox {
    /// Those who wait for the stream to close, until it has.
    pub on_closed: Vec<Reply<()>>,
    pub has_closed: bool,
    packets: Vec<u8>,
    calls: Vec<Call>,
    pub signals: Signals,
    pressure: Pressure,
    /// The threads that will look here before they next wait for the disk, or leave.
    lookers: usize,
    /// A thread waits for the disk, and will look here afterwards.
    syncing: bool,
    /// Something has come since the last look.
    fresh: bool,
    /// Some of that should not wait for the disk.
    urgent: bool,
}

/// Inputs that have been taken from the inbox, and how far the stream has got with them.
#[derive(Default)]
pub(super) struct Taken {
    pub packets: Vec<u8>,
    pub done: usize,
    pub calls: Vec<Call>,
}

impl Taken {
    pub(super) fn is_empty(&self) -> bool {
        self.done == self.packets.len() && self.calls.is_empty()
    }
}

impl Inbox {
    /// One that nobody looks at until it is released.
    pub(super) fn held() -> Self {
        Self { lookers: 1, ..Self::default() }
    }

    pub(super) fn release(&mut self) {
        self.lookers -= 1;
        self.note(true);
    }

    /// Queues the encoded packets of `staged`, and leaves there those that have no room. Says whether
    /// their sender should wait.
    pub(super) fn put(&mut self, staged: &mut Vec<u8>, contents: Contents) -> Option<Stall> {
        let for_publishes = if contents.from_link { LINK_BYTES } else { HARD_BYTES };
        if self.packets.len() + staged.len() <= for_publishes {
            self.packets.append(staged);
        } else {
            let mut refused = Vec::new();
            for packet in Packet::all(staged) {
                let is_publish = packet.tag == Input::Publish as u8;
                let room = if is_publish { for_publishes } else { HARD_BYTES + RESERVE_BYTES };
                let fits = self.packets.len() < room;
                packet.encode(if fits { &mut self.packets } else { &mut refused });
            }
            *staged = refused;
        }
        self.note(contents.others || self.packets.len() >= WORTH_A_THREAD);
        // A client that only acks and asks is not held up by the publishers' backlog.
        let is_held = contents.publishes || self.packets.len() >= HARD_BYTES;
        if is_held && !contents.from_link { self.stall() } else { None }
    }

    pub(super) fn stall(&mut self) -> Option<Stall> {
        self.pressure.insist(Fill::of(self.packets.len(), SOFT_BYTES))
    }

    pub(super) fn put_call(&mut self, call: Call) {
        self.calls.push(call);
        self.note(true);
    }

    pub(super) fn note(&mut self, urgent: bool) {
        self.fresh = true;
        self.urgent |= urgent;
    }

    /// Whether the caller must start a thread on the stream, which is then counted.
    pub(super) fn claim(&mut self) -> bool {
        let needed =
            self.lookers == 0 && self.fresh && !self.has_closed && (self.urgent || !self.syncing);
        self.lookers += usize::from(needed);
        needed
    }

    /// Takes the signals, and the inputs too if `taken` has been used up.
    pub(super) fn look(&mut self, taken: &mut Taken) -> Signals {
        (self.fresh, self.urgent) = (false, false);
        if taken.is_empty() {
            taken.packets.clear();
            taken.packets.shrink_to(2 * SOFT_BYTES);
            taken.done = 0;
            std::mem::swap(&mut taken.packets, &mut self.packets);
            std::mem::swap(&mut taken.calls, &mut self.calls);
            self.pressure.shrank(Fill::Low);
        }
        let closing = self.signals.closing;
        std::mem::replace(&mut self.signals, Signals { closing, ..Signals::default() })
    }

    /// Whether a thread that has ended a step must take another. If not, it has left.
    pub(super) fn stay(&mut self) -> bool {
        let stays = self.fresh && self.lookers == 1 && !self.has_closed;
        self.lookers -= usize::from(!stays);
        stays
    }

    pub(super) fn begin_sync(&mut self) {
        self.lookers -= 1;
        self.syncing = true;
    }

    pub(super) fn end_sync(&mut self) {
        self.lookers += 1;
        self.syncing = false;
    }

    /// Gives back the memory that a busy time left behind.
    pub(super) fn shrink(&mut self) {
        self.packets.shrink_to_fit();
    }
}

/// What kinds of input a stage holds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Contents {
    pub publishes: bool,
    pub others: bool,
    pub from_link: bool,
}

impl Contents {
    pub(super) fn of(staged: &[u8]) -> Self {
        let mut contents = Self::default();
        for packet in Packet::all(staged) {
            contents.from_link |= packet.route.starts_with(FROM_LINK);
            match packet.tag == Input::Publish as u8 {
                true => contents.publishes = true,
                false => contents.others = true,
            }
        }
        contents
    }
}
