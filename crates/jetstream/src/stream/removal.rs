//! Removals that a client asks for: purges, rollups, and deleting one message.

use gnatwire_jetstream_api::{
    ApiError, DeleteMessageRequest, ErrorCode, PurgeRequest, StorageKind,
};
use gnatwire_store::{Sequence, StoreError};
use gnatwire_subject::Filter;

use super::publish::Rollup;
use super::{Context, Stream};

impl Stream {
    /// Returns how many messages went.
    pub(crate) fn purge(
        &mut self,
        request: &PurgeRequest,
        cx: &mut Context<'_>,
    ) -> Result<u64, ApiError> {
        // A purge can skip sequences, and must leave plenty.
        if request.seq.is_some_and(|seq| request.keep.is_some() || seq > u64::MAX / 2) {
            return Err(ErrorCode::BadRequest.into());
        } else if self.config.sealed {
            return Err(ErrorCode::StreamSealed.into());
        } else if self.config.deny_purge {
            return Err(ErrorCode::StreamPurgeFailed.with("stream purge not permitted"));
        }
        // What is no filter matches nothing.
        let filter = request.filter.as_deref().filter(|&filter| filter != ">").map(Filter::new);
        let Ok(filter) = filter.transpose() else { return Ok(0) };
        let failed = |error| ErrorCode::StreamPurgeFailed.with(error);

        let end = self.store.state().last.next();
        let below = match (request.seq, request.keep) {
            (Some(seq), _) => Sequence(seq),
            (None, Some(keep)) => self.start_of_newest(filter.as_slice(), keep).map_err(failed)?,
            (None, None) => end,
        };
        let purged = self.purge_below(filter.as_ref(), below.min(end), cx).map_err(failed)?;
        if filter.is_none() && below > end {
            self.store.skip_to(below);
            self.out.visible_change();
            self.with_consumers(cx, |consumers, turn| consumers.purged(None, turn));
        }
        Ok(purged)
    }

    /// The oldest of the newest `count` messages that match; 0 if there are not that many.
    fn start_of_newest(&mut self, filters: &[Filter], count: u64) -> Result<Sequence, StoreError> {
        let mut start = self.store.state().last.next();
        if filters.is_empty() {
            // All messages are counted without reading any.
            let (mut low, mut high) = (0, start.0);
            while low < high {
                let middle = high - (high - low) / 2;
                match self.store.count_matching(&[], Sequence(middle))? >= count {
                    true => low = middle,
                    false => high = middle - 1,
                }
            }
            return Ok(Sequence(low));
        }
        for _ in 0..count {
            match self.store.previous_matching(filters, start.previous())? {
                Some(seq) => start = seq,
                None => return Ok(Sequence(0)),
            }
        }
        Ok(start)
    }

    fn purge_below(
        &mut self,
        filter: Option<&Filter>,
        below: Sequence,
        cx: &mut Context<'_>,
    ) -> Result<u64, StoreError> {
        // One that fails may have gone part of the way.
        let (before, purged) = (self.store.state().messages, self.store.purge(filter, below));
        if self.store.state().messages < before {
            self.out.visible_change();
            self.with_consumers(cx, |consumers, turn| consumers.purged(filter, turn));
        }
        purged
    }

    /// Removes what the message at `seq` replaces.
    pub(super) fn roll_up(
        &mut self,
        rollup: Rollup,
        subject: &[u8],
        seq: Sequence,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        match rollup {
            Rollup::All => return self.purge_below(None, seq, cx).map(drop),
            Rollup::Message(replaced) => return self.remove(replaced, false, cx).map(drop),
            Rollup::Subject => {}
        }
        // Wildcards in the subject count, as in nats-server: clients purge many keys that way.
        let filter = str::from_utf8(subject).ok().and_then(|subject| Filter::new(subject).ok());
        match filter {
            Some(filter) => self.purge_below(Some(&filter), seq, cx).map(drop),
            None => self.trim_subject(subject, self.store.contains(seq).into(), cx),
        }
    }

    pub(crate) fn delete_message(
        &mut self,
        request: &DeleteMessageRequest,
        cx: &mut Context<'_>,
    ) -> Result<(), ApiError> {
        let failed = |why: &dyn std::fmt::Display| ErrorCode::StreamMsgDeleteFailed.with(why);
        if self.config.sealed {
            return Err(ErrorCode::StreamSealed.into());
        } else if self.config.deny_delete {
            return Err(failed(&"message delete not permitted"));
        }
        let (seq, state) = (Sequence(request.seq), self.store.state());
        let on_file = self.config.storage == StorageKind::File;
        match self.remove(seq, !request.no_erase, cx).map_err(|error| failed(&error))? {
            true => Ok(()),
            false if on_file && seq > state.last => Err(failed(&"stream store EOF")),
            false if on_file && seq < state.first => Err(failed(&"no message found")),
            false => Err(ErrorCode::SequenceNotFound.with(seq)),
        }
    }
}
