//! The handle on a bucket, and its subjects.

use std::fmt;
use std::sync::Arc;

use gnatwire_jetstream_api::client::{self, Context, Stream};

use crate::manage::about;
use crate::{Error, Id, Info, Status};

const DEFAULT_CHUNK_SIZE: usize = 128 << 10;

/// A bucket of objects. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Bucket {
    inner: Arc<Inner>,
    pub(crate) chunk_size: usize,
}

struct Inner {
    stream: Stream,
    name: String,
    /// What comes before the encoded name in a record's subject.
    record_prefix: String,
}

impl Bucket {
    pub(crate) fn new(name: &str, stream: Stream) -> Self {
        let record_prefix = format!("$O.{name}.M.");
        let inner = Inner { stream, name: name.into(), record_prefix };
        Self { inner: Arc::new(inner), chunk_size: DEFAULT_CHUNK_SIZE }
    }

    /// A handle that puts objects in chunks of this many bytes, not 128 KiB. That is at most 8 MiB,
    /// and at most the server's `max_payload`.
    #[must_use]
    pub fn with_chunk_size(self, chunk_size: usize) -> Self {
        Self { chunk_size, ..self }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.inner.name
    }

    /// The stream that holds it.
    pub fn stream(&self) -> &Stream {
        &self.inner.stream
    }

    /// Its settings and size, as they are now.
    pub async fn status(&self) -> Result<Status, Error> {
        Ok(Status::new(self.name(), self.stream().info().await.map_err(self.reword())?))
    }

    /// Makes it read-only, for good. Its objects no longer expire.
    pub async fn seal(&self) -> Result<(), Error> {
        let mut config = self.stream().info().await.map_err(self.reword())?.config;
        config.sealed = true;
        self.context().update_stream(config).await.map(drop).map_err(self.reword())
    }

    /// The object or link called `name`, if there is one. A link is not followed.
    pub async fn info(&self, name: &str) -> Result<Option<Info>, Error> {
        self.slot(name).await?.live().map(Option::<&Info>::cloned)
    }

    pub(crate) fn context(&self) -> &Context {
        self.stream().context()
    }

    pub(crate) fn chunk_subject(&self, id: &Id) -> String {
        format!("$O.{}.C.{id}", self.name())
    }

    pub(crate) fn record_prefix(&self) -> &str {
        &self.inner.record_prefix
    }

    pub(crate) fn reword(&self) -> impl Fn(client::Error) -> Error {
        about(self.name())
    }
}

impl fmt::Debug for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Bucket").field(&self.name()).finish()
    }
}
