//! Per-key order.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gnatwire_jetstream_api::Retention;
use serde_json::{Value, json};

use super::rig::{MS, Rig, SECOND, ack_subject};
use crate::consumer::limits::MAX_PARKED;

fn by(key: &str, mut config: Value) -> Value {
    config["metadata"] = json!({"gnatwire.order_by": key});
    config
}

#[test]
fn a_busy_key_waits_while_the_others_flow() {
    let mut rig = Rig::new();
    rig.create(by("subject", json!({})));
    rig.publish("aabac");
    assert_eq!(rig.fetch(9), [1, 3, 5]);
    assert_eq!(rig.state(), "delivered 3/5 floor 0/0 unacked 3 redelivered 0 ahead 2");
    rig.say("C", 2, "+ACK", Some("confirm"));
    assert_eq!(rig.take(), [], "what has not been delivered cannot be acked");

    rig.tell(1, "-NAK 1s");
    assert_eq!(rig.fetch(9), [0; 0]);
    rig.wait(SECOND);
    assert_eq!(rig.pull(json!({"batch": 3})), ["1x2"]);
    rig.ack(1);
    assert_eq!(rig.heard(), ["2"]);
    rig.tell(2, "+TERM");
    assert_eq!(rig.heard(), ["4"]);
    [3, 4, 5].into_iter().for_each(|seq| rig.ack(seq));
    assert_eq!(rig.state(), "delivered 6/5 floor 6/5 unacked 0 redelivered 0 ahead 0");
}

#[test]
fn a_key_is_the_tokens_at_its_positions() {
    for (key, first) in
        [("2", &[1, 3, 5][..]), ("3", &[1, 2, 4, 5]), ("3, 2", &[1, 2, 3, 4, 5]), ("9", &[1])]
    {
        let mut rig = Rig::new();
        rig.create(by(key, json!({})));
        for subject in ["s.a.bc", "s.a.c", "s.ab.c", "s.a", "s.b.a", "s.a.bc.d"] {
            rig.publish_to(subject, b"", b"");
        }
        assert_eq!(rig.fetch(9), first, "{key}");
    }
}

#[test]
fn parked_messages_do_not_count_against_max_ack_pending() {
    let mut rig = Rig::new();
    rig.create(by("subject", json!({"max_ack_pending": 2})));
    rig.publish("aaaabc");
    assert_eq!(rig.pull(json!({"batch": 9})), ["1", "5"]);
    rig.ack(1);
    assert_eq!(rig.heard(), ["2"]);
}

#[test]
fn looking_ahead_is_bounded() {
    let mut rig = Rig::new();
    rig.store = gnatwire_store::Store::memory();
    for _ in 0..=MAX_PARKED {
        rig.store.append(rig.now, b"s.a", b"", b"").unwrap();
    }
    rig.publish("b");
    rig.create(by("subject", json!({})));
    assert_eq!(rig.fetch(9), [1]);
    rig.ack(1);
    assert_eq!(rig.fetch(9), [2, MAX_PARKED as u64 + 2]);
}

#[test]
fn the_next_of_a_key_waits_until_the_ack_before_it_is_committed() {
    let mut rig = Rig::new();
    rig.create(by("subject", json!({})));
    rig.publish("aa");
    assert_eq!(rig.pull(json!({"batch": 2})), ["1"]);
    rig.input(|consumers, turn| {
        consumers.ack(b"$JS.ACK.S.C.1.1.1.0.0", None, b"", turn);
        consumers.run(turn).unwrap();
    });
    rig.out.end_step(7);
    assert!(rig.out.release(6).is_none());
    assert_eq!(rig.out.release(7).map(|packets| packets.iter().count()), Some(1));
}

#[test]
fn a_narrower_filter_lets_go_of_what_is_parked_outside_it() {
    let mut rig = Rig::with(Retention::Interest);
    rig.create(by("subject", json!({})));
    rig.publish("aabb");
    assert_eq!(rig.fetch(9), [1, 3]);
    rig.create(by("subject", json!({"filter_subject": "s.b"})));
    assert_eq!(rig.stored(), [1, 3, 4]);
    [1, 3].into_iter().for_each(|seq| rig.ack(seq));
    assert_eq!(rig.fetch(9), [4]);
}

/// The messages that are still to be done with: each one's key, and how often it was delivered.
#[derive(Default)]
struct Model(BTreeMap<u64, (char, u64)>);

impl Model {
    /// The first of each key, with its count.
    fn heads(&self) -> BTreeMap<u64, u64> {
        let mut keys = BTreeSet::new();
        let heads = self.0.iter().filter(|(_, (key, _))| keys.insert(*key));
        heads.map(|(&seq, &(_, count))| (seq, count)).collect()
    }

    /// Checks what the consumer has done since the last call. Returns how many it delivered.
    fn follow(&mut self, rig: &mut Rig) -> usize {
        for advisory in rig.advisories("MAX_DELIVERIES") {
            self.0.remove(&advisory["stream_seq"].as_u64().unwrap());
        }
        rig.events.clear();
        let sent = rig.take();
        let deliveries: Vec<_> = sent.iter().filter_map(ack_subject).collect();
        for ack in &deliveries {
            assert_eq!(self.heads().get(&ack.stream_seq), Some(&(ack.deliveries - 1)), "{ack:?}");
            self.0.get_mut(&ack.stream_seq).unwrap().1 += 1;
        }
        deliveries.len()
    }
}

#[test]
fn only_the_oldest_of_a_key_is_in_flight_through_naks_timeouts_removals_and_restarts() {
    let mut deliveries = 0;
    for seed in 0..12 {
        let retention = [Retention::Limits, Retention::Interest, Retention::WorkQueue][seed % 3];
        let (mut rig, mut model) = (Rig::with(retention), Model::default());
        let mut random = Rng::with_seed(seed as u64);
        rig.create(by("2", json!({"ack_wait": 500 * MS, "max_deliver": 4})));
        for step in 0..400 {
            println!("seed {seed}, step {step}");
            let held = model.heads().into_iter().filter(|&(_, count)| count > 0);
            let held = random.choice(held.map(|(seq, _)| seq).collect::<Vec<_>>());
            let any = random.choice(model.0.keys().copied());
            match (random.u8(..100), held, any) {
                (0..14, Some(seq), _) => {
                    rig.tell(seq, ["+ACK", "+ACK", "+TERM"][random.usize(..3)]);
                    model.0.remove(&seq);
                }
                (14..26, Some(seq), _) => {
                    rig.tell(seq, ["-NAK", "-NAK 200ms", "+WPI"][random.usize(..3)]);
                }
                (26..31, _, Some(seq)) => {
                    rig.remove(seq);
                    model.0.remove(&seq);
                }
                (31, _, Some(below)) => {
                    rig.purge(Some("s.a.*"), below);
                    model.0.retain(|&seq, (key, _)| seq >= below || *key != 'a');
                }
                (32, _, Some(below)) => {
                    rig.expire(below);
                    model.0.retain(|&seq, _| seq >= below);
                }
                (33..40, ..) => rig.wait(random.u64(..400) * MS),
                (40..43, ..) => rig.checkpoint(),
                (43..49, ..) => rig.restart(),
                (49..72, ..) => {
                    let batch = random.usize(1..6);
                    rig.ask("C", "inbox", &json!({"batch": batch, "no_wait": true}).to_string());
                    let count = model.follow(&mut rig);
                    assert!(
                        count == batch || !model.heads().values().any(|&n| n == 0),
                        "a free key waits"
                    );
                    deliveries += count;
                }
                _ => {
                    let key = random.char('a'..='e');
                    rig.publish_to(&format!("s.{key}.{step}"), b"", b"");
                    model.0.insert(rig.store.state().last.0, (key, 0));
                }
            }
            model.follow(&mut rig);
            let (info, ahead) = (rig.info("C"), model.0.values().filter(|(_, n)| *n == 0).count());
            assert_eq!(info.num_pending, ahead as u64);
            assert_eq!(info.num_ack_pending, (model.0.len() - ahead) as u64);
            assert!(model.0.keys().all(|&seq| seq > info.ack_floor.stream_seq));
            let stored = rig.stored();
            assert!(model.0.keys().all(|seq| stored.contains(seq)));
        }
    }
    assert!(deliveries > 500, "{deliveries}");
}
