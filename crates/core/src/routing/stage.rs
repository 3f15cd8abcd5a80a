use bytes::Bytes;

use super::Envelope;
use crate::Message;

/// From this size a payload is shared among its receivers; below it, copying is cheaper.
const SHARE_FROM: usize = 16 << 10;

/// The deliveries of one batch to one receiver: encoded bytes, or messages.
#[derive(Debug, Default)]
pub struct Stage {
    bytes: Vec<u8>,
    /// Large payloads, each with the offset in `bytes` at which it belongs.
    shared: Vec<(usize, Bytes)>,
    shared_len: usize,
    messages: Vec<Message>,
    /// How many deliveries there are, and their sizes' sum.
    pub(crate) deliveries: u64,
    pub(crate) delivered_bytes: u64,
}

/// A run of a stage's encoded bytes.
pub(crate) enum Piece<'a> {
    Copied(&'a [u8]),
    Shared(&'a Bytes),
}

impl<'a> Piece<'a> {
    pub(crate) fn as_slice(&self) -> &'a [u8] {
        match *self {
            Self::Copied(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

impl Stage {
    /// The encoded bytes, to append to.
    #[inline]
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// The messages, to append to or take.
    #[inline]
    pub fn messages(&mut self) -> &mut Vec<Message> {
        &mut self.messages
    }

    /// Appends a payload to the encoded bytes, by reference if it is large.
    #[inline]
    pub(crate) fn put_payload(&mut self, envelope: &Envelope<'_>) {
        let payload = envelope.shown().payload;
        if payload.len() < SHARE_FROM {
            self.bytes.extend_from_slice(payload);
        } else {
            self.shared_len += payload.len();
            self.shared.push((self.bytes.len(), envelope.message().payload.clone()));
        }
    }

    pub(crate) fn encoded_len(&self) -> usize {
        self.bytes.len() + self.shared_len
    }

    /// The encoded bytes in order.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let mut from = 0;
        let last = self.shared.last().map_or(0, |&(at, _)| at);
        let pairs = self.shared.iter().flat_map(move |(at, payload)| {
            let before = &self.bytes[std::mem::replace(&mut from, *at)..*at];
            [Piece::Copied(before), Piece::Shared(payload)]
        });
        pairs.chain([Piece::Copied(&self.bytes[last..])])
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.shared.clear();
        self.messages.clear();
        (self.shared_len, self.deliveries, self.delivered_bytes) = (0, 0, 0);
    }

    /// The memory that it keeps when cleared.
    pub(super) fn capacity(&self) -> usize {
        self.bytes.capacity() + self.messages.capacity() * size_of::<Message>()
    }
}
