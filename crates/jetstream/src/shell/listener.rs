//! A stream's subscriptions. Each stream and consumer has its own, so a request for one that does not
//! exist is told at once that nobody responds. In a cluster only the leader has any.

use std::collections::BTreeSet;
use std::sync::Arc;

use gnatwire_core::routing::{Attachment, Edit, Kind};
use gnatwire_jetstream_api::StreamConfig;
use gnatwire_proto::Token;
use gnatwire_subject::Filter;

use super::Host;
use super::door::Door;
use crate::consumer::{Change, LETTER_PREFIX};
use crate::stream::Input;

/// An [`Input`]'s byte and then a filter, which together serve as the sid.
type Key = String;

pub(super) struct Listener {
    pub attachment: Attachment,
    host: Arc<Host>,
    for_stream: BTreeSet<Key>,
    consumers: BTreeSet<String>,
    watched: BTreeSet<String>,
}

impl Listener {
    pub(super) fn new(host: &Arc<Host>) -> Self {
        let door = Arc::new(Door(Arc::clone(host)));
        Self {
            attachment: host.tenant.account.attach(door, Kind::Internal),
            host: Arc::clone(host),
            for_stream: BTreeSet::new(),
            consumers: BTreeSet::new(),
            watched: BTreeSet::new(),
        }
    }

    /// Listens on the subjects that `config` calls for, in one change that no message falls between.
    pub(super) fn configure(&mut self, config: &StreamConfig) {
        let name = &self.host.name;
        let mut wanted: BTreeSet<Key> =
            config.subjects.iter().map(|subject| key(Input::Publish, subject)).collect();
        // The longer form of an ack subject has a domain and an account before the stream.
        wanted.insert(key(Input::Ack, &format!("$JS.ACK.*.*.{name}.*.*.*.*.*.>")));
        wanted.insert(key(Input::LetterAnswer, &format!("{LETTER_PREFIX}{name}.>")));
        if config.allow_direct {
            wanted.insert(key(Input::Direct, &format!("$JS.API.DIRECT.GET.{name}")));
            wanted.insert(key(Input::Direct, &format!("$JS.API.DIRECT.GET.{name}.>")));
        }
        let mut edit = self.attachment.edit();
        self.for_stream.difference(&wanted).for_each(|key| unsubscribe(&mut edit, key));
        wanted.difference(&self.for_stream).for_each(|key| subscribe(&mut edit, key));
        self.for_stream = wanted;
    }

    /// Follows the consumers' changes. With `complete`, they list all that there is.
    pub(super) fn apply(&mut self, changes: Vec<Change>, complete: bool) {
        let mut gone = BTreeSet::new();
        if complete {
            gone.clone_from(&self.consumers);
            self.unwatch_all();
        }
        let watches = Arc::clone(&self.host.tenant.watches);
        for change in changes {
            match change {
                Change::Created(name) => {
                    gone.remove(&name);
                    self.edit_consumer(&name, subscribe);
                    self.consumers.insert(name);
                }
                Change::Deleted(name) => self.forget_consumer(&name),
                Change::Watch(subject) => {
                    if self.watched.insert(subject.clone()) {
                        watches.add(subject.clone(), &self.host);
                        // A subscription may have come between the consumer's look and now.
                        self.host.signal(|signals| signals.interests.add(&subject));
                    }
                }
                Change::Unwatch(subject) => {
                    self.watched.remove(&subject);
                    watches.remove(&subject, &self.host);
                }
            }
        }
        gone.iter().for_each(|name| self.forget_consumer(name));
    }

    /// Listens to nothing, as another server leads the stream or soon will.
    #[inline]
    pub(super) fn clear(&mut self) {
        if !self.for_stream.is_empty() {
            let mut edit = self.attachment.edit();
            std::mem::take(&mut self.for_stream).iter().for_each(|key| unsubscribe(&mut edit, key));
            drop(edit);
            self.apply(Vec::new(), true);
        }
    }

    fn forget_consumer(&mut self, name: &str) {
        self.edit_consumer(name, unsubscribe);
        self.consumers.remove(name);
    }

    fn edit_consumer(&self, consumer: &str, change: fn(&mut Edit<'_>, &str)) {
        let stream = &self.host.name;
        let keys = [
            key(Input::Pull, &format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}")),
            key(Input::Ack, &format!("$JS.ACK.{stream}.{consumer}.*.*.*.*.*")),
            key(Input::FlowControl, &format!("$JS.FC.{stream}.{consumer}.*")),
        ];
        let mut edit = self.attachment.edit();
        keys.iter().for_each(|key| change(&mut edit, key));
    }

    fn unwatch_all(&mut self) {
        for subject in std::mem::take(&mut self.watched) {
            self.host.tenant.watches.remove(&subject, &self.host);
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.unwatch_all();
    }
}

fn key(input: Input, filter: &str) -> Key {
    format!("{}{filter}", char::from(input as u8))
}

/// Names and subjects have been checked, so every key is a token and holds a filter.
fn subscribe(edit: &mut Edit<'_>, key: &str) {
    let filter = key.get(1..).and_then(|filter| Filter::new(filter).ok());
    if let (Some(sid), Some(filter)) = (Token::new(key.as_bytes()), filter) {
        edit.subscribe(sid, filter, None);
    }
}

fn unsubscribe(edit: &mut Edit<'_>, key: &str) {
    if let Some(sid) = Token::new(key.as_bytes()) {
        edit.unsubscribe(sid, 0);
    }
}
