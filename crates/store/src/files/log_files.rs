//! The directory of one open log.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, RwLock};

use super::compressed::Compressed;
use super::if_present;
use super::reserve::Need;
use super::shared::Shared;
use crate::format::{Salt, message};
use crate::index::page::{Card, Page};
use crate::{DiskFile, LogId};

/// A segment's id is its number; with this bit, compaction made it, and it holds only messages.
pub(crate) const PACK: u64 = 1 << 62;
pub(crate) const TEMPORARY: &str = ".tmp";
/// What follows the name of a segment or pack that is [compressed](super::compressed).
pub(super) const COMPRESSED: &str = ".s2";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Data,
    Index,
}

pub(crate) fn segment_name(id: u64, part: Part) -> String {
    let kind = if id & PACK == 0 { "seg" } else { "pack" };
    format!("{:010}.{kind}{}", id & !PACK, if part == Part::Index { ".idx" } else { "" })
}

pub(crate) fn parse_segment_name(name: &str) -> Option<(u64, Part)> {
    let name = name.strip_suffix(COMPRESSED).unwrap_or(name);
    let number = name.split('.').next()?.parse().ok().filter(|&number: &u64| number < PACK)?;
    let forms = [Part::Data, Part::Index].map(|part| [(number, part), (number | PACK, part)]);
    forms.into_iter().flatten().find(|&(id, part)| segment_name(id, part) == name)
}

pub(crate) struct LogFiles {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: LogId,
    pub(crate) dir: PathBuf,
    pub(crate) salt: Salt,
    /// Whether its folder is in memory, where messages count for less and nothing needs a sync.
    pub(crate) in_memory: bool,
    /// Keys the caches. A log that is opened again must not see what was cached before.
    opening: u64,
    fenced: RwLock<bool>,
    sync_failed: Mutex<bool>,
}

impl LogFiles {
    /// Supersedes any earlier opening of this log.
    pub(crate) fn new(shared: &Arc<Shared>, id: LogId) -> Arc<Self> {
        shared.fence(id);
        let files = Self::unlisted(shared, id, false);
        shared.open_logs.lock().insert(id, Arc::downgrade(&files));
        files
    }

    /// The same files for another reader, which has caches of its own and can change nothing.
    pub(crate) fn read_only(&self) -> Arc<Self> {
        Self::unlisted(&self.shared, self.id, true)
    }

    fn unlisted(shared: &Arc<Shared>, id: LogId, fenced: bool) -> Arc<Self> {
        Arc::new(Self {
            shared: Arc::clone(shared),
            id,
            dir: shared.path.join(id.to_string()),
            salt: Salt::of(id),
            in_memory: shared.parent.is_some(),
            opening: shared.openings.fetch_add(1, Relaxed),
            fenced: RwLock::new(fenced),
            sync_failed: Mutex::new(false),
        })
    }

    /// What a message counts for.
    #[inline]
    pub(crate) fn size_of(&self, subject: &[u8], headers: &[u8], payload: &[u8]) -> u64 {
        match self.in_memory {
            true => message::memory_size(subject, headers, payload),
            false => message::file_size(subject, headers, payload),
        }
    }

    /// At least the length of `count` records that count for `size` together.
    #[inline]
    pub(crate) fn records_len(&self, count: u32, size: u64) -> u64 {
        size + if self.in_memory { u64::from(count) * message::UNCOUNTED } else { 0 }
    }

    pub(super) fn fence(&self) {
        *self.fenced.write() = true;
        self.uncache(0, u64::MAX);
    }

    /// Runs `work`, unless the log has since been opened again or deleted. Everything that changes a
    /// file goes through here.
    pub(crate) fn guarded<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let fenced = self.fenced.read();
        if *fenced {
            return Err(io::Error::other("the log was opened again or deleted"));
        }
        let result = work();
        self.shared.restock_spares();
        result
    }

    /// Syncs a segment. After one failure, all fail: the system reports lost pages only once, and if a
    /// job was the one to hear, the commit path must not then take its own sync for a success.
    pub(crate) fn sync_segment(&self, file: &dyn DiskFile) -> io::Result<()> {
        let mut failed = self.sync_failed.lock();
        if *failed {
            return Err(io::Error::other("an earlier sync failed"));
        }
        // Whatever its cause, it must not pass for a transient error.
        file.sync().inspect_err(|_| *failed = true).map_err(io::Error::other)
    }

    /// Opens a file outside the cache of descriptors, compressed or not.
    pub(crate) fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        if parse_segment_name(name).is_some_and(|(_, part)| part == Part::Data) {
            if let Some(plain) = if_present(self.open_plain(name))? {
                return Ok(plain);
            } else if let Some(file) = if_present(self.open_plain(&format!("{name}{COMPRESSED}")))?
            {
                return Ok(Arc::new(Compressed::open(file)?));
            }
        }
        // Another thread may have made it plain since the first look.
        self.open_plain(name)
    }

    pub(super) fn open_plain(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let path = self.dir.join(name);
        self.shared.insisting(|disk| disk.open(&path)).map_err(|error| match error.kind() {
            kind @ (io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                io::Error::new(kind, format!("{}: {error}", path.display()))
            }
            _ => error,
        })
    }

    pub(crate) fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.shared.insisting(|disk| disk.create(&self.dir.join(name)))
    }

    /// A file through the folder's cache of descriptors, which `open` fills.
    pub(crate) fn cached(
        &self,
        segment: u64,
        part: Part,
        open: impl FnOnce(&Self, &str) -> io::Result<Arc<dyn DiskFile>>,
    ) -> io::Result<Arc<dyn DiskFile>> {
        let key = (self.opening, segment, part as u64);
        if let Some(file) = self.shared.descriptors.read().get(key) {
            return Ok(file);
        }
        let file = open(self, &segment_name(segment, part))?;
        let _evicted = self.shared.descriptors.write().insert(key, Arc::clone(&file), 1);
        Ok(file)
    }

    pub(crate) fn cached_page(&self, card: &Card) -> Option<Arc<Page>> {
        self.shared.pages.read().get((self.opening, card.segment, card.sequences.start))
    }

    pub(crate) fn cache_page(&self, card: &Card, page: Arc<Page>) {
        let (key, weight) = ((self.opening, card.segment, card.sequences.start), page.weight());
        let _evicted = self.shared.pages.write().insert(key, page, weight);
    }

    pub(crate) fn uncache_page(&self, card: &Card) {
        self.shared.pages.write().remove((self.opening, card.segment, card.sequences.start));
    }

    /// Has a segment's data opened afresh, as another file has taken its place.
    pub(crate) fn reopen(&self, segment: u64) {
        self.shared.descriptors.write().remove((self.opening, segment, Part::Data as u64));
    }

    fn uncache(&self, first_segment: u64, last_segment: u64) {
        let (from, to) = ((self.opening, first_segment, 0), (self.opening, last_segment, u64::MAX));
        self.shared.pages.write().remove_between(from, to);
        self.shared.descriptors.write().remove_between(from, to);
    }

    pub(crate) fn remove(&self, name: &str) -> io::Result<()> {
        if_present(self.shared.disk.remove(&self.dir.join(name))).map(drop)
    }

    pub(crate) fn remove_segment(&self, id: u64) -> io::Result<()> {
        self.uncache(id, id);
        self.remove(&segment_name(id, Part::Index))?;
        let name = segment_name(id, Part::Data);
        self.remove(&format!("{name}{COMPRESSED}"))?;
        self.remove(&name)
    }

    /// Cuts `bytes` off the end of one of a segment's files. False if none has that many.
    pub(crate) fn shorten_segment(&self, id: u64, bytes: u64) -> io::Result<bool> {
        let data = segment_name(id, Part::Data);
        for name in [format!("{data}{COMPRESSED}"), data, segment_name(id, Part::Index)] {
            if let Some(file) = if_present(self.open_plain(&name))?
                && let Some(rest) = file.size()?.checked_sub(bytes)
            {
                return file.truncate(rest).map(|()| true);
            }
        }
        Ok(false)
    }

    pub(crate) fn sync_dir(&self) -> io::Result<()> {
        self.shared.sync_dir(&self.dir)
    }

    /// Makes the file `name` appear, whole and durable, or not at all. It may draw on the reserve
    /// for `len` bytes.
    pub(crate) fn replace<T>(
        &self,
        name: &str,
        len: u64,
        need: Need,
        fill: impl FnOnce(&dyn DiskFile) -> io::Result<T>,
    ) -> io::Result<T> {
        let temporary = format!("{name}{TEMPORARY}");
        let reserve = &self.shared.reserve;
        let attempt = || {
            let file = reserve.draw(need, || self.create(&temporary))?;
            file.truncate(0)?;
            reserve.draw(need, || file.allocate(0, len))?;
            let filled = fill(&*file)?;
            file.sync()?;
            let (from, to) = (self.dir.join(&temporary), self.dir.join(name));
            reserve.draw(need, || self.shared.disk.rename(&from, &to))?;
            Ok(filled)
        };
        let filled = attempt().inspect_err(|_: &io::Error| drop(self.remove(&temporary)))?;
        self.sync_dir()?;
        Ok(filled)
    }
}

impl Drop for LogFiles {
    fn drop(&mut self) {
        self.uncache(0, u64::MAX);
    }
}
