//! Publishing as fast as the subscribers receive.
//!
//! Publishers take turns to write [`WRITE_BYTES`] of frames, while at most [`WINDOW_BYTES`] of
//! published frames have yet to reach their whole audience. The window keeps the server busy, and
//! keeps every subscriber far from being a slow consumer.
//!
//! The warm-up and the measured phase each end with everything delivered, and a `PING` answered on
//! every connection. The server's CPU clock is read at those two quiet points, so it covers exactly
//! the deliveries that are counted. The generator's own CPU per delivery shows in the progress
//! lines: most of it is the kernel's copying, and where it nears the server's, the generator is
//! what limits the delivery rate. It is never part of the server's figure.

use std::net::SocketAddr;
use std::process;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use gnatwire_testkit::ServerProcess;
use gnatwire_testkit::certificates::Authority;
use rustix::event::{PollFd, Timespec, poll};

use super::churn::Churn;
use super::{WARM_UP, route};
use crate::contender::Contender;
use crate::host::cpu_time;
use crate::load::connection::{Connection, PATIENCE};
use crate::load::frame::{Batch, NUMBER, Template};
use crate::load::ledger::{Audience, Ledger};
use crate::measure::{Measure, Readings, Unit};

pub(super) const CPU_PER_DELIVERY: Measure =
    Measure { name: "CPU per delivery", unit: Unit::Nanoseconds };
pub(super) const DELIVERY_RATE: Measure = Measure { name: "deliveries", unit: Unit::PerSecond };
const GENERATOR_CPU: Measure = Measure { name: "generator's CPU", unit: Unit::Nanoseconds };

const WRITE_BYTES: usize = 128 * 1024;
const WINDOW_BYTES: usize = 2 * 1024 * 1024;
/// Ends a phase early, which bounds the ledger.
const MOST_MESSAGES: u64 = 1_000_000_000;

/// The shape of the traffic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flood<'a> {
    /// Each publisher and each subscriber has a connection of its own.
    pub(super) publishers: usize,
    pub(super) audience: Audience,
    /// Whether each subscriber has a sid of its own. Otherwise all use 1, as copies of a program do.
    pub(super) distinct_sids: bool,
    /// One subject is `bench`. More are `bench.00000` and on, taken in turn, under `bench.*`.
    pub(super) subjects: u32,
    pub(super) payload: usize,
    /// Whether a [`Churn`] runs beside the traffic.
    pub(super) churn: bool,
    /// With TLS, the authority of the server's certificate.
    pub(super) authority: Option<&'a str>,
}

impl Flood<'_> {
    pub(super) fn run(self, contender: &Contender, duration: Duration) -> Result<Readings> {
        contender.with_server(None, |server| self.run_between(server, server, duration))
    }

    /// With TLS on every connection.
    pub(super) fn run_secured(self, contender: &Contender, duration: Duration) -> Result<Readings> {
        let (authority, dir) = (Authority::new(), tempfile::tempdir()?);
        let (certificate, key) = authority.issue(&["127.0.0.1"]).write(dir.path(), "server");
        let config = format!(
            "tls {{ cert_file: '{}', key_file: '{}' }}",
            certificate.display(),
            key.display()
        );
        let flood = Flood { authority: Some(authority.pem()), ..self };
        contender.with_server(Some(&config), |server| flood.run_between(server, server, duration))
    }

    /// With the publishers on `near` and the subscribers on `far`, which may be the same server.
    pub(super) fn run_between(
        self,
        near: &ServerProcess,
        far: &ServerProcess,
        duration: Duration,
    ) -> Result<Readings> {
        let mut traffic = Traffic::connect(self, near.addr(), far.addr())?;
        let mut servers = vec![near.pid()];
        if far.pid() != near.pid() {
            servers.push(far.pid());
            route::await_interest(near.addr(), far.addr())?;
        }
        let servers_cpu = || servers.iter().map(|&pid| cpu_time(pid)).sum::<Result<Duration>>();
        traffic.flow(WARM_UP)?;

        let (server_before, own_before) = (servers_cpu()?, cpu_time(process::id())?);
        let started = Instant::now();
        let deliveries = traffic.flow(duration)? as f64;
        let elapsed = started.elapsed();
        let server_cpu = servers_cpu()? - server_before;
        let own_cpu = cpu_time(process::id())? - own_before;

        traffic.ledger.close()?;
        traffic.churn.map(Churn::verify).transpose()?;
        Ok(Readings(vec![
            (CPU_PER_DELIVERY, server_cpu.as_nanos() as f64 / deliveries),
            (DELIVERY_RATE, deliveries / elapsed.as_secs_f64()),
            (GENERATOR_CPU, own_cpu.as_nanos() as f64 / deliveries),
        ]))
    }
}

/// A flood's connections, all served by the calling thread.
struct Traffic {
    publishers: Vec<Connection>,
    subscribers: Vec<Connection>,
    churn: Option<Churn>,
    batch: Batch,
    ledger: Ledger,
    /// The publisher that writes next.
    turn: usize,
}

impl Traffic {
    fn connect(flood: Flood<'_>, server: SocketAddr, far: SocketAddr) -> Result<Self> {
        let Flood { publishers, audience, distinct_sids, subjects, payload, churn, authority } =
            flood;
        let (subject, filter) = match subjects {
            1 => ("bench".to_owned(), "bench"),
            _ => (format!("bench.{NUMBER}"), "bench.*"),
        };
        let queue = if let Audience::OneOf(_) = audience { " workers" } else { "" };
        let subscribe = |index| {
            let sid = if distinct_sids { index } else { 1 };
            let mut connection = Connection::open_with(far, authority)?
                .subscribe(&format!("{filter}{queue}"), sid)?;
            connection.accept(Template::new(&format!("MSG {subject} {sid}"), subjects, payload));
            Ok(connection)
        };
        let publish = Template::new(&format!("PUB {subject}"), subjects, payload);
        Ok(Self {
            churn: churn.then(|| Churn::start(server)).transpose()?,
            publishers: (0..publishers)
                .map(|_| Connection::open_with(server, authority))
                .collect::<Result<_>>()?,
            subscribers: (0..audience.subscribers()).map(subscribe).collect::<Result<_>>()?,
            batch: Batch::new(&publish, WRITE_BYTES),
            ledger: Ledger::new(publishers, audience),
            turn: 0,
        })
    }

    /// Publishes for `duration`, waits until the server is quiet, and returns the deliveries.
    fn flow(&mut self, duration: Duration) -> Result<u64> {
        let deliveries_before = self.ledger.deliveries();
        let last_message = self.ledger.published() + MOST_MESSAGES;
        self.connections().try_for_each(|connection| connection.set_nonblocking(true))?;
        let end = Instant::now() + duration;
        self.publish()?;
        while Instant::now() < end && self.ledger.published() < last_message {
            self.exchange()?;
            self.publish()?;
        }
        while self.ledger.in_flight() > 0 {
            let missing = self.ledger.in_flight();
            ensure!(Instant::now() < end + PATIENCE, "lost: {missing} messages never arrived");
            self.exchange()?;
        }
        // Publishers come first, so a surplus message would precede its subscriber's PONG.
        for connection in self.connections() {
            connection.set_nonblocking(false)?;
            connection.flush()?;
        }
        Ok(self.ledger.deliveries() - deliveries_before)
    }

    /// Writes batches until the window is full, or a socket is.
    fn publish(&mut self) -> Result<()> {
        let count = self.batch.messages();
        let window = count * (WINDOW_BYTES / WRITE_BYTES) as u64;
        while self.ledger.in_flight() + count <= window
            && !self.publishers[self.turn].is_backed_up()
            && !self.churn.as_ref().is_some_and(|churn| churn.connection.is_backed_up())
        {
            let first = self.ledger.publish(self.turn, count);
            self.publishers[self.turn].send(self.batch.frames(first))?;
            self.turn = (self.turn + 1) % self.publishers.len();
            if let Some(churn) = &mut self.churn {
                churn.keep_pace(self.ledger.published())?;
            }
        }
        Ok(())
    }

    /// Sleeps until some sockets are ready, and serves each of them once.
    fn exchange(&mut self) -> Result<()> {
        let mut interests: Vec<PollFd<'_>> =
            self.connections().map(|connection| Connection::interest(connection)).collect();
        let timeout = Timespec::try_from(PATIENCE)?;
        let count = rustix::io::retry_on_intr(|| poll(&mut interests, Some(&timeout)))?;
        let ready: Vec<bool> = interests.iter().map(|fd| !fd.revents().is_empty()).collect();
        ensure!(count > 0, "lost: {} messages never arrived", self.ledger.in_flight());

        let mut ready = ready.into_iter();
        let churn = self.churn.as_mut().map(|churn| &mut churn.connection);
        for sender in self.publishers.iter_mut().chain(churn) {
            if ready.next() == Some(true) {
                sender
                    .exchange(|id| bail!("a stray message: {id:?}"))
                    .context("a sender failed")?;
            }
        }
        for (index, subscriber) in self.subscribers.iter_mut().enumerate() {
            if ready.next() == Some(true) {
                subscriber
                    .exchange(|id| self.ledger.receive(index, id))
                    .context("a subscriber failed")?;
            }
        }
        Ok(())
    }

    /// The senders, then the subscribers.
    fn connections(&mut self) -> impl Iterator<Item = &mut Connection> {
        let churn = self.churn.as_mut().map(|churn| &mut churn.connection);
        self.publishers.iter_mut().chain(churn).chain(&mut self.subscribers)
    }
}
