//! Opening every log as the server would, on a view that keeps all changes in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use gnatwire_store::{Folder, LogId, RealDisk, Sequence, Store, StoreError};

use super::{Error, Log, extend_runs, locate};
use crate::catalog::{CATALOG_LOG, LocalCatalog, is_metadata_log};
use crate::stream::Recovered;

/// How one log stands.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Which one.
    pub log: Log,
    /// Its intact messages.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// Why it cannot be opened or read.
    pub failure: Option<String>,
    /// The messages that are damaged, and that the server has yet to notice.
    pub damaged: Vec<RangeInclusive<u64>>,
    /// How many messages it lists as lost already.
    pub lost_before: u64,
    /// Whether one copy of its checkpoint is damaged or behind. The server writes it again.
    pub has_one_checkpoint: bool,
    /// Whether other servers have replicas of it, from which it is repaired.
    pub has_peers: bool,
    /// Whether it is the list of streams, and is gone. The server makes it again from the streams' logs.
    pub is_gone: bool,
}

impl Finding {
    /// Whether it opens, and has lost nothing new.
    pub fn is_sound(&self) -> bool {
        self.failure.is_none() && self.damaged.is_empty() && !self.is_gone
    }
}

/// Reads and verifies every message and record under `dir`, and changes nothing. It blocks, and tells
/// `progress` how many bytes it has done, and of how many.
pub fn check(dir: &Path, progress: &mut dyn FnMut(u64, u64)) -> Result<Vec<Finding>, Error> {
    let folder = Folder::view(Arc::new(RealDisk), &locate(dir))?;
    let names = LocalCatalog::names(&folder).unwrap_or_default();
    let ids: BTreeSet<_> = folder.logs()?.into_iter().chain(names.keys().copied()).collect();
    let lacks_list =
        !ids.is_empty() && !ids.iter().any(|&id| id == CATALOG_LOG || is_metadata_log(id));

    let sizes = ids.into_iter().map(|id| Ok((id, folder.size_of(id)?)));
    let sizes = sizes.collect::<Result<BTreeMap<_, _>, Error>>()?;
    let (total, mut done) = (sizes.values().sum(), 0);
    drop(folder);
    let list = Finding { is_gone: true, ..Finding::of(Log { id: CATALOG_LOG, stream: None }) };
    let mut findings = Vec::from_iter(lacks_list.then_some(list));
    for (id, size) in sizes {
        // A view of its own, so that what the last one has kept in memory is freed.
        let folder = Folder::view(Arc::new(RealDisk), &locate(dir))?;
        let log = Log { id, stream: names.get(&id).cloned() };
        let mut finding = Finding { has_peers: folder.has_peers(id)?, ..Finding::of(log) };
        let examined =
            finding.examine(&folder, id, &mut |read| progress(done + read.min(size), total));
        finding.failure = examined.err().map(|error| error.to_string());
        findings.push(finding);
        done += size;
        progress(done, total);
    }
    Ok(findings)
}

impl Finding {
    fn of(log: Log) -> Self {
        let (messages, bytes, failure, damaged, lost_before) = Default::default();
        let (has_one_checkpoint, has_peers, is_gone) = Default::default();
        Self {
            log,
            messages,
            bytes,
            failure,
            damaged,
            lost_before,
            has_one_checkpoint,
            has_peers,
            is_gone,
        }
    }

    fn examine(
        &mut self,
        folder: &Folder,
        id: LogId,
        progress: &mut dyn FnMut(u64),
    ) -> Result<(), StoreError> {
        self.has_one_checkpoint = folder.has_both_checkpoints(id).is_ok_and(|has_both| !has_both);
        if id == CATALOG_LOG {
            return LocalCatalog::names(folder).map(drop);
        } else if is_metadata_log(id) {
            return folder.open_log(id, None, &mut ()).map(drop);
        }
        let mut recovered = Recovered::default();
        let opened = folder.open_log(id, None, &mut recovered);
        let own_name = recovered.identity.map(|(account, config)| (account, config.name));
        self.log.stream = self.log.stream.take().or(own_name);
        self.read_messages(&mut opened?, progress)
    }

    fn read_messages(
        &mut self,
        store: &mut Store,
        progress: &mut dyn FnMut(u64),
    ) -> Result<(), StoreError> {
        let mut damaged: BTreeSet<_> = store.take_newly_lost().into_iter().collect();
        self.lost_before = store.lost().sequences.len().saturating_sub(damaged.len()) as u64;
        let (mut from, mut read) = (Sequence(1), 0);
        while let Some(seq) = store.next_matching(&[], from)? {
            match store.load(seq)? {
                Some(it) => read += (it.subject.len() + it.headers.len() + it.payload.len()) as u64,
                None => _ = damaged.insert(seq),
            }
            if seq.0 % 1024 == 0 {
                progress(read);
            }
            from = seq.next();
        }
        damaged.extend(store.take_newly_lost());
        damaged.into_iter().for_each(|seq| extend_runs(&mut self.damaged, seq.0));
        (self.messages, self.bytes) = (store.state().messages, store.state().bytes);
        Ok(())
    }
}
