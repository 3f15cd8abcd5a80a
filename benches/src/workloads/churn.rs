//! Many subscriptions that keep changing, beside a flood that matches none of them.
//!
//! One connection holds [`STANDING`] subscriptions: `device.N.state`, and every tenth `device.N.*`.
//! For every [`MESSAGES_PER_CHANGE`] messages published, it ends its oldest subscription and starts
//! one on a new subject. The pace follows the messages and not the clock, so that both servers do
//! the same work per delivery.

use std::io::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};

use crate::load::connection::Connection;
use crate::load::frame::{MessageId, Template};

const STANDING: u64 = 100_000;
const MESSAGES_PER_CHANGE: u64 = 100;

/// The connection that holds subscriptions `oldest..oldest + STANDING`, each with its number as sid.
pub(super) struct Churn {
    pub(super) connection: Connection,
    oldest: u64,
    frames: Vec<u8>,
}

impl Churn {
    /// Connects, and waits until the standing subscriptions hold.
    pub(super) fn start(server: SocketAddr) -> Result<Self> {
        let mut connection = Connection::open(server)?;
        let mut frames = Vec::new();
        (0..STANDING).try_for_each(|number| subscribe(&mut frames, number))?;
        connection.send(&frames)?;
        connection.flush()?;
        Ok(Self { connection, oldest: 0, frames })
    }

    /// Sends the changes that are due once `published` messages have been sent in all.
    pub(super) fn keep_pace(&mut self, published: u64) -> Result<()> {
        self.frames.clear();
        while self.oldest < published / MESSAGES_PER_CHANGE {
            write!(self.frames, "UNSUB {}\r\n", self.oldest)?;
            subscribe(&mut self.frames, self.oldest + STANDING)?;
            self.oldest += 1;
        }
        self.connection.send(&self.frames)
    }

    /// Checks that the changes took effect: the last subscription ended is silent, and the oldest
    /// and newest standing ones deliver.
    pub(super) fn verify(mut self) -> Result<()> {
        let ended = self.oldest.checked_sub(1).context("no subscription was changed")?;
        for number in [ended, self.oldest, self.oldest + STANDING - 1] {
            let id = MessageId { publisher: 0, sequence: number };
            let template = |line: String| Template::new(&line, 1, 16);
            self.connection.accept(template(format!("MSG device.{number}.state {number}")));
            self.connection.send(template(format!("PUB device.{number}.state")).frame(id))?;
            if number != ended {
                ensure!(self.connection.receive()? == id, "subscription {number} got a stray");
            }
            self.connection.flush().with_context(|| format!("probing subscription {number}"))?;
        }
        Ok(())
    }
}

fn subscribe(frames: &mut Vec<u8>, number: u64) -> Result<()> {
    let last = if number.is_multiple_of(10) { "*" } else { "state" };
    Ok(write!(frames, "SUB device.{number}.{last} {number}\r\n")?)
}
