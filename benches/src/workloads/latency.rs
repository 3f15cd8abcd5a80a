//! Latency at a fixed rate. Each message is timed from when it was due to be sent, so a stall counts
//! against every message that it holds up.
//!
//! A chore is work in the very stream that is published to, which should not show in the tail. Its
//! baseline is the same stream and traffic, without the chore.

use std::net::SocketAddr;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::{Client, ServerProcess};

use super::publish::{Content, PAYLOAD, Writers};
use super::pull::LONGEST_PHASE;
use super::{WARM_UP, join, replicas};
use crate::contender::{Contender, Syncing};
use crate::load::connection::{Connection, PATIENCE};
use crate::load::delivery::STREAM;
use crate::load::pipeline::{Frames, Pipeline, scatter};
use crate::measure::{Measure, Readings};
use crate::statistics::percentile;

pub(super) const P50: Measure = Measure::time("p50");
pub(super) const P99: Measure = Measure::time("p99");
pub(super) const P999: Measure = Measure::time("p99.9");

const TIME: Duration = Duration::from_secs(3);
/// Messages a second into a stream.
const RATE: u64 = 2_000;
/// The messages that a chore deals with.
const BACKLOG: u64 = 1_000_000;
/// A virtual machine can stop for tens of milliseconds, two seconds after the last run's files were freed.
const AFTERMATH: Duration = Duration::from_millis(2500);

/// While it lasts, this thread's sleeps end on time. The servers that it starts later must not inherit that.
struct Punctual;

impl Punctual {
    fn new() -> Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1))?;
        Ok(Self)
    }
}

impl Drop for Punctual {
    fn drop(&mut self) {
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::set_current_timer_slack(None);
    }
}

/// Sends `rate` a second on `sender`. An answer's subject ends in the number of its message, and comes to
/// `receiver`, or to `sender` if there is none; there it must be a PubAck.
fn pace(
    sender: &mut Connection,
    mut receiver: Option<&mut Connection>,
    (rate, time): (u64, Duration),
    write: impl Fn(u64, &mut Frames),
) -> Result<Readings> {
    let _punctual = Punctual::new()?;
    sender.set_nonblocking(true)?;
    let due = |number: u64| Duration::from_nanos(number * 1_000_000_000 / rate);
    let (count, started, is_stream) =
        (((WARM_UP + time).as_secs_f64() * rate as f64) as u64, Instant::now(), receiver.is_none());
    let (mut sent, mut answered, mut samples, mut out) = (0, 0, Vec::new(), Frames::default());
    while answered < count {
        let now = started.elapsed();
        ensure!(now < due(count) + 3 * PATIENCE, "lost: {} answers never came", count - answered);
        while sent < count && due(sent) <= now {
            write(sent, &mut out);
            sent += 1;
        }
        if !out.0.is_empty() {
            sender.send(&out.0)?;
            out.0.clear();
        }
        if sender.is_backed_up() && !is_stream {
            sender.exchange_deliveries(|_| Ok(()))?;
        }
        let reader = receiver.as_deref_mut().unwrap_or(sender);
        let wait = if sent < count {
            due(sent).saturating_sub(started.elapsed())
        } else {
            Duration::from_millis(1)
        };
        if Connection::ready([&*reader], wait)?.is_empty() {
            continue;
        }
        let now = started.elapsed();
        reader.exchange_deliveries(|answer| {
            ensure!(answer.number()? == answered, "lost or reordered: no answer {answered}");
            if is_stream {
                answer.expect_success()?;
            }
            samples.extend((due(answered) >= WARM_UP).then(|| now.saturating_sub(due(answered))));
            answered += 1;
            Ok(())
        })?;
    }
    let read = |(measure, per_mille)| {
        Ok((measure, percentile(&mut samples, per_mille).context("no samples")?.as_nanos() as f64))
    };
    [(P50, 500), (P99, 990), (P999, 999)].into_iter().map(read).collect::<Result<_>>().map(Readings)
}

fn after_a_pause(
    contender: &Contender,
    syncing: Syncing,
    work: impl FnOnce(&mut ServerProcess) -> Result<Readings>,
) -> Result<Readings> {
    thread::sleep(AFTERMATH);
    contender.with_jetstream(syncing, work)
}

fn publish(server: SocketAddr, time: Duration) -> Result<Readings> {
    pace(&mut Pipeline::open(server)?.connection, None, (RATE, time), |n, out| {
        out.request(n, "bench", [7; PAYLOAD]);
    })
}

/// Fills the stream with the backlog, under `old.`, and then `chore` runs a second into the measurement.
fn beside(
    server: SocketAddr,
    settings: &'static str,
    chore: impl FnOnce(&mut Client) -> Result<()> + Send,
) -> Result<Readings> {
    let content = Content { settings, subject: "old.", keys: Some(1000), payload: PAYLOAD };
    Writers::start_with(content, server, 1, 4000)?.write(BACKLOG, LONGEST_PHASE)?;
    thread::scope(|scope| {
        let chore = scope.spawn(|| {
            thread::sleep(Duration::from_secs(1));
            chore(&mut Client::connect(server)?)
        });
        let readings = publish(server, TIME)?;
        join(chore.join()).map(|()| readings)
    })
}

/// From a publisher to a subscriber.
pub(super) fn core(contender: &Contender, rate: u64) -> Result<Readings> {
    contender.with_server(None, |server| {
        let mut subscriber = Connection::subscribed(server.addr(), "bench.*")?;
        pace(
            &mut Connection::open(server.addr())?,
            Some(&mut subscriber),
            (rate, TIME),
            |n, out| out.publish(format_args!("bench.{n}"), [7; PAYLOAD]),
        )
    })
}

/// Until the PubAck.
pub(super) fn stream(contender: &Contender, syncing: Syncing, rate: u64) -> Result<Readings> {
    after_a_pause(contender, syncing, |server| {
        Writers::start(server.addr(), 0, 0)?;
        pace(&mut Pipeline::open(server.addr())?.connection, None, (rate, TIME), |n, out| {
            out.request(n, "bench", [7; PAYLOAD]);
        })
    })
}

/// Values of 4 KiB go to a million keys, and seven in eight overwrite one of 100. That calls for checkpoints
/// and compaction every few seconds. The baseline keeps every value, and has one subject.
pub(super) fn upkeep(contender: &Contender, is_on: bool) -> Result<Readings> {
    thread::sleep(AFTERMATH);
    contender.with_store(Syncing::Default, |server, store| {
        let settings = if is_on {
            r#""subjects":["k.*"],"max_msgs_per_subject":1"#
        } else {
            r#""subjects":["k.*"]"#
        };
        let content = Content {
            settings,
            subject: "k.",
            keys: Some(if is_on { BACKLOG } else { 1 }),
            payload: 16,
        };
        Writers::start_with(content, server.addr(), 1, 4000)?.write(BACKLOG, LONGEST_PHASE)?;
        let key = |n| u64::from(is_on) * if n % 8 == 0 { scatter(n, BACKLOG) } else { n % 100 };
        let readings = pace(
            &mut Pipeline::open(server.addr())?.connection,
            None,
            (RATE, 3 * TIME),
            |n, out| {
                out.request(n, format_args!("k.{:07}", key(n)), [7; 4096]);
            },
        )?;
        ensure!(has_pack(store)? == is_on, "compaction ran in the wrong run");
        Ok(readings)
    })
}

fn has_pack(path: &Path) -> Result<bool> {
    let Ok(mut entries) = std::fs::read_dir(path) else {
        return Ok(path.extension().is_some_and(|it| it == "pack"));
    };
    entries.try_fold(false, |found, entry| Ok(found || has_pack(&entry?.path())?))
}

const SUBJECTS: &str = r#""subjects":["bench","old.*"]"#;

/// The backlog is purged by its subjects.
pub(super) fn purge(contender: &Contender, is_on: bool) -> Result<Readings> {
    after_a_pause(contender, Syncing::Default, |server| {
        beside(server.addr(), SUBJECTS, |client| {
            expect_purge(client, r#"{"filter":"old.*"}"#, is_on, BACKLOG)
        })
    })
}

/// All but its last message is, so no subject goes whole, and every page of the index must be read.
pub(super) fn partial_purge(contender: &Contender, is_on: bool) -> Result<Readings> {
    after_a_pause(contender, Syncing::Default, |server| {
        let request = format!(r#"{{"filter":"old.*","seq":{BACKLOG}}}"#);
        beside(server.addr(), SUBJECTS, |client| expect_purge(client, &request, is_on, BACKLOG - 1))
    })
}

fn expect_purge(client: &mut Client, request: &str, is_on: bool, count: u64) -> Result<()> {
    let request = if is_on { request } else { r#"{"filter":"none"}"# };
    let purged = client.api(&format!("STREAM.PURGE.{STREAM}"), request)?;
    ensure!(purged["purged"] == count * u64::from(is_on), "the purge says {purged}");
    Ok(())
}

/// The backlog expires as fast as it was written.
pub(super) fn expiry(contender: &Contender, is_on: bool) -> Result<Readings> {
    after_a_pause(contender, Syncing::Default, |server| {
        let settings =
            if is_on { r#""subjects":["bench","old.*"],"max_age":2000000000"# } else { SUBJECTS };
        let readings = beside(server.addr(), settings, |_| Ok(()))?;
        let state =
            &Client::connect(server.addr())?.api(&format!("STREAM.INFO.{STREAM}"), "")?["state"];
        ensure!(
            (state["first_seq"].as_u64() > Some(BACKLOG)) == is_on,
            "the stream ends as {state}"
        );
        Ok(readings)
    })
}

/// One of three replicas has missed the backlog, and starts again.
pub(super) fn catch_up(contender: &Contender, is_on: bool) -> Result<Readings> {
    thread::sleep(AFTERMATH);
    contender.with_cluster(|cluster| {
        let leader = replicas::create(cluster)?;
        let (server, follower) = (cluster.addr(leader), (leader + 1) % 3);
        let mut writers = Writers::start_with(replicas::REPLICATED, server, 1, 4000)?;
        if is_on {
            cluster.kill(follower)?;
        }
        writers.write(BACKLOG, LONGEST_PHASE)?;
        cluster.start(follower)?;
        let readings = publish(server, TIME)?;
        cluster.await_health().map(|()| readings)
    })
}
