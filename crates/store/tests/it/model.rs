//! What a store should answer, worked out in the plainest way.

use std::collections::BTreeMap;

use fastrand::Rng;
use gnatwire_store::{BadNote, Replay, Sequence, Store, Time};
use gnatwire_subject::Filter;

use crate::rig::filter;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Message {
    pub(crate) time: Time,
    pub(crate) subject: String,
    pub(crate) headers: Vec<u8>,
    pub(crate) payload: Vec<u8>,
}

/// A layer above the store. A note adds to a counter, so one that is replayed twice or never shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Counters(pub(crate) BTreeMap<u8, u8>);

impl Replay for Counters {
    fn restore(&mut self, key: &[u8], blob: &[u8]) -> Result<(), BadNote> {
        assert!(self.0.keys().all(|&earlier| earlier < key[0]), "blobs come in order");
        self.0.insert(key[0], blob[0]);
        Ok(())
    }

    fn note(&mut self, note: &[u8]) -> Result<(), BadNote> {
        match *note {
            [key] => self.0.retain(|&other, _| other != key),
            [key, more] => {
                let count = self.0.entry(key).or_default();
                *count = count.wrapping_add(more);
            }
            _ => return Err(BadNote::new("not a counter")),
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Model {
    pub(crate) messages: BTreeMap<u64, Message>,
    pub(crate) last: u64,
    pub(crate) last_time: Time,
    pub(crate) counters: Counters,
}

pub(crate) fn random_subject(rng: &mut Rng) -> String {
    match rng.u8(..10) {
        0..4 => "a.hot".into(),
        4..8 => format!("{}.{}", rng.choice(["a", "b"]).unwrap(), rng.u8(..3)),
        _ => format!("k.{}.x", rng.u8(..40)),
    }
}

pub(crate) fn random_filter(rng: &mut Rng) -> Filter {
    match rng.bool() {
        true => filter(&random_subject(rng)),
        false => {
            filter(rng.choice(["a.*", "*.1", "k.>", "*.*.x", "*.7.*", ">", "none.>"]).unwrap())
        }
    }
}

pub(crate) fn read(store: &mut Store, seq: u64) -> Option<Message> {
    let message = store.load(Sequence(seq)).unwrap()?;
    assert_eq!(message.seq.0, seq);
    Some(Message {
        time: message.time,
        subject: String::from_utf8(message.subject.to_vec()).unwrap(),
        headers: message.headers.to_vec(),
        payload: message.payload.to_vec(),
    })
}

/// Every message that the store will serve.
pub(crate) fn contents(store: &mut Store) -> BTreeMap<u64, Message> {
    let (mut all, mut from) = (BTreeMap::new(), Sequence(0));
    while let Some(seq) = store.next_matching(&[], from).unwrap() {
        all.extend(read(store, seq.0).map(|message| (seq.0, message)));
        from = seq.next();
    }
    all
}

pub(crate) fn size(store: &Store, message: &Message) -> u64 {
    store.size_of(message.subject.as_bytes(), &message.headers, &message.payload)
}

impl Model {
    pub(crate) fn matching(&self, filters: &[Filter]) -> Vec<u64> {
        let wanted =
            |it: &Message| filters.is_empty() || filters.iter().any(|f| f.matches(&it.subject));
        self.messages.iter().filter(|(_, it)| wanted(it)).map(|(seq, _)| *seq).collect()
    }

    fn subjects(&self, filters: &[Filter]) -> Vec<(Vec<u8>, u64, Sequence)> {
        let mut subjects = BTreeMap::<&str, (u64, u64)>::new();
        for seq in self.matching(filters) {
            let entry = subjects.entry(&self.messages[&seq].subject).or_default();
            *entry = (entry.0 + 1, seq);
        }
        subjects.into_iter().map(|(it, (count, last))| (it.into(), count, Sequence(last))).collect()
    }

    pub(crate) fn check_state(&self, store: &Store) {
        let (state, first) = (store.state(), self.messages.first_key_value());
        let when_empty = if self.last == 0 { 0 } else { self.last + 1 };
        assert_eq!(state.messages, self.messages.len() as u64);
        assert_eq!(state.bytes, self.messages.values().map(|it| size(store, it)).sum::<u64>());
        assert_eq!(
            (state.first.0, state.last.0),
            (first.map_or(when_empty, |it| *it.0), self.last)
        );
        assert_eq!(state.first_time, first.map_or(Time(0), |it| it.1.time));
        assert_eq!(state.subjects, self.subjects(&[]).len() as u64);

        let gaps: Vec<_> = store.deleted().map(|gap| (gap.start().0, gap.end().0)).collect();
        let kept: Vec<_> = self.messages.keys().copied().chain([self.last + 1]).collect();
        let expected =
            kept.windows(2).map(|it| (it[0] + 1, it[1] - 1)).filter(|gap| gap.0 <= gap.1);
        assert_eq!(gaps, expected.collect::<Vec<_>>());
        assert_eq!(state.deleted, gaps.iter().map(|gap| gap.1 - gap.0 + 1).sum::<u64>());
    }

    /// Asks one question of each kind.
    pub(crate) fn check_queries(&self, store: &mut Store, rng: &mut Rng) {
        let filters: Vec<_> = (0..rng.usize(..3)).map(|_| random_filter(rng)).collect();
        let from = match rng.choice(self.messages.keys()).filter(|_| rng.bool()) {
            Some(seq) => *seq,
            None => rng.u64(..self.last + 3),
        };
        let (at, matching) = (Sequence(from), self.matching(&filters));
        let next = matching.iter().find(|&&seq| seq >= from).map(|&seq| Sequence(seq));
        let previous = matching.iter().rfind(|&&seq| seq <= from).map(|&seq| Sequence(seq));
        let count = matching.iter().filter(|&&seq| seq >= from).count() as u64;
        assert_eq!(store.next_matching(&filters, at).unwrap(), next, "{filters:?} {from}");
        assert_eq!(store.previous_matching(&filters, at).unwrap(), previous, "{filters:?} {from}");
        assert_eq!(store.count_matching(&filters, at).unwrap(), count, "{filters:?} {from}");

        let mut subjects = Vec::new();
        store
            .subjects(&filters, &mut |it, count, last| subjects.push((it.to_vec(), count, last)))
            .unwrap();
        assert_eq!(subjects, self.subjects(&filters));

        let subject = random_subject(rng);
        let all = self.matching(&[filter(&subject)]);
        let state =
            store.subject(subject.as_bytes()).unwrap().map(|it| (it.count, it.first.0, it.last.0));
        assert_eq!(state, all.last().map(|&last| (all.len() as u64, all[0], last)));

        let time = Time(rng.u64(..self.last_time.0 + 3));
        let first = self.messages.iter().find(|(_, it)| it.time >= time).map(|it| *it.0);
        assert_eq!(store.first_at_or_after(time).unwrap().0, first.unwrap_or(self.last + 1));

        let expected = self.messages.get(&from);
        assert_eq!(store.contains(at), expected.is_some());
        assert_eq!(read(store, from).as_ref(), expected);
        let expected = expected.map(|it| (it.subject.as_bytes(), it.time, size(store, it)));
        assert_eq!(store.meta(at).unwrap().map(|it| (it.subject, it.time, it.size)), expected);
    }

    pub(crate) fn check_everything(&self, store: &mut Store, rng: &mut Rng) {
        self.check_state(store);
        assert_eq!(contents(store), self.messages);
        (0..3).for_each(|_| self.check_queries(store, rng));
    }
}
