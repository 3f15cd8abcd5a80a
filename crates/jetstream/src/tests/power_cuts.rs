//! The power goes at every write and sync of a mixed workload. What comes back must be what a model
//! had at some point from the last step that was acknowledged to the last that was sent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use super::rig::{Machine, Rig, body, error_code, sequence};

const SEED: u64 = 2;
const STEPS: usize = 45;
/// `L` keeps this many messages, and `Q` is a work queue.
const MAX_MESSAGES: usize = 6;

#[derive(Debug, Clone, Default, PartialEq)]
struct StreamModel {
    last: u64,
    messages: BTreeMap<u64, String>,
    /// If there is a consumer, the messages that it has yet to ack.
    unacked: Option<BTreeSet<u64>>,
}

impl StreamModel {
    fn remove_if(&mut self, gone: impl Fn(u64) -> bool) {
        self.messages.retain(|&seq, _| !gone(seq));
        self.unacked.iter_mut().for_each(|unacked| unacked.retain(|&seq| !gone(seq)));
    }
}

type Model = BTreeMap<&'static str, StreamModel>;

/// The states that a restart may find, and the publishes that were acknowledged.
#[derive(Default)]
struct History {
    possible: Vec<Model>,
    ids: BTreeMap<&'static str, Vec<(String, u64)>>,
    /// The kinds of step that were taken, besides publishing and creating a stream.
    kinds: BTreeSet<&'static str>,
}

struct Workload<'a> {
    rig: &'a Rig,
    rng: fastrand::Rng,
    model: Model,
    history: History,
}

impl Workload<'_> {
    /// Runs until it ends or something fails.
    fn run(rig: &Rig, seed: u64) -> History {
        let rng = fastrand::Rng::with_seed(seed);
        let mut workload = Workload { rig, rng, model: Model::new(), history: History::default() };
        for _ in 0..STEPS {
            workload.history.possible = vec![workload.model.clone()];
            let acknowledged = workload.step();
            workload.history.possible.push(workload.model.clone());
            if !acknowledged {
                return workload.history;
            }
        }
        History { possible: vec![workload.model], ..workload.history }
    }

    fn step(&mut self) -> bool {
        let (rig, name) = (self.rig, ["L", "Q"][self.rng.usize(..2)]);
        let ok = |answer: Value| error_code(&answer).is_none();
        let Some(stream) = self.model.get_mut(name) else {
            self.model.insert(name, StreamModel::default());
            let config = match name {
                "L" => json!({"max_msgs": MAX_MESSAGES, "duplicate_window": 3_600_000_000_000_u64}),
                _ => json!({"retention": "workqueue", "duplicate_window": 3_600_000_000_000_u64}),
            };
            return ok(rig.try_create(name, config));
        };
        let some_message = self.rng.choice(stream.messages.keys().copied());
        match (self.rng.u32(..20), some_message) {
            (0, _) => {
                self.history.kinds.insert("delete stream");
                self.model.remove(name);
                self.history.ids.remove(name);
                ok(rig.api(&format!("STREAM.DELETE.{name}"), json!({})))
            }
            (1, _) if stream.unacked.take().is_some() => {
                self.history.kinds.insert("delete consumer");
                ok(rig.api(&format!("CONSUMER.DELETE.{name}.c"), json!({})))
            }
            (1..=6, _) if stream.unacked.is_none() => {
                self.history.kinds.insert("create consumer");
                stream.unacked = Some(stream.messages.keys().copied().collect());
                ok(rig.consume(name, "c"))
            }
            (2..=6, _) if stream.unacked.as_ref().is_some_and(|unacked| !unacked.is_empty()) => {
                self.history.kinds.insert("ack");
                // What was delivered before and not acked comes again.
                rig.pass(Duration::from_secs(31));
                let deliveries = rig.fetch(name, "c", 2);
                let Some(delivery) = self.rng.choice(&deliveries) else { return false };
                let acked = sequence(delivery);
                stream.remove_if(|seq| name == "Q" && seq == acked);
                stream.unacked.as_mut().unwrap().remove(&acked);
                rig.ack(delivery)
            }
            (7..=8, Some(gone)) => {
                self.history.kinds.insert("remove");
                stream.remove_if(|seq| seq == gone);
                let request = json!({"seq": gone, "no_erase": self.rng.bool()});
                ok(rig.api(&format!("STREAM.MSG.DELETE.{name}"), request))
            }
            (9, Some(below)) => {
                self.history.kinds.insert("purge");
                stream.remove_if(|seq| seq < below);
                ok(rig.api(&format!("STREAM.PURGE.{name}"), json!({"seq": below})))
            }
            _ => self.publish_some(name),
        }
    }

    fn publish_some(&mut self, name: &'static str) -> bool {
        let mut sent = Vec::new();
        for _ in 0..self.rng.usize(1..4) {
            let stream = self.model.get_mut(name).unwrap();
            let (id, seq) = (format!("{:x}", self.rng.u64(..)), stream.last + 1);
            let payload = id.repeat(self.rng.usize(1..90));
            self.rig.send(
                &format!("{name}.{}", seq % 3),
                &format!("Nats-Msg-Id: {id}"),
                payload.as_bytes(),
            );
            stream.last = seq;
            stream.messages.insert(seq, payload);
            stream.unacked.iter_mut().for_each(|unacked| unacked.extend([seq]));
            if name == "L" && stream.messages.len() > MAX_MESSAGES {
                let oldest = *stream.messages.keys().next().unwrap();
                stream.remove_if(|seq| seq == oldest);
            }
            self.history.possible.push(self.model.clone());
            sent.push((id, seq));
        }
        let answers = self.rig.settle();
        assert_eq!(answers.len(), sent.len(), "every publish is answered");
        let stored = answers
            .iter()
            .zip(&sent)
            .filter(|(answer, (_, seq))| body(answer)["seq"] == *seq)
            .count();
        self.history.possible.drain(..stored);
        self.history.ids.entry(name).or_default().extend_from_slice(&sent[..stored]);
        stored == sent.len()
    }
}

fn observe(rig: &Rig) -> Model {
    let mut model = Model::new();
    rig.pass(Duration::from_secs(31));
    for name in ["L", "Q"] {
        let state = rig.state(name);
        let Some(last) = state["last_seq"].as_u64() else { continue };
        let mut stream = StreamModel { last, ..StreamModel::default() };
        if state["consumer_count"] == 1 {
            stream.unacked = Some(rig.fetch(name, "c", 500).iter().map(sequence).collect());
        }
        rig.api(&format!("CONSUMER.DELETE.{name}.c"), json!({}));
        rig.consume(name, "all");
        for message in rig.fetch(name, "all", 500) {
            stream
                .messages
                .insert(sequence(&message), String::from_utf8(message.payload.to_vec()).unwrap());
        }
        assert_eq!(state["messages"], stream.messages.len());
        model.insert(name, stream);
    }
    model
}

/// Says what is wrong after a cut at `operation`, and how many operations there were.
fn cut_at(seed: u64, operation: u64, syncs_work: bool) -> Result<u64, String> {
    let machine = Machine::new(seed ^ operation << 8);
    machine.disk.cut_power_at(operation);
    let mut history = History { possible: vec![Model::new()], ..History::default() };
    let mut operations = operation;
    match machine.start_with(|_| {}) {
        Ok(rig) => {
            machine.disk.ignore_syncs(!syncs_work);
            history = Workload::run(&rig, seed);
            drop(rig);
            operations = machine.disk.operations();
        }
        Err(_) => assert!(!machine.disk.has_power()),
    }
    machine.disk.restart();

    let rig = machine.start_with(|_| {}).map_err(|error| error.to_string())?;
    rig.jetstream.health()?;
    let found = observe(&rig);
    if !history.possible.contains(&found) {
        return Err(format!("found {found:?}\nand not one of {:?}", history.possible));
    }
    for (name, ids) in history.ids.iter().filter(|(name, _)| found.contains_key(*name)) {
        for (id, seq) in ids {
            let answer = rig.request(&format!("{name}.0"), &format!("Nats-Msg-Id: {id}"), "");
            if answer != json!({"stream": name, "seq": seq, "duplicate": true}) {
                return Err(format!("the id of {seq} was forgotten: {answer}"));
            }
        }
    }
    match machine.disk.files().iter().find(|(path, _)| path.to_string_lossy().contains("aside")) {
        Some((path, _)) => Err(format!("{path:?} was left unexplained")),
        None => Ok(operations),
    }
}

#[test]
fn a_power_cut_loses_nothing_acknowledged_and_revives_nothing_removed() {
    let operations = cut_at(SEED, u64::MAX, true).unwrap();
    for operation in 0..operations {
        if let Err(fault) = cut_at(SEED, operation, true) {
            panic!("cut at operation {operation} of {operations}: {fault}");
        }
    }
}

#[test]
fn the_workload_has_every_kind_of_step() {
    assert_eq!(Workload::run(&Machine::new(SEED).start(), SEED).kinds.len(), 6);
}

#[test]
fn without_syncs_the_same_check_fails() {
    let operations = cut_at(SEED, u64::MAX, true).unwrap();
    assert!(
        (operations / 4..operations / 2).any(|operation| cut_at(SEED, operation, false).is_err())
    );
}
