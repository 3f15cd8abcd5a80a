//! Reading one message of a stream, without a consumer.

use gnatwire_core::{Bytes, Headers, Subject, ToFilter};
use jiff::Timestamp;

use super::context::json;
use super::{Error, Stream};
use crate::{ErrorCode, GetMessageRequest, MessageResponse, Status, header};

/// A longer subject goes in a direct get's body, where `max_control_line` does not apply.
const MAX_APPENDED_BYTES: usize = 512;

/// A message as its stream holds it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredMessage {
    /// The subject that it is stored under.
    pub subject: Subject,
    /// Its place in the stream.
    pub sequence: u64,
    /// When it was stored.
    pub time: Timestamp,
    /// Its own headers, without those that a direct get adds.
    pub headers: Headers,
    /// Its body.
    pub payload: Bytes,
}

impl Stream {
    /// The message at `sequence`, if the stream has it.
    pub async fn get_message(&self, sequence: u64) -> Result<Option<StoredMessage>, Error> {
        if sequence == 0 {
            return Ok(None);
        }
        self.get(GetMessageRequest { seq: Some(sequence), ..Default::default() }).await
    }

    /// The newest message that matches `filter`. As with the other gets, a stream with
    /// `allow_direct` answers without JSON or base64.
    ///
    /// ```
    /// # use gnatwire_jetstream_api::StreamConfig;
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
    /// # fn main() { with_jetstream!(jetstream, {
    /// let config = StreamConfig::new("PRICES").subjects(["price.*"]).allow_direct(true);
    /// let prices = jetstream.create_stream(config).await?;
    /// jetstream.publish("price.tea", "3.50").await?.await?;
    /// assert_eq!(prices.get_last_message("price.tea").await?.unwrap().payload, "3.50");
    /// assert_eq!(prices.get_last_message("price.milk").await?, None);
    /// # }) }
    /// ```
    pub async fn get_last_message(
        &self,
        filter: impl ToFilter,
    ) -> Result<Option<StoredMessage>, Error> {
        let last_by_subj = Some(filter.to_filter()?.to_string());
        self.get(GetMessageRequest { last_by_subj, ..Default::default() }).await
    }

    /// The first message at or after `sequence` that matches `filter`.
    pub async fn get_next_message(
        &self,
        filter: impl ToFilter,
        sequence: u64,
    ) -> Result<Option<StoredMessage>, Error> {
        let (seq, next_by_subj) = (Some(sequence.max(1)), Some(filter.to_filter()?.to_string()));
        self.get(GetMessageRequest { seq, next_by_subj, ..Default::default() }).await
    }

    async fn get(&self, request: GetMessageRequest) -> Result<Option<StoredMessage>, Error> {
        if self.cached_info().config.allow_direct {
            match self.get_direct(&request).await {
                // The stream has changed or gone since, and the API says which.
                Err(Error::Unavailable) => {}
                outcome => return outcome,
            }
        }
        match self.context().request(self.operation("STREAM.MSG.GET"), &request).await {
            Ok(MessageResponse { message }) => Ok(Some(StoredMessage {
                subject: Subject::from_wire(message.subject.as_bytes()),
                sequence: message.seq,
                time: message.time,
                headers: Headers::from_wire(message.headers.into()),
                payload: message.data.into(),
            })),
            Err(error) if error.code() == Some(ErrorCode::NoMessageFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn get_direct(
        &self,
        request: &GetMessageRequest,
    ) -> Result<Option<StoredMessage>, Error> {
        let (operation, body) = match request.last_by_subj.as_deref() {
            Some(subject) if subject.len() <= MAX_APPENDED_BYTES && Subject::is_valid(subject) => {
                (format!("DIRECT.GET.{}.{subject}", self.name()), Vec::new())
            }
            _ => (self.operation("DIRECT.GET"), json(request)),
        };
        let answer = self.context().exchange(&operation, body).await?;
        // A stored message may have a status line of its own, so look for a message first.
        match (read_direct(answer.headers.as_wire(), answer.payload), answer.headers.status()) {
            (Some(message), _) => Ok(Some(message)),
            (None, Some(code)) if code == Status::MESSAGE_NOT_FOUND.code => Ok(None),
            (None, Some(_)) => Err(Error::status(&answer.headers)),
            (None, None) => Err(Error::BadAnswer("a direct get without its headers")),
        }
    }
}

/// The server's headers come last, from `Nats-Stream` on. A message that was republished has the
/// same names among its own.
fn read_direct(block: &[u8], payload: Bytes) -> Option<StoredMessage> {
    const FIRST_ADDED: &[u8] = b"\r\nNats-Stream:";
    let start = block.windows(FIRST_ADDED.len()).rposition(|bytes| bytes == FIRST_ADDED)?;
    let (own, added) = block.split_at(start);
    let value = |name: &str| {
        let mut lines = added.split(|&byte| byte == b'\n');
        let value = lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":"));
        value.map(<[u8]>::trim_ascii)
    };
    Some(StoredMessage {
        subject: Subject::from_wire(value(header::SUBJECT)?),
        sequence: str::from_utf8(value(header::SEQUENCE)?).ok()?.parse().ok()?,
        time: str::from_utf8(value(header::TIME_STAMP)?).ok()?.parse().ok()?,
        headers: match own {
            b"NATS/1.0" => Headers::new(),
            own => Headers::from_wire([own, b"\r\n\r\n"].concat().into()),
        },
        payload,
    })
}
