//! What receivers say about their deliveries.

use std::time::Duration;

use gnatwire_jetstream_api::{AckSubject, Retention};
use gnatwire_store::Sequence;
use serde::Deserialize;

use super::letters::Reason;
use super::machine::Consumer;
use super::progress::Event;
use super::{Consumers, clock, status};
use crate::outbox::After;
use crate::turn::Turn;

/// The body of a message to an ack subject.
#[derive(Debug, Clone, Copy)]
enum Word<'a> {
    Ack,
    /// An ack, and this pull.
    Next(&'a [u8]),
    Nak(Option<Duration>),
    InProgress,
    /// With this reason.
    Terminate(&'a [u8]),
    Unknown,
}

impl<'a> Word<'a> {
    #[inline]
    fn parse(body: &'a [u8]) -> Self {
        match body {
            b"" | b"+ACK" | b"+OK" => Self::Ack,
            b"+WPI" => Self::InProgress,
            [b'+', b'N', b'X', b'T', pull @ ..] => Self::Next(pull),
            [b'-', b'N', b'A', b'K', delay @ ..] => Self::Nak(read_delay(delay.trim_ascii())),
            [b'+', b'T', b'E', b'R', b'M', reason @ ..] => Self::Terminate(reason.trim_ascii()),
            _ => Self::Unknown,
        }
    }
}

/// `{"delay": nanoseconds}`, or a duration such as `5s`. Anything else is no delay.
fn read_delay(text: &[u8]) -> Option<Duration> {
    #[derive(Deserialize)]
    struct Options {
        delay: u64,
    }
    let delay = match text {
        [] => None,
        [b'{', ..] => {
            serde_json::from_slice(text).ok().map(|o: Options| Duration::from_nanos(o.delay))
        }
        _ => clock::parse_duration(text),
    };
    delay.filter(|delay| !delay.is_zero())
}

impl Consumer {
    /// Acts on what a receiver said. The messages that it settles are added to `settled`.
    #[inline]
    fn hear(
        &mut self,
        word: Word<'_>,
        ack: &AckSubject<'_>,
        settled: &mut Vec<Sequence>,
        turn: &mut Turn<'_>,
    ) {
        let seq = Sequence(ack.stream_seq);
        match word {
            // Only the stream that stores it can settle a dead letter.
            _ if self.progress.letters.contains(seq) => {}
            Word::Ack | Word::Next(_) => {
                self.sample(ack, turn);
                self.settle(seq, settled, turn);
            }
            Word::Terminate(reason) => {
                if let Some(deliveries) = self.progress.unsettled(seq) {
                    self.advise_terminated(seq, ack.consumer_seq, deliveries, reason, turn);
                    if self.condemn(seq, Reason::Terminated(reason), turn) {
                        return;
                    }
                }
                self.settle(seq, settled, turn);
            }
            Word::Nak(_) | Word::InProgress if self.is_superseded(ack) => {}
            Word::Nak(delay) => {
                if let Some(&entry) = self.progress.pending.get(seq) {
                    self.advise_nak(seq, ack.consumer_seq, entry.deliveries, turn);
                    if self.settings.is_last_delivery(entry.deliveries)
                        && self.condemn(seq, Reason::MaxDeliver, turn)
                    {
                        return self.advise_max_deliveries(seq, entry.deliveries, turn);
                    }
                    let event =
                        delay.map_or(Event::Naked, |delay| Event::Delayed(turn.now + delay));
                    self.record(event, seq, turn.now);
                }
            }
            Word::InProgress if self.progress.pending.get(seq).is_some() => {
                self.record(Event::Extended, seq, turn.now);
            }
            Word::InProgress | Word::Unknown => {}
        }
    }

    /// Whether the message has gone to another receiver since this delivery. nats-server lets the
    /// earlier one speak for it still, and so does a consumer without extensions.
    fn is_superseded(&self, ack: &AckSubject<'_>) -> bool {
        let current = self.progress.unsettled(Sequence(ack.stream_seq));
        self.settings.extensions.is_any_on() && Some(ack.deliveries) < current
    }

    #[inline]
    pub(super) fn settle(&mut self, seq: Sequence, settled: &mut Vec<Sequence>, turn: &Turn<'_>) {
        let frees = turn.config.retention != Retention::Limits;
        if self.settings.acks_all() {
            if self.progress.lowest_unsettled().is_some_and(|lowest| lowest <= seq) {
                if frees {
                    settled.extend(self.progress.unsettled_up_to(seq));
                }
                self.record(Event::SettledUpTo, seq, turn.now);
            }
        } else if self.progress.unsettled(seq).is_some() {
            if frees {
                settled.push(seq);
            }
            self.record(Event::Settled, seq, turn.now);
        }
    }

    #[inline]
    fn sample(&self, ack: &AckSubject<'_>, turn: &mut Turn<'_>) {
        if self.settings.sample_percent > 0
            && let Some(entry) = self.progress.pending.get(Sequence(ack.stream_seq))
            && turn.env.random() % 100 < self.settings.sample_percent
        {
            self.advise_ack(entry, ack.consumer_seq, turn);
        }
    }
}

impl Consumers {
    /// A message on a `$JS.ACK` subject, of either version. A `reply` is answered once the log
    /// holds the outcome.
    pub(crate) fn ack(
        &mut self,
        subject: &[u8],
        reply: Option<&[u8]>,
        body: &[u8],
        turn: &mut Turn<'_>,
    ) {
        let Some(ack) = AckSubject::parse(subject) else { return };
        let found =
            self.roster.find(ack.consumer).and_then(|id| Some((id, self.roster.get_mut(id)?)));
        let Some((id, consumer)) = found.filter(|(_, consumer)| consumer.settings.needs_acks())
        else {
            if let Some(reply) = reply {
                status::no_responders(turn.out, reply, subject);
            }
            return;
        };
        // A crash has forgotten this delivery, or it never was. The message is still to come, so
        // its ack must not be confirmed.
        if consumer.progress.is_undelivered(Sequence(ack.stream_seq)) {
            return;
        }
        let word = Word::parse(body);
        consumer.active_at = turn.now;
        consumer.hear(word, &ack, &mut self.scratch.settled, turn);
        self.agenda.wake(id);
        self.release_settled(turn);
        match (word, reply) {
            (Word::Next(pull), Some(reply)) => self.pull_from(id, reply, pull, turn),
            (_, Some(reply)) => turn.out.send(After::Everything, reply, reply, None, &[], &[]),
            (_, None) => {}
        }
    }
}
