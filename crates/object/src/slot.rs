//! The one record under each name, and replacing it by compare-and-set.

use gnatwire_jetstream_api::client::{Publish, Rollup};
use gnatwire_jetstream_api::{ErrorCode, PurgeRequest};

use crate::record::{Record, name_token};
use crate::{Bucket, Error, Id, Info};

/// How often a change is tried. Each failure means that another writer has succeeded.
pub(crate) const MAX_ATTEMPTS: usize = 1024;

/// What a name held when it was read.
pub(crate) struct Slot {
    /// That of the record, or 0 without one.
    pub(crate) sequence: u64,
    pub(crate) record: Option<Result<Record, Error>>,
}

impl Slot {
    /// The object or link that is there.
    pub(crate) fn live(&self) -> Result<Option<&Info>, Error> {
        match &self.record {
            Some(Ok(Record::Live(info))) => Ok(Some(info)),
            Some(Ok(Record::Deleted(_))) | None => Ok(None),
            Some(Err(error)) => Err(error.clone()),
        }
    }

    /// The id of the chunks that go when this record does. A bad record or a link owns none,
    /// whatever it says.
    pub(crate) fn content(&self) -> Option<&Id> {
        self.live().ok()?.filter(|info| info.link.is_none()).map(|info| &info.id)
    }
}

impl Bucket {
    pub(crate) async fn slot(&self, name: &str) -> Result<Slot, Error> {
        let token = name_token(name)?;
        let subject = [self.record_prefix(), &token].concat();
        let message = self.stream().get_last_message(&subject).await.map_err(self.reword())?;
        Ok(Slot {
            sequence: message.as_ref().map_or(0, |message| message.sequence),
            record: message
                .map(|message| Record::decode(self.name(), &token, &message.payload, message.time)),
        })
    }

    /// Stores `record` in place of the one at `sequence`, and returns its own. Returns `None` if
    /// another writer was first.
    pub(crate) async fn swap(&self, sequence: u64, record: &Record) -> Result<Option<u64>, Error> {
        let subject = [self.record_prefix(), &name_token(record.info().name())?].concat();
        let publish = Publish::new(record.encode()?)
            .rollup(Rollup::Subject)
            .expected_last_subject_sequence(sequence);
        let subject = self.context().bucket_subject(subject)?;
        match async { self.context().send_publish(subject, publish).await?.await }.await {
            Ok(ack) => Ok(Some(ack.seq)),
            Err(error) => match error.code() {
                Some(
                    ErrorCode::StreamWrongLastSequence | ErrorCode::StreamWrongLastSequenceConstant,
                ) => Ok(None),
                _ => Err(self.reword()(error)),
            },
        }
    }

    pub(crate) async fn remove_chunks(&self, id: &Id) -> Result<(), Error> {
        let request = PurgeRequest::all().filter(self.chunk_subject(id));
        self.stream().purge(request).await.map(drop).map_err(self.reword())
    }

    /// [`remove_chunks`](Self::remove_chunks), where the outcome is settled whether or not it works.
    pub(crate) async fn discard_chunks(&self, id: &Id) {
        if let Err(error) = self.remove_chunks(id).await {
            let subject = self.chunk_subject(id);
            tracing::warn!("Unused chunks may remain on {subject}: {error}");
        }
    }
}

/// Runs a change of several steps to its end, even if its caller stops waiting.
pub(crate) fn to_the_end<T: Send + 'static>(
    change: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> impl Future<Output = Result<T, Error>> {
    let task = tokio::spawn(change);
    async { task.await.unwrap_or(Err(Error::Interrupted)) }
}
