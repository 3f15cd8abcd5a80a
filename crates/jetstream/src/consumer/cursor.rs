//! Where a consumer stands in its stream, and how many messages are still ahead of it.
//!
//! The count is asked of the store once, and then follows each message that is stored, removed or
//! delivered. Only a removal in bulk makes it ask again.

use std::collections::VecDeque;

use gnatwire_jetstream_api::{DeliverPolicy, StreamConfig};
use gnatwire_store::{BadNote, Sequence, Store, StoreError};

use super::clock;
use super::codec::{Reader, put, put_near};
use super::settings::Settings;

#[derive(Debug, Default)]
pub(super) struct Cursor {
    /// Nothing below this is delivered for the first time any more.
    next: Sequence,
    /// The only messages below `tail` to deliver, in order: for `last_per_subject` at most one for
    /// each subject of the stream, and after a crash those that may not have been sent.
    lasts: VecDeque<Sequence>,
    tail: Sequence,
    /// How many messages are ahead, if that is known. Not logged.
    ahead: Option<u64>,
    /// No message is ahead from `tail` up to this, so searches may begin here. Not logged.
    clear_below: Sequence,
}

impl Cursor {
    /// The place where the deliver policy starts a new consumer.
    pub(super) fn start(
        settings: &Settings,
        stream: &StreamConfig,
        store: &mut Store,
    ) -> Result<Self, StoreError> {
        let (config, filters, state) = (&settings.config, &settings.filters[..], store.state());
        let mut cursor = Self::default();
        let start = match config.deliver_policy {
            DeliverPolicy::New => Some(state.last.next()),
            DeliverPolicy::Last if filters.is_empty() => Some(state.last),
            DeliverPolicy::Last => store.previous_matching(filters, state.last)?,
            DeliverPolicy::ByStartSequence => config.opt_start_seq.map(Sequence),
            DeliverPolicy::ByStartTime => {
                let time = config.opt_start_time.map(clock::time).unwrap_or_default();
                let from = store.first_at_or_after(time)?;
                store.next_matching(filters, from)?.or(Some(from))
            }
            DeliverPolicy::LastPerSubject if stream.max_msgs_per_subject == Some(1) => None,
            DeliverPolicy::LastPerSubject => {
                let mut lasts = Vec::new();
                store.subjects(filters, &mut |_, _, last| lasts.push(last))?;
                lasts.sort_unstable();
                (cursor.lasts, cursor.tail) = (lasts.into(), state.last.next());
                cursor.lasts.front().copied().or(Some(state.last))
            }
            // `All`.
            _ => None,
        };
        cursor.next = start.unwrap_or_default().max(state.first).max(Sequence(1));
        Ok(cursor)
    }

    /// A cursor whose next message is the first match from `next` on.
    pub(super) fn at(next: Sequence) -> Self {
        Self { next, ..Self::default() }
    }

    pub(super) fn next(&self) -> Sequence {
        self.next
    }

    /// Whether a message that matches the filters has yet to be delivered.
    pub(super) fn is_ahead(&self, seq: Sequence) -> bool {
        seq >= self.next && (seq >= self.tail || self.lasts.binary_search(&seq).is_ok())
    }

    /// No message below this is ahead. `None` if none is.
    pub(super) fn lowest_ahead(&self) -> Option<Sequence> {
        let lowest = self.lasts.front().copied().unwrap_or(self.search_from());
        (self.ahead != Some(0)).then_some(lowest)
    }

    fn search_from(&self) -> Sequence {
        self.next.max(self.tail).max(self.clear_below)
    }

    /// The number of messages ahead.
    #[inline]
    pub(super) fn count(
        &mut self,
        settings: &Settings,
        store: &mut Store,
    ) -> Result<u64, StoreError> {
        match self.ahead {
            Some(count) => Ok(count),
            None => self.recount(settings, store),
        }
    }

    fn recount(&mut self, settings: &Settings, store: &mut Store) -> Result<u64, StoreError> {
        let mut count = store.count_matching(&settings.filters, self.search_from())?;
        if count == 0 {
            self.clear_below = store.state().last.next();
        }
        count += self.lasts.iter().filter(|&&seq| store.contains(seq)).count() as u64;
        Ok(*self.ahead.insert(count))
    }

    /// The next message to deliver for the first time.
    #[inline]
    pub(super) fn peek(
        &mut self,
        settings: &Settings,
        store: &mut Store,
    ) -> Result<Option<Sequence>, StoreError> {
        if self.count(settings, store)? == 0 {
            return Ok(None);
        }
        // A message that is gone stays gone, so this needs no record.
        while self.lasts.pop_front_if(|seq| !store.contains(*seq)).is_some() {}
        if let Some(&seq) = self.lasts.front() {
            return Ok(Some(seq));
        }
        let found = store.next_matching(&settings.filters, self.search_from())?;
        self.clear_below = found.unwrap_or(self.clear_below);
        // There is no place past the largest sequence to move to.
        Ok(found.filter(|&seq| seq.next() > seq))
    }

    /// Moves past a message that has been delivered.
    #[inline]
    pub(super) fn pass(&mut self, seq: Sequence) {
        self.ahead = self.ahead.map(|count| count.saturating_sub(1));
        self.skip_to(seq.next());
    }

    /// Goes back to a message that it has passed, and to none between that and where it stood.
    pub(super) fn take_back(&mut self, seq: Sequence) {
        if seq < self.next {
            self.lasts.push_front(seq);
            (self.tail, self.next, self.ahead) = (self.tail.max(self.next), seq, None);
        }
    }

    /// Moves over sequences that hold no message for this consumer.
    #[inline]
    pub(super) fn skip_to(&mut self, next: Sequence) {
        self.next = self.next.max(next);
        if self.lasts.capacity() > 0 {
            while self.lasts.pop_front_if(|seq| *seq < next).is_some() {}
            if self.lasts.is_empty() {
                self.lasts = VecDeque::new();
            }
        }
    }

    /// A message that matches the filters has been stored.
    #[inline]
    pub(super) fn stored(&mut self, seq: Sequence) {
        if let Some(count) = &mut self.ahead
            && seq >= self.next
        {
            if *count == 0 {
                self.clear_below = seq;
            }
            *count += 1;
        }
    }

    /// A message that matches the filters has been removed.
    pub(super) fn removed(&mut self, seq: Sequence) {
        if self.is_ahead(seq) {
            self.ahead = self.ahead.map(|count| count.saturating_sub(1));
        }
    }

    /// Messages have been removed, and it is not known which.
    pub(super) fn thinned(&mut self) {
        self.ahead = self.ahead.filter(|&count| count == 0);
    }

    /// Takes up the filters of `settings`, from where it stands.
    pub(super) fn refilter(
        &mut self,
        settings: &Settings,
        store: &mut Store,
    ) -> Result<(), StoreError> {
        let mut lasts = VecDeque::new();
        for &seq in &self.lasts {
            if store.meta(seq)?.is_some_and(|meta| settings.matches(meta.subject)) {
                lasts.push_back(seq);
            }
        }
        *self = Self { next: self.next, tail: self.tail, lasts, ..Self::default() };
        Ok(())
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        for number in [self.next.0, self.tail.0, self.lasts.len() as u64] {
            put(out, number);
        }
        let mut base = 0;
        self.lasts.iter().for_each(|seq| put_near(out, &mut base, seq.0));
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, BadNote> {
        let (next, tail) = (Sequence(reader.number()?), Sequence(reader.number()?));
        let mut base = 0;
        let lasts = (0..reader.number()?).map(|_| reader.near(&mut base).map(Sequence));
        let lasts: VecDeque<_> = lasts.collect::<Result<_, _>>()?;
        if !lasts.iter().is_sorted_by(|a, b| a < b)
            || lasts.iter().any(|seq| !(next..tail).contains(seq))
        {
            return Err(BadNote::new("a consumer's last messages per subject are out of order"));
        }
        Ok(Self { next, tail, lasts, ..Self::default() })
    }
}
