//! The workloads that both servers run, in the order of the report.

use super::flood::{CPU_PER_DELIVERY, Flood};
use super::publish::{Publish, TIME_PER_ACK};
use super::real_clients::With;
use super::{
    ONE_TO_ONE, PIPELINED, SERIAL, Workload, idle, keys, latency, many, object, pull, real_clients,
    replicas, request, route, scale,
};
use crate::contender::Syncing;
use crate::load::ledger::Audience;

pub(crate) const WORKLOADS: &[Workload] = &[
    Workload {
        name: "pubsub-16b",
        title: "1 publisher, 1 subscriber, 16 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(8.0),
        run: |server, time| Flood { payload: 16, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "pubsub-1k",
        title: "1 publisher, 1 subscriber, 1 KiB",
        measures: &[CPU_PER_DELIVERY],
        target: Some(4.0),
        run: |server, time| Flood { payload: 1024, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "fan-out",
        title: "1 publisher, 10 subscribers, 128 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(8.0),
        run: |server, time| Flood { audience: Audience::All(10), ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "fan-out-sids",
        title: "1 publisher, 10 subscribers with distinct sids, 128 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(8.0),
        run: |server, time| {
            Flood { audience: Audience::All(10), distinct_sids: true, ..ONE_TO_ONE }
                .run(server, time)
        },
    },
    Workload {
        name: "wildcard",
        title: "100,000 subjects into one wildcard, 128 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(10.0),
        run: |server, time| Flood { subjects: 100_000, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "request-reply",
        title: "Request and reply, one at a time, 128 B",
        measures: &[request::P99, request::P50],
        target: Some(1.6),
        run: request::run,
    },
    Workload {
        name: "idle",
        title: "5,000 idle connections",
        measures: &[idle::MEMORY_EACH],
        target: Some(6.0),
        run: |server, _| idle::run(server),
    },
    Workload {
        name: "queue-group",
        title: "16 publishers into a queue group of 16, 128 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(2.0),
        run: |server, time| {
            Flood { publishers: 16, audience: Audience::OneOf(16), ..ONE_TO_ONE }.run(server, time)
        },
    },
    Workload {
        name: "churn",
        title: "Publishing beside 100,000 subscriptions under churn, 128 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(2.0),
        run: |server, time| Flood { subjects: 100, churn: true, ..ONE_TO_ONE }.run(server, time),
    },
    Workload {
        name: "route",
        title: "One hop over a route, 128 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(2.0),
        run: |server, time| route::run(ONE_TO_ONE, server, time),
    },
    Workload {
        name: "tls",
        title: "1 publisher, 1 subscriber, both with TLS, 128 B",
        measures: &[CPU_PER_DELIVERY],
        target: Some(2.0),
        run: |server, time| ONE_TO_ONE.run_secured(server, time),
    },
    Workload {
        name: "js-pipelined",
        title: "File stream, 4 connections × 1,000 in flight, 128 B, against default",
        measures: &[TIME_PER_ACK],
        target: Some(4.0),
        run: |server, time| PIPELINED.run(server, time),
    },
    Workload {
        name: "js-always",
        title: "File stream, 4 connections × 1,000 in flight, 128 B, against always",
        measures: &[TIME_PER_ACK],
        target: Some(80.0),
        run: |server, time| Publish { syncing: Syncing::Always, ..PIPELINED }.run(server, time),
    },
    Workload {
        name: "js-concurrent",
        title: "File stream, 64 connections × 1 in flight, 128 B, against always",
        measures: &[TIME_PER_ACK],
        target: Some(8.0),
        run: |server, time| Publish { connections: 64, ..SERIAL }.run(server, time),
    },
    Workload {
        name: "js-serial",
        title: "File stream, 1 connection × 1 in flight, 128 B, against always",
        measures: &[TIME_PER_ACK],
        target: Some(1.0),
        run: |server, time| SERIAL.run(server, time),
    },
    Workload {
        name: "js-serial-default",
        title: "File stream, 1 connection × 1 in flight, 128 B, against default",
        measures: &[TIME_PER_ACK],
        target: None,
        run: |server, time| Publish { syncing: Syncing::Default, ..SERIAL }.run(server, time),
    },
    Workload {
        name: "js-serial-2m",
        title: "File stream, 1 connection × 1 in flight, 128 B, both with `sync_interval: 2m`",
        measures: &[TIME_PER_ACK],
        target: Some(1.0),
        run: |server, time| {
            Publish { syncing: Syncing::EveryTwoMinutes, ..SERIAL }.run(server, time)
        },
    },
    Workload {
        name: "js-64-streams",
        title: "64 file streams, each with 1 connection × 1 in flight, against always",
        measures: &[TIME_PER_ACK],
        target: Some(2.0),
        run: many::serial_publishers,
    },
    Workload {
        name: "js-pull",
        title: "Pull in batches of 500, ack each, 128 B",
        measures: &[pull::TIME_PER_MESSAGE],
        target: Some(5.0),
        run: pull::run,
    },
    Workload {
        name: "js-work-queue",
        title: "A work queue, produced and drained at once, 128 B, against default",
        measures: &[pull::TIME_PER_MESSAGE],
        target: Some(2.0),
        run: |server, _| pull::work_queue(server),
    },
    Workload {
        name: "js-consumers",
        title: "20,000 filtered consumers on one stream, a message each, against default",
        measures: &[pull::TIME_PER_MESSAGE, many::TIME_TO_CREATE, idle::MEMORY],
        target: Some(2.0),
        run: |server, _| many::filtered_consumers(server, 20_000, 20_000),
    },
    Workload {
        name: "js-replicas",
        title: "Three replicas, 4 connections × 1,000 in flight, 128 B, against default",
        measures: &[TIME_PER_ACK],
        target: Some(3.0),
        run: replicas::pipelined,
    },
    Workload {
        name: "js-failover",
        title: "Three replicas, the leader killed",
        measures: &[replicas::OUTAGE],
        target: None,
        run: |server, _| replicas::failover(server),
    },
    Workload {
        name: "js-idle",
        title: "Idle server with JetStream",
        measures: &[idle::MEMORY],
        target: Some(1.5),
        run: |server, _| idle::jetstream(server),
    },
    Workload {
        name: "js-idle-replicas",
        title: "1,000 idle streams with three replicas",
        measures: &[idle::MEMORY, many::TIME_TO_CREATE],
        target: Some(2.0),
        run: |server, _| many::idle_replicas(server),
    },
    Workload {
        name: "kv-memory",
        title: "1,000,000 keys of 64 B",
        measures: &[idle::MEMORY],
        target: Some(3.0),
        run: |server, _| keys::memory(server),
    },
    Workload {
        name: "kv-restart",
        title: "1,000,000 keys of 64 B, restarted",
        measures: &[scale::REOPENING],
        target: Some(4.0),
        run: |server, _| keys::restart(server),
    },
    Workload {
        name: "kv-get",
        title: "Random gets among 1,000,000 keys, 100 in flight",
        measures: &[keys::TIME_PER_GET],
        target: Some(2.0),
        run: |server, _| keys::gets(server, 1_000_000),
    },
    Workload {
        name: "object",
        title: "An object of 256 MiB, against default",
        measures: object::MEASURES,
        target: Some(2.0),
        run: |server, _| object::run(server),
    },
    Workload {
        name: "latency-core",
        title: "100,000 messages a second, to their delivery",
        measures: &[latency::P50, latency::P99, latency::P999],
        target: None,
        run: |server, _| latency::core(server, 100_000),
    },
    Workload {
        name: "latency-stream",
        title: "50,000 messages a second, to their PubAcks, against default",
        measures: &[latency::P50, latency::P99, latency::P999],
        target: None,
        run: |server, _| latency::stream(server, Syncing::Default, 50_000),
    },
    Workload {
        name: "latency-always",
        title: "2,000 messages a second, to their PubAcks, against always",
        measures: &[latency::P50, latency::P99, latency::P999],
        target: None,
        run: |server, _| latency::stream(server, Syncing::Always, 2000),
    },
    Workload {
        name: "nats-pubsub",
        title: "`nats bench` pub and sub",
        measures: real_clients::MEASURES,
        target: None,
        run: |server, _| real_clients::run(server, "sub s", With::Feeder("pub s"), 1_000_000),
    },
    Workload {
        name: "nats-request",
        title: "`nats bench` service request",
        measures: real_clients::MEASURES,
        target: None,
        run: |server, _| {
            real_clients::run(server, "service request s", With::Server("service serve s"), 10_000)
        },
    },
    Workload {
        name: "nats-js-pub",
        title: "`nats bench` js pub async, against default",
        measures: real_clients::MEASURES,
        target: None,
        run: |server, _| {
            real_clients::run(server, "js pub async s --create", With::Nothing, 200_000)
        },
    },
    Workload {
        // Not `js consume`: a race in nats.go's `Consume` can leave it with no pull out, and the command hangs.
        name: "nats-js-fetch",
        title: "`nats bench` js fetch",
        measures: real_clients::MEASURES,
        target: None,
        run: |server, _| {
            real_clients::run(server, "js fetch", With::Before("js pub async s --create"), 200_000)
        },
    },
    Workload {
        name: "nats-kv-put",
        title: "`nats bench` kv put, one at a time, against default",
        measures: real_clients::MEASURES,
        target: None,
        run: |server, _| real_clients::run(server, "kv put", With::Nothing, 5000),
    },
    Workload {
        name: "nats-kv-get",
        title: "`nats bench` kv get, one at a time",
        measures: real_clients::MEASURES,
        target: None,
        run: |server, _| real_clients::run(server, "kv get", With::Before("kv put"), 5000),
    },
];
