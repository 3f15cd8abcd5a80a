//! Copying the remaining messages of neighbouring segments into one new file, a pack.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::pages::{MAX_SPAN, place};
use super::{Segment, Store};
use crate::files::log_files::{LogFiles, PACK, Part, segment_name};
use crate::files::read_up_to;
use crate::files::reserve::Need;
use crate::format::{Magic, STAMP_LEN, message};
use crate::index::page::{Card, PageBuilder, Slot};
use crate::index::sequence_set::SequenceSet;
use crate::{DiskFile, StoreError, Stored};

const WRITE_AT_ONCE: usize = 256 << 10;

/// The messages of one index page.
struct Source {
    segment: u64,
    span: Range<u64>,
    sequences: Range<u64>,
}

pub(super) struct Compaction {
    pack: u64,
    sources: Vec<Source>,
    live: SequenceSet,
    live_bytes: u64,
}

pub(super) struct Compacted {
    segment: Segment,
    cards: Vec<Card>,
    /// Those that should have been copied, and were not found intact.
    damaged: Vec<u64>,
}

/// What the store keeps while the job runs.
pub(super) struct InProgress {
    pack: u64,
    /// Positions in `segments`, which only upkeep reorders.
    victims: Range<usize>,
    erasures: u64,
    sequences: Range<u64>,
    /// The messages that were copied and have been removed since, with their sizes.
    removed: Vec<(u64, u64)>,
}

impl InProgress {
    pub(super) fn overlaps(&self, other: &Range<u64>) -> bool {
        self.sequences.start < other.end && other.start < self.sequences.end
    }

    pub(super) fn removed(&mut self, seq: u64, size: u64) {
        if self.sequences.contains(&seq) {
            self.removed.push((seq, size));
        }
    }
}

/// Fills a pack and its index file.
struct Packer<'a> {
    files: &'a LogFiles,
    file: &'a dyn DiskFile,
    /// Pages can be built again, so failing to save them is no reason to fail.
    index: Option<Arc<dyn DiskFile>>,
    page_messages: usize,
    buffer: Vec<u8>,
    builder: PageBuilder,
    open: Option<Card>,
    made: Compacted,
}

impl Packer<'_> {
    fn push(&mut self, message: &Stored<'_>, record: &[u8]) -> io::Result<()> {
        let (seq, offset) = (message.seq.0, self.made.segment.len);
        if self.open.as_ref().is_some_and(|card| {
            !self.builder.has_room(seq, self.page_messages) || offset - card.span.start >= MAX_SPAN
        }) {
            self.close_page();
        }
        let card = self.open.get_or_insert_with(|| {
            self.builder.restart(seq);
            Card::new(seq, self.made.segment.id, offset)
        });
        let size = self.files.size_of(message.subject, message.headers, message.payload);
        self.made.segment.len += record.len() as u64;
        self.builder.push(message, offset - card.span.start, size);
        card.extend(message, self.made.segment.len, size);
        self.buffer.extend_from_slice(record);
        if self.buffer.len() >= WRITE_AT_ONCE { self.flush() } else { Ok(()) }
    }

    fn close_page(&mut self) {
        let Some(mut card) = self.open.take() else { return };
        let bytes = self.builder.page.encode();
        card.slot = place(&bytes, Slot::default(), &mut self.made.segment.index_len);
        card.summary = self.builder.page.summary();
        self.index.take_if(|index| index.write_at(card.slot.offset, &bytes).is_err());
        self.made.cards.push(card);
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_at(self.made.segment.len - self.buffer.len() as u64, &self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

impl Compaction {
    pub(super) fn run(&self, files: &LogFiles) -> io::Result<Compacted> {
        let (name, len) = (segment_name(self.pack, Part::Data), STAMP_LEN as u64 + self.live_bytes);
        let result = files.replace(&name, len, Need::Copying, |file| self.copy(files, file));
        result.inspect_err(|_| drop(files.remove_segment(self.pack)))
    }

    fn copy(&self, files: &LogFiles, file: &dyn DiskFile) -> io::Result<Compacted> {
        let index = || {
            let index = files.create(&segment_name(self.pack, Part::Index)).ok()?;
            index.write_at(0, &Magic::Index.stamp(files.id)).ok().map(|()| index)
        };
        let start = STAMP_LEN as u64;
        let segment =
            Segment { id: self.pack, len: start, index_len: start, last_batch: 0, erasures: 0 };
        let mut packer = Packer {
            files,
            file,
            index: (!files.shared.reserve.is_scarce()).then(index).flatten(),
            page_messages: files.shared.options.page_messages as usize,
            buffer: Magic::Pack.stamp(files.id),
            builder: PageBuilder::default(),
            open: None,
            made: Compacted { segment, cards: Vec::new(), damaged: Vec::new() },
        };
        for Source { segment, span, sequences } in &self.sources {
            let source = files.cached(*segment, Part::Data, LogFiles::open)?;
            let bytes = read_up_to(&*source, span.start, span.end - span.start)?;
            let mut intact = message::scan(&bytes, sequences.clone(), files.salt).peekable();
            for seq in self.live.members(sequences.clone()) {
                while intact.next_if(|(_, found)| found.seq.0 < seq).is_some() {}
                match intact.next_if(|(_, found)| found.seq.0 == seq) {
                    Some((at, found)) => {
                        packer.push(&found, &bytes[at..at + message::len(&found)])?;
                    }
                    None => packer.made.damaged.push(seq),
                }
            }
        }
        packer.close_page();
        packer.flush()?;
        file.truncate(packer.made.segment.len)?;
        Ok(packer.made)
    }
}

impl Store {
    /// Which messages remain may rest on batches that are not committed. That is safe: the pack is used
    /// after a restart only if a later checkpoint lists it, and that holds committed state alone.
    pub(super) fn begin_compaction(&mut self, victims: Range<usize>) -> Compaction {
        let segments = &self.segments[victims.clone()];
        let cards = self.pages.cards.iter().filter(|card| card.live > 0);
        let cards: Vec<_> =
            cards.filter(|card| segments.iter().any(|it| it.id == card.segment)).collect();
        let ends = cards.first().zip(cards.last());
        let sequences =
            ends.map_or(0..0, |(first, last)| first.sequences.start..last.sequences.end);
        let source = |card: &&Card| Source {
            segment: card.segment,
            span: card.span.clone(),
            sequences: card.sequences.clone(),
        };
        self.upkeep.packs_made += 1;
        let compaction = Compaction {
            pack: PACK | self.upkeep.packs_made,
            sources: cards.iter().map(source).collect(),
            live: self.live.around(sequences.clone()),
            live_bytes: cards.iter().map(|card| card.live_bytes).sum(),
        };
        let (pack, erasures) = (compaction.pack, segments.iter().map(|it| it.erasures).sum());
        self.upkeep.compacting =
            Some(InProgress { pack, victims, erasures, sequences, removed: Vec::new() });
        compaction
    }

    pub(super) fn finish_compaction(
        &mut self,
        result: Result<Option<Compacted>, StoreError>,
    ) -> Result<(), StoreError> {
        let Some(progress) = self.upkeep.compacting.take() else { return Ok(()) };
        let Some(Compacted { mut segment, mut cards, damaged }) = result? else { return Ok(()) };
        if self.has_peers && !damaged.is_empty() {
            // The copy is made again once they have been repaired.
            damaged.into_iter().for_each(|seq| drop(self.wound(seq)));
            self.retire(progress.pack, segment.len, true);
            self.upkeep.review_due = true;
            return Ok(());
        }
        // Losing one message may show others to be damaged that were still intact when copied.
        let (pack, victims, erasures) =
            (progress.pack, progress.victims.clone(), progress.erasures);
        self.upkeep.compacting = Some(progress);
        let lost = damaged.iter().try_for_each(|&seq| self.lose(seq));
        let removed = self.upkeep.compacting.take().map(|it| it.removed).unwrap_or_default();
        lost.inspect_err(|_| self.retire(pack, segment.len, true))?;

        for (seq, size) in removed.into_iter().filter(|it| damaged.binary_search(&it.0).is_err()) {
            let at = cards.partition_point(|card| card.sequences.end <= seq);
            if let Some(card) = cards.get_mut(at) {
                card.live_bytes = card.live_bytes.saturating_sub(size);
            }
        }
        cards
            .iter_mut()
            .for_each(|card| card.live = self.live.count(card.sequences.clone()) as u32);

        let erased_now = self.segments[victims.clone()].iter().map(|it| it.erasures).sum::<u64>();
        segment.erasures = erased_now - erasures;
        let old: Vec<_> = self.segments.splice(victims, [segment]).collect();
        self.pages.cards.retain(|card| card.live > 0 && old.iter().all(|it| it.id != card.segment));
        let first = cards.first().map_or(0, |card| card.sequences.start);
        let at = self.pages.cards.partition_point(|card| card.sequences.start < first);
        self.pages.cards.splice(at..at, cards.into_iter().filter(|card| card.live > 0));
        self.pages.dead = 0;
        old.iter().for_each(|old| self.retire(old.id, old.len, old.erasures > 0));
        Ok(())
    }
}
