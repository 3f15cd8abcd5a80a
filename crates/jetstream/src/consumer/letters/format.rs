//! What a dead letter looks like: its headers and its reply subject.

use gnatwire_jetstream_api::header;
use gnatwire_store::{Sequence, Time};

use crate::consumer::limits::{LETTER_SLOTS, MAX_LETTER_REASON_BYTES};
use crate::consumer::status::add_field;

/// How every [`Postmark`] starts. The name of the letter's own stream follows.
pub(crate) const LETTER_PREFIX: &str = "$JS.LETTER.";
/// The reply subject that tells a receipt from any other answer.
pub(super) const RECEIPT: &[u8] = b"$JS.LETTER";

/// No letter's header block is longer than its message's by more than this: two names of 255 bytes,
/// a reason, three numbers, and the names of [`GAINED`].
pub(crate) const MAX_GAINED_BYTES: usize = 1024;

/// How often the message has become a letter, this time included.
const HOPS: &str = "Gnatwire-Hops";
/// What a letter gains. An earlier letter's values give way.
const GAINED: [&str; 6] = [
    "Gnatwire-Stream",
    "Gnatwire-Consumer",
    "Gnatwire-Sequence",
    "Gnatwire-Deliveries",
    "Gnatwire-Reason",
    HOPS,
];
/// The headers that instruct a stream: by name, and by how their names start.
const INSTRUCTIONS: [&str; 6] = [
    header::MSG_ID,
    header::ROLLUP,
    header::TTL,
    header::MARKER_REASON,
    header::INCR,
    header::REQUIRED_API_LEVEL,
];
const INSTRUCTION_FAMILIES: [&str; 3] = ["Nats-Expected-", "Nats-Batch-", header::SCHEDULE];

/// Why a message is a dead letter.
#[derive(Debug, Clone, Copy)]
pub(in crate::consumer) enum Reason<'a> {
    MaxDeliver,
    /// With its receiver's words.
    Terminated(&'a [u8]),
}

impl Reason<'_> {
    /// The header's value: one line of UTF-8, whatever the receiver sent.
    pub(super) fn text(self) -> String {
        let Self::Terminated(words) = self else { return "max_deliver".to_owned() };
        let words = String::from_utf8_lossy(words.get(..MAX_LETTER_REASON_BYTES).unwrap_or(words));
        let words = words.replace(char::is_control, " ");
        match words[..words.floor_char_boundary(MAX_LETTER_REASON_BYTES)].trim() {
            "" => "terminated".to_owned(),
            words => format!("terminated: {words}"),
        }
    }
}

/// How often a message with these headers has been a letter. What is not a number counts as never.
pub(super) fn hops(headers: &[u8]) -> u64 {
    let value = headers
        .split(|&byte| byte == b'\n')
        .skip(1)
        .find_map(|line| line.strip_prefix(HOPS.as_bytes())?.strip_prefix(b":"));
    value.and_then(|value| str::from_utf8(value.trim_ascii()).ok()?.parse().ok()).unwrap_or(0)
}

/// Makes `out` a header block: what a letter keeps of `own`, and then the values of [`GAINED`].
pub(super) fn write_headers(own: &[u8], gained: [&[u8]; 6], out: &mut Vec<u8>) {
    let is_kept = |line: &&[u8]| {
        let name = line.split(|&byte| byte == b':').next().unwrap_or_default().trim_ascii();
        !line.trim_ascii().is_empty()
            && !INSTRUCTIONS.iter().chain(&GAINED).any(|other| name == other.as_bytes())
            && !INSTRUCTION_FAMILIES.iter().any(|family| name.starts_with(family.as_bytes()))
    };
    out.clear();
    out.extend_from_slice(b"NATS/1.0\r\n");
    own.split_inclusive(|&byte| byte == b'\n')
        .skip(1)
        .filter(is_kept)
        .for_each(|line| out.extend(line));
    GAINED.into_iter().zip(gained).for_each(|(name, value)| add_field(out, name, value));
}

/// Orders all the tries of one stream's letters: by their leader's term, and then by its own count.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::consumer) struct Stamp {
    pub term: u64,
    pub count: u64,
}

impl Stamp {
    /// The count follows the time, so that it goes on after a reopening in the same term.
    pub(super) fn advance(&mut self, now: Time) -> Self {
        self.count = self.count.saturating_add(1).max(now.0);
        *self
    }
}

/// A letter's reply subject:
/// `$JS.LETTER.<stream>.<consumer>.<created>.<slot>.<sequence>.<time>.<term>.<count>`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Postmark<'a> {
    pub(super) stream: &'a str,
    pub(super) consumer: &'a str,
    /// The consumer's, which tells it from an earlier one of its name.
    pub(super) created: Time,
    pub(super) slot: usize,
    /// The message's place and time in its own stream.
    pub(super) message: (Sequence, Time),
    pub(super) stamp: Stamp,
}

impl<'a> Postmark<'a> {
    pub(crate) fn parse(subject: &'a [u8]) -> Option<Self> {
        let mut tokens = str::from_utf8(subject).ok()?.strip_prefix(LETTER_PREFIX)?.split('.');
        let (stream, consumer) = (tokens.next()?, tokens.next()?);
        let mut number = || tokens.next()?.parse::<u64>().ok();
        let created = Time(number()?);
        let slot = usize::try_from(number()?).ok().filter(|&slot| slot < LETTER_SLOTS)?;
        let message = (Sequence(number()?), Time(number()?));
        let stamp = Stamp { term: number()?, count: number()? };
        Some(Self { stream, consumer, created, slot, message, stamp })
    }

    /// What all the letters of one consumer have in common.
    pub(super) fn source(&self) -> String {
        format!("{}.{}.{}", self.stream, self.consumer, self.created.0)
    }

    pub(super) fn subject(&self) -> String {
        let ((seq, time), Stamp { term, count }) = (self.message, self.stamp);
        format!(
            "{LETTER_PREFIX}{}.{}.{}.{}.{term}.{count}",
            self.source(),
            self.slot,
            seq.0,
            time.0
        )
    }
}
