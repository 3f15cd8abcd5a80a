//! The replica's end of a fill.

use bytes::Bytes;
use gnatwire_store::{Store, StoreError};

use super::signal::{Piece, Signal};

/// The largest capture that is put together. It is mostly consumers' state and the latest messages.
const MAX_CAPTURE: u64 = 2 << 30;

/// What the caller must do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Step {
    Continue,
    /// The store has stopped, to install a capture or by a fault, and must be opened again.
    Reopen,
}

/// Stages what the leader sends, and installs its capture.
#[derive(Debug, Default)]
pub(crate) struct Receiver {
    /// The index, term and length of the capture that is coming, and what has come.
    coming: (u64, u64, u64),
    capture: Vec<u8>,
}

impl Receiver {
    /// Takes in one message from the leader's [`Sender`](super::Sender). It blocks on the disk.
    pub(crate) fn receive(
        &mut self,
        store: &mut Store,
        bytes: &[u8],
        send: &mut dyn FnMut(Bytes),
    ) -> Step {
        let Ok((round, signal)) = Signal::decode(bytes) else { return Step::Continue };
        match self.take(store, signal, &mut |answer| send(answer.encode(round))) {
            Ok(step) => step,
            Err(error) => {
                tracing::warn!(%error, "a replica could not take what it was sent to catch up");
                // Without an answer the leader waits, and asks again.
                let is_harmless = error.is_transient() || matches!(error, StoreError::BadBatch(_));
                if is_harmless { Step::Continue } else { Step::Reopen }
            }
        }
    }

    fn take(
        &mut self,
        store: &mut Store,
        signal: Signal,
        answer: &mut dyn FnMut(Signal),
    ) -> Result<Step, StoreError> {
        let staged = match signal {
            Signal::Probe => store.staged_through()?,
            Signal::Records(records) => store.stage(&records)?,
            Signal::Piece(piece) => return self.take_piece(store, &piece, answer),
            Signal::Progress { .. } | Signal::Holds { .. } => return Ok(Step::Continue),
        };
        answer(Signal::Progress { staged: staged.0, received: 0 });
        Ok(Step::Continue)
    }

    fn take_piece(
        &mut self,
        store: &mut Store,
        piece: &Piece,
        answer: &mut dyn FnMut(Signal),
    ) -> Result<Step, StoreError> {
        let &Piece { index, term, total, offset, .. } = piece;
        if store.holds(index, term) {
            *self = Self::default();
            if store.synced_batch() >= index {
                answer(Signal::Holds { index });
            }
            return Ok(Step::Continue);
        }
        if total > MAX_CAPTURE || offset + piece.bytes.len() as u64 > total {
            return Err(StoreError::BadBatch("the capture is too large"));
        }
        // Two captures as of one batch may differ, so a first piece always starts afresh.
        if self.coming != (index, term, total) || (offset == 0 && !piece.bytes.is_empty()) {
            *self = Self { coming: (index, term, total), capture: Vec::new() };
        }
        if offset == self.capture.len() as u64 {
            self.capture.extend_from_slice(&piece.bytes);
        }
        let received = self.capture.len() as u64;
        answer(Signal::Progress { staged: store.staged_through()?.0, received });
        if received < total {
            return Ok(Step::Continue);
        }
        store.install(&std::mem::take(self).capture).map(|()| Step::Reopen)
    }
}
