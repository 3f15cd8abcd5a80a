//! Pulling a stored stream in batches, and acknowledging each message.
//!
//! The consumer is durable, with explicit acks and every other default. One pull is out at a time;
//! the acks for what one read brought go out in one write, and the next pull follows a batch's last
//! ack. A phase ends when the consumer's info shows that every ack has been applied.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gnatwire_testkit::Client;

use super::publish::{Content, PAYLOAD, Writers};
use crate::contender::{Contender, Syncing};
use crate::host::cpu_time;
use crate::load::connection::{Connection, PATIENCE};
use crate::load::delivery::STREAM;
use crate::load::frame::Template;
use crate::measure::{Measure, Readings, Unit};

pub(super) const TIME_PER_MESSAGE: Measure =
    Measure { name: "time per message", unit: Unit::Nanoseconds };
pub(super) const CPU_PER_MESSAGE: Measure =
    Measure { name: "CPU per message", unit: Unit::Nanoseconds };

const BATCH: u64 = 500;
const WARM_UP_MESSAGES: u64 = 50_000;
/// The measurement ends early if it runs out of these.
const MESSAGES: u64 = 750_000;
/// How long filling or draining a whole stream may take.
pub(super) const LONGEST_PHASE: Duration = Duration::from_secs(15 * 60);

pub(super) fn run(contender: &Contender, duration: Duration) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        fill(server.addr(), WARM_UP_MESSAGES + MESSAGES)?;
        let mut reader = Reader::start(server.addr())?;
        reader.read(WARM_UP_MESSAGES, LONGEST_PHASE)?;

        let cpu_before = cpu_time(server.pid())?;
        let started = Instant::now();
        let messages = reader.read(MESSAGES, duration)? as f64;
        let elapsed = started.elapsed();
        let cpu = cpu_time(server.pid())? - cpu_before;
        Ok(Readings(vec![
            (TIME_PER_MESSAGE, elapsed.as_nanos() as f64 / messages),
            (CPU_PER_MESSAGE, cpu.as_nanos() as f64 / messages),
        ]))
    })
}

/// A work queue, with a producer that has 1,000 in flight while the consumer drains it.
pub(super) fn work_queue(contender: &Contender) -> Result<Readings> {
    const JOBS: u64 = 200_000;
    contender.with_jetstream(Syncing::Default, |server| {
        let settings = r#""subjects":["bench"],"retention":"workqueue""#;
        let mut writers =
            Writers::start_with(Content { settings, ..Content::PLAIN }, server.addr(), 1, 1000)?;
        let (mut reader, started) = (Reader::start(server.addr())?, Instant::now());
        let producer = std::thread::spawn(move || writers.write(JOBS, LONGEST_PHASE));
        let counts = (reader.read(JOBS, LONGEST_PHASE)?, super::join(producer.join())?);
        let (elapsed, state) = (
            started.elapsed(),
            &reader.control.api(&format!("STREAM.INFO.{STREAM}"), "")?["state"],
        );
        ensure!(counts == (JOBS, JOBS) && state["messages"] == 0, "{counts:?} jobs left {state}");
        Ok(Readings(vec![(TIME_PER_MESSAGE, elapsed.as_nanos() as f64 / JOBS as f64)]))
    })
}

/// Creates the stream and stores `count` messages from one connection, so that their order is known.
pub(super) fn fill(server: SocketAddr, count: u64) -> Result<()> {
    let mut writers = Writers::start(server, 1, 4_000)?;
    let stored = writers.write(count, LONGEST_PHASE)?;
    ensure!(stored == count, "only {stored} messages were stored in {LONGEST_PHASE:?}");
    writers.finish(server)
}

/// A consumer of the stream that [`fill`] made.
pub(super) struct Reader {
    connection: Connection,
    control: Client,
    content: Template,
    received: u64,
}

impl Reader {
    pub(super) fn start(server: SocketAddr) -> Result<Self> {
        let mut control = Client::connect(server)?;
        let config = r#"{"durable_name":"C","ack_policy":"explicit"}"#;
        let request = format!(r#"{{"stream_name":"{STREAM}","config":{config}}}"#);
        control.api(&format!("CONSUMER.CREATE.{STREAM}.C"), &request)?;
        let connection = Connection::subscribed(server, "_INBOX.pull")?;
        Ok(Self { connection, control, content: Template::new("", 1, PAYLOAD), received: 0 })
    }

    /// Takes whole batches, for `count` messages or `duration`, whichever ends first. Returns how
    /// many messages that was.
    pub(super) fn read(&mut self, count: u64, duration: Duration) -> Result<u64> {
        let body = format!(r#"{{"batch":{BATCH}}}"#);
        let next = format!("$JS.API.CONSUMER.MSG.NEXT.{STREAM}.C");
        let pull = format!("PUB {next} _INBOX.pull {}\r\n{body}\r\n", body.len());
        let (first, end) = (self.received, Instant::now() + duration);
        let mut asked = first;
        let mut frames = Vec::new();
        loop {
            if self.received == asked && asked + BATCH <= first + count && Instant::now() < end {
                frames.extend_from_slice(pull.as_bytes());
                asked += BATCH;
            }
            self.connection.send(&frames)?;
            frames.clear();
            if self.received == asked {
                break;
            }
            let arrived = self.connection.exchange_deliveries(|delivery| {
                self.received += 1;
                ensure!(self.received <= asked, "a message came that was not pulled");
                let reply = delivery.stored(self.received, &mut self.content)?;
                frames.extend_from_slice(b"PUB ");
                frames.extend_from_slice(reply);
                frames.extend_from_slice(b" 4\r\n+ACK\r\n");
                Ok(())
            })?;
            ensure!(arrived, "lost: {} pulled messages never arrived", asked - self.received);
        }
        self.connection.flush()?;
        self.await_acks()?;
        Ok(self.received - first)
    }

    fn await_acks(&mut self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let info = self.control.api(&format!("CONSUMER.INFO.{STREAM}.C"), "")?;
            if info["ack_floor"]["stream_seq"] == self.received && info["num_ack_pending"] == 0 {
                return Ok(());
            }
            ensure!(Instant::now() < deadline, "lost: {} acks left {info}", self.received);
        }
    }
}
