//! Transforms against nats-server's results, and on any input.

use gnatwire_subject::{Filter, Transform, TransformError};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn new(source: &str, destination: &str) -> Result<Transform, TransformError> {
    Transform::new(&Filter::new(source).unwrap(), destination)
}

fn apply(source: &str, destination: &str, subject: &str) -> Option<String> {
    let mut out = b"left over".to_vec();
    let applied = new(source, destination).unwrap().apply(subject.as_bytes(), || 1234, &mut out);
    assert_eq!(applied, !out.is_empty());
    applied.then(|| String::from_utf8(out).unwrap())
}

#[test]
fn results_and_errors_are_those_of_nats_server() {
    for row in include_str!("transforms.txt").lines().filter(|row| !row.starts_with('#')) {
        match row.split(" | ").collect::<Vec<_>>()[..] {
            [source, destination, subject, result] => {
                assert_eq!(apply(source, destination, subject).as_deref(), Some(result), "{row}");
            }
            [source, destination, error] => {
                assert_eq!(new(source, destination).unwrap_err().to_string(), error, "{row}");
            }
            _ => unreachable!("{row}"),
        }
    }
}

#[test]
fn random_takes_the_callers_number() {
    assert_eq!(apply("a", "{{random(100)}}.{{ Random(7) }}", "a").unwrap(), "34.2");
}

#[test]
fn a_subject_outside_the_source_is_left_alone() {
    for subject in ["b.x", "a", "a.x.y", "a.", ""] {
        assert_eq!(apply("a.*", "$1", subject), None, "{subject}");
    }
}

#[test]
fn no_result_has_an_empty_token_or_is_too_long() {
    assert_eq!(apply("a.*", "b.{{split(1,-)}}", "a.--"), None);
    assert_eq!(apply("*", &["$1"; 100].join("."), &"a".repeat(1000)), None);
    assert_eq!(new("a", &"b".repeat(Transform::MAX_BYTES + 1)), Err(TransformError::TooLong));
}

#[test]
fn negative_counts_and_wildcards_that_the_source_lacks_are_refused() {
    for destination in ["{{partition(-5)}}", "{{random(-1)}}", "{{partition(10,1)}}", "$1", "$0"] {
        assert!(new("a", destination).is_err(), "{destination}");
    }
}

const DESTINATION: &str = concat!(
    r"((\{\{ ?(wildcard|partition|random|split|splitFromLeft|sliceFromRight|left|right|lefé)",
    r"\([0-2](,(-?[0-9]{1,10}|[aé\-]{0,2}))?\)\}\}|\$[0-3]|[a{}$é \n]{1,3})\.){1,2}>",
);

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_result_can_be_sent_on_the_wire(
        destination in DESTINATION,
        subject in r"([aé\-*]{1,5}\.){2,3}a",
        random in any::<u64>(),
    ) {
        let mut out = Vec::new();
        if new("*.*.>", &destination).is_ok_and(|it| it.apply(subject.as_bytes(), || random, &mut out)) {
            prop_assert!(out.split(|&byte| byte == b'.').all(|token| !token.is_empty()));
            prop_assert!(!out.iter().any(u8::is_ascii_whitespace));
        }
    }
}
