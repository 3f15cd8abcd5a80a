//! S2 compression of a link: what two servers agree on, and the two halves of the stream.
//!
//! A stream is a series of chunks: a type, three bytes of length, and for data a checksum and a
//! block. Blocks do not refer to each other, so neither half keeps any history.

mod level;
mod reader;
mod writer;

pub(crate) use level::{Level, negotiate};
pub(crate) use reader::Reader;
pub(crate) use writer::Writer;

/// The chunk that opens a stream. nats-server repeats it with every flush.
const OPENING: &[u8] = b"\xff\x06\x00\x00S2sTwO";
const COMPRESSED: u8 = 0;
const UNCOMPRESSED: u8 = 1;

/// CRC-32C, masked as the framing format says.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

#[cfg(test)]
mod tests;
