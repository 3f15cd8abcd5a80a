//! Nothing leaves a stream before its batch is committed, whenever the log says that it is.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_store::{Store, Time};
use parking_lot::Mutex;
use serde_json::json;

use super::rig::{Machine, Rig, assert_ok, body, error_code, sequence};
use crate::Durability;
use crate::log::{Event, Log, LoneLog, Sealed};

const TICK: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

/// What the other replicas are doing.
#[derive(Clone, Copy, PartialEq)]
enum Peers {
    Agreeing,
    Silent,
    /// They do not even say who leads.
    Unreachable,
    /// They have chosen another leader, who will hand back at once.
    Revolting,
}

/// A log that writes at once, and commits when the peers agree.
struct DelayingLog {
    inner: LoneLog,
    peers: Arc<Mutex<Peers>>,
    written: Option<(u64, Time)>,
    /// The last read barrier asked for, and the last that was passed.
    barriers: (u64, u64),
}

impl Log for DelayingLog {
    fn take(&mut self, store: &mut Store, now: Time, flush: bool) -> Option<Sealed> {
        self.inner.take(store, now, flush)
    }

    fn written(&mut self, index: u64, now: Time) {
        self.written = Some((index, now));
    }

    fn barrier(&mut self) -> u64 {
        self.barriers.0 += u64::from(*self.peers.lock() == Peers::Unreachable);
        self.barriers.0
    }

    fn poll(&mut self, now: Time) -> Option<Event> {
        let mut peers = self.peers.lock();
        match *peers {
            Peers::Agreeing if self.barriers.1 < self.barriers.0 => {
                self.barriers.1 = self.barriers.0;
                Some(Event::Passed(self.barriers.1))
            }
            Peers::Agreeing => {
                self.inner.poll(now).or_else(|| Some(Event::Committed(self.written.take()?.0)))
            }
            Peers::Silent | Peers::Unreachable => {
                self.written = self.written.map(|(index, _)| (index, now));
                None
            }
            Peers::Revolting => {
                *peers = Peers::Agreeing;
                Some(Event::Deposed)
            }
        }
    }

    fn deadline(&self) -> Option<Time> {
        self.written.map(|(_, looked)| looked + TICK)
    }
}

/// A stream `S` with one message and a consumer `c`, whose peers have gone silent.
fn with_silent_peers(machine: &Machine) -> (Rig, Arc<Mutex<Peers>>) {
    let peers = Arc::new(Mutex::new(Peers::Agreeing));
    let shared = Arc::clone(&peers);
    let started = machine.start_with(|platform| {
        platform.make_log = Box::new(move |durability, config| {
            let (inner, peers) = (LoneLog::new(durability, config), Arc::clone(&shared));
            Box::new(DelayingLog { inner, peers, written: None, barriers: (0, 0) })
        });
    });
    let rig = started.unwrap();
    rig.create("S", json!({"allow_direct": true, "republish": {"src": "S.>", "dest": "copy.>"}}));
    assert_ok(&rig.publish("S.a", "first"));
    assert_ok(&rig.consume("S", "c"));
    *peers.lock() = Peers::Silent;
    (rig, peers)
}

#[test]
fn acks_refusals_reads_and_deliveries_wait_for_the_commit() {
    let (rig, peers) = with_silent_peers(&Machine::new(1));
    rig.send("S.a", "Nats-Msg-Id: x", b"second");
    assert_eq!(rig.settle(), []);
    rig.send("S.a", "Nats-Msg-Id: x", b"duplicate");
    rig.send("S.a", "Nats-Expected-Last-Sequence: 1", b"refused");
    rig.send("$JS.API.DIRECT.GET.S.S.a", "", b"");
    rig.send("$JS.API.CONSUMER.MSG.NEXT.S.c", "", b"2");
    assert_eq!(rig.pass(SECOND), []);

    *peers.lock() = Peers::Agreeing;
    let answers = rig.pass(TICK);
    assert_eq!(body(&answers[0]), json!({"stream": "S", "seq": 2}));
    assert_eq!(body(&answers[1]), json!({"stream": "S", "seq": 2, "duplicate": true}));
    assert_eq!(error_code(&body(&answers[2])), Some(10071));
    assert_eq!(answers[3].payload, "second");
    assert_eq!(answers[4..].iter().map(sequence).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn progress_holds_up_confirmations_and_not_reads() {
    let (rig, peers) = with_silent_peers(&Machine::new(1));
    let delivery = rig.fetch("S", "c", 1).remove(0);
    assert!(!rig.ack(&delivery));
    rig.send("$JS.API.DIRECT.GET.S.S.a", "", b"");
    assert_eq!(rig.settle()[0].payload, "first");

    *peers.lock() = Peers::Agreeing;
    assert_eq!(rig.pass(TICK).len(), 1, "the ack is confirmed");
}

#[test]
fn a_read_waits_until_leadership_is_confirmed() {
    let (rig, peers) = with_silent_peers(&Machine::new(1));
    *peers.lock() = Peers::Unreachable;
    rig.send("$JS.API.DIRECT.GET.S.S.a", "", b"");
    assert_eq!(rig.settle(), []);
    *peers.lock() = Peers::Agreeing;
    assert_eq!(rig.pass(SECOND)[0].payload, "first");
}

#[test]
fn a_discarded_suffix_answers_with_errors_and_leaves_no_trace() {
    let machine = Machine::new(1);
    let (rig, peers) = with_silent_peers(&machine);
    rig.send("S.a", "Nats-Msg-Id: x", b"lost");
    assert_eq!(rig.settle(), []);
    rig.send("$JS.API.STREAM.PURGE.S", "", b"");
    assert_eq!(rig.settle(), []);

    *peers.lock() = Peers::Revolting;
    let codes: Vec<_> = rig.pass(TICK).iter().map(|answer| error_code(&body(answer))).collect();
    assert_eq!(codes, [Some(10077), Some(10194)]);
    rig.pass(SECOND);
    assert_eq!(rig.request("S.a", "Nats-Msg-Id: x", "kept"), json!({"stream": "S", "seq": 2}));

    rig.crash();
    let payloads: Vec<_> =
        machine.start().fetch("S", "c", 9).into_iter().map(|m| m.payload).collect();
    assert_eq!(payloads, ["first", "kept"]);
}

#[test]
fn a_serial_publisher_costs_one_write_and_one_sync() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.publish("S.a", "warm");
    let before = machine.disk.operations();
    (0..5).for_each(|_| assert_ok(&rig.publish("S.a", "x")));
    assert_eq!(machine.disk.operations() - before, 10);
}

#[test]
fn publishes_that_arrive_together_share_a_write_and_a_sync() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.publish("S.a", "warm");
    let before = machine.disk.operations();
    (0..5).for_each(|_| drop(rig.send("S.a", "", b"x")));
    assert_eq!((rig.settle().len(), machine.disk.operations() - before), (5, 2));
}

#[test]
fn with_an_interval_or_async_persistence_the_sync_comes_after_the_ack() {
    for (durability, config) in [
        (Durability::Interval(SECOND / 4), json!({})),
        (Durability::Always, json!({"persist_mode": "async"})),
    ] {
        let mut machine = Machine::new(1);
        machine.options.durability = durability;
        let rig = machine.start();
        rig.create("S", config);
        rig.publish("S.a", "warm");
        let before = machine.disk.operations();
        (0..5).for_each(|_| assert_ok(&rig.publish("S.a", "x")));
        assert_eq!(machine.disk.operations() - before, 5, "each is written, and none synced");

        rig.pass(if durability == Durability::Always { SECOND } else { SECOND / 4 });
        assert!(machine.disk.operations() - before > 5);
        rig.crash();
        assert_eq!(machine.start().state("S")["messages"], 6);
    }
}

#[test]
fn a_failed_sync_is_answered_with_an_error_and_the_stream_recovers() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({}));
    rig.consume("S", "c");
    rig.publish("S.a", "first");
    machine.disk.fail_next_sync();
    assert_eq!(error_code(&rig.publish("S.a", "lost")), Some(10077));
    rig.pass(SECOND);
    assert_eq!(rig.jetstream.health(), Ok(()));
    assert_eq!(rig.publish("S.a", "second")["seq"], 2);
    let payloads: Vec<_> = rig.fetch("S", "c", 9).into_iter().map(|m| m.payload).collect();
    assert_eq!(payloads, ["first", "second"]);
}

#[test]
fn messages_and_ids_expire_on_time_also_across_a_restart() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.create("S", json!({"max_age": 10_000_000_000_u64}));
    (0..300).for_each(|n| drop(rig.send("S.a", &format!("Nats-Msg-Id: {n}"), b"")));
    rig.settle();
    rig.pass(5 * SECOND);
    rig.publish("S.a", "later");
    rig.crash();

    let rig = machine.start();
    rig.pass(4 * SECOND);
    assert_eq!(rig.request("S.a", "Nats-Msg-Id: 7", "")["duplicate"], true);
    rig.pass(SECOND);
    assert_eq!(rig.jetstream.stats().messages, 1, "no request is needed");
    assert_eq!(rig.request("S.a", "Nats-Msg-Id: 7", "")["seq"], 302);
}
