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
/// What is given up first. It is small, as another process may take whatever is not used at once.
const FIRST_STEP: u64 = 4096;

/// What space is wanted for. Each may go deeper into the reserve than those before it, so that no
/// amount of other work leaves a purge without room.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// A compaction's copy.
    Copying,
    /// Notes, and checkpoints that free nothing.
    #[default]
    Routine,
    /// The removal of single messages, which frees space only once there have been many.
    Removal,
    /// A purge, a deletion, or the checkpoint that lets their files go.
    Freeing,
}

impl Need {
    /// How many sixteenths of the reserve it must leave.
    fn floor(self) -> u64 {
        match self {
            Self::Copying => 6,
            Self::Routine => 4,
            Self::Removal => 3,
            Self::Freeing => 0,
        }
    }
}

/// Tells the bytes free on the disk, if that can be known.
pub(crate) type Gauge = Box<dyn Fn() -> Option<u64> + Send + Sync>;

pub(crate) struct Reserve {
    file: Arc<dyn DiskFile>,
    free: Gauge,
    wanted: u64,
    held: Mutex<u64>,
    /// Whether that is all that is wanted, so that a batch need not take the lock to see it.
    is_whole: AtomicBool,

    /// While anyone draws on it, it must not take back what it gave.
    drawing: AtomicUsize,
    scarce: AtomicBool,
}

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

impl Reserve {
    pub(crate) fn new(file: Arc<dyn DiskFile>, most: u64, free: Gauge) -> io::Result<Self> {
        let size = file.size()?;
        // A restart on a full disk must not settle for what is left of it.
        let header = read_up_to(&*file, STAMP_LEN as u64, 12)?;
        let before = unsealed(&header).and_then(|bytes| Fields(bytes).u64()).unwrap_or(size);
        let affordable = free().map_or(most, |free| (free.saturating_add(size) / 8).max(before));
        let wanted = most.min(affordable).max(EMPTY);
        if size > wanted {
            file.truncate(wanted)?;
        }
        let held = Mutex::new(size.min(wanted));
        Ok(Self {
            file,
            free,
            wanted,
            held,
            is_whole: (size >= wanted).into(),
            drawing: AtomicUsize::new(0),
            scarce: false.into(),
        })
    }

    /// Its size when whole.
    pub(crate) fn size(&self) -> u64 {
        self.wanted
    }

    fn floor(&self, need: Need) -> u64 {
        (self.wanted / 16 * need.floor()).max(EMPTY)
    }

    /// The most that `need` could get now, from the disk and the reserve together.
    pub(crate) fn room(&self, need: Need) -> u64 {
        let held = *self.held.lock();
        let free = (self.free)().unwrap_or(u64::MAX);
        free.saturating_add(held.saturating_sub(self.floor(need)))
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
    pub(crate) fn refill(&self) -> io::Result<()> {
        if self.is_whole.load(Relaxed) {
            return Ok(());
        }
        let mut held = self.held.lock();
        if *held == self.wanted {
            return Ok(());
        }
        let lacking = self.wanted - *held;
        if self.drawing.load(Relaxed) > 0 || (self.free)().is_some_and(|free| free < lacking) {
            return self.observe(Err(io::ErrorKind::StorageFull.into()));
        }
        self.observe(self.grow(&mut held, self.wanted))
    }

    /// Takes back as much as it can, before another process does.
    pub(crate) fn recoup(&self) {
        if self.is_whole.load(Relaxed) {
            return;
        }
        let mut held = self.held.lock();
        if *held < self.wanted && self.drawing.load(Relaxed) == 0 {
            let size = held.saturating_add((self.free)().unwrap_or(u64::MAX)).min(self.wanted);
            if size > EMPTY.max(*held) {
                // The next call tries again.
                let _ = self.grow(&mut held, size);
            }
        }
    }

    fn grow(&self, held: &mut u64, size: u64) -> io::Result<()> {
        if let Err(error) = self.file.allocate(*held, size) {
            // A failed allocation may have taken all that was free.
            return self.file.truncate(*held).and(Err(error));
        }
        *held = size;
        self.is_whole.store(size == self.wanted, Relaxed);
        let wanted = sealed(self.wanted.to_le_bytes().to_vec());
        self.file.write_at(0, &[Magic::Reserve.stamp(LogId(0)), wanted].concat())
    }

    /// Runs `attempt`, and again with more of the reserve given up each time that the disk is full,
    /// as far as `need` may go.
    pub(crate) fn draw<T>(
        &self,
        need: Need,
        mut attempt: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut result = attempt();
        if !result.as_ref().is_err_and(is_full) {
            return result;
        }
        self.scarce.store(true, Relaxed);
        self.drawing.fetch_add(1, Relaxed);
        let mut step = FIRST_STEP;
        while result.as_ref().is_err_and(is_full) && self.give_up(step, need) {
            result = attempt();
            step = step.saturating_mul(2);
        }
        self.drawing.fetch_sub(1, Relaxed);
        self.recoup();
        result
    }

    fn give_up(&self, bytes: u64, need: Need) -> bool {
        let mut held = self.held.lock();
        let rest = held.saturating_sub(bytes).max(self.floor(need));
        let given = rest < *held && self.file.truncate(rest).is_ok();
        if given {
            *held = rest;
            self.is_whole.store(false, Relaxed);
            // Some file systems hand out freed blocks only once their journal has the change.
            let _ = self.file.sync();
        }
        given
    }
}
