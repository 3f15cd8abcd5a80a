//! Reading one message.

use std::io;
use std::ops::Range;

use super::Store;
use crate::files::log_files::{LogFiles, Part};
use crate::files::within;
use crate::format::batch::Position;
use crate::format::message;
use crate::index::page::Entry;
use crate::{Meta, Sequence, StoreError, Stored};

const WINDOWS: usize = 4;
const MAX_READ_AHEAD: u64 = 128 << 10;
/// A read that starts no further than this past the last one continues it.
const NEARBY: u64 = 8 << 10;

/// A stretch of a segment that was read.
#[derive(Default)]
struct Window {
    segment: u64,
    range: Range<u64>,
    buffer: Vec<u8>,
}

/// One for each of the last few readers, latest first. A window grows while it is read in order.
#[derive(Default)]
pub(super) struct Windows {
    all: Vec<Window>,
    /// Whether a lone read has had to wait for the device.
    pub(super) has_waited: bool,
}

impl Windows {
    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Makes the first window hold `wanted`, or what the file has of it. It reads nothing from `limit` on.
    #[inline]
    fn show(
        &mut self,
        files: &LogFiles,
        segment: u64,
        wanted: Range<u64>,
        limit: u64,
    ) -> io::Result<()> {
        let holds = |window: &Window| {
            let range = &window.range;
            window.segment == segment && range.start <= wanted.start && wanted.end <= range.end
        };
        match self.all.iter().position(holds) {
            Some(0) => {}
            Some(at) => self.all[..=at].rotate_right(1),
            None => self.read(files, segment, wanted, limit)?,
        }
        Ok(())
    }

    fn read(
        &mut self,
        files: &LogFiles,
        segment: u64,
        wanted: Range<u64>,
        limit: u64,
    ) -> io::Result<()> {
        let leads_here = |it: &Window| {
            it.segment == segment && (it.range.start..it.range.end + NEARBY).contains(&wanted.start)
        };
        let continued = self.all.iter().position(leads_here);
        let ahead =
            continued.map_or(0, |at| 4 * (self.all[at].range.end - self.all[at].range.start));
        if continued.is_none() && self.all.len() < WINDOWS {
            self.all.push(Window::default());
        }
        let at = continued.unwrap_or(self.all.len() - 1);
        self.all[..=at].rotate_right(1);

        let window = &mut self.all[0];
        (window.segment, window.range) = (segment, wanted.start..wanted.start);
        let file = files.cached(segment, Part::Data, LogFiles::open)?;
        let end = wanted.end.max(wanted.start + ahead.min(MAX_READ_AHEAD)).min(limit);
        let len = within(&*file, wanted.start, end - wanted.start)? as usize;
        if !(len..=len.max(MAX_READ_AHEAD as usize)).contains(&window.buffer.len()) {
            window.buffer = vec![0; len];
        }
        let buffer = &mut window.buffer[..len];
        let is_at_hand = continued.is_none() && file.try_read_at(wanted.start, buffer);
        self.has_waited |= continued.is_none() && !is_at_hand;
        window.range.end +=
            if is_at_hand { len } else { file.read_at(wanted.start, buffer)? } as u64;
        Ok(())
    }

    /// What the first window has from `offset` on.
    #[inline]
    fn shown(&self, offset: u64) -> &[u8] {
        let bytes = self.all.first().and_then(|Window { range, buffer, .. }| {
            buffer.get((offset - range.start) as usize..(range.end - range.start) as usize)
        });
        bytes.unwrap_or_default()
    }
}

impl Store {
    /// The message at `seq`, if there is one. Reading in order reads ahead.
    ///
    /// A message that fails its checksum is logged, removed, [listed](Self::lost), and reads as `None`.
    /// In a log that has other replicas it is kept, and the read fails until it has been repaired.
    #[inline]
    pub fn load(&mut self, seq: Sequence) -> Result<Option<Stored<'_>>, StoreError> {
        Ok(self.record_at(seq.0)?.and_then(message::decode))
    }

    /// Bytes that start with the intact record of a message, if there is one.
    #[inline]
    pub(super) fn record_at(&mut self, seq: u64) -> Result<Option<&[u8]>, StoreError> {
        if let Some(offset) = self.glimpse(seq).and_then(|(card, entry)| self.confirm(card, entry))
        {
            return Ok(Some(self.windows.shown(offset)));
        }
        let Some((card, entry)) = self.locate(seq)? else { return Ok(None) };
        let (segment, span) = (self.pages.cards[card].segment, self.pages.cards[card].span.clone());
        let offset = span.start + u64::from(entry.offset);
        let Some(files) = &self.files else {
            return Ok(self.pages.cards[card].records.get(offset as usize..));
        };
        let limit = self.journal.written_len(segment);
        if offset >= limit {
            return Ok(Some(self.journal.unwritten_at(Position { segment, offset })));
        }
        let end = (offset + files.records_len(1, entry.size.into())).min(span.end).min(limit);
        self.windows.show(files, segment, offset..end, limit)?;
        if message::verify(self.windows.shown(offset), seq..seq + 1, files.salt).is_none() {
            if self.has_peers {
                return Err(self.wound(seq));
            }
            self.lose(seq)?;
            return Ok(None);
        }
        Ok(Some(self.windows.shown(offset)))
    }

    /// Shows the record that a glimpsed entry points to, and returns its offset, if it is intact there.
    fn confirm(&mut self, card: usize, entry: Entry) -> Option<u64> {
        let (files, card) = (self.files.as_ref()?, &self.pages.cards[card]);
        let (offset, limit) =
            (card.span.start + u64::from(entry.offset), self.journal.written_len(card.segment));
        let end = (offset + files.records_len(1, entry.size.into())).min(card.span.end).min(limit);
        (offset < end).then(|| self.windows.show(files, card.segment, offset..end, limit))?.ok()?;
        message::verify(self.windows.shown(offset), entry.seq..entry.seq + 1, files.salt)
            .map(|_| offset)
    }

    /// The subject, time and size of the message at `seq`, from the index alone.
    pub fn meta(&mut self, seq: Sequence) -> Result<Option<Meta<'_>>, StoreError> {
        Ok(self.locate(seq.0)?.map(|(card, entry)| Meta {
            subject: self.page(card).subject(entry.name),
            time: entry.time,
            size: entry.size.into(),
        }))
    }
}
