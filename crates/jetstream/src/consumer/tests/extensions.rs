//! Which `gnatwire.*` metadata is accepted.

use gnatwire_jetstream_api::StreamConfig;
use serde_json::{Value, json};

use super::rig::Rig;

fn refusal(rig: &mut Rig, config: Value) -> String {
    rig.try_create("C", config).map_or_else(|error| error.to_string(), |_| String::new())
}

#[test]
fn unknown_and_malformed_keys_are_refused_by_name() {
    let long = "a".repeat(257);
    let prefixes = ["", "a.", "a b", "a.*", ">", "$JS.API.STREAM.DELETE", "_R_", &long];
    let orders = ["", "0", "2,", "2,2", "-1", "+1", "65", "Subject", "subject,2"];
    let cases = (prefixes.map(|value| ("gnatwire.dead_letter", value)).into_iter())
        .chain(orders.map(|value| ("gnatwire.order_by", value)))
        .chain([("gnatwire.dead_letters", "dead"), ("Gnatwire.order_by", "2"), ("gnatwire.", "")]);
    let mut rig = Rig::new();
    for (key, value) in cases {
        assert!(
            refusal(&mut rig, json!({"metadata": {key: value}})).contains(key),
            "{key} {value}"
        );
    }
    assert_eq!(refusal(&mut rig, json!({"metadata": {"gnatwire": "", "mine.gnatwire.x": ""}})), "");
}

#[test]
fn both_need_explicit_acks() {
    for metadata in [json!({"gnatwire.dead_letter": "dead"}), json!({"gnatwire.order_by": "2"})] {
        for policy in ["none", "all"] {
            let config = json!({"ack_policy": policy, "metadata": metadata});
            assert!(refusal(&mut Rig::new(), config).contains("needs ack_policy explicit"));
        }
    }
}

#[test]
fn the_key_cannot_be_updated() {
    let mut rig = Rig::new();
    rig.create(json!({"metadata": {"gnatwire.order_by": "2"}}));
    for metadata in [json!({}), json!({"gnatwire.order_by": "3"})] {
        assert!(refusal(&mut rig, json!({"metadata": metadata})).contains("can not be updated"));
    }
}

#[test]
fn a_prefix_that_the_consumer_would_read_is_refused() {
    let rename = json!({"src": "dead.>", "dest": "s.>"});
    for (stream, filter, prefix, is_refused) in [
        (json!({"subjects": ["s.>"]}), "", "s.dead", true),
        (json!({"subjects": ["s.>"]}), "s.*", "s.dead", false),
        (json!({"subjects": ["s.*"]}), "", "s", false),
        (json!({"subjects": ["s.>", "dead.>"]}), "", "dead", true),
        (json!({"subjects": ["s.>", "dead.>"]}), "s.>", "dead", false),
        (json!({"subjects": ["s.>", "dead.>"], "subject_transform": rename}), "s.>", "dead", true),
    ] {
        let mut rig = Rig::new();
        let StreamConfig { subjects, subject_transform, .. } =
            serde_json::from_value(stream).unwrap();
        (rig.config.subjects, rig.config.subject_transform) = (subjects, subject_transform);
        let config =
            json!({"filter_subject": filter, "metadata": {"gnatwire.dead_letter": prefix}});
        assert_eq!(
            refusal(&mut rig, config).contains("itself would read"),
            is_refused,
            "{filter} {prefix}"
        );
    }
}

#[test]
fn a_stream_cannot_come_to_feed_a_consumer_its_own_letters() {
    let mut rig = Rig::new();
    rig.create(json!({"metadata": {"gnatwire.dead_letter": "dead"}}));
    let mut wider = rig.config.clone();
    wider.subjects.push("dead.>".into());
    let error = rig.consumers.check_stream_update(&rig.config, &wider).unwrap_err();
    assert!(error.to_string().contains("gnatwire.dead_letter"));
}
