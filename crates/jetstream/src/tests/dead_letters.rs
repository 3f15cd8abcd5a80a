//! Dead letters between real streams: what they hold, when they wait, and that each is stored once.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::Message;
use gnatwire_core::routing::{Envelope, Kind, Origin};
use gnatwire_proto::{MessageRef, Token};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::rig::{Machine, Rig, assert_ok, error_code, sequence};

const SECOND: Duration = Duration::from_secs(1);
/// Far longer than the duplicate window.
const DAY: Duration = Duration::from_secs(86_400);

/// Makes or updates the consumer `c` of `S.a.>`. Its ack wait is a second.
pub(super) fn consume(rig: &Rig, metadata: Value) -> Value {
    let config = json!({
        "durable_name": "c", "ack_policy": "explicit", "filter_subject": "S.a.>",
        "max_deliver": 2, "ack_wait": 1_000_000_000, "metadata": metadata,
    });
    rig.api("CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": config}))
}

/// A work queue `S`, whose consumer has terminated `count` messages.
fn terminated(machine: &Machine, prefix: &str, count: usize) -> Rig {
    let rig = machine.start();
    rig.create("S", json!({"retention": "workqueue"}));
    assert_ok(&consume(&rig, json!({"gnatwire.dead_letter": prefix})));
    (0..count).for_each(|n| drop(rig.send(&format!("S.a.{n}"), "", b"poison")));
    rig.settle();
    rig.fetch("S", "c", count).iter().for_each(|delivery| say(&rig, delivery, "+TERM"));
    rig
}

pub(super) fn say(rig: &Rig, delivery: &Message, word: &str) {
    rig.send(delivery.reply.as_ref().unwrap(), "", word.as_bytes());
}

/// A client's message, with a reply subject of its choice.
fn forge(rig: &Rig, subject: &str, reply: &str) {
    let (subject, reply) = (Token::new(subject.as_bytes()).unwrap(), Token::new(reply.as_bytes()));
    let message = MessageRef { subject, reply, headers: b"", payload: b"forged" };
    rig.account().batch(Origin::new(Kind::Client)).publish(&Envelope::borrowed(message));
    rig.settle();
}

pub(super) fn read_all(rig: &Rig, stream: &str) -> Vec<Message> {
    assert_ok(&rig.consume(stream, "reader"));
    rig.fetch(stream, "reader", 1000)
}

pub(super) fn header<'a>(message: &'a Message, name: &str) -> &'a str {
    message.headers.get(name).unwrap_or_default()
}

pub(super) fn counts(rig: &Rig) -> (Value, Value) {
    (rig.state("S")["messages"].take(), rig.state("D")["messages"].take())
}

/// What is logged while `work` runs.
pub(super) fn logged(work: impl FnOnce()) -> String {
    struct Lines(Arc<Mutex<Vec<u8>>>);
    impl std::io::Write for Lines {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let lines = Arc::new(Mutex::new(Vec::new()));
    let shared = Arc::clone(&lines);
    let subscriber = tracing_subscriber::fmt().with_writer(move || Lines(Arc::clone(&shared)));
    // With a single subscriber, tracing would let another test's thread turn a log line off.
    let _other = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::default());
    tracing::subscriber::with_default(subscriber.finish(), work);
    String::from_utf8(lines.lock().clone()).unwrap()
}

#[test]
fn a_message_goes_when_its_last_ack_wait_ends_with_no_pull_waiting() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({"allow_rollup_hdrs": true}));
    rig.create("D", json!({}));
    rig.create("A", json!({}));
    let advisories =
        json!({"name": "A", "subjects": ["$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.>"]});
    assert_ok(&rig.api("STREAM.UPDATE.A", advisories));
    consume(&rig, json!({"gnatwire.dead_letter": "D"}));
    let headers = "Trace: 7\r\nNats-Msg-Id: x\r\nNats-Expected-Stream: S\r\nNats-Rollup: sub\r\nGnatwire-Reason: old";
    assert_ok(&rig.request("S.a.1", headers, "poison"));
    for _ in 0..2 {
        assert_eq!(rig.state("D")["messages"], 0);
        assert_eq!(rig.fetch("S", "c", 1).len(), 1);
        rig.pass(SECOND);
    }

    let [letter] = &read_all(&rig, "D")[..] else { panic!("not one letter") };
    assert_eq!((letter.subject.as_str(), &letter.payload[..]), ("D.S.a.1", &b"poison"[..]));
    let expected = [
        ("Trace", "7"),
        ("Gnatwire-Stream", "S"),
        ("Gnatwire-Consumer", "c"),
        ("Gnatwire-Sequence", "1"),
        ("Gnatwire-Deliveries", "2"),
        ("Gnatwire-Reason", "max_deliver"),
        ("Gnatwire-Hops", "1"),
    ];
    assert_eq!(letter.headers.iter().collect::<Vec<_>>(), expected);
    let info = rig.api("CONSUMER.INFO.S.c", json!({}));
    assert_eq!(
        (&info["num_ack_pending"], &info["ack_floor"]["stream_seq"]),
        (&json!(0), &json!(1))
    );
    assert_eq!(rig.state("A")["messages"], 1);
}

#[test]
fn a_reason_stays_one_short_header() {
    let rig = terminated(&Machine::new(1), "D", 0);
    rig.create("D", json!({}));
    rig.publish("S.a.1", "");
    let words = format!("+TERM bad\r\nNats-Rollup: all\r\n{}", "é".repeat(500));
    say(&rig, &rig.fetch("S", "c", 1)[0], &words);
    rig.settle();
    let letter = read_all(&rig, "D").remove(0);
    let reason = header(&letter, "Gnatwire-Reason");
    assert!(reason.starts_with("terminated: bad  Nats-Rollup: all  é") && reason.len() < 270);
}

#[test]
fn letters_wait_through_a_restart_for_a_stream_and_the_log_says_why() {
    let machine = Machine::new(1);
    let rig = terminated(&machine, "D", 300);
    rig.settle();
    assert!(logged(|| drop(rig.pass(SECOND))).contains("(300 waiting): no stream has answered"));
    rig.crash();

    let rig = machine.start();
    rig.pass(DAY);
    assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["num_ack_pending"], 300);
    assert_eq!(rig.fetch("S", "c", 1), []);
    rig.create("D", json!({"max_msgs": 1, "discard": "new"}));
    let log = logged(|| drop(rig.pass(30 * SECOND)));
    assert!(log.contains("stream D refused it: maximum messages exceeded"), "{log}");
    assert_eq!(log.matches("refused it").count(), 1);
    assert_eq!(counts(&rig), (json!(299), json!(1)));

    assert_ok(&rig.api("STREAM.UPDATE.D", json!({"name": "D", "subjects": ["D.>"]})));
    rig.pass(30 * SECOND);
    assert_eq!(counts(&rig), (json!(0), json!(300)));
}

#[test]
fn tries_come_ever_less_often_and_no_client_can_settle_a_letter() {
    let rig = terminated(&Machine::new(1), "inbox", 1);
    let letter = rig.settle().into_iter().find(|m| m.subject.as_str() == "inbox.S.a.0").unwrap();
    let postmark = letter.reply.as_ref().unwrap();
    rig.create("D", json!({}));
    rig.send(postmark, "", br#"{"stream":"D","seq":1}"#);
    forge(&rig, postmark, "$JS.LETTER");
    // This has a real stream send a real PubAck there.
    forge(&rig, "D.x", postmark);
    rig.send("$JS.ACK.S.c.1.1.1.0.0", "", b"+ACK");
    rig.settle();

    let tries: Vec<_> = (1..100).filter(|_| !rig.pass(SECOND).is_empty()).collect();
    assert_eq!(tries, [1, 3, 7, 15, 31, 61, 91]);
    assert_eq!(rig.state("S")["messages"], 1);

    // Nor has the forgery made the stream take the letter for stored.
    assert_ok(&rig.api("STREAM.UPDATE.D", json!({"name": "D", "subjects": ["inbox.S.>"]})));
    rig.pass(30 * SECOND);
    assert_eq!(counts(&rig), (json!(0), json!(2)));
}

#[test]
fn a_stream_that_would_not_keep_a_letter_gives_no_receipt() {
    let rig = terminated(&Machine::new(1), "D", 1);
    rig.settle();
    rig.create("D", json!({"retention": "interest", "no_ack": true}));
    assert!(logged(|| drop(rig.pass(DAY))).contains("no consumer is interested"));
    assert_eq!(counts(&rig), (json!(1), json!(0)));
    rig.consume("D", "reader");
    rig.pass(30 * SECOND);
    assert_eq!(counts(&rig), (json!(0), json!(1)));
}

#[test]
fn a_waiting_letter_holds_its_key_until_dead_letters_are_turned_off() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    consume(&rig, json!({"gnatwire.dead_letter": "D", "gnatwire.order_by": "subject"}));
    (0..2).for_each(|_| assert_ok(&rig.publish("S.a.1", "")));
    say(&rig, &rig.fetch("S", "c", 9)[0], "+TERM");
    assert_eq!(rig.fetch("S", "c", 9), []);
    assert_ok(&consume(&rig, json!({"gnatwire.order_by": "subject"})));
    assert_eq!(rig.fetch("S", "c", 9).iter().map(sequence).collect::<Vec<_>>(), [2]);
}

#[test]
fn a_letter_goes_with_its_message_and_the_log_says_so() {
    let rig = terminated(&Machine::new(1), "D", 1);
    rig.settle();
    let log = logged(|| assert_ok(&rig.api("STREAM.PURGE.S", json!({}))));
    assert!(log.contains("the letter is dropped"), "{log}");
    assert_eq!(rig.api("CONSUMER.INFO.S.c", json!({}))["num_ack_pending"], 0);
}

#[test]
fn a_waiting_letter_keeps_its_consumer_from_expiring() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    let config = json!({"ack_policy": "explicit", "metadata": {"gnatwire.dead_letter": "D"}});
    assert_ok(&rig.api("CONSUMER.CREATE.S.c", json!({"stream_name": "S", "config": config})));
    rig.publish("S.a.1", "");
    say(&rig, &rig.fetch("S", "c", 1)[0], "+TERM");
    rig.settle();
    rig.pass(DAY);
    rig.create("D", json!({}));
    rig.pass(DAY);
    rig.pass(DAY);
    assert_eq!(
        (&rig.state("D")["messages"], &rig.state("S")["consumer_count"]),
        (&json!(1), &json!(0))
    );
}

#[test]
fn a_new_consumer_or_a_new_target_starts_afresh() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    rig.create("D", json!({}));
    rig.publish("S.a.1", "");
    for (round, letters) in [1, 2, 1].into_iter().enumerate() {
        if round == 2 {
            rig.api("STREAM.DELETE.D", json!({}));
            rig.create("D", json!({}));
        }
        consume(&rig, json!({"gnatwire.dead_letter": "D"}));
        say(&rig, &rig.fetch("S", "c", 1)[0], "+TERM");
        rig.pass(SECOND);
        assert_eq!(rig.state("D")["messages"], letters);
        rig.api("CONSUMER.DELETE.S.c", json!({}));
    }
}

const MESSAGES: u64 = 9;

/// Gives up every message of `c`, by both ways, while a worker empties the work queue that holds
/// the letters. Returns when the power goes.
fn work(rig: &Rig, machine: &Machine, target: &str, seen: &mut Vec<(u64, String)>) {
    for _ in 0..MESSAGES {
        for delivery in
            rig.fetch("S", "c", 3).iter().filter(|delivery| !sequence(delivery).is_multiple_of(3))
        {
            say(rig, delivery, "+TERM");
        }
        rig.pass(SECOND);
        for letter in rig.fetch(target, "worker", 9) {
            seen.push((sequence(&letter), header(&letter, "Gnatwire-Sequence").to_owned()));
            rig.ack(&letter);
        }
        if !machine.disk.has_power() {
            return;
        }
    }
}

/// Cuts the power so many operations into the work, and returns whether it got that far.
fn cut_after(operations: u64, target: &str) -> bool {
    let machine = Machine::new(operations);
    let prefix = format!("{target}.dead");
    let rig = terminated(&machine, &prefix, 0);
    rig.create("D", json!({"retention": "workqueue"}));
    let config = json!({"durable_name": "worker", "ack_policy": "explicit", "filter_subject": format!("{prefix}.>")});
    let request = json!({"stream_name": target, "config": config});
    assert_eq!(error_code(&rig.api(&format!("CONSUMER.CREATE.{target}.worker"), request)), None);
    // Large enough for checkpoints.
    (0..MESSAGES).for_each(|n| assert_ok(&rig.publish(&format!("S.a.{n}"), &"x".repeat(2000))));

    let mut seen = Vec::new();
    machine.disk.cut_power_at(machine.disk.operations() + operations);
    work(&rig, &machine, target, &mut seen);
    drop(rig);
    let was_cut = !machine.disk.has_power();
    machine.disk.restart();
    machine.pass(DAY);

    let rig = machine.start();
    work(&rig, &machine, target, &mut seen);
    // The worker may get a letter again, but then it is the same message of the target.
    seen.sort();
    seen.dedup();
    let mut letters: Vec<u64> = seen.iter().map(|(_, source)| source.parse().unwrap()).collect();
    letters.sort_unstable();
    assert_eq!(letters, Vec::from_iter(1..=MESSAGES), "cut after {operations}, to {target}");
    assert_eq!(counts(&rig), (json!(0), json!(0)));
    let stored = rig.state(target)["last_seq"].as_u64().unwrap();
    assert_eq!(stored, if target == "S" { 2 * MESSAGES } else { MESSAGES });
    was_cut
}

#[test]
fn a_power_cut_and_a_long_outage_neither_lose_nor_double_a_letter_to_another_stream() {
    assert!((0..).take_while(|&operations| cut_after(operations, "D")).count() > 40);
}

#[test]
fn a_power_cut_and_a_long_outage_neither_lose_nor_double_a_letter_to_its_own_stream() {
    assert!((0..).take_while(|&operations| cut_after(operations, "S")).count() > 40);
}
