//! Reading many records: watches, listings and the search by id.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use gnatwire_jetstream_api::DeliverPolicy;
use gnatwire_jetstream_api::client::{Message, Ordered, Replay, Step};

use crate::record::Record;
use crate::{Bucket, Error, Id, Info};

/// What a [`Watch`] reports.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// An object or link is there, is new or has changed.
    Put(Info),
    /// The name is no longer in use.
    Deleted(Info),
    /// The initial records have all been reported. It comes once, even if there were none.
    CaughtUp,
}

impl Bucket {
    /// Reports the record of each name, then [`Event::CaughtUp`], then each change.
    pub async fn watch(&self) -> Result<Watch, Error> {
        self.watch_from(DeliverPolicy::LastPerSubject).await
    }

    /// Reports [`Event::CaughtUp`], then each change.
    pub async fn watch_updates(&self) -> Result<Watch, Error> {
        self.watch_from(DeliverPolicy::New).await
    }

    /// The objects and links, least recently changed first. One that is written meanwhile may be
    /// listed again.
    pub async fn list(&self) -> Result<List, Error> {
        let records = stream::unfold(Some(self.watch().await?), |watch| async {
            let mut watch = watch?;
            loop {
                return match watch.next().await {
                    Some(Ok(Event::Deleted(_))) => continue,
                    Some(Ok(Event::CaughtUp)) => None,
                    Some(Ok(Event::Put(info))) => Some((Ok(info), Some(watch))),
                    Some(Err(bad @ Error::BadRecord { .. })) => Some((Err(bad), Some(watch))),
                    Some(Err(error)) => Some((Err(error), None)),
                    None => Some((Err(Error::Interrupted), None)),
                };
            }
        });
        Ok(List(records.fuse().boxed()))
    }

    /// The object or link that has this id. The shared layout has no index of ids, so this reads
    /// through the bucket's records.
    pub async fn info_by_id(&self, id: &Id) -> Result<Option<Info>, Error> {
        let mut list = self.list().await?;
        while let Some(listed) = list.next().await {
            match listed {
                Ok(info) if info.id == *id => return Ok(Some(info)),
                Ok(_) | Err(Error::BadRecord { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    async fn watch_from(&self, deliver: DeliverPolicy) -> Result<Watch, Error> {
        let filters = vec![[self.record_prefix(), ">"].concat()];
        let replay =
            Replay::start(self.stream(), filters, Ordered::new().deliver(deliver), 0).await;
        let state = Some((self.clone(), replay.map_err(self.reword())?));
        let events = stream::unfold(state, |state| async {
            let (bucket, mut replay) = state?;
            let event = match replay.next().await.transpose()? {
                Ok(Step::CaughtUp) => Ok(Event::CaughtUp),
                Ok(Step::Message(message)) => bucket.event(&message),
                Err(error) => return Some((Err(bucket.reword()(error)), None)),
            };
            Some((event, Some((bucket, replay))))
        });
        Ok(Watch(events.fuse().boxed()))
    }

    fn event(&self, message: &Message) -> Result<Event, Error> {
        let token = message.subject.as_str().strip_prefix(self.record_prefix()).unwrap_or_default();
        Ok(match Record::decode(self.name(), token, &message.payload, message.info().time)? {
            Record::Live(info) => Event::Put(info),
            Record::Deleted(info) => Event::Deleted(info),
        })
    }
}

/// The changes to a bucket, in order. It goes on after an [`Error::BadRecord`], and ends after any
/// other error.
pub struct Watch(BoxStream<'static, Result<Event, Error>>);

impl Watch {
    /// The next event. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        self.0.next().await
    }
}

impl Stream for Watch {
    type Item = Result<Event, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}

/// A bucket's objects and links, read as they are needed. It goes on after an [`Error::BadRecord`],
/// so that one does not hide the others.
pub struct List(BoxStream<'static, Result<Info, Error>>);

impl List {
    /// The next object or link. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Result<Info, Error>> {
        self.0.next().await
    }
}

impl Stream for List {
    type Item = Result<Info, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("List").finish_non_exhaustive()
    }
}
