use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use gnatwire_core::routing::{Batch, Envelope};
use gnatwire_proto::{LinkFrame, LinkInfo, LinkInterest, MessageRef, Token};

use super::Link;
use super::prefix::Prefix;
use crate::Reason;

/// What one kind of link does beyond what all do. Each method runs in the link's task, and an error
/// ends the link.
pub(crate) trait Role: Send + 'static {
    /// Whether this link tells the peer of the interest in `account`. It is asked again after each
    /// poke. A link with an account of its own is asked about that one only.
    fn tells_of(&self, account: &str) -> bool;

    /// The peer has sent an `INFO`.
    fn info(&mut self, link: &Arc<Link>, info: LinkInfo) -> Result<(), Reason>;

    /// On the first turn, and after each [poke](Link::poke): the accounts, the settings, the cluster
    /// or lame duck mode may have changed.
    fn refresh(&mut self, _link: &Arc<Link>) -> Result<(), Reason> {
        Ok(())
    }

    /// On each turn. While it is pending, nothing is read.
    fn poll_ready(&mut self, _link: &Arc<Link>, _cx: &mut Context<'_>) -> Poll<Result<(), Reason>> {
        Poll::Ready(Ok(()))
    }

    /// A ping has been answered after `rtt`.
    fn measured(&mut self, _link: &Arc<Link>, _rtt: Duration) {}

    /// The peer has sent `-ERR`. The text is fit for a log.
    fn error(&mut self, _link: &Arc<Link>, text: String) -> Result<(), Reason> {
        Err(Reason::PeerError(text))
    }

    /// The peer has subscribed. Says whether that is to count.
    fn wanted(&mut self, _link: &Arc<Link>, _interest: &LinkInterest<'_>) -> Result<bool, Reason> {
        Ok(true)
    }

    /// The peer has all the subscriptions that it may, so `interest` has not counted.
    fn wants_too_much(&mut self, _interest: &LinkInterest<'_>) -> Result<(), Reason> {
        Err(Reason::TooMuchInterest)
    }

    /// The peer has sent `CONNECT`, `A+` or `A-`.
    fn other(&mut self, _link: &Arc<Link>, _frame: LinkFrame<'_>) -> Result<(), Reason> {
        Err(Reason::Protocol("a frame that has no place on a running link".to_owned()))
    }

    /// Routes a message that the link's rules allow. The account's index is held, so this must be
    /// quick, and may only enqueue.
    #[inline(always)]
    fn publish(&mut self, batch: &mut Batch<'_>, arrived: Arrived<'_>) {
        batch.publish(&arrived.envelope());
    }

    /// The same for a message that they do not allow.
    fn refused(&mut self, _link: &Arc<Link>, _batch: &mut Batch<'_>, _arrived: Arrived<'_>) {}

    /// The link has ended, and its interest is gone. This is called once, whatever happens.
    fn closed(&mut self, _link: &Arc<Link>, _reason: &Reason) {}
}

/// A message that has come over a link.
#[derive(Clone, Copy)]
pub(crate) struct Arrived<'a> {
    /// As it was on the wire, but for the prefix that a gateway has given its reply subject.
    pub(crate) message: MessageRef<'a>,
    /// The queue groups that this server is to serve.
    pub(crate) queues: &'a [Token<'a>],
    frame: Option<&'a Bytes>,
    /// The reply subject with that prefix, if it had one.
    full_reply: Option<Token<'a>>,
}

/// What the reply subject of a consumer's delivery starts with.
pub(super) const ACK: &[u8] = b"$JS.ACK.";

impl<'a> Arrived<'a> {
    #[inline(always)]
    pub(super) fn new(
        mut message: MessageRef<'a>,
        queues: &'a [Token<'a>],
        frame: Option<&'a Bytes>,
    ) -> Self {
        let stripped = message.reply.and_then(Prefix::split);
        let full_reply = stripped.and_then(|(_, reply)| message.reply.replace(reply));
        Self { message, queues, frame, full_reply }
    }

    /// The message, for routing.
    #[inline(always)]
    pub(crate) fn envelope(self) -> Envelope<'a> {
        self.for_all().only_queues(self.queues)
    }

    /// The same for every queue group.
    #[inline(always)]
    pub(super) fn for_all(self) -> Envelope<'a> {
        let Self { message, frame, full_reply, .. } = self;
        let delivered = message.reply.filter(|reply| reply.starts_with(ACK)).and_then(split_ack);
        let envelope = match delivered {
            None => Envelope::within(message, frame),
            Some((ack, subject)) => {
                let shown = MessageRef { subject, reply: Some(ack), ..message };
                Envelope::within(shown, frame).routed_to(message.subject)
            }
        };
        envelope.with_full_reply(full_reply)
    }
}

/// A consumer's delivery crosses a link on the subject that it is delivered to, with the reply
/// `ack@stored subject`. Names and subjects may hold an `@` too, but the end of `ack` is numbers.
fn split_ack(reply: Token<'_>) -> Option<(Token<'_>, Token<'_>)> {
    const DOTS_IN_ACK: usize = 8;
    let bytes = reply.as_bytes();
    let mut dots = 0;
    let at = bytes.iter().position(|&byte| {
        dots += usize::from(byte == b'.');
        byte == b'@' && dots >= DOTS_IN_ACK
    })?;
    let (ack, rest) = bytes.split_at(at);
    Token::new(ack).zip(Token::new(rest.get(1..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_at_sign_in_a_name_or_subject_does_not_end_the_acknowledgement() {
        for (reply, expected) in [
            ("$JS.ACK.s.c.1.2.3.4.5@a.b", Some(("$JS.ACK.s.c.1.2.3.4.5", "a.b"))),
            ("$JS.ACK.s@.c@.1.2.3.4.5@a@b", Some(("$JS.ACK.s@.c@.1.2.3.4.5", "a@b"))),
            ("$JS.ACK.d.h.s.c@.1.2.3.4.5@a", Some(("$JS.ACK.d.h.s.c@.1.2.3.4.5", "a"))),
            ("$JS.ACK.s@.c.1.2.3.4.5", None),
            ("$JS.ACK.s.c.1.2.3.4.5@", None),
        ] {
            let token = |text: &'static str| Token::new(text.as_bytes()).unwrap();
            assert_eq!(split_ack(token(reply)), expected.map(|(a, b)| (token(a), token(b))));
        }
    }
}
