//! A stream's subscriptions. Each stream and consumer has its own, so a request for one that does not
//! exist is told at once that nobody responds. In a cluster only the leader has any.

use std::collections::BTreeSet;
use std::sync::Arc;

use gnatwire_core::routing::{Attachment, Edit, Kind, Membership};
use gnatwire_jetstream_api::StreamConfig;
use gnatwire_proto::Token;
use gnatwire_subject::Filter;

use super::Host;
use super::door::Door;
use crate::address::Address;
use crate::consumer::{Change, LETTER_PREFIX};
use crate::stream::{Input, Listening};

/// Where a stream and its mirrors share direct gets, as in nats-server.
const GETS_QUEUE: &str = "_sys_";

/// An [`Input`]'s byte and then a filter, which together serve as the sid. The byte is in upper case
/// for a member of [`GETS_QUEUE`].
type Key = String;

pub(super) struct Listener {
    pub attachment: Attachment,
    host: Arc<Host>,
    address: Address,
    /// What the config calls for, but for direct gets.
    configured: BTreeSet<Key>,
    allows_direct: bool,
    listening: Listening,
    /// The subscriptions that follow from those three.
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
            address: Address::new(host.tenant.name(), &host.engine.options),
            configured: BTreeSet::new(),
            allows_direct: false,
            listening: Listening::default(),
            for_stream: BTreeSet::new(),
            consumers: BTreeSet::new(),
            watched: BTreeSet::new(),
        }
    }

    /// Listens on the subjects that `config` calls for, in one change that no message falls between.
    pub(super) fn configure(&mut self, config: &StreamConfig) {
        let (name, address) = (&self.host.name, self.address.tokens());
        let subjects = config.subjects.iter().map(|subject| key(Input::Publish, subject));
        let own = [
            key(Input::Ack, &format!("$JS.ACK.{address}.{name}.*.*.*.*.*.>")),
            key(Input::LetterAnswer, &format!("{LETTER_PREFIX}{name}.>")),
        ];
        (self.configured, self.allows_direct) =
            (subjects.chain(own).collect(), config.allow_direct);
        self.refresh();
    }

    /// Listens to what the stream now asks for besides.
    pub(super) fn listen(&mut self, listening: Listening) {
        self.listening = listening;
        self.refresh();
    }

    fn refresh(&mut self) {
        let Listening { feeds, gets_of, shares_gets } = &self.listening;
        let mut wanted = self.configured.clone();
        wanted.extend(feeds.iter().map(|subject| key(Input::Feed, subject)));
        let own = self.allows_direct.then_some((&self.host.name, *shares_gets));
        for (stream, is_shared) in own.into_iter().chain(gets_of.iter().map(|it| (it, true))) {
            let tag = char::from(Input::Direct as u8);
            let tag = if is_shared { tag.to_ascii_uppercase() } else { tag };
            wanted.extend(["", ".>"].map(|rest| format!("{tag}$JS.API.DIRECT.GET.{stream}{rest}")));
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
            self.listening = Listening::default();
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
            key(Input::FlowControl, &format!("{}.*", self.address.flow_control(stream, consumer))),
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
        let is_shared = key.starts_with(|tag: char| tag.is_ascii_uppercase());
        edit.subscribe(sid, filter, is_shared.then(|| Membership::new(GETS_QUEUE)).flatten());
    }
}

fn unsubscribe(edit: &mut Edit<'_>, key: &str) {
    if let Some(sid) = Token::new(key.as_bytes()) {
        edit.unsubscribe(sid, 0);
    }
}
