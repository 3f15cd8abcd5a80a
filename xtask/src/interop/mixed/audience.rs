//! A subscriber on every server, and a way to know all that each was sent.

use anyhow::{Context, Result, ensure};

use super::connection::{Connection, Delivery, Message};
use super::deployment::Deployment;
use super::eventually;

const FENCE_ID: &str = "fence";

/// A publisher and a subscriber on every server.
///
/// One publisher's messages keep their order, so a subscriber that has its fence message has all
/// that went before it. That shows what did not arrive, without waiting for a time to pass.
#[derive(Debug)]
pub(super) struct Audience<'a> {
    deployment: &'a Deployment,
    publishers: Vec<Connection>,
    subscribers: Vec<Connection>,
    fence: String,
    fences: u64,
}

impl<'a> Audience<'a> {
    /// Within one account. No other audience may use `topic`.
    pub(super) fn gather(deployment: &'a Deployment, account: &str, topic: &str) -> Result<Self> {
        Self::across(deployment, (account, topic), (account, topic))
    }

    /// The publishers' account and topic, and what the subscribers know them as.
    pub(super) fn across(
        deployment: &'a Deployment,
        from: (&str, &str),
        to: (&str, &str),
    ) -> Result<Self> {
        let mut audience = Self {
            deployment,
            publishers: connect_all(deployment, from.0)?,
            subscribers: connect_all(deployment, to.0)?,
            fence: format!("{}.fence", from.1),
            fences: 0,
        };
        audience.tell_all(&format!("SUB {}.fence {FENCE_ID}\r\n", to.1))?;
        for (publisher, sender) in audience.publishers.iter_mut().zip(&deployment.nodes) {
            let probe = Message::new(&audience.fence, &sender.name);
            for (subscriber, node) in audience.subscribers.iter_mut().zip(&deployment.nodes) {
                eventually(|| {
                    publisher.send(&probe.frame())?;
                    let came = subscriber.sync()?.iter().any(|(_, got)| got.body == probe.body);
                    ensure!(came, "nothing from {} reaches {}", sender.name, node.name);
                    Ok(())
                })?;
            }
        }
        Ok(audience)
    }

    /// Has the subscriber on server `at` send `text`.
    pub(super) fn tell(&mut self, at: usize, text: &str) -> Result<()> {
        self.subscribers[at].send(text)?;
        self.subscribers[at].sync().map(drop)
    }

    pub(super) fn tell_all(&mut self, text: &str) -> Result<()> {
        (0..self.subscribers.len()).try_for_each(|at| self.tell(at, text))
    }

    /// Publishes on server `from`, and returns all that each server's subscriber has got since the
    /// last round.
    pub(super) fn round(&mut self, from: usize, sent: &[Message]) -> Result<Vec<Vec<Delivery>>> {
        self.fences += 1;
        let fence = Message::new(&self.fence, self.fences);
        let frames: String = sent.iter().chain([&fence]).map(Message::frame).collect();
        self.publishers[from].send(&frames)?;
        let nodes = &self.deployment.nodes;
        let collect = |(at, subscriber): (usize, &mut Connection)| {
            let mut got = Vec::new();
            loop {
                let lost = || format!("from {} to {}", nodes[from].name, nodes[at].name);
                match subscriber.receive().with_context(lost)? {
                    (id, message) if id != FENCE_ID => got.push((id, message)),
                    (_, message) if message.body == fence.body => return Ok(got),
                    _ => {}
                }
            }
        };
        self.subscribers.iter_mut().enumerate().map(collect).collect()
    }

    /// Waits until a message on `subject`, from anywhere, reaches `count` subscriptions in all.
    pub(super) fn await_interest(&mut self, subject: &str, count: usize) -> Result<()> {
        (0..self.publishers.len()).try_for_each(|from| {
            eventually(|| {
                let got = self.round(from, &[Message::new(subject, "probe")])?;
                let counts: Vec<_> = got.iter().map(Vec::len).collect();
                let name = &self.deployment.nodes[from].name;
                let is_right = counts.iter().sum::<usize>() == count;
                ensure!(is_right, "{subject} from {name} arrives {counts:?} times, not {count}");
                Ok(())
            })
        })
    }
}

/// A connection to each server.
pub(super) fn connect_all(deployment: &Deployment, account: &str) -> Result<Vec<Connection>> {
    deployment.nodes.iter().map(|node| Connection::open(node.process.addr(), account)).collect()
}
