//! Giving memory back in a memory store, where each page's card holds its messages.

use std::sync::Arc;

use super::Store;
use crate::Time;
use crate::format::message::{self, UNCOUNTED};
use crate::index::page::{Card, Entry, PageBuilder};

/// Two neighbours that hold no more than this become one page.
const MERGED_BYTES: u64 = 16 << 10;

fn live_len(card: &Card) -> u64 {
    card.live_bytes + u64::from(card.live) * UNCOUNTED
}

impl Store {
    /// Overwrites a message's record, which is about to be dropped.
    pub(super) fn wipe(&mut self, card: usize, entry: Entry) {
        let record =
            entry.offset as usize..(entry.offset + entry.size) as usize + UNCOUNTED as usize;
        if let Some(record) = self.pages.cards[card].records.get_mut(record) {
            record.fill(0);
        }
    }

    /// Copies a page without its removed messages once they are half of it, or at once if `now`.
    #[inline]
    pub(super) fn tidy(&mut self, at: usize, now: bool) {
        if now && self.pages.is_open(at) {
            self.close_page();
        }
        let card = &self.pages.cards[at];
        let wasteful = 2 * live_len(card) < card.records.len() as u64;
        if (now || wasteful) && card.live > 0 && !self.pages.is_open(at) {
            self.repack(at);
        }
    }

    fn repack(&mut self, at: usize) {
        let cards = &self.pages.cards;
        let before = (at.saturating_sub(8)..at).rfind(|&before| cards[before].live > 0);
        let mergeable = before.filter(|&before| {
            live_len(&cards[before]) + live_len(&cards[at]) <= MERGED_BYTES
                && cards[at].sequences.end - cards[before].sequences.start <= u32::MAX.into()
        });
        let from = mergeable.unwrap_or(at);
        let first = cards[from].sequences.start;
        // Cards are searched by time, so those that are emptied must keep the order.
        let last_time = from.checked_sub(1).map_or(Time(0), |before| cards[before].last_time);

        let (mut packed, mut builder) = (Card::new(first, 0, 0), PageBuilder::default());
        builder.restart(first);
        packed.records.reserve_exact(cards[from..=at].iter().map(live_len).sum::<u64>() as usize);
        for (card, page) in cards[from..=at].iter().filter_map(|it| Some((it, it.page.as_ref()?))) {
            for entry in page.entries(0..page.len()).filter(|entry| self.live.contains(entry.seq)) {
                if let Some(kept) = message::decode(&card.records[entry.offset as usize..]) {
                    builder.push(&kept, packed.span.end, entry.size.into());
                    message::encode(&mut packed.records, &kept, None);
                    packed.extend(&kept, packed.records.len() as u64, entry.size.into());
                }
            }
        }
        packed.summary = builder.page.summary();
        packed.page = Some(Arc::new(builder.page.clone()));
        self.pages.cards[from..at].fill_with(|| Card { last_time, ..Card::new(first, 0, 0) });
        self.pages.cards[at] = packed;
        self.pages.dead += usize::from(from < at);
    }
}
