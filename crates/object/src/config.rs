//! A bucket's settings, and the stream that they stand for.

use std::collections::BTreeMap;
use std::time::Duration;

use gnatwire_jetstream_api::{Discard, StorageKind, StreamConfig, StreamInfo};
use jiff::Timestamp;

use crate::Error;
use crate::id::is_plain_token;

pub(crate) const STREAM_PREFIX: &str = "OBJ_";

/// A bucket's settings. A limit of `None` is no limit.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Made of `A-Z a-z 0-9 - _`, and unique among the account's buckets.
    pub name: String,
    /// Free text.
    pub description: Option<String>,
    /// How long an object is kept.
    pub ttl: Option<Duration>,
    /// The most bytes in the bucket. To replace an object takes room for both the old and the new.
    pub max_bytes: Option<u64>,
    /// Where it is kept.
    pub storage: StorageKind,
    /// How many servers keep a copy.
    pub replicas: usize,
    /// The user's own pairs.
    pub metadata: BTreeMap<String, String>,
}

impl Config {
    /// A bucket on disk, without limits.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: None,
            ttl: None,
            max_bytes: None,
            storage: StorageKind::File,
            replicas: 1,
            metadata: BTreeMap::new(),
        }
    }

    /// Sets [`description`](field@Self::description).
    #[must_use]
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Sets [`ttl`](field@Self::ttl).
    #[must_use]
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Sets [`max_bytes`](field@Self::max_bytes).
    #[must_use]
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes: Some(max_bytes), ..self }
    }

    /// Sets [`storage`](field@Self::storage).
    #[must_use]
    pub fn storage(self, storage: StorageKind) -> Self {
        Self { storage, ..self }
    }

    /// Sets [`replicas`](field@Self::replicas).
    #[must_use]
    pub fn replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    /// Adds a pair to [`metadata`](field@Self::metadata).
    #[must_use]
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// The stream of a new bucket.
    pub(crate) fn new_stream(self) -> Result<StreamConfig, Error> {
        let mut stream = StreamConfig::new(stream_name(&self.name)?);
        stream.subjects = vec![format!("$O.{}.C.>", self.name), format!("$O.{}.M.>", self.name)];
        stream.discard = Discard::New;
        stream.allow_rollup = true;
        stream.allow_direct = true;
        self.apply_to(stream)
    }

    /// `stream` with these settings, and the rest as they were.
    pub(crate) fn apply_to(self, mut stream: StreamConfig) -> Result<StreamConfig, Error> {
        // On the wire, zero means no limit.
        if self.ttl == Some(Duration::ZERO) || self.max_bytes == Some(0) {
            return Err(Error::Invalid("ttl and max_bytes must be above zero, or None"));
        }
        if stream.max_age != self.ttl {
            // The server picks a window that fits in the new age.
            stream.duplicate_window = None;
        }
        stream.description = self.description;
        stream.max_age = self.ttl;
        stream.max_bytes = self.max_bytes;
        stream.storage = self.storage;
        stream.num_replicas = self.replicas;
        stream.metadata = self.metadata;
        Ok(stream)
    }
}

/// The name of the stream behind `bucket`.
pub(crate) fn stream_name(bucket: &str) -> Result<String, Error> {
    if is_plain_token(bucket, 255 - STREAM_PREFIX.len()) {
        Ok(format!("{STREAM_PREFIX}{bucket}"))
    } else {
        Err(Error::InvalidBucketName(bucket.to_owned()))
    }
}

/// A bucket's settings and size.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Its settings.
    pub config: Config,
    /// When it was created.
    pub created: Timestamp,
    /// Whether it has been made read-only.
    pub sealed: bool,
    /// The size of its chunks and records, as it counts against [`max_bytes`](field@Config::max_bytes).
    pub bytes: u64,
}

impl Status {
    pub(crate) fn new(bucket: &str, info: StreamInfo) -> Self {
        let StreamInfo { config: mut stream, state, created, .. } = info;
        stream.metadata.retain(|key, _| !key.starts_with("_nats."));
        let config = Config {
            name: bucket.to_owned(),
            description: stream.description,
            ttl: stream.max_age,
            max_bytes: stream.max_bytes,
            storage: stream.storage,
            replicas: stream.num_replicas,
            metadata: stream.metadata,
        };
        Self { config, created, sealed: stream.sealed, bytes: state.bytes }
    }
}
