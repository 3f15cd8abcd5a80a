//! From a seed to a history.

use fastrand::Rng;
use serde_json::{Value, json};

use super::step::{History, Step};
use crate::Stop;

const STEPS: usize = 120;
const SUBJECTS: [&str; 5] = ["s.a", "s.b", "s.c", "s.x.a", "s.x.b"];
const FILTERS: [&str; 8] = ["s.a", "s.b", "s.c", "s.x.a", "s.*", "s.x.*", "s.*.b", "s.>"];
const CONSUMERS: [&str; 3] = ["A", "B", "C"];
/// Long enough that nothing is redelivered, or forgotten as a duplicate, by the clock.
const HOUR_IN_NANOSECONDS: u64 = 3_600_000_000_000;

/// With `restarts`, there are some among the steps, and the stream is kept in files.
pub(super) fn history(seed: u64, restarts: bool) -> History {
    let mut dice = Dice { rng: Rng::with_seed(seed), retention: "limits" };
    let config = dice.stream(restarts);
    // Some exclusions hold only while there are consumers, so they start late in some histories.
    let first_consumer = dice.pick(&[0, 0, 10, STEPS / 2]);
    let mut steps = Vec::new();
    for index in 0..STEPS {
        steps.push(if index >= first_consumer && dice.percent(50) {
            dice.consumer_step()
        } else {
            dice.stream_step(index)
        });
        if restarts && dice.percent(12) {
            steps.push(Step::Restart(dice.pick(&[Stop::Terminate, Stop::Kill])));
        }
    }
    History { config, steps }
}

struct Dice {
    rng: Rng,
    retention: &'static str,
}

impl Dice {
    fn percent(&mut self, chance: u8) -> bool {
        self.rng.u8(..100) < chance
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// The same on 32-bit and 64-bit machines, unlike `Rng::usize`.
    fn below(&mut self, bound: usize) -> usize {
        self.rng.u32(..) as usize % bound
    }

    fn sequence(&mut self) -> String {
        format!("~{}", self.pick(&[0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 9]))
    }

    fn stream(&mut self, in_files: bool) -> Value {
        self.retention = self.pick(&["limits", "limits", "interest", "workqueue"]);
        let mut config = json!({
            "name": "S",
            "subjects": ["s.>"],
            "retention": self.retention,
            "storage": if in_files || self.percent(60) { "file" } else { "memory" },
            "discard": self.pick(&["old", "old", "new"]),
            "duplicate_window": HOUR_IN_NANOSECONDS,
            "allow_direct": true,
            "allow_rollup_hdrs": self.percent(70),
        });
        for _ in 0..self.below(4) {
            let (field, value) = self.limit();
            config[field] = value;
        }
        if config["discard"] == "new" && config["max_msgs_per_subject"].as_i64() > Some(0) {
            config["discard_new_per_subject"] = self.percent(50).into();
        }
        if self.percent(10) {
            config["first_seq"] = 1000.into();
        }
        config
    }

    fn limit(&mut self) -> (&'static str, Value) {
        let (field, values) = self.pick(&[
            ("max_msgs", [-1, 3, 8, 20]),
            ("max_bytes", [-1, 300, 700, 1500]),
            ("max_msgs_per_subject", [-1, 1, 2, 4]),
            ("max_msgs_per_subject", [-1, 1, 3, 6]),
            ("max_msg_size", [-1, 50, 70, 100]),
        ]);
        (field, self.pick(&values).into())
    }

    fn stream_step(&mut self, index: usize) -> Step {
        match self.below(100) {
            0..66 => self.publish(index),
            66..74 => Step::Delete(json!({"seq": self.sequence(), "no_erase": self.percent(60)})),
            74..80 => self.purge(),
            80..86 => Step::Get(self.query()),
            86..91 => Step::DirectGet(self.query()),
            91..95 => Step::DirectGet(self.batch_query()),
            95..99 => Step::Update([self.limit()].into_iter().collect()),
            _ => Step::Update(json!({"discard": self.pick(&["old", "new"])})),
        }
    }

    fn publish(&mut self, index: usize) -> Step {
        let mut headers = Vec::new();
        if self.percent(30) {
            headers.push(format!("Nats-Msg-Id: id{}", self.below(12)));
        }
        let subject_sequence = format!("Nats-Expected-Last-Subject-Sequence: {}", self.sequence());
        match self.below(40) {
            0 => headers.push(format!("Nats-Expected-Stream: {}", self.pick(&["S", "T"]))),
            1 | 2 => headers.push(format!("Nats-Expected-Last-Sequence: ~{}", self.pick(&[1, 2]))),
            3 => headers.push(format!("Nats-Expected-Last-Msg-Id: id{}", self.below(12))),
            4 => headers.push("Nats-Expected-Last-Subject-Sequence: 0".into()),
            5 | 6 => headers.push(subject_sequence),
            7 => headers.extend([
                subject_sequence,
                format!("Nats-Expected-Last-Subject-Sequence-Subject: {}", self.pick(&FILTERS)),
            ]),
            8..=10 => headers.push(format!("Nats-Rollup: {}", self.pick(&["sub", "sub", "all"]))),
            11 => headers.push("Colour: green".into()),
            _ => {}
        }
        let body = format!("m{index}{}", ".".repeat(self.pick(&[0, 0, 5, 20, 60])));
        Step::Publish { subject: self.pick(&SUBJECTS), headers, body }
    }

    fn purge(&mut self) -> Step {
        let mut request = match self.below(3) {
            0 => json!({}),
            1 => json!({"seq": self.sequence()}),
            _ => json!({"keep": 1 + self.below(4)}),
        };
        if self.percent(50) {
            request["filter"] = self.pick(&FILTERS).into();
        }
        Step::Purge(request)
    }

    fn query(&mut self) -> Value {
        match self.below(3) {
            0 => json!({"seq": self.sequence()}),
            1 => json!({"last_by_subj": self.pick(&FILTERS)}),
            _ => json!({"seq": self.sequence(), "next_by_subj": self.pick(&FILTERS)}),
        }
    }

    fn batch_query(&mut self) -> Value {
        let filter = self.pick(&FILTERS);
        match self.below(3) {
            0 => json!({"multi_last": [filter]}),
            _ => {
                json!({"seq": self.sequence(), "next_by_subj": filter, "batch": 2 + self.below(4)})
            }
        }
    }

    fn consumer_step(&mut self) -> Step {
        let consumer = self.below(6);
        match self.below(100) {
            0..14 => Step::CreateConsumer { name: self.pick(&CONSUMERS), config: self.consumer() },
            14..18 => Step::DeleteConsumer { consumer },
            18..58 => Step::Pull { consumer, batch: self.pick(&[1, 1, 2, 3, 10]) },
            _ => Step::Ack {
                pick: self.below(60),
                body: self.pick(&["", "+ACK", "+ACK", "+ACK", "-NAK", "-NAK", "+TERM", "+WPI"]),
            },
        }
    }

    fn consumer(&mut self) -> Value {
        // A work queue refuses all but the plainest consumer.
        let variety = if self.retention == "workqueue" { 8 } else { 45 };
        let mut config = json!({"ack_policy": "explicit", "ack_wait": HOUR_IN_NANOSECONDS});
        if self.percent(variety) {
            config["ack_policy"] = self.pick(&["all", "none"]).into();
        }
        match self.below(5) {
            0 | 1 => config["filter_subject"] = self.pick(&FILTERS).into(),
            2 => config["filter_subjects"] = json!([self.pick(&FILTERS), self.pick(&SUBJECTS)]),
            _ => {}
        }
        if self.percent(variety) {
            let policy = self.pick(&["last", "new", "by_start_sequence", "last_per_subject"]);
            config["deliver_policy"] = policy.into();
            if policy == "by_start_sequence" {
                config["opt_start_seq"] = self.sequence().into();
            }
        }
        if config["ack_policy"] != "none" && self.percent(25) {
            config["max_ack_pending"] = self.pick(&[1, 2, 5]).into();
        }
        if self.percent(15) {
            config["max_deliver"] = self.pick(&[1, 2]).into();
        }
        if self.percent(10) {
            config["headers_only"] = true.into();
        }
        config
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_one_history_and_only_file_streams_are_restarted() {
        let is_restart = |step: &Step| matches!(step, Step::Restart(_));
        for seed in 0..50 {
            let (plain, restarted) = (history(seed, false), history(seed, true));
            assert_eq!(plain, history(seed, false));
            assert_ne!(plain, history(seed + 1, false));
            assert!(!plain.steps.iter().any(is_restart));
            assert!(restarted.steps.iter().any(is_restart));
            assert_eq!(restarted.config["storage"], "file");
        }
    }
}
