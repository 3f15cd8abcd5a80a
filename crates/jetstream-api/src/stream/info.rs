//! What a stream says about itself.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::json::field::{self, is_default};
use crate::{ApiError, ClusterInfo, ExternalStream, Page, StreamConfig, SubjectTransform};

/// A stream's settings and contents.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamInfo {
    /// Its settings, with defaults filled in.
    pub config: StreamConfig,
    /// When it was created.
    #[serde(with = "field::time")]
    pub created: Timestamp,
    /// What it holds.
    pub state: StreamState,
    /// The JetStream domain.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// Who leads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterInfo>,
    /// How its copying goes, if it is a mirror.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<SourceInfo>,
    /// The same for each of its sources.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<SourceInfo>,
    /// When this was gathered.
    #[serde(with = "field::time")]
    pub ts: Timestamp,
}

/// How the copying from another stream goes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SourceInfo {
    /// That stream.
    pub name: String,
    /// How it is reached, if it is in another account or domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external: Option<ExternalStream>,
    /// How many messages were still to be copied when it was last heard from.
    pub lag: u64,
    /// How long ago that was. `None` if it has not been heard.
    #[serde(with = "since")]
    pub active: Option<Duration>,
    /// Why nothing is being copied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<ApiError>,
    /// As in the config.
    #[serde(with = "field::text", skip_serializing_if = "Option::is_none")]
    pub filter_subject: Option<String>,
    /// As in the config.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subject_transforms: Vec<SubjectTransform>,
}

/// Nanoseconds, or -1 for never.
mod since {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Duration;

    pub(super) fn serialize<S: Serializer>(
        it: &Option<Duration>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.serialize_i64(it.map_or(-1, |it| it.as_nanos().try_into().unwrap_or(i64::MAX)))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Option<Duration>, D::Error> {
        Ok(u64::try_from(i64::deserialize(from)?).ok().map(Duration::from_nanos))
    }
}

/// What a stream holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamState {
    /// How many messages.
    pub messages: u64,
    /// Their subjects, headers and payloads, and a fixed overhead for each.
    pub bytes: u64,
    /// The oldest message. One past `last_seq` once the stream has been emptied.
    pub first_seq: u64,
    /// When the oldest message was stored.
    #[serde(with = "field::time_or_zero")]
    pub first_ts: Option<Timestamp>,
    /// The last sequence given out.
    pub last_seq: u64,
    /// When it was given out.
    #[serde(with = "field::time_or_zero")]
    pub last_ts: Option<Timestamp>,
    /// How many subjects have messages.
    #[serde(skip_serializing_if = "is_default")]
    pub num_subjects: u64,
    /// Messages by subject, if asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub subjects: BTreeMap<String, u64>,
    /// How many sequences between first and last have no message.
    #[serde(skip_serializing_if = "is_default")]
    pub num_deleted: u64,
    /// Those sequences, if asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deleted: Vec<u64>,
    /// Messages that were found damaged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<LostData>,
    /// How many consumers it has.
    #[serde(deserialize_with = "field::count")]
    pub consumer_count: usize,
}

/// Messages that were found damaged.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LostData {
    /// Their sequences.
    #[serde(with = "field::null_if_empty")]
    pub msgs: Vec<u64>,
    /// Their total size.
    pub bytes: u64,
}

/// The answer to `STREAM.CREATE`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamCreated {
    /// The stream.
    #[serde(flatten)]
    pub info: StreamInfo,
    /// Set on success, even if an identical stream was there already.
    #[serde(skip_serializing_if = "is_default")]
    pub did_create: bool,
}

/// The answer to `STREAM.INFO`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamInfoPage {
    /// Which part of the subjects is listed. All zero if none were asked for.
    #[serde(flatten)]
    pub page: Page,
    /// The stream.
    #[serde(flatten)]
    pub info: StreamInfo,
}

/// The answer to `STREAM.NAMES`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamNames {
    /// Which part this is.
    #[serde(flatten)]
    pub page: Page,
    /// The names, sorted.
    #[serde(with = "field::null_if_empty")]
    pub streams: Vec<String>,
}

/// The answer to `STREAM.LIST`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct StreamList {
    /// Which part this is.
    #[serde(flatten)]
    pub page: Page,
    /// The streams, sorted by name.
    #[serde(deserialize_with = "field::null_if_empty::deserialize")]
    pub streams: Vec<StreamInfo>,
    /// The streams that did not answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// Why each stopped stream has stopped.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub offline: BTreeMap<String, String>,
}
