//! Reading a stream into an archive, a piece at a time, while it goes on changing.
//!
//! An archive is the stream as of one moment, its *cut*. Most streams are cut when the backup begins, and
//! the archive lacks only what has been removed by the time that it is read. Where a new message replaces
//! an old one, that could lose both. Such a stream is read until its end is reached, and cut there.

use std::sync::Arc;

use gnatwire_jetstream_api::advisory::{ClientInfo, SnapshotCreate};
use gnatwire_jetstream_api::{ApiError, ErrorCode, Snapshot, SnapshotRequest, StorageKind};
use gnatwire_store::Sequence;
use gnatwire_subject::{Filter, Subject};

use super::{Context, Stream};
use crate::api;
use crate::backup::{MAX_RECORD, MAX_STATE, Record, most_read, replaces};

/// The most backups of one stream at once.
const MAX_BACKUPS: usize = 4;
/// About how much is read in one step.
const PIECE_BYTES: usize = 512 << 10;

/// The most runs of removed messages in one record.
const RUNS_PER_RECORD: usize = 4096;

#[derive(Default)]
pub(crate) struct Backups {
    /// Each backup holds a clone.
    running: Arc<()>,
    /// Those that have been asked for, until the shell starts them.
    pub begun: Vec<(SnapshotRequest, ClientInfo, Reading)>,
}

/// How far a backup has got.
pub(crate) struct Reading {
    /// Records that come before any that are yet to be read.
    ready: Vec<u8>,
    next: Sequence,
    /// The last sequence as of the cut, and the records that follow the messages.
    cut: Option<(Sequence, Vec<u8>)>,
    with_consumers: bool,
    allowance: u64,
    /// If it is to fail at a damaged message, those that were known to be lost when it began.
    known_lost: Option<Vec<Sequence>>,

    pub is_done: bool,
    _running: Arc<()>,
}

fn failed(why: impl std::fmt::Display) -> ApiError {
    ErrorCode::StreamSnapshot.with(why)
}

impl Stream {
    pub(crate) fn begin_backup(
        &mut self,
        request: SnapshotRequest,
        client: ClientInfo,
        cx: &mut Context<'_>,
    ) -> Result<Snapshot, ApiError> {
        let to = &request.deliver_subject;
        let is_own = |subject: &String| Filter::new(subject).is_ok_and(|it| it.matches(to));
        if !Filter::new(to).is_ok_and(|it| it.is_literal())
            || Subject::new(to).is_err()
            || self.config.subjects.iter().any(is_own)
        {
            return Err(ErrorCode::SnapshotDeliverSubjectInvalid.into());
        } else if self.config.storage == StorageKind::Memory {
            return Err(failed("a memory stream has no backup"));
        } else if Arc::strong_count(&self.backups.running) > MAX_BACKUPS {
            return Err(failed(format_args!("the stream has {MAX_BACKUPS} backups under way")));
        }
        let known_lost = request.jsck.then(|| self.store.lost().sequences.clone());
        let (info, with_consumers) = (self.info(cx), !request.no_consumers);
        let mut ready = Vec::new();
        Record::Config(&serde_json::to_vec(&info.config).map_err(failed)?).write(&mut ready);

        let reading = Reading {
            ready,
            next: Sequence(1),
            cut: (!replaces(&self.config)).then(|| self.cut(with_consumers, false)).transpose()?,
            with_consumers,
            allowance: most_read(info.state.bytes),
            known_lost,
            is_done: false,
            _running: Arc::clone(&self.backups.running),
        };
        let mut event = SnapshotCreate::default();
        (event.stream, event.state, event.client) =
            (info.config.name.clone(), info.state.clone(), client.clone());
        api::advise(event, &mut self.out, cx);
        self.backups.begun.push((request, client, reading));
        let mut snapshot = Snapshot::default();
        (snapshot.config, snapshot.state) = (info.config, info.state);
        Ok(snapshot)
    }

    /// The next records of a backup.
    pub(crate) fn read_backup(&mut self, reading: &mut Reading) -> Result<Vec<u8>, ApiError> {
        let mut records = std::mem::take(&mut reading.ready);
        let last = reading.cut.as_ref().map_or(Sequence(u64::MAX), |(last, _)| *last);
        while let Some(seq) =
            self.store.next_matching(&[], reading.next).map_err(failed)?.filter(|&seq| seq <= last)
        {
            if records.len() >= PIECE_BYTES {
                let left = reading.allowance.checked_sub(records.len() as u64);
                reading.allowance = left
                    .ok_or_else(|| failed("the stream changes faster than its backup is read"))?;
                return Ok(records);
            }
            if let Some(it) = self.store.load(seq).map_err(failed)? {
                let before = records.len();
                Record::Message {
                    seq,
                    time: it.time,
                    subject: it.subject,
                    headers: it.headers,
                    payload: it.payload,
                }
                .write(&mut records);
                if records.len() - before > MAX_RECORD {
                    return Err(failed(format_args!("message {seq} is too large for an archive")));
                }
            }
            reading.next = seq.next();
        }
        let (last, rest) =
            reading.cut.take().map_or_else(|| self.cut(reading.with_consumers, true), Ok)?;
        records.extend_from_slice(&rest);
        let lost = self.store.lost();
        // Any read may have found one, and a search passes over it.
        if let Some(known) = &reading.known_lost
            && let Some(seq) = lost.sequences.iter().find(|seq| known.binary_search(seq).is_err())
        {
            return Err(failed(format_args!("message {seq} is damaged")));
        }
        let listed: Vec<_> = lost.sequences.iter().copied().filter(|&seq| seq <= last).collect();
        if !listed.is_empty() {
            Record::Lost(lost.bytes, listed).write(&mut records);
        }

        reading.is_done = true;
        Ok(records)
    }

    /// The last sequence, and the records of all but the messages. `with_removals` says which of those
    /// that have been read are gone.
    fn cut(
        &self,
        with_consumers: bool,
        with_removals: bool,
    ) -> Result<(Sequence, Vec<u8>), ApiError> {
        let (state, mut records) = (self.store.state(), Vec::new());
        if with_removals {
            let before = (state.first > Sequence(1)).then(|| Sequence(1)..=state.first.previous());
            let mut runs = before.into_iter().chain(self.store.deleted()).peekable();
            while runs.peek().is_some() {
                Record::Removed(runs.by_ref().take(RUNS_PER_RECORD).collect()).write(&mut records);
            }
        }
        Record::Last(state.last, state.last_time).write(&mut records);
        let (before, mut largest) = (records.len(), 0);
        self.export(with_consumers, &mut |note| {
            largest = largest.max(note.len());
            Record::Note(note).write(&mut records);
        });
        if largest >= MAX_RECORD || records.len() - before > MAX_STATE {
            return Err(failed(
                "the state of its consumers and message ids is too large for an archive",
            ));
        }
        Ok((state.last, records))
    }
}
