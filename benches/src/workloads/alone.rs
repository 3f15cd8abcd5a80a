//! What gnatwire runs without a rival, in the order of the report.

use std::time::Duration;

use super::flood::{CPU_PER_DELIVERY, DELIVERY_RATE, Flood};
use super::idle::MEMORY;
use super::keys::TIME_PER_GET;
use super::many::TIME_TO_CREATE;
use super::overheads::GUARDED;
use super::publish::{Publish, TIME_PER_ACK};
use super::pull::TIME_PER_MESSAGE;
use super::{
    Contrast, ONE_TO_ONE, PIPELINED, SERIAL, Trial, embedding, growth, keys, latency, many,
    overheads, replicas, scale,
};

const TIME: Duration = Duration::from_millis(1500);

/// Logarithmic growth stays well under this, and so does the noise of a shared machine.
const FLAT: Option<f64> = Some(2.0);
const SLIGHT: Option<f64> = Some(1.15);

const fn tenfold(usual: u64, is_more: bool) -> u64 {
    if is_more { 10 * usual } else { usual }
}

pub(crate) const CONTRASTS: &[Contrast] = &[
    Contrast {
        name: "permissions",
        title: "Without permissions → with",
        pairs: 7,
        limits: &[
            (GUARDED[0], SLIGHT),
            (GUARDED[1], SLIGHT),
            (GUARDED[2], SLIGHT),
            (GUARDED[3], SLIGHT),
            (GUARDED[4], SLIGHT),
        ],
        run: overheads::permissions,
    },
    Contrast {
        name: "scraping",
        title: "5,000 connections and 1,000 streams: not scraped → scraped each second",
        pairs: 5,
        limits: &[(overheads::TIME_PER_DELIVERY, Some(1.05)), (CPU_PER_DELIVERY, Some(1.05))],
        run: overheads::scraping,
    },
    Contrast {
        name: "tail-upkeep",
        title: "2,000 PubAcks a second: → with checkpoints and compaction",
        pairs: 3,
        limits: &[(latency::P50, None), (latency::P99, FLAT), (latency::P999, FLAT)],
        run: latency::upkeep,
    },
    Contrast {
        name: "tail-expiry",
        title: "The same: → a million messages expire",
        pairs: 3,
        limits: &[(latency::P50, None), (latency::P99, FLAT), (latency::P999, FLAT)],
        run: latency::expiry,
    },
    Contrast {
        name: "tail-purge",
        title: "The same: → a million messages are purged",
        pairs: 3,
        limits: &[(latency::P50, None), (latency::P99, FLAT), (latency::P999, FLAT)],
        run: latency::purge,
    },
    Contrast {
        name: "tail-purge-part",
        title: "The same, where no subject goes whole",
        pairs: 3,
        limits: &[(latency::P50, None), (latency::P99, FLAT), (latency::P999, FLAT)],
        run: latency::partial_purge,
    },
    Contrast {
        name: "tail-catch-up",
        title: "The same on three replicas: → one catches up on a million",
        pairs: 3,
        limits: &[(latency::P50, None), (latency::P99, FLAT), (latency::P999, FLAT)],
        run: latency::catch_up,
    },
    Contrast {
        name: "grow-connections",
        title: "1,980 → 19,800 connections",
        pairs: 1,
        limits: &[(CPU_PER_DELIVERY, FLAT), (TIME_TO_CREATE, FLAT), (MEMORY, Some(10.0))],
        run: |server, is_more| growth::connections(server, tenfold(1980, is_more)),
    },
    Contrast {
        name: "grow-subscriptions",
        title: "100,000 → 1 million subscriptions",
        pairs: 3,
        limits: &[(TIME_PER_MESSAGE, FLAT), (TIME_TO_CREATE, FLAT), (MEMORY, Some(10.0))],
        run: |server, is_more| growth::subscriptions(server, tenfold(100_000, is_more)),
    },
    Contrast {
        name: "grow-keys",
        title: "1 → 10 million keys",
        pairs: 1,
        limits: &[(TIME_PER_ACK, FLAT), (TIME_PER_GET, FLAT), (MEMORY, Some(10.0))],
        run: |server, is_more| keys::gets(server, tenfold(1_000_000, is_more)),
    },
    Contrast {
        name: "grow-messages",
        title: "10 → 100 million messages",
        pairs: 1,
        limits: &[(TIME_PER_ACK, FLAT), (TIME_PER_GET, FLAT), (MEMORY, Some(10.0))],
        run: |server, is_more| growth::messages(server, tenfold(10_000_000, is_more)),
    },
    Contrast {
        name: "grow-streams",
        title: "500 → 5,000 streams",
        pairs: 1,
        limits: &[(TIME_PER_ACK, FLAT), (TIME_TO_CREATE, FLAT), (MEMORY, Some(10.0))],
        run: |server, is_more| growth::streams(server, tenfold(500, is_more)),
    },
    Contrast {
        name: "grow-consumers",
        title: "2,000 → 20,000 consumers",
        pairs: 1,
        limits: &[(TIME_PER_MESSAGE, FLAT), (TIME_TO_CREATE, FLAT), (MEMORY, Some(10.0))],
        run: |server, is_more| many::filtered_consumers(server, tenfold(2000, is_more), 200_000),
    },
    Contrast {
        name: "grow-acks",
        title: "100,000 → 1 million pending acks",
        pairs: 3,
        limits: &[
            (TIME_PER_MESSAGE, FLAT),
            (growth::TIME_PER_CONSUMER_ACK, FLAT),
            (MEMORY, Some(10.0)),
        ],
        run: |server, is_more| growth::pending_acks(server, tenfold(100_000, is_more)),
    },
    Contrast {
        name: "slow-pipelined",
        title: "2 ms added to each sync: 4 connections × 1,000 in flight",
        pairs: 3,
        limits: &[(TIME_PER_ACK, FLAT)],
        run: |server, is_slow| PIPELINED.run(&server.on_slow_disk(is_slow)?, TIME),
    },
    Contrast {
        name: "slow-deep",
        title: "The same, with 4 × 10,000 in flight",
        pairs: 3,
        limits: &[(TIME_PER_ACK, FLAT)],
        run: |server, is_slow| {
            Publish { in_flight: 10_000, ..PIPELINED }.run(&server.on_slow_disk(is_slow)?, TIME)
        },
    },
    Contrast {
        name: "slow-concurrent",
        title: "The same, with 64 × 1 in flight",
        pairs: 3,
        limits: &[(TIME_PER_ACK, None)],
        run: |server, is_slow| {
            Publish { connections: 64, ..SERIAL }.run(&server.on_slow_disk(is_slow)?, TIME)
        },
    },
    Contrast {
        name: "slow-serial",
        title: "The same, with 1 × 1 in flight",
        pairs: 3,
        limits: &[(TIME_PER_ACK, None)],
        run: |server, is_slow| SERIAL.run(&server.on_slow_disk(is_slow)?, TIME),
    },
    Contrast {
        name: "embedded",
        title: "Between two tasks on one thread: a tokio channel → the in-process client",
        pairs: 5,
        limits: &[(TIME_PER_MESSAGE, None), (embedding::ROUND_TRIP, None)],
        run: |_, has_broker| {
            let [one, other] =
                if has_broker { ["publish", "request"] } else { ["channel", "channel-request"] };
            embedding::run(1, &[(TIME_PER_MESSAGE, one), (embedding::ROUND_TRIP, other)])
        },
    },
    Contrast {
        name: "embedded-start",
        title: "An embedded server with a port → and with JetStream",
        pairs: 5,
        limits: &[(embedding::START, None)],
        run: |_, is_on| {
            embedding::run(
                2,
                &[(embedding::START, if is_on { "start-jetstream" } else { "start" })],
            )
        },
    },
    Contrast {
        name: "embedded-build",
        title: "A tokio program → with a core-only broker",
        pairs: 1,
        limits: &[(embedding::BUILD, None), (embedding::SIZE, None)],
        run: embedding::build,
    },
    Contrast {
        name: "threads-embedded",
        title: "One worker thread → two: two in-process flows in one account",
        pairs: 5,
        limits: &[(TIME_PER_MESSAGE, Some(1.0))],
        run: |_, has_two| {
            embedding::run(1 + usize::from(has_two), &[(TIME_PER_MESSAGE, "two-flows")])
        },
    },
    Contrast {
        name: "threads-sockets",
        title: "One worker thread → two, beside the generator: 4 publishers, 100,000 subjects, 16 B",
        pairs: 5,
        limits: &[(DELIVERY_RATE, None)],
        run: |server, has_two| {
            let server = server.with_arguments(if has_two {
                &["--threads", "2"]
            } else {
                &["--threads", "1"]
            });
            Flood { publishers: 4, subjects: 100_000, payload: 16, ..ONE_TO_ONE }.run(&server, TIME)
        },
    },
];

pub(crate) const TRIALS: &[Trial] = &[
    Trial {
        name: "js-scale",
        title: "20 million messages of 128 B written, replayed and reopened",
        limits: &[(scale::PEAK_MEMORY, 200e6), (scale::REOPENING, 1e9)],
        run: scale::run,
    },
    Trial {
        name: "js-elections",
        title: "Three replicas: the worst of five leaders killed, and ten seconds of full load",
        limits: &[
            (replicas::OUTAGE, 1.5e9),
            (replicas::SILENT_OUTAGE, 1.5e9),
            (replicas::ELECTIONS, 1.0),
        ],
        run: replicas::trial,
    },
    Trial {
        name: "kv-overwrite",
        title: "One key of 64 B overwritten 10 million times, which is 1.1 GB of log",
        limits: &[(keys::PEAK_DISK, 100e6), (keys::FINAL_DISK, 50e6)],
        run: keys::overwrite,
    },
];
