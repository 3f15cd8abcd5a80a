//! Frames to fragments and back, in one direction. A frame arrives whole, once and in order, or not
//! at all: what is repeated or overtaken on the way is dropped.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use crate::wire::packet::{FRAGMENT_HEAD, Fragment, Receipt, Run, Sender};
use crate::wire::{Malformed, Reader};

/// Frames are dropped while this much waits for the window.
const MAX_QUEUED: usize = 64 << 20;
/// The store's largest message, and a batch around it.
const MAX_FRAME: usize = (1 << 30) + (64 << 20);

/// The two ways to a peer. They are different accounts, and so different connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Votes, heartbeats and acknowledgements.
    Control = 0,
    /// Entries, fills and repairs.
    Bulk = 1,
}

struct Frame {
    pieces: VecDeque<Bytes>,
    left: usize,
    is_begun: bool,
}

#[derive(Default)]
pub(super) struct Outbound {
    frames: VecDeque<Frame>,
    /// With a fragment's head for each frame.
    queued: usize,
    sent: u64,
    /// How far the peer has heard, and how far it has been asked to say so.
    heard: u64,
    asked: u64,
    /// A packet is to go even if it is empty; with `true`, one that asks for a receipt.
    due: Option<bool>,
    /// A thread is sending, and will take along whatever others queue meanwhile.
    pub is_flushing: bool,
}

impl Outbound {
    pub(super) fn push(&mut self, pieces: Vec<Bytes>) {
        let left = pieces.iter().map(Bytes::len).sum();
        if self.queued < MAX_QUEUED && left <= MAX_FRAME {
            self.queued += FRAGMENT_HEAD + left;
            self.frames.push_back(Frame { pieces: pieces.into(), left, is_begun: false });
        }
    }

    pub(super) fn queued(&self) -> usize {
        self.queued
    }

    pub(super) fn has_work(&self) -> bool {
        self.queued > 0 || self.due.is_some()
    }

    pub(super) fn owe_receipt(&mut self) {
        self.due.get_or_insert(false);
    }

    /// Asks again if the window is shut, as the last packets or their receipt may have been lost.
    pub(super) fn probe(&mut self) {
        if !self.frames.is_empty() {
            self.due = Some(true);
        }
    }

    pub(super) fn confirm(&mut self, heard: u64) {
        self.heard = self.heard.max(heard.min(self.sent));
    }

    /// Gives up on everything that is queued or on its way.
    pub(super) fn clear(&mut self) {
        (self.frames, self.queued, self.heard) = (VecDeque::new(), 0, self.sent);
    }

    /// The next packet of at most `size` bytes, which must be more than its heads take.
    pub(super) fn next_packet(
        &mut self,
        me: &Sender,
        receipt: Receipt,
        size: usize,
        window: usize,
    ) -> Option<Bytes> {
        let is_open = self.sent - self.heard < window as u64;
        let mut room = if is_open { self.queued.min(size - me.run_head_len()) } else { 0 };
        let due = self.due.take().or((room > 0).then_some(false))?;
        let end = self.sent + room as u64;
        let wants_receipt = due || (room > 0 && end - self.asked >= window as u64 / 4);
        let mut out = me.run(Run { position: self.sent, wants_receipt, receipt }, room);
        while room > FRAGMENT_HEAD
            && let Some(frame) = self.frames.front_mut()
        {
            let len = frame.left.min(room - FRAGMENT_HEAD);
            Fragment::put_head(&mut out, !frame.is_begun, len == frame.left, len);
            frame.move_to(&mut out, len);
            room -= FRAGMENT_HEAD + len;
            self.queued -= len;
            if frame.left == 0 {
                self.frames.pop_front();
                self.queued -= FRAGMENT_HEAD;
            }
        }
        self.sent = end - room as u64;
        if wants_receipt {
            self.asked = self.sent;
        }
        Some(out.into())
    }
}

impl Frame {
    fn move_to(&mut self, out: &mut Vec<u8>, mut len: usize) {
        (self.left, self.is_begun) = (self.left - len, true);
        while len > 0
            && let Some(piece) = self.pieces.front_mut()
        {
            let part = len.min(piece.len());
            out.extend_from_slice(&piece[..part]);
            piece.advance(part);
            len -= part;
            self.pieces.pop_front_if(|piece| piece.is_empty());
        }
    }
}

#[derive(Default)]
pub(super) struct Inbound {
    pub heard: u64,
    /// The frame that has been begun.
    partial: Option<Vec<u8>>,
}

impl Inbound {
    /// Takes the fragments of a packet, and gives each frame that is complete to `deliver`.
    pub(super) fn take(
        &mut self,
        position: u64,
        fragments: Bytes,
        mut deliver: impl FnMut(Bytes),
    ) -> Result<(), Malformed> {
        if position < self.heard {
            return Ok(());
        }
        let mut partial = self.partial.take().filter(|_| position == self.heard);
        self.heard = position + fragments.len() as u64;
        let mut from = Reader(fragments);
        while !from.is_empty() {
            let Fragment { is_first, is_last, bytes } = Fragment::read(&mut from)?;
            if is_first && is_last {
                partial = None;
                deliver(bytes);
                continue;
            }
            let begun = if is_first { Some(Vec::with_capacity(2 * bytes.len())) } else { partial };
            partial = begun.filter(|frame| frame.len() + bytes.len() <= MAX_FRAME);
            partial.iter_mut().for_each(|frame| frame.extend_from_slice(&bytes));
            partial.take_if(|_| is_last).into_iter().for_each(|frame| deliver(frame.into()));
        }
        self.partial = partial;
        Ok(())
    }

    pub(super) fn forget_partial(&mut self) {
        self.partial = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::packet::{Packet, decode};

    /// Sends numbered frames through small packets and a small window. Returns the numbers that came.
    fn carry(seed: u64, mut mangle: impl FnMut(&mut Vec<Bytes>)) -> Vec<u8> {
        let (me, mut rng) = (Sender { name: "a".into(), boot: 1 }, fastrand::Rng::with_seed(seed));
        let (mut out, mut into, mut came) = (Outbound::default(), Inbound::default(), Vec::new());
        let frames: Vec<_> = (0..=255).map(|n| Bytes::from(vec![n; rng.usize(1..400)])).collect();
        for frame in &frames {
            let cut = rng.usize(..frame.len());
            out.push(vec![frame.slice(..cut), Bytes::new(), frame.slice(cut..)]);
        }
        while out.queued() > 0 {
            out.probe();
            let next = || out.next_packet(&me, Receipt::default(), 200, 1000);
            let mut packets: Vec<_> = std::iter::from_fn(next).collect();
            assert!(packets.iter().all(|packet| packet.len() <= 200));
            assert!(out.sent - out.heard < 1200);
            mangle(&mut packets);
            for packet in packets {
                let Ok((_, Packet::Run { head, fragments })) = decode(packet) else { panic!() };
                let deliver = |frame: Bytes| {
                    assert_eq!(frame, frames[usize::from(frame[0])]);
                    came.push(frame[0]);
                };
                into.take(head.position, fragments, deliver).unwrap();
                if head.wants_receipt {
                    out.confirm(into.heard);
                }
            }
        }
        came
    }

    #[test]
    fn every_frame_crosses_a_sound_link() {
        assert_eq!(carry(1, |_| {}), (0..=255).collect::<Vec<_>>());
    }

    #[test]
    fn a_bad_link_only_loses_whole_frames() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let came = carry(seed, |packets| {
                let (a, b) = (rng.usize(..packets.len()), rng.usize(..packets.len()));
                match rng.u8(..4) {
                    0 => packets.truncate(a),
                    1 => packets.swap(a, b),
                    2 => packets.insert(a, packets[b].clone()),
                    _ => drop(packets.remove(a)),
                }
            });
            assert!(came.len() > 50 && came.is_sorted_by(|a, b| a < b), "{came:?}");
        }
    }
}
