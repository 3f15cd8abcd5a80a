//! The events of one consumer that are not yet in the log, as ranges.
//!
//! A page is a run of records. Each is a code byte and some numbers:
//!
//! | Code | Numbers | Meaning |
//! |---|---|---|
//! | 0 | time | The records that follow happened then |
//! | 1 to 12 | first sequence, count, and for a delay its end | One [`Event`] for each message of the range |
//! | 64 | sequence, length, text | The message is a dead letter, for this reason |
//!
//! Times and first sequences are distances from the ones before, so that a thousand deliveries or
//! acks in a row take about five bytes.

use gnatwire_store::{BadNote, Sequence, Time};

use super::codec::{Reader, put, put_bytes, put_near};
use super::progress::Event;

const CLOCK: u8 = 0;
const LETTER: u8 = 64;
/// A page ends once it is this long, which bounds a note.
const PAGE_BYTES: usize = 32 << 10;
/// The longest range, which bounds the work that one record can ask of a replay.
const MAX_RANGE: u64 = 1 << 16;
/// An emptied page with more room than this is freed.
const KEPT_BYTES: usize = 1 << 10;

#[derive(Debug, Clone, Copy)]
struct Range {
    event: Event,
    time: Time,
    first: u64,
    count: u64,
}

#[derive(Debug, Default)]
pub(super) struct Journal {
    full: Vec<Vec<u8>>,
    page: Vec<u8>,
    /// The last time and first sequence in `page`.
    time: u64,
    first: u64,
    /// The newest range, which may still grow.
    open: Option<Range>,
}

impl Journal {
    pub(super) fn is_empty(&self) -> bool {
        self.open.is_none() && self.page.is_empty()
    }

    #[inline]
    pub(super) fn record(&mut self, event: Event, seq: Sequence, time: Time) {
        match &mut self.open {
            Some(open)
                if (open.event, open.time) == (event, time)
                    && open.first.checked_add(open.count) == Some(seq.0)
                    && open.count < MAX_RANGE =>
            {
                open.count += 1;
            }
            _ => {
                self.close_range();
                self.open = Some(Range { event, time, first: seq.0, count: 1 });
            }
        }
    }

    pub(super) fn record_letter(&mut self, seq: Sequence, reason: &[u8]) {
        self.close_range();
        self.turn_full_page();
        self.page.push(LETTER);
        put_near(&mut self.page, &mut self.first, seq.0);
        put_bytes(&mut self.page, reason);
    }

    fn turn_full_page(&mut self) {
        if self.page.len() >= PAGE_BYTES {
            self.full.push(std::mem::take(&mut self.page));
            (self.time, self.first) = (0, 0);
        }
    }

    fn close_range(&mut self) {
        let Some(Range { event, time, first, count }) = self.open.take() else { return };
        self.turn_full_page();
        if time.0 != self.time {
            self.page.push(CLOCK);
            put_near(&mut self.page, &mut self.time, time.0);
        }
        let (code, argument) = encode(event);
        self.page.push(code);
        put_near(&mut self.page, &mut self.first, first);
        put(&mut self.page, count);
        if let Some(argument) = argument {
            put(&mut self.page, argument);
        }
    }

    /// Hands over each page, and starts afresh.
    pub(super) fn drain(&mut self, mut write: impl FnMut(&[u8])) {
        self.close_range();
        for page in std::mem::take(&mut self.full) {
            write(&page);
        }
        if !self.page.is_empty() {
            write(&self.page);
        }
        self.page.clear();
        self.page.shrink_to(KEPT_BYTES);
        (self.time, self.first) = (0, 0);
    }
}

/// What a page says about a message.
#[derive(Debug, Clone, Copy)]
pub(super) enum Record<'a> {
    Event(Event, Time),
    /// With this reason.
    Letter(&'a [u8]),
}

/// Gives `apply` each record of a page, in order.
pub(super) fn replay(
    mut page: Reader<'_>,
    mut apply: impl FnMut(Sequence, Record<'_>) -> Result<(), BadNote>,
) -> Result<(), BadNote> {
    let (mut time, mut first) = (0, 0);
    while !page.is_empty() {
        let code = page.byte()?;
        if code == CLOCK {
            page.near(&mut time)?;
            continue;
        }
        page.near(&mut first)?;
        if code == LETTER {
            apply(Sequence(first), Record::Letter(page.bytes()?))?;
            continue;
        }
        let count = page.number()?;
        if count > MAX_RANGE {
            return Err(BadNote::new("a consumer's record has too long a range"));
        }
        let event = decode(code, &mut page)?;
        for offset in 0..count {
            apply(Sequence(first.saturating_add(offset)), Record::Event(event, Time(time)))?;
        }
    }
    Ok(())
}

fn encode(event: Event) -> (u8, Option<u64>) {
    match event {
        Event::Delivered => (1, None),
        Event::Repeated => (2, None),
        Event::Settled => (3, None),
        Event::SettledUpTo => (4, None),
        Event::Naked => (5, None),
        Event::Delayed(until) => (6, Some(until.0)),
        Event::Extended => (7, None),
        Event::Lapsed => (8, None),
        Event::Exhausted => (9, None),
        Event::PurgedBelow => (10, None),
        Event::Sent => (11, None),
        Event::Parked => (12, None),
    }
}

fn decode(code: u8, page: &mut Reader<'_>) -> Result<Event, BadNote> {
    Ok(match code {
        1 => Event::Delivered,
        2 => Event::Repeated,
        3 => Event::Settled,
        4 => Event::SettledUpTo,
        5 => Event::Naked,
        6 => Event::Delayed(Time(page.number()?)),
        7 => Event::Extended,
        8 => Event::Lapsed,
        9 => Event::Exhausted,
        10 => Event::PurgedBelow,
        11 => Event::Sent,
        12 => Event::Parked,
        _ => return Err(BadNote::new(format!("unknown consumer event {code}"))),
    })
}
