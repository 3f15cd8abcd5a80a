//! `SubjectMap` against a `BTreeMap`.

use std::collections::BTreeMap;

use gnatwire_subject::{Filter, SubjectMap};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// Tokens that are prefixes of one another, and that sort on both sides of the dot.
const TOKENS: &[&str] = &["a", "ab", "abc", "a-", "b", "$", "a*", "long-token-0", "long-token-1"];

fn subject() -> impl Strategy<Value = String> {
    vec(select(TOKENS), 1..5).prop_map(|tokens| tokens.join("."))
}

fn filter() -> impl Strategy<Value = Filter> {
    let token = prop_oneof![2 => select(TOKENS), 1 => Just("*")];
    (vec(token, 0..4), any::<bool>()).prop_map(|(mut tokens, tail)| {
        if tail || tokens.is_empty() {
            tokens.push(">");
        }
        Filter::new(&tokens.join(".")).unwrap()
    })
}

fn walked(map: &SubjectMap<usize>, filters: &[Filter]) -> Vec<(String, usize)> {
    let mut found = Vec::new();
    map.walk(filters, |key, value| found.push((String::from_utf8(key.to_vec()).unwrap(), *value)));
    found
}

fn check_walk(map: &SubjectMap<usize>, model: &BTreeMap<String, usize>, filters: &[Filter]) {
    let mut expected: Vec<_> = model.clone().into_iter().collect();
    expected.retain(|(key, _)| filters.is_empty() || filters.iter().any(|f| f.matches(key)));
    assert_eq!(walked(map, filters), expected, "{filters:?}");
    assert_eq!(map.len(), model.len());
}

proptest! {
    #![proptest_config(Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn it_agrees_with_a_sorted_map_while_it_grows_and_shrinks(
        mut subjects in vec(subject(), 0..1500),
        in_order in any::<bool>(),
        walks in vec(vec(filter(), 0..4), 20),
    ) {
        let (mut map, mut model) = (SubjectMap::new(), BTreeMap::new());
        let removals = subjects.clone();
        if in_order {
            subjects.sort();
        }
        for (value, key) in subjects.iter().enumerate() {
            assert_eq!(map.insert(key.as_bytes(), value), model.insert(key.clone(), value));
        }
        walks.iter().for_each(|filters| check_walk(&map, &model, filters));
        for (step, key) in removals.iter().enumerate() {
            assert_eq!(map.get(key.as_bytes()), model.get(key));
            assert_eq!(map.get_mut(key.as_bytes()), model.get_mut(key));
            assert_eq!(map.remove(key.as_bytes()), model.remove(key));
            if step % 7 == 0 {
                let key = format!("{key}.b");
                assert_eq!(map.insert(key.as_bytes(), step), model.insert(key, step));
            }
            if step % 50 == 0 {
                check_walk(&map, &model, &walks[step / 50 % walks.len()]);
            }
        }
        check_walk(&map, &model, &[]);
    }
}

#[test]
fn it_holds_enough_subjects_for_several_levels_and_gives_them_all_back() {
    // Multiplying by a number coprime to the count visits every key, in a scattered order.
    let keys = |step: usize| (0..12_000).map(move |n| format!("k.{}.x", n * step % 12_000));
    let filters = ["k.77.*", "*.9001.x", "k.11999.x"].map(|text| Filter::new(text).unwrap());
    for (inserting, removing) in [(1, 7919), (7919, 1), (11_999, 11_999)] {
        let (mut map, mut model) = (SubjectMap::new(), BTreeMap::new());
        for (value, key) in keys(inserting).enumerate() {
            assert_eq!(map.insert(key.as_bytes(), value), model.insert(key, value));
        }
        for (step, key) in keys(removing).enumerate() {
            if step % 3900 == 0 {
                check_walk(&map, &model, &[]);
                check_walk(&map, &model, &filters);
            }
            assert_eq!(map.remove(key.as_bytes()), model.remove(&key));
        }
        check_walk(&map, &model, &[]);
    }
}

#[test]
fn keys_need_not_be_valid_subjects_but_then_match_no_filter() {
    let mut map = SubjectMap::new();
    for (value, key) in ["", ".", "a..b", "a.b"].into_iter().enumerate() {
        map.insert(key.as_bytes(), value);
    }
    assert_eq!(walked(&map, &[]).len(), 4);
    assert_eq!(walked(&map, &[Filter::new(">").unwrap()]), [("a.b".to_owned(), 3)]);
    assert_eq!(map.remove(b""), Some(0));
}

#[test]
fn a_clone_and_its_original_do_not_see_each_others_changes() {
    let key = |n: usize| format!("k.{}", n * 7919 % 12_000);
    let (mut map, mut model) = (SubjectMap::new(), BTreeMap::new());
    for n in 0..9000 {
        map.insert(key(n).as_bytes(), n);
        model.insert(key(n), n);
    }
    let (clone, earlier) = (map.clone(), model.clone());
    for n in 0..3000 {
        assert_eq!(map.remove(key(n).as_bytes()), model.remove(&key(n)));
        *map.get_mut(key(n + 3000).as_bytes()).unwrap() = 0;
        model.insert(key(n + 3000), 0);
        assert_eq!(map.insert(key(n + 9000).as_bytes(), n), model.insert(key(n + 9000), n));
    }
    check_walk(&map, &model, &[]);
    check_walk(&clone, &earlier, &[]);
}
