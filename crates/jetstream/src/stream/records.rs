//! The stream's own records in its log and checkpoints. The first byte says whose a record is.
//!
//! | Byte | Note | Checkpoint blob |
//! |---|---|---|
//! | `S` | The time up to which ids had expired (8 bytes), then the stream's [`identity`] | The same, under the key `S` |
//! | `R` | The catalog's revision of that config (8 bytes); only in a cluster | The same, under the key `R` |
//! | `D` | One message id | A run of ids, under `D` and its number; the newest id, under `D` |
//! | `T` | A message's sequence and when it expires | A run of those, under `T` and a sequence |
//! | `M` | One [mark](super::marks) | The same, under `M` and its key |
//! | `C` | The consumers' | The consumers' |

use gnatwire_jetstream_api::StreamConfig;
use gnatwire_store::{BadNote, Folder, LogId, Replay, State, StoreError, Time};

use super::Stream;
use super::deadlines::{self, Deadlines};
use super::dedupe::{self, Dedupe};
use super::marks::{self, Marks};
use crate::catalog::identity;
use crate::consumer::{self, Consumers};
use crate::seam::{Event, Fold, Log};

const CONFIG: u8 = b'S';
const REVISION: u8 = b'R';

pub(super) fn revision_note(revision: u64) -> Vec<u8> {
    [&[REVISION][..], &revision.to_le_bytes()].concat()
}

pub(super) fn config_note(account: &str, config: &StreamConfig, horizon: Time) -> Vec<u8> {
    let mut note = vec![CONFIG];
    note.extend_from_slice(&horizon.0.to_le_bytes());
    identity::write(account, config, &mut note);
    note
}

/// Whether a record says whose the stream is, or how it is set up.
pub(crate) fn is_identity(note: &[u8]) -> bool {
    matches!(note.first(), Some(&(CONFIG | REVISION)))
}

/// What replay builds, beside the store.
#[derive(Default)]
pub(crate) struct Recovered {
    /// The account and the config.
    pub identity: Option<(String, StreamConfig)>,
    pub revision: Option<u64>,
    pub consumers: Consumers,
    pub(super) dedupe: Dedupe,
    pub(super) deadlines: Deadlines,
    pub(super) marks: Marks,
}

impl Recovered {
    /// Gives `note` records that add up to it.
    pub(crate) fn export(&self, note: &mut dyn FnMut(&[u8])) {
        if let Some((account, config)) = &self.identity {
            note(&config_note(account, config, self.dedupe.horizon()));
        }
        self.dedupe.export(note);
        self.deadlines.export(note);
        self.marks.export(note);
        self.consumers.export(true, note);
    }

    fn folding(&mut self) -> Folding<'_> {
        let Self { identity, revision, consumers, dedupe, deadlines, marks } = self;
        Folding { identity, revision, consumers, dedupe, deadlines, marks }
    }
}

impl Replay for Recovered {
    fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        self.folding().restore(key, blob)
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        self.folding().note(note)
    }
}

impl Fold for Recovered {
    fn reset(&mut self) {
        *self = Self::default();
    }
}

/// The same parts, wherever they live: a follower folds others' entries as replay folds its own.
struct Folding<'a> {
    identity: &'a mut Option<(String, StreamConfig)>,
    revision: &'a mut Option<u64>,
    consumers: &'a mut Consumers,
    dedupe: &'a mut Dedupe,
    deadlines: &'a mut Deadlines,
    marks: &'a mut Marks,
}

impl Replay for Folding<'_> {
    fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        match key {
            [consumer::TAG, ..] => self.consumers.restore(key, blob),
            [dedupe::TAG, number @ ..] => self.dedupe.restore(number, blob),
            [deadlines::TAG, first @ ..] => self.deadlines.restore(first, blob),
            [marks::TAG, key @ ..] => self.marks.restore(key, blob),
            [CONFIG | REVISION] => self.note(blob),
            _ => Err(BadNote::new("a checkpoint entry of an unknown kind")),
        }
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        match note {
            [consumer::TAG, ..] => self.consumers.note(note),
            [dedupe::TAG, entry @ ..] => self.dedupe.replay(entry),
            [deadlines::TAG, record @ ..] => self.deadlines.replay(record),
            [marks::TAG, record @ ..] => self.marks.replay(record),
            [CONFIG, rest @ ..] => {
                let cut_short = || BadNote::new("a config record is cut short");
                let (horizon, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
                *self.identity = Some(identity::read(rest)?);
                self.dedupe.forget_until(Time(u64::from_le_bytes(*horizon)));
                Ok(())
            }
            [REVISION, number @ ..] => {
                let number =
                    number.try_into().map_err(|_| BadNote::new("a revision is cut short"))?;
                *self.revision = Some(u64::from_le_bytes(number));
                Ok(())
            }
            _ => Err(BadNote::new("a record of an unknown kind")),
        }
    }
}

impl Stream {
    /// Gives `note` records that add up to all of its state but the messages and the config.
    pub(super) fn export(&self, with_consumers: bool, note: &mut dyn FnMut(&[u8])) {
        self.dedupe.export(note);
        self.deadlines.export(note);
        self.marks.export(note);
        self.consumers.export(with_consumers, note);
    }

    /// The account and config that a log holds, if any, and its state. The log must not be in use.
    pub(crate) fn read_identity(
        folder: &Folder,
        id: LogId,
    ) -> Result<(Option<(String, StreamConfig)>, State), StoreError> {
        let mut recovered = Recovered::default();
        let state = folder.open_log(id, None, &mut recovered)?.state();
        Ok((recovered.identity, state))
    }

    /// Polls the log, and takes in the entries of others that it brings.
    #[inline]
    pub(super) fn poll_log(
        &mut self,
        log: &mut dyn Log,
        now: Time,
    ) -> Result<Option<Event>, StoreError> {
        let (Self { store, revision, consumers, dedupe, deadlines, marks, .. }, mut new) =
            (&mut *self, None);
        let before = *revision;
        let fold =
            &mut Folding { identity: &mut new, revision, consumers, dedupe, deadlines, marks };
        let event = log.poll(store, fold, now)?;
        self.config_changed |= self.revision != before;
        if let Some((_, config)) = new {
            (self.config, self.adopted, self.config_changed) = (config, true, true);
            self.compile();
        }
        Ok(event)
    }

    /// Gives the store what has changed since the last checkpoint. The open batch must be empty.
    pub(super) fn checkpoint(&mut self) {
        let mut changed = self.consumers.checkpoint();
        self.dedupe.checkpoint(&mut changed);
        self.deadlines.checkpoint(&mut changed);
        self.marks.checkpoint(&mut changed);
        if self.adopted && std::mem::take(&mut self.config_changed) {
            let note = config_note(&self.account, &self.config, self.dedupe.horizon());
            changed.push((vec![CONFIG], Some(note)));
            changed.extend(self.revision.map(|it| (vec![REVISION], Some(revision_note(it)))));
        }
        self.store.checkpoint(changed);
    }
}
