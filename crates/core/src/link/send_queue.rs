use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use crate::routing::{Piece, SHARE_FROM, Stage};

/// Small writes are gathered into chunks of about this size.
const CHUNK: usize = 64 << 10;

/// The bytes that wait for one connection. Empty, it holds no memory.
#[derive(Debug, Default)]
pub(super) struct SendQueue {
    chunks: VecDeque<Bytes>,
    /// The newest bytes, still growing.
    tail: Vec<u8>,
    /// All of the above, and what has been lent out.
    len: usize,
}

impl SendQueue {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        if self.tail.len() + bytes.len() > CHUNK.max(self.tail.capacity()) {
            self.seal();
        }
        self.tail.extend_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Appends a stage, less its first `skip` bytes.
    pub(super) fn push_stage(&mut self, stage: &Stage, mut skip: usize) {
        for piece in stage.pieces() {
            let from = skip.min(piece.as_slice().len());
            skip -= from;
            match piece {
                Piece::Shared(bytes) if bytes.len() - from >= SHARE_FROM => {
                    self.seal();
                    self.chunks.push_back(bytes.slice(from..));
                    self.len += bytes.len() - from;
                }
                _ => self.push(&piece.as_slice()[from..]),
            }
        }
    }

    /// Puts `earlier` before everything that is here.
    pub(super) fn prepend(&mut self, mut earlier: Self) {
        earlier.seal();
        self.len += earlier.len;
        self.take_back(earlier.chunks, 0);
    }

    /// Lends out the oldest bytes for writing. The tail goes only when nothing is before it; sealing
    /// it at each try would cut the queue of a peer that never reads into countless tiny chunks.
    pub(super) fn lend(&mut self) -> VecDeque<Bytes> {
        if self.chunks.is_empty() {
            self.seal();
        }
        std::mem::take(&mut self.chunks)
    }

    /// Takes back what is left of a loan, of which `written` bytes have gone.
    pub(super) fn take_back(&mut self, mut unsent: VecDeque<Bytes>, written: usize) {
        self.len -= written;
        if !unsent.is_empty() {
            unsent.append(&mut self.chunks);
            self.chunks = unsent;
        }
    }

    fn seal(&mut self) {
        if !self.tail.is_empty() {
            self.chunks.push_back(std::mem::take(&mut self.tail).into());
        }
    }
}

/// Drops the first `count` bytes of `chunks`.
pub(super) fn advance(chunks: &mut VecDeque<Bytes>, mut count: usize) {
    while let Some(chunk) = chunks.front_mut() {
        if count < chunk.len() {
            return chunk.advance(count);
        }
        count -= chunk.len();
        chunks.pop_front();
    }
}
