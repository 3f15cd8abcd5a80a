//! Changes that keep an input well formed, and so get it past the first parser.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

use crate::Target;

/// Numbers at which arithmetic goes wrong.
const EDGES: [u64; 7] =
    [1, 1 << 16, 1 << 31, 1 << 32, i64::MAX as u64 / 1_000_000_000, 1 << 63, u64::MAX];

/// Puts extreme numbers in the place of others, and moves whole lines and JSON fields between texts.
#[derive(Debug)]
pub struct Mutator {
    is_text: bool,
    lines: Vec<Vec<u8>>,
    fields: Vec<Vec<u8>>,
}

impl Mutator {
    /// One that draws on the target's seeds.
    pub fn new(target: &Target) -> Self {
        let is_text = !target.vocabulary.is_empty();
        let seeds = if is_text { (target.seeds)() } else { Vec::new() };
        let lines = seeds.iter().flat_map(|seed| seed.split_inclusive(|&byte| byte == b'\n'));
        let lines: BTreeSet<_> = lines.map(<[u8]>::to_vec).collect();
        let fields: BTreeSet<_> = lines.iter().flat_map(|line| fields(line)).collect();
        Self { is_text, lines: Vec::from_iter(lines), fields: Vec::from_iter(fields) }
    }

    /// A changed input; or `None`, half the time or more, to leave it to the fuzzer.
    pub fn mutate(&self, input: &[u8], seed: u32) -> Option<Vec<u8>> {
        let rng = &mut Rng::with_seed(seed.into());
        let edge = rng.choice(EDGES)?.saturating_add_signed(rng.i64(-2..=1));
        let (place, new): (Range<usize>, Vec<u8>) = match (self.is_text, rng.u8(..6)) {
            (true, 0) => {
                let starts_number = |&at: &usize| {
                    input[at].is_ascii_digit()
                        && !input[..at].last().is_some_and(u8::is_ascii_digit)
                };
                let at = rng.choice(Vec::from_iter((0..input.len()).filter(starts_number)))?;
                let digits = input[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                let sign = if rng.u8(..8) == 0 { "-" } else { "" };
                (at..at + digits, format!("{sign}{edge}").into())
            }
            (true, 1) => (after(b'\n', input, rng)?, rng.choice(&self.lines)?.clone()),
            (true, 2) => {
                let (place, field) = (after(b'{', input, rng)?, rng.choice(&self.fields)?);
                let comma = if input.get(place.end) == Some(&b'}') { "" } else { "," };
                (place, [field, comma.as_bytes()].concat())
            }
            (false, 0) => {
                let at = rng.choice(0..input.len().checked_sub(7)?)?;
                (at..at + 8, edge.to_le_bytes().into())
            }
            (false, 1) => {
                let at = rng.choice(0..input.len())?;
                (at..at + 1, leb128(edge))
            }
            _ => return None,
        };
        Some([&input[..place.start], &new, &input[place.end..]].concat())
    }
}

/// The empty place after one of the `byte`s.
fn after(byte: u8, input: &[u8], rng: &mut Rng) -> Option<Range<usize>> {
    rng.choice(Vec::from_iter(memchr::memchr_iter(byte, input))).map(|at| at + 1..at + 1)
}

/// Each `"name":value` in a line, at any depth.
fn fields(line: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    memchr::memmem::find_iter(line, b"\":").filter_map(|at| {
        let name = &line[memchr::memrchr(b'"', &line[..at])?..at + 2];
        let values = serde_json::Deserializer::from_slice(&line[at + 2..]);
        let value: serde_json::Value = values.into_iter().next()?.ok()?;
        Some([name, value.to_string().as_bytes()].concat())
    })
}

fn leb128(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}
