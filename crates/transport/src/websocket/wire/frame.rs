//! Frames, with no I/O.

const FIN: u8 = 0x80;
const RESERVED: u8 = 0x70;
const MASKED: u8 = 0x80;
const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
pub(super) const BINARY: u8 = 2;
pub(super) const CLOSE: u8 = 8;
const PING: u8 = 9;
pub(super) const PONG: u8 = 10;
const LONGEST_CONTROL: u64 = 125;

/// A frame's header, or as much of it as has come.
#[derive(Debug, Default)]
pub(super) struct Header {
    bytes: [u8; 14],
    len: usize,
}

impl Header {
    /// The header of a frame that is a whole message.
    pub(super) fn new(opcode: u8, len: usize, mask: Option<[u8; 4]>) -> Self {
        let (mut header, masked) = (Self::default(), mask.map_or(0, |_| MASKED));
        let wide = (len as u64).to_be_bytes();
        let (short, long) = match len {
            0..126 => (len as u8, &wide[8..]),
            126..65_536 => (126, &wide[6..]),
            _ => (127, &wide[..]),
        };
        header.push(&[FIN | opcode, masked | short]);
        header.push(long);
        header.push(mask.as_ref().map_or(&[], |mask| mask));
        header
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    fn length_bytes(&self) -> usize {
        match self.bytes[1] & !MASKED {
            126 => 2,
            127 => 8,
            _ => 0,
        }
    }

    fn is_masked(&self) -> bool {
        self.bytes[1] & MASKED != 0
    }

    /// How many more bytes it is known to need.
    fn missing(&self) -> usize {
        2 + self.length_bytes() + 4 * usize::from(self.is_masked()) - self.len
    }

    fn payload_len(&self) -> u64 {
        match &self.bytes[2..][..self.length_bytes()] {
            [] => u64::from(self.bytes[1] & !MASKED),
            long => long.iter().fold(0, |len, byte| len << 8 | u64::from(*byte)),
        }
    }

    fn mask(&self) -> Option<[u8; 4]> {
        self.as_bytes().last_chunk().copied().filter(|_| self.is_masked())
    }
}

/// Masks or unmasks, and turns `mask` to suit the bytes that follow.
pub(super) fn apply_mask(bytes: &mut [u8], mask: &mut [u8; 4]) {
    let word = u32::from_ne_bytes(*mask);
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for bytes in words {
        *bytes = (u32::from_ne_bytes(*bytes) ^ word).to_ne_bytes();
    }
    rest.iter_mut().zip(*mask).for_each(|(byte, mask)| *byte ^= mask);
    mask.rotate_left(rest.len());
}

/// Why no more frames are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Closed,
    Violation(&'static str),
}

/// Takes the payload out of frames, in whatever pieces they come. It holds a header and two control
/// payloads at most, however long a frame says it is. Text is taken as bytes, as nats-server does.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    needs_masks: bool,
    header: Header,
    opcode: u8,
    /// What is still to come of the present frame's payload.
    left: u64,
    mask: Option<[u8; 4]>,
    within_message: bool,
    control: Vec<u8>,
    /// The newest ping that has not been answered. RFC 6455 lets older ones go.
    pub(super) ping: Option<Vec<u8>>,
    pub(super) end: Option<End>,
}

impl Decoder {
    pub(super) fn new(needs_masks: bool) -> Self {
        Self { needs_masks, ..Self::default() }
    }

    /// Moves the payload in `bytes` to their start, and returns its length.
    pub(super) fn decode(&mut self, bytes: &mut [u8]) -> usize {
        let (mut at, mut kept) = (0, 0);
        while at < bytes.len() && self.end.is_none() {
            if self.left == 0 {
                let len = self.header.missing().min(bytes.len() - at);
                self.header.push(&bytes[at..][..len]);
                at += len;
                if self.header.missing() > 0 {
                    continue;
                }
                if let Err(cause) = self.start_frame() {
                    self.end = Some(End::Violation(cause));
                    break;
                }
            }
            let len = self.left.min((bytes.len() - at) as u64) as usize;
            if let Some(mask) = &mut self.mask {
                apply_mask(&mut bytes[at..][..len], mask);
            }
            if self.opcode < CLOSE {
                bytes.copy_within(at..at + len, kept);
                kept += len;
            } else {
                self.control.extend_from_slice(&bytes[at..][..len]);
            }
            at += len;
            self.left -= len as u64;
            if self.left == 0 && self.opcode >= CLOSE {
                self.end_control_frame();
            }
        }
        kept
    }

    fn start_frame(&mut self) -> Result<(), &'static str> {
        let header = std::mem::take(&mut self.header);
        let first = header.bytes[0];
        let is_last = first & FIN != 0;
        (self.opcode, self.left, self.mask) = (first & 0x0f, header.payload_len(), header.mask());
        match self.opcode {
            _ if first & RESERVED != 0 => Err("a frame uses an extension that was not agreed"),
            _ if self.needs_masks && self.mask.is_none() => Err("a client's frame has no mask"),
            _ if self.left > i64::MAX as u64 => Err("a frame's length is out of range"),
            CLOSE | PING | PONG if is_last && self.left <= LONGEST_CONTROL => Ok(()),
            CLOSE | PING | PONG => Err("a control frame is too long or in pieces"),
            CONTINUATION if !self.within_message => Err("a frame continues no message"),
            TEXT | BINARY if self.within_message => Err("a message starts within another"),
            CONTINUATION | TEXT | BINARY => {
                self.within_message = !is_last;
                Ok(())
            }
            _ => Err("a frame has an unknown opcode"),
        }
    }

    fn end_control_frame(&mut self) {
        let payload = std::mem::take(&mut self.control);
        match self.opcode {
            PING => self.ping = Some(payload),
            CLOSE if payload.len() == 1 => self.end = Some(End::Violation("a status is cut short")),
            CLOSE => self.end = Some(End::Closed),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(first: u8, payload: &[u8], mask: Option<[u8; 4]>) -> Vec<u8> {
        let mut bytes = Header::new(0, payload.len(), mask).as_bytes().to_vec();
        bytes[0] = first;
        let mask = mask.unwrap_or_default();
        bytes.extend(payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask));
        bytes
    }

    fn decode_in_pieces(decoder: &mut Decoder, mut wire: &mut [u8], seed: u64) -> Vec<u8> {
        let (mut rng, mut payload) = (fastrand::Rng::with_seed(seed), Vec::new());
        while !wire.is_empty() {
            let most = rng.choice([1, 7, 5000]).unwrap().min(wire.len());
            let piece = wire.split_off_mut(..rng.usize(1..=most)).unwrap();
            let len = decoder.decode(piece);
            payload.extend_from_slice(&piece[..len]);
        }
        payload
    }

    #[test]
    fn the_examples_of_the_rfc_hold() {
        let mut hello = *b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58";
        assert_eq!(decode_in_pieces(&mut Decoder::new(true), &mut hello, 0), b"Hello");
        assert_eq!(Header::new(BINARY, 256, None).as_bytes(), b"\x82\x7e\x01\x00");
        assert_eq!(Header::new(BINARY, 65_536, None).as_bytes(), b"\x82\x7f\0\0\0\0\0\x01\0\0");
    }

    #[test]
    fn payload_survives_any_fragments_pings_and_cuts() {
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut wire, mut sent, mut ping, mut opcode) = (Vec::new(), Vec::new(), None, BINARY);
            for _ in 0..8 {
                let len = rng.choice([0, 1, 3, 125, 126, 127, 65_535 + seed as usize % 2]).unwrap();
                let (mut payload, fin) = (vec![0; len], rng.choice([0, FIN]).unwrap());
                rng.fill(&mut payload);
                let mask = rng.bool().then(|| rng.u32(..).to_be_bytes());
                if len <= 125 && rng.bool() {
                    wire.extend(frame(FIN | PING, &payload, mask));
                    ping = Some(payload);
                } else {
                    wire.extend(frame(fin | opcode, &payload, mask));
                    sent.extend(payload);
                    opcode = if fin == 0 { CONTINUATION } else { rng.u8(TEXT..=BINARY) };
                }
            }
            let mut decoder = Decoder::new(false);
            assert!(decode_in_pieces(&mut decoder, &mut wire, seed) == sent, "seed {seed}");
            assert_eq!((decoder.ping, decoder.end), (ping, None), "seed {seed}");
        }
    }

    #[test]
    fn each_violation_ends_the_stream_after_the_good_payload() {
        let masked = |first, payload: &[u8]| frame(first, payload, Some([1, 2, 3, 4]));
        for (bad, cause) in [
            (frame(FIN | BINARY, b"a", None), "no mask"),
            (masked(FIN | 0x40 | BINARY, b"a"), "extension"),
            (masked(FIN | 3, b"a"), "opcode"),
            (masked(FIN | 11, b""), "opcode"),
            (masked(FIN | CONTINUATION, b"a"), "continues no message"),
            ([masked(TEXT, b""), masked(TEXT, b"a")].concat(), "within another"),
            (masked(PING, b"a"), "in pieces"),
            (masked(FIN | PING, &[0; 126]), "too long"),
            (masked(FIN | CLOSE, b"a"), "cut short"),
            ([&[FIN | BINARY][..], &[0xff; 13]].concat(), "out of range"),
        ] {
            let good = masked(FIN | BINARY, b"good");
            let (mut decoder, mut wire) = (Decoder::new(true), [&good[..], &bad, &good].concat());
            assert_eq!(decode_in_pieces(&mut decoder, &mut wire, 1), b"good");
            assert!(
                matches!(decoder.end, Some(End::Violation(why)) if why.contains(cause)),
                "{cause}"
            );
        }
    }

    #[test]
    fn noise_is_never_held() {
        for seed in 0..2000 {
            let (mut noise, mut decoder) = ([0; 300], Decoder::new(false));
            fastrand::Rng::with_seed(seed).fill(&mut noise);
            noise[0] &= !RESERVED;
            decode_in_pieces(&mut decoder, &mut noise, seed);
            assert!(decoder.control.len() as u64 <= LONGEST_CONTROL);
        }
    }
}
