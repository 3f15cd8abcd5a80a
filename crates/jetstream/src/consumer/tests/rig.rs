//! Just enough of a stream to drive its consumers.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gnatwire_jetstream_api::{
    AckSubject, ApiError, ConsumerInfo, ConsumerRequest, Retention, StreamConfig,
};
use gnatwire_store::{
    BadNote, Folder, FolderOptions, LogId, MemoryDisk, Replay, Sequence, Store, Time,
};
use gnatwire_subject::Filter;
use serde_json::{Value, json};

use crate::consumer::{Consumers, CreateConsumer};
use crate::outbox::{Outbox, Sent};
use crate::rules::Limits;
use crate::turn::{Environment, Turn};

pub(super) const START: Time = Time(1_800_000_000_000_000_000);
pub(super) const MS: u64 = 1_000_000;
pub(super) const SECOND: u64 = 1000 * MS;
const LOG: LogId = LogId(1);

/// Everybody listens to everything, apart from `deaf`; to a deliver subject, only `subscribed`.
#[derive(Debug, Default)]
pub(super) struct World {
    pub deaf: BTreeSet<String>,
    pub subscribed: BTreeSet<(String, Option<String>)>,
    pub is_behind: bool,
    pub address: crate::address::Address,
    draws: u64,
}

impl Environment for World {
    fn has_interest(&self, subject: &[u8]) -> bool {
        !self.deaf.contains(str::from_utf8(subject).unwrap())
    }

    fn has_exact_interest(&self, subject: &[u8], queue: Option<&str>) -> bool {
        let subject = String::from_utf8_lossy(subject).into_owned();
        self.subscribed.contains(&(subject, queue.map(str::to_owned)))
    }

    fn is_behind(&self, _subject: &[u8]) -> bool {
        self.is_behind
    }

    fn has_room_for_ids(&self) -> bool {
        true
    }

    fn staging_room(&self) -> crate::turn::Staging {
        Default::default()
    }

    fn address(&self) -> &crate::address::Address {
        &self.address
    }

    fn random(&mut self) -> u64 {
        self.draws += 1;
        fastrand::Rng::with_seed(self.draws).u64(..)
    }
}

struct Fold<'a>(&'a mut Consumers);

impl Replay for Fold<'_> {
    fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        self.0.restore(key, blob)
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        self.0.note(note)
    }
}

/// A stream `S` on `s.>`. Where no consumer is named, it is `C`.
pub(super) struct Rig {
    pub now: Time,
    pub store: Store,
    pub config: StreamConfig,
    pub consumers: Consumers,
    pub world: World,
    pub out: Outbox,
    /// The advisories so far, with their subjects.
    pub events: Vec<(String, Value)>,
    sent: Vec<Sent>,
    folder: Folder,
}

impl Rig {
    pub(super) fn new() -> Self {
        Self::with(Retention::Limits)
    }

    pub(super) fn with(retention: Retention) -> Self {
        let disk = Arc::new(MemoryDisk::new());
        let mut options = FolderOptions::default();
        (options.segment_bytes, options.reserve_bytes) = (64 << 10, 4 << 10);
        let folder = Folder::open(disk, Path::new("/store"), options).unwrap();
        let mut config = StreamConfig::new("S");
        (config.subjects, config.retention) = (vec!["s.>".into()], retention);
        Self {
            now: START,
            store: folder.create(LOG).unwrap(),
            config,
            consumers: Consumers::default(),
            world: World::default(),
            out: Outbox::default(),
            events: Vec::new(),
            sent: Vec::new(),
            folder,
        }
    }

    /// Gives the consumers an input, and does not run them.
    pub(super) fn input<T>(&mut self, act: impl FnOnce(&mut Consumers, &mut Turn<'_>) -> T) -> T {
        let Self { now, store, config, consumers, world, out, .. } = self;
        act(
            consumers,
            &mut Turn { now: *now, store, config, limits: &Limits::default(), out, env: world },
        )
    }

    /// Gives the consumers an input, and runs them until they have nothing more to do.
    pub(super) fn step<T>(&mut self, act: impl FnOnce(&mut Consumers, &mut Turn<'_>) -> T) -> T {
        let result = self.input(act);
        for _ in 0..1000 {
            self.input(Consumers::run).unwrap();
            let outputs = self.out.take_all();
            let is_quiet = outputs.is_empty();
            for sent in outputs {
                if sent.route.starts_with("$JS.EVENT.") {
                    self.events.push((sent.route, serde_json::from_slice(&sent.payload).unwrap()));
                } else {
                    self.sent.push(sent);
                }
            }
            if is_quiet && self.consumers.deadline().is_none_or(|deadline| deadline > self.now) {
                self.store.commit().unwrap();
                return result;
            }
        }
        panic!("the consumers never come to rest");
    }

    /// Moves the clock, stopping at each deadline on the way.
    pub(super) fn wait(&mut self, nanos: u64) {
        let end = self.now + Duration::from_nanos(nanos);
        while let Some(deadline) = self.consumers.deadline().filter(|&deadline| deadline <= end) {
            self.now = self.now.max(deadline);
            self.step(|_, _| ());
        }
        self.now = end;
    }

    pub(super) fn checkpoint(&mut self) {
        self.store.checkpoint(self.consumers.checkpoint());
        self.store.commit().unwrap();
        while let Some(job) = self.store.upkeep(true) {
            self.store.finish_upkeep(job.run()).unwrap();
        }
    }

    /// Loses all that is not committed, as a crash does.
    pub(super) fn restart(&mut self) {
        (self.store, self.consumers, self.out) =
            (Store::memory(), Consumers::default(), Outbox::default());
        self.store = self.folder.open_log(LOG, None, &mut Fold(&mut self.consumers)).unwrap();
        self.step(Consumers::recovered);
    }

    /// One message for each letter, on `s.<letter>`.
    pub(super) fn publish(&mut self, letters: &str) {
        for letter in letters.chars() {
            self.publish_to(&format!("s.{letter}"), b"", b"hello");
        }
    }

    pub(super) fn publish_to(&mut self, subject: &str, headers: &[u8], payload: &[u8]) {
        self.step(|consumers, turn| {
            let subject = subject.as_bytes();
            if turn.config.retention == Retention::Interest && !consumers.wants(subject) {
                return turn.store.skip_to(turn.store.state().last.next().next());
            }
            consumers
                .stored(turn.store.append(turn.now, subject, headers, payload).unwrap(), subject);
        });
    }

    pub(super) fn remove(&mut self, seq: u64) {
        self.step(|consumers, turn| {
            if let Some(removed) = turn.store.remove(Sequence(seq), false).unwrap() {
                consumers.removed(Sequence(seq), removed.subject(), turn);
            }
        });
    }

    pub(super) fn purge(&mut self, filter: Option<&str>, below: u64) {
        let filter = filter.map(|filter| Filter::new(filter).unwrap());
        self.step(|consumers, turn| {
            let below = Sequence(below).min(turn.store.state().last.next());
            if turn.store.purge(filter.as_ref(), below).unwrap() > 0 {
                consumers.purged(filter.as_ref(), turn);
            }
        });
    }

    /// Removes the oldest messages in bulk, as `max_age` does.
    pub(super) fn expire(&mut self, below: u64) {
        self.step(|consumers, turn| {
            turn.store.purge(None, Sequence(below).min(turn.store.state().last.next())).unwrap();
            consumers.thinned(turn);
        });
    }

    /// The sequences that the stream holds.
    pub(super) fn stored(&self) -> Vec<u64> {
        (1..=self.store.state().last.0).filter(|&seq| self.store.contains(Sequence(seq))).collect()
    }

    /// A request to `CONSUMER.CREATE.S[.name]`.
    pub(super) fn request(
        &mut self,
        name: Option<&str>,
        config: Value,
        action: &str,
    ) -> Result<ConsumerInfo, ApiError> {
        let body = json!({"stream_name": "S", "config": config, "action": action});
        let body: ConsumerRequest = serde_json::from_value(body).unwrap();
        let request = CreateConsumer {
            name,
            filter: None,
            durable_subject: false,
            body: &body,
            limits: &Default::default(),
        };
        self.step(|consumers, turn| consumers.create(request, turn))
    }

    /// Creates or updates a durable consumer. Its acks are explicit unless `config` says otherwise.
    pub(super) fn try_create(
        &mut self,
        name: &str,
        mut config: Value,
    ) -> Result<ConsumerInfo, ApiError> {
        config["durable_name"] = name.into();
        config.as_object_mut().unwrap().entry("ack_policy").or_insert("explicit".into());
        self.request(Some(name), config, "")
    }

    pub(super) fn create(&mut self, config: Value) -> ConsumerInfo {
        self.try_create("C", config).unwrap()
    }

    pub(super) fn delete(&mut self, name: &str) {
        self.step(|consumers, turn| consumers.delete(name, turn)).unwrap();
    }

    pub(super) fn info(&mut self, name: &str) -> ConsumerInfo {
        self.step(|consumers, turn| consumers.info(name, turn)).unwrap()
    }

    /// Positions are consumer sequence/stream sequence.
    pub(super) fn state(&mut self) -> String {
        let info = self.info("C");
        format!(
            "delivered {}/{} floor {}/{} unacked {} redelivered {} ahead {}",
            info.delivered.consumer_seq,
            info.delivered.stream_seq,
            info.ack_floor.consumer_seq,
            info.ack_floor.stream_seq,
            info.num_ack_pending,
            info.num_redelivered,
            info.num_pending
        )
    }

    pub(super) fn subscribe(&mut self, subject: &str, queue: Option<&str>) {
        self.world.subscribed.insert((subject.into(), queue.map(str::to_owned)));
        self.step(|consumers, turn| consumers.interest_changed(subject, turn));
    }

    pub(super) fn unsubscribe_all(&mut self) {
        self.world.subscribed.clear();
        self.step(Consumers::any_interest_changed);
    }

    /// Sends a pull, and leaves its answers to be taken.
    pub(super) fn ask(&mut self, name: &str, reply: &str, body: &str) {
        self.step(|consumers, turn| consumers.pull(name, reply.as_bytes(), body.as_bytes(), turn));
    }

    pub(super) fn pull(&mut self, body: Value) -> Vec<String> {
        self.ask("C", "inbox", &body.to_string());
        self.heard()
    }

    /// The stream sequences that a pull gets without waiting.
    pub(super) fn fetch(&mut self, batch: u64) -> Vec<u64> {
        self.fetch_from("C", batch)
    }

    pub(super) fn fetch_from(&mut self, name: &str, batch: u64) -> Vec<u64> {
        self.ask(name, "inbox", &json!({"batch": batch, "no_wait": true}).to_string());
        self.take().iter().filter_map(ack_subject).map(|ack| ack.stream_seq).collect()
    }

    /// Says `body` about a message, with a delivery count that is never out of date.
    pub(super) fn say(&mut self, name: &str, seq: u64, body: &str, reply: Option<&str>) {
        let subject = format!("$JS.ACK.S.{name}.1000000.{seq}.{seq}.0.0");
        let reply = reply.map(str::as_bytes);
        self.step(|consumers, turn| {
            consumers.ack(subject.as_bytes(), reply, body.as_bytes(), turn);
        });
    }

    pub(super) fn tell(&mut self, seq: u64, body: &str) {
        self.say("C", seq, body, None);
    }

    pub(super) fn ack(&mut self, seq: u64) {
        self.tell(seq, "+ACK");
    }

    /// What has been sent since the last call, apart from advisories.
    pub(super) fn take(&mut self) -> Vec<Sent> {
        std::mem::take(&mut self.sent)
    }

    /// The same in short: a delivery as its stream sequence, with `x2` if it is the second; a status
    /// as its header lines.
    pub(super) fn heard(&mut self) -> Vec<String> {
        let describe = |sent: &Sent| match ack_subject(sent) {
            Some(ack) if ack.deliveries == 1 => ack.stream_seq.to_string(),
            Some(ack) => format!("{}x{}", ack.stream_seq, ack.deliveries),
            None => sent.headers.trim_start_matches("NATS/1.0").trim().replace("\r\nNats-", ", "),
        };
        self.take().iter().map(describe).collect()
    }

    /// The bodies of the advisories whose subject has this token.
    pub(super) fn advisories(&self, token: &str) -> Vec<&Value> {
        let wanted =
            self.events.iter().filter(|(subject, _)| subject.split('.').any(|t| t == token));
        wanted.map(|(_, body)| body).collect()
    }
}

pub(super) fn ack_subject(sent: &Sent) -> Option<AckSubject<'_>> {
    AckSubject::parse(sent.reply.as_ref()?.as_bytes())
}
