//! Messages that are only a status. They travel with deliveries, and so keep their place among them.

use std::fmt::Display;

use gnatwire_jetstream_api::{Status, header};

use super::progress::Mark;
use crate::outbox::{After, Outbox, Purpose};

pub(super) fn send(out: &mut Outbox, to: &[u8], status: Status, fields: &[(&str, u64)]) {
    out.answer(Purpose::PullReply, to, &block(status, fields), &[]);
}

pub(super) fn send_with(out: &mut Outbox, to: &[u8], status: Status, detail: impl Display) {
    let mut block = Vec::new();
    status.write_with(detail, &mut block);
    out.answer(Purpose::PullReply, to, &block, &[]);
}

/// `stalled` is the flow-control subject that has yet to be answered.
pub(super) fn heartbeat(out: &mut Outbox, to: &[u8], last: Mark, stalled: Option<&[u8]>) {
    let fields = [(header::LAST_CONSUMER, last.delivery), (header::LAST_STREAM, last.seq.0)];
    let mut block = block(Status::IDLE_HEARTBEAT, &fields);
    if let Some(subject) = stalled {
        add_field(&mut block, header::CONSUMER_STALLED, subject);
    }
    out.without_barrier(|out| out.send(After::Visible, to, to, None, &block, &[]));
}

/// What a request to `subject` gets when nobody listens to it.
pub(super) fn no_responders(out: &mut Outbox, to: &[u8], subject: &[u8]) {
    let mut block = b"NATS/1.0 503\r\n\r\n".to_vec();
    add_field(&mut block, header::SUBJECT, subject);
    out.send(After::Visible, to, to, None, &block, &[]);
}

pub(super) fn block(status: Status, fields: &[(&str, u64)]) -> Vec<u8> {
    let mut block = Vec::with_capacity(128);
    status.write(fields, &mut block);
    block
}

/// Adds a field to a header block, which may be empty, or lack its ending.
pub(super) fn add_field(block: &mut Vec<u8>, name: &str, value: &[u8]) {
    while block.pop_if(|byte| matches!(byte, b'\r' | b'\n')).is_some() {}
    if block.is_empty() {
        block.extend_from_slice(b"NATS/1.0");
    }
    for part in [b"\r\n", name.as_bytes(), b": ", value, b"\r\n\r\n"] {
        block.extend_from_slice(part);
    }
}
