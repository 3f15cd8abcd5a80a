//! Reads what a stream holds, says when that is done, and goes on with what arrives.
//!
//! The end of the backlog is not simply a count: a message can be replaced before it is read, and
//! its replacement is then further on. Nor is it simply "nothing pending": a reader that writes each
//! key that it reads would never get there.

use std::time::Duration;

use super::{Error, Message, Ordered, OrderedMessages, Stream};

/// How long the backlog may be silent before we ask whether the rest of it has gone.
const PATIENCE: Duration = Duration::from_secs(1);
/// How often replacements are chased, and how many are worth it though writers are not slower.
const MAX_ROUNDS: u32 = 16;
const SHORT_ROUND: u64 = 256;

/// What a [`Replay`] yields.
#[derive(Debug)]
pub enum Step {
    /// A message of the backlog, or a later one.
    Message(Message),
    /// The backlog has ended. This comes once.
    CaughtUp,
}

/// An ordered read that marks the end of what the stream held. Watches on buckets are built on it.
#[derive(Debug)]
pub struct Replay {
    stream: Stream,
    filters: Vec<String>,
    messages: OrderedMessages,
    /// The last sequence read from the backlog.
    position: u64,
    /// The consumer that delivered it.
    consumer: String,
    /// `None` once its end has been reported.
    backlog: Option<Backlog>,
}

impl Replay {
    /// Reads the messages that match `filters` as `ordered` says. None is at or below `position`.
    pub async fn start(
        stream: &Stream,
        filters: Vec<String>,
        ordered: Ordered,
        position: u64,
    ) -> Result<Self, Error> {
        let messages = stream.ordered(ordered.filters(&filters)).await?;
        let backlog = Some(Backlog::new(messages.horizon(), messages.pending_at_start(), 0));
        Ok(Self {
            stream: stream.clone(),
            filters,
            messages,
            position,
            consumer: String::new(),
            backlog,
        })
    }

    /// The next step, or `None` once the messages have ended.
    pub async fn next(&mut self) -> Result<Option<Step>, Error> {
        let message = loop {
            match &self.backlog {
                None => break self.messages.next().await,
                Some(backlog) if backlog.left > 0 => {
                    match tokio::time::timeout(PATIENCE, self.messages.next()).await {
                        Ok(message) => break message,
                        Err(_) if self.is_more_stored().await? => continue,
                        Err(_) => {}
                    }
                }
                Some(_) => {}
            }
            self.backlog = None;
            return Ok(Some(Step::CaughtUp));
        };
        let Some(message) = message.transpose()? else { return Ok(None) };
        if let Some(backlog) = &mut self.backlog {
            let info = message.info();
            if info.consumer != self.consumer {
                info.consumer.clone_into(&mut self.consumer);
                // A consumer that stands in for a lost one has a count of its own.
                *backlog =
                    Backlog::new(backlog.horizon, info.pending.saturating_add(1), backlog.round);
            }
            backlog.count(info.stream_sequence, info.pending);
            self.position = info.stream_sequence;
        }
        Ok(Some(Step::Message(message)))
    }

    async fn is_more_stored(&mut self) -> Result<bool, Error> {
        for filter in &self.filters {
            let last = self.stream.get_last_message(filter).await?;
            if last.is_some_and(|last| last.sequence > self.position) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[derive(Debug)]
struct Backlog {
    /// The stream's last sequence at the start.
    horizon: u64,
    /// The messages in this round, and those still to come.
    size: u64,
    left: u64,
    round: u32,
}

impl Backlog {
    fn new(horizon: u64, pending: u64, round: u32) -> Self {
        Self { horizon, size: pending, left: pending, round }
    }

    fn count(&mut self, sequence: u64, pending: u64) {
        self.left = self.left.saturating_sub(1);
        let again = match self.round {
            // To pass the horizon early is to have missed a message.
            0 => sequence > self.horizon,
            MAX_ROUNDS.. => false,
            _ => self.left == 0 && pending < self.size.max(SHORT_ROUND),
        };
        if again || pending == 0 {
            *self = Self::new(self.horizon, pending, self.round + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `deliveries`, as sequence and pending, belong to a backlog of sequences 1 to 3.
    fn length(deliveries: impl IntoIterator<Item = (u64, u64)>) -> Option<usize> {
        let mut backlog = Backlog::new(3, 3, 0);
        let last = deliveries.into_iter().position(|(sequence, pending)| {
            backlog.count(sequence, pending);
            backlog.left == 0
        });
        last.map(|last| last + 1)
    }

    #[test]
    fn writes_behind_the_reader_do_not_prolong_the_backlog() {
        assert_eq!(length((1..100).map(|sequence| (sequence, 3))), Some(3));
    }

    #[test]
    fn a_message_replaced_ahead_of_the_reader_is_waited_for() {
        assert_eq!(length([(1, 2), (2, 2), (4, 1), (5, 0)]), Some(4));
    }

    #[test]
    fn a_removed_message_is_not_waited_for() {
        assert_eq!(length([(1, 2), (2, 0)]), Some(2));
    }

    #[test]
    fn writers_that_keep_ahead_are_not_chased_for_ever() {
        assert_eq!(length((4..10_000).map(|sequence| (sequence, 1000))), Some(1001));
        assert_eq!(length((4..10_000).map(|sequence| (sequence, 1))), Some(17));
    }
}
