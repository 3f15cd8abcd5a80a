//! Finding messages by subject and by time. The subject map answers where it can; otherwise index
//! pages are scanned, but for those that their summaries rule out.

use std::ops::{ControlFlow, Range};

use gnatwire_subject::Filter;
use smallvec::SmallVec;

use super::Store;
use crate::index::subjects::History;
use crate::index::summary::Probe;
use crate::{Sequence, StoreError, SubjectState, Time};

/// How far a search looks before it asks the subject map where to look.
const NEAR: u64 = 2048;

#[derive(Clone, Copy)]
enum Wanted<'a> {
    Subject(&'a [u8]),
    AnyOf(&'a [Filter]),
}

impl Wanted<'_> {
    fn matches(self, subject: &[u8]) -> bool {
        match self {
            Self::Subject(wanted) => wanted == subject,
            Self::AnyOf(filters) => {
                filters.is_empty() || filters.iter().any(|f| f.matches(subject))
            }
        }
    }

    fn probes(self) -> SmallVec<[Probe; 1]> {
        match self {
            Self::Subject(subject) => [Probe::of_subject(subject)].into(),
            Self::AnyOf(filters) => filters.iter().map(Probe::of).collect(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Forward,
    Backward,
}

/// What the subject map knows of the match nearest to one end of a range.
struct Leads {
    range: Range<u64>,
    direction: Direction,
    /// The best among subjects whose messages are listed.
    listed: Option<u64>,
    /// Where the other subjects' messages lie.
    hull: (u64, u64),
}

impl Leads {
    fn new(range: Range<u64>, direction: Direction) -> Self {
        Self { range, direction, listed: None, hull: (u64::MAX, 0) }
    }

    fn add(&mut self, history: &History) {
        if let Some(list) = history.list() {
            let candidates = list.filter(|seq| self.range.contains(seq)).chain(self.listed);
            self.listed = match self.direction {
                Direction::Forward => candidates.min(),
                Direction::Backward => candidates.max(),
            };
        } else if history.first < self.range.end && history.last >= self.range.start {
            self.hull = (self.hull.0.min(history.first), self.hull.1.max(history.last + 1));
        }
    }

    /// Where a better match than `listed` could be.
    fn unexplored(&self) -> Range<u64> {
        let (start, end) = (self.range.start.max(self.hull.0), self.range.end.min(self.hull.1));
        match (self.listed, self.direction) {
            (Some(listed), Direction::Forward) => start..end.min(listed),
            (Some(listed), Direction::Backward) => start.max(listed)..end,
            (None, _) => start..end,
        }
    }
}

impl Store {
    /// The first message from `from` on that any of `filters` matches. No filters match everything.
    #[inline]
    pub fn next_matching(
        &mut self,
        filters: &[Filter],
        from: Sequence,
    ) -> Result<Option<Sequence>, StoreError> {
        Ok(self.find_first(filters, from.0..u64::MAX)?.map(Sequence))
    }

    /// The last message up to `from` that any of `filters` matches.
    pub fn previous_matching(
        &mut self,
        filters: &[Filter],
        from: Sequence,
    ) -> Result<Option<Sequence>, StoreError> {
        Ok(self.find(filters, 0..from.0.min(self.last) + 1, Direction::Backward)?.map(Sequence))
    }

    /// How many messages from `from` on any of `filters` matches.
    pub fn count_matching(
        &mut self,
        filters: &[Filter],
        from: Sequence,
    ) -> Result<u64, StoreError> {
        let (before, after) = (0..from.0, from.0..u64::MAX);
        let candidates = self.live.count(after.clone());
        if filters.is_empty() || candidates == 0 {
            return Ok(candidates);
        }
        if candidates < self.subjects.len() as u64 / 4 && !filters.iter().all(Filter::is_literal) {
            return self.count(filters, after);
        }
        let (mut total, mut known, mut unsure) = (0, 0, false);
        self.subjects.walk(filters, |_, history| {
            total += history.count;
            match history.list() {
                _ if history.first >= from.0 => known += history.count,
                Some(list) => known += list.filter(|&seq| seq >= from.0).count() as u64,
                None => unsure |= history.last >= from.0,
            }
        });
        let messages = self.live.len();
        if !unsure {
            Ok(known)
        } else if total == messages {
            Ok(candidates)
        } else if candidates <= messages / 2 {
            self.count(filters, after)
        } else {
            let earlier = self.count(filters, before)?;
            // Messages lost on the way have made `total` stale.
            if self.live.len() == messages {
                Ok(total.saturating_sub(earlier))
            } else {
                self.count(filters, after)
            }
        }
    }

    /// The first message whose time is `time` or later; with none, the next sequence.
    pub fn first_at_or_after(&mut self, time: Time) -> Result<Sequence, StoreError> {
        let at = self.pages.cards.partition_point(|card| card.last_time < time);
        let Some(end) = self.pages.cards.get(at).map(|card| card.sequences.end) else {
            return Ok(Sequence(self.last + 1));
        };
        if self.pages.cards[at].live == 0 {
            return Ok(Sequence(self.live.next(end).unwrap_or(self.last + 1)));
        }
        self.fetch_whole(at)?;
        let page = self.page(at);
        let entry = page.entry(page.partition_point(|entry| entry.time < time));
        Ok(Sequence(self.live.next(entry.map_or(end, |entry| entry.seq)).unwrap_or(self.last + 1)))
    }

    /// The messages of one subject, if it has any.
    pub fn subject(&mut self, subject: &[u8]) -> Result<Option<SubjectState>, StoreError> {
        loop {
            let Some(history) = self.subjects.get(subject) else { return Ok(None) };
            let (count, first, last) = (history.count, history.first, history.last);
            if history.list().is_some() || (self.live.contains(first) && self.live.contains(last)) {
                return Ok(Some(SubjectState {
                    count,
                    first: Sequence(first),
                    last: Sequence(last),
                }));
            }
            let (wanted, messages) = (Wanted::Subject(subject), self.live.len());
            let mut resolve = |end: u64, direction| match self.live.contains(end) {
                true => Ok(Some(end)),
                false => self.nearest(wanted, first..last + 1, direction),
            };
            let ends = resolve(first, Direction::Forward)?.zip(resolve(last, Direction::Backward)?);
            match ends {
                // Messages were lost on the way, and the subjects counted again.
                _ if self.live.len() != messages => {}
                Some((first, last)) => {
                    self.subjects.narrow(subject, first, last);
                    let (first, last) = (Sequence(first), Sequence(last));
                    return Ok(Some(SubjectState { count, first, last }));
                }
                None => return Ok(None),
            }
        }
    }

    /// Gives `visit` each subject that any of `filters` matches, once and in ascending order, with its
    /// count and its last message.
    pub fn subjects(
        &mut self,
        filters: &[Filter],
        visit: &mut dyn FnMut(&[u8], u64, Sequence),
    ) -> Result<(), StoreError> {
        if self.subjects.may_have_stale_ends() {
            let mut stale = Vec::new();
            self.subjects.walk(filters, |subject, history| {
                if history.list().is_none() && !self.live.contains(history.last) {
                    stale.push(subject.to_vec());
                }
            });
            stale.iter().try_for_each(|subject| self.subject(subject).map(drop))?;
        }
        self.subjects.walk(filters, |subject, it| visit(subject, it.count, Sequence(it.last)));
        Ok(())
    }

    #[inline]
    pub(super) fn find_first(
        &mut self,
        filters: &[Filter],
        range: Range<u64>,
    ) -> Result<Option<u64>, StoreError> {
        match self.live.next(range.start).filter(|&first| first < range.end) {
            Some(first) if !filters.is_empty() => {
                self.find(filters, first..range.end.min(self.last + 1), Direction::Forward)
            }
            first => Ok(first),
        }
    }

    fn find(
        &mut self,
        filters: &[Filter],
        range: Range<u64>,
        direction: Direction,
    ) -> Result<Option<u64>, StoreError> {
        let (mut wanted, mut leads) =
            (Wanted::AnyOf(filters), Leads::new(range.clone(), direction));
        if let [only] = filters
            && only.is_literal()
        {
            wanted = Wanted::Subject(only.as_bytes());
            self.subjects.get(only.as_bytes()).inspect(|history| leads.add(history));
        } else {
            // In a run of matches the next is close by, and the walk below would cost far more.
            let near = match direction {
                Direction::Forward => range.start..range.end.min(range.start + NEAR),
                Direction::Backward => range.start.max(range.end.saturating_sub(NEAR))..range.end,
            };
            let found = self.nearest(wanted, near.clone(), direction)?;
            if found.is_some() || near == range {
                return Ok(found);
            }
            let cheap = self.subjects.len() <= 64 + self.pages.cards.len() / 4;
            if filters.is_empty() || !(cheap || filters.iter().all(Filter::is_literal)) {
                return self.nearest(wanted, range, direction);
            }
            self.subjects.walk(filters, |_, history| leads.add(history));
        }
        let messages = self.live.len();
        match (self.nearest(wanted, leads.unexplored(), direction)?, leads.listed) {
            (None, Some(listed)) if !self.live.contains(listed) => match self.live.len() < messages
            {
                // The scan has found the listed one to be damaged.
                true => self.find(filters, range, direction),
                // The subject map is wrong, and would say the same again.
                false => self.nearest(wanted, range, direction),
            },
            (found, listed) => Ok(found.or(listed)),
        }
    }

    fn nearest(
        &mut self,
        wanted: Wanted<'_>,
        range: Range<u64>,
        direction: Direction,
    ) -> Result<Option<u64>, StoreError> {
        self.scan(wanted, range, direction, ControlFlow::Break)
    }

    fn count(&mut self, filters: &[Filter], range: Range<u64>) -> Result<u64, StoreError> {
        let mut count = 0;
        self.scan(Wanted::AnyOf(filters), range, Direction::Forward, |_| {
            count += 1;
            ControlFlow::Continue(())
        })?;
        Ok(count)
    }

    /// Visits the matching messages in `range` until `visit` breaks, and returns what it broke with.
    fn scan(
        &mut self,
        wanted: Wanted<'_>,
        range: Range<u64>,
        direction: Direction,
        mut visit: impl FnMut(u64) -> ControlFlow<u64>,
    ) -> Result<Option<u64>, StoreError> {
        if range.is_empty() {
            return Ok(None);
        }
        let (mut at, step) = match direction {
            Direction::Forward => (self.pages.position(range.start), 1),
            Direction::Backward => {
                let last = self.pages.cards.len().saturating_sub(1);
                (self.pages.position(range.end - 1).min(last), -1)
            }
        };
        let (start, mut probes) = (at, None);
        while let Some(card) = self.pages.cards.get(at) {
            let sequences = &card.sequences;
            match direction {
                Direction::Forward if sequences.start >= range.end => break,
                Direction::Backward if sequences.end <= range.start => break,
                _ => {}
            }
            // The first page is likely at hand, and to match sooner than the probes can be made.
            let worth_reading = card.live > 0
                && (at == start || {
                    let probes = probes.get_or_insert_with(|| wanted.probes());
                    probes.is_empty() || probes.iter().any(|probe| card.summary.may_hold(probe))
                });
            if worth_reading {
                self.fetch_whole(at)?;
                let flow = self.scan_page(at, wanted, &range, direction, &mut visit);
                if let ControlFlow::Break(found) = flow {
                    return Ok(Some(found));
                }
            }
            at = at.wrapping_add_signed(step);
        }
        Ok(None)
    }

    fn scan_page(
        &self,
        at: usize,
        wanted: Wanted<'_>,
        range: &Range<u64>,
        direction: Direction,
        visit: &mut impl FnMut(u64) -> ControlFlow<u64>,
    ) -> ControlFlow<u64> {
        let (page, card) = (self.page(at), &self.pages.cards[at]);
        let all_live = card.live as usize == page.len();
        let end = if range.end >= card.sequences.end { page.len() } else { page.rank(range.end) };
        let mut entries = page.entries(page.rank(range.start)..end);
        // The verdicts on subjects seen so far, by where their names are.
        let mut verdicts = [(u16::MAX, false); 64];
        while let Some(entry) = match direction {
            Direction::Forward => entries.next(),
            Direction::Backward => entries.next_back(),
        } {
            let verdict = &mut verdicts[usize::from(entry.name.wrapping_mul(40503) >> 10)];
            if *verdict == (entry.name, false) || !(all_live || self.live.contains(entry.seq)) {
                continue;
            }
            if verdict.0 != entry.name {
                *verdict = (entry.name, wanted.matches(page.subject(entry.name)));
            }
            if verdict.1 {
                visit(entry.seq)?;
            }
        }
        ControlFlow::Continue(())
    }
}
