//! Files and directories in memory, each with what a power cut would leave of it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

const SECTOR: u64 = 512;

/// A file's bytes. Zeros at the end take no memory.
#[derive(Clone, Default)]
pub(super) struct Contents {
    bytes: Vec<u8>,
    pub(super) size: u64,
}

pub(super) enum Edit {
    Write(u64, Vec<u8>),
    Grow(u64),
    Truncate(u64),
}

impl Contents {
    pub(super) fn read(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let len = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let stored = self.bytes.get(offset as usize..).unwrap_or_default();
        let copied = stored.len().min(len);
        buffer[..copied].copy_from_slice(&stored[..copied]);
        buffer[copied..len].fill(0);
        len
    }

    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) {
        let end = offset as usize + bytes.len();
        if self.bytes.capacity() < end {
            // Doubling could leave half of a large file unused.
            let ample = end.max(self.bytes.len() * 5 / 4);
            let allocated = self.size as usize;
            let wanted = if allocated >= end { allocated.min(2 * end) } else { ample };
            self.bytes.reserve_exact(wanted - self.bytes.len());
        }
        let start = offset as usize;
        if self.bytes.len() < start {
            self.bytes.extend_from_slice(&vec![0; start - self.bytes.len()]);
        }
        let (over, beyond) = bytes.split_at(bytes.len().min(self.bytes.len() - start));
        self.bytes[start..start + over.len()].copy_from_slice(over);
        self.bytes.extend_from_slice(beyond);
        self.size = self.size.max(end as u64);
    }

    pub(super) fn apply(&mut self, edit: &Edit) {
        match *edit {
            Edit::Write(offset, ref bytes) => self.write(offset, bytes),
            Edit::Grow(size) => self.size = self.size.max(size),
            Edit::Truncate(size) => {
                self.bytes.truncate(size as usize);
                self.bytes.shrink_to_fit();
                self.size = size;
            }
        }
    }

    /// Writes a prefix of `bytes`, or some of their sectors.
    fn tear(&mut self, mut offset: u64, mut bytes: &[u8], rng: &mut Rng) {
        if rng.bool() {
            return self.write(offset, &bytes[..rng.usize(..=bytes.len())]);
        }
        while !bytes.is_empty() {
            let sector;
            (sector, bytes) = bytes.split_at(bytes.len().min((SECTOR - offset % SECTOR) as usize));
            if rng.bool() {
                self.write(offset, sector);
            }
            offset += sector.len() as u64;
        }
    }
}

#[derive(Default)]
pub(super) struct File {
    pub(super) seen: Contents,
    pub(super) durable: Contents,
    pub(super) unsynced: Vec<Edit>,
    pub(super) failed_syncs: u64,
    pub(super) locked: bool,
}

/// Entries that change together: a name, and what it now stands for.
pub(super) type Relink = Vec<(String, Option<Node>)>;

#[derive(Default)]
pub(super) struct Dir {
    pub(super) seen: BTreeMap<String, Node>,
    pub(super) durable: BTreeMap<String, Node>,
    pub(super) unsynced: Vec<Relink>,
}

pub(super) fn relink(entries: &mut BTreeMap<String, Node>, change: &Relink) {
    for (name, node) in change {
        match node {
            Some(node) => entries.insert(name.clone(), node.clone()),
            None => entries.remove(name),
        };
    }
}

#[derive(Clone)]
pub(super) enum Node {
    File(Arc<Mutex<File>>),
    Dir(Arc<Mutex<Dir>>),
}

impl Node {
    pub(super) fn find(&self, path: &Path) -> io::Result<Self> {
        path.components().try_fold(self.clone(), |node, part| match part {
            Component::Normal(name) => {
                let found = node.into_dir()?.lock().seen.get(&*name.to_string_lossy()).cloned();
                found.ok_or_else(|| ErrorKind::NotFound.into())
            }
            _ => Ok(node),
        })
    }

    /// The directory that holds `path`, and its name there.
    pub(super) fn parent(&self, path: &Path) -> io::Result<(Arc<Mutex<Dir>>, String)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::AlreadyExists)?;
        Ok((self.find(parent)?.into_dir()?, name.to_string_lossy().into_owned()))
    }

    pub(super) fn into_dir(self) -> io::Result<Arc<Mutex<Dir>>> {
        match self {
            Self::Dir(dir) => Ok(dir),
            Self::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub(super) fn into_file(self) -> io::Result<Arc<Mutex<File>>> {
        match self {
            Self::File(file) => Ok(file),
            Self::Dir(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub(super) fn used_bytes(&self) -> u64 {
        match self {
            Self::File(file) => file.lock().seen.size,
            Self::Dir(dir) => dir.lock().seen.values().map(Self::used_bytes).sum(),
        }
    }

    pub(super) fn collect(&self, path: PathBuf, files: &mut Vec<(PathBuf, Vec<u8>)>) {
        match self {
            Self::File(file) => {
                let file = file.lock();
                let mut bytes = vec![0; file.seen.size as usize];
                file.seen.read(0, &mut bytes);
                files.push((path, bytes));
            }
            Self::Dir(dir) => {
                for (name, node) in &dir.lock().seen {
                    node.collect(path.join(name), files);
                }
            }
        }
    }

    /// What a power cut leaves: all that was synced, and any of the rest.
    pub(super) fn survivor(&self, rng: &mut Rng) -> Self {
        match self {
            Self::File(file) => {
                let file = file.lock();
                let mut left = file.durable.clone();
                for edit in &file.unsynced {
                    match (rng.u8(..3), edit) {
                        (0, _) => left.apply(edit),
                        (1, Edit::Write(offset, bytes)) => left.tear(*offset, bytes, rng),
                        _ => {}
                    }
                }
                let file = File { seen: left.clone(), durable: left, ..File::default() };
                Self::File(Arc::new(Mutex::new(file)))
            }
            Self::Dir(dir) => {
                let dir = dir.lock();
                let mut left = dir.durable.clone();
                dir.unsynced.iter().filter(|_| rng.bool()).for_each(|it| relink(&mut left, it));
                left.values_mut().for_each(|node| *node = node.survivor(rng));
                let dir = Dir { seen: left.clone(), durable: left, unsynced: Vec::new() };
                Self::Dir(Arc::new(Mutex::new(dir)))
            }
        }
    }
}
