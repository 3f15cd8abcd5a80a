//! Fetching an object.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use gnatwire_jetstream_api::client::{Ordered, Replay, Step};
use sha2::{Digest as _, Sha256};
use tokio::io::{AsyncBufRead, AsyncRead, ReadBuf};

use crate::{Bucket, Damage, Digest, Error, Id, Info, Link, open_bucket};

const MAX_LINKS: usize = 8;
/// How often a get starts over because the object was replaced just as it began.
const MAX_RESTARTS: usize = 16;

impl Bucket {
    /// Opens the object called `name` for reading. Links are followed, into other buckets too.
    pub async fn get(&self, name: &str) -> Result<Object, Error> {
        let mut found = self.resolve(name).await?;
        for _ in 0..MAX_RESTARTS {
            let (bucket, info) = found;
            let id = info.id.clone();
            let opened = Object::open(bucket, info).await;
            let Err(Error::Damaged { damage: Damage::MissingChunks, .. }) = opened else {
                return opened;
            };
            found = self.resolve(name).await?;
            if found.1.id == id {
                return opened;
            }
        }
        Err(Error::Conflict(name.to_owned()))
    }

    /// Opens the object that has this id, whatever it is called now. See
    /// [`info_by_id`](Self::info_by_id) for the cost.
    pub async fn get_by_id(&self, id: &Id) -> Result<Object, Error> {
        match self.info_by_id(id).await? {
            Some(link) if link.link.is_some() => self.get(link.name()).await,
            Some(info) => Object::open(self.clone(), info).await,
            None => Err(Error::IdNotFound(id.clone())),
        }
    }

    async fn resolve(&self, start: &str) -> Result<(Self, Info), Error> {
        let (mut bucket, mut name) = (self.clone(), start.to_owned());
        for _ in 0..=MAX_LINKS {
            let Some(info) = bucket.info(&name).await? else { return Err(Error::NotFound(name)) };
            match info.link {
                None => return Ok((bucket, info)),
                Some(Link { bucket, name: None }) => {
                    return Err(Error::BucketLink { name, bucket });
                }
                Some(Link { bucket: other, name: Some(target) }) => {
                    if other != bucket.name() {
                        bucket = open_bucket(self.context(), &other).await?;
                    }
                    name = target;
                }
            }
        }
        Err(Error::TooManyLinks(start.to_owned()))
    }
}

/// An object's content, fetched a bounded way ahead of its reader.
///
/// The size and the digest are checked before the last chunk is handed out, so whoever has read all
/// the bytes has the right ones. A read's [`io::Error`] holds an [`Error`], and is repeated by
/// every later read.
pub struct Object {
    info: Info,
    chunk: Bytes,
    rest: BoxStream<'static, Result<Bytes, Error>>,
    failure: Option<Error>,
}

impl Object {
    /// Its record. After a link, that is the target's.
    pub fn info(&self) -> &Info {
        &self.info
    }

    async fn open(bucket: Bucket, info: Info) -> Result<Self, Error> {
        let subject = bucket.chunk_subject(&info.id);
        let mut check = Check::new(info.clone());
        let mut object =
            Self { info, chunk: Bytes::new(), rest: stream::empty().boxed(), failure: None };
        match object.info.chunks {
            0 => check.finish()?,
            // A consumer is not worth making.
            1 => {
                let only =
                    bucket.stream().get_last_message(&subject).await.map_err(bucket.reword())?;
                object.chunk = only.ok_or_else(|| check.failed(Damage::MissingChunks))?.payload;
                check.add(&object.chunk)?;
            }
            _ => {
                let replay = Replay::start(bucket.stream(), vec![subject], Ordered::new(), 0).await;
                let mut chunks = Chunks { replay: replay.map_err(bucket.reword())?, bucket, check };
                object.chunk = chunks.next().await?.unwrap_or_default();
                let rest = stream::try_unfold(chunks, |mut chunks| async {
                    Ok(chunks.next().await?.map(|chunk| (chunk, chunks)))
                });
                object.rest = rest.fuse().boxed();
            }
        }
        Ok(object)
    }
}

impl AsyncBufRead for Object {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let this = self.get_mut();
        while this.chunk.is_empty() {
            if let Some(failure) = &this.failure {
                return Poll::Ready(Err(failure.clone().into()));
            }
            match ready!(this.rest.poll_next_unpin(cx)) {
                Some(Ok(chunk)) => this.chunk = chunk,
                Some(Err(error)) => this.failure = Some(error),
                None => break,
            }
        }
        Poll::Ready(Ok(&this.chunk))
    }

    fn consume(mut self: Pin<&mut Self>, amount: usize) {
        let amount = amount.min(self.chunk.len());
        self.chunk.advance(amount);
    }
}

impl AsyncRead for Object {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let available = ready!(self.as_mut().poll_fill_buf(cx))?;
        let amount = available.len().min(buf.remaining());
        buf.put_slice(&available[..amount]);
        self.consume(amount);
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object").field("info", &self.info).finish_non_exhaustive()
    }
}

struct Chunks {
    bucket: Bucket,
    replay: Replay,
    check: Check,
}

impl Chunks {
    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(after_this) = self.check.chunks_left().checked_sub(1) else { return Ok(None) };
        match self.replay.next().await.map_err(self.bucket.reword())? {
            Some(Step::Message(message)) if message.info().pending >= after_this => {
                self.check.add(&message.payload)?;
                Ok(Some(message.payload.clone()))
            }
            Some(_) => Err(self.check.failed(Damage::MissingChunks)),
            None => Err(Error::Interrupted),
        }
    }
}

/// Compares chunks with what their record says.
struct Check {
    wanted: Info,
    hasher: Sha256,
    chunks: u64,
    size: u64,
}

impl Check {
    fn new(wanted: Info) -> Self {
        Self { wanted, hasher: Sha256::new(), chunks: 0, size: 0 }
    }

    fn chunks_left(&self) -> u64 {
        self.wanted.chunks.saturating_sub(self.chunks)
    }

    fn add(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.hasher.update(chunk);
        self.chunks += 1;
        self.size += chunk.len() as u64;
        // A record that counts too many chunks must not get its last byte out unchecked.
        if self.chunks_left() == 0 || self.size >= self.wanted.size {
            self.finish()
        } else {
            Ok(())
        }
    }

    fn finish(&self) -> Result<(), Error> {
        if self.size != self.wanted.size {
            Err(self.failed(Damage::Size))
        } else if Some(Digest::of(self.hasher.clone())) != self.wanted.digest {
            Err(self.failed(Damage::Digest))
        } else {
            Ok(())
        }
    }

    fn failed(&self, damage: Damage) -> Error {
        Error::Damaged { name: self.wanted.name().to_owned(), damage }
    }
}
