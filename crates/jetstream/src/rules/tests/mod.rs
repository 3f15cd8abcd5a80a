//! The rules against nats-server's answers, and at their edges.

mod table;

use gnatwire_jetstream_api::{ConsumerConfig, ErrorCode, StreamConfig};
use serde_json::json;

use super::{Limits, Named, check_name, consumer, stream};
use table::{check, consumer_answer, stream_answer};

#[test]
fn streams_get_the_answers_of_nats_server() {
    check(include_str!("streams.txt"), stream_answer);
}

#[test]
fn consumers_get_the_answers_of_nats_server() {
    check(include_str!("consumers.txt"), consumer_answer);
}

#[test]
fn answers_differ_where_there_is_a_reason() {
    check(include_str!("streams_that_differ.txt"), stream_answer);
    check(include_str!("consumers_that_differ.txt"), consumer_answer);
}

#[test]
fn names_that_could_be_paths_or_break_a_line_are_refused() {
    let long = "a".repeat(256);
    for name in
        ["", ".", "..", "../a", "/a", "a\\b", "a b", "a*", ">", "a\r\nb", "a\0", "\u{85}", &long]
    {
        assert!(check_name(name, Named::Stream).is_err(), "{name:?}");
        assert!(check_name(name, Named::Consumer).is_err(), "{name:?}");
        assert!(check_name(name, Named::Durable).is_err(), "{name:?}");
    }
    for name in ["a", "é", "$a:\"<", "KV_a-b", &long[1..]] {
        assert_eq!(check_name(name, Named::Stream), Ok(()));
        assert_eq!(check_name(name, Named::Consumer), Ok(()));
    }
    assert!(
        check_name("a/b", Named::Stream)
            .unwrap_err()
            .is(ErrorCode::StreamNameContainsPathSeparators)
    );
    assert!(check_name(&long, Named::Consumer).unwrap_err().is(ErrorCode::ConsumerNameTooLong));
}

#[test]
fn descriptions_and_metadata_are_limited_to_the_byte() {
    // The server's `_nats.req.level` entry takes 16 bytes, and the key here one.
    let room = 128 * 1024 - 17;
    let description = |bytes| json!({"description": "d".repeat(bytes)}).to_string();
    let metadata = |bytes| json!({"metadata": {"k": "v".repeat(bytes)}}).to_string();
    for fits in [description(4096), metadata(room)] {
        assert!(stream_answer(&fits).is_ok() && consumer_answer(&fits).is_ok());
    }
    for (request, consumer_error) in [
        (description(4097), ErrorCode::ConsumerDescriptionTooLong),
        (metadata(room + 1), ErrorCode::ConsumerMetadataLength),
    ] {
        assert!(stream_answer(&request).unwrap_err().is(ErrorCode::StreamInvalidConfig));
        assert!(consumer_answer(&request).unwrap_err().is(consumer_error));
    }
}

#[test]
fn literal_subjects_may_be_many_but_wildcards_and_tokens_are_limited() {
    let admit = |count, suffix| {
        let mut config = StreamConfig::new("S");
        config.subjects = (0..count).map(|number| format!("s.{number}{suffix}")).collect();
        stream::admit(config, &Limits::default(), false)
    };
    assert_eq!(admit(10_000, "").unwrap().subjects.len(), 10_000);
    assert!(
        admit(2049, ".*").unwrap_err().description.starts_with("too many subjects with wildcards")
    );
    let deep = ".a".repeat(1022).leak();
    assert!(admit(128, deep).is_ok());
    assert!(admit(129, deep).unwrap_err().description.starts_with("too many tokens"));
}

/// Clients read a config, change one field and send it back, and restarts read it from JSON.
#[test]
fn admitted_settings_are_admitted_again_unchanged() {
    let limits = Limits::default();
    let requests = |table: &'static str| {
        table.lines().filter_map(|line| line.split_once(" => ")).map(|(row, _)| row)
    };
    let mut count = 0;
    for mut config in
        requests(include_str!("streams.txt")).flat_map(serde_json::from_str::<StreamConfig>)
    {
        config.name = "S".into();
        let Ok(admitted) = stream::admit(config, &limits, false) else { continue };
        let read = serde_json::from_value(json!(admitted)).unwrap();
        assert_eq!(stream::admit(read, &limits, true), Ok(admitted));
        count += 1;
    }
    let on = StreamConfig::new("S");
    for config in
        requests(include_str!("consumers.txt")).flat_map(serde_json::from_str::<ConsumerConfig>)
    {
        let Ok(admitted) = consumer::admit(config, &on, &limits, false) else { continue };
        let read = serde_json::from_value(json!(admitted)).unwrap();
        assert_eq!(consumer::admit(read, &on, &limits, true), Ok(admitted));
        count += 1;
    }
    assert!(count > 150, "{count}");
}
