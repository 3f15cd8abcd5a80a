//! A log that is built out of sight, and then joins its folder whole or not at all.

use std::io;
use std::sync::Arc;

use super::LIMBO;
use crate::{Folder, FolderError, FolderOptions, LogId, Store, StoreError};

/// A log that its folder does not list yet. It is deleted when this is dropped, or after a crash.
#[derive(Debug)]
pub struct Draft {
    id: LogId,
    home: Folder,
    /// Holds the log, inside the directory that `home` clears at its next opening.
    workshop: Option<Folder>,
}

#[doc(hidden)]
impl Folder {
    /// Begins a log that is to have `id`. This folder must not create or delete that one meanwhile.
    pub fn draft(&self, id: LogId) -> Result<(Draft, Store), StoreError> {
        self.clear_limbo(id)?;
        let mut draft = Draft { id, home: self.clone(), workshop: None };
        let options = FolderOptions {
            cache_bytes: 1 << 20,
            max_open_files: 8,
            reserve_bytes: 0,
            ..self.0.options
        };
        let workshop = match Self::open(Arc::clone(&self.0.disk), &self.dir(id, LIMBO), options) {
            Ok(workshop) => workshop,
            Err(FolderError::Io { source, .. }) => return Err(source.into()),
            Err(other) => return Err(io::Error::other(other).into()),
        };
        let store = draft.workshop.insert(workshop).create(id)?;
        Ok((draft, store))
    }
}

impl Draft {
    /// The id that it will have.
    pub fn id(&self) -> LogId {
        self.id
    }

    /// Moves it into its folder, which must have no log of that id. It is durable on return, with what
    /// its store has committed. That store can change no file afterwards.
    pub fn publish(self) -> io::Result<()> {
        let workshop = self.workshop.as_ref().ok_or(io::ErrorKind::NotFound)?;
        workshop.move_log(self.id, &self.home.dir(self.id, ""))?;
        self.home.0.sync_dir(self.home.path())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.workshop.take().inspect(|workshop| workshop.0.fence(self.id));
        // What cannot be removed now goes at the next opening.
        let _ = self.home.clear_limbo(self.id);
    }
}
