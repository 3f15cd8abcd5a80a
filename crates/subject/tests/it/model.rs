use std::collections::BTreeMap;

use gnatwire_subject::{Filter, FilterMap, Index};
use proptest::prelude::*;
use proptest::sample::{self, select};
use proptest::test_runner::RngSeed;

fn naive_match(filter: &str, subject: &str) -> bool {
    fn go(filter: &[&str], subject: &[&str]) -> bool {
        match (filter, subject) {
            ([], []) | ([">"], [_, ..]) => true,
            ([f, filter @ ..], [s, subject @ ..]) => (*f == "*" || f == s) && go(filter, subject),
            _ => false,
        }
    }
    let (filter, subject): (Vec<_>, Vec<_>) =
        (filter.split('.').collect(), subject.split('.').collect());
    !subject.contains(&"") && go(&filter, &subject)
}

const LONG: &str = "a-token-too-long-to-be-kept-inline";

fn filter() -> impl Strategy<Value = Filter> {
    let head = prop::collection::vec(select(&["a", "a", LONG, "*", "*"][..]), 0..3);
    (head, select(&["a", LONG, "*", ">"][..])).prop_map(|(mut tokens, last)| {
        tokens.push(last);
        Filter::new(&tokens.join(".")).unwrap()
    })
}

fn wire_subject() -> impl Strategy<Value = String> {
    let token = select(&["a", "a", "a", "a", LONG, LONG, "c", "*", ">", ""][..]);
    prop::collection::vec(token, 1..5).prop_map(|tokens| tokens.join("."))
}

/// Enough subjects to tell any two generated filters apart: one token more than they have, and one
/// that none of them names.
fn universe() -> Vec<String> {
    let tokens = ["a", LONG, "c"];
    let mut all: Vec<String> = tokens.map(String::from).into();
    for at in 0..3 + 9 + 27 {
        all.extend(tokens.map(|token| format!("{}.{token}", all[at])));
    }
    all
}

#[derive(Debug, Clone)]
enum Step {
    Insert(Filter),
    Remove(sample::Index),
    Match(String),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        filter().prop_map(Step::Insert),
        any::<sample::Index>().prop_map(Step::Remove),
        wire_subject().prop_map(Step::Match),
    ];
    prop::collection::vec(step, 0..120)
}

fn sorted<'a>(values: impl Iterator<Item = &'a usize>) -> Vec<usize> {
    let mut values: Vec<_> = values.copied().collect();
    values.sort_unstable();
    values
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_filter_matches_what_the_naive_matcher_does(filter in filter(), subject in wire_subject()) {
        prop_assert_eq!(filter.matches(&subject), naive_match(&filter, &subject));
    }

    #[test]
    fn subset_and_overlap_mean_what_they_do_for_sets(a in filter(), b in filter()) {
        let in_a: Vec<_> = universe().into_iter().filter(|s| naive_match(&a, s)).collect();
        prop_assert_eq!(a.is_subset_of(&b), in_a.iter().all(|s| naive_match(&b, s)));
        prop_assert_eq!(a.overlaps(&b), in_a.iter().any(|s| naive_match(&b, s)));
        prop_assert_eq!(a.is_literal(), in_a.len() == 1);
    }

    #[test]
    fn subjects_that_are_alike_match_the_same_filters(
        filters in prop::collection::vec(filter(), 0..4),
        subjects in prop::collection::vec(wire_subject(), 20),
    ) {
        let mut map = FilterMap::new();
        for (n, filter) in filters.iter().enumerate() {
            map.insert(filter, n);
        }
        for subject in &subjects {
            let likeness = map.matches(subject).likeness();
            for other in subjects.iter().filter(|other| likeness.holds(subject, other)) {
                prop_assert_eq!(sorted(map.matches(subject)), sorted(map.matches(other)));
            }
        }
    }

    #[test]
    fn a_literal_beside_a_wildcard_spoils_the_likeness_only_for_itself(id in 0..100_000_u32) {
        let mut map = FilterMap::new();
        for filter in ["bench.*", "bench.secret", "*.private.>"] {
            map.insert(&Filter::new(filter).unwrap(), ());
        }
        let likeness = map.matches("bench.1").likeness();
        let other = format!("bench.{id}");
        prop_assert!(likeness.holds("bench.1", other) && !likeness.holds("bench.1", "bench.secret"));
    }

    #[test]
    fn the_index_agrees_with_a_list(steps in steps()) {
        let (mut index, mut ids, mut live) = (Index::new(), Vec::new(), BTreeMap::new());
        for step in steps {
            match step {
                Step::Insert(filter) => {
                    let n = ids.len();
                    ids.push(index.insert(&filter, n));
                    live.insert(n, filter);
                }
                Step::Remove(pick) if !ids.is_empty() => {
                    let n = pick.index(ids.len());
                    prop_assert_eq!(index.remove(ids[n]), live.remove(&n).map(|_| n));
                }
                Step::Remove(_) => {}
                Step::Match(subject) => {
                    let wanted = live.iter().filter(|(_, f)| naive_match(f, &subject));
                    prop_assert_eq!(sorted(index.matches(&subject)), sorted(wanted.map(|(n, _)| n)));
                }
            }
            prop_assert_eq!(index.len(), live.len());
        }
        prop_assert_eq!(index.iter().map(|(_, f, &n)| (n, f.clone())).collect::<BTreeMap<_, _>>(), live);
    }

    #[test]
    fn the_filter_map_agrees_with_a_map(changes in prop::collection::vec((filter(), any::<Option<u8>>()), 0..80)) {
        let (mut map, mut model) = (FilterMap::new(), BTreeMap::new());
        for (filter, value) in changes {
            prop_assert_eq!(map.get(&filter), model.get(&filter));
            match value {
                Some(value) => prop_assert_eq!(map.insert(&filter, value), model.insert(filter, value)),
                None => prop_assert_eq!(map.remove(&filter), model.remove(&filter)),
            }
            prop_assert_eq!(map.len(), model.len());
        }
    }
}
