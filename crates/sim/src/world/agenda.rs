//! Simulated time: what is to happen, in order.

use std::collections::BTreeMap;
use std::time::Duration;

use gnatwire_core::Message;

use super::ports::Frame;

pub(super) enum Event {
    /// A script goes on.
    Wake(usize),
    /// A client gets a message.
    Answer { inbox: u64, message: Box<Message> },
    /// Two servers try to connect.
    Dial(usize, usize),
    /// Something reaches a process, if it is still the one that was running at that `boot`.
    Input { server: usize, boot: u64, input: Input },
}

pub(super) enum Input {
    Frame {
        from: usize,
        connection: u64,
        account: usize,
        frame: Box<Frame>,
    },
    Hangup {
        peer: usize,
        connection: u64,
    },
    Request {
        system: bool,
        inbox: u64,
        message: Box<Message>,
    },
    /// It gets the processor.
    Turn,
    /// The time that it asked to be woken at.
    Alarm(Duration),
    /// The disk has finished one piece of work.
    Disk,
}

#[derive(Default)]
pub(super) struct Agenda {
    now: Duration,
    /// Events of one time happen in the order in which they were added.
    due: BTreeMap<(Duration, u64), Event>,
    added: u64,
}

impl Agenda {
    pub(super) fn now(&self) -> Duration {
        self.now
    }

    pub(super) fn at(&mut self, time: Duration, event: Event) {
        self.added += 1;
        self.due.insert((time.max(self.now), self.added), event);
    }

    pub(super) fn after(&mut self, wait: Duration, event: Event) {
        self.at(self.now + wait, event);
    }

    /// Moves the time to the next event.
    pub(super) fn advance(&mut self) -> Option<Event> {
        let ((time, _), event) = self.due.pop_first()?;
        self.now = time;
        Some(event)
    }
}
