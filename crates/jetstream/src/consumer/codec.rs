//! The numbers and byte strings that notes and blobs are made of.

use gnatwire_store::BadNote;

/// Appends `number` seven bits at a time, low bits first.
pub(super) fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends the distance from `base` to `number`, which is short if they are close in either
/// direction, and makes `number` the next base.
pub(super) fn put_near(out: &mut Vec<u8>, base: &mut u64, number: u64) {
    let distance = number.wrapping_sub(*base).cast_signed();
    put(out, ((distance << 1) ^ (distance >> 63)).cast_unsigned());
    *base = number;
}

/// Appends a length, and that many bytes.
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Reads what the functions above wrote.
#[derive(Debug)]
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn byte(&mut self) -> Result<u8, BadNote> {
        self.0.split_off_first().copied().ok_or_else(cut_short)
    }

    pub(super) fn number(&mut self) -> Result<u64, BadNote> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(BadNote::new("a consumer's record has a number of more than 64 bits"))
    }

    pub(super) fn near(&mut self, base: &mut u64) -> Result<u64, BadNote> {
        let folded = self.number()?;
        *base = base.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg());
        Ok(*base)
    }

    pub(super) fn bytes(&mut self) -> Result<&'a [u8], BadNote> {
        let length = usize::try_from(self.number()?).map_err(|_| cut_short())?;
        self.0.split_off(..length).ok_or_else(cut_short)
    }
}

fn cut_short() -> BadNote {
    BadNote::new("a consumer's record is cut short")
}
