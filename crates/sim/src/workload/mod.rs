//! The clients, and the streams that they use.

pub(crate) mod bucket;
pub(crate) mod catalog;
pub(crate) mod consumer;
pub(crate) mod messages;
pub(crate) mod operator;
pub(crate) mod relay;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::check::keys::Call;
use crate::check::ledger::Ledger;
use crate::check::replicas;
use crate::client::{Refusal, Request};
use crate::plan::{StreamPlan, Usage};
use crate::script::{Sim, Started, Verdict};

const DAY: u64 = 86_400_000_000_000;
pub(crate) const STREAM_NOT_FOUND: u64 = 10059;

/// A stream, and all that its clients have been told.
pub(crate) struct Stream {
    sim: Sim,
    pub plan: StreamPlan,
    ledger: RefCell<Ledger>,
    /// The numbers of the messages whose erasure has been confirmed.
    erased: RefCell<BTreeSet<u64>>,
    /// The history of each key, and how many values have been written.
    keys: RefCell<[Vec<Call>; bucket::KEYS]>,
    values: Cell<u64>,
    /// How often it has been told to do without a server. It does so even if no other can step in.
    pub removals: Cell<u64>,
}

impl Stream {
    fn new(sim: &Sim, plan: StreamPlan) -> Self {
        let (ledger, erased, keys, values, removals) = Default::default();
        Self { sim: sim.clone(), plan, ledger, erased, keys, values, removals }
    }

    pub(crate) async fn create(sim: &Sim, plan: StreamPlan) -> Verdict<Rc<Self>> {
        let stream = Rc::new(Self::new(sim, plan));
        let config = stream.config(stream.plan.replicas, None);
        sim.insist(stream.api("STREAM.CREATE", &config)).await?;
        if stream.plan.usage != Usage::Bucket {
            sim.insist(consumer::creation(&stream)).await?;
        }
        Ok(stream)
    }

    pub(crate) fn name(&self) -> &str {
        &self.plan.name
    }

    fn api(&self, operation: &str, body: &Value) -> Request {
        Request::api(&format!("{operation}.{}", self.name()), body)
    }

    fn config(&self, replicas: usize, tag: Option<&str>) -> Value {
        let StreamPlan { name, usage, in_memory, .. } = &self.plan;
        let mut config = json!({
            "name": name,
            "subjects": [format!("{name}.>")],
            "storage": if *in_memory { "memory" } else { "file" },
            "num_replicas": replicas,
            "allow_direct": true,
            "duplicate_window": DAY,
        });
        match usage {
            Usage::Log => {}
            Usage::WorkQueue => config["retention"] = "workqueue".into(),
            Usage::Bucket => {
                (config["max_msgs_per_subject"], config["discard"]) = (2.into(), "new".into());
                config["allow_rollup_hdrs"] = true.into();
            }
            Usage::Window => {
                (config["max_msgs"], config["max_age"]) = (30.into(), 1_500_000_000.into());
                config["duplicate_window"] = 500_000_000.into();
            }
        }
        tag.inspect(|tag| config["placement"] = json!({"tags": [tag]}));
        config
    }

    /// Lets the ledger judge, unless the stream is allowed to forget.
    fn judge(&self, ask: impl FnOnce(&mut Ledger) -> Verdict) -> Verdict {
        match self.plan.usage {
            Usage::Window => Ok(()),
            _ => ask(&mut self.ledger.borrow_mut())
                .map_err(|why| format!("{why} in {}", self.name())),
        }
    }

    /// Nobody deletes these streams, so no server may ever say that one does not exist.
    fn exists<T>(&self, answer: Result<T, Refusal>) -> Result<T, Refusal> {
        if answer.as_ref().is_err_and(|why| why.code() == Some(STREAM_NOT_FOUND)) {
            self.sim.world().fail(format!("lost stream: {} is not found", self.name()));
        }
        answer
    }

    pub(crate) async fn info(&self) -> Result<Value, Refusal> {
        self.exists(self.sim.call(self.api("STREAM.INFO", &Value::Null)).await)
    }

    /// The server that believes it leads the stream; if several do, one of them.
    pub(crate) fn leader(&self) -> Option<usize> {
        let leads =
            |&it: &usize| self.sim.world().process(it).is_some_and(|it| it.leads(self.name()));
        self.sim.pick(self.sim.all().filter(leads))
    }

    /// Starts clients that work `until` that time.
    pub(crate) fn start_clients(self: &Rc<Self>, until: Duration) -> Vec<Started> {
        let (sim, stream) = (&self.sim, || Rc::clone(self));
        if self.plan.usage == Usage::Bucket {
            return (0..3).map(|_| sim.spawn(bucket::client(stream(), until))).collect();
        }
        let mut clients = vec![
            sim.spawn(messages::publisher(stream(), true, until)),
            sim.spawn(messages::publisher(stream(), false, until)),
            sim.spawn(messages::reader(stream(), until)),
        ];
        clients
            .extend((0..sim.number(1..=2)).map(|_| sim.spawn(consumer::worker(stream(), until))));
        clients.extend(sim.chance(60).then(|| sim.spawn(messages::remover(stream(), until))));
        clients
    }

    /// Once faults and clients have stopped: it works, and holds what clients were told.
    pub(crate) async fn verify(self: Rc<Self>) -> Verdict {
        if self.plan.usage == Usage::Bucket {
            bucket::verify(&self).await?;
        } else {
            messages::publish_surely(&self).await?;
            consumer::drain(&self).await?;
            messages::verify(&self, None).await?;
        }
        self.converge().await?;
        messages::verify_erasure(&self).await
    }

    /// Waits until its replicas are as many as it should have, and the same.
    pub(crate) async fn converge(&self) -> Verdict {
        let (sim, name) = (&self.sim, self.name());
        let compare = async || {
            let info = self.info().await.map_err(|why| why.to_string())?;
            let listed = 1 + info["cluster"]["replicas"].as_array().map_or(0, Vec::len) as u64;
            let most = info["config"]["num_replicas"].as_u64().unwrap_or(1);
            let wanted = listed.clamp(most.saturating_sub(self.removals.get()), most);
            let of = |it| Some((it, sim.world().with_process(it, |it| it.replica(name))??));
            let all = sim.all().filter_map(of).map(|(server, held)| Ok((server, held?)));
            replicas::compare(&all.collect::<Verdict<Vec<_>>>()?, wanted as usize)
        };
        sim.persist(&format!("the replicas of {name} differ"), compare).await
    }
}
