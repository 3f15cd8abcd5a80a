//! Building a new log from what can be read of a damaged one.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gnatwire_store::{BadNote, Draft, Folder, FolderOptions, LogId, RealDisk, Replay, StoreError};

use super::{Error, Log, locate};
use crate::catalog::{CATALOG_LOG, LocalCatalog, is_metadata_log};
use crate::consumer::{self, Consumers};
use crate::stream::Recovered;

/// What salvaging a log would keep and lose. Nothing changes unless it is [accepted](Self::accept).
#[derive(Debug)]
#[non_exhaustive]
pub struct Salvage {
    /// Which log.
    pub log: Log,
    /// How many messages are kept.
    pub messages: u64,
    /// The consumers that are kept. They may deliver again what was acknowledged after `sound_through`.
    pub consumers: Vec<String>,
    /// The stream is exact as of this sequence, but for `missing`. A message that was removed later may be
    /// back. `None` if that goes for all of it, and if consumers may be gone too.
    pub sound_through: Option<u64>,
    /// The messages that are known to be lost.
    pub missing: Vec<RangeInclusive<u64>>,
    /// Whether messages after `last` may be lost too. Their sequences will be given out again.
    pub has_lost_end: bool,
    /// The last sequence that is known to have been given out.
    pub last: u64,
    folder: Folder,
    /// The list of streams needs none: the server makes it again from the streams' own logs.
    draft: Option<Draft>,
}

/// Folds notes. Beyond the damage, it passes over those that rely on earlier ones.
struct Folding<'a> {
    state: &'a RefCell<Recovered>,
    is_beyond: bool,
}

impl Replay for Folding<'_> {
    fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        self.state.borrow_mut().restore(key, blob)
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        let relies = note.first() == Some(&consumer::TAG) && !Consumers::stands_alone(note);
        if self.is_beyond && relies { Ok(()) } else { self.state.borrow_mut().note(note) }
    }
}

/// Copies what can be read of a log that does not open to a draft beside it. `name` is a stream's, in
/// `account` if several have it, or a [log's id](Log::id). It blocks, and tells `progress` how many
/// bytes it has done, and of how many.
pub fn salvage(
    dir: &Path,
    name: &str,
    account: Option<&str>,
    progress: &mut dyn FnMut(u64, u64),
) -> Result<Salvage, Error> {
    let (dir, disk) = (locate(dir), Arc::new(RealDisk));
    let log = choose(&Folder::view(disk.clone(), &dir)?, name, account)?;
    let (id, folder) = (log.id, Folder::open(disk, &dir, FolderOptions::default())?);
    let (messages, consumers, sound_through, missing, has_lost_end, last, draft) =
        Default::default();
    let mut salvage = Salvage {
        log,
        messages,
        consumers,
        sound_through,
        missing,
        has_lost_end,
        last,
        folder,
        draft,
    };
    if id == CATALOG_LOG {
        return Ok(salvage);
    }
    let (state, total, mut done) = (RefCell::default(), salvage.folder.size_of(id)?, 0);
    let [mut sound, mut later] =
        [false, true].map(|is_beyond| Folding { state: &state, is_beyond });
    let (draft, mut store) = salvage.folder.draft(id)?;
    let rescued =
        salvage.folder.rescue(id, &mut store, [&mut sound, &mut later], &mut |bytes| {
            done = total.min(done + bytes);
            progress(done, total);
        })?;
    let (state, mut written) = (state.into_inner(), Ok(0));
    state.export(&mut |note| {
        store.note(note);
        if store.is_batch_full() && written.is_ok() {
            written = store.commit();
        }
    });
    written.and_then(|_| store.commit())?;
    progress(total, total);
    (salvage.messages, salvage.last) = (store.state().messages, store.state().last.0);
    salvage.consumers = state.consumers.names().map(str::to_owned).collect();
    salvage.sound_through = rescued.sound_through.map(|seq| seq.0);
    salvage.missing = rescued.missing.iter().map(|run| run.start().0..=run.end().0).collect();
    (salvage.has_lost_end, salvage.draft) = (rescued.has_lost_end, Some(draft));
    Ok(salvage)
}

/// The one log that is meant, if it is in need of salvage and may have it.
fn choose(view: &Folder, name: &str, account: Option<&str>) -> Result<Log, Error> {
    let mut names = LocalCatalog::names(view).unwrap_or_default();
    let (mut ids, mut meant) = (view.logs()?, Vec::new());
    ids.extend(names.keys().filter(|id| view.size_of(**id).is_ok_and(|size| size == 0)));
    ids.sort_unstable();
    ids.dedup();
    for id in ids {
        let is_meant = |stream: &Option<(String, String)>| {
            let is_named = |(owner, own): &(String, String)| {
                own == name && account.is_none_or(|it| it == owner)
            };
            id.to_string() == name || stream.as_ref().is_some_and(is_named)
        };
        let listed = names.remove(&id);
        if listed.is_none() || is_meant(&listed) {
            let (own, opened) = try_opening(view, id);
            let stream = listed.or(own);
            meant.extend(is_meant(&stream).then_some((Log { id, stream }, opened)));
        }
    }
    let refuse = |why: String| Err(Error::Refused(why));
    match meant.pop() {
        None => refuse(format!("the store has no stream or log {name:?}")),
        Some(_) if !meant.is_empty() => {
            refuse(format!("several streams are named {name:?}: give the account, or the log's id"))
        }
        Some((log, Ok(()))) => refuse(format!("{log} opens as it is, and needs no salvage")),
        Some((log, _)) if is_metadata_log(log.id) || view.has_peers(log.id)? => refuse(format!(
            "{log} has replicas on other servers, and is repaired from them when this one starts"
        )),
        Some((log, Err(StoreError::Damaged { .. } | StoreError::BadNote(_)))) => Ok(log),
        Some((_, Err(error))) => Err(error.into()),
    }
}

/// The account and the name that a log holds, and whether it opens.
fn try_opening(view: &Folder, id: LogId) -> (Option<(String, String)>, Result<(), StoreError>) {
    let mut recovered = Recovered::default();
    let opened = match id {
        CATALOG_LOG => LocalCatalog::names(view).map(drop),
        _ if is_metadata_log(id) => view.open_log(id, None, &mut ()).map(drop),
        _ => view.open_log(id, None, &mut recovered).map(drop),
    };
    (recovered.identity.map(|(account, config)| (account, config.name)), opened)
}

impl Salvage {
    /// Whether it is of the list of streams. The server then takes each stream from its own log; those
    /// that were being deleted come back.
    pub fn is_stream_list(&self) -> bool {
        self.log.id == CATALOG_LOG
    }

    /// Puts the new log in place of the old. Returns where that has been moved to, if it was there.
    pub fn accept(self) -> Result<Option<PathBuf>, Error> {
        let is_there = self.folder.logs()?.contains(&self.log.id);
        let original = is_there.then(|| self.folder.set_aside(self.log.id)).transpose()?;
        self.draft.map(Draft::publish).transpose()?;
        Ok(original)
    }
}
