//! Publishing into a file stream, and waiting for the PubAcks.
//!
//! Each connection keeps a fixed number of publishes in flight, each with a reply subject of its
//! own, and replaces them as their PubAcks arrive. A connection's PubAcks must come in order, no
//! sequence may be given twice, and in the end the stream must hold exactly what was acknowledged.
//! The figure is the elapsed time, up to the last PubAck, over the number of PubAcks.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use gnatwire_testkit::Client;

use super::WARM_UP;
use crate::contender::{Contender, Syncing};
use crate::host::cpu_time;
use crate::load::connection::{Connection, PATIENCE};
use crate::load::delivery::STREAM;
use crate::load::frame::{MessageId, NUMBER, Template};
use crate::load::pipeline::scatter;
use crate::measure::{Measure, Readings, Unit};

pub(super) const TIME_PER_ACK: Measure =
    Measure { name: "time per PubAck", unit: Unit::Nanoseconds };
pub(super) const CPU_PER_ACK: Measure = Measure { name: "CPU per PubAck", unit: Unit::Nanoseconds };

pub(super) const PAYLOAD: usize = 128;
const REPLY_SUBJECTS: u32 = 100_000;
/// Ends a phase early, which keeps the store under 2 GB.
pub(super) const MOST_MESSAGES: u64 = 5_000_000;

/// The shape of the traffic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Publish {
    pub(super) connections: usize,
    /// For each connection.
    pub(super) in_flight: u64,
    pub(super) syncing: Syncing,
}

impl Publish {
    pub(super) fn run(self, contender: &Contender, duration: Duration) -> Result<Readings> {
        contender.with_jetstream(self.syncing, |server| {
            let mut writers = Writers::start(server.addr(), self.connections, self.in_flight)?;
            writers.write(MOST_MESSAGES, WARM_UP)?;

            let cpu_before = cpu_time(server.pid())?;
            let started = Instant::now();
            let acks = writers.write(MOST_MESSAGES, duration)? as f64;
            let elapsed = started.elapsed();
            let cpu = cpu_time(server.pid())? - cpu_before;

            writers.finish(server.addr())?;
            Ok(Readings(vec![
                (TIME_PER_ACK, elapsed.as_nanos() as f64 / acks),
                (CPU_PER_ACK, cpu.as_nanos() as f64 / acks),
            ]))
        })
    }
}

/// What is published, and into what kind of stream.
#[derive(Clone, Copy, Debug)]
pub(super) struct Content {
    /// The members of the stream's config, apart from its name.
    pub(super) settings: &'static str,
    pub(super) subject: &'static str,
    /// If given, a number below this ends the subject. Each comes once before any is repeated.
    pub(super) keys: Option<u64>,
    pub(super) payload: usize,
}

impl Content {
    pub(super) const PLAIN: Self = Self {
        settings: r#""subjects":["bench"],"storage":"file""#,
        subject: "bench",
        keys: None,
        payload: PAYLOAD,
    };
    const KEY_DIGITS: usize = 7;

    /// Writes the key of the message at `sequence` into its frame.
    fn stamp_key(&self, sequence: u64, frame: &mut [u8]) {
        let Some(keys) = self.keys else { return };
        let mut key = scatter(sequence, keys);
        for digit in frame["PUB ".len() + self.subject.len()..][..Self::KEY_DIGITS].iter_mut().rev()
        {
            (*digit, key) = (b'0' + (key % 10) as u8, key / 10);
        }
    }
}

/// Connections that fill the stream, all served by the calling thread.
pub(super) struct Writers {
    writers: Vec<Writer>,
    content: Content,
    in_flight: u64,
    sent: u64,
    acked: u64,
    /// A bit for each of the stream's sequences: whether a PubAck has named it.
    given: Vec<u64>,
    frames: Vec<u8>,
}

struct Writer {
    connection: Connection,
    template: Template,
    inbox: String,
    sent: u64,
    acked: u64,
    last_sequence: u64,
}

impl Writers {
    /// Creates the stream, with every default, and connects.
    pub(super) fn start(server: SocketAddr, connections: usize, in_flight: u64) -> Result<Self> {
        Self::start_with(Content::PLAIN, server, connections, in_flight)
    }

    /// Creates the stream that `content` describes, and connects.
    pub(super) fn start_with(
        content: Content,
        server: SocketAddr,
        connections: usize,
        in_flight: u64,
    ) -> Result<Self> {
        let Content { settings, subject, keys, payload } = content;
        let key = "0".repeat(keys.map_or(0, |_| Content::KEY_DIGITS));
        let config = format!(r#"{{"name":"{STREAM}",{settings}}}"#);
        Client::connect(server)?.api(&format!("STREAM.CREATE.{STREAM}"), &config)?;
        let writer = |index: usize| {
            let inbox = format!("_INBOX.bench{index}.");
            let connection = Connection::subscribed(server, &format!("{inbox}*"))?;
            // A lone publisher that waits for each PubAck has nothing to poll for.
            connection.set_nonblocking(connections > 1 || in_flight > 1)?;
            let line = format!("PUB {subject}{key} {inbox}{NUMBER}");
            let template = Template::new(&line, REPLY_SUBJECTS, payload);
            Ok(Writer { connection, template, inbox, sent: 0, acked: 0, last_sequence: 0 })
        };
        let writers = (0..connections).map(writer).collect::<Result<_>>()?;
        Ok(Self {
            writers,
            content,
            in_flight,
            sent: 0,
            acked: 0,
            given: Vec::new(),
            frames: Vec::new(),
        })
    }

    /// Publishes `count` messages or for `duration`, whichever ends first, and waits for the
    /// PubAcks. Returns how many there were.
    pub(super) fn write(&mut self, count: u64, duration: Duration) -> Result<u64> {
        let (first, end) = (self.sent, Instant::now() + duration);
        let mut last = first + count;
        self.given.resize(last as usize / 64 + 1, 0);
        (0..self.writers.len()).try_for_each(|index| self.refill(index, last))?;
        let mut ready = Vec::new();
        while self.acked < self.sent {
            self.wait(&mut ready)?;
            if Instant::now() >= end {
                last = self.sent;
            }
            for &index in &ready {
                self.collect(index)?;
                self.refill(index, last)?;
            }
        }
        Ok(self.acked - first)
    }

    /// Checks that nothing more arrives, and that the stream holds what was acknowledged.
    pub(super) fn finish(mut self, server: SocketAddr) -> Result<()> {
        for Writer { connection, .. } in &mut self.writers {
            connection.set_nonblocking(false)?;
            connection.flush()?;
        }
        expect_stored(&mut Client::connect(server)?, self.acked)
    }

    /// Sleeps until some connections are ready, and lists them.
    fn wait(&self, ready: &mut Vec<usize>) -> Result<()> {
        ready.clear();
        if self.writers.len() == 1 && self.in_flight == 1 {
            ready.push(0);
            return Ok(());
        }
        *ready = Connection::ready(self.writers.iter().map(|writer| &writer.connection), PATIENCE)?;
        ensure!(!ready.is_empty(), "lost: {} PubAcks never arrived", self.sent - self.acked);
        Ok(())
    }

    fn collect(&mut self, index: usize) -> Result<()> {
        let Writer { connection, inbox, sent, acked, last_sequence, .. } = &mut self.writers[index];
        let arrived = connection.exchange_deliveries(|delivery| {
            let (number, sequence) = delivery.pub_ack(inbox.as_bytes())?;
            ensure!(
                acked < sent && number == *acked % u64::from(REPLY_SUBJECTS),
                "lost or reordered: connection {index} got PubAck {number} instead of {acked}"
            );
            ensure!(
                (*last_sequence + 1..=self.sent).contains(&sequence),
                "reordered: connection {index} got sequence {sequence} after {last_sequence}"
            );
            let (word, bit) = (&mut self.given[sequence as usize / 64], 1 << (sequence % 64));
            ensure!(*word & bit == 0, "duplicate: sequence {sequence} was given twice");
            *word |= bit;
            *last_sequence = sequence;
            *acked += 1;
            self.acked += 1;
            Ok(())
        })?;
        ensure!(arrived || self.in_flight > 1 || self.writers.len() > 1, "lost: no PubAck came");
        Ok(())
    }

    /// Fills a connection's window, unless that would take the total past `last`.
    fn refill(&mut self, index: usize, last: u64) -> Result<()> {
        let Writer { connection, template, sent, acked, .. } = &mut self.writers[index];
        let count = (self.in_flight - (*sent - *acked)).min(last - self.sent);
        if count == 0 {
            return Ok(());
        }
        self.frames.clear();
        for sequence in *sent..*sent + count {
            let start = self.frames.len();
            self.frames.extend_from_slice(template.frame(MessageId { publisher: index, sequence }));
            self.content.stamp_key(sequence, &mut self.frames[start..]);
        }
        *sent += count;
        self.sent += count;
        connection.send(&self.frames)
    }
}

/// Checks that the stream holds the sequences from 1 to `count`, and no others.
pub(super) fn expect_stored(client: &mut Client, count: u64) -> Result<()> {
    let state = &client.api(&format!("STREAM.INFO.{STREAM}"), "")?["state"];
    let is_whole = state["messages"] == count && state["last_seq"] == count;
    ensure!(is_whole, "{count} messages were acknowledged, but the stream has {state}");
    Ok(())
}
