//! Requests about streams and their messages.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::StreamConfig;
use crate::json::field::{self, is_default};

/// The body of `STREAM.CREATE` and `STREAM.UPDATE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamRequest {
    /// The settings wanted.
    #[serde(flatten)]
    pub config: StreamConfig,
    /// Fail where the server would otherwise change a setting.
    #[serde(skip_serializing_if = "is_default")]
    pub pedantic: bool,
}

/// The body of `STREAM.INFO`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamInfoRequest {
    /// How many subjects to skip.
    #[serde(deserialize_with = "field::count")]
    pub offset: usize,
    /// Lists the deleted sequences.
    #[serde(skip_serializing_if = "is_default")]
    pub deleted_details: bool,
    /// Counts the messages of each subject that matches.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub subjects_filter: Option<String>,
}

/// The body of `STREAM.NAMES` and `STREAM.LIST`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamListRequest {
    /// How many streams to skip.
    #[serde(deserialize_with = "field::count")]
    pub offset: usize,
    /// Lists only the streams whose subjects overlap this filter.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

/// The body of `STREAM.PURGE`. `seq` and `keep` exclude each other.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PurgeRequest {
    /// Removes only messages below this sequence.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// Removes only messages that match.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Leaves this many of the newest.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub keep: Option<u64>,
}

/// The answer to `STREAM.PURGE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Purged {
    /// Whether it was done.
    #[serde(skip_serializing_if = "is_default")]
    pub success: bool,
    /// How many messages were removed.
    pub purged: u64,
}

impl Purged {
    /// A purge that removed `purged` messages.
    pub fn new(purged: u64) -> Self {
        Self { success: true, purged }
    }
}

/// The body of `STREAM.MSG.DELETE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DeleteMessageRequest {
    /// The message.
    pub seq: u64,
    /// Its bytes may stay on disk until their space is reclaimed.
    #[serde(skip_serializing_if = "is_default")]
    pub no_erase: bool,
}

/// The body of `STREAM.MSG.GET` and `DIRECT.GET`. Only the latter gets more than one message.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct GetMessageRequest {
    /// This message, or where a search starts.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The last message that matches.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub last_by_subj: Option<String>,
    /// The first message from `seq` on that matches.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub next_by_subj: Option<String>,
    /// The most messages to send.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub batch: Option<u64>,
    /// The most bytes to send.
    #[serde(with = "field::positive", skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    /// Starts at this time, in place of `seq`.
    #[serde(with = "field::optional_time", skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Timestamp>,
    /// The last message of every subject that matches one of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub multi_last: Vec<String>,
    /// `multi_last` looks no further than this sequence.
    #[serde(with = "field::sequence", skip_serializing_if = "Option::is_none")]
    pub up_to_seq: Option<u64>,
    /// `multi_last` looks no further than this time.
    #[serde(with = "field::optional_time", skip_serializing_if = "Option::is_none")]
    pub up_to_time: Option<Timestamp>,
    /// Sends the payload alone.
    #[serde(skip_serializing_if = "is_default")]
    pub no_hdr: bool,
}

/// The answer to `STREAM.MSG.GET`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MessageResponse {
    /// The message.
    pub message: MessageRecord,
}

/// A message of a stream.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MessageRecord {
    /// The subject that it is stored under.
    pub subject: String,
    /// Its sequence.
    pub seq: u64,
    /// Its header block, as on the wire.
    #[serde(rename = "hdrs", with = "field::bytes", skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<u8>,
    /// Its payload.
    #[serde(with = "field::bytes", skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<u8>,
    /// When it was stored.
    #[serde(with = "field::time")]
    pub time: Timestamp,
}
