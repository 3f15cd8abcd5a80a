//! An archive is an S2 stream, because the `nats` CLI unpacks it to show progress. Its second chunk is
//! one that other readers skip, and says that it is gnatwire's, and of which version.

use crc_fast::{CrcAlgorithm, Digest};
use minlz::s2;

use super::Record;

const S2_OPENING: &[u8] = b"\xff\x06\x00\x00S2sTwO";
const SIGNATURE: &[u8] = b"\x9e\x11\x00\x00gnatwire archive";
const VERSION: u8 = 1;
const COMPRESSED: u8 = 0;
const UNCOMPRESSED: u8 = 1;
/// The most bytes in a block, unpacked.
const BLOCK: usize = 256 << 10;
const FOREIGN: &str = "this is not an archive of gnatwire's; nats-server's have another format: see docs/migrating.md for how to copy a stream from it";

/// CRC-32C, masked as S2 has it.
fn checksum(block: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(block).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

pub(super) struct Packer {
    encoder: s2::Encoder,
    sum: Digest,
}

impl Packer {
    pub(super) fn begin(out: &mut Vec<u8>) -> Self {
        out.extend_from_slice(&[S2_OPENING, SIGNATURE, &[VERSION]].concat());
        Self { encoder: s2::Encoder::new(), sum: Digest::new(CrcAlgorithm::Crc64Nvme) }
    }

    pub(super) fn pack(&mut self, records: &[u8], out: &mut Vec<u8>) {
        self.sum.update(records);
        for block in records.chunks(BLOCK) {
            let packed = self.encoder.encode(block);
            let (kind, data) = if packed.len() < block.len() {
                (COMPRESSED, &packed[..])
            } else {
                (UNCOMPRESSED, block)
            };
            let [a, b, c, ..] = (4 + data.len()).to_le_bytes();
            out.extend_from_slice([[kind, a, b, c], checksum(block)].as_flattened());
            out.extend_from_slice(data);
        }
    }

    pub(super) fn end(&mut self, out: &mut Vec<u8>) {
        let mut record = Vec::new();
        Record::End(self.sum.finalize()).write(&mut record);
        self.pack(&record, out);
    }
}

pub(super) struct Unpacker {
    /// What has come of the next chunk, and of the next record.
    packed: Vec<u8>,
    plain: Vec<u8>,
    sum: Digest,
    has_begun: bool,
    has_ended: bool,
}

impl Unpacker {
    pub(super) fn new() -> Self {
        let sum = Digest::new(CrcAlgorithm::Crc64Nvme);
        Self { packed: Vec::new(), plain: Vec::new(), sum, has_begun: false, has_ended: false }
    }

    /// Whether the archive has ended as it should, with nothing after that.
    pub(super) fn is_whole(&self) -> bool {
        self.has_ended && self.packed.is_empty() && self.plain.is_empty()
    }

    /// Takes the archive's next bytes, and gives `take` the records that they complete.
    pub(super) fn unpack(
        &mut self,
        bytes: &[u8],
        take: &mut dyn FnMut(Record<'_>) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut packed = std::mem::take(&mut self.packed);
        packed.extend_from_slice(bytes);
        let mut rest = &packed[..];
        if !self.has_begun
            && let Some(after) = opening(rest)?
        {
            (self.has_begun, rest) = (true, after);
        }
        while self.has_begun
            && let Some((&[kind, a, b, c], body)) = rest.split_first_chunk()
        {
            let len = u32::from_le_bytes([a, b, c, 0]) as usize;
            if len > 4 + BLOCK {
                return Err(damaged("a block is too large"));
            }
            let Some((body, after)) = body.split_at_checked(len) else { break };
            self.expand(kind, body).ok_or_else(|| damaged("a block fails its checksum"))?;
            self.take_records(take)?;
            rest = after;
        }
        self.packed = rest.to_vec();
        Ok(())
    }

    fn expand(&mut self, kind: u8, body: &[u8]) -> Option<()> {
        let ((sum, data), start) = (body.split_first_chunk()?, self.plain.len());
        match kind {
            UNCOMPRESSED => self.plain.extend_from_slice(data),
            COMPRESSED => {
                let (len, _) = s2::decode_len(data).ok().filter(|(len, _)| *len <= BLOCK)?;
                self.plain.resize(start + len, 0);
                s2::decode_into(&mut self.plain[start..], data).ok()?;
            }
            _ => return None,
        }
        (checksum(&self.plain[start..]) == *sum).then_some(())
    }

    fn take_records(
        &mut self,
        take: &mut dyn FnMut(Record<'_>) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut done, mut summed) = (0, 0);
        while let Some((record, len)) = Record::read(&self.plain[done..]).map_err(damaged)? {
            match record {
                _ if self.has_ended => return Err(damaged("it goes on after its end")),
                Record::End(sum) => {
                    self.sum.update(&self.plain[..done]);
                    (self.has_ended, summed) = (true, done);
                    if sum != self.sum.finalize() {
                        return Err(damaged("a part of it is missing or out of place"));
                    }
                }
                record => take(record)?,
            }
            done += len;
        }
        self.sum.update(&self.plain[summed..done]);
        self.plain.drain(..done);
        Ok(())
    }
}

/// What follows the opening, once that has come.
fn opening(bytes: &[u8]) -> Result<Option<&[u8]>, String> {
    let ours = S2_OPENING.iter().chain(SIGNATURE);
    if bytes.iter().zip(ours).any(|(found, wanted)| found != wanted) {
        return Err(FOREIGN.to_owned());
    }
    match bytes.get(S2_OPENING.len() + SIGNATURE.len()..) {
        Some([VERSION, rest @ ..]) => Ok(Some(rest)),
        Some([other, ..]) => {
            Err(format!("the archive has version {other}, and this release reads {VERSION}"))
        }
        _ => Ok(None),
    }
}

pub(super) fn damaged(why: impl std::fmt::Display) -> String {
    format!("the archive is damaged: {why}")
}
