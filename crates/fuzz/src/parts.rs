//! Several files or records in one input. A mark ends each, where a length would not survive an insertion.

const MARK: &[u8] = b"\n--8<--\n";

pub(crate) fn join(parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    parts.into_iter().flat_map(|part| [&part, MARK].concat()).collect()
}

pub(crate) fn split(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memmem::find_iter(input, MARK)
        .map(move |end| &input[std::mem::replace(&mut start, end + MARK.len())..end])
}
