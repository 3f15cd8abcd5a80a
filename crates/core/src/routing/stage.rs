use bytes::Bytes;

use super::Envelope;
use crate::Message;

/// From this size a payload is shared among its receivers; below it, copying is cheaper.
pub(crate) const SHARE_FROM: usize = 16 << 10;
/// The same for a run of encoded deliveries, which many receivers want.
const SHARE_RUN_FROM: usize = 1 << 10;

/// The deliveries of one batch to one receiver: encoded bytes, or messages.
#[derive(Debug, Default)]
pub struct Stage {
    bytes: Vec<u8>,
    /// Large payloads and shared runs, each with the offset in `bytes` at which it belongs.
    shared: Vec<(usize, Bytes)>,
    shared_len: usize,
    messages: Vec<Message>,
    /// How many deliveries there are, and their sizes' sum.
    pub(crate) deliveries: u64,
    pub(crate) delivered_bytes: u64,
}

/// A run of a stage's encoded bytes.
#[derive(Debug, Clone, Copy)]
pub enum Piece<'a> {
    /// Bytes that the stage will reuse.
    Copied(&'a [u8]),
    /// Bytes that can be kept.
    Shared(&'a Bytes),
}

impl<'a> Piece<'a> {
    /// The bytes.
    pub fn as_slice(&self) -> &'a [u8] {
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
    pub fn put_payload(&mut self, envelope: &Envelope<'_>) {
        let payload = envelope.shown().payload;
        if payload.len() < SHARE_FROM {
            self.bytes.extend_from_slice(payload);
        } else {
            self.put_shared(envelope.message().payload.clone());
        }
    }

    /// Moves the encoded bytes into a buffer that stages can share, if there are enough of them.
    pub(super) fn freeze(&mut self) -> Option<Bytes> {
        let (len, capacity) = (self.bytes.len(), self.bytes.capacity());
        // A queue that keeps the buffer must not hold far more memory than it accounts for.
        (len >= SHARE_RUN_FROM).then(|| match len < capacity / 2 {
            true => Bytes::copy_from_slice(&self.bytes),
            false => std::mem::take(&mut self.bytes).into(),
        })
    }

    /// Appends the encoded bytes of `run`, which [`freeze`](Self::freeze) may have made `frozen`.
    pub(super) fn append(&mut self, run: &Self, frozen: Option<&Bytes>) {
        let mut from = 0;
        let payloads = run.shared.iter().map(|(at, payload)| (*at, Some(payload)));
        for (to, payload) in payloads.chain([(frozen.map_or(run.bytes.len(), Bytes::len), None)]) {
            match frozen {
                Some(frozen) => self.put_shared(frozen.slice(from..to)),
                None => self.bytes.extend_from_slice(&run.bytes[from..to]),
            }
            payload.into_iter().for_each(|payload| self.put_shared(payload.clone()));
            from = to;
        }
    }

    fn put_shared(&mut self, bytes: Bytes) {
        self.shared_len += bytes.len();
        self.shared.push((self.bytes.len(), bytes));
    }

    #[inline]
    pub(crate) fn encoded_len(&self) -> usize {
        self.bytes.len() + self.shared_len
    }

    /// The encoded bytes in order. A receiver that names an [encoding](super::Receiver::encoding)
    /// must read them here, as some may be shared with others.
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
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
