//! A disk that reads another, and keeps every change in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disk, DiskFile};
use crate::files::if_present;

/// Recovery can run on it, and the disk under it is left as it was. Directories cannot be renamed.
#[derive(Debug)]
pub(crate) struct Overlay {
    base: Arc<dyn Disk>,
    /// Whether a lock is taken on the real file. If not, the caller holds it already.
    locks: bool,
    /// The paths that have been opened or changed.
    entries: Mutex<BTreeMap<PathBuf, Entry>>,
}

#[derive(Debug, Clone)]
enum Entry {
    File(Arc<Mutex<Contents>>),
    Dir,
    Removed,
}

#[derive(Debug, Default)]
struct Contents {
    /// The real file, of which the first `inherited` bytes show through.
    origin: Option<PathBuf>,
    inherited: u64,
    size: u64,
    /// Each with its offset, oldest first.
    writes: Vec<(u64, Vec<u8>)>,
}

#[derive(Debug)]
struct File {
    real: Option<Arc<dyn DiskFile>>,
    locks: bool,
    contents: Arc<Mutex<Contents>>,
}

impl Overlay {
    pub(crate) fn new(base: Arc<dyn Disk>, locks: bool) -> Self {
        Self { base, locks, entries: Mutex::default() }
    }

    /// What has become of `path`, unless it is as on the real disk.
    fn entry(&self, path: &Path) -> Option<Entry> {
        let entries = self.entries.lock();
        let is_hidden = || path.ancestors().skip(1).any(|dir| entries.contains_key(dir));
        entries.get(path).cloned().or_else(|| is_hidden().then_some(Entry::Removed))
    }

    fn contents(&self, path: &Path) -> io::Result<Arc<Mutex<Contents>>> {
        match self.entry(path) {
            Some(Entry::File(contents)) => Ok(contents),
            Some(Entry::Dir) => Err(io::ErrorKind::IsADirectory.into()),
            Some(Entry::Removed) => Err(io::ErrorKind::NotFound.into()),
            None => {
                let (size, origin) = (self.base.open_to_read(path)?.size()?, Some(path.to_owned()));
                let contents = Arc::new(Mutex::new(Contents {
                    origin,
                    inherited: size,
                    size,
                    writes: Vec::new(),
                }));
                self.set(path, Entry::File(Arc::clone(&contents)));
                Ok(contents)
            }
        }
    }

    fn set(&self, path: &Path, entry: Entry) {
        let mut entries = self.entries.lock();
        let inside = entries.range(path.to_owned()..).map(|(it, _)| it);
        let inside: Vec<_> = inside.take_while(|it| it.starts_with(path)).cloned().collect();
        inside.iter().for_each(|it| drop(entries.remove(it)));
        entries.insert(path.to_owned(), entry);
    }
}

impl Disk for Overlay {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let contents = self.contents(path)?;
        let origin = contents.lock().origin.clone();
        let real = origin.map(|path| self.base.open_to_read(&path)).transpose()?;
        Ok(Arc::new(File { real, locks: self.locks, contents }))
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        if if_present(self.contents(path))?.is_none() {
            self.set(path, Entry::File(Arc::default()));
        }
        self.open(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.set(path, Entry::Dir);
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let mut names: BTreeSet<_> = match self.entry(dir) {
            None => self.base.list(dir)?.into_iter().collect(),
            Some(Entry::Dir) => BTreeSet::new(),
            Some(_) => return Err(io::ErrorKind::NotFound.into()),
        };
        let entries = self.entries.lock();
        let inside = entries.range(dir.to_owned()..).take_while(|(path, _)| path.starts_with(dir));
        for (path, entry) in inside.filter(|(path, _)| path.parent() == Some(dir)) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            match entry {
                Entry::Removed => names.remove(&name),
                _ => names.insert(name),
            };
        }
        Ok(names.into_iter().collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let contents = self.contents(from)?;
        self.set(from, Entry::Removed);
        self.set(to, Entry::File(contents));
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.set(path, Entry::Removed);
        Ok(())
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn available_space(&self, _: &Path) -> Option<u64> {
        None
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents.lock().size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let contents = self.contents.lock();
        let within = |end: u64, len: usize| end.saturating_sub(offset).min(len as u64) as usize;
        let len = within(contents.size, buffer.len());
        let (buffer, inherited) = (&mut buffer[..len], within(contents.inherited, len));
        let read =
            self.real.as_ref().map_or(Ok(0), |it| it.read_at(offset, &mut buffer[..inherited]))?;
        buffer[read..].fill(0);
        for (at, bytes) in &contents.writes {
            let (start, end) = (within(*at, len), within(at + bytes.len() as u64, len));
            if start < end {
                let skip = offset.saturating_sub(*at) as usize;
                buffer[start..end].copy_from_slice(&bytes[skip..skip + end - start]);
            }
        }
        Ok(len)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut contents = self.contents.lock();
        contents.size = contents.size.max(offset + bytes.len() as u64);
        contents.writes.push((offset, bytes.to_vec()));
        Ok(())
    }

    fn allocate(&self, _start: u64, end: u64) -> io::Result<()> {
        let mut contents = self.contents.lock();
        contents.size = contents.size.max(end);
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut contents = self.contents.lock();
        (contents.size, contents.inherited) = (size, contents.inherited.min(size));
        for (at, bytes) in &mut contents.writes {
            bytes.truncate(size.saturating_sub(*at).try_into().unwrap_or(usize::MAX));
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.real.as_ref().filter(|_| self.locks).map_or(Ok(true), |real| real.try_lock())
    }
}
