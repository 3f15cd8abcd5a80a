//! Reading what clients send.

use std::time::Duration;

use gnatwire_jetstream_api::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn complaint<T: Request + std::fmt::Debug>(body: &str) -> String {
    let error = read_request::<T>(body.as_bytes(), true).unwrap_err();
    assert!(error.is(ErrorCode::InvalidJson), "{error}");
    error.description
}

#[test]
fn unknown_fields_are_refused_at_any_depth_only_when_strict() {
    let body = r#"{"name":"S","pedantic":true,"sources":[{"external":{"apl":1}}]}"#;
    assert_eq!(complaint::<StreamRequest>(body), r#"invalid JSON: json: unknown field "apl""#);
    let request: StreamRequest = read_request(body.as_bytes(), false).unwrap();
    assert!(request.pedantic && request.config.sources[0].external.is_some());
}

#[test]
fn names_are_read_in_any_case_and_metadata_keys_keep_theirs() {
    let body =
        b"{\"Name\":\"S\",\"MAX_MSGS\":5,\"metadata\":{\"Key\":null},\"description\":\"\xff\"}";
    let config = read_request::<StreamRequest>(body, true).unwrap().config;
    assert_eq!((config.name.as_str(), config.max_msgs), ("S", Some(5)));
    assert_eq!(config.metadata["Key"], "");
    assert_eq!(config.description.unwrap(), "\u{fffd}");
}

#[test]
fn a_wrong_type_is_reported_with_its_field() {
    assert_eq!(
        complaint::<PurgeRequest>(r#"{"keep":-1}"#),
        "invalid JSON: json: cannot unmarshal number -1 into keep of type uint64"
    );
}

#[test]
fn complaints_stay_one_short_line() {
    let key = json!({format!("a\r\n{}", "é".repeat(10_000)): 1}).to_string();
    let word = json!({"retention": "a\r\nb"}).to_string();
    for body in [key, word, "[".repeat(100_000), String::new(), "[]".into()] {
        let text = complaint::<StreamRequest>(&body);
        assert!(text.len() < 1100 && !text.contains(['\r', '\n']), "{text}");
    }
}

#[test]
fn an_oversized_request_is_refused() {
    let body = format!("{{}}{}", " ".repeat(MAX_REQUEST_BYTES - 2));
    assert!(read_request::<PurgeRequest>(body.as_bytes(), true).is_ok());
    assert!(complaint::<PurgeRequest>(&(body + " ")).contains("larger than"));
}

#[test]
fn a_request_of_very_many_parts_is_refused() {
    let body = format!(r#"{{"x":[{}0]}}"#, r#"{"":0},"#.repeat(40_000));
    assert!(complaint::<PurgeRequest>(&body).contains("over 32768 objects and lists"));
}

#[test]
fn times_are_rfc_3339_from_the_first_day_to_the_last() {
    let read = |time: &str| {
        let body = json!({"pause_until": time}).to_string();
        let request = read_request::<PauseRequest>(body.as_bytes(), true);
        request.map(|request| request.pause_until.map(|time| time.to_string()))
    };
    assert_eq!(read("2030-01-01T02:00:00.50+02:00").unwrap().unwrap(), "2030-01-01T00:00:00.5Z");
    assert_eq!(read("0001-01-01T00:00:00Z"), Ok(None));
    assert_eq!(read("0000-01-01T00:00:00+10:00"), Ok(None));
    let last = read("9999-12-31T23:59:59Z").unwrap().unwrap();
    assert_eq!(read(&last).unwrap().unwrap(), last);
    for time in
        ["", "2030-01-01", "2030-01-01 00:00:00Z", "2030-01-01T00:00:00", "2030-13-01T00:00:00Z"]
    {
        assert!(read(time).is_err(), "{time}");
    }
}

#[test]
fn blank_bodies_and_empty_objects_are_empty_requests() {
    assert!(["", " \r\n", "{}", " { } "].iter().all(|body| is_empty_request(body.as_bytes())));
    assert!(["{", "[]", r#"{"a":1}"#].iter().all(|body| !is_empty_request(body.as_bytes())));
}

#[test]
fn a_pull_is_json_a_count_or_anything_else_for_one_message() {
    let parse = |body: &str| PullRequest::parse(body.as_bytes());
    for (body, batch) in [
        ("", 1),
        ("x", 1),
        ("-1", 1),
        (" 7 ", 7),
        (r#"{"batch":-1}"#, 1),
        (r#"{"batch":9,"x":1}"#, 9),
    ] {
        assert_eq!(parse(body).unwrap().batch, batch, "{body}");
    }
    assert_eq!(parse(r#"{"expires":0}"#).unwrap().expires, None);
    assert_eq!(parse(r#"{"expires":-1}"#).unwrap().expires, Some(Duration::from_nanos(1)));
    assert!(parse(r#"{"expires":100,"idle_heartbeat":50}"#).is_ok());
    assert_eq!(parse(r#"{"expires":100,"idle_heartbeat":51}"#), Err(PullError::HeartbeatTooLarge));
    assert_eq!(parse(r#"{"idle_heartbeat":1}"#), Err(PullError::HeartbeatTooLarge));
    assert_eq!(parse(r#"{"priority":10}"#), Err(PullError::Priority));
    assert_eq!(parse("{").unwrap_err().to_string(), "unexpected end of JSON input");
}

fn settings() -> impl Strategy<Value = Value> {
    let key = prop::sample::select(
        "name subjects max_age max_msg_size max_bytes num_replicas first_seq backoff ack_wait \
         max_ack_pending opt_start_time pause_until metadata consumer_limits discard"
            .split(' ')
            .collect::<Vec<_>>(),
    );
    let value = prop_oneof![
        prop::sample::select(vec![i64::MIN, -2, -1, 0, 1, i64::from(i32::MAX), i64::MAX])
            .prop_map(Value::from),
        prop::sample::select(vec![
            json!(null),
            json!(u64::MAX),
            json!(1e300),
            json!([0, null]),
            json!({}),
            json!("")
        ]),
        "[09]{4}-(01|12)-(01|31)T23:59:[56]0(Z|[+-][02][03]:00)".prop_map(Value::from),
    ];
    prop::collection::btree_map(key, value, 0..3).prop_map(|fields| json!(fields))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_is_read_is_read_back_the_same_once_written(settings in settings()) {
        if let Ok(request) = read_request::<StreamRequest>(settings.to_string().as_bytes(), false) {
            prop_assert_eq!(read_request(&serde_json::to_vec(&request).unwrap(), true), Ok(request));
        }
        let body = json!({"config": settings}).to_string();
        if let Ok(request) = read_request::<ConsumerRequest>(body.as_bytes(), false) {
            prop_assert_eq!(read_request(&serde_json::to_vec(&request).unwrap(), true), Ok(request));
        }
    }
}
