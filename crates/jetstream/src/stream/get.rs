//! Finding the one message that a get asks for.

use gnatwire_jetstream_api::{ApiError, ErrorCode, GetMessageRequest, MessageRecord};
use gnatwire_store::{Sequence, StoreError};
use gnatwire_subject::{Filter, Subject};

use super::{Stream, time_of, timestamp};

/// Whether a request names no message at all.
pub(super) fn is_empty(request: &GetMessageRequest) -> bool {
    request.seq.is_none()
        && request.start_time.is_none()
        && request.last_by_subj.is_none()
        && request.next_by_subj.is_none()
        && request.multi_last.is_empty()
}

/// Whether a request has fields that cannot be used together.
pub(super) fn is_contradictory(request: &GetMessageRequest) -> bool {
    let (by_seq, by_time) = (request.seq.is_some(), request.start_time.is_some());
    let (next, several) = (request.next_by_subj.is_some(), !request.multi_last.is_empty());
    (by_seq && by_time)
        || (next && several)
        || (request.up_to_seq.is_some() && request.up_to_time.is_some())
        || (request.last_by_subj.is_some()
            && (by_seq || by_time || next || several || request.batch.is_some()))
}

/// The filters of a request's `next_by_subj`; `None` if that can match nothing.
pub(super) fn filters_of(request: &GetMessageRequest) -> Option<Option<Filter>> {
    request.next_by_subj.as_deref().map(Filter::new).transpose().ok()
}

impl Stream {
    /// The newest message that `filter` matches.
    pub(super) fn last_matching(&mut self, filter: &[u8]) -> Result<Option<Sequence>, StoreError> {
        let wildcard =
            (!Subject::is_valid(filter)).then(|| Filter::new(str::from_utf8(filter).ok()?).ok());
        match wildcard.flatten() {
            Some(filter) => self.store.previous_matching(&[filter], self.store.state().last),
            None => Ok(self.store.subject(filter)?.map(|state| state.last)),
        }
    }

    /// Where a request starts to look.
    pub(super) fn start_of(&mut self, request: &GetMessageRequest) -> Result<Sequence, StoreError> {
        match request.start_time {
            Some(time) => self.store.first_at_or_after(time_of(time)),
            None => Ok(Sequence(request.seq.unwrap_or(1))),
        }
    }

    pub(super) fn find(
        &mut self,
        request: &GetMessageRequest,
    ) -> Result<Option<Sequence>, StoreError> {
        if let Some(filter) = &request.last_by_subj {
            return self.last_matching(filter.as_bytes());
        }
        let start = self.start_of(request)?;
        match filters_of(request) {
            Some(Some(filter)) => self.store.next_matching(&[filter], start),
            Some(None) => Ok(Some(start)),
            None => Ok(None),
        }
    }

    pub(crate) fn get_message(
        &mut self,
        request: &GetMessageRequest,
    ) -> Result<MessageRecord, ApiError> {
        let several = request.batch.is_some()
            || request.max_bytes.is_some()
            || !request.multi_last.is_empty();
        if several || is_empty(request) || is_contradictory(request) {
            return Err(ErrorCode::BadRequest.into());
        }
        let failed = |error: StoreError| ErrorCode::StreamGeneral.with(error);
        let seq = self.find(request).map_err(failed)?.ok_or(ErrorCode::NoMessageFound)?;
        let stored = match self.store.load(seq) {
            Ok(stored) => stored.ok_or(ErrorCode::NoMessageFound)?,
            Err(error) => {
                self.postpone(&error);
                return Err(failed(error));
            }
        };
        let mut message = MessageRecord::default();
        message.subject = String::from_utf8_lossy(stored.subject).into_owned();
        (message.seq, message.time) = (seq.0, timestamp(stored.time));
        message.data = stored.payload.to_vec();
        if !request.no_hdr {
            message.headers = stored.headers.to_vec();
        }
        Ok(message)
    }
}
