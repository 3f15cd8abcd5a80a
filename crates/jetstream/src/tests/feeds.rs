//! Mirrors and sources within one account.

use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, body, error_code};

const SECOND: Duration = Duration::from_secs(1);

fn copier(rig: &Rig, name: &str, mut config: Value) -> Value {
    config["name"] = name.into();
    rig.api(&format!("STREAM.CREATE.{name}"), config)
}

fn fill(rig: &Rig, messages: &str) {
    for message in messages.split(' ') {
        rig.pass(Duration::from_millis(1));
        assert_ok(&rig.publish(&format!("S.{}", &message[..1]), message));
    }
}

fn wait(rig: &Rig, seconds: u32) {
    (0..4 * seconds).for_each(|_| drop(rig.pass(SECOND / 4)));
}

fn source_info(rig: &Rig) -> Value {
    rig.api("STREAM.INFO.T", json!({}))["sources"][0].take()
}

#[test]
fn a_mirror_keeps_sequences_and_times_and_takes_publishes_once_promoted() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    fill(&rig, "a1 b2 a3");
    assert_ok(&rig.request("S.a", "Nats-Expected-Last-Sequence: 3\r\nNats-Msg-Id: 4", "a4"));
    rig.pass(SECOND);
    assert_ok(&copier(&rig, "M", json!({"mirror": {"name": "S", "filter_subject": "S.a"}})));
    assert_eq!(rig.contents("M"), ["1 S.a a1", "3 S.a a3", "4 S.a a4"]);
    assert_eq!(rig.state("M")["last_ts"], rig.state("S")["last_ts"]);
    assert_eq!(rig.state("S")["consumer_count"], 0);

    assert_ok(&rig.api("STREAM.UPDATE.M", json!({"name": "M", "subjects": ["m"]})));
    fill(&rig, "a5");
    assert_eq!(rig.publish("m", "own")["seq"], 5);
}

#[test]
fn sources_start_where_told_and_rename() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    fill(&rig, "a1 b2 a3 b4 c5");
    let renamed = json!({"name": "S", "subject_transforms": [{"src": "S.b", "dest": "new"}]});
    let late = json!({"name": "S", "filter_subject": "S.a", "opt_start_seq": 2});
    assert_ok(&copier(&rig, "T", json!({"sources": [late, renamed], "allow_direct": true})));
    assert_eq!(rig.contents("T"), ["1 S.a a3", "2 new b2", "3 new b4"]);
    rig.send("$JS.API.DIRECT.GET.T.new", "", b"");
    assert_eq!(rig.settle()[0].headers.get("Nats-Stream-Source"), Some("S 4 S.b new S.b"));
}

/// nats-server's issue 8423.
#[test]
fn a_filtered_source_takes_from_a_work_queue_only_what_it_copies() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"retention": "workqueue"}));
    fill(&rig, "a1 b2 a3 b4 a5");
    assert_ok(&copier(&rig, "T", json!({"sources": [{"name": "S", "filter_subject": "S.a"}]})));
    assert_eq!(rig.contents("T"), ["1 S.a a1", "2 S.a a3", "3 S.a a5"]);
    assert_eq!(rig.contents("S"), ["2 S.b b2", "4 S.b b4"]);
    assert_eq!(rig.state("S")["consumer_count"], 1);
    assert_ok(&rig.api("STREAM.DELETE.T", json!({})));
    assert_eq!(rig.state("S")["consumer_count"], 0);
}

/// nats-server's issue 6206.
#[test]
fn an_origin_that_is_made_again_is_sourced_from_its_start_and_stalls_a_mirror() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    assert_ok(&copier(&rig, "T", json!({"sources": [{"name": "S"}]})));
    assert_ok(&copier(&rig, "M", json!({"mirror": {"name": "S"}})));
    fill(&rig, "a1 a2 a3 a4 a5");
    assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
    wait(&rig, 3);
    assert_eq!(error_code(&source_info(&rig)), Some(10059));
    rig.create("S", json!({}));
    fill(&rig, "b1 b2 b3");
    wait(&rig, 3);
    assert_eq!(rig.contents("T")[4..], ["5 S.a a5", "6 S.b b1", "7 S.b b2", "8 S.b b3"]);
    assert_eq!(error_code(&source_info(&rig)), None);
    assert_eq!(error_code(&rig.api("STREAM.INFO.M", json!({}))["mirror"]), Some(10029));
    assert_eq!(rig.contents("M").len(), 5);
}

#[test]
fn a_full_stream_stalls_its_source_says_why_and_misses_nothing() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"retention": "workqueue"}));
    let config = json!({"sources": [{"name": "S"}], "max_msgs": 2, "discard": "new"});
    assert_ok(&copier(&rig, "T", config));
    fill(&rig, "a1 a2 a3 a4");
    wait(&rig, 5);
    let info = source_info(&rig);
    assert_eq!(
        (&info["error"]["description"], &info["lag"]),
        (&json!("maximum messages exceeded"), &json!(2))
    );
    assert_ok(&rig.api("STREAM.PURGE.T", json!({})));
    wait(&rig, 3);
    assert_eq!(rig.contents("T"), ["3 S.a a3", "4 S.a a4"]);
    assert_eq!((rig.contents("S").len(), error_code(&source_info(&rig))), (0, None));
}

#[test]
fn a_power_cut_at_any_point_neither_loses_nor_doubles_a_copy() {
    for retention in ["limits", "interest", "workqueue"] {
        for cut in 0.. {
            let machine = Machine::new(cut);
            let rig = machine.start();
            rig.create("S", json!({"retention": retention}));
            assert_ok(&copier(&rig, "T", json!({"sources": [{"name": "S"}]})));
            machine.disk.cut_power_at(machine.disk.operations() + cut);
            let publish = |rig: &Rig, n| rig.send("S.a", &format!("Nats-Msg-Id: {n}"), &[b'0' + n]);
            (1..=4).for_each(|n| drop((publish(&rig, n), rig.settle())));
            let was_cut = !machine.disk.has_power();
            rig.crash();

            let rig = machine.start();
            (1..=4).for_each(|n| drop(publish(&rig, n)));
            wait(&rig, 2);
            assert_eq!(
                rig.contents("T"),
                ["1 S.a 1", "2 S.a 2", "3 S.a 3", "4 S.a 4"],
                "{retention}, {cut}"
            );
            assert_eq!(rig.contents("S").is_empty(), retention != "limits");
            if !was_cut {
                break;
            }
        }
    }
}

#[test]
fn a_consumer_of_the_users_own_can_be_reset_without_doubling() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    let config =
        json!({"durable_name": "c", "ack_policy": "flow_control", "deliver_subject": "to"});
    assert_ok(&rig.api("CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": config})));
    let origin = json!({"name": "S", "consumer": {"name": "c", "deliver_subject": "to"}});
    assert_ok(&copier(&rig, "T", json!({"sources": [origin]})));
    fill(&rig, "a1 a2");
    assert_eq!(rig.api("CONSUMER.RESET.S.c", json!({"seq": 1}))["reset_seq"], 1);
    fill(&rig, "a3");
    assert_eq!(rig.contents("T"), ["1 S.a a1", "2 S.a a2", "3 S.a a3"]);
    assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["ack_floor"]["stream_seq"], 3);
}

#[test]
fn a_direct_get_has_one_answer_and_a_mirror_gives_it_when_the_origin_cannot() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"allow_direct": true}));
    fill(&rig, "a1");
    assert_ok(&copier(&rig, "M", json!({"mirror": {"name": "S"}, "mirror_direct": true})));
    let get = || {
        rig.send("$JS.API.DIRECT.GET.S.S.a", "", b"");
        let [answer] = &rig.settle()[..] else { panic!("not one answer") };
        assert_eq!(answer.payload, "a1");
        answer.headers.get("Nats-Stream").unwrap().to_owned()
    };
    let answerers: std::collections::BTreeSet<_> = (0..64).map(|_| get()).collect();
    assert_eq!(answerers.len(), 2);
    assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
    assert_eq!(get(), "M");

    // A mirror that cannot follow leaves them to the origin.
    rig.create("S", json!({"allow_direct": true}));
    fill(&rig, "a1");
    wait(&rig, 4);
    assert!((0..64).all(|_| get() == "S"));
}

#[test]
fn a_circle_is_refused_unless_no_subject_goes_round() {
    let rig = Machine::new(1).start();
    let from = |name, filter| json!({"sources": [{"name": name, "filter_subject": filter}]});
    assert_ok(&rig.try_create("A", from("B", "B.>")));
    assert_eq!(error_code(&rig.try_create("B", from("A", "*.x"))), Some(10052));
    assert_eq!(error_code(&rig.try_create("C", from("C", "x"))), Some(10052));
    assert_ok(&rig.try_create("B", from("A", "A.>")));
}

#[test]
fn an_aggregate_counter_is_right_though_its_source_keeps_only_the_last_value() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"allow_msg_counter": true, "max_msgs_per_subject": 1}));
    let add =
        |rig: &Rig, subject: &str, by: &str| rig.request(subject, &format!("Nats-Incr: {by}"), "");
    assert_eq!(
        (add(&rig, "S.a", "+5")["val"].take(), add(&rig, "S.a", "7")["val"].take()),
        (json!("5"), json!("12"))
    );
    assert_eq!(error_code(&add(&rig, "S.a", &"9".repeat(1024))), Some(10171));
    let origin = json!({"name": "S", "subject_transforms": [{"src": "S.*", "dest": "T.all"}]});
    rig.create("T", json!({"allow_msg_counter": true, "sources": [origin]}));
    assert_ok(&add(&rig, "S.b", "-100000000000000000000000"));
    rig.crash();
    let rig = machine.start();
    assert_ok(&add(&rig, "S.b", "+100000000000000000000003"));
    wait(&rig, 2);
    assert_eq!(add(&rig, "T.all", "1")["val"], "16");
}

#[test]
fn with_a_domain_and_long_subjects_acks_and_flow_control_still_arrive() {
    let mut machine = Machine::new(1);
    (machine.options.domain, machine.options.long_ack_subjects) = (Some("hub".into()), true);
    let rig = machine.start();
    rig.create("S", json!({"retention": "interest"}));
    rig.consume("S", "c");
    assert_ok(&copier(
        &rig,
        "T",
        json!({"sources": [{"name": "S", "external": {"api": "$JS.hub.API"}}]}),
    ));
    rig.send("S.a", "", b"1");
    assert_eq!(body(&rig.settle()[0])["domain"], "hub");
    let delivery = rig.fetch("S", "c", 1).remove(0);
    assert!(delivery.reply.as_ref().unwrap().starts_with("$JS.ACK.hub.szMpdrwD.S.c.1.1.1."));
    assert!(rig.ack(&delivery));
    assert_eq!((rig.contents("S").len(), rig.contents("T").len()), (0, 1));
}

#[test]
fn a_work_queue_is_sourced_from_the_start_point_with_messages_of_the_largest_size() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"retention": "workqueue"}));
    fill(&rig, "a1 a2");
    assert_ok(&copier(
        &rig,
        "T",
        json!({"sources": [{"name": "S", "opt_start_seq": 2}], "max_msg_size": 2}),
    ));
    rig.crash();
    let rig = machine.start();
    fill(&rig, "a3");
    wait(&rig, 2);
    assert_eq!((rig.contents("S"), rig.contents("T").len()), (vec!["1 S.a a1".into()], 2));
}

#[test]
fn a_consumer_that_is_named_by_mistake_is_reset_only_once() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    rig.consume("S", "workers");
    fill(&rig, "a1");
    let origin = json!({"name": "S", "consumer": {"name": "workers", "deliver_subject": "to"}});
    assert_ok(&copier(&rig, "T", json!({"sources": [origin]})));
    assert_eq!(rig.fetch("S", "workers", 1).len(), 1);
    wait(&rig, 9);
    assert_eq!(
        (rig.fetch("S", "workers", 1).len(), error_code(&source_info(&rig))),
        (0, Some(10217))
    );
}

#[test]
fn an_origin_that_was_away_is_told_of_a_removed_source_and_knows_a_stream_that_was_made_again() {
    let rig = Machine::new(1).start();
    let away = json!({"sources": [{"name": "S", "external": {"api": "inbox.API"}}]});
    let asked_for = || {
        rig.send(
            "$JS.API.STREAM.CREATE.T",
            "",
            json!({"name": "T", "sources": away["sources"]}).to_string().as_bytes(),
        );
        let request =
            rig.settle().into_iter().find(|it| it.subject == "inbox.API.CONSUMER.CREATE.S");
        rig.send("$JS.API.STREAM.DELETE.T", "", b"");
        rig.pass(SECOND);
        body(&request.unwrap())["config"]["name"].take()
    };
    assert_eq!(asked_for(), asked_for());

    assert_ok(&copier(&rig, "T", json!({"sources": [{"name": "S", "external": {"api": "far"}}]})));
    assert_ok(&rig.api("STREAM.UPDATE.T", json!({"name": "T"})));
    wait(&rig, 9);
    rig.listen("far.>");
    assert!(rig.pass(SECOND)[0].subject.starts_with("far.CONSUMER.DELETE.S.JS_SRC_"));
}
