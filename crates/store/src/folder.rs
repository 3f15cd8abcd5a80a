//! The store directory.

mod draft;
mod replica;
mod rescue;

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::files::log_files::LogFiles;
use crate::files::reserve::Need;
use crate::files::shared::Shared;
use crate::files::{ballot, head, if_present, read_up_to};
use crate::format::{Magic, STAMP_LEN, VERSION};
use crate::store::Opening;
use crate::{Disk, DiskFile, FolderError, FolderOptions, LogId, Replay, Store, StoreError};

pub use draft::Draft;

const MARKER: &str = "gnatwire.store";
/// Ends the name of a log's directory while it is being made or deleted.
const LIMBO: &str = ".limbo";

/// A locked directory of logs, and the caches that they share. Clones are the same folder; the lock
/// lasts until the last clone, [`Store`], [`Write`](crate::Write) and [`Job`](crate::Job) is gone.
#[derive(Clone)]
pub struct Folder(Arc<Shared>);

impl Folder {
    /// Opens and locks `path`, making it and its parents if need be.
    ///
    /// It refuses a directory that is in use, is nats-server's or has a newer format, and then changes
    /// nothing in it.
    pub fn open(
        disk: Arc<dyn Disk>,
        path: &Path,
        options: FolderOptions,
    ) -> Result<Self, FolderError> {
        Self::open_under(None, disk, path, options)
    }

    fn open_under(
        parent: Option<Arc<Shared>>,
        disk: Arc<dyn Disk>,
        path: &Path,
        options: FolderOptions,
    ) -> Result<Self, FolderError> {
        let failed = |source| FolderError::Io { path: path.to_owned(), source };
        create_dirs(&*disk, path).map_err(failed)?;
        let names = disk.list(path).map_err(failed)?;
        if !names.iter().any(|name| name == MARKER) && is_nats_servers(&*disk, path, &names) {
            return Err(FolderError::NatsServer(path.to_owned()));
        }
        let marker = disk.create(&path.join(MARKER)).map_err(failed)?;
        if !marker.try_lock().map_err(failed)? {
            return Err(FolderError::InUse(path.to_owned()));
        }
        match read_version(&*marker).map_err(failed)? {
            Some(found) if found > VERSION => {
                return Err(FolderError::Newer {
                    path: path.to_owned(),
                    found,
                    supported: VERSION,
                });
            }
            Some(_) => {}
            None if names.iter().any(|name| LogId::from_name(name).is_some()) => {
                let why = format!(
                    "it holds logs, but {MARKER} is damaged or missing; copy that file from any store of the same release"
                );
                return Err(failed(io::Error::new(io::ErrorKind::InvalidData, why)));
            }
            None => {
                marker.write_at(0, &Magic::Folder.stamp(LogId(0)).repeat(2)).map_err(failed)?;
                marker.sync().map_err(failed)?;
            }
        }
        // An earlier process may have died between a rename and its sync.
        disk.sync_dir(path).map_err(failed)?;
        for name in disk.list(path).map_err(failed)? {
            if name.strip_suffix(LIMBO).and_then(LogId::from_name).is_some() {
                disk.remove(&path.join(name)).map_err(failed)?;
            }
        }
        Ok(Self(Arc::new(Shared::new(disk, path, options, marker, parent).map_err(failed)?)))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Its logs, in ascending order.
    pub fn logs(&self) -> io::Result<Vec<LogId>> {
        let names = self.0.insisting(|disk| disk.list(self.path()))?;
        Ok(names.iter().filter_map(|name| LogId::from_name(name)).collect())
    }

    /// Makes an empty log, which is durable on return. It is an error if `id` is taken.
    pub fn create(&self, id: LogId) -> Result<Store, StoreError> {
        let (shared, dir, limbo) = (&self.0, self.dir(id, ""), self.dir(id, LIMBO));
        if if_present(shared.evicting(|disk| disk.list(&dir)))?.is_some() {
            return Err(
                io::Error::new(io::ErrorKind::AlreadyExists, format!("log {id} exists")).into()
            );
        }
        shared.refill_reserve()?;
        let build = || {
            self.clear_limbo(id)?;
            shared.disk.create_dir(&limbo)?;
            let head = shared.evicting(|disk| disk.create(&limbo.join(head::NAME)))?;
            head.write_at(0, &head::initial(id))?;
            head.sync()?;
            drop(head);
            shared.sync_dir(&limbo)?;
            shared.disk.rename(&limbo, &dir)
        };
        build().inspect_err(|_| drop(self.clear_limbo(id)))?;
        shared.sync_dir(self.path())?;
        Ok(Store::new(Some(LogFiles::new(shared, id))))
    }

    /// Opens a log: loads its checkpoint, and folds in the batches after it. With `up_to`, later
    /// batches are discarded for good. All that it folds in is synced on return.
    ///
    /// If the log is open already, this waits for its running write and job; the earlier `Store` can
    /// then change no file.
    pub fn open_log(
        &self,
        id: LogId,
        up_to: Option<u64>,
        replay: &mut dyn Replay,
    ) -> Result<Store, StoreError> {
        let store = Store::recover(LogFiles::new(&self.0, id), up_to, replay, Opening::Lone);
        self.0.restock_spares();
        store
    }

    /// Deletes a log and its ballot for good, if it exists. This works on a full disk.
    pub fn delete(&self, id: LogId) -> io::Result<()> {
        self.clear_limbo(id)?;
        if_present(self.move_log(id, &self.dir(id, LIMBO)))?;
        ballot::remove(self.ballots(), id)?;
        self.clear_limbo(id).inspect(|()| self.0.reserve.recoup())
    }

    /// Whether a log holds nothing that was written after it was made, or does not exist.
    #[doc(hidden)]
    pub fn is_blank(&self, id: LogId) -> io::Result<bool> {
        let names = if_present(self.0.insisting(|disk| disk.list(&self.dir(id, ""))))?;
        Ok(names.unwrap_or_default().iter().all(|name| name == head::NAME))
    }

    /// Renames a log's directory so that it is no longer listed, and returns its new path.
    pub fn set_aside(&self, id: LogId) -> io::Result<PathBuf> {
        let mut attempt = 1;
        loop {
            let aside = self.dir(id, &format!(".aside-{attempt}"));
            if if_present(self.0.insisting(|disk| disk.list(&aside)))?.is_none() {
                return self.move_log(id, &aside).map(|()| aside);
            }
            attempt += 1;
        }
    }

    /// How many damaged messages have been [patched](Store::patch) since it was opened, and how many
    /// captures [installed](Store::install).
    #[doc(hidden)]
    pub fn repairs(&self) -> (u64, u64) {
        (self.0.patched.load(Relaxed), self.0.installed.load(Relaxed))
    }

    /// The bytes free on its disk, if that can be known.
    pub fn available_space(&self) -> Option<u64> {
        self.0.disk.available_space(self.path())
    }

    fn dir(&self, id: LogId, suffix: &str) -> PathBuf {
        self.path().join(format!("{id}{suffix}"))
    }

    fn move_log(&self, id: LogId, to: &Path) -> io::Result<()> {
        self.0.fence(id);
        self.0.reserve.draw(Need::Freeing, || self.0.disk.rename(&self.dir(id, ""), to))?;
        self.0.sync_dir(self.path())
    }

    fn clear_limbo(&self, id: LogId) -> io::Result<()> {
        if_present(self.0.insisting(|disk| disk.remove(&self.dir(id, LIMBO)))).map(drop)
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Folder").field(&self.path()).finish()
    }
}

fn create_dirs(disk: &dyn Disk, path: &Path) -> io::Result<()> {
    if if_present(disk.list(path))?.is_some() {
        return Ok(());
    }
    let parent = path.parent().ok_or(io::ErrorKind::NotFound)?;
    let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
    create_dirs(disk, parent)?;
    match disk.create_dir(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => disk.sync_dir(parent),
    }
}

/// nats-server keeps `jetstream/ACCOUNT/streams`, and in a cluster `jetstream/ACCOUNT/_js_`. `path` may
/// be that `jetstream` directory or the one above.
fn is_nats_servers(disk: &dyn Disk, path: &Path, names: &[String]) -> bool {
    names.iter().any(|name| {
        let dir = path.join(name);
        let inside = disk.list(&dir).unwrap_or_default();
        inside.iter().any(|name| name == "streams" || name == "_js_")
            || (name == "jetstream" && is_nats_servers(disk, &dir, &inside))
    })
}

fn read_version(marker: &dyn DiskFile) -> io::Result<Option<u32>> {
    let copies = read_up_to(marker, 0, 2 * STAMP_LEN as u64)?;
    Ok(copies.chunks(STAMP_LEN).filter_map(|copy| Some(Magic::Folder.read(copy)?.0)).max())
}
