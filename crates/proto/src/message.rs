use crate::fast_delivery;
use crate::field::Token;

/// A message as it stands in a frame, borrowed from the bytes around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MessageRef<'a> {
    /// Where it is sent. The codec does not check that this is a valid subject.
    pub subject: Token<'a>,
    /// Where answers go.
    pub reply: Option<Token<'a>>,
    /// The header block, or nothing. [`Headers`](crate::Headers) reads and builds one.
    pub headers: &'a [u8],
    /// The bytes after the headers.
    pub payload: &'a [u8],
}

impl<'a> MessageRef<'a> {
    /// A message with no reply subject and no headers.
    pub fn new(subject: Token<'a>, payload: &'a [u8]) -> Self {
        Self { subject, reply: None, headers: &[], payload }
    }

    /// The bytes that count against a payload limit: headers and payload.
    #[inline]
    pub fn size(&self) -> usize {
        self.headers.len() + self.payload.len()
    }

    /// Writes a `MSG` or `HMSG` up to its payload. The payload and `\r\n` complete the frame, which
    /// lets a sender share a large payload instead of copying it.
    #[inline(always)]
    pub fn encode_delivery_head(&self, sid: Token<'_>, out: &mut Vec<u8>) {
        if !fast_delivery::encode_head(self, sid, out) {
            self.encode_head(b"MSG ", Some(sid), out);
        }
    }

    pub(crate) fn encode_head(
        &self,
        operation: &[u8; 4],
        sid: Option<Token<'_>>,
        out: &mut Vec<u8>,
    ) {
        if !self.headers.is_empty() {
            out.push(b'H');
        }
        out.extend_from_slice(operation);
        write_argument(out, &self.subject);
        if let Some(sid) = sid {
            write_argument(out, &sid);
        }
        if let Some(reply) = self.reply {
            write_argument(out, &reply);
        }
        if !self.headers.is_empty() {
            write_argument(out, itoa::Buffer::new().format(self.headers.len()).as_bytes());
        }
        out.extend_from_slice(itoa::Buffer::new().format(self.size()).as_bytes());
        out.extend_from_slice(b"\r\n");
        if !self.headers.is_empty() {
            out.extend_from_slice(self.headers);
        }
    }

    #[inline]
    pub(crate) fn encode_payload(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.payload);
        out.extend_from_slice(b"\r\n");
    }
}

#[inline(always)]
pub(crate) fn write_argument(out: &mut Vec<u8>, argument: &[u8]) {
    out.extend_from_slice(argument);
    out.push(b' ');
}
