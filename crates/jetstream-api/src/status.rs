//! Messages that are only a status: how pulls, pushes and direct gets report anything but data.

use std::fmt::Display;

/// The first line of a status message's headers.
///
/// ```
/// use gnatwire_jetstream_api::{Status, header};
///
/// let mut out = Vec::new();
/// Status::REQUEST_TIMEOUT.write(&[(header::PENDING_MESSAGES, 3)], &mut out);
/// assert_eq!(out, b"NATS/1.0 408 Request Timeout\r\nNats-Pending-Messages: 3\r\n\r\n");
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The number, as in HTTP.
    pub code: u16,
    /// The text after it, which clients compare too.
    pub description: &'static str,
}

macro_rules! statuses {
    ($($(#[$doc:meta])* $name:ident $code:literal $description:literal)*) => {
        impl Status {
            $($(#[$doc])* pub const $name: Self = Self { code: $code, description: $description };)*
        }
    };
}

statuses! {
    /// The consumer is alive, and has nothing to send.
    IDLE_HEARTBEAT 100 "Idle Heartbeat"
    /// The receiver should answer the reply subject once it gets this far.
    FLOW_CONTROL 100 "FlowControl Request"
    /// The end of a batch of direct gets.
    END_OF_BATCH 204 "EOB"
    /// A pull was not understood. The detail says why.
    BAD_REQUEST 400 "Bad Request -"
    /// A pull that would not wait found nothing.
    NO_MESSAGES 404 "No Messages"
    /// A direct get found nothing.
    MESSAGE_NOT_FOUND 404 "Message Not Found"
    /// A direct get of several subjects found nothing.
    NO_RESULTS 404 "No Results"
    /// A pull has expired.
    REQUEST_TIMEOUT 408 "Request Timeout"
    /// Earlier pulls will take all that there is.
    REQUESTS_PENDING 408 "Requests Pending"
    /// Nobody listens to a pull's reply subject any more.
    INTEREST_EXPIRED 408 "Interest Expired"
    /// A direct get's fields contradict each other.
    BAD_DIRECT_REQUEST 408 "Bad Request"
    /// A direct get asks for nothing.
    EMPTY_REQUEST 408 "Empty Request"
    /// A direct get is not JSON.
    MALFORMED_REQUEST 408 "Malformed Request"
    /// Too many pulls are waiting.
    EXCEEDED_MAX_WAITING 409 "Exceeded MaxWaiting"
    /// A pull asks for too many messages. The detail is the limit.
    EXCEEDED_MAX_BATCH 409 "Exceeded MaxRequestBatch of"
    /// A pull asks to wait too long. The detail is the limit.
    EXCEEDED_MAX_EXPIRES 409 "Exceeded MaxRequestExpires of"
    /// A pull asks for too many bytes. The detail is the limit.
    EXCEEDED_MAX_BYTES 409 "Exceeded MaxRequestMaxBytes of"
    /// The next message is larger than what is left of a pull's `max_bytes`.
    MESSAGE_EXCEEDS_MAX_BYTES 409 "Message Size Exceeds MaxBytes"
    /// A pull has had all its messages, and has bytes to spare.
    BATCH_COMPLETED 409 "Batch Completed"
    /// The consumer is gone.
    CONSUMER_DELETED 409 "Consumer Deleted"
    /// The consumer cannot be pulled from.
    PUSH_BASED 409 "Consumer is push based"
    /// The pull should be sent again.
    LEADERSHIP_CHANGE 409 "Leadership Change"
    /// The server is stopping.
    SERVER_SHUTDOWN 409 "Server Shutdown"
    /// The request needs a newer server.
    REQUIRED_API_LEVEL 412 "Required Api Level"
    /// A direct get matches too many subjects.
    TOO_MANY_RESULTS 413 "Too Many Results"
    /// A pull gives another pin than the one that is held.
    PIN_MISMATCH 423 "Nats-Pin-Id mismatch"
    /// A pull gives a pin that has been lost.
    WRONG_PIN 423 "Nats-Wrong-Pin-Id"
    /// The server has too much waiting already.
    TOO_MANY_REQUESTS 429 "Too Many Requests"
}

impl Status {
    /// Appends a whole header block: this status, and `fields`.
    pub fn write(self, fields: &[(&str, u64)], out: &mut Vec<u8>) {
        self.open(out);
        for (name, number) in fields {
            out.extend_from_slice(b"\r\n");
            out.extend_from_slice(name.as_bytes());
            out.extend_from_slice(b": ");
            out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes());
        }
        out.extend_from_slice(b"\r\n\r\n");
    }

    /// Appends a whole header block: this status, a space and `detail`. The detail is kept to one
    /// line of 256 characters.
    pub fn write_with(self, detail: impl Display, out: &mut Vec<u8>) {
        let detail = detail.to_string();
        let line: String =
            detail.chars().take(256).map(|c| if c.is_control() { ' ' } else { c }).collect();
        self.open(out);
        out.push(b' ');
        out.extend_from_slice(line.as_bytes());
        out.extend_from_slice(b"\r\n\r\n");
    }

    fn open(self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"NATS/1.0 ");
        out.extend_from_slice(itoa::Buffer::new().format(self.code).as_bytes());
        out.push(b' ');
        out.extend_from_slice(self.description.as_bytes());
    }
}
