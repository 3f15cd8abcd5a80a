//! A server that does its work when the test says so.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gnatwire_core::routing::{
    Account, Attachment, Delivery, Envelope, Fill, Handover, Kind, Origin, Pressure, Receiver,
    Stage, Stall,
};
use gnatwire_core::{Broker, Filter, Message};
use gnatwire_jetstream_api::{MessageResponse, read_response};
use gnatwire_proto::{MessageRef, Token};
use gnatwire_store::{FaultyDisk, Time};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::Waiter;
use crate::shell::{Engine, Platform};
use crate::{AccountLimits, JetStream, Options, OptionsError, Quota, StartError, Storage};

/// What outlives a server.
#[derive(Clone)]
pub(super) struct Machine {
    pub disk: FaultyDisk,
    pub options: Options,
    pub broker: gnatwire_core::Options,
    clock: Arc<AtomicU64>,
}

impl Machine {
    pub(super) fn new(seed: u64) -> Self {
        let mut options = Options::new(Storage::Directory("/data".into()));
        (options.max_memory, options.max_file) = (Some(1 << 30), Some(1 << 30));
        let clock = Arc::new(AtomicU64::new(1_800_000_000_000_000_000));
        Self { disk: FaultyDisk::new(seed), options, broker: Default::default(), clock }
    }

    /// With these accounts, which all have JetStream.
    pub(super) fn with_accounts(names: &[&str]) -> Self {
        let mut machine = Self::new(1);
        for &name in names {
            machine.broker.accounts.insert(name.to_owned(), Default::default());
            machine.limit(name, |_| {});
        }
        machine
    }

    pub(super) fn limit(&mut self, account: &str, set: impl FnOnce(&mut AccountLimits)) {
        let mut limits = AccountLimits::default();
        set(&mut limits);
        self.options.accounts.insert(account.to_owned(), limits.into());
    }

    pub(super) fn start(&self) -> Rig {
        self.start_with(|_| {}).unwrap()
    }

    pub(super) fn start_with(&self, adjust: impl FnOnce(&mut Platform)) -> Result<Rig, StartError> {
        let clock = Arc::clone(&self.clock);
        let mut platform = Platform::real();
        (platform.threads, platform.seed) = (0, clock.fetch_add(1, Relaxed));
        platform.clock = Box::new(move || Time(clock.load(Relaxed)));
        // Small enough that a short test sees new segments, checkpoints and compaction.
        let folder = &mut platform.folder;
        (folder.segment_bytes, folder.checkpoint_bytes) = (16 << 10, 8 << 10);
        (folder.page_messages, folder.reserve_bytes) = (8, 64 << 10);
        adjust(&mut platform);

        let broker = Broker::new(self.broker.clone()).unwrap();
        let engine = Engine::new(self.options.clone(), platform);
        let jetstream = JetStream::open(Arc::new(self.disk.clone()), &broker, Arc::clone(&engine))?;
        let (account, (clients, tap)) =
            (Mutex::new(broker.account("$G").unwrap()), Default::default());
        let rig = Rig { machine: self.clone(), engine, jetstream, broker, clients, account, tap };
        rig.on("$G");
        Ok(rig)
    }

    /// Moves the clock while no server runs.
    pub(super) fn pass(&self, time: Duration) {
        self.clock.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Flips a bit wherever `text` is on the disk, and says in how many places.
    pub(super) fn damage(&self, text: &str) -> usize {
        let places = self.find(text);
        places.iter().for_each(|(path, at)| self.disk.flip_bit(path, *at as u64 * 8).unwrap());
        places.len()
    }

    pub(super) fn find(&self, text: &str) -> Vec<(PathBuf, usize)> {
        let mut places = Vec::new();
        for (path, bytes) in self.disk.files() {
            places.extend(memchr::memmem::find_iter(&bytes, text).map(|at| (path.clone(), at)));
        }
        places
    }
}

/// The client's subscription to `inbox.>`.
#[derive(Default)]
pub(super) struct Tap {
    received: Mutex<Vec<Message>>,
    /// While this is set, the client says that it is falling behind.
    pub pressure: Mutex<Option<Pressure>>,
}

impl Receiver for Tap {
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        stage.messages().push(delivery.envelope.message().clone());
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        self.received.lock().append(stage.messages());
        let stall = self.pressure.lock().as_mut().and_then(|pressure| pressure.insist(Fill::High));
        stall.map_or(Handover::Done, Handover::Behind)
    }

    fn close(&self) {}
}

/// A running server and a client. Dropping it shuts the server down.
pub(super) struct Rig {
    machine: Machine,
    pub engine: Arc<Engine>,
    pub jetstream: JetStream,
    pub broker: Broker,
    /// One in each account that the test has used. They share the tap.
    clients: Mutex<BTreeMap<String, Attachment>>,
    account: Mutex<Arc<Account>>,
    pub tap: Arc<Tap>,
}

impl Rig {
    /// Makes this the account of all that follows.
    pub(super) fn on(&self, account: &str) -> &Self {
        *self.account.lock() = self.broker.account(account).unwrap();
        self.clients.lock().insert(account.to_owned(), self.attach(Kind::Client, "inbox.>"));
        self
    }

    /// Subscribes the tap as a receiver of its own.
    pub(super) fn attach(&self, kind: Kind, filter: &str) -> Attachment {
        let attachment = self.account().attach(self.tap.clone(), kind);
        attachment.edit().subscribe(Token::new(b"1").unwrap(), Filter::new(filter).unwrap(), None);
        attachment
    }

    /// Adds a subscription to the client's.
    pub(super) fn listen(&self, filter: &str) {
        let (sid, filter) = (Token::new(filter.as_bytes()).unwrap(), Filter::new(filter).unwrap());
        self.clients.lock()[self.account().name()].edit().subscribe(sid, filter, None);
    }

    /// Puts another machine's options in force.
    pub(super) fn reload(&self, next: &Machine) -> Result<(), OptionsError> {
        let prepared = self.jetstream.prepare(next.options.clone(), &next.broker)?;
        self.broker.reload(next.broker.clone()).unwrap();
        prepared.ask(&(Arc::new(()) as Waiter));
        self.settle();
        Ok(())
    }

    pub(super) fn set_account(&self, name: &str, quota: Option<Quota>) -> Result<(), OptionsError> {
        self.jetstream.accounts.set(name, quota, &(Arc::new(()) as Waiter))?;
        self.settle();
        Ok(())
    }

    /// Routes a client's message, without letting the server work.
    pub(super) fn send(&self, subject: &str, headers: &str, payload: &[u8]) -> Option<Stall> {
        self.send_as(Kind::Client, subject, "inbox.reply", headers, payload)
    }

    pub(super) fn send_as(
        &self,
        origin: Kind,
        subject: &str,
        reply: &str,
        headers: &str,
        payload: &[u8],
    ) -> Option<Stall> {
        let headers = if headers.is_empty() {
            String::new()
        } else {
            format!("NATS/1.0\r\n{headers}\r\n\r\n")
        };
        let (subject, reply) =
            (Token::new(subject.as_bytes()).unwrap(), Token::new(reply.as_bytes()));
        let message = MessageRef { subject, reply, headers: headers.as_bytes(), payload };
        let account = self.account();
        let mut batch = account.batch(Origin::new(origin));
        batch.publish(&Envelope::borrowed(message));
        batch.finish()
    }

    pub(super) fn account(&self) -> Arc<Account> {
        Arc::clone(&self.account.lock())
    }

    /// What has arrived since the last call.
    pub(super) fn received(&self) -> Vec<Message> {
        std::mem::take(&mut self.tap.received.lock())
    }

    /// Lets the server do all that is due, and returns what has arrived.
    pub(super) fn settle(&self) -> Vec<Message> {
        self.engine.timer.fire(self.engine.now());
        while self.engine.pool.help() {}
        self.received()
    }

    pub(super) fn pass(&self, time: Duration) -> Vec<Message> {
        self.machine.clock.fetch_add(time.as_nanos() as u64, Relaxed);
        self.settle()
    }

    /// Sends a request that must get exactly one answer, in JSON.
    pub(super) fn request(&self, subject: &str, headers: &str, payload: &str) -> Value {
        self.send(subject, headers, payload.as_bytes());
        match &self.settle()[..] {
            [answer] => body(answer),
            answers => panic!("{subject} was answered with {answers:?}"),
        }
    }

    pub(super) fn publish(&self, subject: &str, payload: &str) -> Value {
        self.request(subject, "", payload)
    }

    pub(super) fn api(&self, subject: &str, body: Value) -> Value {
        self.request(&format!("$JS.API.{subject}"), "", &body.to_string())
    }

    /// Creates a stream on the subjects under its name.
    pub(super) fn try_create(&self, name: &str, mut config: Value) -> Value {
        config["name"] = name.into();
        config["subjects"] = json!([format!("{name}.>")]);
        self.api(&format!("STREAM.CREATE.{name}"), config)
    }

    #[track_caller]
    pub(super) fn create(&self, name: &str, config: Value) {
        assert_ok(&self.try_create(name, config));
    }

    pub(super) fn consume(&self, stream: &str, name: &str) -> Value {
        let config = json!({"durable_name": name, "ack_policy": "explicit"});
        self.api(
            &format!("CONSUMER.CREATE.{stream}.{name}"),
            json!({"stream_name": stream, "config": config}),
        )
    }

    pub(super) fn state(&self, stream: &str) -> Value {
        self.api(&format!("STREAM.INFO.{stream}"), json!({}))["state"].take()
    }

    /// Every message of a stream, as its sequence, subject and payload.
    pub(super) fn contents(&self, stream: &str) -> Vec<String> {
        let mut all = Vec::new();
        loop {
            let after = all.last().map_or(0, |(seq, _)| *seq);
            let request = json!({"seq": after + 1, "next_by_subj": ">"});
            let answer = self.api(&format!("STREAM.MSG.GET.{stream}"), request).to_string();
            let Ok(MessageResponse { message: it, .. }) = read_response(answer.as_bytes()) else {
                return all.into_iter().map(|(seq, text)| format!("{seq} {text}")).collect();
            };
            all.push((it.seq, format!("{} {}", it.subject, String::from_utf8_lossy(&it.data))));
        }
    }

    /// The messages that a pull gets at once.
    pub(super) fn fetch(&self, stream: &str, consumer: &str, batch: usize) -> Vec<Message> {
        let request = json!({"batch": batch, "no_wait": true}).to_string();
        self.send(
            &format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"),
            "",
            request.as_bytes(),
        );
        self.settle().into_iter().filter(|message| message.reply.is_some()).collect()
    }

    /// Acks a delivery, and says whether that was confirmed.
    pub(super) fn ack(&self, delivery: &Message) -> bool {
        self.send(delivery.reply.as_ref().unwrap(), "", b"+ACK");
        !self.settle().is_empty()
    }

    /// Cuts the power, and turns it on again.
    pub(super) fn crash(self) {
        let disk = self.machine.disk.clone();
        disk.cut_power_at(disk.operations());
        drop(self);
        disk.restart();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.jetstream.close();
            self.settle();
        }
    }
}

pub(super) fn body(message: &Message) -> Value {
    serde_json::from_slice(&message.payload).unwrap_or_else(|_| panic!("not JSON: {message:?}"))
}

pub(super) fn error_code(answer: &Value) -> Option<u64> {
    answer["error"]["err_code"].as_u64()
}

#[track_caller]
pub(super) fn assert_ok(answer: &Value) {
    assert_eq!(error_code(answer), None, "{answer}");
}

/// The stream sequence of a delivery.
pub(super) fn sequence(delivery: &Message) -> u64 {
    delivery.reply.as_ref().unwrap().tokens().nth(5).unwrap().parse().unwrap()
}
