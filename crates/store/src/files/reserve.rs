//! Disk space held back in a file, and given up piecemeal so that a full disk can be emptied.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::read_up_to;
use crate::format::fields::Fields;
use crate::format::{Magic, STAMP_LEN, sealed, unsealed};
use crate::{DiskFile, LogId};

/// The stamp, and the size that the file should have.
const EMPTY: u64 = STAMP_LEN as u64 + 12;

pub(crate) struct Reserve {
    file: Arc<dyn DiskFile>,
    wanted: u64,
    held: Mutex<u64>,
    /// While anyone draws on it, it must not take back what it gave.
    drawing: AtomicUsize,
    scarce: AtomicBool,
}

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

impl Reserve {
    pub(crate) fn new(file: Arc<dyn DiskFile>, most: u64, free: Option<u64>) -> io::Result<Self> {
        let size = file.size()?;
        // A restart on a full disk must not settle for what is left of it.
        let header = read_up_to(&*file, STAMP_LEN as u64, 12)?;
        let before = unsealed(&header).and_then(|bytes| Fields(bytes).u64()).unwrap_or(size);
        let affordable = free.map_or(most, |free| (free.saturating_add(size) / 8).max(before));
        let wanted = most.min(affordable).max(EMPTY);
        if size > wanted {
            file.truncate(wanted)?;
        }
        let held = Mutex::new(size.min(wanted));
        Ok(Self { file, wanted, held, drawing: AtomicUsize::new(0), scarce: false.into() })
    }

    /// Whether the disk was full when last tried, so that even small savings are worth making.
    pub(crate) fn is_scarce(&self) -> bool {
        self.scarce.load(Relaxed)
    }

    /// Takes note of how an attempt to get space, without the reserve, went.
    pub(crate) fn observe(&self, result: io::Result<()>) -> io::Result<()> {
        self.scarce.store(result.as_ref().is_err_and(is_full), Relaxed);
        result
    }

    /// Takes back all that it gave up. Until it can, nothing else should be given space.
    pub(crate) fn refill(&self, free: impl FnOnce() -> Option<u64>) -> io::Result<()> {
        let mut held = self.held.lock();
        if *held == self.wanted {
            return Ok(());
        }
        if self.drawing.load(Relaxed) > 0 || free().is_some_and(|free| free < self.wanted - *held) {
            return self.observe(Err(io::ErrorKind::StorageFull.into()));
        }
        let grown = self.file.allocate(*held, self.wanted);
        if grown.is_ok() {
            *held = self.wanted;
            let wanted = sealed(self.wanted.to_le_bytes().to_vec());
            self.file.write_at(0, &[Magic::Reserve.stamp(LogId(0)), wanted].concat())?;
        } else {
            // A failed allocation may have taken all that was free.
            self.file.truncate(*held)?;
        }
        self.observe(grown)
    }

    /// Runs `attempt`, and again with more of the reserve given up each time that the disk is full.
    pub(crate) fn draw<T>(&self, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let mut result = attempt();
        if !result.as_ref().is_err_and(is_full) {
            return result;
        }
        self.scarce.store(true, Relaxed);
        self.drawing.fetch_add(1, Relaxed);
        let mut step = self.wanted / 64 + 1;
        while result.as_ref().is_err_and(is_full) && self.give_up(step) {
            result = attempt();
            step = step.saturating_mul(2);
        }
        self.drawing.fetch_sub(1, Relaxed);
        result
    }

    fn give_up(&self, bytes: u64) -> bool {
        let mut held = self.held.lock();
        let rest = held.saturating_sub(bytes).max(EMPTY);
        let given = rest < *held && self.file.truncate(rest).is_ok();
        if given {
            *held = rest;
            // Some file systems hand out freed blocks only once their journal has the change.
            let _ = self.file.sync();
        }
        given
    }
}
