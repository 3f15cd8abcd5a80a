use std::cell::OnceCell;

use bytes::Bytes;
use gnatwire_proto::{Headers, MessageRef, Token};
use gnatwire_subject::Subject;

use crate::Message;

/// A message on its way through routing. It borrows its parts, and makes an owned copy only if a
/// receiver asks for one, and then only once.
#[derive(Debug)]
pub struct Envelope<'a> {
    shown: MessageRef<'a>,
    route: Token<'a>,
    rerouted: bool,
    full_reply: Option<Token<'a>>,
    only_queues: Option<&'a [Token<'a>]>,
    source: Source<'a>,
    copy: OnceCell<Box<Message>>,
}

#[derive(Debug, Clone, Copy)]
enum Source<'a> {
    /// Bytes that will be overwritten.
    Borrowed,
    /// A buffer that holds little but this message, so that sharing it wastes nothing.
    Frame(&'a Bytes),
    Owned(&'a Message),
}

impl<'a> Envelope<'a> {
    /// Wraps a message that stands in a read buffer.
    #[inline]
    pub fn borrowed(message: MessageRef<'a>) -> Self {
        Self::new(message, Source::Borrowed)
    }

    /// Wraps a message whose parts receivers can share.
    #[inline]
    pub fn owned(message: &'a Message) -> Self {
        Self::new(message.borrowed(), Source::Owned(message))
    }

    /// Wraps a message that was decoded from `frame`, if there is one to share.
    #[inline]
    pub fn within(message: MessageRef<'a>, frame: Option<&'a Bytes>) -> Self {
        Self::new(message, frame.map_or(Source::Borrowed, Source::Frame))
    }

    #[inline]
    fn new(shown: MessageRef<'a>, source: Source<'a>) -> Self {
        let (route, copy) = (shown.subject, OnceCell::new());
        Self { shown, route, rerouted: false, full_reply: None, only_queues: None, source, copy }
    }

    /// Routes it by `subject`, while receivers still see its own. A consumer's delivery is routed
    /// to an inbox and shows the subject that was stored.
    #[must_use]
    pub fn routed_to(self, subject: Token<'a>) -> Self {
        Self { route: subject, rerouted: subject != self.shown.subject, ..self }
    }

    /// Leaves out all queue groups but these. A link names the groups that this server is to serve.
    #[must_use]
    pub fn only_queues(self, names: &'a [Token<'a>]) -> Self {
        Self { only_queues: Some(names), ..self }
    }

    /// Notes the reply subject as a link brought it, where receivers see only a part of that.
    #[must_use]
    pub fn with_full_reply(self, full_reply: Option<Token<'a>>) -> Self {
        Self { full_reply, ..self }
    }

    /// That reply subject, for another link to pass on.
    #[inline]
    pub fn full_reply(&self) -> Option<Token<'a>> {
        self.full_reply
    }

    /// The subject that subscriptions are matched against.
    #[inline]
    pub fn route(&self) -> Token<'a> {
        self.route
    }

    /// Whether it was given a subject to be [routed to](Self::routed_to), and that is not its own.
    #[inline(always)]
    pub fn is_rerouted(&self) -> bool {
        self.rerouted
    }

    /// The message as receivers see it.
    #[inline]
    pub fn shown(&self) -> &MessageRef<'a> {
        &self.shown
    }

    /// The same, with parts that can be kept.
    pub fn message(&self) -> &Message {
        let payload = self.shown.payload;
        let copy = |payload| {
            Box::new(Message {
                subject: Subject::from_wire(&self.shown.subject),
                reply: self.shown.reply.as_deref().map(Subject::from_wire),
                headers: Headers::from_wire(Bytes::copy_from_slice(self.shown.headers)),
                payload,
            })
        };
        match self.source {
            Source::Owned(message) => message,
            Source::Frame(frame) => self.copy.get_or_init(|| copy(frame.slice_ref(payload))),
            Source::Borrowed => self.copy.get_or_init(|| copy(Bytes::copy_from_slice(payload))),
        }
    }

    /// The same envelope around `message`, which has this one's payload.
    pub(super) fn rewritten<'b>(&self, message: MessageRef<'b>) -> Envelope<'b>
    where
        'a: 'b,
    {
        let source = match self.source {
            Source::Owned(owned) => Source::Frame(&owned.payload),
            other => other,
        };
        let Self { only_queues, full_reply, .. } = *self;
        Envelope { only_queues, full_reply, ..Envelope::new(message, source) }
    }

    pub(super) fn serves(&self, queue: &str) -> bool {
        self.only_queues.is_none_or(|names| names.iter().any(|name| **name == *queue.as_bytes()))
    }
}
