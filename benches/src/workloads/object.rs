//! An object of 256 MiB, in and out, in chunks of 128 KiB as client libraries move it.
//!
//! 32 chunks are in flight on the way in. They come back by an ephemeral push consumer with flow control.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::contender::{Contender, Syncing};
use crate::load::connection::Connection;
use crate::load::pipeline::{Frames, Pipeline};
use crate::measure::{Measure, Readings};

pub(super) const MEASURES: &[Measure] =
    &[Measure::time("time in and out"), Measure::time("in"), Measure::time("out")];

const CHUNK: usize = 128 << 10;
const CHUNKS: u64 = 2048;

const STREAM: &str = r#"{"name":"OBJ_B","subjects":["$O.B.C.>","$O.B.M.>"],"discard":"new","allow_rollup_hdrs":true,"allow_direct":true}"#;
const CONSUMER: &str = r#"{"stream_name":"OBJ_B","config":{"deliver_subject":"chunks","filter_subject":"$O.B.C.x","ack_policy":"none",
    "max_deliver":1,"flow_control":true,"idle_heartbeat":5000000000,"mem_storage":true,"num_replicas":1}}"#;

pub(super) fn run(contender: &Contender) -> Result<Readings> {
    contender.with_jetstream(Syncing::Default, |server| {
        let mut pipeline = Pipeline::open(server.addr())?;
        pipeline.call((1, 1), |n, out| out.request(n, "$JS.API.STREAM.CREATE.OBJ_B", STREAM))?;
        let mut chunk: Vec<_> =
            (0..CHUNK as u32).map(|at| (at.wrapping_mul(0x9e37_79b1) >> 24) as u8).collect();
        let put = CHUNKS as f64
            * pipeline.call((CHUNKS, 32), |n, out| {
                chunk[..8].copy_from_slice(&n.to_be_bytes());
                out.request(n, "$O.B.C.x", &chunk);
            })?;

        let (mut reader, mut received, started) =
            (Connection::subscribed(server.addr(), "chunks")?, 0, Instant::now());
        pipeline
            .call((1, 1), |n, out| out.request(n, "$JS.API.CONSUMER.CREATE.OBJ_B", CONSUMER))?;
        while received < CHUNKS {
            let mut answers = Frames::default();
            let arrived = reader.exchange_deliveries(|delivery| {
                if delivery.payload.starts_with(b"NATS/1.0 100") {
                    delivery
                        .reply()
                        .inspect(|reply| answers.publish(String::from_utf8_lossy(reply), ""));
                } else {
                    chunk[..8].copy_from_slice(&received.to_be_bytes());
                    ensure!(delivery.payload == chunk, "chunk {received} is wrong");
                    received += 1;
                }
                Ok(())
            })?;
            ensure!(arrived, "lost: only {received} chunks came");
            if !answers.0.is_empty() {
                reader.send(&answers.0)?;
            }
        }
        let get = started.elapsed().as_nanos() as f64;
        Ok(Readings(MEASURES.iter().copied().zip([put + get, put, get]).collect()))
    })
}
