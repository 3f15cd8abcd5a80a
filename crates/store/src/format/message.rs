//! A message record. It does not depend on where it lies, so compaction copies it as it is.

use std::ops::Range;

use super::fields::Fields;
use super::{Salt, checksum};
use crate::{Sequence, Stored, Time};

pub(crate) const HEADER_LEN: usize = 30;
pub(crate) const MAX_LEN: usize = 1 << 30;

#[inline]
pub(crate) fn len(message: &Stored<'_>) -> usize {
    HEADER_LEN + message.subject.len() + message.headers.len() + message.payload.len()
}

/// What nats-server's file store counts for a message. Never less than the record's length.
#[inline]
pub(crate) fn file_size(subject: &[u8], headers: &[u8], payload: &[u8]) -> u64 {
    let headers = if headers.is_empty() { 0 } else { 4 + headers.len() };
    (HEADER_LEN + subject.len() + headers + payload.len()) as u64
}

/// A record's length less what a memory store counts for it.
pub(crate) const UNCOUNTED: u64 = HEADER_LEN as u64 - 16;

/// What nats-server's memory store counts for a message.
#[inline]
pub(crate) fn memory_size(subject: &[u8], headers: &[u8], payload: &[u8]) -> u64 {
    (16 + subject.len() + headers.len() + payload.len()) as u64
}

/// Appends the record; without a salt, its checksum stays zero.
#[inline]
pub(crate) fn encode(out: &mut Vec<u8>, message: &Stored<'_>, salt: Option<Salt>) {
    let mut header = [0; HEADER_LEN];
    header[4..12].copy_from_slice(&message.seq.0.to_le_bytes());
    header[12..20].copy_from_slice(&message.time.0.to_le_bytes());
    header[20..22].copy_from_slice(&(message.subject.len() as u16).to_le_bytes());
    header[22..26].copy_from_slice(&(message.headers.len() as u32).to_le_bytes());
    header[26..30].copy_from_slice(&(message.payload.len() as u32).to_le_bytes());
    let start = out.len();
    out.reserve(len(message));
    out.extend_from_slice(&header);
    out.extend_from_slice(message.subject);
    out.extend_from_slice(message.headers);
    out.extend_from_slice(message.payload);
    if let Some(salt) = salt {
        let (sum, rest) = out[start..].split_at_mut(4);
        sum.copy_from_slice(&(checksum(rest) ^ salt.0).to_le_bytes());
    }
}

/// The record that `bytes` start with, unchecked.
#[inline]
pub(crate) fn decode(bytes: &[u8]) -> Option<Stored<'_>> {
    let (header, body) = bytes.split_first_chunk::<HEADER_LEN>()?;
    let (mut header, mut body) = (Fields(&header[4..]), Fields(body));
    Some(Stored {
        seq: Sequence(header.u64()?),
        time: Time(header.u64()?),
        subject: body.take(header.u16()?.into())?,
        headers: body.take(header.u32()? as usize)?,
        payload: body.take(header.u32()? as usize)?,
    })
}

/// The record that `bytes` start with, if it is intact and its sequence is among `expected`.
#[inline]
pub(crate) fn verify(bytes: &[u8], expected: Range<u64>, salt: Salt) -> Option<Stored<'_>> {
    let mut fields = Fields(bytes);
    let sum = fields.u32()?;
    if !expected.contains(&fields.u64()?) {
        return None;
    }
    decode(bytes).filter(|message| checksum(&bytes[4..len(message)]) ^ salt.0 == sum)
}

/// The records that `bytes` start with, for as long as they are intact and their sequences ascend
/// among `expected`; and where each starts.
#[inline]
pub(crate) fn run(
    bytes: &[u8],
    mut expected: Range<u64>,
    salt: Salt,
) -> impl Iterator<Item = (usize, Stored<'_>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let message = verify(&bytes[at..], expected.clone(), salt)?;
        let start = at;
        at += len(&message);
        expected.start = message.seq.0 + 1;
        Some((start, message))
    })
}

/// Where a run whose `last` record this is ends.
pub(crate) fn end_of(last: Option<&(usize, Stored<'_>)>) -> usize {
    last.map_or(0, |(at, message)| at + len(message))
}

/// The intact records in `bytes` with ascending sequences among `expected`, and where each starts.
/// It steps over anything else a byte at a time, so a damaged length costs only its own record.
pub(crate) fn scan(
    bytes: &[u8],
    mut expected: Range<u64>,
    salt: Salt,
) -> impl Iterator<Item = (usize, Stored<'_>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < bytes.len() {
            if let Some(message) = verify(&bytes[at..], expected.clone(), salt) {
                let start = at;
                at += len(&message);
                expected.start = message.seq.0 + 1;
                return Some((start, message));
            }
            at += 1;
        }
        None
    })
}
