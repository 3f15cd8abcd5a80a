//! Numbers with units.

use std::time::Duration;

use nom::branch::alt;
use nom::bytes::complete::{tag, tag_no_case};
use nom::character::complete::{char, digit1, i64 as signed, one_of, u64 as unsigned};
use nom::combinator::{all_consuming, map_opt, opt, value};
use nom::multi::fold_many1;
use nom::sequence::preceded;
use nom::{IResult, Parser};

const SECOND: u128 = 1_000_000_000;

/// A whole number. `K`, `M`, `G`, `T`, `P` and `E` are powers of 1,000; followed by `B`, `i` or
/// `iB` they are powers of 1,024.
pub(super) fn integer(text: &str) -> Option<i64> {
    let binary = alt((tag_no_case("ib"), tag_no_case("i"), tag_no_case("b")));
    let suffix = (one_of::<_, _, ()>("kmgtpeKMGTPE"), opt(binary));
    let (_, (number, suffix)) = all_consuming((signed, opt(suffix))).parse(text).ok()?;
    let Some((letter, binary)) = suffix else { return Some(number) };
    let power = "kmgtpe".find(letter.to_ascii_lowercase())? as u32 + 1;
    number.checked_mul(if binary.is_some() { 1024_i64 } else { 1000 }.pow(power))
}

/// A time as Go writes it, such as `1m30s` or `0.5s`, or else a whole number of seconds.
pub(super) fn duration(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let sum = fold_many1(term, || 0, u128::saturating_add);
    let (_, nanos) = all_consuming(sum).parse(text).ok()?;
    u64::try_from(nanos).ok().map(Duration::from_nanos)
}

/// A number and its unit, in nanoseconds.
fn term(input: &str) -> IResult<&str, u128, ()> {
    let unit = alt((
        value(1, tag("ns")),
        value(1000, alt((tag("us"), tag("µs"), tag("μs")))),
        value(1_000_000, tag("ms")),
        value(SECOND, tag("s")),
        value(60 * SECOND, tag("m")),
        value(3600 * SECOND, tag("h")),
    ));
    let parts = (opt(unsigned), opt(preceded(char('.'), digit1)), unit);
    map_opt(parts, |(whole, fraction, unit): (Option<u64>, Option<&str>, u128)| {
        let Some(digits) = fraction else { return Some(u128::from(whole?) * unit) };
        let digits = digits.get(..18).unwrap_or(digits);
        let part = digits.parse::<u128>().ok()? * unit / 10_u128.pow(digits.len() as u32);
        Some(u128::from(whole.unwrap_or(0)) * unit + part)
    })
    .parse(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_is_decimal_alone_and_binary_with_b_or_i() {
        for (text, number) in [
            ("007", 7),
            ("-1", -1),
            ("1k", 1000),
            ("2M", 2_000_000),
            ("1kB", 1024),
            ("1Ki", 1024),
            ("3GiB", 3 << 30),
            ("1tb", 1 << 40),
            ("7EB", 7 << 60),
        ] {
            assert_eq!(integer(text), Some(number), "{text}");
        }
        for text in ["", "k", "1kk", "1.5MB", "1 MB", "8EB", "1e5", "9223372036854775808"] {
            assert_eq!(integer(text), None, "{text}");
        }
    }

    #[test]
    fn durations_add_their_terms() {
        for (text, micros) in [
            ("0", 0),
            ("5", 5_000_000),
            ("1m30s", 90_000_000),
            ("1.5h", 5_400_000_000),
            (".25s", 250_000),
            ("2ms3µs", 2003),
            ("0.99999999999999999999999999999999999999999ms1ns", 1000),
        ] {
            assert_eq!(duration(text), Some(Duration::from_micros(micros)), "{text}");
        }
        for text in ["", "s", "1d", "-1s", "1.5", "1s5", "2M", "9999999999999999999h"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }
}
