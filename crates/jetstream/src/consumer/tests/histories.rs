//! Seeded histories, each run twice: straight through, and with checkpoints and crashes between the
//! steps. The straight run is also held against a plain model.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gnatwire_jetstream_api::{ConsumerInfo, Retention};
use gnatwire_store::Sequence;
use gnatwire_subject::Filter;
use serde_json::{Value, json};

use super::rig::{MS, Rig, ack_subject};
use crate::outbox::Sent;

const NAMES: [&str; 3] = ["C", "D", "E"];
const FILTERS: [&[&str]; 6] = [&[], &["s.a"], &["s.b"], &["s.c"], &["s.a", "s.c"], &["s.*"]];

#[derive(Debug)]
enum Step {
    Create(&'static str, Value),
    Delete(&'static str),
    Publish(String),
    Remove(u64),
    Purge(Option<&'static str>, u64),
    Expire(u64),
    Pull(&'static str, u64),
    Say(&'static str, u64, &'static str),
    Wait(u64),
}

fn choose<T: Copy>(random: &mut Rng, options: &[T]) -> T {
    options[random.usize(..options.len())]
}

fn next_step(random: &mut Rng, rig: &Rig, model: &Model) -> Step {
    let name = choose(random, &NAMES);
    let state = rig.store.state();
    let seq = random.u64(state.first.0.min(state.last.0)..=state.last.0 + 1);
    match random.u8(..100) {
        0..8 => {
            // What an update may not change depends on the name alone.
            let (acks, start) = match name {
                "D" if rig.config.retention != Retention::WorkQueue => ("all", "new"),
                "E" if rig.config.retention != Retention::WorkQueue => {
                    (choose(random, &["none", "explicit"]), choose(random, &["last", "all"]))
                }
                _ => ("explicit", "all"),
            };
            Step::Create(
                name,
                json!({
                    "ack_policy": acks,
                    "deliver_policy": start,
                    "filter_subjects": choose(random, &FILTERS),
                    "max_deliver": choose(random, &[-1, 2, 3]),
                    "max_ack_pending": choose(random, &[0, 0, 4]),
                    "ack_wait": choose(random, &[200 * MS, 700 * MS]),
                    "backoff": choose(random, &[&[][..], &[], &[100 * MS, 900 * MS]]),
                }),
            )
        }
        8 => Step::Delete(name),
        9..32 => Step::Publish((0..random.usize(1..4)).map(|_| random.char('a'..='c')).collect()),
        32..38 => Step::Remove(seq),
        38..41 => Step::Purge(choose(random, &[None, Some("s.a"), Some("s.b"), Some("s.*")]), seq),
        41 => Step::Expire(seq),
        42..62 => Step::Pull(name, random.u64(1..5)),
        62..92 => {
            let held = model.get(name).and_then(|record| random.choice(&record.unacked).copied());
            let words = ["+ACK", "+ACK", "+ACK", "-NAK", "-NAK", "-NAK 300ms", "+WPI", "+TERM"];
            Step::Say(
                name,
                held.filter(|_| random.u8(..8) > 0).unwrap_or(seq),
                choose(random, &words),
            )
        }
        _ => Step::Wait(random.u64(..500) * MS),
    }
}

/// Returns what the step sent, and every consumer's info afterwards.
fn play(rig: &mut Rig, step: &Step) -> (Vec<Sent>, Vec<ConsumerInfo>) {
    match *step {
        Step::Create(name, ref config) => _ = rig.try_create(name, config.clone()),
        Step::Delete(name) => _ = rig.step(|consumers, turn| consumers.delete(name, turn)),
        Step::Publish(ref letters) => rig.publish(letters),
        Step::Remove(seq) => rig.remove(seq),
        Step::Purge(filter, below) => rig.purge(filter, below),
        Step::Expire(below) => rig.expire(below),
        Step::Pull(name, batch) => {
            // No pull outlives a restart, so none outlives its step.
            rig.ask(name, "inbox", &json!({"batch": batch, "expires": 1}).to_string());
            rig.wait(1);
        }
        Step::Say(name, seq, word) => rig.say(name, seq, word, Some("confirm")),
        Step::Wait(nanos) => rig.wait(nanos),
    }
    (rig.take(), rig.step(|consumers, turn| consumers.list(0, 9, turn)).unwrap())
}

/// What one consumer has been seen to do.
#[derive(Debug, Default)]
struct Record {
    /// The stored messages that it has yet to deliver.
    ahead: BTreeSet<u64>,
    unacked: BTreeSet<u64>,
}

type Model = BTreeMap<String, Record>;

fn check_deliveries(model: &mut Model, step: &Step, sent: &[Sent], infos: &[ConsumerInfo]) {
    let policy =
        |name| infos.iter().find(|info| info.name == name).map(|i| i.config.ack_policy.as_str());
    for ack in sent.iter().filter_map(ack_subject) {
        let name = str::from_utf8(ack.consumer).unwrap();
        let record = model.get_mut(name).unwrap();
        if ack.deliveries == 1 {
            assert_eq!(record.ahead.pop_first(), Some(ack.stream_seq), "a message was skipped");
            record.unacked.extend((policy(name) != Some("none")).then_some(ack.stream_seq));
        } else {
            assert!(record.unacked.contains(&ack.stream_seq), "an acked message came back");
        }
        assert_eq!(ack.pending, record.ahead.len() as u64);
    }
    if let Step::Say(name, acked, "+ACK" | "+TERM") = *step
        && let Some(record) = model.get_mut(name).filter(|_| !sent.is_empty())
    {
        let covers_earlier = policy(name) == Some("all");
        record.unacked.retain(|&seq| seq > acked || (seq < acked && !covers_earlier));
    }
}

/// Counts afresh what each consumer has ahead of it, and checks that retention agrees.
fn recount(model: &mut Model, step: &Step, rig: &mut Rig, infos: &[ConsumerInfo]) {
    let stored = rig.stored();
    model.retain(|name, _| infos.iter().any(|info| info.name == *name));
    let stream_removes = matches!(step, Step::Remove(_) | Step::Purge(..) | Step::Expire(_));
    for info in infos {
        let filters: Vec<_> =
            info.config.filters().map(|text| Filter::new(text).unwrap()).collect();
        let record = model.entry(info.name.clone()).or_default();
        let mut matches = |seq| {
            let meta = rig.store.meta(Sequence(seq)).unwrap().unwrap();
            filters.is_empty() || filters.iter().any(|filter| filter.matches(meta.subject))
        };
        let ahead =
            stored.iter().copied().filter(|&seq| seq > info.delivered.stream_seq && matches(seq));
        let before = std::mem::replace(&mut record.ahead, ahead.collect());
        assert_eq!(info.num_pending, record.ahead.len() as u64);
        if !matches!(step, Step::Create(name, _) if *name == info.name) {
            let mut remaining = before.iter().filter(|seq| stored.contains(seq));
            assert!(remaining.all(|seq| record.ahead.contains(seq)), "it moved past a message");
            if !stream_removes && rig.config.retention != Retention::WorkQueue {
                let mut needed = before.iter().chain(&record.unacked);
                assert!(needed.all(|seq| stored.contains(seq)), "a needed message was dropped");
            }
        }
        record.unacked.retain(|seq| stored.contains(seq));
        assert!(info.num_ack_pending <= record.unacked.len() as u64);
    }
    if rig.config.retention == Retention::Interest {
        let is_needed =
            |seq| model.values().any(|r| r.ahead.contains(seq) || r.unacked.contains(seq));
        assert!(stored.iter().all(is_needed), "a message was kept for nobody");
    }
}

fn run_histories(retention: Retention) {
    let mut deliveries = 0;
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let (mut straight, mut crashing) = (Rig::with(retention), Rig::with(retention));
        let mut model = Model::new();
        for number in 0..250 {
            let step = next_step(&mut random, &straight, &model);
            println!("seed {seed}, step {number}: {step:?}");
            let (sent, infos) = play(&mut straight, &step);
            check_deliveries(&mut model, &step, &sent, &infos);
            recount(&mut model, &step, &mut straight, &infos);
            deliveries += sent.iter().filter_map(ack_subject).count();
            assert_eq!(play(&mut crashing, &step), (sent, infos));
            assert_eq!(crashing.stored(), straight.stored());
            assert_eq!(crashing.events.len(), straight.events.len());
            if random.u8(..8) == 0 {
                crashing.checkpoint();
            }
            if random.u8(..4) == 0 {
                crashing.restart();
            }
        }
    }
    assert!(deliveries > 100, "{deliveries}");
}

#[test]
fn counts_are_exact_and_restarts_do_not_show_on_a_limits_stream() {
    run_histories(Retention::Limits);
}

#[test]
fn counts_are_exact_and_restarts_do_not_show_on_an_interest_stream() {
    run_histories(Retention::Interest);
}

#[test]
fn counts_are_exact_and_restarts_do_not_show_on_a_work_queue() {
    run_histories(Retention::WorkQueue);
}
