//! A bucket's settings, and the stream that they stand for.

use std::collections::BTreeMap;
use std::time::Duration;

use gnatwire_jetstream_api::{
    Compression, Discard, Republish, StorageKind, StreamConfig, StreamInfo, StreamSource,
};
use jiff::Timestamp;

use crate::Error;

pub(crate) const STREAM_PREFIX: &str = "KV_";
const MAX_NAME_BYTES: usize = 255 - STREAM_PREFIX.len();
const MAX_HISTORY: u64 = 64;

/// A bucket's settings. A limit of `None` is no limit.
///
/// ```
/// let config = gnatwire_kv::Config::new("sessions").ttl(std::time::Duration::from_secs(3600));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Made of `A-Z a-z 0-9 - _`, and unique among the account's buckets.
    pub name: String,
    /// Free text.
    pub description: Option<String>,
    /// How many revisions of a key are kept: 1, the default, to 64.
    pub history: u64,
    /// How long a revision is kept.
    pub ttl: Option<Duration>,
    /// How long the marker is kept that tells watches of an expired key: at least a second. Setting
    /// it also allows single keys to have a lifetime.
    pub marker_ttl: Option<Duration>,
    /// The most bytes in a value and the headers that carry it.
    pub max_value_size: Option<u64>,
    /// The most bytes in the bucket. A write beyond that is refused.
    pub max_bytes: Option<u64>,
    /// Where it is kept.
    pub storage: StorageKind,
    /// How many servers keep a copy.
    pub replicas: usize,
    /// Publishes each change again, for plain subscribers.
    pub republish: Option<Republish>,
    /// Whether its files are compressed.
    pub compression: bool,
    /// The bucket that this one is a copy of, by that bucket's name. Reads are served from the copy,
    /// which may lag, and writes go to the origin.
    pub mirror: Option<StreamSource>,
    /// The buckets whose changes this one takes in beside its own, by their names.
    pub sources: Vec<StreamSource>,
    /// The user's own pairs.
    pub metadata: BTreeMap<String, String>,
}

impl Config {
    /// A bucket on disk that keeps the latest value of each key, for ever.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: None,
            history: 1,
            ttl: None,
            marker_ttl: None,
            max_value_size: None,
            max_bytes: None,
            storage: StorageKind::File,
            replicas: 1,
            republish: None,
            compression: false,
            mirror: None,
            sources: Vec::new(),
            metadata: BTreeMap::new(),
        }
    }

    /// Sets [`description`](field@Self::description).
    #[must_use]
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Sets [`history`](field@Self::history).
    #[must_use]
    pub fn history(self, history: u64) -> Self {
        Self { history, ..self }
    }

    /// Sets [`ttl`](field@Self::ttl).
    #[must_use]
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Sets [`marker_ttl`](field@Self::marker_ttl).
    #[must_use]
    pub fn marker_ttl(self, marker_ttl: Duration) -> Self {
        Self { marker_ttl: Some(marker_ttl), ..self }
    }

    /// Sets [`max_value_size`](field@Self::max_value_size).
    #[must_use]
    pub fn max_value_size(self, max_value_size: u64) -> Self {
        Self { max_value_size: Some(max_value_size), ..self }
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

    /// Sets [`republish`](field@Self::republish).
    #[must_use]
    pub fn republish(self, republish: Republish) -> Self {
        Self { republish: Some(republish), ..self }
    }

    /// Sets [`compression`](field@Self::compression).
    #[must_use]
    pub fn compression(self, compression: bool) -> Self {
        Self { compression, ..self }
    }

    /// Sets [`mirror`](field@Self::mirror).
    #[must_use]
    pub fn mirror(self, origin: StreamSource) -> Self {
        Self { mirror: Some(origin), ..self }
    }

    /// Adds one to the [`sources`](field@Self::sources).
    #[must_use]
    pub fn source(mut self, origin: StreamSource) -> Self {
        self.sources.push(origin);
        self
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
        stream.discard = Discard::New;
        stream.allow_rollup = true;
        stream.allow_direct = true;
        stream.deny_delete = true;
        self.apply_to(stream)
    }

    /// `stream` with these settings, and the rest as they were.
    pub(crate) fn apply_to(self, mut stream: StreamConfig) -> Result<StreamConfig, Error> {
        if !(1..=MAX_HISTORY).contains(&self.history) {
            return Err(Error::InvalidConfig("history must be from 1 to 64"));
        }
        // On the wire, zero means no limit.
        if [self.ttl, self.marker_ttl].contains(&Some(Duration::ZERO)) {
            return Err(Error::InvalidConfig("ttl and marker_ttl must be above zero, or None"));
        }
        if [self.max_value_size, self.max_bytes].contains(&Some(0)) {
            return Err(Error::InvalidConfig(
                "max_value_size and max_bytes must be above zero, or None",
            ));
        }
        if stream.max_age != self.ttl {
            // The server picks a window that fits in the new age.
            stream.duplicate_window = None;
        }
        if stream.mirror.as_ref().is_some_and(|it| it.name != stream.name) && self.mirror.is_none()
        {
            return Err(Error::InvalidConfig("only a mirror of the same name can become a bucket"));
        }
        let keys = format!("$KV.{}.>", self.name);
        stream.mirror = self.mirror.map(|origin| of_stream(origin, None)).transpose()?;
        let sources = self.sources.into_iter().map(|origin| of_stream(origin, Some(&keys)));
        stream.sources = sources.collect::<Result<_, _>>()?;
        if stream.mirror.is_none() && stream.subjects.is_empty() {
            (stream.subjects, stream.mirror_direct) = (vec![keys], false);
        }
        stream.compression = if self.compression { Compression::S2 } else { Compression::None };
        stream.description = self.description;
        stream.max_msgs_per_subject = Some(self.history);
        stream.max_age = self.ttl;
        stream.allow_msg_ttl |= self.marker_ttl.is_some();
        // A mirror gets its origin's markers, and has only to let them expire.
        stream.allow_msg_ttl |= stream.mirror.is_some();
        stream.subject_delete_marker_ttl = self.marker_ttl;
        stream.max_msg_size = self.max_value_size;
        stream.max_bytes = self.max_bytes;
        stream.storage = self.storage;
        stream.num_replicas = self.replicas;
        stream.republish = self.republish;
        stream.metadata = self.metadata;
        Ok(stream)
    }
}

/// A bucket as the origin of a stream, whose own `keys` it is renamed to unless it has transforms.
fn of_stream(mut origin: StreamSource, keys: Option<&str>) -> Result<StreamSource, Error> {
    let bucket = std::mem::take(&mut origin.name);
    origin.name = stream_name(&bucket)?;
    let is_plain = origin.subject_transforms.is_empty() && origin.filter_subject.is_none();
    let theirs = format!("$KV.{bucket}.>");
    Ok(match keys.filter(|&keys| is_plain && keys != theirs) {
        Some(keys) => origin.transform(theirs, keys),
        None => origin,
    })
}

fn of_bucket(mut origin: StreamSource) -> StreamSource {
    origin.name = origin.name.strip_prefix(STREAM_PREFIX).unwrap_or(&origin.name).to_owned();
    origin
}

/// The name of the stream behind `bucket`.
pub(crate) fn stream_name(bucket: &str) -> Result<String, Error> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    if (1..=MAX_NAME_BYTES).contains(&bucket.len()) && bucket.bytes().all(plain) {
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
    /// How many keys have entries. A deleted key counts until its marker goes.
    pub keys: u64,
    /// How many entries it holds, with history and markers.
    pub entries: u64,
    /// Their size, as it counts against [`max_bytes`](field@Config::max_bytes).
    pub bytes: u64,
}

impl Status {
    pub(crate) fn new(bucket: &str, info: StreamInfo) -> Self {
        let StreamInfo { config: mut stream, state, created, .. } = info;
        stream.metadata.retain(|key, _| !key.starts_with("_nats."));
        let config = Config {
            name: bucket.to_owned(),
            description: stream.description,
            history: stream.max_msgs_per_subject.unwrap_or(u64::MAX),
            ttl: stream.max_age,
            marker_ttl: stream.subject_delete_marker_ttl,
            max_value_size: stream.max_msg_size,
            max_bytes: stream.max_bytes,
            storage: stream.storage,
            replicas: stream.num_replicas,
            republish: stream.republish,
            compression: stream.compression == Compression::S2,
            mirror: stream.mirror.map(of_bucket),
            sources: stream.sources.into_iter().map(of_bucket).collect(),
            metadata: stream.metadata,
        };
        Self {
            config,
            created,
            keys: state.num_subjects,
            entries: state.messages,
            bytes: state.bytes,
        }
    }
}
