//! Consumers in the log: a state is its checkpoint blob, with each later note folded over it.
//!
//! A note is [`TAG`], a version, a kind, the consumer's name, and a body:
//!
//! | Kind | Body |
//! |---|---|
//! | 1, whole | The time of creation, the config as JSON, and the [`Progress`]. For a new or changed consumer |
//! | 2, events | A page of its [journal](super::journal) |
//! | 3, deleted | Nothing |
//! | 4, receipt | This stream has stored a [dead letter](super::letters). The name is its source's |
//!
//! A blob's key is [`TAG`] and the name. The blob is a version and the body of a whole note.
//! A source's name has dots, and a consumer's has none; its blob is a version and its receipts.

use std::sync::Arc;

use gnatwire_store::{BadNote, Sequence, Store, Time};

use super::codec::{Reader, put, put_bytes};
use super::journal::{self, Journal, Record};
use super::limits::DELIVERY_REPLAY_COST;
use super::machine::{Consumer, Logging};
use super::progress::{Event, Progress};
use super::settings::Settings;
use super::{Change, Consumers, Id, TAG};
use crate::turn::Turn;

const VERSION: u8 = 1;
const WHOLE: u8 = 1;
const EVENTS: u8 = 2;
const DELETED: u8 = 3;
pub(super) const RECEIPT: u8 = 4;

pub(super) fn begin_note(note: &mut Vec<u8>, kind: u8, name: &str) {
    note.clear();
    note.extend_from_slice(&[TAG, VERSION, kind]);
    put_bytes(note, name.as_bytes());
}

fn check_version(reader: &mut Reader<'_>) -> Result<(), BadNote> {
    match reader.byte()? {
        VERSION => Ok(()),
        other => Err(BadNote::new(format!(
            "a consumer's record has version {other}, and this release reads {VERSION}"
        ))),
    }
}

impl Consumer {
    fn encode(&self, out: &mut Vec<u8>) {
        put(out, self.created.0);
        // A config is strings, numbers and a map with string keys, which cannot fail.
        put_bytes(out, &serde_json::to_vec(&self.settings.config).unwrap_or_default());
        self.progress.encode(out);
    }

    fn decode(name: &[u8], mut reader: Reader<'_>) -> Result<Self, BadNote> {
        let name = str::from_utf8(name).map_err(BadNote::new)?;
        let created = Time(reader.number()?);
        let config = serde_json::from_slice(reader.bytes()?).map_err(BadNote::new)?;
        let settings = Settings::new(config).map_err(BadNote::new)?;
        Ok(Self::new(name.into(), created, settings, Progress::decode(&mut reader)?))
    }

    /// Makes its next note a whole one, if it is logged at all.
    pub(super) fn log_whole(&mut self) {
        if self.logging != Logging::Off {
            (self.logging, self.journal) = (Logging::Whole, Journal::default());
        }
    }

    fn has_news(&self) -> bool {
        self.logging == Logging::Whole || !self.journal.is_empty()
    }
}

impl Consumers {
    /// Writes what the log does not know about a consumer.
    pub(super) fn log(&mut self, id: Id, store: &mut Store) {
        let Some(consumer) = self.roster.get_mut(id).filter(|c| c.has_news()) else { return };
        if consumer.logging == Logging::Whole {
            let mut note = Vec::new();
            begin_note(&mut note, WHOLE, &consumer.name);
            consumer.encode(&mut note);
            store.note(&note);
            consumer.logging = Logging::Events;
        }
        consumer.journal.drain(|page| {
            begin_note(&mut self.scratch.bytes, EVENTS, &consumer.name);
            self.scratch.bytes.extend_from_slice(page);
            store.note(&self.scratch.bytes);
        });
        self.unsaved.insert(consumer.name.clone());
    }

    pub(super) fn log_deletion(&mut self, consumer: &Consumer, store: &mut Store) {
        if consumer.logging != Logging::Off {
            begin_note(&mut self.scratch.bytes, DELETED, &consumer.name);
            store.note(&self.scratch.bytes);
            self.unsaved.insert(consumer.name.clone());
        }
    }

    /// The blobs that have changed since the last call. Call it after [`run`](Self::run).
    pub(crate) fn checkpoint(&mut self) -> Vec<(Vec<u8>, Option<Vec<u8>>)> {
        let entry = |name: Arc<str>| {
            let consumer = self.roster.find(name.as_bytes()).and_then(|id| self.roster.get_mut(id));
            let blob =
                consumer.filter(|consumer| consumer.logging != Logging::Off).map(|consumer| {
                    // Events that are in the blob must not be folded over it again.
                    if consumer.has_news() {
                        consumer.log_whole();
                    }
                    let mut blob = vec![VERSION];
                    consumer.encode(&mut blob);
                    blob
                });
            ([&[TAG], name.as_bytes()].concat(), blob)
        };
        let receipts = self.receipts.checkpoint().map(|(source, body)| {
            (
                [&[TAG], source.as_bytes()].concat(),
                body.map(|body| [&[VERSION], &body[..]].concat()),
            )
        });
        std::mem::take(&mut self.unsaved).into_iter().map(entry).chain(receipts).collect()
    }

    /// Gives `note` records that add up to the receipts, and `with_consumers` to all that is logged.
    pub(crate) fn export(&self, with_consumers: bool, note: &mut dyn FnMut(&[u8])) {
        self.receipts.export(note);
        let mut record = Vec::new();
        for consumer in self.logged().filter(|_| with_consumers) {
            begin_note(&mut record, WHOLE, &consumer.name);
            consumer.encode(&mut record);
            note(&record);
        }
    }

    /// Whether a note that starts with [`TAG`] means the same whatever came before it.
    pub(crate) fn stands_alone(note: &[u8]) -> bool {
        note.get(2) != Some(&EVENTS)
    }

    /// A checkpoint blob whose key starts with [`TAG`].
    pub(crate) fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        let (name, mut reader) = (key.get(1..).unwrap_or_default(), Reader(blob));
        check_version(&mut reader)?;
        if name.contains(&b'.') {
            return self.receipts.restore(str::from_utf8(name).map_err(BadNote::new)?, reader);
        }
        self.replace(name, Some(Consumer::decode(name, reader)?));
        Ok(())
    }

    /// A whole note that starts with [`TAG`].
    pub(crate) fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        let mut reader = Reader(note.get(1..).unwrap_or_default());
        check_version(&mut reader)?;
        let (kind, name) = (reader.byte()?, reader.bytes()?);
        let text = str::from_utf8(name).map_err(BadNote::new)?;
        match kind {
            WHOLE => self.replace(name, Some(Consumer::decode(name, reader)?)),
            DELETED => self.replace(name, None),
            RECEIPT => return self.receipts.note(text, reader),
            EVENTS => {
                let consumer = self.roster.find(name).and_then(|id| self.roster.get_mut(id));
                let Consumer { progress, settings, .. } = consumer
                    .ok_or_else(|| BadNote::new(format!("there is no consumer {text:?}")))?;
                journal::replay(reader, |seq, record| {
                    if let Record::Event(Event::Delivered | Event::Repeated, _) = record {
                        self.replay_cost = self.replay_cost.saturating_add(DELIVERY_REPLAY_COST);
                    }
                    match record {
                        Record::Event(Event::Delivered | Event::Parked, _)
                            if !(progress.cursor.next()..Sequence(u64::MAX)).contains(&seq) =>
                        {
                            return Err(BadNote::new(format!(
                                "consumer {text:?} goes back to {seq}"
                            )));
                        }
                        Record::Event(event, time) => progress.apply(event, seq, time, settings),
                        Record::Letter(reason) => progress.condemn(seq, reason),
                    }
                    Ok(())
                })?;
            }
            _ => return Err(BadNote::new(format!("unknown kind of consumer record {kind}"))),
        }
        if !self.unsaved.contains(text) {
            self.unsaved.insert(text.into());
        }
        Ok(())
    }

    fn replace(&mut self, name: &[u8], consumer: Option<Consumer>) {
        if let Some(id) = self.roster.find(name) {
            self.roster.remove(id);
        }
        if let Some(consumer) = consumer {
            self.roster.insert(consumer);
        }
    }

    /// Call once, when this server begins to lead.
    pub(crate) fn recovered(&mut self, turn: &mut Turn<'_>) {
        self.retention = turn.config.retention;
        for id in self.roster.ids() {
            let Some(consumer) = self.roster.get_mut(id) else { continue };
            let mut outcome = Ok(());
            if consumer.progress.take_back_unsent(&consumer.settings) {
                consumer.log_whole();
                // Its filters may have changed since.
                outcome = consumer.progress.cursor.refilter(&consumer.settings, turn.store);
            }
            // Recovery may have found messages damaged.
            consumer.forget_missing(turn);
            consumer.active_at = turn.now;
            self.changes.push(Change::Created(consumer.name.to_string()));
            self.start(id, turn);
            if let Err(error) = outcome {
                self.fail(error);
            }
        }
    }
}
