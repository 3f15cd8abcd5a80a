//! Making a log of an archive's records. Nothing in them is taken on trust.

use gnatwire_jetstream_api::{AccountLimits, StreamConfig};
use gnatwire_proto::Token;
use gnatwire_store::{Replay, Sequence, Store, StoreError};

use super::claim::Claim;
use super::framing::{Unpacker, damaged};
use super::{MAX_STATE, Record, replaces};
use crate::rules::{self, Limits};
use crate::stream::{Recovered, is_identity};

/// The part of the archive that has been reached. None may come after a later one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Start,
    Messages,
    Removals,
    Notes,
}

pub(super) struct Rebuild {
    unpacker: Unpacker,
    log: Log,
}

/// The log holds no config, so a crash cannot make a stream of it. The stream logs its own at its start.
struct Log {
    store: Store,
    wanted: StreamConfig,
    /// Whether the archive may hold messages that were replaced while it was made.
    has_replaced: bool,
    part: Part,
    state: Recovered,
    state_bytes: usize,
}

fn unstored(error: StoreError) -> String {
    match error {
        StoreError::BadBatch(why) => damaged(why),
        error => error.to_string(),
    }
}

impl Rebuild {
    pub(super) fn new(store: Store, wanted: StreamConfig) -> Self {
        let log = Log {
            store,
            wanted,
            has_replaced: false,

            part: Part::Start,
            state: Recovered::default(),
            state_bytes: 0,
        };
        Self { unpacker: Unpacker::new(), log }
    }

    /// Takes the archive's next bytes. It blocks on the disk.
    pub(super) fn take(&mut self, bytes: &[u8], claim: &mut Claim) -> Result<(), String> {
        self.unpacker.unpack(bytes, &mut |record| self.log.take(record, claim))
    }

    /// Makes the log durable, if the archive was whole.
    pub(super) fn finish(self, limits: (&Limits, &AccountLimits)) -> Result<Store, String> {
        let Log { mut store, wanted, part, state, .. } = self.log;
        if !self.unpacker.is_whole() || part != Part::Notes {
            return Err("the archive is cut short".to_owned());
        }
        state.consumers.check_restored(&wanted, limits)?;
        store.commit().map_err(unstored)?;
        Ok(store)
    }
}

impl Log {
    fn take(&mut self, record: Record<'_>, claim: &mut Claim) -> Result<(), String> {
        let store = &mut self.store;
        match (record, self.part) {
            (Record::Config(json), Part::Start) => {
                let was = serde_json::from_slice(json).map_err(damaged)?;
                rules::stream::admit_restore(&was, &self.wanted).map_err(|it| it.description)?;
                (self.part, self.has_replaced) = (Part::Messages, replaces(&was));
            }
            (Record::Message { seq, time, subject, headers, payload }, Part::Messages) => {
                Token::new(subject).ok_or_else(|| damaged("a message has no valid subject"))?;
                store.append_as(seq, time, subject, headers, payload).map_err(unstored)?;
            }
            (Record::Removed(runs), Part::Messages | Part::Removals) => {
                self.part = Part::Removals;
                for run in runs {
                    while let Some(seq) = store
                        .next_matching(&[], *run.start())
                        .map_err(unstored)?
                        .filter(|seq| seq <= run.end())
                    {
                        store.remove(seq, false).map_err(unstored)?;
                    }
                }
            }
            (Record::Last(last, time), Part::Messages | Part::Removals)
                if last < Sequence(1 << 63) =>
            {
                self.part = Part::Notes;
                store.end_at(last, time).map_err(unstored)?;
                store.commit().map_err(unstored)?;
            }
            (Record::Note(note), Part::Notes) if !is_identity(note) => {
                self.state_bytes += note.len();
                if self.state_bytes > MAX_STATE {
                    return Err(damaged("it holds too much besides messages"));
                }
                self.state.note(note).map_err(damaged)?;
                store.check_room(2 * note.len()).map_err(unstored)?;
                store.note(note);
            }
            (Record::Lost(bytes, sequences), Part::Notes) => {
                store.inherit_losses(&sequences, bytes).map_err(unstored)?;
            }
            _ => return Err(damaged("a record is out of place")),
        }
        if !claim.set(store.state().bytes, self.has_replaced && self.part < Part::Notes) {
            return Err("insufficient storage resources available".to_owned());
        } else if store.is_batch_full() {
            store.commit().map_err(unstored)?;
        }
        Ok(())
    }
}
