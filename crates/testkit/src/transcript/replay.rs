//! Takes a transcript's steps against a server.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use super::connection::{Connection, PATIENCE};
use super::text::show;
use super::{Action, Step, Transcript};
use crate::message;

/// Keeps an `eventually` that never passes from using up the machine's ports.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

pub(super) fn run(transcript: &Transcript, addr: SocketAddr) -> Result<()> {
    let mut replay = Replay {
        file: &transcript.file,
        addr,
        connections: BTreeMap::new(),
        replies: BTreeMap::new(),
    };
    replay.steps(&transcript.steps)?;

    // The first round has the server finish all that was sent; the second sees what that caused.
    for _ in 0..2 {
        for (name, connection) in &mut replay.connections {
            connection.sync().map_err(|error| {
                anyhow!("{}:{}: {name}, at the end: {error:#}", transcript.file, transcript.line)
            })?;
        }
    }
    Ok(())
}

struct Replay<'a> {
    file: &'a str,
    addr: SocketAddr,
    connections: BTreeMap<&'a str, Connection>,
    /// The reply subjects that were kept, by name.
    replies: BTreeMap<String, String>,
}

impl<'a> Replay<'a> {
    fn steps(&mut self, steps: &'a [Step]) -> Result<()> {
        let file = self.file;
        steps.iter().try_for_each(|step| match step {
            Step::On { line, connection, action } => self
                .act(connection, action)
                .map_err(|error| anyhow!("{file}:{line}: {connection}: {error:#}")),
            Step::OneOf { line, choices } => {
                self.one_of(choices).map_err(|error| anyhow!("{file}:{line}: {error:#}"))
            }
            Step::Eventually(steps) => self.eventually(steps),
        })
    }

    fn act(&mut self, name: &'a str, action: &Action) -> Result<()> {
        match action {
            Action::Open => {
                self.connections.remove(name);
                self.connections.insert(name, Connection::open(self.addr)?);
                Ok(())
            }
            Action::Info(fields) => self.connection(name)?.expect_info(fields),
            Action::Send(bytes) => self.connection(name)?.send(bytes),
            Action::Drip(bytes) => self.connection(name)?.drip(bytes),
            Action::Expect(bytes) => self.connection(name)?.expect(bytes),
            Action::AnyOrder(frames) => self.connection(name)?.expect_any_order(frames),
            Action::Publish { subject, reply, headers, body } => {
                let subject = match subject.strip_prefix('@') {
                    Some(kept) => self.replies.get(kept).context("no such reply was kept")?,
                    None => subject,
                };
                let frame = message::publish(subject, reply.as_deref(), headers, body);
                self.connection(name)?.send(&frame)
            }
            Action::Message { pattern, keep_reply_as } => {
                let message = self.connection(name)?.expect_message(pattern)?;
                if let Some(kept) = keep_reply_as {
                    self.replies.insert(kept.clone(), message.reply.context("it has no reply")?);
                }
                Ok(())
            }
            Action::Sync => self.connection(name)?.sync(),
            Action::Close => self.connections.remove(name).map(drop).context("it is not open"),
            Action::Closed => {
                self.connections.remove(name).context("it is not open")?.expect_closed()
            }
        }
    }

    fn one_of(&mut self, choices: &[(String, Vec<u8>)]) -> Result<()> {
        let mut arrivals = Vec::new();
        for (name, _) in choices {
            let bytes = self.connection(name)?.collect().context(name.clone())?;
            if !bytes.is_empty() {
                arrivals.push((name.clone(), bytes));
            }
        }
        match arrivals.as_slice() {
            [only] if choices.contains(only) => Ok(()),
            _ => bail!("expected exactly one of [{}], got [{}]", list(choices), list(&arrivals)),
        }
    }

    fn eventually(&mut self, steps: &'a [Step]) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.steps(steps) {
                Err(_) if Instant::now() < deadline => thread::sleep(RETRY_INTERVAL),
                outcome => return outcome,
            }
        }
    }

    fn connection(&mut self, name: &str) -> Result<&mut Connection> {
        self.connections.get_mut(name).with_context(|| format!("{name} is not open"))
    }
}

fn list(arrivals: &[(String, Vec<u8>)]) -> String {
    let shown = arrivals.iter().map(|(name, bytes)| format!("{name}: {}", show(bytes)));
    shown.collect::<Vec<_>>().join(", ")
}
