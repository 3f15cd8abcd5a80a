//! Storing an object.
//!
//! The caller's future reads and hashes. A task of its own publishes, so that it can still count the
//! acknowledgements and remove the chunks when that future has been dropped.

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::future::{Either, select};
use gnatwire_jetstream_api::client::PubAckFuture;
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;

use crate::record::{Record, name_token};
use crate::slot::{MAX_ATTEMPTS, to_the_end};
use crate::{Bucket, Digest, Error, Info, Metadata};

/// The most that is sent and not yet acknowledged: enough for one sync to cover many chunks.
const WINDOW_BYTES: usize = 8 << 20;
const WINDOW_CHUNKS: usize = 256;
/// The most chunks read and not yet sent.
const READ_AHEAD: usize = 2;

enum Piece {
    Chunk(Bytes),
    End(Digest),
}

impl Bucket {
    /// Stores all that `content` yields as an object, in place of whatever had the name.
    ///
    /// The old object stays readable until the new one is whole. If the put fails, or this future
    /// is dropped before `content` has ended, the old one stays and the new chunks are removed. Once
    /// `content` has ended, the put finishes even if the future is dropped.
    pub async fn put(
        &self,
        metadata: impl Into<Metadata>,
        content: impl AsyncRead,
    ) -> Result<Info, Error> {
        let mut info = Info::empty(self.name(), metadata.into());
        name_token(info.name())?;
        if !(1..=WINDOW_BYTES).contains(&self.chunk_size) {
            return Err(Error::Invalid("a chunk's size must be from 1 byte to 8 MiB"));
        }
        info.chunk_size = Some(self.chunk_size as u64);

        let (pieces, received) = mpsc::channel(READ_AHEAD);
        let upload = Upload { bucket: self.clone(), info, unconfirmed: VecDeque::new() };
        let storing = pin!(to_the_end(upload.run(received)));
        let reading = pin!(cut(content, self.chunk_size, pieces));
        match select(reading, storing).await {
            Either::Left((read, storing)) => {
                let stored = storing.await;
                read.map_err(|error| Error::Source(Arc::new(error))).and(stored)
            }
            Either::Right((stored, _)) => stored,
        }
    }
}

/// Sends `content` as full chunks, the rest, and its digest. Stops early if nobody takes them.
async fn cut(
    content: impl AsyncRead,
    chunk_size: usize,
    pieces: mpsc::Sender<Piece>,
) -> std::io::Result<()> {
    let mut content = pin!(content);
    let mut hasher = Sha256::new();
    loop {
        let chunk = read_chunk(content.as_mut(), chunk_size).await?;
        let is_last = chunk.len() < chunk_size;
        hasher.update(&chunk);
        if !chunk.is_empty() && pieces.send(Piece::Chunk(chunk)).await.is_err() {
            return Ok(());
        }
        if is_last {
            // If the upload has stopped, it says why.
            let _ = pieces.send(Piece::End(Digest::of(hasher))).await;
            return Ok(());
        }
    }
}

async fn read_chunk(mut content: Pin<&mut impl AsyncRead>, size: usize) -> std::io::Result<Bytes> {
    let mut chunk = BytesMut::with_capacity(size).limit(size);
    while chunk.has_remaining_mut() {
        match content.read_buf(&mut chunk).await {
            // A copy, so that a short chunk does not hold a whole buffer wherever it is kept.
            Ok(0) => return Ok(Bytes::copy_from_slice(chunk.get_ref())),
            Err(error) if error.kind() != std::io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
    Ok(chunk.into_inner().freeze())
}

struct Upload {
    bucket: Bucket,
    info: Info,
    unconfirmed: VecDeque<PubAckFuture>,
}

impl Upload {
    async fn run(mut self, pieces: mpsc::Receiver<Piece>) -> Result<Info, Error> {
        match self.send_chunks(pieces).await {
            Ok(()) => self.commit().await,
            Err(error) => Err(self.abandon(error).await),
        }
    }

    async fn send_chunks(&mut self, mut pieces: mpsc::Receiver<Piece>) -> Result<(), Error> {
        let subject = self.bucket.chunk_subject(&self.info.id);
        let window = (WINDOW_BYTES / self.bucket.chunk_size).min(WINDOW_CHUNKS);
        loop {
            match pieces.recv().await.ok_or(Error::Interrupted)? {
                Piece::Chunk(chunk) => {
                    self.confirm_all_but(window - 1).await?;
                    self.info.size += chunk.len() as u64;
                    self.info.chunks += 1;
                    let context = self.bucket.context();
                    let ack =
                        async { context.publish(context.bucket_subject(&subject)?, chunk).await }
                            .await;
                    self.unconfirmed.push_back(ack.map_err(self.bucket.reword())?);
                }
                Piece::End(digest) => {
                    self.info.digest = Some(digest);
                    return self.confirm_all_but(0).await;
                }
            }
        }
    }

    async fn confirm_all_but(&mut self, newest: usize) -> Result<(), Error> {
        while self.unconfirmed.len() > newest
            && let Some(ack) = self.unconfirmed.pop_front()
        {
            ack.await.map_err(self.bucket.reword())?;
        }
        Ok(())
    }

    /// Points the name at the new chunks, and removes those that it pointed at.
    async fn commit(self) -> Result<Info, Error> {
        let record = Record::Live(self.info.clone());
        let mut replaced = None;
        // Set once a record has gone out unanswered. It may be stored yet, so its chunks must stay.
        let mut unanswered = None;
        let mut failure = Error::Conflict(self.info.name().to_owned());
        for _ in 0..MAX_ATTEMPTS {
            let attempt = async {
                let slot = self.bucket.slot(self.info.name()).await?;
                if slot.content() == Some(&self.info.id) {
                    return Ok(Some(slot.sequence));
                }
                replaced = slot.content().cloned();
                match self.bucket.swap(slot.sequence, &record).await {
                    Err(error) if error.is_unanswered() && unanswered.is_none() => {
                        unanswered = Some(error);
                        Ok(None)
                    }
                    outcome => outcome,
                }
            };
            match attempt.await {
                Ok(None) => {}
                Ok(Some(_)) => {
                    if let Some(replaced) = &replaced {
                        self.bucket.discard_chunks(replaced).await;
                    }
                    return Ok(Info { modified: jiff::Timestamp::now(), ..self.info });
                }
                Err(error) => {
                    failure = error;
                    break;
                }
            }
        }
        match unanswered {
            Some(error) => Err(error),
            None => Err(self.abandon(failure).await),
        }
    }

    async fn abandon(self, error: Error) -> Error {
        // A purge could overtake chunks that are on their way.
        for ack in self.unconfirmed {
            let _ = ack.await;
        }
        if self.info.chunks > 0 && !matches!(error, Error::Sealed(_)) {
            self.bucket.discard_chunks(&self.info.id).await;
        }
        error
    }
}
