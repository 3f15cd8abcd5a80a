//! The handle on a bucket, and reading single keys.

use std::fmt;
use std::sync::Arc;

use gnatwire_core::{Bytes, Subject};
use gnatwire_jetstream_api::client::{self, Context, StoredMessage, Stream};

use crate::config::STREAM_PREFIX;
use crate::manage::about;
use crate::{Entry, Error, Key, Operation, Revision, Status, ToKey};

/// A key-value bucket. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Bucket(Arc<Inner>);

struct Inner {
    stream: Stream,
    name: String,
    /// What comes before a key in its subject.
    prefix: String,
}

impl Bucket {
    pub(crate) fn new(name: &str, stream: Stream) -> Result<Self, Error> {
        if stream.cached_info().config.max_msgs_per_subject.is_none() {
            return Err(Error::NotABucket(stream.name().to_owned()));
        }
        // A mirror keeps its origin's subjects.
        let mirror = stream.cached_info().config.mirror.as_ref();
        let origin = mirror.and_then(|origin| origin.name.strip_prefix(STREAM_PREFIX));
        let prefix = format!("$KV.{}.", origin.unwrap_or(name));
        Ok(Self(Arc::new(Inner { stream, name: name.into(), prefix })))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The stream that holds it.
    pub fn stream(&self) -> &Stream {
        &self.0.stream
    }

    /// Its settings and size, as they are now.
    pub async fn status(&self) -> Result<Status, Error> {
        Ok(Status::new(self.name(), self.stream().info().await.map_err(about(self.name()))?))
    }

    /// The value of `key`, unless it never had one, was deleted or has expired.
    pub async fn get(&self, key: impl ToKey) -> Result<Option<Bytes>, Error> {
        let entry = self.entry(key).await?;
        Ok(entry.filter(|entry| entry.operation == Operation::Put).map(|entry| entry.value))
    }

    /// The latest change to `key`, which may be a delete.
    pub async fn entry(&self, key: impl ToKey) -> Result<Option<Entry>, Error> {
        let key = key.to_key()?;
        let message = self.stream().get_last_message(&self.subject(key.as_str())).await;
        Ok(message.map_err(about(self.name()))?.map(|message| stored_entry(key, message)))
    }

    /// The change with this revision, if it was to `key` and is still in its history.
    pub async fn entry_at(
        &self,
        key: impl ToKey,
        revision: Revision,
    ) -> Result<Option<Entry>, Error> {
        let key = key.to_key()?;
        let message =
            self.stream().get_message(revision.get()).await.map_err(about(self.name()))?;
        let message =
            message.filter(|found| self.key_in(found.subject.as_str()) == Some(key.as_str()));
        Ok(message.map(|message| stored_entry(key, message)))
    }

    pub(crate) fn context(&self) -> &Context {
        self.stream().context()
    }

    /// The subject of a key, or the filter of a pattern.
    pub(crate) fn subject(&self, key: &str) -> String {
        [&self.0.prefix, key].concat()
    }

    /// Where to publish what is stored as `subject`.
    pub(crate) fn destination(&self, subject: &str) -> Result<Subject, client::Error> {
        let mirror = self.stream().cached_info().config.mirror.as_ref();
        match mirror.and_then(|it| it.external.as_ref()).filter(|it| !it.api.is_empty()) {
            Some(elsewhere) => Ok(Subject::new(&format!("{}.{subject}", elsewhere.api))?),
            None => self.context().bucket_subject(subject),
        }
    }

    pub(crate) fn key_in<'a>(&self, subject: &'a str) -> Option<&'a str> {
        subject.strip_prefix(&self.0.prefix)
    }
}

fn stored_entry(key: Key, message: StoredMessage) -> Entry {
    Entry {
        key,
        operation: Operation::of(&message.headers),
        value: message.payload,
        revision: Revision::of(message.sequence),
        time: message.time,
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bucket").field(&self.name()).finish()
    }
}
