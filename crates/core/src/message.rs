use bytes::Bytes;
use gnatwire_proto::{Headers, MessageRef, Token};
use gnatwire_subject::Subject;

/// A message, as an in-process client sends and receives it. Clones share every part.
///
/// ```
/// use gnatwire_core::{Message, Subject};
///
/// let mut message = Message::new(Subject::new("orders.new")?, "{}");
/// message.headers.append("Content-Type", "application/json")?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// Where it was sent.
    pub subject: Subject,
    /// Where answers go, if it is a request.
    pub reply: Option<Subject>,
    /// Its headers, often none.
    pub headers: Headers,
    /// Its body.
    pub payload: Bytes,
}

impl Message {
    /// A message with no reply subject and no headers.
    pub fn new(subject: Subject, payload: impl Into<Bytes>) -> Self {
        Self { subject, reply: None, headers: Headers::new(), payload: payload.into() }
    }

    /// The bytes that count against `max_payload`: headers and payload.
    pub fn size(&self) -> usize {
        self.headers.as_wire().len() + self.payload.len()
    }

    /// The memory that it takes while it waits in a queue.
    pub(crate) fn footprint(&self) -> usize {
        let reply = self.reply.as_deref().map_or(0, str::len);
        size_of::<Self>() + self.subject.len() + reply + self.size()
    }

    pub(crate) fn borrowed(&self) -> MessageRef<'_> {
        MessageRef {
            subject: Token::from(&self.subject),
            reply: self.reply.as_ref().map(Token::from),
            headers: self.headers.as_wire(),
            payload: &self.payload,
        }
    }
}
