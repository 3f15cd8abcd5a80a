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

/// Writes one stream's answers to publishes, the successful ones without allocating.
///
/// ```
/// let mut out = Vec::new();
/// gnatwire_jetstream_api::PubAckWriter::new("ORDERS").stored(7, &mut out);
/// assert_eq!(out, br#"{"stream":"ORDERS","seq":7}"#);
/// ```
#[derive(Debug, Clone)]
pub struct PubAckWriter {
    /// `"stream":"NAME","seq":`
    fields: Vec<u8>,
}

impl PubAckWriter {
    /// A writer for the stream called `stream`.
    pub fn new(stream: &str) -> Self {
        let mut fields = br#""stream":"#.to_vec();
        append(&mut fields, &stream);
        fields.extend_from_slice(br#","seq":"#);
        Self { fields }
    }

    /// Appends the answer for a message stored at `seq`.
    #[inline]
    pub fn stored(&self, seq: u64, out: &mut Vec<u8>) {
        self.open(seq, out);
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
