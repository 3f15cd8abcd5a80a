//! The paged index: filling pages, finding them, and building them again from the messages.

use std::sync::{Arc, LazyLock};

use super::Store;
use crate::files::log_files::{LogFiles, Part};
use crate::files::{if_present, read_up_to};
use crate::format::{checksum, message};
use crate::index::page::{Card, Changed, ENTRY_LEN, Entry, Page, PageBuilder, Slot};
use crate::{DiskFile, StoreError, Stored};

/// A page closes once it spans this much of a segment, which bounds the work of building it again.
pub(super) const MAX_SPAN: u64 = 2 << 20;
/// In memory, pages are also the unit of allocation and of copying.
const MAX_MEMORY_SPAN: u64 = 128 << 10;
/// A page that spans no more than this is as quick to build as to read.
const TINY_SPAN: u64 = 8 << 10;
/// What reading a page costs, in bytes of log that take as long to replay.
const READ_COST: u64 = 512;
const PINS: usize = 4;

#[derive(Default)]
pub(super) struct Pages {
    /// In order of sequence. Those with no message left stay until the next sweep, which only an
    /// append or upkeep makes, so that a position is good for the whole of a read or removal.
    pub(super) cards: Vec<Card>,
    pub(super) dead: usize,
    /// Whether the last card's page is the one in `builder`.
    pub(super) open: bool,
    builder: PageBuilder,
    /// Positions of the cards last used.
    hints: [usize; 2],
    /// The pages last used, by segment and first sequence, latest first. They spare the cache's lock.
    pins: Vec<((u64, u64), Arc<Page>)>,
    /// The first sequences of the pages that the index files lack, and their total size.
    pub(super) unsaved: Vec<u64>,
    pub(super) unsaved_bytes: usize,
    reads: u64,
    /// The card that was last glimpsed. A second read there is worth the whole page.
    glimpsed: Option<usize>,
}

impl Pages {
    /// The position of the first card that ends after `seq`.
    #[inline]
    pub(super) fn position(&mut self, seq: u64) -> usize {
        let holds = |&at: &usize| self.cards.get(at).is_some_and(|it| it.sequences.contains(&seq));
        self.hints.into_iter().find(holds).unwrap_or_else(|| {
            let at = self.search(seq);
            self.hints = [at, self.hints[0]];
            at
        })
    }

    /// The same, without hints. Each card looked at is a cache miss, so it starts where `seq` would be if all
    /// were alike, and widens from there.
    pub(super) fn search(&self, seq: u64) -> usize {
        let (cards, is_before) = (&self.cards, |card: &Card| card.sequences.end <= seq);
        let Some((first, last)) = cards.first().zip(cards.last()) else { return 0 };
        let all = last.sequences.end.saturating_sub(first.sequences.start).max(1);
        let share = seq.saturating_sub(first.sequences.start) as f64 / all as f64;
        let guess = ((share * cards.len() as f64) as usize).min(cards.len() - 1);
        let (mut low, mut high, mut step) = (guess, guess, 1);
        while low > 0 && !is_before(&cards[low - 1]) {
            (high, low, step) = (low - 1, low.saturating_sub(step), 4 * step);
        }
        while high < cards.len() && is_before(&cards[high]) {
            (low, high, step) = (high + 1, (high + step).min(cards.len()), 4 * step);
        }
        low + cards[low..high].partition_point(is_before)
    }

    #[inline]
    pub(super) fn is_open(&self, card: usize) -> bool {
        self.open && card + 1 == self.cards.len()
    }

    pub(super) fn take_read_cost(&mut self) -> u64 {
        std::mem::take(&mut self.reads) * READ_COST
    }

    pub(super) fn sweep(&mut self) {
        self.cards.retain(|card| card.live > 0);
        self.cards.shrink_to(2 * self.cards.len() + 4);
        self.dead = 0;
    }

    pub(super) fn holds_spare_memory(&self) -> bool {
        !self.pins.is_empty()
    }

    pub(super) fn release_spare_memory(&mut self) {
        self.pins = Vec::new();
        if !self.open {
            self.builder = PageBuilder::default();
        }
    }
}

/// Finds a place in the index file for a page's `bytes`: where it was before, or else at `index_len`.
pub(super) fn place(bytes: &[u8], before: Slot, index_len: &mut u64) -> Slot {
    let (len, checksum) = (bytes.len() as u32, checksum(bytes));
    if len <= before.len {
        return Slot { offset: before.offset, len, checksum };
    }
    *index_len += u64::from(len);
    Slot { offset: *index_len - u64::from(len), len, checksum }
}

impl Store {
    #[inline]
    pub(super) fn index_message(&mut self, message: &Stored<'_>, offset: u64, size: u64) {
        let max_span = if self.files.is_some() { MAX_SPAN } else { MAX_MEMORY_SPAN };
        let fits = |card: &Card| offset.max(card.span.end) - card.span.start < max_span;
        if !(self.pages.open
            && self.pages.builder.has_room(message.seq.0, self.options.page_messages as usize)
            && self.pages.cards.last().is_some_and(fits))
        {
            self.open_page(message.seq.0, offset);
        }
        let Some(card) = self.pages.cards.last_mut() else { return };
        let mut offset = offset;
        if self.files.is_none() {
            offset = card.span.end;
            message::encode(&mut card.records, message, None);
        }
        self.pages.builder.push(message, offset - card.span.start, size);
        card.extend(message, offset + message::len(message) as u64, size);
    }

    fn open_page(&mut self, first: u64, offset: u64) {
        let expected = self.pages.cards.last().map_or(0, |card| card.records.len());
        self.close_page();
        if self.pages.dead > 8 + self.pages.cards.len() / 4 {
            self.pages.sweep();
        }
        let mut card = Card::new(first, self.journal.tail.segment, offset);
        card.records.reserve_exact(expected.min(2 * MAX_MEMORY_SPAN as usize));
        self.pages.cards.push(card);
        self.pages.builder.restart(first);
        self.pages.open = true;
    }

    pub(super) fn close_page(&mut self) {
        if !std::mem::take(&mut self.pages.open) {
            return;
        }
        let card = self.pages.cards.len() - 1;
        self.adopt_page(card, Arc::new(self.pages.builder.page.clone()));
        if self.files.is_none() {
            self.pages.cards[card].records.shrink_to_fit();
            self.tidy(card, false);
        }
    }

    /// Keeps a new page with its card until upkeep has put it in the index file.
    fn adopt_page(&mut self, at: usize, page: Arc<Page>) {
        let card = &self.pages.cards[at];
        let (before, first) = (card.slot, card.sequences.start);
        if let Some(segment) = self.segment_mut(card.segment) {
            let slot = place(&page.encode(), before, &mut segment.index_len);
            self.pages.cards[at].slot = slot;
            self.pages.unsaved.push(first);
            self.pages.unsaved_bytes += page.weight();
        }
        let card = &mut self.pages.cards[at];
        (card.summary, card.changed) = (page.summary(), Changed::Everything);
        card.page = Some(page);
    }

    /// `count` of a card's messages have gone, which have `size` together.
    pub(super) fn release_entries(&mut self, at: usize, count: u32, size: u64) {
        let was_open = self.pages.is_open(at);
        let card = &mut self.pages.cards[at];
        card.live -= count;
        card.live_bytes = card.live_bytes.saturating_sub(size);
        card.changed = card.changed.max(Changed::LiveBytes);
        if card.live == 0 {
            (card.page, card.records) = (None, Vec::new());
            self.pages.dead += 1;
            self.pages.open &= !was_open;
            if let Some(files) = self.files.as_ref().filter(|_| !was_open) {
                files.uncache_page(card);
            }
        }
    }

    pub(super) fn drop_all_pages(&mut self) {
        self.pages = Pages::default();
    }

    /// A message's card and entry, if it is there. [`page`](Self::page) then works for that card.
    #[inline]
    pub(super) fn locate(&mut self, seq: u64) -> Result<Option<(usize, Entry)>, StoreError> {
        if !self.live.contains(seq) {
            return Ok(None);
        }
        let card = self.pages.position(seq);
        self.fetch(card)?;
        match self.page(card).find(seq) {
            None if self.has_peers => Err(self.wound(seq)),
            entry => Ok(entry.map(|entry| (card, entry))),
        }
    }

    /// The entry of a message whose page is not in memory, read alone. No checksum vouches for it, so it
    /// is only a guess at where the record is.
    #[inline]
    pub(super) fn glimpse(&mut self, seq: u64) -> Option<(usize, Entry)> {
        let at = self.pages.position(seq);
        let (pages, files) = (&mut self.pages, self.files.as_ref()?);
        let card = pages.cards.get(at).filter(|card| card.page.is_none() && !pages.is_open(at))?;
        if pages.pins.iter().any(|pin| pin.0 == (card.segment, card.sequences.start))
            || !self.live.contains(seq)
            || pages.glimpsed.replace(at) == Some(at)
            || files.cached_page(card).is_some()
        {
            return None;
        }
        read_entry(files, card, seq, |file, at, bytes| file.read_at(at, bytes).is_ok())
            .map(|entry| (at, entry))
    }

    /// The page of the card that was last fetched.
    #[inline]
    pub(super) fn page(&self, card: usize) -> &Page {
        static EMPTY: LazyLock<Page> = LazyLock::new(Page::default);
        if self.pages.is_open(card) {
            return &self.pages.builder.page;
        }
        let held = self.pages.cards.get(card).and_then(|card| card.page.as_deref());
        held.or(self.pages.pins.first().map(|(_, page)| &**page)).unwrap_or_else(|| &EMPTY)
    }

    /// Brings a card's page into memory. If that shows messages to be damaged, they are removed.
    #[inline]
    pub(super) fn fetch(&mut self, at: usize) -> Result<(), StoreError> {
        let Some(card) = self.pages.cards.get(at) else { return Ok(()) };
        let key = (card.segment, card.sequences.start);
        if self.pages.is_open(at)
            || card.page.is_some()
            || self.pages.pins.first().is_some_and(|pin| pin.0 == key)
        {
            return Ok(());
        }
        self.fetch_unpinned(at, key)
    }

    fn fetch_unpinned(&mut self, at: usize, key: (u64, u64)) -> Result<(), StoreError> {
        if let Some(pin) = self.pages.pins.iter().position(|pin| pin.0 == key) {
            self.pages.pins[..=pin].rotate_right(1);
            return Ok(());
        }
        let Some(files) = self.files.clone() else { return Ok(()) };
        let page = match files.cached_page(&self.pages.cards[at]) {
            Some(page) => page,
            None => {
                let page = self.load_page(&files, at)?;
                files.cache_page(&self.pages.cards[at], Arc::clone(&page));
                page
            }
        };
        self.pages.pins.truncate(PINS - 1);
        self.pages.pins.insert(0, (key, page));
        Ok(())
    }

    fn load_page(&mut self, files: &LogFiles, at: usize) -> Result<Arc<Page>, StoreError> {
        self.pages.reads += 1;
        let card = &self.pages.cards[at];
        let is_complete = |page: &Page| {
            let found = page.entries(0..page.len()).filter(|entry| self.live.contains(entry.seq));
            page.len() as u64 == card.sequences.end - card.sequences.start
                || found.count() >= card.live as usize
        };
        if let Some(page) = read_page(files, card)?.filter(is_complete) {
            return Ok(Arc::new(page));
        }
        let page = Arc::new(rebuild_page(files, card)?);
        if !is_complete(&page) {
            if self.has_peers {
                let holes = self.live.members(card.sequences.clone());
                let holes: Vec<_> = holes.filter(|&seq| page.find(seq).is_none()).collect();
                return self.note_holes(&holes).map(|()| page);
            }
            let missing = self.recount(None)?;
            missing.into_iter().for_each(|(seq, size)| self.report_loss(seq, size));
        }
        let card = &mut self.pages.cards[at];
        if card.live > 0 && (card.slot.len > 0 || card.span.end - card.span.start > TINY_SPAN) {
            self.adopt_page(at, Arc::clone(&page));
            self.upkeep.stirred = true;
        } else {
            card.summary = page.summary();
        }
        Ok(page)
    }

    /// Forgets a page that was built from damaged messages, so that it is built again.
    pub(super) fn forget_page(&mut self, at: usize) {
        self.pages.pins.clear();
        if let Some((files, card)) = self.files.as_ref().zip(self.pages.cards.get(at)) {
            files.uncache_page(card);
        }
    }

    /// A card's page, with no effect on the store.
    pub(super) fn peek_page(&self, at: usize) -> Result<Arc<Page>, StoreError> {
        let card = &self.pages.cards[at];
        if self.pages.is_open(at) {
            return Ok(Arc::new(self.pages.builder.page.clone()));
        }
        let (None, Some(files)) = (&card.page, &self.files) else {
            return Ok(card.page.clone().unwrap_or_default());
        };
        if let Some(page) = files.cached_page(card) {
            return Ok(page);
        }
        Ok(Arc::new(read_page(files, card)?.map_or_else(|| rebuild_page(files, card), Ok)?))
    }
}

/// What the index file has where the entry of `seq` should be, if `read` gets it and it could be that.
pub(super) fn read_entry(
    files: &LogFiles,
    card: &Card,
    seq: u64,
    read: impl FnOnce(&dyn DiskFile, u64, &mut [u8]) -> bool,
) -> Option<Entry> {
    let (place, mut bytes) = (card.entry_place(seq)?, [0; ENTRY_LEN]);
    let file = files.cached(card.segment, Part::Index, LogFiles::open).ok()?;
    let entry =
        read(&*file, place, &mut bytes).then(|| Entry::decode(card.sequences.start, &bytes))??;
    (entry.seq == seq && u64::from(entry.offset) < card.span.end - card.span.start).then_some(entry)
}

/// `None` if the index file does not have the page intact. That is no fault: it is never synced.
fn read_page(files: &LogFiles, card: &Card) -> Result<Option<Page>, StoreError> {
    if card.slot.len == 0 {
        return Ok(None);
    }
    let Some(file) = if_present(files.cached(card.segment, Part::Index, LogFiles::open))? else {
        return Ok(None);
    };
    let bytes = read_up_to(&*file, card.slot.offset, card.slot.len.into()).ok();
    let intact = bytes.filter(|bytes| checksum(bytes) == card.slot.checksum);
    let page = intact.and_then(|bytes| Page::decode(card.sequences.start, bytes));
    Ok(page.filter(|page| card.covers(page)))
}

fn rebuild_page(files: &LogFiles, card: &Card) -> Result<Page, StoreError> {
    let file = files.cached(card.segment, Part::Data, LogFiles::open)?;
    let bytes = read_up_to(&*file, card.span.start, card.span.end - card.span.start)?;
    let mut builder = PageBuilder::default();
    builder.restart(card.sequences.start);
    for (offset, found) in message::scan(&bytes, card.sequences.clone(), files.salt) {
        let size = files.size_of(found.subject, found.headers, found.payload);
        builder.push(&found, offset as u64, size);
    }
    Ok(builder.page)
}
