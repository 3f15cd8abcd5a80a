//! Many streams, and many consumers of one.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::WARM_UP;
use super::idle::MEMORY;
use super::publish::{PAYLOAD, TIME_PER_ACK};
use super::pull::TIME_PER_MESSAGE;
use crate::contender::{Contender, Syncing};
use crate::host::resident_memory;
use crate::load::connection::{Connection, PATIENCE};
use crate::load::pipeline::{Frames, Pipeline, scatter};
use crate::measure::{Measure, Readings};

pub(super) const TIME_TO_CREATE: Measure = Measure::time("time to create one");

const SERIAL_STREAMS: u64 = 64;
const IDLE_STREAMS: u64 = 1000;
const SETTLE: Duration = Duration::from_secs(5);

/// Makes the file streams `S0` on `s.0`, and so on. Also returns the nanoseconds for each.
pub(super) fn streams(server: SocketAddr, count: u64, replicas: u8) -> Result<(Pipeline, f64)> {
    let mut pipeline = Pipeline::open(server)?;
    let config = |n| format!(r#"{{"name":"S{n}","subjects":["s.{n}"],"num_replicas":{replicas}}}"#);
    let each = pipeline.call((count, 32), |n, out| {
        out.request(n, format_args!("$JS.API.STREAM.CREATE.S{n}"), config(n));
    })?;
    Ok((pipeline, each))
}

/// Each stream has a connection with one publish in flight.
pub(super) fn serial_publishers(contender: &Contender, duration: Duration) -> Result<Readings> {
    contender.with_jetstream(Syncing::Always, |server| {
        streams(server.addr(), SERIAL_STREAMS, 1)?;
        let connect = |n| Connection::subscribed(server.addr(), &format!("_INBOX.{n}"));
        let mut connections = (0..SERIAL_STREAMS).map(connect).collect::<Result<Vec<_>>>()?;
        let frame = |n| {
            let mut out = Frames::default();
            out.publish(format_args!("s.{n} _INBOX.{n}"), [7; PAYLOAD]);
            out.0
        };
        let (frames, mut stored) =
            ((0..SERIAL_STREAMS).map(frame).collect::<Vec<_>>(), [0; SERIAL_STREAMS as usize]);
        let mut phase = |duration| {
            connections
                .iter_mut()
                .zip(&frames)
                .try_for_each(|(connection, frame)| connection.send(frame))?;
            let (started, mut in_flight, mut acks) = (Instant::now(), SERIAL_STREAMS, 0.0);
            while in_flight > 0 {
                let ready = Connection::ready(&connections, PATIENCE)?;
                ensure!(!ready.is_empty(), "lost: {in_flight} PubAcks never arrived");
                for n in ready {
                    let before = stored[n];
                    connections[n].exchange_deliveries(|ack| {
                        stored[n] += 1;
                        ack.expect(&format!("\"seq\":{}}}", stored[n]))
                    })?;
                    if stored[n] > before {
                        acks += 1.0;
                        if started.elapsed() < duration {
                            connections[n].send(&frames[n])?;
                        } else {
                            in_flight -= 1;
                        }
                    }
                }
            }
            Ok(started.elapsed().as_nanos() as f64 / acks)
        };
        phase(WARM_UP)?;
        Ok(Readings(vec![(TIME_PER_ACK, phase(duration)?)]))
    })
}

/// Streams with three replicas and one message each. The memory is that of all three servers.
pub(super) fn idle_replicas(contender: &Contender) -> Result<Readings> {
    contender.with_cluster(|cluster| {
        let (mut pipeline, each) = streams(cluster.addr(0), IDLE_STREAMS, 3)?;
        cluster.await_health()?;
        pipeline.call((IDLE_STREAMS, 32), |n, out| {
            out.request(n, format_args!("s.{n}"), [7; PAYLOAD]);
        })?;
        thread::sleep(SETTLE);
        let memory =
            (0..3).map(|index| resident_memory(cluster.pid(index)?)).sum::<Result<u64>>()?;
        Ok(Readings(vec![(MEMORY, memory as f64), (TIME_TO_CREATE, each)]))
    })
}

/// Durable push consumers of one stream, each filtered to a subject of its own. `messages` go to
/// scattered subjects, with 1,000 undelivered at a time; each is delivered and acknowledged.
pub(super) fn filtered_consumers(
    contender: &Contender,
    count: u64,
    messages: u64,
) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        let mut pipeline = Pipeline::open(server.addr())?;
        let stream = r#"{"name":"S","subjects":["s.*"],"max_consumers":100000}"#;
        pipeline.call((1, 1), |n, out| out.request(n, "$JS.API.STREAM.CREATE.S", stream))?;
        let each = pipeline.call((count, 64), |n, out| {
            out.0.extend(format!("SUB to.{n} {}\r\n", n + 2).bytes());
            let config = format!(
                r#"{{"durable_name":"C{n}","filter_subject":"s.{n}",
                "deliver_subject":"to.{n}","ack_policy":"explicit"}}"#
            );
            out.request(
                n,
                format_args!("$JS.API.CONSUMER.CREATE.S.C{n}.s.{n}"),
                format!(r#"{{"stream_name":"S","config":{config}}}"#),
            );
        })?;
        let publish = |n, out: &mut Frames| {
            out.publish(format_args!("s.{}", scatter(n, count)), [7; PAYLOAD]);
        };
        let time = pipeline.run((messages, 1000), publish, |delivery, out| {
            let reply = String::from_utf8_lossy(delivery.reply().unwrap_or_default());
            ensure!(
                reply.contains(&format!(".C{}.1.", delivery.number()?)),
                "another consumer's message, or a repeat: {reply}"
            );
            out.publish(reply, "+ACK");
            Ok(())
        })?;
        Ok(Readings(vec![
            (TIME_PER_MESSAGE, time),
            (TIME_TO_CREATE, each),
            (MEMORY, resident_memory(server.pid())? as f64),
        ]))
    })
}
