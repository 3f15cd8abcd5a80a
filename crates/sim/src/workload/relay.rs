//! Batches, schedules, counters, and the streams that copy them.
//!
//! | Stream | Has |
//! |---|---|
//! | `F` | Atomic batches, fast batches and schedules, compressed |
//! | `M` | A mirror of what those store |
//! | `W` | A work queue, which only `D` reads |
//! | `D` | `W` and `M` as sources |
//! | `K` | A counter |

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Stream;
use super::messages::header;
use crate::check::runs::{self, Run};
use crate::client::{Refusal, Request};
use crate::plan::{StreamPlan, Usage};
use crate::script::{Sim, Started, Verdict};

const NAMES: [&str; 5] = ["F", "M", "W", "D", "K"];
const LONG_AGO: &str = "@at 2000-01-01T00:00:00Z";

pub(crate) struct Relays {
    sim: Sim,
    /// What has been sent to `F`, and to `W`.
    runs: [RefCell<BTreeMap<String, Run>>; 2],
    /// How many increments have been acknowledged, and how many sent.
    counted: Cell<(u64, u64)>,
}

impl Relays {
    pub(crate) async fn create(sim: &Sim, replicas: usize) -> Verdict<Rc<Self>> {
        let configs = [
            json!({"subjects": ["F.>"], "allow_atomic": true, "allow_batched": true,
                   "allow_msg_schedules": true, "compression": "s2"}),
            json!({"mirror": {"name": "F", "filter_subject": "F.data"}}),
            json!({"subjects": ["W"], "retention": "workqueue"}),
            json!({"sources": [{"name": "W"}, {"name": "M"}]}),
            json!({"subjects": ["K"], "allow_msg_counter": true, "max_msgs_per_subject": 1}),
        ];
        for (name, mut config) in NAMES.into_iter().zip(configs) {
            (config["name"], config["num_replicas"]) = (name.into(), replicas.into());
            config["allow_direct"] = true.into();
            if config.get("subjects").is_some() {
                config["duplicate_window"] = super::DAY.into();
            }
            sim.insist(Request::api(&format!("STREAM.CREATE.{name}"), &config)).await?;
        }
        let recurring =
            [("Nats-Schedule", "@every 1s".into()), ("Nats-Schedule-Target", "F.tick".into())];
        sim.insist(Request::new("F.clock", "").headers(&recurring)).await?;
        Ok(Rc::new(Self { sim: sim.clone(), runs: Default::default(), counted: Cell::default() }))
    }

    pub(crate) fn start_clients(self: &Rc<Self>, until: Duration) -> Vec<Started> {
        ["a", "b", "c"].map(|name| self.sim.spawn(Rc::clone(self).client(name, until))).into()
    }

    async fn client(self: Rc<Self>, client: &str, until: Duration) -> Verdict {
        for number in (0..).take_while(|_| self.sim.now() < until) {
            let (name, kind) = (format!("{client}{number}"), self.sim.number(..6));
            let length = if kind < 2 { self.sim.number(2..6) } else { 1 };
            let acked = match kind {
                0 => self.send_atomic(&name, length).await,
                1 => self.send_fast(&name, length).await,
                2 => {
                    let plan = [
                        ("Nats-Schedule", LONG_AGO.into()),
                        ("Nats-Schedule-Target", "F.data".into()),
                    ];
                    self.send_one(&format!("F.later.{name}"), &name, text(&name, 1), &plan).await
                }
                3 | 4 => self.send_one("W", &name, text(&name, 1), &[]).await,
                _ => {
                    let acked = self
                        .send_one("K", &name, String::new(), &[("Nats-Incr", "1".into())])
                        .await;
                    self.counted.update(|(least, most)| (least + acked, most + 1));
                    continue;
                }
            };
            let run = Run { length, acked, is_atomic: kind == 0 };
            self.runs[usize::from(kind > 2)].borrow_mut().insert(name, run);
            self.sim.linger(0..150).await;
        }
        Ok(())
    }

    /// Each of these says how many messages were acknowledged.
    async fn send_one(
        &self,
        subject: &str,
        id: &str,
        payload: String,
        more: &[(&str, String)],
    ) -> u64 {
        let request =
            Request::new(subject, payload).headers(&[more, &[("Nats-Msg-Id", id.into())]].concat());
        for _ in 0..2 {
            if self.sim.call(request.clone()).await.is_ok() {
                return 1;
            }
            self.sim.linger(10..200).await;
        }
        0
    }

    async fn send_atomic(&self, name: &str, length: u64) -> u64 {
        for place in 1..=length {
            let mut headers =
                vec![("Nats-Batch-Id", name.into()), ("Nats-Batch-Sequence", place.to_string())];
            headers.extend((place == length).then(|| ("Nats-Batch-Commit", "1".into())));
            let request = Request::new("F.data", text(name, place)).headers(&headers);
            if place == length {
                return self.sim.call(request).await.map_or(0, |_| length);
            }
            // The commit has to find out that one is missing.
            let _ = self.sim.ask(request).await;
        }
        0
    }

    async fn send_fast(&self, name: &str, length: u64) -> u64 {
        let mut acked = 0;
        for place in 1..=length {
            let operation = u8::from(place > 1) + u8::from(place == length);
            let control = format!("{name}.1.fail.{place}.{operation}.$FI");
            let answer =
                self.sim.call(Request::new("F.data", text(name, place)).reply_ending(&control));
            let answer = answer.await.unwrap_or_default();
            let told = if answer["type"] == "ack" { &answer["seq"] } else { &answer["count"] };
            acked = acked.max(told.as_u64().unwrap_or_default());
        }
        acked
    }

    /// The sequences and texts on a subject. A scheduled message without a text has its next time.
    async fn read(&self, stream: &str, subject: &str) -> Result<Vec<(u64, String)>, String> {
        let request = json!({"next_by_subj": subject, "batch": 100_000});
        let (inbox, mut all) =
            (self.sim.send(Request::api(&format!("DIRECT.GET.{stream}"), &request)), Vec::new());
        loop {
            let message = match inbox.next().await {
                Err(Refusal::Status(204 | 404)) => return Ok(all),
                answer => answer.map_err(|why| format!("reading {stream}: {why}"))?,
            };
            let text = match String::from_utf8_lossy(&message.payload).trim_end_matches('.') {
                "" => message.headers.get("Nats-Schedule-Next").unwrap_or_default().to_owned(),
                text => text.to_owned(),
            };
            all.push((header(&message, "Nats-Sequence")?, text));
        }
    }

    /// Once faults and clients have stopped, and the copies have caught up.
    pub(crate) async fn verify(&self) -> Verdict {
        let sim = &self.sim;
        sim.insist(Request::api("STREAM.PURGE.F", &json!({"filter": "F.clock"}))).await?;
        sim.persist("copying", async || self.compare().await).await?;
        let ticks = sim.persist("reading", async || self.read("F", "F.tick").await).await?;
        if !ticks.is_sorted_by(|a, b| a.1 < b.1) {
            return Err(format!("doubled write: a schedule fired as {ticks:?}"));
        }
        let total = sim.persist("reading", async || self.read("K", "K").await).await?;
        let total = total.first().and_then(|it| serde_json::from_str::<Value>(&it.1).ok());
        let total = total.and_then(|it| it["val"].as_str()?.parse().ok()).unwrap_or(0);
        let (least, most) = self.counted.get();
        if !(least..=most).contains(&total) {
            return Err(format!(
                "wrong count: {total}, after {least} of {most} increments were acked"
            ));
        }
        for name in NAMES {
            Stream::new(sim, StreamPlan::new(name, Usage::Log)).converge().await?;
        }
        Ok(())
    }

    async fn compare(&self) -> Verdict {
        let waiting = [self.read("F", "F.later.*").await?, self.read("W", "W").await?].concat();
        let (origin, mirror) = (self.read("F", "F.data").await?, self.read("M", ">").await?);
        let (through_mirror, through_queue) =
            (self.read("D", "F.data").await?, self.read("D", "W").await?);
        if !waiting.is_empty() {
            return Err(format!("{waiting:?} stay where they were published"));
        }
        runs::check(&self.runs[0].borrow(), &origin)?;
        runs::check(&self.runs[1].borrow(), &through_queue)?;
        let is_copied = through_mirror.iter().map(|it| &it.1).eq(origin.iter().map(|it| &it.1));
        if mirror != origin || !is_copied {
            return Err(format!("F has {origin:?}, M {mirror:?}, and D {through_mirror:?}"));
        }
        Ok(())
    }
}

/// Long enough to fill segments.
fn text(name: &str, place: u64) -> String {
    format!("{name}/{place}{}", ".".repeat(300))
}
