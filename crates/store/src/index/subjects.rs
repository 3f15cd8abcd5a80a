//! For each subject, how many messages it has and where they are.

use std::borrow::Cow;

use gnatwire_subject::{Filter, SubjectMap};
use smallvec::SmallVec;

use super::slab::Slab;
use crate::format::fields::{Fields, put_counted, put_number, put_numbers};

/// In the map, this bit marks a key of the slab. Without it, the value is the sequence of the
/// subject's one message, and then 16 bits for its size.
const SEVERAL: u64 = 1 << 63;
/// A key-value history is at most 64, and is one longer between a put and its removal.
const MAX_LISTED: u64 = 65;
/// Changed subjects up to this many bytes are copied for a checkpoint. Sharing the map would have the next
/// writes copy far more of it.
const MAX_COPIED: usize = 16 << 10;

/// The messages of one subject.
#[derive(Debug, Clone, Default)]
pub(crate) struct History {
    pub(crate) count: u64,
    /// If not `listed`, these two may have been removed: the messages then lie between them.
    pub(crate) first: u64,
    pub(crate) last: u64,
    /// If `listed`, the step from each message to the next, as LEB128.
    steps: SmallVec<[u8; 16]>,
    listed: bool,
    /// The size of the last message, or 0 if that is unknown or too large.
    last_size: u16,
    /// The checkpoint period in which its name last went into `Changes`.
    noted: u32,
}

impl History {
    fn single(seq: u64, last_size: u16) -> Self {
        let steps = SmallVec::new();
        Self { count: 1, first: seq, last: seq, steps, listed: true, last_size, noted: 0 }
    }

    fn unpack(value: u64) -> Self {
        Self::single(value >> 16, value as u16)
    }

    /// Its value for the map, if it needs no place in the slab.
    fn pack(&self) -> Option<u64> {
        let fits = self.listed && self.count == 1 && self.first < SEVERAL >> 16;
        fits.then(|| self.first << 16 | u64::from(self.last_size))
    }

    /// The sequence and size of its message, if it has just one and knows.
    pub(crate) fn sole(&self) -> Option<(u64, u16)> {
        (self.count == 1 && self.listed && self.last_size > 0)
            .then_some((self.first, self.last_size))
    }

    /// All its sequences, in order, if they are few enough to be kept.
    pub(crate) fn list(&self) -> Option<impl Iterator<Item = u64>> {
        let mut steps = Fields(&self.steps);
        let next = move |seq: &u64| seq.checked_add(steps.number()?);
        self.listed.then(|| std::iter::successors(Some(self.first), next))
    }

    /// Whether its steps lead from its first message to its last, one for each.
    fn is_sound(&self) -> bool {
        let mut steps = Fields(&self.steps);
        let step = |seq: u64, _| seq.checked_add(steps.number().filter(|&step| step > 0)?);
        !self.listed
            || ((1..self.count).try_fold(self.first, step) == Some(self.last) && steps.0.is_empty())
    }

    #[inline]
    fn push(&mut self, seq: u64) {
        if self.listed && self.count < MAX_LISTED {
            put_number(&mut self.steps, seq - self.last);
        } else if self.listed {
            (self.listed, self.steps) = (false, SmallVec::new());
        }
        self.count += 1;
        self.last = seq;
    }

    /// `seq` is one of at least two.
    #[inline]
    fn remove(&mut self, seq: u64) {
        if seq == self.last {
            self.last_size = 0;
        }
        if !self.listed {
            self.count -= 1;
        } else if seq == self.first {
            let mut steps = Fields(&self.steps);
            self.first += steps.number().unwrap_or(0);
            let used = self.steps.len() - steps.0.len();
            self.steps.drain(..used);
            self.count -= 1;
        } else {
            let mut rest = Self { noted: self.noted, ..Self::single(self.first, self.last_size) };
            let others = self.list().into_iter().flatten().skip(1);
            others.filter(|&other| other != seq).for_each(|other| rest.push(other));
            *self = rest;
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_numbers(out, &[self.first, self.last_size.into()]);
        if self.count > 1 || !self.listed {
            put_numbers(out, &[self.count, self.last - self.first]);
            put_counted(out, &self.steps);
        }
    }
}

/// The names of the subjects that changed since the last checkpoint.
#[derive(Debug, Default)]
struct Changes {
    /// `None` once there are so many that writing every subject is cheaper.
    names: Option<Vec<u8>>,
    count: usize,
    latest: usize,
    period: u32,
}

impl Changes {
    fn note(&mut self, subject: &[u8], subjects: usize) {
        let Some(names) = &mut self.names else { return };
        if self.count > subjects / 8 + 16 {
            self.names = None;
        } else if Fields(&names[self.latest..]).counted() != Some(subject) {
            (self.latest, self.count) = (names.len(), self.count + 1);
            put_counted(names, subject);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Subjects {
    map: SubjectMap<u64>,
    several: Slab<History>,
    changes: Changes,
    /// Whether the last message was the first of its subject. The next is then likely to be too.
    is_growing: bool,
}

fn slab_key(value: u64) -> Option<usize> {
    (value & SEVERAL != 0).then_some((value & !SEVERAL) as usize)
}

impl Subjects {
    pub(crate) fn len(&self) -> usize {
        self.map.len()
    }

    /// False if every subject has a single message, and so knows its first and last.
    pub(crate) fn may_have_stale_ends(&self) -> bool {
        !self.several.is_empty()
    }

    fn history(&self, value: u64) -> Cow<'_, History> {
        match slab_key(value) {
            Some(key) => Cow::Borrowed(&self.several[key]),
            None => Cow::Owned(History::unpack(value)),
        }
    }

    pub(crate) fn get(&self, subject: &[u8]) -> Option<Cow<'_, History>> {
        self.map.get(subject).map(|&value| self.history(value))
    }

    pub(crate) fn walk(&self, filters: &[Filter], mut visit: impl FnMut(&[u8], &History)) {
        self.map.walk(filters, |subject, &value| visit(subject, &self.history(value)));
    }

    /// Returns the sequence and size of the subject's message, if it had just one and knew.
    #[inline]
    pub(crate) fn add(&mut self, subject: &[u8], seq: u64, size: u64) -> Option<(u64, u16)> {
        let (subjects, size) = (self.map.len(), u16::try_from(size).unwrap_or(0));
        // A right guess takes one search of the map, and a wrong one two.
        let mut displaced = None;
        if self.is_growing
            && let Some(packed) = History::single(seq, size).pack()
        {
            displaced = self.map.insert(subject, packed);
            if displaced.is_none() {
                self.changes.note(subject, subjects);
                return None;
            }
        }
        let found = self.map.get_mut(subject);
        self.is_growing = found.is_none();
        let Some(value) = found else {
            self.set(subject, History::single(seq, size));
            self.changes.note(subject, subjects);
            return None;
        };
        *value = displaced.unwrap_or(*value);
        let key = slab_key(*value).unwrap_or_else(|| self.several.insert(History::unpack(*value)));
        *value = SEVERAL | key as u64;
        let history = &mut self.several[key];
        let sole = history.sole();
        history.push(seq);
        history.last_size = size;
        if std::mem::replace(&mut history.noted, self.changes.period) != self.changes.period {
            self.changes.note(subject, subjects);
        }
        sole
    }

    fn set(&mut self, subject: &[u8], history: History) {
        let value = history.pack().unwrap_or_else(|| SEVERAL | self.several.insert(history) as u64);
        if let Some(key) = self.map.insert(subject, value).and_then(slab_key) {
            self.several.remove(key);
        }
    }

    /// Returns whether that was the subject's last message.
    #[inline]
    pub(crate) fn remove(&mut self, subject: &[u8], seq: u64) -> bool {
        self.shrink(subject, 1, |history| history.remove(seq))
    }

    pub(crate) fn remove_oldest(&mut self, subject: &[u8], count: u64) {
        self.shrink(subject, count, |history| match history.listed {
            true => (0..count).for_each(|_| history.remove(history.first)),
            false => history.count -= count,
        });
    }

    /// Has `remove` take `count` messages out, unless those are all. Returns whether they were.
    #[inline]
    fn shrink(&mut self, subject: &[u8], count: u64, remove: impl FnOnce(&mut History)) -> bool {
        let subjects = self.map.len();
        let Some(value) = self.map.get_mut(subject) else { return false };
        let Some(key) = slab_key(*value).filter(|&key| self.several[key].count > count) else {
            self.changes.note(subject, subjects);
            self.forget(subject);
            return true;
        };
        let history = &mut self.several[key];
        remove(history);
        if std::mem::replace(&mut history.noted, self.changes.period) != self.changes.period {
            self.changes.note(subject, subjects);
        }
        if let Some(packed) = history.pack() {
            *value = packed;
            self.several.remove(key);
        }
        false
    }

    fn forget(&mut self, subject: &[u8]) {
        if let Some(key) = self.map.remove(subject).and_then(slab_key) {
            self.several.remove(key);
        }
    }

    /// Records the true first and last of a subject whose messages are not listed.
    pub(crate) fn narrow(&mut self, subject: &[u8], first: u64, last: u64) {
        if let Some(key) = self.map.get(subject).copied().and_then(slab_key) {
            (self.several[key].first, self.several[key].last) = (first, last);
        }
    }

    /// All the subjects as they are now, or if it is allowed and shorter, those that changed since last
    /// time. Unless those are few, nothing is copied yet.
    pub(crate) fn snapshot(&mut self, whole: bool) -> Snapshot {
        let period = self.changes.period.wrapping_add(1).max(1);
        let fresh = Changes { names: Some(Vec::new()), period, ..Changes::default() };
        let changed = std::mem::replace(&mut self.changes, fresh).names.filter(|_| !whole);
        let mut subjects = Self::default();
        match changed.as_deref().filter(|names| names.len() <= MAX_COPIED).map(Fields) {
            Some(mut names) => {
                while let Some(subject) = names.counted() {
                    self.get(subject)
                        .into_iter()
                        .for_each(|it| subjects.set(subject, it.into_owned()));
                }
            }
            None => (subjects.map, subjects.several) = (self.map.clone(), self.several.share()),
        }
        Snapshot { subjects, changed }
    }

    /// Whether the next [`snapshot`](Self::snapshot) will have them all in any case.
    pub(crate) fn all_changed(&self) -> bool {
        self.changes.names.is_none()
    }

    /// Applies what [`Snapshot::encode`] wrote.
    pub(crate) fn decode(&mut self, fields: &mut Fields<'_>) -> Option<()> {
        if fields.u8()? == 1 {
            *self = Self::default();
        }
        self.changes = Changes { names: Some(Vec::new()), period: 1, ..Changes::default() };
        let mut subject = Vec::new();
        while let form @ 1.. = fields.u8()? {
            subject.truncate(fields.number()? as usize);
            subject.extend_from_slice(fields.counted()?);
            if form == 1 {
                self.forget(&subject);
                continue;
            }
            let mut history = History::single(fields.number()?, fields.number()?.try_into().ok()?);
            if form == 3 {
                history.count = fields.number().filter(|&count| count > 0)?;
                history.last = history.first.checked_add(fields.number()?)?;
                history.steps = SmallVec::from_slice(fields.counted()?);
                history.listed = !history.steps.is_empty();
            }
            self.set(&subject, Some(history).filter(History::is_sound)?);
        }
        Some(())
    }
}

/// The subjects of one checkpoint, to be encoded on any thread.
pub(crate) struct Snapshot {
    subjects: Subjects,
    changed: Option<Vec<u8>>,
}

impl Snapshot {
    /// At least as many as it has.
    pub(crate) fn len(&self) -> usize {
        self.subjects.len()
    }

    pub(crate) fn encode(self, out: &mut Vec<u8>) {
        let Self { subjects, changed } = self;
        out.push(u8::from(changed.is_none()));
        let mut previous = Vec::new();
        let mut put = |subject: &[u8], history: Option<&History>| {
            let shared = previous.iter().zip(subject).take_while(|(a, b)| a == b).count();
            let form = history.map_or(1, |it| if it.count == 1 && it.listed { 2 } else { 3 });
            put_numbers(out, &[form, shared as u64]);
            put_counted(out, &subject[shared..]);
            if let Some(history) = history {
                history.encode(out);
            }
            subject.clone_into(&mut previous);
        };
        if let Some(names) = changed {
            let mut names = Fields(&names);
            let mut names: Vec<_> = std::iter::from_fn(|| names.counted()).collect();
            // In order, they share prefixes here and leaves of the map when they are read back.
            names.sort_unstable();
            names.dedup();
            for subject in names {
                put(subject, subjects.get(subject).as_deref());
            }
        } else {
            subjects.walk(&[], |subject, history| put(subject, Some(history)));
        }
        out.push(0);
    }
}
