//! Reading and rewriting a header block, which need not be UTF-8.

const EMPTY: &[u8] = b"NATS/1.0";

/// The names and values.
pub(crate) fn fields(block: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    block.split(|&byte| byte == b'\n').skip(1).filter_map(|line| {
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        Some((name, value.get(1..)?.trim_ascii()))
    })
}

/// The first value of `name`; empty if there is none.
pub(crate) fn value<'a>(block: &'a [u8], name: &str) -> &'a [u8] {
    fields(block).find(|field| field.0 == name.as_bytes()).map_or(&[], |field| field.1)
}

pub(crate) fn number(value: &[u8]) -> Option<u64> {
    str::from_utf8(value).ok()?.parse().ok()
}

/// The three digits of the first line, if it has any.
pub(crate) fn status(block: &[u8]) -> Option<u64> {
    number(block.strip_prefix(b"NATS/1.0 ")?.get(..3)?)
}

/// Makes `out` a copy of `block` without the fields whose names are `dropped`, and with `added` in
/// place of any of their names. An empty value is not added. A block with nothing left is empty.
pub(crate) fn rewrite(
    block: &[u8],
    dropped: impl Fn(&[u8]) -> bool,
    added: &[(&str, &[u8])],
    out: &mut Vec<u8>,
) {
    let mut lines =
        block.split(|&byte| byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it));
    lines.next().filter(|first| !first.is_empty()).unwrap_or(EMPTY).clone_into(out);
    for line in lines.filter(|line| !line.is_empty()) {
        let name = line.split(|&byte| byte == b':').next().unwrap_or_default();
        if !dropped(name) && added.iter().all(|new| new.0.as_bytes() != name) {
            out.extend_from_slice(b"\r\n");
            out.extend_from_slice(line);
        }
    }
    added.iter().filter(|new| !new.1.is_empty()).for_each(|(name, value)| put(out, name, value));
    if out == EMPTY { out.clear() } else { out.extend_from_slice(b"\r\n\r\n") }
}

/// Adds a field to a block that lacks its ending.
pub(crate) fn put(out: &mut Vec<u8>, name: &str, value: &[u8]) {
    for part in [b"\r\n", name.as_bytes(), b": ", value] {
        out.extend_from_slice(part);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rewrite_drops_replaces_and_leaves_nothing_of_an_empty_block() {
        for (block, added, result) in [
            ("", "", ""),
            ("NATS/1.0\r\nGone: 1\r\nNew: 1\r\n\r\n", "", ""),
            ("", "2", "NATS/1.0\r\nNew: 2\r\n\r\n"),
            ("NATS/1.0 503\r\nGone: 1\r\n\r\n", "", "NATS/1.0 503\r\n\r\n"),
            ("NATS/1.0\nNew: 1\nA:b\r\nNew: 1", "2", "NATS/1.0\r\nA:b\r\nNew: 2\r\n\r\n"),
        ] {
            let (added, mut out) = ([("New", added.as_bytes())], b"old".to_vec());
            super::rewrite(block.as_bytes(), |name| name == b"Gone", &added, &mut out);
            assert_eq!(out, result.as_bytes(), "{block:?}");
        }
    }
}
