//! Changing keys.

use std::time::Duration;

use gnatwire_core::{Bytes, Headers};
use gnatwire_jetstream_api::client::{Publish, Rollup};
use gnatwire_jetstream_api::{ErrorCode, PurgeRequest};

use crate::entry::{DELETE, OPERATION, PURGE};
use crate::manage::about;
use crate::{Bucket, Error, Event, Key, Operation, Revision, ToKey, WatchOptions};

/// A create is tried again only if another writer has changed the key and left it without a value.
const MAX_CREATE_ATTEMPTS: usize = 64;

impl Bucket {
    /// Sets the value of `key`, whatever it was.
    pub async fn put(&self, key: impl ToKey, value: impl Into<Bytes>) -> Result<Revision, Error> {
        self.write(key.to_key()?, Publish::new(value)).await
    }

    /// Sets the value of a key that has none: it is new, was deleted or has expired. Otherwise fails
    /// with [`Error::Exists`].
    pub async fn create(
        &self,
        key: impl ToKey,
        value: impl Into<Bytes>,
    ) -> Result<Revision, Error> {
        self.write_if_absent(key.to_key()?, Publish::new(value)).await
    }

    /// [`create`](Self::create), for a value that expires after `ttl`, which is at least a second.
    /// The bucket needs a [`marker_ttl`](crate::Config::marker_ttl).
    pub async fn create_with_ttl(
        &self,
        key: impl ToKey,
        value: impl Into<Bytes>,
        ttl: Duration,
    ) -> Result<Revision, Error> {
        self.write_if_absent(key.to_key()?, Publish::new(value).ttl(ttl)).await
    }

    /// Compare and set: sets the value of `key` only if it is still at `revision`. Otherwise fails
    /// with [`Error::Conflict`].
    ///
    /// ```
    /// # use gnatwire_kv::{Bucket, Error};
    /// async fn append(bucket: &Bucket, key: &str, word: &[u8]) -> Result<(), Error> {
    ///     loop {
    ///         let written = match bucket.entry(key).await? {
    ///             Some(old) => bucket.update(key, [&old.value, word].concat(), old.revision).await,
    ///             None => bucket.create(key, word.to_vec()).await,
    ///         };
    ///         match written {
    ///             Err(Error::Conflict { .. } | Error::Exists { .. }) => continue,
    ///             settled => return settled.map(drop),
    ///         }
    ///     }
    /// }
    /// ```
    pub async fn update(
        &self,
        key: impl ToKey,
        value: impl Into<Bytes>,
        revision: Revision,
    ) -> Result<Revision, Error> {
        let publish = Publish::new(value).expected_last_subject_sequence(revision.get());
        self.write(key.to_key()?, publish).await
    }

    /// Takes away the value of `key`. Its history stays, and ends in a marker.
    pub async fn delete(&self, key: impl ToKey) -> Result<Revision, Error> {
        self.write(key.to_key()?, marker(DELETE)).await
    }

    /// [`delete`](Self::delete), only if the key is still at `revision`.
    pub async fn delete_at(&self, key: impl ToKey, revision: Revision) -> Result<Revision, Error> {
        self.write(key.to_key()?, marker(DELETE).expected_last_subject_sequence(revision.get()))
            .await
    }

    /// Takes away the value and the history of `key`. A marker stays, so that watches learn of it.
    pub async fn purge(&self, key: impl ToKey) -> Result<Revision, Error> {
        self.write(key.to_key()?, purge_marker()).await
    }

    /// [`purge`](Self::purge), only if the key is still at `revision`.
    pub async fn purge_at(&self, key: impl ToKey, revision: Revision) -> Result<Revision, Error> {
        self.write(key.to_key()?, purge_marker().expected_last_subject_sequence(revision.get()))
            .await
    }

    /// [`purge`](Self::purge), with a marker that expires after `ttl` and leaves nothing. The bucket
    /// needs a [`marker_ttl`](crate::Config::marker_ttl).
    pub async fn purge_with_ttl(&self, key: impl ToKey, ttl: Duration) -> Result<Revision, Error> {
        self.write(key.to_key()?, purge_marker().ttl(ttl)).await
    }

    /// Removes the markers and the history of keys that were deleted or purged at least `age` ago,
    /// and returns how many keys that was. A watch that lags by more than `age` misses those deletes.
    pub async fn compact(&self, age: Duration) -> Result<u64, Error> {
        let now = self.stream().info().await.map_err(about(self.name()))?.ts;
        let mut watch = self.watch_with(WatchOptions::new().without_values()).await?;
        let mut removed = 0;
        while let Some(Event::Entry(entry)) = watch.next().await.transpose()? {
            let old = Duration::try_from(now.duration_since(entry.time)).is_ok_and(|is| is >= age);
            if let (true, Ok(key)) = (old && entry.operation != Operation::Put, entry.key.to_key())
            {
                let mut request = PurgeRequest::default();
                request.filter = Some(self.subject(key.as_str()));
                // A value that has been put since the marker stays.
                request.seq = Some(entry.revision.get().saturating_add(1));
                self.stream().purge(request).await.map_err(about(self.name()))?;
                removed += 1;
            }
        }
        Ok(removed)
    }

    async fn write_if_absent(&self, key: Key, publish: Publish) -> Result<Revision, Error> {
        let mut marker = None;
        for _ in 0..MAX_CREATE_ATTEMPTS {
            let expected = marker.map_or(0, Revision::get);
            let attempt = publish.clone().expected_last_subject_sequence(expected);
            match self.write(key.clone(), attempt).await {
                Err(Error::Conflict { .. }) => {}
                settled => return settled,
            }
            marker = match self.entry(&key).await? {
                Some(entry) if entry.operation == Operation::Put => {
                    return Err(Error::Exists { key, current: entry.revision });
                }
                absent => absent.map(|entry| entry.revision),
            };
        }
        Err(Error::Conflict { key, current: marker })
    }

    async fn write(&self, key: Key, publish: Publish) -> Result<Revision, Error> {
        let subject = self.subject(key.as_str());
        let stored = async {
            let subject = self.destination(&subject)?;
            self.context().send_publish(subject, publish).await?.await
        };
        let error = match stored.await {
            Ok(ack) => return Ok(Revision::of(ack.seq)),
            Err(error) => error,
        };
        let Some(ErrorCode::StreamWrongLastSequence | ErrorCode::StreamWrongLastSequenceConstant) =
            error.code()
        else {
            return Err(about(self.name())(error));
        };
        // "wrong last sequence: 7". The number is left out while the winner is being replicated.
        let told = error.api().and_then(|api| api.description.rsplit(' ').next()?.parse().ok());
        let current = match told {
            Some(sequence) => Revision::new(sequence),
            None => self.entry(&key).await?.map(|entry| entry.revision),
        };
        Err(Error::Conflict { key, current })
    }
}

fn marker(operation: &str) -> Publish {
    let block = format!("NATS/1.0\r\n{OPERATION}: {operation}\r\n\r\n");
    Publish::new(Bytes::new()).headers(Headers::from_wire(block.into()))
}

fn purge_marker() -> Publish {
    marker(PURGE).rollup(Rollup::Subject)
}
