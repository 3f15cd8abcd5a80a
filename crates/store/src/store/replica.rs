//! Taking in the batches of another replica, and telling how far this one is.

use bytes::Bytes;

use super::Store;
use super::recovery::batches::{self, Suspects};
use crate::files::reserve::Need;
use crate::format::batch::{self, Header};
use crate::format::control::Control;
use crate::format::fields::Fields;
use crate::format::{checksum, message};
use crate::{Replay, Sequence, StoreError};

/// One entry of a log, as replicas exchange it. Only a log of the same id accepts it.
///
/// ```
/// # use std::sync::Arc;
/// # use gnatwire_store::{Folder, FolderOptions, LogId, MemoryDisk, Sequence, Time};
/// # let open = || Folder::open(Arc::new(MemoryDisk::new()), "/a".as_ref(), FolderOptions::default());
/// # let (here, there) = (open()?, open()?);
/// let (mut leader, _) = here.open_replica(LogId(1), None, &mut ())?;
/// let (mut follower, _) = there.open_replica(LogId(1), None, &mut ())?;
/// leader.set_term(1);
/// leader.append(Time(1), b"greetings", b"", b"hello")?;
/// let write = leader.seal(true).ok_or("nothing to write")?;
/// for batch in write.batches() {
///     follower.append_batch(&batch, &mut ())?;
/// }
/// leader.finish_write(write.run())?;
/// assert_eq!(follower.digest()?, leader.digest()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Batch {
    /// Its position: from 1, without gaps.
    pub index: u64,
    /// The term of the leader that made it.
    pub term: u64,
    /// Its messages and control records, with their checksums; nothing if it has none.
    pub bytes: Bytes,
}

impl Batch {
    /// The [membership](Store::set_membership) that it sets, if any.
    pub fn membership(&self) -> Option<&[u8]> {
        let mut fields = Fields(&self.bytes);
        let header = Header::decode_portable(&mut fields)?;
        fields.take(header.messages_len as usize)?;
        Control::decode_all(fields.0)?.into_iter().rev().find_map(|control| match control {
            Control::Members(members) => Some(members),
            _ => None,
        })
    }
}

/// A store's messages in a few numbers, which are equal on replicas that have the same last batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Digest {
    /// The last batch.
    pub batch: u64,
    /// The last sequence.
    pub last: Sequence,
    /// How many messages there are.
    pub messages: u64,
    /// A hash of each message's sequence, time, subject, headers and payload, and of the figures of
    /// [`Store::state`]. It is not meant to withstand forgery.
    pub sum: u64,
}

#[doc(hidden)]
impl Store {
    /// Ends the open batch, if it holds anything. The next [`seal`](Self::seal) writes it.
    pub fn end_batch(&mut self) {
        self.close_batch();
    }

    /// The last batch that has been ended or appended, written or not.
    pub fn last_batch(&self) -> u64 {
        self.journal.closed
    }

    /// The last batch that is durable.
    pub fn synced_batch(&self) -> u64 {
        self.journal.synced
    }

    /// The last batch that is known to be [committed](Self::set_committed).
    pub fn committed(&self) -> u64 {
        self.journal.committed
    }

    /// The batch that the durable checkpoint is as of. It and those before it cannot be discarded.
    pub fn checkpoint_index(&self) -> u64 {
        self.checkpoints.index
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = (&Vec<u8>, &Vec<u8>)> {
        self.checkpoints.blobs.iter()
    }

    /// Records in the open batch who the log's replicas are, in any encoding.
    pub fn set_membership(&mut self, members: &[u8]) {
        self.record(Control::Members(members));
        self.history.set_members(self.open_index(), members);
    }

    /// The membership as of the checkpoint and every later one, each after the index of its batch.
    pub fn memberships(&self) -> &[(u64, Vec<u8>)] {
        &self.history.members
    }

    /// Verifies the batch that follows [the last](Self::last_batch), applies it, gives `replay` its
    /// notes, and queues it: the next [`seal`](Self::seal) writes all that are queued.
    ///
    /// After [`StoreError::BadBatch`] or an error that [is transient](StoreError::is_transient),
    /// nothing has changed. Any other stops the store.
    pub fn append_batch(
        &mut self,
        batch: &Batch,
        replay: &mut dyn Replay,
    ) -> Result<(), StoreError> {
        self.check_running()?;
        let refuse = |why| Err(StoreError::BadBatch(why));
        let Some(salt) = self.files.as_ref().map(|files| files.salt) else {
            return refuse("this store keeps no batches");
        };
        if self.open_batch_len() > 0 {
            return refuse("a batch of this replica's own is open");
        }
        if batch.index != self.open_index() || batch.term < self.history.last_term().max(1) {
            return refuse("the batch does not follow the last");
        }
        let (mut body, next) = (Fields(&batch.bytes), self.last + 1);
        let header = match batch.bytes.is_empty() {
            true => Some(empty_header(batch, next)),
            false => Header::decode_portable(&mut body),
        };
        let verified = header
            .filter(|it| (it.index, it.term, it.sequences.start) == (batch.index, batch.term, next))
            .and_then(|header| batches::Batch::verify(header, body.0, self.last_time, salt));
        let Some(verified) = verified else {
            return refuse("the batch is malformed, or is of another log");
        };
        let (messages, controls) = body.0.split_at(verified.header.messages_len as usize);
        if !messages.is_empty() {
            self.check_room((messages.len() + 2 * controls.len()).min(message::MAX_LEN))?;
        }
        self.drop_staging();

        let need = verified.controls().iter().map(|control| control.need()).max();
        self.journal.need = need.unwrap_or(Need::Freeing);
        self.journal.term = batch.term;
        if verified.controls().iter().any(|control| matches!(control, Control::Purge { .. })) {
            self.upkeep.after_purge();
        }
        let offset = self.begin_copy(messages, controls.len());
        if let Err(error) = self.replay_batch(&verified, offset, replay, &mut Suspects::default()) {
            self.stopped = true;
            return Err(match error {
                StoreError::AwaitsRepair(_) => self.condemn("a batch needs a damaged index page"),
                error if error.is_transient() => std::io::Error::other(error).into(),
                error => error,
            });
        }
        self.close_with(controls);
        Ok(())
    }

    /// Reads every message, and sums them up.
    pub fn digest(&mut self) -> Result<Digest, StoreError> {
        let mix = |sum: u64, value: u64| {
            (sum ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        let (mut sum, mut from) = (0, 0);
        while let Some(seq) = self.live.next(from) {
            if let Some(it) = self.load(Sequence(seq))? {
                let parts = [it.subject, it.headers, it.payload];
                let parts = parts.map(|part| (part.len() as u64) << 32 | u64::from(checksum(part)));
                sum = parts.into_iter().chain([seq, it.time.0]).fold(sum, mix);
            }
            from = seq + 1;
        }
        self.refresh_first_time();
        let state = self.state();
        let figures = [state.bytes, state.subjects, state.first_time.0, state.last_time.0];
        let sum = figures.into_iter().fold(sum, mix);
        Ok(Digest { batch: self.journal.closed, last: state.last, messages: state.messages, sum })
    }
}

fn empty_header(batch: &Batch, next: u64) -> Header {
    Header {
        kind: batch::RECORDS,
        index: batch.index,
        term: batch.term,
        synced: 0,
        sequences: next..next,
        messages_len: 0,
        controls_len: 0,
        controls_sum: checksum(&[]),
    }
}
