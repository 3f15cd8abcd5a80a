//! Numbers, texts and byte strings.

use bytes::{Buf, BufMut, Bytes};

/// Bytes that no server of this version would have sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("malformed, or of another version")]
pub(crate) struct Malformed;

/// Takes fields off the front of a buffer, which long ones go on sharing.
pub(crate) struct Reader(pub Bytes);

impl Reader {
    pub(crate) fn u8(&mut self) -> Result<u8, Malformed> {
        self.0.try_get_u8().map_err(|_| Malformed)
    }

    pub(crate) fn flag(&mut self) -> Result<bool, Malformed> {
        self.u8().and_then(|byte| if byte < 2 { Ok(byte == 1) } else { Err(Malformed) })
    }

    pub(crate) fn len(&mut self) -> Result<usize, Malformed> {
        self.0.try_get_u32_le().map(|len| len as usize).map_err(|_| Malformed)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, Malformed> {
        self.0.try_get_u64_le().map_err(|_| Malformed)
    }

    /// A term, an index or a position: small enough that adding to it cannot overflow.
    pub(crate) fn count(&mut self) -> Result<u64, Malformed> {
        self.u64().and_then(|count| if count < 1 << 62 { Ok(count) } else { Err(Malformed) })
    }

    pub(crate) fn u128(&mut self) -> Result<u128, Malformed> {
        self.0.try_get_u128_le().map_err(|_| Malformed)
    }

    pub(crate) fn take(&mut self, len: usize) -> Result<Bytes, Malformed> {
        if len <= self.0.len() { Ok(self.0.split_to(len)) } else { Err(Malformed) }
    }

    /// What [`put_sized`] wrote, if it is no longer than `most`.
    pub(crate) fn sized(&mut self, most: usize) -> Result<Bytes, Malformed> {
        let len = self.len()?;
        if len <= most { self.take(len) } else { Err(Malformed) }
    }

    pub(crate) fn rest(&mut self) -> Bytes {
        std::mem::take(&mut self.0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives `value` if nothing is left.
    pub(crate) fn end<T>(&self, value: T) -> Result<T, Malformed> {
        if self.is_empty() { Ok(value) } else { Err(Malformed) }
    }
}

/// Whatever is sent is far below 4 GiB; a longer one would be refused by its reader.
pub(super) fn put_len(out: &mut Vec<u8>, len: usize) {
    out.put_u32_le(u32::try_from(len).unwrap_or(u32::MAX));
}

pub(super) fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_len(out, bytes.len());
    out.put_slice(bytes);
}

pub(super) fn put_numbers<const N: usize>(out: &mut Vec<u8>, numbers: [u64; N]) {
    numbers.into_iter().for_each(|number| out.put_u64_le(number));
}
