//! `/varz`: the server's settings and totals. Durations are nanoseconds.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::SystemTime;

use gnatwire_core::{NATS_VERSION, VERSION};
use jiff::Timestamp;
use serde::Serialize;

use crate::{Site, format, process};

#[derive(Serialize)]
pub(crate) struct Varz {
    server_id: String,
    server_name: String,
    version: &'static str,
    gnatwire_version: &'static str,
    proto: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    auth_required: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    connect_urls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_account: Option<String>,
    #[cfg(feature = "cluster")]
    #[serde(flatten)]
    links: Option<crate::links::Summary>,
    max_connections: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_subscriptions: Option<NonZeroUsize>,
    ping_interval: u128,
    ping_max: u32,
    http_host: String,
    http_port: u16,
    http_base_path: String,
    max_control_line: usize,
    max_payload: usize,
    max_pending: usize,
    write_deadline: u128,
    #[cfg(feature = "jetstream")]
    #[serde(skip_serializing_if = "Option::is_none")]
    jetstream: Option<crate::jetstream::Summary>,
    start: Timestamp,
    now: Timestamp,
    uptime: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mem: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cores: Option<NonZeroUsize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<f64>,
    connections: usize,
    total_connections: u64,
    in_msgs: u64,
    out_msgs: u64,
    in_bytes: u64,
    out_bytes: u64,
    slow_consumers: u64,
    stale_connections: u64,
    stalled_clients: u64,
    subscriptions: usize,
    http_req_stats: BTreeMap<&'static str, u64>,
    config_load_time: Timestamp,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

pub(crate) fn report(site: &Site) -> Varz {
    let (broker, clients) = (&site.monitor.broker, site.monitor.clients.as_ref());
    let (options, stats, now) = (broker.options(), broker.stats(), SystemTime::now());
    let challenge = broker.authenticator().map(|judge| judge.challenge(Default::default()));
    #[cfg(feature = "cluster")]
    let stats = {
        let mut stats = stats;
        site.monitor.links.iter().for_each(|links| stats.traffic += links.traffic());
        stats
    };
    Varz {
        server_id: broker.id().to_owned(),
        server_name: broker.name().to_owned(),
        version: NATS_VERSION,
        gnatwire_version: VERSION,
        proto: 1,
        host: clients.map(|address| address.host.clone()),
        port: clients.map(|address| address.port),
        auth_required: challenge.is_some_and(|challenge| challenge.required),
        connect_urls: broker.topology().connect_urls.clone(),
        system_account: options.system_account.clone(),
        #[cfg(feature = "cluster")]
        links: site.monitor.links.as_ref().map(crate::links::summary),
        max_connections: options.max_connections,
        max_subscriptions: options.max_subscriptions,
        ping_interval: options.ping_interval.as_nanos(),
        ping_max: options.ping_max,
        http_host: site.address.host.clone(),
        http_port: site.address.port,
        http_base_path: site.monitor.base_path.clone(),
        max_control_line: options.max_control_line,
        max_payload: options.max_payload,
        max_pending: options.max_pending,
        write_deadline: options.write_deadline.as_nanos(),
        #[cfg(feature = "jetstream")]
        jetstream: crate::jetstream::summary(&site.monitor),
        start: format::timestamp(broker.started()),
        now: format::timestamp(now),
        uptime: format::uptime(format::between(broker.started(), now)),
        mem: process::resident_bytes(),
        cores: std::thread::available_parallelism().ok(),
        cpu: site.cpu.percent(),
        connections: stats.connections,
        total_connections: stats.total_connections,
        in_msgs: stats.traffic.in_msgs,
        out_msgs: stats.traffic.out_msgs,
        in_bytes: stats.traffic.in_bytes,
        out_bytes: stats.traffic.out_bytes,
        slow_consumers: stats.slow_consumers,
        stale_connections: stats.stale_connections,
        stalled_clients: stats.traffic.stalls,
        subscriptions: stats.subscriptions,
        http_req_stats: site.requests.lock().clone(),
        config_load_time: format::timestamp(broker.options_loaded()),
        tags: options.server_tags.clone(),
        metadata: options.server_metadata.clone(),
    }
}
