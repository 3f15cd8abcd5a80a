//! What a stream has to say, held until the batches that it relied on are committed.
//!
//! Outputs are copied into flat buffers, one for each batch that is waited for. Those that wait for
//! the same kind of batch leave in the order in which they came.
//!
//! A leader may have been deposed without knowing it. A commit proves that it had not been when the
//! batch was sealed; outputs that wait for an earlier batch, or for none, wait for a read barrier.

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
    /// What a mirror or source says to the stream that it copies. It tries again by itself.
    Feed,
}

/// A place among the outputs that wait for [`After::Visible`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ticket(u64);

impl Purpose {
    pub(crate) fn of(packet: &Packet<'_>) -> Self {
        [Self::PubAck, Self::ApiReply, Self::DirectReply, Self::PullReply, Self::Letter, Self::Feed]
            .into_iter()
            .find(|&purpose| purpose as u8 == packet.tag)
            .unwrap_or(Self::Notice)
    }
}

/// A batch that has to be committed, and a read barrier that has to be passed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Wait {
    pub batch: u64,
    pub barrier: u64,
}

/// Outputs that wait for one batch.
#[derive(Debug)]
struct Parcel {
    wait: Wait,
    packets: Packets,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    /// Outputs of the step in progress, by [`After`]. Their batch is known once it ends.
    open: [Packets; 2],
    /// Whether any of those tells of the stream's state.
    tells: [bool; 2],
    held: [VecDeque<Parcel>; 2],
    held_bytes: usize,
    spare: Vec<Packets>,
    changed: bool,
    /// The newest batch with a visible change.
    visible_batch: u64,
    /// The last read barrier that was passed.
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
        self.tells[after as usize] = true;
    }

    /// Runs `queue`, whose outputs mislead nobody if they come from a deposed leader.
    pub(crate) fn without_barrier<T>(&mut self, queue: impl FnOnce(&mut Self) -> T) -> T {
        let tells = self.tells;
        let result = queue(self);
        self.tells = tells;
        result
    }

    /// Queues outputs that wait for nothing, ahead of the others.
    pub(crate) fn send_at_once(&mut self, outputs: Vec<Packets>) {
        for packets in outputs {
            self.held_bytes += packets.len();
            self.held[After::Everything as usize]
                .push_front(Parcel { wait: Wait::default(), packets });
        }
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
        self.tells[after as usize] = true;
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

    pub(crate) fn pass_barrier(&mut self, barrier: u64) {
        self.passed = self.passed.max(barrier);
    }

    /// Ends a step whose outputs need no read barrier. `newest` is the last batch that holds any
    /// change, sealed or not.
    pub(crate) fn end_step(&mut self, newest: u64) {
        self.end_step_behind(newest, false, &mut || 0);
    }

    /// Ends a step, and calls `barrier` for the outputs that need one. `is_open` says that `newest`
    /// has yet to be sealed.
    #[inline]
    pub(crate) fn end_step_behind(
        &mut self,
        newest: u64,
        is_open: bool,
        barrier: &mut impl FnMut() -> u64,
    ) {
        if std::mem::take(&mut self.changed) {
            self.visible_batch = newest;
        }
        for (lane, batch) in [self.visible_batch, newest].into_iter().enumerate() {
            if !self.open[lane].is_empty() {
                let next = self.spare.pop().unwrap_or_default();
                let packets = std::mem::replace(&mut self.open[lane], next);
                self.held_bytes += packets.len();
                let is_unproven =
                    std::mem::take(&mut self.tells[lane]) && !(is_open && batch == newest);
                let wait = Wait { batch, barrier: if is_unproven { barrier() } else { 0 } };
                self.held[lane].push_back(Parcel { wait, packets });
            }
        }
    }

    pub(crate) fn is_over(&self, wait: Wait, committed: u64) -> bool {
        wait.batch <= committed && wait.barrier <= self.passed
    }

    /// The next outputs that wait for nothing past `committed`.
    pub(crate) fn release(&mut self, committed: u64) -> Option<Packets> {
        let is_free = |parcel: &Parcel| self.is_over(parcel.wait, committed);
        let lane = self.held.iter().position(|lane| lane.front().is_some_and(is_free))?;
        let packets = self.held[lane].pop_front()?.packets;
        self.released += u64::from(lane == After::Visible as usize);
        self.held_bytes -= packets.len();
        Some(packets)
    }

    /// Takes everything that is left, because the batches that it waits for may be lost.
    pub(crate) fn abandon(&mut self) -> Vec<Packets> {
        self.end_step(u64::MAX);
        self.visible_batch = 0;
        self.held.iter_mut().flatten().for_each(|parcel| parcel.wait = Wait::default());
        std::iter::from_fn(|| self.release(0)).collect()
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
