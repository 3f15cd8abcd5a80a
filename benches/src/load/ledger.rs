//! Checks that each message reaches whom it should, once, in its publisher's order.

use anyhow::{Result, bail, ensure};

use super::frame::MessageId;

/// Who receives a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    /// Each of so many subscribers.
    All(usize),
    /// One member of a queue group of so many.
    OneOf(usize),
}

impl Audience {
    pub(crate) fn subscribers(self) -> usize {
        let (Self::All(count) | Self::OneOf(count)) = self;
        count
    }
}

/// What was published and what has been received.
#[derive(Debug)]
pub(crate) struct Ledger {
    audience: Audience,
    publishers: Vec<Publisher>,
    subscribers: Vec<Subscriber>,
}

#[derive(Clone, Debug, Default)]
struct Publisher {
    sent: u64,
    /// For a queue group, a bit for each message: whether some member has it.
    taken: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Subscriber {
    received: u64,
    /// For each publisher, the sequence after the last one received.
    next: Vec<u64>,
}

impl Ledger {
    pub(crate) fn new(publishers: usize, audience: Audience) -> Self {
        let subscriber = Subscriber { received: 0, next: vec![0; publishers] };
        Self {
            audience,
            publishers: vec![Publisher::default(); publishers],
            subscribers: vec![subscriber; audience.subscribers()],
        }
    }

    /// Enters a publisher's next `count` messages, and returns the first.
    pub(crate) fn publish(&mut self, publisher: usize, count: u64) -> MessageId {
        let Publisher { sent, taken } = &mut self.publishers[publisher];
        let first = MessageId { publisher, sequence: *sent };
        *sent += count;
        if let Audience::OneOf(_) = self.audience {
            taken.resize(sent.div_ceil(64) as usize, 0);
        }
        first
    }

    /// Enters a delivery, unless it breaks a rule.
    #[inline]
    pub(crate) fn receive(&mut self, subscriber: usize, id: MessageId) -> Result<()> {
        let sequence = id.sequence;
        let Some(from) = self.publishers.get_mut(id.publisher).filter(|from| sequence < from.sent)
        else {
            bail!("never published: subscriber {subscriber} got {id:?}");
        };
        let to = &mut self.subscribers[subscriber];
        let next = to.next[id.publisher];
        if let Audience::OneOf(_) = self.audience {
            let (word, bit) = (&mut from.taken[(sequence / 64) as usize], 1 << (sequence % 64));
            ensure!(*word & bit == 0, "duplicate: member {subscriber} got {id:?}");
            ensure!(
                sequence >= next,
                "reordered: member {subscriber} got {id:?} after {}",
                next - 1
            );
            *word |= bit;
        } else if sequence != next {
            let fault = if sequence < next { "duplicate" } else { "lost or reordered" };
            bail!("{fault}: subscriber {subscriber} got {id:?} instead of {next}");
        }
        to.next[id.publisher] = sequence + 1;
        to.received += 1;
        Ok(())
    }

    pub(crate) fn published(&self) -> u64 {
        self.publishers.iter().map(|publisher| publisher.sent).sum()
    }

    pub(crate) fn deliveries(&self) -> u64 {
        self.subscribers.iter().map(|subscriber| subscriber.received).sum()
    }

    /// The messages that have yet to reach all of their audience.
    pub(crate) fn in_flight(&self) -> u64 {
        let arrived = match self.audience {
            Audience::All(_) => self.subscribers.iter().map(|to| to.received).min().unwrap_or(0),
            Audience::OneOf(_) => self.deliveries(),
        };
        self.published() - arrived
    }

    /// Checks that everything arrived, and that each subscriber had at least half an even share:
    /// a server that fed only one member of a group would have saved itself work.
    pub(crate) fn close(&self) -> Result<()> {
        ensure!(self.in_flight() == 0, "lost: {} messages never arrived", self.in_flight());
        let share = self.deliveries() / self.subscribers.len() as u64;
        for (member, Subscriber { received, .. }) in self.subscribers.iter().enumerate() {
            ensure!(*received >= share / 2, "uneven: member {member} got {received}, not {share}");
        }
        Ok(())
    }
}
