//! A stream with three replicas on three servers of one kind, each with its default settings.
//!
//! The publishers connect to the stream's leader. The CPU is that of all three servers. An election is
//! counted by the advisory that tells of it.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::{Client, ProcessCluster};

use super::WARM_UP;
use super::publish::{CPU_PER_ACK, Content, MOST_MESSAGES, TIME_PER_ACK, Writers};
use crate::contender::Contender;
use crate::host::cpu_time;
use crate::load::connection::{Connection, PATIENCE};
use crate::load::delivery::STREAM;
use crate::measure::{Measure, Readings, Unit};

pub(super) const ELECTIONS: Measure = Measure { name: "elections", unit: Unit::Count };
pub(super) const OUTAGE: Measure =
    Measure { name: "until the next PubAck", unit: Unit::Nanoseconds };
pub(super) const SILENT_OUTAGE: Measure =
    Measure { name: "the same, paused with SIGSTOP", unit: Unit::Nanoseconds };

pub(super) const REPLICATED: Content = Content {
    settings: r#""subjects":["bench"],"storage":"file","num_replicas":3"#,
    ..Content::PLAIN
};
const PROBE_INTERVAL: Duration = Duration::from_millis(5);
const LONGEST_OUTAGE: Duration = Duration::from_secs(30);
/// How long the trial keeps up the load.
const FULL_LOAD: Duration = Duration::from_secs(10);
const FAILOVERS: usize = 5;

pub(super) fn pipelined(contender: &Contender, duration: Duration) -> Result<Readings> {
    contender.with_cluster(|cluster| {
        let leader = cluster.addr(create(cluster)?);
        let mut advisories =
            Connection::subscribed(leader, "$JS.EVENT.ADVISORY.STREAM.LEADER_ELECTED.>")?;
        let mut writers = Writers::start_with(REPLICATED, leader, 4, 1000)?;
        writers.write(MOST_MESSAGES, WARM_UP)?;

        let cpu = || (0..3).map(|index| cpu_time(cluster.pid(index)?)).sum::<Result<Duration>>();
        let (cpu_before, started) = (cpu()?, Instant::now());
        let acks = writers.write(MOST_MESSAGES, duration)? as f64;
        let (elapsed, cpu) = (started.elapsed(), cpu()? - cpu_before);
        writers.finish(leader)?;

        let mut elections = 0.0;
        advisories.set_nonblocking(true)?;
        while advisories.exchange_deliveries(|_| {
            elections += 1.0;
            Ok(())
        })? {}
        Ok(Readings(vec![
            (TIME_PER_ACK, elapsed.as_nanos() as f64 / acks),
            (CPU_PER_ACK, cpu.as_nanos() as f64 / acks),
            (ELECTIONS, elections),
        ]))
    })
}

/// One `SIGKILL` of the leader.
pub(super) fn failover(contender: &Contender) -> Result<Readings> {
    contender.with_cluster(|cluster| {
        let leader = create(cluster)?;
        Ok(Readings(vec![(OUTAGE, outage(cluster, leader, ProcessCluster::kill)?)]))
    })
}

/// The worst of several failovers of each kind, and the elections of a longer time under load.
pub(super) fn trial(contender: &Contender) -> Result<Readings> {
    let (mut killed, mut paused) = (0.0_f64, 0.0_f64);
    for _ in 0..FAILOVERS {
        killed = killed.max(failover(contender)?.get(OUTAGE).unwrap_or_default());
        paused = paused.max(contender.with_cluster(|cluster| {
            let leader = create(cluster)?;
            outage(cluster, leader, |cluster, leader| cluster.pause(leader, true))
        })?);
    }
    let elections = pipelined(contender, FULL_LOAD)?.get(ELECTIONS).unwrap_or_default();
    Ok(Readings(vec![(OUTAGE, killed), (SILENT_OUTAGE, paused), (ELECTIONS, elections)]))
}

/// Creates the stream, waits until its replicas are current, and returns its leader.
pub(super) fn create(cluster: &ProcessCluster) -> Result<usize> {
    let config = format!(r#"{{"name":"{STREAM}",{}}}"#, REPLICATED.settings);
    let attempt = || {
        let mut client = Client::connect(cluster.addr(0))?;
        client.api(&format!("STREAM.CREATE.{STREAM}"), &config)?;
        let info = &client.api(&format!("STREAM.INFO.{STREAM}"), "")?["cluster"];
        let replicas = info["replicas"].as_array().into_iter().flatten();
        ensure!(replicas.filter(|it| it["current"] == true).count() == 2, "they lag: {info}");
        info["leader"].as_str().and_then(ProcessCluster::index).context("there is no leader")
    };
    let deadline = Instant::now() + PATIENCE * 3;
    loop {
        match attempt() {
            Err(_) if Instant::now() < deadline => std::thread::sleep(PROBE_INTERVAL),
            outcome => return outcome,
        }
    }
}

/// The nanoseconds from `fault` to the first PubAck of a publish that was sent after it.
fn outage(
    cluster: &mut ProcessCluster,
    leader: usize,
    fault: impl FnOnce(&mut ProcessCluster, usize) -> Result<()>,
) -> Result<f64> {
    let follower = cluster.addr((leader + 1) % 3);
    await_pub_ack(follower, "_INBOX.before.")?;
    let struck = Instant::now();
    fault(cluster, leader)?;
    await_pub_ack(follower, "_INBOX.after.")?;
    Ok(struck.elapsed().as_nanos() as f64)
}

/// Publishes every few milliseconds, until one has a PubAck.
fn await_pub_ack(server: SocketAddr, inbox: &str) -> Result<()> {
    // Without headers, a publish that nobody takes has no answer, rather than a status.
    let mut connection = Connection::open_as(server, b"CONNECT {\"verbose\":false}\r\n")?;
    connection.send(format!("SUB {inbox}* 1\r\n").as_bytes())?;
    connection.set_nonblocking(true)?;
    let (deadline, mut is_acked) = (Instant::now() + LONGEST_OUTAGE, false);
    while !is_acked {
        ensure!(Instant::now() < deadline, "no PubAck came in {LONGEST_OUTAGE:?}");
        connection.send(format!("PUB bench {inbox}00000 1\r\nx\r\n").as_bytes())?;
        std::thread::sleep(PROBE_INTERVAL);
        connection.exchange_deliveries(|delivery| {
            is_acked |= delivery.pub_ack(inbox.as_bytes()).is_ok();
            Ok(())
        })?;
    }
    Ok(())
}
