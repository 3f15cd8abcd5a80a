//! One dimension at a given size: what an operation then costs, and the memory in use.

use std::time::Instant;

use anyhow::{Result, ensure};
use gnatwire_testkit::{Client, ServerProcess};

use super::flood::CPU_PER_DELIVERY;
use super::idle::MEMORY;
use super::keys::TIME_PER_GET;
use super::many::{self, TIME_TO_CREATE};
use super::publish::{Content, PAYLOAD, TIME_PER_ACK, Writers};
use super::pull::{LONGEST_PHASE, TIME_PER_MESSAGE};
use crate::contender::{Contender, Syncing};
use crate::host::{allow_open_files, cpu_time, resident_memory};
use crate::load::connection::Connection;
use crate::load::delivery::STREAM;
use crate::load::pipeline::{Frames, Pipeline, scatter};
use crate::measure::{Measure, Readings};

pub(super) const TIME_PER_CONSUMER_ACK: Measure = Measure::time("time per ack");

const SMALL: Content = Content {
    payload: 16,
    settings: r#""subjects":["bench"],"allow_direct":true"#,
    ..Content::PLAIN
};

fn with_memory(server: &ServerProcess, times: &[(Measure, f64)]) -> Result<Readings> {
    Ok(Readings([times, &[(MEMORY, resident_memory(server.pid())? as f64)]].concat()))
}

/// Each has a subscription. A message goes to 100 scattered ones at a time.
pub(super) fn connections(contender: &Contender, count: u64) -> Result<Readings> {
    const MESSAGES: u64 = 100_000;
    allow_open_files(count + 200)?;
    contender.with_server(None, |server| {
        let started = Instant::now();
        let mut all = (0..count)
            .map(|n| Connection::subscribed(server.addr(), &format!("c.{n}")))
            .collect::<Result<Vec<_>>>()?;
        let each = started.elapsed().as_nanos() as f64 / count as f64;
        let (mut publisher, before) = (Connection::open(server.addr())?, cpu_time(server.pid())?);
        for first in (0..MESSAGES).step_by(100) {
            let (targets, mut out) =
                ((first..first + 100).map(|n| scatter(n, count)), Frames::default());
            targets.clone().for_each(|n| out.publish(format_args!("c.{n}"), [7; PAYLOAD]));
            publisher.send(&out.0)?;
            for n in targets {
                let mut got = None;
                // A ping may come first.
                while got.is_none()
                    && all[n as usize].exchange_deliveries(|delivery| {
                        got = Some(delivery.number()?);
                        Ok(())
                    })?
                {}
                ensure!(got == Some(n), "connection {n} got {got:?}");
            }
        }
        let cpu = (cpu_time(server.pid())? - before).as_nanos() as f64 / MESSAGES as f64;
        with_memory(server, &[(CPU_PER_DELIVERY, cpu), (TIME_TO_CREATE, each)])
    })
}

/// Messages go to scattered ones.
pub(super) fn subscriptions(contender: &Contender, count: u64) -> Result<Readings> {
    contender.with_server(None, |server| {
        let (mut pipeline, started) = (Pipeline::open(server.addr())?, Instant::now());
        let frames: String =
            (0..count).map(|n| format!("SUB device.{}.{n} {}\r\n", n % 100, n + 2)).collect();
        pipeline.connection.send(frames.as_bytes())?;
        pipeline.connection.flush()?;
        let each = started.elapsed().as_nanos() as f64 / count as f64;
        let mut next = 0..;
        let publish = |n, out: &mut Frames| {
            out.publish(
                format_args!("device.{}.{}", scatter(n, count) % 100, scatter(n, count)),
                [7; PAYLOAD],
            );
        };
        let time = pipeline.run((1_000_000, 4000), publish, |delivery, _| {
            ensure!(
                Some(delivery.number()?) == next.next().map(|n| scatter(n, count)),
                "reordered"
            );
            Ok(())
        })?;
        with_memory(server, &[(TIME_PER_MESSAGE, time), (TIME_TO_CREATE, each)])
    })
}

/// Of 16 B. They are then got at random, by sequence.
pub(super) fn messages(contender: &Contender, count: u64) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        let (mut writers, started) =
            (Writers::start_with(SMALL, server.addr(), 4, 1000)?, Instant::now());
        ensure!(writers.write(count, LONGEST_PHASE)? == count, "the stream took too long to fill");
        let put = started.elapsed().as_nanos() as f64 / count as f64;
        writers.finish(server.addr())?;
        let ask = |n, out: &mut Frames| {
            out.request(
                n,
                format_args!("$JS.API.DIRECT.GET.{STREAM}"),
                format!(r#"{{"seq":{}}}"#, 1 + scatter(n, count)),
            );
        };
        let get = Pipeline::open(server.addr())?.run((100_000, 100), ask, |entry, _| {
            entry.expect(&format!("Nats-Sequence: {}\r", 1 + scatter(entry.number()?, count)))
        })?;
        with_memory(server, &[(TIME_PER_ACK, put), (TIME_PER_GET, get)])
    })
}

/// Messages go to scattered ones with 100 in flight, so each needs a sync of its own.
pub(super) fn streams(contender: &Contender, count: u64) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        let (mut pipeline, each) = many::streams(server.addr(), count, 1)?;
        let mut round = |messages| {
            pipeline.call((messages, 100), |n, out| {
                out.request(n, format_args!("s.{}", scatter(n, count)), [7; PAYLOAD]);
            })
        };
        round(count)?;
        let time = round(10_000)?;
        with_memory(server, &[(TIME_PER_ACK, time), (TIME_TO_CREATE, each)])
    })
}

/// All are delivered, and only then acknowledged, in scattered order.
pub(super) fn pending_acks(contender: &Contender, count: u64) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        Writers::start_with(SMALL, server.addr(), 1, 4000)?.write(count, LONGEST_PHASE)?;
        let (mut control, mut pipeline, mut replies) =
            (Client::connect(server.addr())?, Pipeline::open(server.addr())?, Vec::new());
        let config = r#"{"durable_name":"C","ack_policy":"explicit","max_ack_pending":-1,
            "ack_wait":600000000000}"#;
        let request = format!(r#"{{"stream_name":"{STREAM}","config":{config}}}"#);
        control.api(&format!("CONSUMER.CREATE.{STREAM}.C"), &request)?;
        let pull = |n, out: &mut Frames| {
            if n % 500 == 0 {
                out.request(n, format_args!("$JS.API.CONSUMER.MSG.NEXT.{STREAM}.C"), "500");
            }
        };
        let delivery = pipeline.run((count, 1000), pull, |delivery, _| {
            replies
                .push(String::from_utf8_lossy(delivery.reply().unwrap_or_default()).into_owned());
            Ok(())
        })?;
        let mut readings = with_memory(server, &[(TIME_PER_MESSAGE, delivery)])?;
        let ack =
            |n, out: &mut Frames| out.request(n, &replies[scatter(n, count) as usize], "+ACK");
        readings.0.push((TIME_PER_CONSUMER_ACK, pipeline.run((count, 4000), ack, |_, _| Ok(()))?));
        let info = control.api(&format!("CONSUMER.INFO.{STREAM}.C"), "")?;
        ensure!(info["ack_floor"]["stream_seq"] == count, "the acks left {info}");
        Ok(readings)
    })
}
