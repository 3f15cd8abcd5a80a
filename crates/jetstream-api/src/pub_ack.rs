//! The answer to a publish.

use serde::{Deserialize, Serialize};

use crate::ApiError;
use crate::json::field::{self, is_default};
use crate::json::write::append;

/// Says that a stream has stored a message.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PubAck {
    /// The stream.
    pub stream: String,
    /// The message's sequence.
    pub seq: u64,
    /// The JetStream domain.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// The message's id was known, and `seq` is that of the earlier message.
    #[serde(skip_serializing_if = "is_default")]
    pub duplicate: bool,
    /// A counter's new value.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub val: Option<String>,
    /// The batch that this ends.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub batch: Option<String>,
    /// How many messages the batch had.
    #[serde(skip_serializing_if = "is_default")]
    pub count: u64,
}

/// What a stream says while a fast batch goes on. The batch ends with a [`PubAck`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum BatchFlow {
    /// The messages up to a place in the batch have been dealt with, and committed.
    Ack {
        /// That place.
        seq: u64,
        /// After how many more messages the next of these comes.
        msgs: u16,
    },
    /// Some messages never came.
    Gap {
        /// The first of them.
        last_seq: u64,
        /// The one after the last of them.
        seq: u64,
    },
    /// A message was refused.
    Err {
        /// Its place in the batch.
        seq: u64,
        /// Why.
        error: ApiError,
    },
}

/// Writes one stream's answers to publishes, the successful ones without allocating.
///
/// ```
/// let mut out = Vec::new();
/// gnatwire_jetstream_api::PubAckWriter::new("ORDERS").stored(7, &mut out);
/// assert_eq!(out, br#"{"stream":"ORDERS","seq":7}"#);
/// ```
#[derive(Debug, Clone)]
pub struct PubAckWriter {
    /// `"stream":"NAME","seq":`, with any domain between the two.
    fields: Vec<u8>,
}

impl PubAckWriter {
    /// A writer for the stream called `stream`.
    pub fn new(stream: &str) -> Self {
        Self::in_domain(stream, None)
    }

    /// The same, for a server that may have a JetStream domain.
    pub fn in_domain(stream: &str, domain: Option<&str>) -> Self {
        let mut fields = br#""stream":"#.to_vec();
        append(&mut fields, &stream);
        if let Some(domain) = domain {
            fields.extend_from_slice(br#","domain":"#);
            append(&mut fields, &domain);
        }
        fields.extend_from_slice(br#","seq":"#);
        Self { fields }
    }

    /// Appends the answer for a message stored at `seq`.
    #[inline]
    pub fn stored(&self, seq: u64, out: &mut Vec<u8>) {
        self.open(seq, out);
        out.push(b'}');
    }

    /// Appends the answer that tells a counter's new `value`, or ends a `batch` of so many messages.
    pub fn stored_with(
        &self,
        seq: u64,
        value: Option<&str>,
        batch: Option<(&str, u64)>,
        out: &mut Vec<u8>,
    ) {
        self.open(seq, out);
        if let Some(value) = value {
            out.extend_from_slice(br#","val":"#);
            append(out, &value);
        }
        if let Some((id, count)) = batch {
            out.extend_from_slice(br#","batch":"#);
            append(out, &id);
            out.extend_from_slice(br#","count":"#);
            append(out, &count);
        }
        out.push(b'}');
    }

    /// Appends the answer for a repeat of the message at `seq`.
    pub fn duplicate(&self, seq: u64, out: &mut Vec<u8>) {
        self.open(seq, out);
        out.extend_from_slice(br#","duplicate": true}"#);
    }

    /// Appends the answer for a message that was not stored.
    pub fn refused(&self, error: &ApiError, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"error":"#);
        append(out, error);
        out.push(b',');
        out.extend_from_slice(&self.fields);
        out.extend_from_slice(b"0}");
    }

    #[inline]
    fn open(&self, seq: u64, out: &mut Vec<u8>) {
        out.push(b'{');
        out.extend_from_slice(&self.fields);
        out.extend_from_slice(itoa::Buffer::new().format(seq).as_bytes());
    }
}
