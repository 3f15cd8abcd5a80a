//! JetStream with no threads, on a disk in memory and a fake clock.
//!
//! A script has a step on each line:
//!
//! | Step | Meaning |
//! |---|---|
//! | `SUBJECT[,REPLY] [Name: value]... BODY` | Publish, as in a transcript |
//! | `@ BODY` | The same, to the oldest reply subject that has not been used |
//! | `+ SECONDS` | Move the clock, by up to 65,535 s |

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gnatwire_core::routing::{
    Attachment, Delivery, Envelope, Handover, Kind, Origin, Receiver, Stage,
};
use gnatwire_core::{Broker, Filter, Message};
use gnatwire_jetstream::seam::{Platform, Scheduler, open_alone};
use gnatwire_jetstream::{JetStream, Options};
use gnatwire_proto::{MessageRef, Token};
use gnatwire_store::{FaultyDisk, FolderOptions, Time};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::samples;

/// Where the store's folder is.
pub(crate) const FOLDER: &str = "/data/jetstream";
const INBOX: &[u8] = b"inbox.a";
/// The tasks that one step may run. Streams can be set up to feed each other for ever.
const MOST_TASKS: usize = 300;

/// So small that a few messages see new segments, pages, checkpoints and compaction.
pub(crate) fn folder_options() -> FolderOptions {
    let mut options = FolderOptions::default();
    (options.segment_bytes, options.checkpoint_bytes) = (2 << 10, 2 << 10);
    (options.page_messages, options.reserve_bytes) = (4, 64);
    options
}

/// It refuses a write at a great offset, which a real disk would take and one in memory allocate for.
pub(crate) fn empty_disk() -> FaultyDisk {
    let disk = FaultyDisk::new(0);
    disk.set_capacity(Some(4 << 20));
    disk
}

/// The scripts in `seeds/scripts.txt`, for what the transcripts leave out.
pub(crate) fn scripts() -> Vec<Vec<u8>> {
    let scripts = include_str!("../seeds/scripts.txt").split("\n\n");
    samples::seeds(scripts.map(|script| format!("{}\n", script.trim_end())))
}

#[derive(Default)]
struct Tap(Mutex<Vec<Message>>);

impl Receiver for Tap {
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        stage.messages().push(delivery.envelope.message().clone());
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        self.0.lock().append(stage.messages());
        Handover::Done
    }

    fn close(&self) {}
}

/// A server and its one client. Dropping it is a crash of the process.
pub(crate) struct Server {
    pub(crate) disk: FaultyDisk,
    clock: Arc<AtomicU64>,
    scheduler: Scheduler,
    jetstream: JetStream,
    broker: Broker,
    tap: Arc<Tap>,
    _client: Attachment,
    replies: VecDeque<Vec<u8>>,
    /// Whether a step has left work undone. No further step is taken.
    is_restless: bool,
}

impl Server {
    pub(crate) fn new() -> Self {
        Self::open(empty_disk()).expect("an empty disk is sound")
    }

    pub(crate) fn open(disk: FaultyDisk) -> Option<Self> {
        Self::open_at(disk, 1_800_000_000_000_000_000)
    }

    fn open_at(disk: FaultyDisk, now: u64) -> Option<Self> {
        let clock = Arc::new(AtomicU64::new(now));
        let hands = Arc::clone(&clock);
        let mut platform = Platform::simulated(now, move || Time(hands.load(Relaxed)));
        (platform.holds_disk_work, platform.folder) = (false, folder_options());
        let mut options = Options::directory("/data");
        (options.max_memory, options.max_file) = (Some(1 << 26), Some(1 << 26));
        let broker = Broker::with_id(Default::default(), "FUZZ").unwrap();
        let scheduler = Scheduler::new(platform);
        let opened = open_alone(Arc::new(disk.clone()), &broker, options, scheduler.clone());
        let Ok(jetstream) = opened else {
            scheduler.halt();
            broker.close();
            return None;
        };

        let tap = Arc::new(Tap::default());
        let client = broker.default_account().attach(tap.clone(), Kind::Client);
        for filter in ["inbox.*", "out", "chunks"] {
            let sid = Token::new(filter.as_bytes()).unwrap();
            client.edit().subscribe(sid, Filter::new(filter).unwrap(), None);
        }
        let (replies, is_restless) = (VecDeque::new(), false);
        Some(Self {
            disk,
            clock,
            scheduler,
            jetstream,
            broker,
            tap,
            _client: client,
            replies,
            is_restless,
        })
    }

    /// Does the work that is due, and returns what the client has been sent.
    fn settle(&mut self) -> Vec<Message> {
        self.is_restless = self.is_restless || self.scheduler.run_ready(MOST_TASKS) == MOST_TASKS;
        let received = std::mem::take(&mut *self.tap.0.lock());
        let replies = received.iter().filter_map(|message| message.reply.as_ref());
        self.replies.extend(replies.map(|reply| reply.as_bytes().to_vec()));
        received
    }

    pub(crate) fn pass(&mut self, time: Duration) -> Vec<Message> {
        self.clock.fetch_add(time.as_nanos() as u64, Relaxed);
        self.settle()
    }

    /// Publishes to `SUBJECT[,REPLY]`, if a client could.
    pub(crate) fn send(&mut self, route: &[u8], headers: &[u8], payload: &[u8]) -> Vec<Message> {
        let (subject, reply) = split_once(route, b',').unwrap_or((route, INBOX));
        if let Some(subject) = Token::new(subject).filter(|_| !self.is_restless) {
            let message = MessageRef { subject, reply: Token::new(reply), headers, payload };
            let mut batch = self.broker.default_account().batch(Origin::new(Kind::Client));
            batch.publish(&Envelope::borrowed(message));
            let _ = batch.finish();
        }
        self.settle()
    }

    /// The answer to a request, or null.
    pub(crate) fn api(&mut self, subject: &str, request: &Value) -> Value {
        let subject = format!("$JS.API.{subject},inbox.api");
        let received = self.send(subject.as_bytes(), b"", request.to_string().as_bytes());
        let answer = received.iter().find(|message| message.subject == "inbox.api");
        answer.and_then(|it| serde_json::from_slice(&it.payload).ok()).unwrap_or_default()
    }

    pub(crate) fn play(&mut self, script: &[u8]) {
        for line in script.split(|&byte| byte == b'\n') {
            let (route, mut rest) = split_once(line, b' ').unwrap_or((line, b""));
            let mut headers = Vec::new();
            while let Some(header) = rest.strip_prefix(b"[").and_then(|it| split_once(it, b']')) {
                headers.extend([header.0, b"\r\n"].concat());
                rest = header.1.trim_ascii_start();
            }
            if !headers.is_empty() {
                headers = [b"NATS/1.0\r\n", &headers[..], b"\r\n"].concat();
            }
            match route {
                [b'+'] => {
                    let seconds = str::from_utf8(rest).ok().and_then(|it| it.parse::<u16>().ok());
                    self.pass(Duration::from_secs(seconds.unwrap_or(1).into()))
                }
                [b'@', ..] => {
                    let subject = self.replies.pop_front().unwrap_or_default();
                    self.send(&subject, &headers, rest)
                }
                _ => self.send(route, &headers, rest),
            };
        }
    }

    /// The configs of the streams that there are.
    pub(crate) fn streams(&mut self) -> Vec<Value> {
        let list = self.api("STREAM.LIST", &json!({}));
        list["streams"].as_array().into_iter().flatten().map(|it| it["config"].clone()).collect()
    }

    /// Reads, writes and consumes from whatever streams there are.
    pub(crate) fn use_streams(&mut self) {
        for config in self.streams() {
            let stream = config["name"].as_str().unwrap_or_default();
            let subject = config["subjects"][0].as_str().unwrap_or(stream).replace(['*', '>'], "a");
            let list = self.api(&format!("CONSUMER.LIST.{stream}"), &json!({}));
            let consumers = list["consumers"].as_array().into_iter().flatten();
            let pulls = consumers.filter_map(|it| it["name"].as_str()).map(|name| {
                format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{name} 5\n@ -NAK\n@ +ACK\n@ +TERM\n")
            });
            let pulls: String = pulls.collect();
            let script = format!(
                r#"$JS.API.STREAM.INFO.{stream} {{"deleted_details":true,"subjects_filter":">"}}
$JS.API.STREAM.MSG.GET.{stream} {{"last_by_subj":"{subject}"}}
{subject} [Nats-Msg-Id: 1] new
{pulls}+ 31
{pulls}$JS.API.STREAM.PURGE.{stream} {{"keep":1}}"#
            );
            self.play(script.as_bytes());
        }
    }

    /// Stops in good order, and says whether it could.
    pub(crate) fn close(&mut self) -> bool {
        self.jetstream.close();
        self.settle();
        !self.is_restless
    }

    /// Whatever has been accepted must keep running, and must open again.
    pub(crate) fn check_restart(mut self) {
        self.pass(Duration::from_secs(121));
        self.jetstream.health().expect("every stream is still running");
        if self.close() {
            let (disk, now) = (self.disk.clone(), self.clock.load(Relaxed));
            drop(self);
            let mut next = Self::open_at(disk, now + 1).expect("the store opens again");
            next.settle();
            next.jetstream.health().expect("every stream opens again");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.jetstream.close();
            self.scheduler.halt();
            self.broker.close();
        }
    }
}

pub(crate) fn split_once(bytes: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(at, bytes).map(|at| (&bytes[..at], &bytes[at + 1..]))
}
