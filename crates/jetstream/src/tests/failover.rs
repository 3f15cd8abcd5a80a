//! A change of leader: what the old one says, and what the new one carries on with.

use std::time::Duration;

use gnatwire_core::Message;
use gnatwire_core::routing::{Envelope, Kind, Origin};
use gnatwire_proto::{MessageRef, Token};
use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, body, error_code, sequence};
use super::script::{Group, entry};
use crate::api::Operation;
use crate::consumer::Closing;
use crate::packet::Packet;

const SECOND: Duration = Duration::from_secs(1);
const NEXT: &str = "$JS.API.CONSUMER.MSG.NEXT.S.c";

fn add_consumer(rig: &Rig, name: &str, config: Value) -> Value {
    rig.api(&format!("CONSUMER.CREATE.S.{name}"), json!({"stream_name": "S", "config": config}))
}

fn says(message: &Message, status: &str) -> bool {
    message.headers.as_wire().starts_with(format!("NATS/1.0 {status}").as_bytes())
}

fn listens(rig: &Rig) -> [bool; 3] {
    ["S.a", NEXT, "$JS.ACK.S.c.1.1.1.1.0"].map(|it| rig.account().has_interest(it.as_bytes()))
}

#[test]
fn only_the_leader_subscribes_and_every_replica_counts() {
    let group = Group::new(json!({}));
    group.leader().consume("S", "c");
    group.leader().publish("S.a", "x");
    for leader in [0, 2, 1, 0] {
        group.elect(leader, false);
        for (server, rig) in group.rigs.iter().enumerate() {
            assert_eq!(listens(rig), [server == leader; 3]);
            assert_eq!(group.host(server).is_leading(), server == leader);
            let stats = rig.jetstream.stats();
            assert_eq!((stats.messages, stats.consumers, rig.jetstream.health()), (1, 1, Ok(())));
        }
    }
}

#[test]
fn held_requests_are_told_that_their_outcome_is_unknown() {
    for is_kept in [false, true] {
        let group = Group::new(json!({}));
        group.script().holds_commits = true;
        group.leader().send("S.a", "Nats-Msg-Id: x", b"held");
        group.leader().send("$JS.API.STREAM.INFO.S", "", b"");
        assert_eq!(group.settle(), []);
        let answers = group.elect(1, is_kept);
        let codes: Vec<_> = answers.iter().map(|answer| error_code(&body(answer))).collect();
        assert_eq!(codes, [Some(10008); 2]);

        let again = group.leader().request("S.a", "Nats-Msg-Id: x", "again");
        assert_eq!((&again["seq"], again["duplicate"] == true), (&json!(1), is_kept));
        group.settle();
        group.elect(0, false);
        assert_eq!(group.leader().state("S")["messages"], 1);
    }
}

#[test]
fn waiting_pulls_hear_of_the_change_once_somebody_listens_or_after_a_while() {
    for has_successor in [true, false] {
        let group = Group::new(json!({}));
        group.leader().consume("S", "c");
        group.leader().send(NEXT, "", b"1");
        group.settle();
        assert_eq!(group.elect(1, false), []);
        let _route = has_successor.then(|| group.rigs[0].attach(Kind::Route, NEXT));
        let told = group.pass(if has_successor { SECOND / 100 } else { 2 * SECOND });
        assert!(matches!(&told[..], [status] if says(status, "409 Leadership Change")), "{told:?}");
    }
}

#[test]
fn a_draining_leader_decides_nothing_and_may_resume() {
    let group = Group::new(json!({}));
    let rig = group.leader();
    rig.consume("S", "c");
    rig.publish("S.a", "first");
    rig.send("S.a", "", b"declined");
    rig.send(NEXT, "", b"5");
    let answers = group.change(|script| script.drains = true);
    assert!(matches!(&answers[..], [status] if says(status, "503")), "{answers:?}");
    assert_eq!(listens(rig), [false; 3]);

    group.change(|script| script.drains = false);
    assert_eq!(listens(rig), [true; 3]);
    assert_eq!(group.pass(SECOND).iter().map(sequence).collect::<Vec<_>>(), [1]);
}

#[test]
fn waits_pauses_thresholds_and_expiry_go_on_under_a_leader_whose_clock_is_behind() {
    let group = Group::new(json!({"max_age": 100 * SECOND.as_nanos()}));
    group.machines[0].pass(3600 * SECOND);
    let rig = group.leader();
    rig.publish("S.a", "x");
    let ten = 10 * SECOND.as_nanos();
    let push = json!({"durable_name": "p", "deliver_subject": "push", "ack_policy": "explicit", "ack_wait": ten});
    assert_ok(&add_consumer(rig, "p", push));
    assert_ok(&add_consumer(rig, "idle", json!({"inactive_threshold": 2 * ten})));
    rig.consume("S", "c");
    let now: jiff::Timestamp =
        rig.api("STREAM.INFO.S", json!({}))["ts"].as_str().unwrap().parse().unwrap();
    assert_ok(
        &rig.api("CONSUMER.PAUSE.S.c", json!({"pause_until": (now + 30 * SECOND).to_string()})),
    );
    let _subscriber = rig.attach(Kind::Client, "push");
    assert_eq!(group.settle().iter().map(sequence).collect::<Vec<_>>(), [1]);

    let rig = &group.rigs[1];
    let _subscriber = rig.attach(Kind::Client, "push");
    assert_eq!(group.elect(1, false), []);
    assert_eq!(group.pass(9 * SECOND), []);
    let repeat = group.pass(2 * SECOND).remove(0);
    assert!(sequence(&repeat) == 1 && rig.ack(&repeat));
    let consumers = || rig.jetstream.stats().consumers;
    assert_eq!((group.pass(8 * SECOND).len(), consumers()), (0, 3));
    assert_eq!((group.pass(3 * SECOND).len(), consumers()), (0, 2));
    assert_eq!(rig.fetch("S", "c", 1), []);
    group.pass(11 * SECOND);
    assert_eq!(rig.fetch("S", "c", 1).len(), 1);
    let ts = rig.api("STREAM.INFO.S", json!({}))["ts"].take();
    assert!(ts.as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > now + 30 * SECOND);
    group.pass(66 * SECOND);
    assert_eq!(rig.jetstream.stats().messages, 1);
    group.pass(8 * SECOND);
    assert!(group.rigs.iter().all(|rig| rig.jetstream.stats().messages == 0));
}

#[test]
fn an_ordered_consumer_outlives_its_leader_and_a_durable_one_keeps_its_acks() {
    let group = Group::new(json!({}));
    let rig = group.leader();
    assert_ok(&add_consumer(rig, "ordered", json!({"mem_storage": true, "num_replicas": 1})));
    rig.consume("S", "c");
    ["a", "b", "c"].into_iter().for_each(|text| assert_ok(&rig.publish("S.a", text)));
    assert!(rig.ack(&rig.fetch("S", "c", 2)[1]));
    for leader in [1, 0] {
        group.elect(leader, false);
        assert_eq!(
            group.leader().api("CONSUMER.NAMES.S", json!({}))["consumers"],
            json!(["c", "ordered"])
        );
    }
    group.pass(30 * SECOND);
    assert_eq!(rig.fetch("S", "c", 9).iter().map(sequence).collect::<Vec<_>>(), [1, 3]);
}

#[test]
fn a_stale_catalog_does_not_roll_the_config_back() {
    let group = Group::new(json!({"max_msgs": 1}));
    group.host(0).reconfigure(entry(5, json!({"max_msgs": 9})));
    group.settle();
    (0..3).for_each(|_| assert_ok(&group.leader().publish("S.a", "x")));
    group.elect(1, false);
    assert_eq!(group.leader().publish("S.a", "x")["seq"], 4);
    assert_eq!(group.leader().state("S")["messages"], 4);
    group.host(1).reconfigure(entry(6, json!({"max_msgs": 2})));
    assert_eq!(group.leader().state("S")["messages"], 2);
}

#[test]
fn infos_and_advisories_show_the_group() {
    let group = Group::new(json!({}));
    let rig = &group.rigs[1];
    group.leader().consume("S", "c");
    rig.listen("$JS.EVENT.ADVISORY.*.*.>");
    let subjects =
        |all: &[Message]| all.iter().map(|it| it.subject[19..].to_owned()).collect::<Vec<_>>();
    group.settle();
    group.script().loses_quorum = true;
    group.host(1).reconfigure(entry(1, json!({})));
    assert_eq!(subjects(&rig.settle()), ["CONSUMER.QUORUM_LOST.S.c", "STREAM.QUORUM_LOST.S"]);

    let elected = group.elect(1, false);
    assert_eq!(subjects(&elected), ["STREAM.LEADER_ELECTED.S", "CONSUMER.LEADER_ELECTED.S.c"]);
    assert_eq!(body(&elected[0])["leader"], "n1");
    assert_eq!(body(&elected[0])["replicas"].as_array().unwrap().len(), 3);
    for info in ["STREAM.INFO.S", "CONSUMER.INFO.S.c"] {
        let cluster = &rig.request(&format!("$JS.API.{info}"), "", "")["cluster"];
        assert_eq!((&cluster["name"], &cluster["leader"]), (&json!("C"), &json!("n1")));
        assert_eq!(
            (&cluster["raft_group"], &cluster["replicas"][1]["name"]),
            (&json!("G"), &json!("n2"))
        );
        assert!(cluster["system_account"] == true && cluster["traffic_account"] == "SYS");
    }
}

#[test]
fn a_consumers_replicas_are_a_minimum() {
    let group = Group::new(json!({}));
    for (replicas, code) in [(1, None), (3, None), (5, Some(10126))] {
        let answer = add_consumer(
            group.leader(),
            &format!("r{replicas}"),
            json!({"num_replicas": replicas}),
        );
        assert_eq!(error_code(&answer), code);
    }
}

#[test]
fn a_stream_or_its_consumer_steps_down_when_asked() {
    let group = Group::new(json!({}));
    group.leader().consume("S", "c");
    let prefer = |name| json!({"placement": {"preferred": name}});
    for (subject, request, code) in [
        ("STREAM.LEADER.STEPDOWN.S", json!({}), None),
        ("CONSUMER.LEADER.STEPDOWN.S.c", prefer("n2"), None),
        ("CONSUMER.LEADER.STEPDOWN.S.absent", json!({}), Some(10014)),
        ("STREAM.LEADER.STEPDOWN.S", prefer("n0"), Some(10005)),
        ("STREAM.LEADER.STEPDOWN.S", prefer("stranger"), Some(10005)),
        ("STREAM.LEADER.STEPDOWN.S", json!({"placement": {"tags": ["a"]}}), Some(10005)),
    ] {
        let is_stream = subject.starts_with("STREAM");
        let operation =
            if is_stream { Operation::StreamStepDown } else { Operation::ConsumerStepDown };
        let (subject, payload) = (format!("$JS.API.{subject}"), request.to_string());
        let (route, reply, payload) = (&operation.sid(), b"inbox.a", payload.as_bytes());
        let packet = Packet { route, reply, payload, ..Packet::to(subject.as_bytes()) };
        group.host(0).request(&packet, false).unwrap();
        assert_eq!(error_code(&body(&group.settle()[0])), code, "{subject} {request}");
    }
    assert_eq!(group.script().step_downs, [None, Some("n2".to_owned())]);
}

#[test]
fn a_leader_that_closes_hands_over_first_but_does_not_wait_for_ever() {
    for is_replaced in [true, false] {
        let group = Group::new(json!({}));
        let (sender, closed) = std::sync::mpsc::channel();
        group.host(0).close_then(Closing::Shutdown, move || sender.send(()).unwrap());
        group.settle();
        assert_eq!((group.script().step_downs.len(), closed.try_recv().is_ok()), (1, false));
        drop(if is_replaced { group.elect(1, false) } else { group.pass(SECOND) });
        assert!(closed.try_recv().is_ok());
        assert_eq!(group.change(|_| {}), [], "a log may wake a replica that has gone");
    }
}

#[test]
fn a_damaged_message_is_waited_for_and_never_skipped() {
    let group = Group::new(json!({"allow_direct": true}));
    group.leader().consume("S", "c");
    ["sound", "precious", "later"]
        .into_iter()
        .for_each(|text| assert_ok(&group.leader().publish("S.a", text)));
    group.settle();
    group.pass(5 * SECOND);
    group.pass(5 * SECOND);
    assert!(group.machines[1].damage("precious") > 0);
    group.elect(1, false);
    let rig = group.leader();
    rig.send(NEXT, "", b"3");
    rig.send("$JS.API.DIRECT.GET.S", "", br#"{"seq":2}"#);
    rig.send("$JS.API.STREAM.MSG.GET.S", "", br#"{"seq":2}"#);
    assert_eq!(group.pass(SECOND).iter().map(sequence).collect::<Vec<_>>(), [1]);
    assert_eq!(group.pass(SECOND), []);
    let failed = group.pass(2 * SECOND);
    assert!(says(&failed[0], "409") && error_code(&body(&failed[1])) == Some(10051), "{failed:?}");
    let info = rig.request("$JS.API.CONSUMER.INFO.S.c", "", "");
    assert_eq!((&info["num_pending"], &rig.state("S")["messages"]), (&json!(2), &json!(3)));
}

fn from_route(rig: &Rig, route: &str, shown: &str, reply: &str) -> Vec<Message> {
    let token = |text| Token::new(str::as_bytes(text));
    let message = MessageRef {
        subject: token(shown).unwrap(),
        reply: token(reply),
        headers: &[],
        payload: b"x",
    };
    let envelope = Envelope::borrowed(message).routed_to(token(route).unwrap());
    rig.account().batch(Origin::new(Kind::Route)).publish(&envelope);
    rig.settle()
}

#[test]
fn a_letter_from_a_peer_is_stored_once_even_after_its_slot_has_been_used_again() {
    let group = Group::new(json!({}));
    let send = |seq: u64, term: u64, count: u64| {
        let postmark = format!("$JS.LETTER.FROM.c.1.0.{seq}.1.{term}.{count}");
        from_route(group.leader(), "S.dead", "S.dead", &postmark);
        group.leader().state("S")["messages"].as_u64().unwrap()
    };
    assert_eq!([send(5, 1, 100), send(5, 2, 7), send(3, 2, 8)], [1, 1, 2]);
    group.settle();
    group.elect(1, false);
    assert_eq!([send(5, 1, 200), send(5, 2, 7), send(3, 3, 1), send(9, 3, 2)], [2, 2, 2, 3]);
}

#[test]
fn a_letter_is_sent_again_by_the_next_leader_until_a_peer_has_stored_it() {
    let group = Group::new(json!({"retention": "workqueue"}));
    let metadata = json!({"gnatwire.dead_letter": "DEAD"});
    let rig = group.leader();
    add_consumer(
        rig,
        "c",
        json!({"durable_name": "c", "ack_policy": "explicit", "metadata": metadata}),
    );
    rig.publish("S.a", "x");
    rig.send(rig.fetch("S", "c", 1)[0].reply.as_ref().unwrap(), "", b"+TERM");
    group.settle();
    let _target = group.rigs[1].attach(Kind::Route, "DEAD.>");
    let postmark = group.elect(1, false).remove(0).reply.unwrap();
    from_route(group.leader(), &postmark, &postmark, "$JS.LETTER");
    assert_eq!(group.leader().state("S")["messages"], 0);
}

#[test]
fn a_delivery_from_a_peer_is_stored_as_one_from_this_server_is() {
    let group = Group::new(json!({}));
    from_route(group.leader(), "S.target", "orders.new", "$JS.ACK.O.c.1.1.1.1.0");
    let info = group.leader().api("STREAM.INFO.S", json!({"subjects_filter": ">"}));
    assert_eq!(info["state"]["subjects"], json!({"orders.new": 1}));
}

#[test]
fn no_delivery_or_copy_reaches_a_peer_as_an_ack_or_a_request() {
    for target in ["$JS.API.STREAM.PURGE.X", "$JS.hub.API.INFO", "$JS.ACK.X.c.1.1.1.1.0", "$NRG.x"]
    {
        let rig = Machine::new(1).start();
        let _route = rig.attach(Kind::Route, target);
        rig.create("S", json!({"republish": {"src": "S.a", "dest": target}}));
        add_consumer(&rig, "c", json!({"deliver_subject": target}));
        assert_ok(&rig.publish("S.a", ""));
        assert_eq!(rig.pass(SECOND), []);
    }
}

#[test]
fn authorization_callouts_are_never_stored() {
    let rig = Machine::new(1).start();
    let subjects = json!(["$SYS.REQ.USER.>", "$SYS._INBOX.>"]);
    assert_ok(
        &rig.api("STREAM.CREATE.S", json!({"name": "S", "subjects": subjects, "no_ack": true})),
    );
    for subject in ["$SYS.REQ.USER.AUTH", "$SYS._INBOX.a.b", "$SYS.REQ.USER.INFO"] {
        rig.send_as(Kind::Internal, subject, "", "", b"secret");
    }
    assert_eq!(rig.state("S")["messages"], 1);
}
