use gnatwire_proto::{MessageRef, Token};

use super::{Envelope, Kind, Site, Stage, Stall};

/// One message for one receiver.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Delivery<'a> {
    /// The message.
    pub envelope: &'a Envelope<'a>,
    /// What kind of publisher it came from. A client cannot forge this.
    pub origin: Kind,
    /// Whether it came over a link, even if it has crossed an import since. A link carries many
    /// publishers, so one receiver should not stall it for long.
    pub over_link: bool,
    /// The leaf cluster that it was published in, if any.
    pub site: Option<&'a Site>,
    /// The subscription that matched; for a link, one of them.
    pub sid: Token<'a>,
    /// For a link, the queue groups that it was picked to serve.
    pub queues: &'a [&'a str],
}

/// A way to write deliveries, in which two with sids of one length differ only in the sid.
#[derive(Debug, Clone, Copy)]
pub struct Encoding {
    pub(super) name: &'static str,
    pub(super) sid_offset: fn(&MessageRef<'_>) -> usize,
}

impl Encoding {
    /// Encodings of one `name` are the same. `sid_offset` says how many bytes come before the sid.
    pub const fn new(name: &'static str, sid_offset: fn(&MessageRef<'_>) -> usize) -> Self {
        Self { name, sid_offset }
    }
}

/// How a receiver answers when it is given a stage.
#[derive(Debug)]
#[non_exhaustive]
pub enum Handover {
    /// It has the deliveries.
    Done,
    /// It has them, and is falling behind.
    Behind(Stall),
    /// It has kept their place in its order, and wants [`Receiver::complete`] called.
    Reserved,
    /// It takes no more, and its subscriptions are to end.
    Closed,
}

/// Anything that messages are delivered to: a socket client, an in-process subscription, a link, a
/// stream.
///
/// All methods but [`complete`](Self::complete) run while the account's index is held. They must be
/// quick, and only enqueue: publishing or subscribing from one would deadlock.
pub trait Receiver: Send + Sync + 'static {
    /// Whether it may be given a message from `origin`, beyond [`Kind::passes_to`]. A queue group
    /// passes over a member that says no. For subjects there is [`Edit::screen`](super::Edit::screen).
    fn admits(&self, _origin: Kind) -> bool {
        true
    }

    /// Its encoding, if [`stage`](Self::stage) does nothing but append bytes that follow from the
    /// delivery. A message is then encoded once for many receivers.
    fn encoding(&self) -> Option<Encoding> {
        None
    }

    /// Puts a delivery into `stage`, in whatever form suits the receiver. It should take no lock.
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage);

    /// Takes what one batch staged. `may_write` says that the publisher has just read from a
    /// socket, so that a write per batch is a fair price for saving a task switch.
    fn accept(&self, stage: &mut Stage, may_write: bool) -> Handover;

    /// Finishes a handover that was [`Handover::Reserved`], once the index has been released.
    fn complete(&self, _stage: &mut Stage) -> Handover {
        Handover::Done
    }

    /// Whether over half of its queue is in use, so that a sender which can wait should.
    fn is_behind(&self) -> bool {
        false
    }

    /// The account is closing, and no more deliveries will come.
    fn close(&self);
}
