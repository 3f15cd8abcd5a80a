//! Removing many messages at once. The stream waits for it, so it works by pages and not by messages.
//!
//! A survey only reads, and a cut cannot fail. Where a survey meets trouble, the messages go one by one,
//! which deals with damage and leaves the older ones removed.

use std::ops::Range;

use foldhash::HashMap;
use gnatwire_subject::Filter;

use super::Store;
use crate::StoreError;
use crate::index::sequence_set::SequenceSet;
use crate::index::subjects::Subjects;
use crate::index::summary::Probe;

/// Up to this many are quicker to remove one by one.
const FEW: u64 = 16;
/// A survey ends once it has met this many subjects, which bounds its memory.
const MAX_SUBJECTS: usize = 1 << 16;
/// A page that spans more sequences is quicker to read than to strike out whole.
const MAX_UNREAD_SPAN: u64 = 1 << 18;
/// What replaying the cut of a message costs, in bytes of log that would take as long.
const CUT_COST: u64 = 32;
/// Likewise reading a page, and matching its subjects.
const PAGE_COST: u64 = 8 << 10;

/// What a stretch of the log is to lose.
#[derive(Default)]
struct Survey {
    pages_read: u64,
    /// Where the stretch ends.
    end: u64,
    /// It may also have sequences without a message.
    doomed: SequenceSet,
    /// By position: how many messages each card loses, and their size.
    cards: Vec<(usize, u32, u64)>,
    /// How many of its oldest messages each subject loses.
    subjects: HashMap<Box<[u8]>, u64>,
    /// Those that a compaction is copying, with their sizes.
    copied: Vec<(u64, u64)>,
    /// If the subject map has filled `subjects`: where the other subjects' messages lie, in ascending
    /// order of their starts. A page that none of these reaches need not be read.
    others: Option<Vec<Range<u64>>>,
}

impl Store {
    /// `reached` follows the progress, so that a purge that fails can still be recorded.
    pub(super) fn take_all(
        &mut self,
        filter: Option<&Filter>,
        below: u64,
        reached: &mut u64,
        count: &mut u64,
    ) -> Result<(), StoreError> {
        if filter.is_none() && self.live.next(below).is_none() {
            (*reached, *count) = (below.min(self.last + 1), self.live.len());
            self.upkeep.churn += self.bytes;
            (self.live, self.subjects) = (SequenceSet::default(), Subjects::default());
            self.bytes = 0;
            self.drop_all_pages();
        }
        let (filters, span) =
            (filter.map_or(&[][..], std::slice::from_ref), self.span_of(filter, below));
        let mut by_pages = !self.are_listed(filter);
        while let Some(seq) = self.find_first(filters, span.start.max(*reached)..span.end)? {
            if by_pages && *count >= FEW {
                if let Some(survey) = self.survey(filter, seq..span.end) {
                    let subjects = survey.subjects.len() as u64;
                    *reached = survey.end;
                    let cut = self.cut(survey);
                    *count += cut;
                    // Counting by subject saves nothing where each has a message or two.
                    by_pages = cut >= 2 * subjects;
                    continue;
                }
                by_pages = false;
            }
            *count += u64::from(self.take(seq, false)?.is_some());
            *reached = seq + 1;
        }
        Ok(())
    }

    /// Where the matches before `below` lie, as closely as the subject map tells for less than a search.
    fn span_of(&self, filter: Option<&Filter>, below: u64) -> Range<u64> {
        let below = below.min(self.last + 1);
        let is_cheap = |filter: &&Filter| {
            let stem = filter.tokens().take_while(|token| !matches!(*token, "*" | ">")).count();
            filter.is_literal()
                || (stem > 0
                    && stem + 1 == filter.tokens().count()
                    && self.live.count(0..below) >= self.subjects.len() as u64)
        };
        let Some(filter) = filter.filter(is_cheap) else { return 0..below };
        let (mut start, mut end) = (below, 0);
        self.subjects.walk(std::slice::from_ref(filter), |_, history| {
            (start, end) = (start.min(history.first), end.max(history.last + 1));
        });
        start..end.min(below)
    }

    /// Whether the subject map says where each match is, however far apart they lie.
    fn are_listed(&self, filter: Option<&Filter>) -> bool {
        let history =
            filter.filter(|it| it.is_literal()).and_then(|it| self.subjects.get(it.as_bytes()));
        history.is_some_and(|history| history.list().is_some())
    }

    /// No message before `range` matches. `None` if a page cannot be read, or lacks a message.
    fn survey(&self, filter: Option<&Filter>, range: Range<u64>) -> Option<Survey> {
        let mut survey = Survey { end: range.end, ..Survey::default() };
        if let Some(filter) = filter {
            self.survey_subjects(filter, &range, &mut survey);
        }
        let others = survey.others.clone().unwrap_or_else(|| vec![range.clone()]);
        let (mut others, mut others_end) = (others.into_iter().peekable(), 0);
        let (cards, probe) = (&self.pages.cards, filter.map(Probe::of));
        let first = self.pages.search(range.start);
        for (at, card) in cards.iter().enumerate().skip(first).filter(|(_, card)| card.live > 0) {
            let sequences = &card.sequences;
            if sequences.start >= survey.end || survey.subjects.len() > MAX_SUBJECTS {
                survey.end = sequences.start.min(survey.end);
                break;
            }
            while let Some(other) = others.next_if(|other| other.start < sequences.end) {
                others_end = others_end.max(other.end);
            }
            let is_compact = sequences.end - sequences.start <= MAX_UNREAD_SPAN;
            if others_end <= sequences.start && is_compact && !self.upkeep.is_copying(sequences) {
                survey.doomed.push_run(sequences.clone());
                survey.cards.push((at, card.live, card.live_bytes));
            } else if self.pages.is_open(at)
                || probe.as_ref().is_none_or(|it| card.summary.may_hold(it))
            {
                self.survey_page(at, filter, range.end, &mut survey)?;
                survey.pages_read += 1;
            }
        }
        Some(survey)
    }

    /// Takes the counts from the subject map, if that is small and no subject loses only some messages.
    fn survey_subjects(&self, filter: &Filter, range: &Range<u64>, survey: &mut Survey) {
        let most = (self.live.count(range.clone()) / 16).min(MAX_SUBJECTS as u64);
        if self.subjects.len() as u64 > most {
            return;
        }
        let (mut subjects, mut others, mut end) = (HashMap::default(), Vec::new(), 0);
        self.subjects.walk(&[], |subject, history| {
            if !filter.matches(subject) || history.first >= range.end {
                others.push(history.first..history.last + 1);
            } else {
                end = end.max(history.last + 1);
                subjects.insert(subject.into(), history.count);
            }
        });
        survey.end = end.min(range.end);
        if end <= range.end {
            others.sort_unstable_by_key(|other| other.start);
            (survey.subjects, survey.others) = (subjects, Some(others));
        }
    }

    fn survey_page(
        &self,
        at: usize,
        filter: Option<&Filter>,
        below: u64,
        survey: &mut Survey,
    ) -> Option<()> {
        let (page, card) = (self.peek_page(at).ok()?, &self.pages.cards[at]);
        let is_copied = self.upkeep.is_copying(&card.sequences);
        let is_full = u64::from(card.live) == card.sequences.end - card.sequences.start;
        // By where its name is: 0 for a subject not yet met, or else 1 more than the messages that it loses.
        let (mut tally, mut names) = (vec![0u32; page.names_len()], Vec::new());
        let (mut found, mut count, mut size, mut run) = (0, 0, 0, 0..0);
        for entry in page.entries(0..page.len()).filter(|it| is_full || self.live.contains(it.seq))
        {
            found += 1;
            let tally = tally.get_mut(usize::from(entry.name))?;
            if entry.seq >= below || *tally == 1 {
                continue;
            } else if *tally == 0 {
                *tally = 1;
                if filter.is_some_and(|filter| !filter.matches(page.subject(entry.name))) {
                    continue;
                }
                names.push(entry.name);
            }
            (*tally, count, size) = (*tally + 1, count + 1, size + u64::from(entry.size));
            if entry.seq != run.end {
                survey.doomed.push_run(run);
                run = entry.seq..entry.seq;
            }
            run.end += 1;
            survey.copied.extend(is_copied.then_some((entry.seq, entry.size.into())));
        }
        survey.doomed.push_run(run);
        survey.cards.extend((count > 0).then_some((at, count, size)));
        for name in names.into_iter().filter(|_| survey.others.is_none()) {
            let (subject, count) = (page.subject(name), u64::from(tally[usize::from(name)] - 1));
            match survey.subjects.get_mut(subject) {
                Some(sum) => *sum += count,
                None => drop(survey.subjects.insert(subject.into(), count)),
            }
        }
        (found == card.live).then_some(())
    }

    /// Returns how many messages went.
    fn cut(&mut self, survey: Survey) -> u64 {
        // In order, they share leaves of the map, and the hash's order shows nowhere.
        let mut subjects: Vec<_> = survey.subjects.into_iter().collect();
        subjects.sort_unstable();
        subjects.iter().for_each(|(subject, count)| self.subjects.remove_oldest(subject, *count));
        let before = self.live.len();
        self.live.subtract(&survey.doomed);
        for &(card, count, size) in &survey.cards {
            self.release_entries(card, count, size);
            self.bytes = self.bytes.saturating_sub(size);
            self.upkeep.churn += size;
        }
        if let Some(compacting) = &mut self.upkeep.compacting {
            survey.copied.into_iter().for_each(|(seq, size)| compacting.removed(seq, size));
        }
        if self.files.is_none() {
            survey.cards.iter().for_each(|&(card, ..)| self.tidy(card, false));
        }
        let count = before - self.live.len();
        self.checkpoints.replay_cost += count * CUT_COST + survey.pages_read * PAGE_COST;
        self.refresh_first_time();
        count
    }
}
