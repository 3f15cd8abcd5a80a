//! Prebuilt `PUB` and `MSG` frames.
//!
//! All frames of a workload have one length, and differ only where they are stamped. A payload is
//! the message's identity (8 bytes), fixed noise, and the identity's complement (8 bytes), so that
//! one made of two messages is caught too. A subject may hold a number that follows the sequence.

use std::ops::Range;

use anyhow::{Error, Result, anyhow};

/// In a control line, stands for the five-digit number of a subject.
pub(crate) const NUMBER: &str = "#####";

const STAMP: usize = size_of::<u64>();
const SEQUENCE_BITS: u32 = 48;

/// A message's identity: who published it, and how many that publisher had sent before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MessageId {
    pub(crate) publisher: usize,
    pub(crate) sequence: u64,
}

impl MessageId {
    fn to_bits(self) -> u64 {
        (self.publisher as u64) << SEQUENCE_BITS | self.sequence
    }

    fn from_bits(bits: u64) -> Self {
        Self {
            publisher: (bits >> SEQUENCE_BITS) as usize,
            sequence: bits & ((1 << SEQUENCE_BITS) - 1),
        }
    }
}

/// The frame of every message that a connection sends, or of every one that it expects.
#[derive(Debug)]
pub(crate) struct Template {
    frame: Vec<u8>,
    layout: Layout,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    head_stamp: usize,
    tail_stamp: usize,
    number: Option<usize>,
    subjects: u32,
}

impl Layout {
    #[inline]
    fn stamp(self, frame: &mut [u8], id: MessageId) {
        frame[self.head_stamp..][..STAMP].copy_from_slice(&id.to_bits().to_le_bytes());
        frame[self.tail_stamp..][..STAMP].copy_from_slice(&(!id.to_bits()).to_le_bytes());
        if let Some(at) = self.number {
            for (byte, digit) in frame[at..][..NUMBER.len()].iter_mut().zip(self.digits(id)) {
                *byte = digit;
            }
        }
    }

    #[inline]
    fn digits(self, id: MessageId) -> [u8; NUMBER.len()] {
        let number = id.sequence as u32 % self.subjects;
        [10_000, 1000, 100, 10, 1].map(|place| b'0' + (number / place % 10) as u8)
    }
}

impl Template {
    /// `line` is the control line up to the size, such as `MSG bench 1`. If it holds [`NUMBER`],
    /// messages take `subjects` numbers in turn.
    pub(crate) fn new(line: &str, subjects: u32, payload: usize) -> Self {
        assert!(payload >= 2 * STAMP, "a payload holds two stamps");
        assert!((1..=100_000).contains(&subjects), "a subject's number has five digits");
        let mut frame = format!("{line} {payload}\r\n").into_bytes();
        let layout = Layout {
            head_stamp: frame.len(),
            tail_stamp: frame.len() + payload - STAMP,
            number: line.find(NUMBER),
            subjects,
        };
        let noise = |at: u32| (at.wrapping_mul(0x9e37_79b1) >> 24) as u8;
        frame.extend((0..).map(noise).take(payload));
        frame.extend_from_slice(b"\r\n");
        Self { frame, layout }
    }

    /// The length of each frame.
    pub(crate) fn len(&self) -> usize {
        self.frame.len()
    }

    /// The length of the control line, with its line end.
    pub(crate) fn line_len(&self) -> usize {
        self.layout.head_stamp
    }

    /// The frame of one message.
    #[inline]
    pub(crate) fn frame(&mut self, id: MessageId) -> &[u8] {
        self.layout.stamp(&mut self.frame, id);
        &self.frame
    }

    /// Identifies a received frame of [`len`](Self::len) bytes, and checks every byte of it.
    #[inline]
    pub(crate) fn check(&mut self, frame: &[u8]) -> Result<MessageId> {
        // Piece by piece: comparing with a freshly stamped frame stalls on the stores just made.
        let Layout { head_stamp, tail_stamp, number, .. } = self.layout;
        let stamp = |at: usize| frame[at..][..STAMP].try_into().map(u64::from_le_bytes);
        let same = |part: Range<usize>| part.is_empty() || frame[part.clone()] == self.frame[part];
        let id = MessageId::from_bits(stamp(head_stamp)?);
        let line_is_sound = match number {
            None => same(0..head_stamp),
            Some(at) => {
                let end = at + NUMBER.len();
                let mut digits = frame[at..end].iter().zip(self.layout.digits(id));
                same(0..at) && digits.all(|(got, wanted)| *got == wanted) && same(end..head_stamp)
            }
        };
        if line_is_sound
            && same(head_stamp + STAMP..tail_stamp)
            && stamp(tail_stamp)? == !id.to_bits()
            && frame.ends_with(b"\r\n")
        {
            return Ok(id);
        }
        Err(difference(frame, self.frame(id)))
    }
}

#[cold]
fn difference(frame: &[u8], expected: &[u8]) -> Error {
    let at = frame.iter().zip(expected).take_while(|(got, wanted)| got == wanted).count();
    let shown = at.saturating_sub(32)..frame.len().min(at + 16);
    anyhow!(
        "corrupt message: at byte {at}, got \"{}\" for \"{}\"",
        frame[shown.clone()].escape_ascii(),
        expected[shown].escape_ascii()
    )
}

/// Consecutive frames for one large write.
#[derive(Debug)]
pub(crate) struct Batch {
    frames: Vec<u8>,
    frame_len: usize,
    layout: Layout,
}

impl Batch {
    /// As many frames as fit in `bytes`, and at least one.
    pub(crate) fn new(template: &Template, bytes: usize) -> Self {
        let frames = template.frame.repeat((bytes / template.len()).max(1));
        Self { frames, frame_len: template.len(), layout: template.layout }
    }

    pub(crate) fn messages(&self) -> u64 {
        (self.frames.len() / self.frame_len) as u64
    }

    /// The frames of `first` and the messages that follow it.
    pub(crate) fn frames(&mut self, first: MessageId) -> &[u8] {
        for (frame, sequence) in self.frames.chunks_exact_mut(self.frame_len).zip(first.sequence..)
        {
            self.layout.stamp(frame, MessageId { sequence, ..first });
        }
        &self.frames
    }
}
