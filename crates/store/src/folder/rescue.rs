//! Looking at a folder without changing it, and copying what can be read of a damaged log.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::MARKER;
use crate::disk::Overlay;
use crate::files::ballot::{self, Found};
use crate::files::log_files::LogFiles;
use crate::files::{chain, if_present};
use crate::{Disk, Folder, FolderError, FolderOptions, LogId, Replay, Rescued, Store, StoreError};

#[doc(hidden)]
impl Folder {
    /// Locks an existing folder, and changes nothing in it: whatever would be written is kept in memory.
    /// The disk may be mounted read-only.
    pub fn view(disk: Arc<dyn Disk>, path: &Path) -> Result<Self, FolderError> {
        let failed = |source| FolderError::Io { path: path.to_owned(), source };
        let names = disk.list(path).map_err(failed)?;
        let is_ours = |name: &String| name == MARKER || LogId::from_name(name).is_some();
        if !names.iter().any(is_ours) && !super::is_nats_servers(&*disk, path, &names) {
            return Err(failed(io::Error::other("it holds no gnatwire store")));
        }
        Self::overlaid(disk, path, true)
    }

    fn overlaid(disk: Arc<dyn Disk>, path: &Path, locks: bool) -> Result<Self, FolderError> {
        let options = FolderOptions { reserve_bytes: 0, ..FolderOptions::default() };
        Self::open(Arc::new(Overlay::new(disk, locks)), path, options)
    }

    /// Whether other servers have replicas of this log, and would repair it.
    pub fn has_peers(&self, id: LogId) -> io::Result<bool> {
        Ok(match ballot::read(self.ballots(), id)? {
            Found::Intact(ballot) => !ballot.alone,
            Found::Damaged => true,
            Found::Nothing => false,
        })
    }

    /// The bytes in a log's files.
    pub fn size_of(&self, id: LogId) -> io::Result<u64> {
        let (disk, dir) = (&self.0.disk, self.dir(id, ""));
        let names = if_present(disk.list(&dir))?.unwrap_or_default();
        names.iter().map(|name| disk.open(&dir.join(name))?.size()).sum()
    }

    /// Whether the two copies of a log's checkpoint are intact and alike. The log must not be open.
    pub fn has_both_checkpoints(&self, id: LogId) -> Result<bool, StoreError> {
        Ok(chain::read(&LogFiles::new(&self.0, id), |_| Some(()))?.1)
    }

    /// Copies to `into`, which is empty, whatever can be read of a log, and leaves that as it is.
    ///
    /// `sound` gets the blobs and notes from before the damage. `later` gets the notes that are found
    /// beyond it, which may rely on some that are lost. `progress` is told of bytes that have been read.
    pub fn rescue(
        &self,
        id: LogId,
        into: &mut Store,
        [sound, later]: [&mut dyn Replay; 2],
        progress: &mut dyn FnMut(u64),
    ) -> Result<Rescued, StoreError> {
        let files = || -> Result<_, StoreError> {
            let view = Self::overlaid(Arc::clone(&self.0.disk), self.path(), false);
            Ok(LogFiles::new(&view.map_err(io::Error::other)?.0, id))
        };
        let mut rescued = into.rescue_sound_part(files()?, sound, progress)?;
        into.rescue_rest(&*files()?, &mut rescued, later, progress)?;
        Ok(rescued)
    }
}
