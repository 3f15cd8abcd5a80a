//! Whether runs of messages, such as batches, are stored as their clients were told.

use std::collections::BTreeMap;

use crate::script::Verdict;

/// What was sent as one run. Its messages are `<name>/1`, `<name>/2` and so on.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Run {
    pub length: u64,
    /// How many of them were acknowledged.
    pub acked: u64,
    /// Whether all or none must be there, with nothing between.
    pub is_atomic: bool,
}

/// `stored` has each message's sequence and text, in order.
pub(crate) fn check(runs: &BTreeMap<String, Run>, stored: &[(u64, String)]) -> Verdict {
    let mut found = BTreeMap::<&str, Vec<u64>>::new();
    for (sequence, text) in stored {
        let (name, place) =
            text.split_once('/').ok_or_else(|| format!("damaged message: {text}"))?;
        let earlier = found.entry(name).or_default();
        earlier.push(*sequence);
        if !runs.contains_key(name) || place != earlier.len().to_string() {
            return Err(format!("doubled write: {text} is message {} of its run", earlier.len()));
        }
    }
    for (name, run) in runs {
        let sequences = found.get(&**name).map_or(&[][..], |it| it);
        let is_whole =
            sequences.len() as u64 == run.length && sequences.is_sorted_by(|a, b| a + 1 == *b);
        if (sequences.len() as u64) < run.acked {
            return Err(format!(
                "lost write: {name} has {sequences:?}, and {} were acked",
                run.acked
            ));
        } else if run.is_atomic && !sequences.is_empty() && !is_whole {
            return Err(format!("torn batch: {name} has the sequences {sequences:?}"));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_is_short_torn_or_doubled_is_found() {
        let run = |acked, is_atomic| Run { length: 2, acked, is_atomic };
        let runs = BTreeMap::from([("a".into(), run(0, true)), ("f".into(), run(1, false))]);
        let judge = |texts: &str| {
            check(&runs, &(1..).zip(texts.split(' ').map(Into::into)).collect::<Vec<_>>())
        };
        assert_eq!((judge("f/1"), judge("f/1 a/1 a/2 f/2")), (Ok(()), Ok(())));
        for wrong in ["a/1 a/2", "f/1 a/1", "a/1 f/1 a/2", "f/1 f/1", "f/2", "f/1 x/1"] {
            assert!(judge(wrong).is_err(), "{wrong}");
        }
    }
}
