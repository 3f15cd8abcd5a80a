//! The header by which a service import tells who asked.

use std::ops::Range;
use std::sync::LazyLock;

use gnatwire_jetstream_api::advisory::ClientInfo;
use memchr::memmem::Finder;

static FIELD: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\nNats-Request-Info:"));

/// Its line in a header block, with the line's end.
#[inline]
fn line(block: &[u8]) -> Option<Range<usize>> {
    let start = FIELD.find(block)? + 1;
    let len = memchr::memchr(b'\n', block.get(start..)?);
    Some(start..len.map_or(block.len(), |len| start + len + 1))
}

/// The block without the header, if it has it. A block that holds nothing else becomes empty.
#[inline]
pub(crate) fn strip(mut block: &[u8]) -> Option<Vec<u8>> {
    if block.is_empty() {
        return None;
    }
    let (mut found, mut kept) = (line(block)?, Vec::with_capacity(block.len()));
    loop {
        // The end of the line before gives way to this one's, where the next search starts.
        kept.extend_from_slice(block.get(..found.start - 1)?);
        block = block.get(found.end - 1..)?;
        match line(block) {
            Some(next) => found = next,
            None => break,
        }
    }
    kept.extend_from_slice(if block.starts_with(b"\n") { block } else { b"\n" });
    Some(if kept == b"NATS/1.0\r\n\r\n" { Vec::new() } else { kept })
}

/// Whom the header names.
pub(crate) fn read(block: &[u8]) -> Option<ClientInfo> {
    serde_json::from_slice(block.get(line(block)?)?.get(FIELD.needle().len() - 1..)?).ok()
}

#[cfg(test)]
mod tests {
    use super::{read, strip};

    #[test]
    fn every_copy_goes_and_nothing_else() {
        for (block, left) in [
            ("NATS/1.0\r\nA: Nats-Request-Info: 1\r\n\r\n", None),
            ("NATS/1.0\r\n@{}\r\n\r\n", Some("")),
            ("NATS/1.0\r\n@1\r\n@2\r\nA: b\r\n@3\r\n\r\n", Some("NATS/1.0\r\nA: b\r\n\r\n")),
            ("NATS/1.0 503\r\n@1\r\n\r\n", Some("NATS/1.0 503\r\n\r\n")),
            ("NATS/1.0\r\nA: b\r\n@cut short", Some("NATS/1.0\r\nA: b\r\n")),
        ] {
            let block = block.replace('@', "Nats-Request-Info: ");
            assert_eq!(strip(block.as_bytes()).as_deref(), left.map(str::as_bytes), "{block:?}");
        }
    }

    #[test]
    fn the_client_is_read_if_it_is_json() {
        let client = read(b"NATS/1.0\r\nNats-Request-Info: {\"acc\":\"A\",\"rtt\":1}\r\n\r\n");
        assert_eq!(client.unwrap().account.as_deref(), Some("A"));
        assert_eq!(read(b"NATS/1.0\r\nNats-Request-Info: A\r\n\r\n"), None);
    }
}
