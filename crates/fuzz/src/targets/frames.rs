//! What holds for every kind of frame.

use gnatwire_proto::{DecodeError, Decoded, Limits};

/// The usual ones, and ones that a short input can exceed.
pub(super) const LIMITS: [Limits; 2] = [Limits::new(4096, 1 << 20), Limits::new(40, 20)];
pub(super) const NO_LIMITS: Limits = Limits::new(usize::MAX, usize::MAX);

/// Decodes frames until one fails, and gives each to `take`. No frame may depend on where a read
/// ended, or on the short cuts, which leave an operation in lower case to the general grammar.
/// `outline` is `decode`, with each frame encoded again so that it borrows nothing.
pub(super) fn each<'a, F>(
    mut input: &'a [u8],
    decode: impl Fn(&'a [u8]) -> Result<Decoded<F>, DecodeError>,
    outline: impl Fn(&[u8]) -> Result<Decoded<Vec<u8>>, DecodeError>,
    mut take: impl FnMut(F),
) {
    while !input.is_empty() {
        let whole = outline(input);
        let len = if let Ok(Decoded::Frame(_, len)) = whole { len } else { input.len() };
        for end in [len / 2, len - 1, len] {
            match outline(&input[..end]) {
                Ok(Decoded::Incomplete(_)) if end < len => {}
                early => assert_eq!(early, whole, "with {end} bytes"),
            }
        }
        let mut lowered = input[..len].to_vec();
        lowered[0].make_ascii_lowercase();
        assert_eq!(outline(&lowered), whole, "in lower case");
        let Ok(Decoded::Frame(frame, _)) = decode(input) else { return };
        take(frame);
        input = &input[len..];
    }
}

pub(super) fn outline<F>(
    decoded: Result<Decoded<F>, DecodeError>,
    encode: impl Fn(&F, &mut Vec<u8>),
) -> Result<Decoded<Vec<u8>>, DecodeError> {
    Ok(match decoded? {
        Decoded::Frame(frame, len) => Decoded::Frame(encoded(|out| encode(&frame, out)), len),
        Decoded::Incomplete(len) => Decoded::Incomplete(len),
    })
}

pub(super) fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes);
    bytes
}

/// Whether JSON starts with a blank. Only so many are skipped, so it may come back without some.
pub(super) fn is_indented(json: &[u8]) -> bool {
    matches!(json, [b' ' | b'\t', ..])
}

/// JSON that is accepted must be read the same once it has been written.
macro_rules! check_json {
    ($type:ty, $json:expr) => {
        if let Ok(value) = <$type>::from_json(&$json) {
            assert_eq!(<$type>::from_json(value.to_json().as_bytes()), Ok(value));
        }
    };
}
pub(super) use check_json;
