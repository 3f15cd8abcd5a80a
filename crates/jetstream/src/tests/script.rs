//! Replicas of one stream, each on a server of its own, joined by a log that does what the test says.

use std::sync::Arc;

use gnatwire_core::Message;
use gnatwire_jetstream_api::StreamConfig;
use gnatwire_store::{Batch, Folder, LogId, Replay, Store, StoreError, Time};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::rig::{Machine, Rig};
use crate::catalog::Entry;
use crate::rules;
use crate::seam::{Event, Fold, Log, PeerStatus, Sealed, Status, StepDownError, Waker};
use crate::shell::Host;

const ID: LogId = LogId(77);

#[derive(Default)]
pub(super) struct Script {
    /// The leader's batches, from the first.
    batches: Vec<Batch>,
    committed: u64,
    term: u64,
    pub leader: usize,
    /// While this is set, followers get batches and nothing is committed.
    pub holds_commits: bool,
    pub holds_barriers: bool,
    pub drains: bool,
    pub loses_quorum: bool,
    /// How many read barriers have been asked for.
    pub barriers: u64,
    /// Each request to step down, with its preferred server.
    pub step_downs: Vec<Option<String>>,
    wakers: Vec<Waker>,
}

struct ScriptedLog {
    me: usize,
    script: Arc<Mutex<Script>>,
    folder: Folder,
    /// The last batch that it reported as committed, which no reopening takes away.
    kept: u64,
    state: Reported,
}

#[derive(Default)]
struct Reported {
    term: u64,
    committed: u64,
    passed: u64,
    leads: bool,
    drains: bool,
}

impl Log for ScriptedLog {
    fn open(&mut self, fold: &mut dyn Fold, _now: Time) -> Result<Store, StoreError> {
        self.state = Reported { term: self.script.lock().term, ..Reported::default() };
        Ok(self.folder.open_replica(ID, Some(self.kept), fold)?.0)
    }

    fn poll(
        &mut self,
        store: &mut Store,
        fold: &mut dyn Replay,
        _now: Time,
    ) -> Result<Option<Event>, StoreError> {
        let (mut script, state) = (self.script.lock(), &mut self.state);
        if std::mem::replace(&mut state.term, script.term) != script.term {
            let last = store.last_batch();
            let theirs = script.batches.get(last.wrapping_sub(1) as usize).map(|it| it.term);
            if state.leads {
                return Ok(Some(Event::Deposed));
            } else if last > 0 && theirs != store.term_of(last) {
                return Ok(Some(Event::Reopen));
            }
        }
        if !state.leads {
            let new = script.batches.iter().skip(store.last_batch() as usize);
            new.into_iter().try_for_each(|batch| store.append_batch(batch, fold))?;
        } else if !script.holds_commits && script.committed < store.synced_batch() {
            script.committed = store.synced_batch();
            script.wakers.iter().for_each(Waker::wake);
        }
        let committed = script.committed.min(store.synced_batch());
        Ok(if state.committed < committed {
            (state.committed, self.kept) = (committed, committed);
            Some(Event::Committed(committed))
        } else if script.leader != self.me {
            std::mem::take(&mut script.loses_quorum).then_some(Event::QuorumLost)
        } else if !state.leads {
            state.leads = committed == store.last_batch();
            state.leads.then_some(Event::Elected { term: script.term })
        } else if state.passed < script.barriers && !script.holds_barriers {
            state.passed = script.barriers;
            Some(Event::Passed(state.passed))
        } else if std::mem::replace(&mut state.drains, script.drains) != script.drains {
            Some(if script.drains { Event::Draining } else { Event::Resumed })
        } else {
            None
        })
    }

    fn take(&mut self, store: &mut Store, _now: Time, _flush: bool) -> Option<Sealed> {
        let (write, mut script) = (store.seal(true)?, self.script.lock());
        if self.state.leads && self.state.term == script.term {
            script.batches.extend(write.batches());
            script.wakers.iter().for_each(Waker::wake);
        }
        Some(Sealed { write, syncs: true })
    }

    fn written(&mut self, _index: u64, _now: Time) {}

    fn barrier(&mut self) -> u64 {
        let mut script = self.script.lock();
        script.barriers += 1;
        script.wakers[self.me].wake();
        script.barriers
    }

    fn deadline(&self) -> Option<Time> {
        None
    }

    fn status(&self, _now: Time) -> Option<Status> {
        let script = self.script.lock();
        let peer = |n| PeerStatus { name: format!("n{n}"), current: true, ..PeerStatus::default() };
        Some(Status {
            cluster: "C".into(),
            group: "G".into(),
            account: "SYS".into(),
            leader: Some(format!("n{}", script.leader)),
            replicas: (0..3).filter(|&n| n != self.me).map(peer).collect(),
            ..Status::default()
        })
    }

    fn step_down(&mut self, preferred: Option<&str>) -> Result<(), StepDownError> {
        if preferred.is_some_and(|name| !name.starts_with('n')) {
            return Err(StepDownError::NotAMember);
        }
        self.script.lock().step_downs.push(preferred.map(str::to_owned));
        Ok(())
    }
}

/// Three servers that have the stream `S`, which the first leads. No route joins them.
pub(super) struct Group {
    pub machines: Vec<Machine>,
    pub rigs: Vec<Rig>,
    script: Arc<Mutex<Script>>,
}

pub(super) fn entry(revision: u64, mut config: Value) -> Entry {
    (config["name"], config["subjects"]) = ("S".into(), json!(["S.>"]));
    let config: StreamConfig = serde_json::from_value(config).unwrap();
    let mut config = rules::stream::admit(config, &Default::default(), false).unwrap();
    config.num_replicas = 3;
    Entry { id: ID, account: "$G".into(), created: Time(1), revision, config }
}

impl Group {
    pub(super) fn new(config: Value) -> Self {
        let script = Arc::new(Mutex::new(Script { term: 1, ..Script::default() }));
        let mut machines: Vec<_> = (0..3).map(Machine::new).collect();
        let start = |(me, machine): (usize, &mut Machine)| {
            machine.options.server_name = format!("n{me}");
            let rig = machine.start();
            let tenant = rig.jetstream.tenant("$G").unwrap();
            let (folder, script) = (tenant.engine.folder.lock().clone().unwrap(), script.clone());
            let host = Host::start_with(&tenant, entry(1, config.clone()), |waker| {
                script.lock().wakers.push(waker);
                Box::new(ScriptedLog { me, script, folder, kept: 0, state: Reported::default() })
            });
            tenant.hosts.write().insert("S".into(), host);
            rig
        };
        let rigs = machines.iter_mut().enumerate().map(start).collect();
        let group = Self { machines, rigs, script };
        group.settle();
        group
    }

    pub(super) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    pub(super) fn leader(&self) -> &Rig {
        &self.rigs[self.script().leader]
    }

    pub(super) fn host(&self, server: usize) -> Arc<Host> {
        self.rigs[server].jetstream.tenant("$G").unwrap().host("S").unwrap()
    }

    /// Changes the script, and returns what the clients of all servers then get.
    pub(super) fn change(&self, change: impl FnOnce(&mut Script)) -> Vec<Message> {
        change(&mut self.script());
        self.script().wakers.iter().for_each(Waker::wake);
        self.settle()
    }

    /// Has `server` lead. What is not committed is lost, or else kept.
    pub(super) fn elect(&self, server: usize, keeps_suffix: bool) -> Vec<Message> {
        self.change(|script| {
            if keeps_suffix {
                script.committed = script.batches.len() as u64;
            }
            script.batches.truncate(script.committed as usize);
            (script.leader, script.term) = (server, script.term + 1);
            (script.holds_commits, script.holds_barriers, script.drains) = (false, false, false);
        })
    }

    pub(super) fn settle(&self) -> Vec<Message> {
        (0..4).flat_map(|_| self.rigs.iter().flat_map(Rig::settle)).collect()
    }

    pub(super) fn pass(&self, time: std::time::Duration) -> Vec<Message> {
        self.machines.iter().for_each(|machine| machine.pass(time));
        self.settle()
    }
}

impl Drop for Group {
    /// A leader that closes would wait for a clock that no longer moves.
    fn drop(&mut self) {
        let tenants = self.rigs.iter().filter_map(|rig| rig.jetstream.tenant("$G"));
        tenants.for_each(|tenant| tenant.engine.scheduler.halt());
    }
}
