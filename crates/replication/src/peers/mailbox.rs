//! Where a group's notes wait for its next step.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use gnatwire_jetstream::seam::Waker;
use parking_lot::Mutex;

/// More is dropped. A leader has far less on its way to one follower.
const MAX_BYTES: usize = 64 << 20;
const MAX_NOTES: usize = 4096;

#[derive(Default)]
pub(crate) struct Mail {
    /// Each with its sender's id.
    pub notes: VecDeque<(u64, Bytes)>,
    /// Some server has come or gone.
    pub servers_changed: bool,
    /// This server has been held up, and may have missed something.
    pub was_paused: bool,
    bytes: usize,
}

pub(crate) struct Mailbox {
    mail: Mutex<Mail>,
    has_mail: AtomicBool,
    waker: Waker,
}

impl Mailbox {
    pub(super) fn new(waker: Waker) -> Self {
        Self { mail: Mutex::default(), has_mail: AtomicBool::new(false), waker }
    }

    pub(super) fn deliver(&self, from: u64, note: Bytes) {
        self.change(|mail| {
            if mail.bytes < MAX_BYTES && mail.notes.len() < MAX_NOTES {
                mail.bytes += note.len();
                mail.notes.push_back((from, note));
            }
        });
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Mail)) {
        change(&mut self.mail.lock());
        self.has_mail.store(true, Ordering::Release);
        self.waker.wake();
    }

    pub(crate) fn take(&self) -> Option<Mail> {
        let has_mail = self.has_mail.swap(false, Ordering::Acquire);
        has_mail.then(|| std::mem::take(&mut *self.mail.lock()))
    }
}
