//! The headers that a stream adds to a copy of a stored message.

use std::io::Write;

use gnatwire_jetstream_api::header;
use gnatwire_store::{Sequence, Time};

use super::timestamp;
use crate::headers::put;

/// Where a copy of a stored message came from.
pub(super) struct Provenance<'a> {
    pub stream: &'a str,
    pub subject: &'a [u8],
    pub seq: Sequence,
    pub time: Time,
}

impl Provenance<'_> {
    /// Makes `out` a header block: the message's `own` headers, these, and then `numbers`.
    pub(super) fn write(&self, own: &[u8], numbers: &[(&str, u64)], out: &mut Vec<u8>) {
        out.clear();
        // A block that does not end as it should is passed on as far as it goes.
        let own = own.strip_suffix(b"\r\n\r\n").unwrap_or_else(|| own.trim_ascii_end());
        out.extend_from_slice(if own.is_empty() { b"NATS/1.0" } else { own });
        put(out, header::STREAM, self.stream.as_bytes());
        put(out, header::SUBJECT, self.subject);
        put(out, header::SEQUENCE, itoa::Buffer::new().format(self.seq.0).as_bytes());
        put(out, header::TIME_STAMP, &[]);
        // A `Vec` takes any bytes.
        let _ = write!(out, "{}", timestamp(self.time));
        for &(name, number) in numbers {
            put(out, name, itoa::Buffer::new().format(number).as_bytes());
        }
        out.extend_from_slice(b"\r\n\r\n");
    }
}
