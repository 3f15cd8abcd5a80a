//! One broker message between servers.
//!
//! ```text
//! packet   = version u8, sender's name, boot u64, (0 beat | 1 run)
//! beat     = longest packet taken u32, status
//! run      = position u64, wants receipt u8, receipt (boot u64, position u64 for each lane), fragment*
//! fragment = (1 first | 2 last) u8, length u32, bytes
//! frame    = 0 catalog's bytes | 1 log id u128, note
//! ```
//!
//! A position counts the bytes of all fragments that the sender has put on that lane for that peer.

use bytes::{BufMut, Bytes};
use gnatwire_store::LogId;

use super::fields::{put_len, put_numbers, put_sized};
use super::{Malformed, Reader};

const VERSION: u8 = 1;
/// The most bytes in a server's name.
pub(crate) const MAX_NAME: usize = 256;
/// The most bytes in the status that rides in a server's beats.
pub(crate) const MAX_STATUS: usize = 16 << 10;
/// What stands before a fragment's bytes.
pub(crate) const FRAGMENT_HEAD: usize = 5;

/// One run of one server's process.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sender {
    /// UTF-8, and not empty.
    pub name: Bytes,
    pub boot: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Packet {
    Beat { max_packet: usize, status: Bytes },
    Run { head: Run, fragments: Bytes },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Run {
    pub position: u64,
    pub wants_receipt: bool,
    pub receipt: Receipt,
}

/// How far each lane has been heard, of the process with this `boot`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub boot: u64,
    pub heard: [u64; 2],
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Fragment {
    pub is_first: bool,
    pub is_last: bool,
    pub bytes: Bytes,
}

impl Sender {
    fn begin(&self, kind: u8, room: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.run_head_len() + room);
        out.put_u8(VERSION);
        put_sized(&mut out, &self.name);
        out.put_u64_le(self.boot);
        out.put_u8(kind);
        out
    }

    pub(crate) fn beat(&self, max_packet: usize, status: &[u8]) -> Bytes {
        let mut out = self.begin(0, status.len());
        put_len(&mut out, max_packet);
        out.put_slice(status);
        out.into()
    }

    pub(crate) fn run_head_len(&self) -> usize {
        14 + self.name.len() + 33
    }

    /// The start of a packet, with `room` for its fragments.
    pub(crate) fn run(&self, head: Run, room: usize) -> Vec<u8> {
        let mut out = self.begin(1, room);
        out.put_u64_le(head.position);
        out.put_u8(head.wants_receipt.into());
        put_numbers(&mut out, [head.receipt.boot, head.receipt.heard[0], head.receipt.heard[1]]);
        out
    }
}

pub(crate) fn decode(bytes: Bytes) -> Result<(Sender, Packet), Malformed> {
    let mut from = Reader(bytes);
    if from.u8()? != VERSION {
        return Err(Malformed);
    }
    let sender = Sender { name: from.sized(MAX_NAME)?, boot: from.u64()? };
    if sender.name.is_empty() || str::from_utf8(&sender.name).is_err() {
        return Err(Malformed);
    }
    let packet = if from.flag()? {
        let (position, wants_receipt) = (from.count()?, from.flag()?);
        let receipt = Receipt { boot: from.u64()?, heard: [from.count()?, from.count()?] };
        Packet::Run { head: Run { position, wants_receipt, receipt }, fragments: from.rest() }
    } else {
        let (max_packet, status) = (from.len()?, from.rest());
        (status.len() <= MAX_STATUS)
            .then_some(Packet::Beat { max_packet, status })
            .ok_or(Malformed)?
    };
    Ok((sender, packet))
}

impl Fragment {
    /// Its `len` bytes are to follow.
    pub(crate) fn put_head(out: &mut Vec<u8>, is_first: bool, is_last: bool, len: usize) {
        out.put_u8(u8::from(is_first) | u8::from(is_last) << 1);
        put_len(out, len);
    }

    pub(crate) fn read(from: &mut Reader) -> Result<Self, Malformed> {
        let flags = Some(from.u8()?).filter(|&flags| flags < 4).ok_or(Malformed)?;
        let bytes = from.sized(usize::MAX)?;
        Ok(Self { is_first: flags & 1 != 0, is_last: flags & 2 != 0, bytes })
    }
}

/// Whom a frame is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Address {
    Catalog,
    Group(LogId),
}

impl Address {
    /// The start of a frame.
    pub(crate) fn begin(self) -> Vec<u8> {
        match self {
            Self::Catalog => vec![0],
            Self::Group(id) => {
                let mut out = Vec::with_capacity(128);
                out.put_u8(1);
                out.put_u128_le(id.0);
                out
            }
        }
    }

    pub(crate) fn read(from: &mut Reader) -> Result<Self, Malformed> {
        Ok(if from.flag()? { Self::Group(LogId(from.u128()?)) } else { Self::Catalog })
    }
}
