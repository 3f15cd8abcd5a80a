//! Request and reply, one at a time.
//!
//! A requester and a responder each have a connection. As with client libraries, the requester
//! holds one wildcard inbox, and each request names another reply subject under it. One thread
//! plays both parts with blocking reads, so a sample is two passes through the server and no
//! hand-over inside the generator. Each request is sent as soon as the last reply has been checked.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::WARM_UP;
use crate::contender::Contender;
use crate::load::connection::Connection;
use crate::load::frame::{MessageId, NUMBER, Template};
use crate::measure::{Measure, Readings, Unit};
use crate::statistics::percentile;

pub(super) const P99: Measure = Measure { name: "p99 round trip", unit: Unit::Nanoseconds };
pub(super) const P50: Measure = Measure { name: "p50 round trip", unit: Unit::Nanoseconds };

const PAYLOAD: usize = 128;
const REPLY_SUBJECTS: u32 = 100_000;
/// Ends a phase early, which bounds the samples kept.
const MOST_REQUESTS: usize = 5_000_000;

pub(super) fn run(contender: &Contender, duration: Duration) -> Result<Readings> {
    contender.with_server(None, |server| {
        let template = |line: String| Template::new(&line, REPLY_SUBJECTS, PAYLOAD);
        let inbox = format!("_INBOX.bench.{NUMBER}");
        let mut request = template(format!("PUB service {inbox}"));
        let mut reply = template(format!("PUB {inbox}"));
        let mut responder = Connection::subscribed(server.addr(), "service")?;
        responder.accept(template(format!("MSG service 1 {inbox}")));
        let mut requester = Connection::subscribed(server.addr(), "_INBOX.bench.*")?;
        requester.accept(template(format!("MSG {inbox} 1")));

        let mut id = MessageId { publisher: 0, sequence: 0 };
        let mut round_trip = || {
            requester.send(request.frame(id))?;
            ensure!(responder.receive()? == id, "another request came instead of {id:?}");
            responder.send(reply.frame(id))?;
            ensure!(requester.receive()? == id, "another reply came instead of {id:?}");
            id.sequence += 1;
            Ok(())
        };
        time_each(WARM_UP, &mut round_trip)?;
        let mut samples = time_each(duration, &mut round_trip)?;
        responder.flush()?;
        requester.flush()?;

        let mut nanoseconds = |per_mille: usize| {
            let sample = percentile(&mut samples, per_mille).context("no request was timed");
            sample.map(|time| time.as_nanos() as f64)
        };
        Ok(Readings(vec![(P99, nanoseconds(990)?), (P50, nanoseconds(500)?)]))
    })
}

/// Repeats `step` for `duration`, and returns how long each took.
fn time_each(duration: Duration, mut step: impl FnMut() -> Result<()>) -> Result<Vec<Duration>> {
    let mut samples = Vec::new();
    let end = Instant::now() + duration;
    loop {
        let started = Instant::now();
        if started >= end || samples.len() == MOST_REQUESTS {
            return Ok(samples);
        }
        step()?;
        samples.push(started.elapsed());
    }
}
