//! What an archive holds, once it is unpacked: the config, the messages in order, and then the rest.
//! `docs/backups.md` has the layout.

use std::ops::RangeInclusive;

use gnatwire_store::{Sequence, Time};

/// The most bytes in a record.
pub(crate) const MAX_RECORD: usize = 128 << 20;
/// The most bytes in all notes together.
pub(crate) const MAX_STATE: usize = 1 << 30;
const HEAD: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Record<'a> {
    Config(&'a [u8]),
    Message { seq: Sequence, time: Time, subject: &'a [u8], headers: &'a [u8], payload: &'a [u8] },
    Removed(Vec<RangeInclusive<Sequence>>),
    Last(Sequence, Time),
    Note(&'a [u8]),
    Lost(u64, Vec<Sequence>),

    End(u64),
}

impl<'a> Record<'a> {
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; HEAD]);
        let mut put = |letter, numbers: &[u64], parts: &[&[u8]]| {
            out[start] = letter;
            numbers.iter().for_each(|number| out.extend_from_slice(&number.to_le_bytes()));
            parts.iter().for_each(|part| out.extend_from_slice(part));
        };
        match self {
            Self::Config(json) => put(b'C', &[], &[json]),
            Self::Message { seq, time, subject, headers, payload } => {
                let lengths = subject.len() as u64 | (headers.len() as u64) << 32;
                put(b'M', &[seq.0, time.0, lengths], &[subject, headers, payload]);
            }
            Self::Removed(runs) => {
                let ends: Vec<_> =
                    runs.iter().flat_map(|run| [run.start().0, run.end().0]).collect();
                put(b'R', &ends, &[]);
            }
            Self::Last(seq, time) => put(b'L', &[seq.0, time.0], &[]),
            Self::Note(note) => put(b'N', &[], &[note]),
            Self::Lost(bytes, sequences) => {
                put(b'X', &[*bytes], &[]);
                put(b'X', &sequences.iter().map(|seq| seq.0).collect::<Vec<_>>(), &[]);
            }
            Self::End(sum) => put(b'Z', &[*sum], &[]),
        }
        let len = u32::try_from(out.len() - start - HEAD).unwrap_or(u32::MAX);
        out[start + 1..start + HEAD].copy_from_slice(&len.to_le_bytes());
    }

    /// The record that `bytes` start with, and its length; `None` until it is whole.
    pub(super) fn read(bytes: &'a [u8]) -> Result<Option<(Self, usize)>, &'static str> {
        let Some((&[letter, len @ ..], rest)) = bytes.split_first_chunk::<HEAD>() else {
            return Ok(None);
        };
        let len = u32::from_le_bytes(len) as usize;
        if len > MAX_RECORD {
            return Err("a record is too large");
        }
        let Some(body) = rest.get(..len) else { return Ok(None) };
        Ok(Some((Self::decode(letter, body).ok_or("a record is malformed")?, HEAD + len)))
    }

    fn decode(letter: u8, mut body: &'a [u8]) -> Option<Self> {
        let mut number = || {
            let (bytes, rest) = body.split_first_chunk()?;
            body = rest;
            Some(u64::from_le_bytes(*bytes))
        };
        let record = match letter {
            b'C' => return Some(Self::Config(body)),
            b'N' => return Some(Self::Note(body)),
            b'M' => {
                let (seq, time, lengths) = (Sequence(number()?), Time(number()?), number()?);
                let (subject, rest) = body.split_at_checked(lengths as u32 as usize)?;
                let (headers, payload) = rest.split_at_checked((lengths >> 32) as usize)?;
                return Some(Self::Message { seq, time, subject, headers, payload });
            }
            b'R' => {
                let mut runs = Vec::new();
                while let Some(first) = number() {
                    runs.push(Sequence(first)..=Sequence(number()?));
                }
                Self::Removed(runs)
            }
            b'L' => Self::Last(Sequence(number()?), Time(number()?)),
            b'X' => Self::Lost(number()?, std::iter::from_fn(number).map(Sequence).collect()),
            b'Z' => Self::End(number()?),
            _ => return None,
        };
        body.is_empty().then_some(record)
    }
}
