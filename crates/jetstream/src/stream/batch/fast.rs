//! Fast batches: each message is stored as it comes, and only some are answered.
//!
//! A reply subject ends with `<id>.<flow>.<ok|fail>.<place>.<operation>.$FI`. How far each batch is
//! goes into the log with its messages, so that it carries on under the next leader.

use std::collections::BTreeMap;

use gnatwire_jetstream_api::{BatchFlow, ErrorCode};
use gnatwire_store::{Sequence, Store, StoreError, Time};

use super::read_id;
use crate::headers::number;
use crate::outbox::Purpose;
use crate::packet::Packet;
use crate::stream::marks::{Kind, Marks};
use crate::stream::publish::{Allowance, NotStored};
use crate::stream::{Context, Stream};

/// The most batches of one stream.
const MAX_BATCHES: usize = 1000;
/// Between two acks, a stream's batches together send about this many messages.
const SHARED_FLOW: u64 = 500;
const DEFAULT_FLOW: u64 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operation {
    Start,
    Append,
    Commit,
    /// A commit whose own message is not stored.
    End,
    Ping,
}

struct Control<'a> {
    id: &'a str,
    /// The most messages that the client wants between two acks.
    flow: u64,
    allows_gaps: bool,
    place: u64,
    operation: Operation,
}

impl<'a> Control<'a> {
    fn parse(reply: &'a [u8]) -> Result<Self, ErrorCode> {
        use Operation::{Append, Commit, End, Ping, Start};
        let invalid = ErrorCode::BatchPublishInvalidPattern;
        let mut tokens = reply.rsplit(|&byte| byte == b'.').skip(1);
        let [operation, place, gaps, flow, id] =
            std::array::from_fn(|_| tokens.next().unwrap_or_default());
        let place = number(place).filter(|&place| place < u64::MAX).ok_or(invalid)?;
        let operation = match (operation, place) {
            (b"0", 1) => Start,
            (b"1", 2..) => Append,
            (b"2", 1..) => Commit,
            (b"3", 2..) => End,
            (b"4", 1..) => Ping,
            _ => return Err(invalid),
        };
        let allows_gaps = gaps == b"ok";
        let flow = number(flow).filter(|_| allows_gaps || gaps == b"fail").ok_or(invalid)?;
        let flow = if flow == 0 { DEFAULT_FLOW } else { flow };
        let id = read_id(id).ok_or(ErrorCode::BatchPublishInvalidBatchId)?;
        Ok(Self { id, flow, allows_gaps, place, operation })
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Batch {
    /// The last place that it has got to, and the last that was acknowledged.
    place: u64,
    acked: u64,
    flow: u64,
    /// Its last message in the stream.
    last: Sequence,
    expires: Time,
}

#[derive(Default)]
pub(in crate::stream) struct FastBatches {
    open: BTreeMap<String, Batch>,
    /// The ids that the log has yet to hear of. One may come twice.
    changed: Vec<String>,
    /// None expires before this.
    due: Option<Time>,
}

impl FastBatches {
    /// Those in the log, which have until `expires` to go on.
    pub(in crate::stream) fn recover(marks: &Marks, expires: Time) -> Self {
        let read = |(id, value): (&[u8], &[u64])| {
            let &[place, acked, flow, last] = value else { return None };
            Some((
                read_id(id)?.to_owned(),
                Batch { place, acked, flow, last: Sequence(last), expires },
            ))
        };
        let open: BTreeMap<_, _> = marks.of(Kind::FastBatch).filter_map(read).collect();
        Self { due: (!open.is_empty()).then_some(expires), open, changed: Vec::new() }
    }

    pub(in crate::stream) fn deadline(&self) -> Option<Time> {
        self.due
    }

    fn set(&mut self, id: &str, batch: Option<Batch>) {
        if self.changed.last().is_none_or(|last| last != id) {
            self.changed.push(id.to_owned());
        }
        self.due = self.due.or(batch.map(|batch| batch.expires));
        match (self.open.get_mut(id), batch) {
            (Some(old), Some(batch)) => *old = batch,
            (None, Some(batch)) => _ = self.open.insert(id.to_owned(), batch),
            (_, None) => _ = self.open.remove(id),
        }
    }

    /// Drops those that have expired, and logs what has changed.
    #[inline]
    pub(in crate::stream) fn end_step(&mut self, now: Time, marks: &mut Marks, store: &mut Store) {
        if self.due.is_some_and(|due| due <= now) {
            self.changed.extend(self.open.extract_if(.., |_, it| it.expires <= now).map(|it| it.0));
            self.due = self.open.values().map(|batch| batch.expires).min();
        }
        for id in self.changed.drain(..) {
            let value = self.open.get(&id).map(|it| [it.place, it.acked, it.flow, it.last.0]);
            marks.set(Kind::FastBatch, id.as_bytes(), value.as_ref().map_or(&[], |it| it), store);
        }
    }

    /// The flow of one among `count` batches.
    fn share(count: usize, wanted: u64) -> u64 {
        (SHARED_FLOW / count.max(1) as u64).clamp(1, wanted)
    }
}

impl Stream {
    pub(in crate::stream) fn take_fast(
        &mut self,
        packet: &Packet<'_>,
        cx: &mut Context<'_>,
    ) -> Result<(), StoreError> {
        let (control, mut batch) = match self.find_batch(packet.reply) {
            Ok(found) => found,
            Err(code) => return self.answer_publish(packet, Err(code.into()), None),
        };
        let Control { id, allows_gaps, place, operation, .. } = control;
        self.scratch.value.clear();
        // A ping has the place of the last message, so it stands before the next.
        let (expected, actual) = (batch.place + 1, place + u64::from(operation == Operation::Ping));
        let mut ends = matches!(operation, Operation::Commit | Operation::End);
        if actual != expected {
            self.tell(packet, &BatchFlow::Gap { last_seq: expected, seq: actual });
        }
        if actual < expected || (actual > expected && !allows_gaps) {
            ends = true;
        } else if matches!(operation, Operation::Ping | Operation::End) {
            batch.place = actual - 1;
        } else {
            batch.place = place;
            match self.admit(packet, &Allowance::default(), cx) {
                Ok(seq) => batch.last = seq,
                Err(NotStored::Duplicate(_)) => {}
                Err(NotStored::Refused(error)) => {
                    self.tell(packet, &BatchFlow::Err { seq: place, error });
                    ends |= !allows_gaps;
                    batch.place -= u64::from(ends);
                }
                broken => return self.answer_publish(packet, broken, None),
            }
        }
        if ends {
            self.fast.set(id, None);
            return self.answer_publish(packet, Ok(batch.last), Some((id, batch.place)));
        }
        self.acknowledge(packet, &control, &mut batch);
        batch.expires = cx.now + cx.options.limits.batch.timeout;
        self.fast.set(id, Some(batch));
        Ok(())
    }

    fn find_batch<'a>(&self, reply: &'a [u8]) -> Result<(Control<'a>, Batch), ErrorCode> {
        if !self.config.allow_batched {
            return Err(ErrorCode::BatchPublishDisabled);
        }
        let (control, count) = (Control::parse(reply)?, self.fast.open.len());
        let batch = match (control.operation, control.place) {
            (Operation::Start, _) if count >= MAX_BATCHES => {
                return Err(ErrorCode::BatchPublishTooManyInflight);
            }
            (Operation::Start | Operation::Commit, 1) => {
                Batch { flow: FastBatches::share(count + 1, control.flow), ..Batch::default() }
            }
            _ => *self.fast.open.get(control.id).ok_or(ErrorCode::BatchPublishUnknownBatchId)?,
        };
        Ok((control, batch))
    }

    /// Sends an ack if one is due. With each, the flow moves toward the batch's share.
    fn acknowledge(&mut self, packet: &Packet<'_>, control: &Control<'_>, batch: &mut Batch) {
        let flow = batch.flow.max(1);
        let whole = batch.place.saturating_sub(batch.acked) / flow * flow;
        if whole > 0 && control.operation != Operation::Start {
            let share = FastBatches::share(self.fast.open.len(), control.flow);
            (batch.acked, batch.flow) =
                (batch.acked + whole, share.clamp(flow.div_ceil(2), flow * 2));
        } else if control.operation == Operation::Start {
            batch.acked = whole;
        } else if control.operation != Operation::Ping {
            return;
        }
        let msgs = batch.flow.try_into().unwrap_or(u16::MAX);
        self.tell(packet, &BatchFlow::Ack { seq: batch.acked, msgs });
    }

    fn tell(&mut self, packet: &Packet<'_>, news: &BatchFlow) {
        if let Ok(json) = serde_json::to_vec(news)
            && !self.config.no_ack
        {
            self.out.answer(Purpose::PubAck, packet.reply, &[], &json);
        }
    }
}
