//! Reading many entries: watches, keys and history.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use gnatwire_core::Filter;
use gnatwire_jetstream_api::DeliverPolicy;
use gnatwire_jetstream_api::client::{Message, Ordered, Replay, Step};

use crate::key::check_pattern;
use crate::manage::about;
use crate::{Bucket, Entry, Error, Key, Operation, Revision, ToKey};

/// What a [`Watch`] reports.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A change to a key.
    Entry(Entry),
    /// The initial entries have all been reported. It comes once, even if there were none.
    CaughtUp,
}

/// What to watch. The default is the latest entry of every key, and then every change.
///
/// ```
/// gnatwire_kv::WatchOptions::new().keys("feature.*").keys("limits.>").without_deletes();
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct WatchOptions {
    patterns: Vec<String>,
    start: Start,
    without_deletes: bool,
    without_values: bool,
}

#[derive(Debug, Clone, Copy, Default)]
enum Start {
    #[default]
    Latest,
    After(u64),
    Now,
}

impl WatchOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Watches the keys that match `pattern`, and those of other calls. `*` stands for one part,
    /// and a last `>` for one or more. Two patterns may overlap only if one covers the other.
    pub fn keys(mut self, pattern: impl Into<String>) -> Self {
        self.patterns.push(pattern.into());
        self
    }

    /// Starts with all the history that is kept.
    pub fn with_history(self) -> Self {
        Self { start: Start::After(0), ..self }
    }

    /// Starts with the changes since `revision` that are still kept, to resume an earlier watch.
    pub fn after(self, revision: Revision) -> Self {
        Self { start: Start::After(revision.get()), ..self }
    }

    /// Starts with no entries.
    pub fn updates_only(self) -> Self {
        Self { start: Start::Now, ..self }
    }

    /// Reports only puts.
    pub fn without_deletes(self) -> Self {
        Self { without_deletes: true, ..self }
    }

    /// Leaves each entry's value empty, and saves moving it.
    pub fn without_values(self) -> Self {
        Self { without_values: true, ..self }
    }
}

impl Bucket {
    /// Reports the latest entry of each key that matches `pattern`, then [`Event::CaughtUp`], then
    /// each change. `*` stands for one part of a key, and a last `>` for one or more.
    pub async fn watch(&self, pattern: &str) -> Result<Watch, Error> {
        self.watch_with(WatchOptions::new().keys(pattern)).await
    }

    /// [`watch`](Self::watch), with options.
    pub async fn watch_with(&self, options: WatchOptions) -> Result<Watch, Error> {
        options.patterns.iter().try_for_each(|pattern| check_pattern(pattern))?;
        self.start_watch(options).await
    }

    /// The keys that have a value, least recently changed first. One that is written meanwhile may
    /// be listed again.
    pub async fn keys(&self) -> Result<Keys, Error> {
        self.keys_matching(">").await
    }

    /// Those of the [`keys`](Self::keys) that match `pattern`.
    pub async fn keys_matching(&self, pattern: &str) -> Result<Keys, Error> {
        let options = WatchOptions::new().keys(pattern).without_deletes().without_values();
        Ok(Keys(self.watch_with(options).await?.initial().map_ok(|entry| entry.key).boxed()))
    }

    /// The changes to `key` that are kept, oldest first.
    pub async fn history(&self, key: impl ToKey) -> Result<Vec<Entry>, Error> {
        let options = WatchOptions::new().keys(key.to_key()?.as_str()).with_history();
        self.start_watch(options).await?.initial().try_collect().await
    }

    async fn start_watch(&self, options: WatchOptions) -> Result<Watch, Error> {
        let WatchOptions { patterns, start, without_deletes, without_values } = options;
        let (ordered, position) = match start {
            Start::Latest => (Ordered::new().deliver(DeliverPolicy::LastPerSubject), 0),
            Start::After(last) => (Ordered::new().start_sequence(last.saturating_add(1)), last),
            Start::Now => (Ordered::new().deliver(DeliverPolicy::New), 0),
        };
        let ordered = if without_values { ordered.headers_only() } else { ordered };
        let filters = widest(patterns).iter().map(|pattern| self.subject(pattern)).collect();
        let replay = Replay::start(self.stream(), filters, ordered, position).await;
        let state = (self.clone(), replay.map_err(about(self.name()))?);
        let events = stream::try_unfold(state, move |(bucket, mut replay)| async move {
            let event = loop {
                match replay.next().await.map_err(about(bucket.name()))? {
                    None => return Ok(None),
                    Some(Step::CaughtUp) => break Event::CaughtUp,
                    Some(Step::Message(message)) => match bucket.delivered_entry(&message) {
                        Some(entry) if entry.operation == Operation::Put || !without_deletes => {
                            break Event::Entry(entry);
                        }
                        _ => {}
                    },
                }
            };
            Ok(Some((event, (bucket, replay))))
        });
        Ok(Watch(events.fuse().boxed()))
    }

    fn delivered_entry(&self, message: &Message) -> Option<Entry> {
        let info = message.info();
        Some(Entry {
            key: Key::stored(self.key_in(message.subject.as_str())?),
            value: message.payload.clone(),
            revision: Revision::of(info.stream_sequence),
            operation: Operation::of(&message.headers),
            time: info.time,
        })
    }
}

/// The patterns that no other one covers, since a consumer refuses the rest. None at all is `>`.
fn widest(patterns: Vec<String>) -> Vec<String> {
    let covers = |wide: &str, narrow: &str| match (Filter::new(wide), Filter::new(narrow)) {
        (Ok(wide), Ok(narrow)) => narrow.is_subset_of(&wide),
        _ => false,
    };
    let mut kept: Vec<String> = Vec::new();
    for pattern in patterns {
        if !kept.iter().any(|other| covers(other, &pattern)) {
            kept.retain(|other| !covers(&pattern, other));
            kept.push(pattern);
        }
    }
    if kept.is_empty() { vec![">".to_owned()] } else { kept }
}

/// The changes to some keys, in order. It goes on until it is dropped or reports an error.
///
/// It reads only a bounded way ahead. A slow reader loses nothing that the bucket still keeps: it
/// skips the revisions that have left the history, and always gets a key's latest.
pub struct Watch(BoxStream<'static, Result<Event, Error>>);

impl Watch {
    /// The next event. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Result<Event, Error>> {
        self.0.next().await
    }

    fn initial(self) -> impl Stream<Item = Result<Entry, Error>> {
        // The watch is dropped at the mark, and its consumer with it.
        let entries = stream::try_unfold(self, |mut watch| async move {
            match watch.next().await.transpose()? {
                Some(Event::Entry(entry)) => Ok(Some((entry, watch))),
                Some(Event::CaughtUp) => Ok(None),
                None => Err(Error::Interrupted),
            }
        });
        entries.fuse()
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

/// A bucket's keys, read as they are needed, so that any number of them fits in memory.
pub struct Keys(BoxStream<'static, Result<Key, Error>>);

impl Keys {
    /// The next key. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Option<Result<Key, Error>> {
        self.0.next().await
    }
}

impl Stream for Keys {
    type Item = Result<Key, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}
