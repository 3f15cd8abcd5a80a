//! Which segments to drop or compact, and when their files may go.
//!
//! The checkpoint is the list of segments. One that is no longer needed is *retired*: it stays on disk
//! until a checkpoint without it, whose floor is past it, is durable in both copies. A crash before that
//! finds the old list and the old files.

use std::ops::Range;
use std::sync::Arc;

use super::{Segment, Store};
use crate::files::log_files::PACK;
use crate::files::reserve::Need;
use crate::index::page::Card;

/// Less waste than this is not worth a new file, unless the disk is full.
const MIN_WASTE: u64 = 64 << 10;
const MIN_WASTE_WHEN_SCARCE: u64 = 4 << 10;
/// What a pack may take beyond its messages: its stamp, and the rest of its last block.
const PACK_OVERHEAD: u64 = 8 << 10;
/// With more than this to delete, files go whole, so that deleting keeps up.
const MAX_GRADUAL: u64 = 1 << 30;

pub(super) struct Retired {
    pub(super) id: u64,
    len: u64,
    holds_erased: bool,
    /// The first checkpoint that does not list it.
    generation: u64,
}

impl Store {
    /// Whether the bytes of an erased message are still in a file. Committing, checkpoints and upkeep
    /// see to that, also after a restart.
    pub fn is_erasing(&self) -> bool {
        self.segments.iter().any(|segment| segment.erasures > 0)
            || self.upkeep.retired.iter().any(|retired| retired.holds_erased)
    }

    pub(super) fn retire(&mut self, id: u64, len: u64, holds_erased: bool) {
        self.history.forget_segment(id, self.journal.closed);
        let generation = self.checkpoints.captured + 1;
        self.upkeep.retired.push(Retired { id, len, holds_erased, generation });
    }

    pub(super) fn deletable(&self) -> Option<Vec<u64>> {
        if Arc::strong_count(&self.upkeep.readers) > 1 {
            return None;
        }
        let durable = self.checkpoints.durable;
        let ready = self.upkeep.retired.iter().filter(|it| it.generation <= durable);
        Some(ready.map(|it| it.id).collect::<Vec<_>>()).filter(|ids| !ids.is_empty())
    }

    /// Whether files should go a little at a time. Syncs wait while a file system frees and discards blocks,
    /// which for a whole segment can take fifty times as long as a small batch's sync.
    pub(super) fn deletes_gradually(&self) -> bool {
        self.journal.has_small_batches()
            && self.retired_len() <= MAX_GRADUAL
            && self.files.as_ref().is_some_and(|files| !files.in_memory)
    }

    /// The bytes that the next checkpoint lets go. An erased message is worth any number.
    pub(super) fn retired_len(&self) -> u64 {
        let worth = |it: &Retired| if it.holds_erased { u64::MAX } else { it.len };
        self.upkeep.retired.iter().map(worth).fold(0, u64::saturating_add)
    }

    /// Whether retired segments are reason enough for a checkpoint. With `eager`, any is.
    pub(super) fn retired_await_checkpoint(&self, eager: bool) -> bool {
        let captured = self.checkpoints.captured;
        let mut waiting = self.upkeep.retired.iter().filter(|it| it.generation > captured);
        let enough = self.options.checkpoint_bytes.max(2 * self.checkpoints.last_frame_len);
        waiting.clone().map(|it| it.len).sum::<u64>() > enough
            || waiting.any(|it| eager || it.holds_erased)
    }

    /// Retires the segments that hold no message, and picks some neighbours to compact into one.
    pub(super) fn review(&mut self, idle: bool, scarce: bool) -> Option<Range<usize>> {
        // A review reads every card, so it waits for enough to have happened to pay for that.
        let enough = (self.options.segment_len() / 4).max(256 * self.pages.cards.len() as u64);
        let due = self.upkeep.churn > if scarce { 0 } else { enough };
        if !(due || self.upkeep.review_due || (idle && self.upkeep.stirred)) {
            return None;
        }
        let min_waste = if scarce { MIN_WASTE_WHEN_SCARCE } else { MIN_WASTE };
        let min_waste = min_waste.min(self.options.segment_len() / 4);
        let wasteful = |segment: &Segment, live: u64| {
            let waste = segment.len.saturating_sub(live);
            waste >= min_waste && waste > segment.len / if scarce { 8 } else { 2 }
        };
        let mut live = self.live_bytes_by_segment();
        if let Some((tail, &live)) = self.segments.last().zip(live.last())
            && tail.id == self.journal.tail.segment
            && (tail.erasures > 0
                || ((idle || scarce) && wasteful(tail, live))
                || (scarce && self.is_growing_without_messages(tail, min_waste)))
        {
            self.roll();
        }

        let (tail, settled) = (self.journal.tail.segment, self.settled());
        let held = self.held_segment().filter(|_| !scarce && !self.is_erasing());
        let is_held = |segment: &Segment| held.is_some_and(|it| (it..PACK).contains(&segment.id));
        let is_sealed = |segment: &Segment| segment.id != tail && segment.last_batch <= settled;
        for (segment, &live) in std::mem::take(&mut self.segments).into_iter().zip(&live.clone()) {
            match live == 0 && is_sealed(&segment) && !is_held(&segment) {
                true => self.retire(segment.id, segment.len, segment.erasures > 0),
                false => self.segments.push(segment),
            }
        }
        if live.len() != self.segments.len() {
            self.pages.sweep();
            live = self.live_bytes_by_segment();
        }

        let unsettled = self.segments.iter().any(|it| it.id != tail && !is_sealed(it));
        self.forget_removed_damage();
        // A damaged message cannot be copied until it has been repaired.
        let whole = !self.has_damage();
        let sealed = self.segments.iter().take_while(|it| whole && is_sealed(it) && !is_held(it));
        let sealed = &self.segments[..sealed.count()];
        // A busy log that drops its oldest messages will soon have emptied its first segment.
        let busy_skip = usize::from(!(idle || scarce));
        let is_due = |&at: &usize| {
            sealed[at].erasures > 0 || (at >= busy_skip && wasteful(&sealed[at], live[at]))
        };
        let due = (0..sealed.len()).filter(is_due);
        let any_due = due.clone().next().is_some();
        let files = self.files.as_ref().filter(|_| any_due);
        let room = files.map_or(0, |files| files.shared.reserve.room(Need::Copying));
        let room = room.saturating_sub(PACK_OVERHEAD);
        let chosen = due.filter(|&at| live[at] <= room).min_by_key(|&at| match sealed[at] {
            Segment { erasures: 1.., .. } => None,
            Segment { len, .. } => Some(live[at].saturating_mul(1024) / len.max(1)),
        });
        self.upkeep.lacks_room = any_due && chosen.is_none();
        (self.upkeep.churn, self.upkeep.review_due) = (0, unsettled || chosen.is_some());

        let chosen = chosen?;
        let limit = if scarce { 0 } else { self.options.segment_len().min(room) };
        let mut total = live[chosen];
        let mut joins = |&at: &usize| {
            let worth = wasteful(&sealed[at], live[at]) || live[at] <= limit / 16;
            let fits = worth && total + live[at] <= limit;
            total += if fits { live[at] } else { 0 };
            fits
        };
        let start = (0..chosen).rev().take_while(&mut joins).last().unwrap_or(chosen);
        let last = (chosen + 1..sealed.len()).take_while(&mut joins).last().unwrap_or(chosen);
        Some(start..last + 1)
    }

    /// Whether the newest segment is taking disk space for records alone. In a segment of their own,
    /// the next checkpoint gives that back with nothing to copy.
    fn is_growing_without_messages(&self, tail: &Segment, by: u64) -> bool {
        let last = self.pages.cards.last().filter(|card| card.segment == tail.id);
        !self.journal.has_space_ahead() && tail.len >= last.map_or(0, |card| card.span.end) + by
    }

    fn live_bytes_by_segment(&self) -> Vec<u64> {
        let mut cards = self.pages.cards.iter().filter(|card| card.live > 0).peekable();
        let len = |card: &Card| {
            self.files.as_ref().map_or(0, |files| files.records_len(card.live, card.live_bytes))
        };
        let sum = |segment: &Segment| {
            let own = std::iter::from_fn(|| cards.next_if(|card| card.segment == segment.id));
            own.map(len).sum()
        };
        self.segments.iter().map(sum).collect()
    }
}
