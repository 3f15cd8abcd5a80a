//! Numbered requests on one connection, with a fixed number in flight.

use std::io::Write;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::connection::{Connection, PATIENCE};
use super::delivery::Delivery;

/// The reply subject of request N is `_INBOX.pipe.N`.
#[derive(Debug)]
pub(crate) struct Pipeline {
    pub(crate) connection: Connection,
}

/// Frames that are to be sent.
#[derive(Debug, Default)]
pub(crate) struct Frames(pub(crate) Vec<u8>);

impl Frames {
    pub(crate) fn publish(&mut self, subject: impl std::fmt::Display, payload: impl AsRef<[u8]>) {
        // A `Vec` takes all that is written to it.
        let _ = write!(self.0, "PUB {subject} {}\r\n", payload.as_ref().len());
        self.0.extend_from_slice(payload.as_ref());
        self.0.extend_from_slice(b"\r\n");
    }

    pub(crate) fn request(
        &mut self,
        number: u64,
        subject: impl std::fmt::Display,
        payload: impl AsRef<[u8]>,
    ) {
        self.publish(format_args!("{subject} _INBOX.pipe.{number}"), payload);
    }
}

impl Pipeline {
    pub(crate) fn open(server: SocketAddr) -> Result<Self> {
        Ok(Self { connection: Connection::subscribed(server, "_INBOX.pipe.*")? })
    }

    /// Has `write` make `count` requests, and `check` judge as many answers; it may send more. Returns
    /// the nanoseconds that each took.
    pub(crate) fn run(
        &mut self,
        (count, in_flight): (u64, u64),
        mut write: impl FnMut(u64, &mut Frames),
        mut check: impl FnMut(Delivery<'_>, &mut Frames) -> Result<()>,
    ) -> Result<f64> {
        let (mut sent, mut answered, mut frames, started) =
            (0, 0, Frames::default(), Instant::now());
        self.connection.set_nonblocking(true)?;
        while answered < count {
            let until = count.min(answered + in_flight);
            (sent..until).for_each(|number| write(number, &mut frames));
            sent = until;
            self.connection.send(&frames.0)?;
            frames.0.clear();
            // Making many streams or consumers can hold a server up for long.
            ensure!(
                !Connection::ready([&self.connection], 6 * PATIENCE)?.is_empty(),
                "lost: {} answers never came",
                sent - answered
            );
            self.connection.exchange_deliveries(|delivery| {
                answered += 1;
                check(delivery, &mut frames)
            })?;
        }
        self.connection.set_nonblocking(false)?;
        self.connection.send(&frames.0)?;
        self.connection.flush()?;
        Ok(started.elapsed().as_nanos() as f64 / count as f64)
    }

    /// As [`run`](Self::run), for requests that JetStream answers with JSON.
    pub(crate) fn call(
        &mut self,
        shape: (u64, u64),
        write: impl FnMut(u64, &mut Frames),
    ) -> Result<f64> {
        self.run(shape, write, |answer, _| answer.expect_success())
    }
}

/// The numbers below `count` in a scattered order, each once before any is repeated.
pub(crate) fn scatter(number: u64, count: u64) -> u64 {
    /// A prime.
    const STEP: u64 = 618_031;
    number * STEP % count
}
