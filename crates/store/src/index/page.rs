//! An index page: the place, time, size and subject of up to a thousand neighbouring messages.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashTable;

use super::summary::Summary;
use crate::format::fields::{Fields, put_numbers};
use crate::{Stored, Time};

pub(crate) const ENTRY_LEN: usize = 22;
/// A page with many subjects closes early, because finding one message reads its whole page.
const MAX_NAMES: usize = 4096;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) seq: u64,
    /// From the start of the page's span.
    pub(crate) offset: u32,
    pub(crate) size: u32,
    pub(crate) time: Time,
    /// Where its subject is among the page's names.
    pub(crate) name: u16,
}

impl Entry {
    #[inline]
    pub(crate) fn decode(base: u64, bytes: &[u8; ENTRY_LEN]) -> Option<Self> {
        let mut fields = Fields(bytes);
        Some(Self {
            seq: base + u64::from(fields.u32()?),
            offset: fields.u32()?,
            size: fields.u32()?,
            time: Time(fields.u64()?),
            name: fields.u16()?,
        })
    }
}

/// Kept as it is on disk, so that loading one parses nothing.
#[derive(Debug, Clone, Default)]
pub(crate) struct Page {
    base: u64,
    entries: Vec<u8>,
    /// Each subject once, after its length.
    names: Vec<u8>,
}

impl Page {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len() / ENTRY_LEN
    }

    pub(crate) fn weight(&self) -> usize {
        self.entries.capacity() + self.names.capacity() + 256
    }

    #[inline]
    pub(crate) fn entry(&self, at: usize) -> Option<Entry> {
        Entry::decode(self.base, self.entries.as_chunks().0.get(at)?)
    }

    pub(crate) fn entries(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Entry> {
        range.filter_map(|at| self.entry(at))
    }

    /// How many entries, from the first, `is_before` holds for.
    pub(crate) fn partition_point(&self, is_before: impl Fn(Entry) -> bool) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.entry(middle).is_some_and(&is_before) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// How many entries are below `seq`.
    #[inline]
    pub(crate) fn rank(&self, seq: u64) -> usize {
        let guess = seq.saturating_sub(self.base).min(self.len() as u64) as usize;
        match self.entry(guess) {
            Some(entry) if entry.seq == seq => guess,
            _ => self.partition_point(|entry| entry.seq < seq),
        }
    }

    #[inline]
    pub(crate) fn find(&self, seq: u64) -> Option<Entry> {
        self.entry(self.rank(seq)).filter(|entry| entry.seq == seq)
    }

    #[inline]
    pub(crate) fn subject(&self, name: u16) -> &[u8] {
        name_at(&self.names, name)
    }

    /// More than the [`name`](Entry::name) of any entry.
    pub(crate) fn names_len(&self) -> usize {
        self.names.len()
    }

    pub(crate) fn summary(&self) -> Summary {
        let mut names = Fields(&self.names);
        Summary::of(std::iter::from_fn(|| names.u16().and_then(|len| names.take(len.into()))))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [&self.names[..], &self.entries, &(self.len() as u32).to_le_bytes()].concat()
    }

    pub(crate) fn decode(base: u64, mut bytes: Vec<u8>) -> Option<Self> {
        let (rest, len) = bytes.split_last_chunk()?;
        let len = (u32::from_le_bytes(*len) as usize).checked_mul(ENTRY_LEN)?;
        let names_len = rest.len().checked_sub(len)?;
        let entries = rest[names_len..].to_vec();
        bytes.truncate(names_len);
        bytes.shrink_to_fit();
        Some(Self { base, entries, names: bytes })
    }
}

#[inline]
fn name_at(names: &[u8], at: u16) -> &[u8] {
    let mut fields = Fields(names.get(usize::from(at)..).unwrap_or_default());
    fields.u16().and_then(|len| fields.take(len.into())).unwrap_or_default()
}

/// The page that is being filled.
#[derive(Debug, Default)]
pub(crate) struct PageBuilder {
    pub(crate) page: Page,
    known: HashTable<u16>,
    hasher: foldhash::fast::RandomState,
    previous: u16,
}

impl PageBuilder {
    /// Empties it, for sequences from `base` on.
    pub(crate) fn restart(&mut self, base: u64) {
        self.page.base = base;
        self.page.entries.clear();
        self.page.names.clear();
        self.known.clear();
    }

    #[inline]
    pub(crate) fn has_room(&self, seq: u64, max_entries: usize) -> bool {
        self.page.entries.len() < max_entries * ENTRY_LEN
            && self.page.names.len() < MAX_NAMES
            && seq - self.page.base <= u32::MAX.into()
    }

    #[inline]
    pub(crate) fn push(&mut self, message: &Stored<'_>, offset: u64, size: u64) {
        if self.known.is_empty() || self.page.subject(self.previous) != message.subject {
            self.previous = self.intern(message.subject);
        }
        let mut entry = [0; ENTRY_LEN];
        entry[..4].copy_from_slice(&((message.seq.0 - self.page.base) as u32).to_le_bytes());
        entry[4..8].copy_from_slice(&(offset as u32).to_le_bytes());
        entry[8..12].copy_from_slice(&(size as u32).to_le_bytes());
        entry[12..20].copy_from_slice(&message.time.0.to_le_bytes());
        entry[20..].copy_from_slice(&self.previous.to_le_bytes());
        self.page.entries.extend_from_slice(&entry);
    }

    fn intern(&mut self, subject: &[u8]) -> u16 {
        let (names, hash) = (&mut self.page.names, self.hasher.hash_one(subject));
        if let Some(&name) = self.known.find(hash, |&name| name_at(names, name) == subject) {
            return name;
        }
        let name = names.len() as u16;
        names.extend_from_slice(&(subject.len() as u16).to_le_bytes());
        names.extend_from_slice(subject);
        self.known.insert_unique(hash, name, |&name| self.hasher.hash_one(name_at(names, name)));
        name
    }
}

/// Where a page is in its segment's index file.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Slot {
    pub(crate) offset: u64,
    /// 0 if it has no place there.
    pub(crate) len: u32,
    pub(crate) checksum: u32,
}

/// How a card differs from the last checkpoint's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Changed {
    Nothing,
    LiveBytes,
    Everything,
}

/// What stays in memory of a page: enough to find it, to skip it, and to build it again.
#[derive(Debug)]
pub(crate) struct Card {
    pub(crate) sequences: Range<u64>,
    pub(crate) last_time: Time,
    pub(crate) segment: u64,
    /// From its first record to the end of its last, in the segment or in `records`.
    pub(crate) span: Range<u64>,
    pub(crate) slot: Slot,
    pub(crate) summary: Summary,
    /// How many of its messages remain.
    pub(crate) live: u32,
    pub(crate) live_bytes: u64,
    pub(crate) changed: Changed,
    /// The page itself, until the index file has it; in a memory store, for good.
    pub(crate) page: Option<Arc<Page>>,
    /// In a memory store, the messages.
    pub(crate) records: Vec<u8>,
}

impl Card {
    pub(crate) fn new(first: u64, segment: u64, offset: u64) -> Self {
        Self {
            sequences: first..first,
            last_time: Time(0),
            segment,
            span: offset..offset,
            slot: Slot::default(),
            summary: Summary::unknown(),
            live: 0,
            live_bytes: 0,
            changed: Changed::Everything,
            page: None,
            records: Vec::new(),
        }
    }

    /// Takes in a message whose record ends at `end`.
    #[inline]
    pub(crate) fn extend(&mut self, message: &Stored<'_>, end: u64, size: u64) {
        self.sequences.end = message.seq.0 + 1;
        self.last_time = message.time;
        self.span.end = end;
        self.live += 1;
        self.live_bytes += size;
        self.changed = Changed::Everything;
    }

    /// Whether the entries of `page` are in order, and within its sequences and its span.
    pub(crate) fn covers(&self, page: &Page) -> bool {
        let (mut ahead, span_len) = (self.sequences.clone(), self.span.end - self.span.start);
        page.entries(0..page.len()).all(|entry| {
            let fits = ahead.contains(&entry.seq) && u64::from(entry.offset) < span_len;
            ahead.start = entry.seq + 1;
            fits
        })
    }

    /// Where the index file has the entry of `seq`, if the page has one for each sequence after it.
    pub(crate) fn entry_place(&self, seq: u64) -> Option<u64> {
        let from_end = self.sequences.end.checked_sub(seq)?.checked_mul(ENTRY_LEN as u64)?;
        let before_count = u64::from(self.slot.len).checked_sub(size_of::<u32>() as u64)?;
        self.slot.offset.checked_add(before_count.checked_sub(from_end)?)
    }

    /// All but its segment, first sequence and live bytes, which a checkpoint puts before this.
    pub(crate) fn encode_rest(&self, out: &mut Vec<u8>) {
        let (sequences, span, slot) = (&self.sequences, &self.span, self.slot);
        put_numbers(out, &[sequences.end - sequences.start, self.last_time.0]);
        put_numbers(out, &[span.start, span.end - span.start]);
        put_numbers(out, &[slot.offset, slot.len.into(), slot.checksum.into()]);
        self.summary.encode(out);
    }

    pub(crate) fn decode_rest(segment: u64, first: u64, fields: &mut Fields<'_>) -> Option<Self> {
        let [count, last_time, start, span_len, offset, len, checksum] = fields.numbers()?;
        Some(Self {
            sequences: first..first.checked_add(count)?,
            last_time: Time(last_time),
            span: start..start.checked_add(span_len)?,
            slot: Slot { offset, len: len.try_into().ok()?, checksum: checksum.try_into().ok()? },
            summary: Summary::decode(fields)?,
            changed: Changed::Nothing,
            ..Self::new(first, segment, start)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sequence;

    #[test]
    fn an_entry_is_found_in_the_file_without_its_page() {
        let (mut builder, mut card) = (PageBuilder::default(), Card::new(70, 1, 0));
        builder.restart(70);
        for n in 70..90 {
            let subject = format!("key.{}", n % 6);
            let (seq, time, subject) = (Sequence(n), Time(n), subject.as_bytes());
            let message = Stored { seq, time, subject, headers: b"", payload: b"" };
            builder.push(&message, 3 * n, 3);
            card.extend(&message, 3 * n + 3, 3);
        }
        assert_eq!(card.entry_place(70), None, "it is not in a file yet");
        let file = [vec![0; 100], builder.page.encode()].concat();
        card.slot = Slot { offset: 100, len: file.len() as u32 - 100, checksum: 0 };
        for seq in 70..90 {
            let bytes = file[card.entry_place(seq).unwrap() as usize..].first_chunk().unwrap();
            let entry = Entry::decode(70, bytes).unwrap();
            assert_eq!((entry.seq, u64::from(entry.offset)), (seq, 3 * seq));
        }
    }
}
