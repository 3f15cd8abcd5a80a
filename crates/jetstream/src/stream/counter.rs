//! Counters (ADR-49): each message holds its subject's total, and what each source has added.
//!
//! A sourced message adds the difference between its total and the last one from there. So an
//! aggregate is right even if its source has dropped the messages in between.

use std::collections::BTreeMap;

use gnatwire_jetstream_api::{ApiError, ErrorCode, header};
use num_bigint::BigInt;
use serde::Deserialize;

use super::Stream;
use super::publish::{Sender, store_failed};
use crate::headers;
use crate::packet::Packet;

/// Reading and writing a number takes time in the square of its length.
const MAX_DIGITS: usize = 1024;

/// By stream and then by subject.
type Totals = BTreeMap<String, BTreeMap<String, String>>;

fn integer(text: &[u8]) -> Option<BigInt> {
    let digits = text.strip_prefix(b"+").or(text.strip_prefix(b"-")).unwrap_or(text);
    let is_plain = digits.len() <= MAX_DIGITS && digits.iter().all(u8::is_ascii_digit);
    is_plain.then(|| BigInt::parse_bytes(text, 10))?
}

fn total(payload: &[u8]) -> Result<BigInt, ErrorCode> {
    #[derive(Deserialize)]
    struct Body<'a> {
        val: &'a str,
    }
    let body = serde_json::from_slice(payload).ok();
    body.and_then(|Body { val }| integer(val.as_bytes())).ok_or(ErrorCode::MessageCounterBroken)
}

/// What a client's message adds.
fn increment(message: &Packet<'_>) -> Result<BigInt, ErrorCode> {
    let is_condition = |(name, _): (&[u8], _)| {
        name.starts_with(b"Nats-Expected-") || name == header::ROLLUP.as_bytes()
    };
    match headers::value(message.headers, header::INCR) {
        [] => Err(ErrorCode::MessageIncrMissing),
        _ if !message.payload.is_empty() => Err(ErrorCode::MessageIncrPayload),
        _ if headers::fields(message.headers).any(is_condition) => {
            Err(ErrorCode::MessageIncrInvalid)
        }
        text => integer(text).ok_or(ErrorCode::MessageIncrInvalid),
    }
}

/// What a sourced message adds, given the sources' `totals`, which it brings up to date.
fn difference(message: &Packet<'_>, totals: &mut Vec<u8>) -> Result<BigInt, ErrorCode> {
    let broken = ErrorCode::MessageCounterBroken;
    let mut all: Totals = match &totals[..] {
        [] => Totals::new(),
        json => serde_json::from_slice(json).map_err(|_| broken)?,
    };
    let trail = String::from_utf8_lossy(headers::value(message.headers, header::STREAM_SOURCE));
    let mut fields = trail.split(' ').map(str::to_owned);
    let (stream, subject) = fields.next().zip(fields.next_back()).ok_or(broken)?;
    let new = total(message.payload)?;
    let old = all.entry(stream).or_default().insert(subject, new.to_string());
    *totals = serde_json::to_vec(&all).map_err(|_| broken)?;
    Ok(new - old.map_or(Some(BigInt::ZERO), |old| integer(old.as_bytes())).ok_or(broken)?)
}

impl Stream {
    /// Writes the message that holds the counter's next value. The one before is `newer`, or else
    /// the subject's last.
    pub(super) fn count(
        &mut self,
        message: &Packet<'_>,
        sender: Sender,
        newer: Option<Packet<'_>>,
        new_headers: &mut Vec<u8>,
        payload: &mut Vec<u8>,
    ) -> Result<(), ApiError> {
        self.scratch.value.clear();
        let mut last = newer.map(|it| (it.headers, it.payload));
        if last.is_none()
            && let Some(state) = self.store.subject(message.subject).map_err(store_failed)?
        {
            // If it is damaged, to go on from an older value or from 0 would hide the loss.
            let stored = self.store.load(state.last).map_err(store_failed)?;
            last = Some(
                stored.map(|it| (it.headers, it.payload)).ok_or(ErrorCode::MessageCounterBroken)?,
            );
        }
        let before = last.map_or(Ok(BigInt::ZERO), |(_, payload)| total(payload))?;
        let mut totals =
            headers::value(last.unwrap_or_default().0, header::COUNTER_SOURCES).to_vec();
        let is_copy = sender == Sender::Source;
        let added = if is_copy { difference(message, &mut totals) } else { increment(message) }?;
        let told = is_copy.then(|| added.to_string());
        let value = (before + added).to_string();
        if value.trim_start_matches('-').len() > MAX_DIGITS {
            return Err(ErrorCode::MessageIncrInvalid.into());
        }
        let told = told.iter().map(|text| (header::INCR, text.as_bytes()));
        let added: Vec<_> = told.chain([(header::COUNTER_SOURCES, &totals[..])]).collect();
        headers::rewrite(message.headers, |_| false, &added, new_headers);
        *payload = format!(r#"{{"val":"{value}"}}"#).into_bytes();
        self.scratch.value = value;
        Ok(())
    }
}
