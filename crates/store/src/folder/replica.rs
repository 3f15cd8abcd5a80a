//! Opening a log that is one of several replicas.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::files::ballot::{self, Found};
use crate::files::log_files::LogFiles;
use crate::files::shared::Shared;
use crate::files::{if_present, read_up_to};
use crate::format::{Magic, STAMP_LEN, sealed, unsealed};
use crate::store::Opening;
use crate::{
    BadNote, Ballot, Folder, FolderError, LogId, MemoryDisk, Replay, Standing, Store, StoreError,
};

const OWNER: &str = "owner";
const MAX_OWNER_LEN: u64 = 4096;

/// Keeps notes back until the log is known to open, as the caller cannot be made to forget them.
#[derive(Default)]
struct Withheld {
    notes: Vec<u8>,
    ends: Vec<usize>,
}

impl Replay for Withheld {
    fn restore(&mut self, _: &[u8], _: &[u8]) -> Result<(), BadNote> {
        Ok(())
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        self.notes.extend_from_slice(note);
        self.ends.push(self.notes.len());
        Ok(())
    }
}

impl Withheld {
    fn release(self, store: &Store, replay: &mut dyn Replay) -> Result<(), BadNote> {
        store.blobs().try_for_each(|(key, blob)| replay.restore(key, blob))?;
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).try_for_each(|(start, &end)| replay.note(&self.notes[start..end]))
    }
}

#[doc(hidden)]
impl Folder {
    /// A new folder whose logs are in memory, and whose ballots are in this one. Its messages count
    /// for what they do in [`Store::memory`]; unlike that, its logs can be replicated and opened again.
    pub fn in_memory(&self) -> Result<Self, FolderError> {
        let (parent, disk) = (self.0.parent.as_ref().unwrap_or(&self.0), MemoryDisk::new());
        let options = self.0.options.for_memory();
        Self::open_under(Some(Arc::clone(parent)), Arc::new(disk), Path::new("/memory"), options)
    }

    pub(super) fn ballots(&self) -> &Shared {
        self.0.parent.as_ref().unwrap_or(&self.0)
    }

    /// Fails if a log that has been written to is missing, or holds nothing.
    pub fn expect_log(&self, id: LogId) -> Result<(), StoreError> {
        match self.is_blank(id)? {
            true => Err(StoreError::damaged(&self.dir(id, ""), "the log is missing")),
            false => Ok(()),
        }
    }

    /// The name that was last [saved](Self::save_owner), unless that has been damaged.
    pub fn owner(&self) -> io::Result<Option<String>> {
        let path = self.0.path.join(OWNER);
        let Some(file) = if_present(self.0.insisting(|disk| disk.open(&path)))? else {
            return Ok(None);
        };
        let bytes = read_up_to(&*file, 0, MAX_OWNER_LEN)?;
        let name = Magic::Owner.read(&bytes).and_then(|_| unsealed(bytes.get(STAMP_LEN..)?));
        Ok(name.map(|name| String::from_utf8_lossy(name).into_owned()))
    }

    /// Records the name of the server whose replicas these are. It blocks.
    pub fn save_owner(&self, name: &str) -> io::Result<()> {
        let bytes = [Magic::Owner.stamp(LogId(0)), sealed(name.into())].concat();
        let file = self.0.insisting(|disk| disk.create(&self.0.path.join(OWNER)))?;
        file.truncate(0)?;
        file.write_at(0, &bytes)?;
        file.sync()?;
        self.0.sync_dir(&self.0.path)
    }

    /// Saves a replica's ballot, which is durable on return. It blocks.
    pub fn save_ballot(&self, id: LogId, ballot: Ballot) -> Result<(), StoreError> {
        Ok(ballot::write(self.ballots(), id, ballot)?)
    }

    /// Opens a log as one of several replicas, and returns it with its ballot. It differs from
    /// [`open_log`](Self::open_log) in this:
    ///
    /// - A log that does not exist is made.
    /// - Only the checkpoint is taken to be [committed](Store::set_committed).
    /// - Unless the ballot says [`alone`](Ballot::alone), a damaged batch is given up with all after
    ///   it, and a log that cannot be opened at all is [set aside](Self::set_aside) and made anew.
    ///
    /// Before anything is made or given up, the ballot is saved with [`Standing::Abstains`]. One that
    /// was missing or damaged comes back with term 0.
    pub fn open_replica(
        &self,
        id: LogId,
        up_to: Option<u64>,
        replay: &mut dyn Replay,
    ) -> Result<(Store, Ballot), StoreError> {
        self.0.fence(id);
        let exists = if_present(self.0.insisting(|disk| disk.list(&self.dir(id, ""))))?.is_some();
        let (mut ballot, saved) = match ballot::read(self.ballots(), id)? {
            Found::Intact(ballot) => (ballot, true),
            Found::Damaged => (Ballot::default(), false),
            // It was a single server's.
            Found::Nothing => (Ballot { alone: exists, ..Ballot::default() }, false),
        };
        let salvaged = if exists { self.salvage(id, up_to, &mut ballot, replay)? } else { None };
        let mut store = match salvaged {
            Some(store) => store,
            None => {
                self.abstain(id, &mut ballot)?;
                if exists && self.0.parent.is_some() {
                    self.clear_limbo(id)?;
                    self.move_log(id, &self.dir(id, super::LIMBO))?;
                } else if exists {
                    let aside = self.set_aside(id)?;
                    tracing::error!(path = %aside.display(), "set aside a damaged replica");
                }
                self.0.condemned.lock().remove(&id);
                self.create(id)?
            }
        };
        if !saved && store.last_batch() > 0 {
            ballot.alone &= store.term_of(store.last_batch()) == Some(0);
            self.save_ballot(id, ballot)?;
        }
        store.set_alone(ballot.alone);
        self.0.restock_spares();
        Ok((store, ballot))
    }

    /// `None` if nothing of the log can be used.
    fn salvage(
        &self,
        id: LogId,
        up_to: Option<u64>,
        ballot: &mut Ballot,
        replay: &mut dyn Replay,
    ) -> Result<Option<Store>, StoreError> {
        let files = LogFiles::new(&self.0, id);
        if ballot.alone {
            return Store::recover(files, up_to, replay, Opening::Alone).map(Some);
        }
        if self.0.condemned.lock().contains(&id) {
            return Ok(None);
        }
        let mut record_loss = || {
            tracing::warn!(log = %id, "a replica may have lost the end of its log");
            self.abstain(id, ballot)
        };
        let mut withheld = Withheld::default();
        match Store::recover(files, up_to, &mut withheld, Opening::WithPeers(&mut record_loss)) {
            Ok(store) => {
                withheld.release(&store, replay)?;
                Ok(Some(store))
            }
            Err(error @ (StoreError::Damaged { .. } | StoreError::AwaitsRepair(_))) => {
                tracing::error!(log = %id, %error, "a replica cannot be opened");
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn abstain(&self, id: LogId, ballot: &mut Ballot) -> Result<(), StoreError> {
        ballot.standing = Standing::Abstains;
        self.save_ballot(id, *ballot)
    }
}
