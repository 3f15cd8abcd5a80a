//! Bytes as transcripts write them.

use anyhow::{Context, Result, bail, ensure};

const MAX_BYTES: usize = 64 << 20;
const MAX_SHOWN: usize = 200;

/// The bytes that `text` stands for, with CRLF added unless it ends in a lone backslash.
/// `round` is the round of the enclosing `repeat`, if any.
pub(super) fn decode(text: &str, round: Option<usize>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut rest = text;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend_from_slice(plain.as_bytes());
        let mut chars = escaped.chars();
        let Some(kind) = chars.next() else { return Ok(bytes) };
        rest = chars.as_str();
        match kind {
            'r' => bytes.push(b'\r'),
            'n' => bytes.push(b'\n'),
            't' => bytes.push(b'\t'),
            's' => bytes.push(b' '),
            '\\' => bytes.push(b'\\'),
            'i' => {
                let round = round.context(r"\i is only known inside `repeat`")?;
                bytes.extend_from_slice(format!("{round:04}").as_bytes());
            }
            'x' => {
                let (digits, after) = rest.split_at_checked(2).context(r"\x needs two digits")?;
                bytes.push(u8::from_str_radix(digits, 16).context(r"\x needs two hex digits")?);
                rest = after;
            }
            '{' => {
                let (run, after) = rest.split_once('}').context(r"\{ is not closed")?;
                let (count, unit) = run.split_once('*').context(r"write \{COUNT*TEXT}")?;
                let count: usize = count.parse().with_context(|| format!("bad count {count:?}"))?;
                ensure!(count.saturating_mul(unit.len()) <= MAX_BYTES, "the run is over 64 MiB");
                bytes.extend_from_slice(unit.repeat(count).as_bytes());
                rest = after;
            }
            other => bail!(r"unknown escape \{other}"),
        }
    }
    bytes.extend_from_slice(rest.as_bytes());
    bytes.extend_from_slice(b"\r\n");
    Ok(bytes)
}

/// `bytes` on one short line, for an error.
pub(super) fn show(bytes: &[u8]) -> String {
    let (head, tail) = bytes.split_at(bytes.len().min(MAX_SHOWN));
    let head = head.escape_ascii().to_string().replace("\\'", "'").replace("\\\"", "\"");
    if tail.is_empty() { format!("`{head}`") } else { format!("`{head}` and {} more", tail.len()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gets_crlf_unless_it_ends_in_a_backslash() {
        assert_eq!(decode("PING", None).unwrap(), b"PING\r\n");
        assert_eq!(decode("", None).unwrap(), b"\r\n");
        assert_eq!(decode(r"PI\", None).unwrap(), b"PI");
        assert_eq!(decode(r"a\\", None).unwrap(), b"a\\\r\n");
    }

    #[test]
    fn escapes_give_bytes_runs_and_the_round() {
        assert_eq!(decode(r"\r\n\t\s\xff\{3*ab}\i\", Some(7)).unwrap(), b"\r\n\t \xffababab0007");
    }

    #[test]
    fn bad_escapes_are_errors() {
        for text in [r"\q", r"\x1", r"\xé1", r"\xzz", r"\{3*a", r"\{a}", r"\{99999999*a}", r"\i"] {
            assert!(decode(text, None).is_err(), "{text}");
        }
    }
}
