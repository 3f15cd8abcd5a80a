//! When each message that has a lifetime of its own expires.
//!
//! A deadline has a record of its own in the log. In memory, deadlines lie in order of sequence in
//! short runs, which are checkpointed whole, and a queue orders the runs by their earliest. Nobody
//! says when a message goes for another reason: its deadline stays until it is due or swept away.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gnatwire_store::{BadNote, Sequence, Time};

pub(super) const TAG: u8 = b'T';

const RUN: usize = if cfg!(test) { 8 } else { 128 };
/// The most messages with a lifetime in one stream. Each takes 16 bytes here, and 16 in the store's
/// copy of the checkpoint.
const MAX_DEADLINES: usize = if cfg!(test) { 512 } else { 1 << 24 };
const FULL_PACE: Duration = Duration::from_secs(5);
const NEVER: Time = Time(u64::MAX);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Deadline {
    pub due: Time,
    pub seq: Sequence,
}

impl Deadline {
    fn encode(self) -> [u8; 16] {
        (u128::from(self.due.0) << 64 | u128::from(self.seq.0)).to_le_bytes()
    }

    fn decode(bytes: [u8; 16]) -> Self {
        let both = u128::from_le_bytes(bytes);
        Self { due: Time((both >> 64) as u64), seq: Sequence(both as u64) }
    }
}

#[derive(Debug, Default)]
struct Run {
    deadlines: Vec<Deadline>,
    /// Its entry in the queue.
    earliest: Option<Deadline>,
    /// Whether the last checkpoint has a blob under its key.
    is_saved: bool,
    has_changed: bool,
}

impl Run {
    fn changed(&mut self, earliest: Option<Deadline>, queue: &mut BTreeSet<Deadline>) {
        self.has_changed = true;
        if earliest != self.earliest {
            std::mem::replace(&mut self.earliest, earliest).map(|old| queue.remove(&old));
            queue.extend(earliest);
        }
    }

    fn requeue(&mut self, queue: &mut BTreeSet<Deadline>) {
        self.changed(self.deadlines.iter().min().copied(), queue);
    }
}

#[derive(Debug, Default)]
pub(super) struct Deadlines {
    /// None is empty. A run's sequences are at least its key, and less than the next run's.
    runs: BTreeMap<Sequence, Run>,
    queue: BTreeSet<Deadline>,
    len: usize,
    /// How many the last sweep left.
    kept: usize,
    /// When that was.
    swept_at: Time,
    /// The keys in the last checkpoint whose runs have gone.
    dropped: Vec<Sequence>,
}

impl Deadlines {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn is_full(&self) -> bool {
        self.len >= MAX_DEADLINES
    }

    /// The next that is due. Its message may have gone.
    pub(super) fn first(&self) -> Option<Deadline> {
        self.queue.first().copied().filter(|first| first.due != NEVER)
    }

    /// Whether the message at `seq` never expires.
    pub(super) fn is_exempt(&self, seq: Sequence) -> bool {
        self.runs.range(..=seq).next_back().is_some_and(|(_, Run { deadlines, .. })| {
            let at = deadlines.partition_point(|deadline| deadline.seq < seq);
            deadlines.get(at) == Some(&Deadline { due: NEVER, seq })
        })
    }

    /// Adds the newest message's deadline, and writes its record to `note`.
    pub(super) fn insert(&mut self, seq: Sequence, due: Option<Time>, note: &mut Vec<u8>) {
        let deadline = Deadline { due: due.map_or(NEVER, |due| due.min(Time(NEVER.0 - 1))), seq };
        note.push(TAG);
        note.extend_from_slice(&deadline.encode());
        self.add(deadline);
    }

    pub(super) fn replay(&mut self, record: &[u8]) -> Result<(), BadNote> {
        let deadline = Deadline::decode(record.try_into().map_err(|_| malformed())?);
        let newest = self.runs.values().next_back().and_then(|run| run.deadlines.last());
        if newest.is_some_and(|newest| newest.seq >= deadline.seq) {
            return Err(BadNote::new("the deadlines of messages are out of order"));
        }
        self.add(deadline);
        Ok(())
    }

    fn add(&mut self, deadline: Deadline) {
        let open = self.runs.last_key_value().filter(|(_, run)| run.deadlines.len() < RUN);
        let key = open.map_or(deadline.seq, |(&key, _)| key);
        let run = self.runs.entry(key).or_default();
        run.deadlines.push(deadline);
        run.changed(Some(run.earliest.map_or(deadline, |old| old.min(deadline))), &mut self.queue);
        self.len += 1;
    }

    pub(super) fn remove_first(&mut self) {
        let Some(first) = self.queue.pop_first() else { return };
        let Some((&key, run)) = self.runs.range_mut(..=first.seq).next_back() else { return };
        run.deadlines.retain(|&deadline| deadline != first);
        run.requeue(&mut self.queue);
        self.len -= 1;
        if run.deadlines.is_empty() {
            self.dropped.extend(run.is_saved.then_some(key));
            self.runs.remove(&key);
        } else if run.deadlines.capacity() > 4 * run.deadlines.len() {
            run.deadlines.shrink_to_fit();
        }
    }

    /// Whether there are twice as many as can have been needed, in a stream of so many `messages`.
    /// Sweeping only then costs a constant time for each. A full table is also swept now and then.
    #[inline]
    pub(super) fn wants_sweep(&self, messages: u64, now: Time) -> bool {
        self.len as u64 > 2 * messages.min(self.kept as u64) + RUN as u64
            || (self.is_full() && now >= self.swept_at + FULL_PACE)
    }

    /// Forgets the deadlines of messages that have gone, and joins the runs that are left short.
    pub(super) fn sweep(&mut self, now: Time, is_stored: impl Fn(Sequence) -> bool) {
        self.len = 0;
        for (key, mut run) in std::mem::take(&mut self.runs) {
            let before = run.deadlines.len();
            run.deadlines.retain(|deadline| is_stored(deadline.seq));
            let left = run.deadlines.len();
            self.len += left;
            let previous = self.runs.values_mut().next_back();
            if let Some(previous) = previous.filter(|p| left > 0 && p.deadlines.len() + left <= RUN)
            {
                previous.deadlines.append(&mut run.deadlines);
                run.requeue(&mut self.queue);
                previous.requeue(&mut self.queue);
            } else if left < before {
                run.deadlines.shrink_to_fit();
                run.requeue(&mut self.queue);
            }
            if run.deadlines.is_empty() {
                self.dropped.extend(run.is_saved.then_some(key));
            } else {
                self.runs.insert(key, run);
            }
        }
        (self.kept, self.swept_at) = (self.len, now);
    }

    /// Takes a checkpoint's blob. `key` is without the tag.
    pub(super) fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        let key = Sequence(u64::from_be_bytes(key.try_into().map_err(|_| malformed())?));
        let (records @ [_, ..], []) = blob.as_chunks() else { return Err(malformed()) };
        let deadlines = records.iter().copied().map(Deadline::decode).collect();
        let mut run = Run { deadlines, is_saved: true, ..Run::default() };
        run.requeue(&mut self.queue);
        run.has_changed = false;
        self.len += records.len();
        self.runs.insert(key, run);
        Ok(())
    }

    /// Gives `note` a record for each deadline.
    pub(super) fn export(&self, note: &mut dyn FnMut(&[u8])) {
        for deadline in self.runs.values().flat_map(|run| &run.deadlines) {
            note(&[&[TAG][..], &deadline.encode()].concat());
        }
    }

    /// Adds the blobs that have changed since the last call.
    pub(super) fn checkpoint(&mut self, changed: &mut Vec<(Vec<u8>, Option<Vec<u8>>)>) {
        let name = |key: Sequence| [&[TAG][..], &key.0.to_be_bytes()].concat();
        changed.extend(std::mem::take(&mut self.dropped).into_iter().map(|key| (name(key), None)));
        for (&key, run) in self.runs.iter_mut().filter(|(_, run)| run.has_changed) {
            (run.is_saved, run.has_changed) = (true, false);
            let blob = run.deadlines.iter().flat_map(|deadline| deadline.encode()).collect();
            changed.push((name(key), Some(blob)));
        }
    }
}

fn malformed() -> BadNote {
    BadNote::new("a message's deadline has a record of the wrong length")
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]
    use super::*;

    #[test]
    fn deadlines_come_in_order_and_take_little_room_whatever_restarts_come_between() {
        let mut rng = fastrand::Rng::with_seed(8505);
        let (mut deadlines, mut stored) = (Deadlines::default(), BTreeMap::new());
        let (mut blobs, mut notes) = (BTreeMap::new(), Vec::<Vec<u8>>::new());
        for now in 1..20_000 {
            let due = (rng.u32(..9) > 0).then(|| Time(now + rng.u64(1..300)));
            deadlines.insert(Sequence(now), due, notes.push_mut(Vec::new()));
            stored.insert(Sequence(now), due);
            if stored.len() > 60 {
                stored.remove(&rng.choice(stored.keys().copied()).unwrap());
            }
            if deadlines.wants_sweep(stored.len() as u64, Time(now)) {
                deadlines.sweep(Time(now), |seq| stored.contains_key(&seq));
            }
            assert!(
                deadlines.len() <= 2 * 60 + RUN && deadlines.queue.len() == deadlines.runs.len()
            );

            let timed = stored.iter().filter_map(|(&seq, &due)| Some(Deadline { due: due?, seq }));
            let expected: BTreeSet<_> = timed.filter(|deadline| deadline.due.0 <= now).collect();
            let mut expired = Vec::new();
            while let Some(first) = deadlines.first().filter(|first| first.due.0 <= now) {
                expired.extend(stored.remove(&first.seq).map(|_| first));
                deadlines.remove_first();
            }
            assert_eq!(expired, Vec::from_iter(expected));
            let (&seq, due) = rng.choice(&stored).unwrap();
            assert_eq!(deadlines.is_exempt(seq), due.is_none());

            if rng.u32(..40) == 0 {
                let mut changed = Vec::new();
                deadlines.checkpoint(&mut changed);
                blobs.extend(changed);
                blobs.retain(|_, blob| blob.is_some());
                assert_eq!(blobs.len(), deadlines.runs.len());
                notes.clear();
            } else if rng.u32(..60) == 0 {
                deadlines = Deadlines::default();
                for (key, blob) in &blobs {
                    deadlines.restore(&key[1..], blob.as_ref().unwrap()).unwrap();
                }
                notes.iter().for_each(|note| deadlines.replay(&note[1..]).unwrap());
            }
        }
    }
}
