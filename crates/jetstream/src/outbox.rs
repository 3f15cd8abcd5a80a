//! What a stream has to say, held until the batches that it relied on are committed.
//!
//! Outputs are copied into flat buffers, one for each batch that is waited for. Those that wait for
//! the same kind of batch leave in the order in which they came.

use std::collections::VecDeque;

use serde::Serialize;

use crate::packet::{Packet, Packets};

/// Deliveries stop once this much is held.
const FULL_BYTES: usize = 2 << 20;
/// A buffer that has grown past this is not kept for reuse.
const KEPT_BYTES: usize = 4 << 20;
const KEPT_BUFFERS: usize = 3;

/// Which batches an output waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum After {
    /// Those that hold a change which readers can see, such as a message or a removal.
    Visible,
    /// Every change made so far, consumers' progress included.
    Everything,
}

/// What an output is, which says what to send in its place if its batch is lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Purpose {
    /// A pushed message, a heartbeat or an advisory: nothing takes its place.
    Notice,
    PubAck,
    ApiReply,
    DirectReply,
    /// A delivery or a status that a pull waits for.
    PullReply,
    /// A dead letter or its receipt. Its consumer tries again by itself.
    Letter,
}

/// A place among the outputs that wait for [`After::Visible`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ticket(u64);

impl Purpose {
    pub(crate) fn of(packet: &Packet<'_>) -> Self {
        [Self::PubAck, Self::ApiReply, Self::DirectReply, Self::PullReply, Self::Letter]
            .into_iter()
            .find(|&purpose| purpose as u8 == packet.tag)
            .unwrap_or(Self::Notice)
    }
}

/// Outputs that wait for one batch.
#[derive(Debug)]
struct Parcel {
    batch: u64,
    barrier: u64,
    packets: Packets,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    /// Outputs of the step in progress, by [`After`]. Their batch is known once it ends.
    open: [Packets; 2],
    held: [VecDeque<Parcel>; 2],
    held_bytes: usize,
    spare: Vec<Packets>,
    changed: bool,
    /// The newest batch with a visible change.
    visible_batch: u64,
    /// The log's read barrier for new outputs, and the last one that was passed.
    barrier: u64,
    passed: u64,
    stalled: bool,
    /// How many parcels that waited for [`After::Visible`] have left.
    released: u64,
}

impl Outbox {
    /// Queues a message that is routed to `route`, and shows `shown_subject` to its receivers.
    #[inline]
    pub(crate) fn send(
        &mut self,
        after: After,
        route: &[u8],
        shown_subject: &[u8],
        reply: Option<&[u8]>,
        headers: &[u8],
        payload: &[u8],
    ) {
        let reply = reply.unwrap_or_default();
        let packet = Packet { route, reply, headers, payload, ..Packet::to(shown_subject) };
        self.push(after, Purpose::Notice, packet);
    }

    /// Queues `packet` as it is, for `purpose`.
    #[inline]
    pub(crate) fn push(&mut self, after: After, purpose: Purpose, packet: Packet<'_>) {
        let route = if packet.route == packet.subject { &[] } else { packet.route };
        self.open[after as usize].push(&Packet { tag: purpose as u8, route, ..packet });
    }

    /// The place of the output that has just been queued for [`After::Visible`].
    pub(crate) fn ticket(&self) -> Ticket {
        Ticket(self.released + self.held[After::Visible as usize].len() as u64)
    }

    pub(crate) fn has_left(&self, ticket: Ticket) -> bool {
        ticket.0 < self.released
    }

    /// Queues a message that has no reply subject, and shows the subject that it is sent to.
    #[inline]
    pub(crate) fn answer(&mut self, purpose: Purpose, to: &[u8], headers: &[u8], payload: &[u8]) {
        let after = if purpose == Purpose::ApiReply { After::Everything } else { After::Visible };
        let packet = Packet { tag: purpose as u8, headers, payload, ..Packet::to(to) };
        self.open[after as usize].push(&packet);
    }

    /// Queues an advisory, which waits for everything that it may tell of.
    pub(crate) fn advise(&mut self, subject: &str, advisory: &impl Serialize) {
        if let Ok(json) = serde_json::to_vec(advisory) {
            self.send(After::Everything, subject.as_bytes(), subject.as_bytes(), None, &[], &json);
        }
    }

    /// Notes that the open batch holds a change which readers can see.
    #[inline]
    pub(crate) fn visible_change(&mut self) {
        self.changed = true;
    }

    /// Whether deliveries should stop for now: too much is held, or a receiver is falling behind.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.stalled || self.len() >= FULL_BYTES
    }

    /// The bytes that have yet to leave.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.held_bytes + self.open[0].len() + self.open[1].len()
    }

    pub(crate) fn set_stalled(&mut self, stalled: bool) {
        self.stalled = stalled;
    }

    /// If the step in progress has outputs, has them wait for the read barrier that `ask` gives.
    pub(crate) fn set_barrier(&mut self, ask: impl FnOnce() -> u64) {
        if self.len() > self.held_bytes {
            self.barrier = ask();
        }
    }

    pub(crate) fn pass_barrier(&mut self, barrier: u64) {
        self.passed = barrier;
    }

    /// Ends a step. `newest` is the last batch that holds any change, sealed or not.
    pub(crate) fn end_step(&mut self, newest: u64) {
        if std::mem::take(&mut self.changed) {
            self.visible_batch = newest;
        }
        for (lane, batch) in [self.visible_batch, newest].into_iter().enumerate() {
            if !self.open[lane].is_empty() {
                let next = self.spare.pop().unwrap_or_default();
                let packets = std::mem::replace(&mut self.open[lane], next);
                self.held_bytes += packets.len();
                self.held[lane].push_back(Parcel { batch, barrier: self.barrier, packets });
            }
        }
    }

    /// The next outputs that wait for nothing past `committed`.
    pub(crate) fn release(&mut self, committed: u64) -> Option<Packets> {
        let is_free = |parcel: &Parcel| parcel.batch <= committed && parcel.barrier <= self.passed;
        let lane = self.held.iter().position(|lane| lane.front().is_some_and(is_free))?;
        let packets = self.held[lane].pop_front()?.packets;
        self.released += u64::from(lane == After::Visible as usize);
        self.held_bytes -= packets.len();
        Some(packets)
    }

    /// Takes everything that is left, because the batches that it waits for are lost.
    pub(crate) fn abandon(&mut self) -> Vec<Packets> {
        self.end_step(u64::MAX);
        (self.visible_batch, self.passed) = (0, self.barrier);
        std::iter::from_fn(|| self.release(u64::MAX)).collect()
    }

    /// Takes back a buffer that has been sent.
    pub(crate) fn recycle(&mut self, mut packets: Packets) {
        if self.spare.len() < KEPT_BUFFERS && packets.capacity() <= KEPT_BYTES {
            packets.clear();
            self.spare.push(packets);
        }
    }

    /// Gives back the memory that a busy time left behind.
    pub(crate) fn shrink(&mut self) {
        self.spare = Vec::new();
        self.open.iter_mut().filter(|open| open.is_empty()).for_each(|o| *o = Packets::default());
    }

    /// Takes every output, whatever it waits for.
    #[cfg(test)]
    pub(crate) fn take_all(&mut self) -> Vec<Sent> {
        let all = self.abandon();
        all.iter().flat_map(Packets::iter).map(|packet| Sent::from(&packet)).collect()
    }
}

/// An output, as tests look at it.
#[cfg(test)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sent {
    pub route: String,
    pub subject: String,
    pub reply: Option<String>,
    pub headers: String,
    pub payload: Vec<u8>,
}

#[cfg(test)]
impl From<&Packet<'_>> for Sent {
    fn from(packet: &Packet<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            route: text(if packet.route.is_empty() { packet.subject } else { packet.route }),
            subject: text(packet.subject),
            reply: packet.reply().map(text),
            headers: text(packet.headers),
            payload: packet.payload.to_vec(),
        }
    }
}
