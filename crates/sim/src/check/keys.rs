//! Whether the history of one key is linearizable.
//!
//! Every write has a value of its own, a delete marker too. So a write that got no answer is known
//! to have happened if anybody has read its value, and otherwise it matters only if a refusal has
//! told of its revision. That spares the search from trying each such write both ways.

use std::collections::{BTreeMap, BTreeSet};

use porcupine_rs::{Model, Operation, check_operations};

use crate::script::Verdict;

/// A key's latest entry. The default is a key that has never been written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub revision: u64,
    pub value: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Act {
    Read(Entry),
    /// With `expected`, only if the key is at that revision.
    Write {
        entry: Entry,
        expected: Option<u64>,
    },
    /// A write was refused, because the key is at the revision `current`.
    Conflict {
        expected: u64,
        current: u64,
    },
    /// A write that may happen at any later time, or never.
    Unanswered {
        value: u64,
        expected: Option<u64>,
    },
}

/// An act between two moments.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Call {
    pub began: u64,
    pub ended: u64,
    pub act: Act,
}

#[derive(Debug, Clone)]
struct Key;

impl Model for Key {
    type State = Entry;
    type Op = Act;
    type Metadata = ();

    fn init() -> Entry {
        Entry::default()
    }

    fn step(state: &Entry, act: &Act) -> (bool, Entry) {
        match *act {
            Act::Read(entry) => (entry == *state, *state),
            Act::Write { entry, expected } => {
                let is_expected = expected.is_none_or(|revision| revision == state.revision);
                (is_expected && entry.revision > state.revision, entry)
            }
            Act::Conflict { expected, current } => {
                (current == state.revision && current != expected, *state)
            }
            Act::Unanswered { .. } => (true, *state),
        }
    }
}

pub(crate) fn check(history: &[Call]) -> Verdict {
    let operations = resolve(history).into_iter().map(|call| Operation::<Key> {
        client_id: None,
        call_time: call.began as i64,
        return_time: call.ended.min(i64::MAX as u64) as i64,
        op: call.act,
        metadata: None,
    });
    match check_operations(&operations.collect::<Vec<_>>()) {
        true => Ok(()),
        false => Err(format!("not linearizable{}", stale_read(history).unwrap_or_default())),
    }
}

/// Replaces the unanswered writes with those that are known to have happened.
fn resolve(history: &[Call]) -> Vec<Call> {
    let (mut read, mut known, mut told) = (BTreeMap::new(), BTreeSet::from([0]), BTreeSet::new());
    for call in history {
        match call.act {
            Act::Read(entry) => {
                read.insert(entry.value, entry);
                known.insert(entry.revision);
            }
            Act::Write { entry, .. } => drop(known.insert(entry.revision)),
            Act::Conflict { current, .. } => drop(told.insert(current)),
            Act::Unanswered { .. } => {}
        }
    }
    let (mut calls, mut unseen, ended) = (Vec::new(), Vec::new(), u64::MAX);
    for &call in history {
        match call.act {
            Act::Unanswered { value, expected } => match read.get(&value) {
                Some(&entry) => {
                    calls.push(Call { ended, act: Act::Write { entry, expected }, ..call });
                }
                None => unseen.push(call.began),
            },
            _ => calls.push(call),
        }
    }
    // The nth revision that only a refusal tells of came no sooner than the nth unseen write.
    unseen.sort_unstable();
    calls.extend(told.difference(&known).zip(unseen).map(|(&revision, began)| {
        let entry = Entry { revision, value: u64::MAX };
        Call { began, ended, act: Act::Write { entry, expected: None } }
    }));
    calls
}

/// Names the commonest cause, to save reading the whole history.
fn stale_read(history: &[Call]) -> Option<String> {
    let revision = |call: &Call| match call.act {
        Act::Read(entry) | Act::Write { entry, .. } => Some(entry.revision),
        Act::Conflict { current, .. } => Some(current),
        Act::Unanswered { .. } => None,
    };
    history.iter().find_map(|late| {
        let seen = revision(late)?;
        let early = history.iter().find(|it| it.ended < late.began && revision(it) > Some(seen))?;
        Some(format!(": {:?} came after {:?}", late.act, early.act))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(revision: u64) -> Entry {
        Entry { revision, value: revision * 10 }
    }

    fn write(revision: u64, expected: Option<u64>) -> Act {
        Act::Write { entry: entry(revision), expected }
    }

    fn is_linearizable(history: &[(u64, u64, Act)]) -> bool {
        let calls = history.iter().map(|&(began, ended, act)| Call { began, ended, act });
        check(&calls.collect::<Vec<_>>()).is_ok()
    }

    #[test]
    fn a_read_may_be_old_only_while_the_write_is_under_way() {
        let (first, second) = ((1, 2, write(1, None)), (3, 6, write(2, None)));
        assert!(is_linearizable(&[first, second, (4, 5, Act::Read(entry(1)))]));
        assert!(!is_linearizable(&[first, second, (7, 8, Act::Read(entry(1)))]));
    }

    #[test]
    fn reads_do_not_go_back_while_a_write_is_under_way() {
        let (put, new, old) = ((1, 9, write(1, None)), Act::Read(entry(1)), Act::Read(entry(0)));
        assert!(is_linearizable(&[put, (2, 3, old), (4, 5, new)]));
        assert!(!is_linearizable(&[put, (2, 3, new), (4, 5, old)]));
    }

    #[test]
    fn only_one_of_two_updates_of_a_revision_wins() {
        let (winner, refused) = (write(1, Some(0)), Act::Conflict { expected: 0, current: 1 });
        assert!(is_linearizable(&[(1, 4, winner), (2, 3, refused)]));
        assert!(!is_linearizable(&[(1, 4, winner), (2, 3, write(2, Some(0)))]));
    }

    #[test]
    fn an_unanswered_write_may_happen_late_or_never_but_not_early() {
        let unanswered = (3, 4, Act::Unanswered { value: 10, expected: None });
        assert!(is_linearizable(&[unanswered, (5, 6, Act::Read(entry(0)))]));
        assert!(is_linearizable(&[
            unanswered,
            (5, 6, Act::Read(entry(0))),
            (7, 8, Act::Read(entry(1)))
        ]));
        assert!(!is_linearizable(&[(1, 2, Act::Read(entry(1))), unanswered]));
    }

    #[test]
    fn a_refusal_tells_only_of_a_revision_that_somebody_may_have_written() {
        let refused = (5, 6, Act::Conflict { expected: 0, current: 7 });
        assert!(!is_linearizable(&[refused]));
        assert!(is_linearizable(&[(3, 4, Act::Unanswered { value: 1, expected: None }), refused]));
    }
}
