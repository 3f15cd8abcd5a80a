//! Dead letters: moving a message that was given up to another stream, exactly once.
//!
//! 1. The consumer logs that the message is a letter, and gives it one of its *slots*. The message
//!    stays pending.
//! 2. Once that is committed it publishes the letter, with a [`Postmark`] for a reply subject, and
//!    repeats that until it has a receipt.
//! 3. A stream that captures the letter stores it, unless a slot of that consumer remembers it. In
//!    the same batch it logs that this slot does. Either way it sends a receipt after the commit.
//! 4. The consumer settles the message. The slot's next letter waits for that to be committed, so
//!    the target never forgets a letter that may be sent again. One that was sent before, by another
//!    server perhaps, may still arrive: its [`Stamp`] is older than the slot's, and it is ignored.
//!
//! No step rests on two clocks agreeing, or on the letter still being in the target. Letters and receipts are
//! told by their reply subjects, which no client can choose for a message that a stream sends; the
//! shell lets them count only when a stream did.

mod book;
mod format;
mod post;
mod receipts;

pub(super) use book::Book;
pub(crate) use format::{LETTER_PREFIX, MAX_GAINED_BYTES, Postmark};
pub(super) use format::{Reason, Stamp};
pub(super) use post::Trouble;
pub(super) use receipts::Receipts;
