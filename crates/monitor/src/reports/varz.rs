//! `/varz`: the server's settings and totals.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::{Duration, SystemTime};

use gnatwire_core::{NATS_VERSION, VERSION};
use jiff::Timestamp;
use serde::Serialize;

use crate::{Monitor, format, process};

/// A server's settings and totals.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Varz {
    /// Its id.
    pub server_id: String,
    /// Its name.
    pub server_name: String,
    /// The nats-server release whose API it serves.
    pub version: &'static str,
    /// Its own version.
    pub gnatwire_version: &'static str,
    /// The level of the client protocol.
    pub proto: u8,
    /// Where it listens for clients.
    #[serde(skip_serializing_if = "format::is_default")]
    pub host: Option<String>,
    /// On which port.
    #[serde(skip_serializing_if = "format::is_default")]
    pub port: Option<u16>,
    /// Whether they must bring credentials.
    #[serde(skip_serializing_if = "format::is_default")]
    pub auth_required: bool,
    /// How long they have to be let in.
    #[serde(skip_serializing_if = "format::is_default", serialize_with = "format::as_seconds")]
    pub auth_timeout: Option<Duration>,
    /// Whether they must use TLS.
    #[serde(skip_serializing_if = "format::is_default")]
    pub tls_required: bool,
    /// Whether they must show a certificate.
    #[serde(skip_serializing_if = "format::is_default")]
    pub tls_verify: bool,
    /// How long their handshake may take.
    #[serde(skip_serializing_if = "format::is_default", serialize_with = "format::as_seconds")]
    pub tls_timeout: Option<Duration>,
    /// Where clients can reach its cluster.
    #[serde(skip_serializing_if = "format::is_default")]
    pub connect_urls: Vec<String>,
    /// The same over WebSocket.
    #[serde(skip_serializing_if = "format::is_default")]
    pub ws_connect_urls: Vec<String>,
    /// Where it listens for WebSocket clients.
    #[serde(skip_serializing_if = "format::is_default")]
    pub websocket: Option<WebSocketPort>,
    /// Its system account.
    #[serde(skip_serializing_if = "format::is_default")]
    pub system_account: Option<String>,
    /// Its links to other servers.
    #[cfg(feature = "cluster")]
    #[serde(flatten)]
    pub links: super::LinkSummary,
    /// The most connections.
    pub max_connections: usize,
    /// The most subscriptions on one.
    #[serde(skip_serializing_if = "format::is_default")]
    pub max_subscriptions: Option<NonZeroUsize>,
    /// How long one may be silent before it is pinged.
    #[serde(serialize_with = "format::as_nanos")]
    pub ping_interval: Duration,
    /// How many pings may go unanswered.
    pub ping_max: u32,
    /// Where monitoring listens.
    pub http_host: String,
    /// Its port without TLS, or 0.
    pub http_port: u16,
    /// Its port with TLS, or 0.
    pub https_port: u16,
    /// What stands before its paths.
    pub http_base_path: String,
    /// The most bytes in a protocol line.
    pub max_control_line: usize,
    /// The most bytes in a message.
    pub max_payload: usize,
    /// The most bytes queued for one subscriber.
    pub max_pending: usize,
    /// How long a connection may take no bytes.
    #[serde(serialize_with = "format::as_nanos")]
    pub write_deadline: Duration,
    /// Its JetStream.
    #[cfg(feature = "jetstream")]
    #[serde(skip_serializing_if = "format::is_default")]
    pub jetstream: Option<super::JetStreamSummary>,
    /// When it started.
    pub start: Timestamp,
    /// When the report was made.
    pub now: Timestamp,
    /// The time between.
    #[serde(serialize_with = "format::as_uptime")]
    pub uptime: Duration,
    /// The resident bytes of the whole process, where the system tells.
    #[serde(skip_serializing_if = "format::is_default")]
    pub mem: Option<u64>,
    /// The cores that the process may use.
    #[serde(skip_serializing_if = "format::is_default")]
    pub cores: Option<NonZeroUsize>,
    /// The percentage of one core that the process has used since the last report.
    #[serde(skip_serializing_if = "format::is_default")]
    pub cpu: Option<f64>,
    /// Open connections.
    pub connections: usize,
    /// Connections that were ever made.
    pub total_connections: u64,
    /// Messages received.
    pub in_msgs: u64,
    /// Messages sent.
    pub out_msgs: u64,
    /// Header and payload bytes received.
    pub in_bytes: u64,
    /// Header and payload bytes sent.
    pub out_bytes: u64,
    /// Of `in_msgs`, those from clients and not from other servers.
    pub in_client_msgs: u64,
    /// Likewise of `out_msgs`.
    pub out_client_msgs: u64,
    /// Likewise of `in_bytes`.
    pub in_client_bytes: u64,
    /// Likewise of `out_bytes`.
    pub out_client_bytes: u64,
    /// Clients that were dropped for being slow.
    pub slow_consumers: u64,
    /// Clients that were dropped for not answering pings.
    pub stale_connections: u64,
    /// How often a publisher was paused.
    pub stalled_clients: u64,
    /// Subscriptions in all accounts.
    pub subscriptions: usize,
    /// Requests to each endpoint.
    pub http_req_stats: BTreeMap<&'static str, u64>,
    /// When its settings were last loaded.
    pub config_load_time: Timestamp,
    /// Its tags.
    #[serde(skip_serializing_if = "format::is_default")]
    pub tags: Vec<String>,
    /// Its metadata.
    #[serde(skip_serializing_if = "format::is_default")]
    pub metadata: BTreeMap<String, String>,
}

/// The WebSocket listener.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct WebSocketPort {
    /// Its host.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// Whether it is without TLS.
    #[serde(skip_serializing_if = "format::is_default")]
    pub no_tls: bool,
}

impl Monitor {
    /// The server's settings and totals.
    pub fn varz(&self) -> Varz {
        let (broker, ports) = (self.broker(), self.ports());
        let (options, stats, now) = (broker.options(), broker.stats(), SystemTime::now());
        let challenge = broker.authenticator().map(|judge| judge.challenge(Default::default()));
        let port =
            |has_tls| ports.monitor.as_ref().filter(|it| it.1 == has_tls).map_or(0, |it| it.0.port);
        let (tls, topology) = (ports.required_tls.as_ref(), broker.topology());
        #[allow(unused_mut, reason = "links add to it")]
        let mut traffic = stats.traffic;
        #[cfg(feature = "cluster")]
        self.links().inspect(|links| traffic += links.traffic());
        Varz {
            server_id: broker.id().to_owned(),
            server_name: broker.name().to_owned(),
            version: NATS_VERSION,
            gnatwire_version: VERSION,
            proto: 1,
            host: ports.clients.as_ref().map(|at| at.host.clone()),
            port: ports.clients.as_ref().map(|at| at.port),
            auth_required: challenge.as_ref().is_some_and(|it| it.required),
            auth_timeout: challenge.map(|it| it.timeout),
            tls_required: tls.is_some(),
            tls_verify: tls.is_some_and(|it| it.client_certificates.are_required()),
            tls_timeout: tls.map(|it| it.timeout),
            connect_urls: topology.connect_urls.clone(),
            ws_connect_urls: topology.ws_connect_urls.clone(),
            websocket: ports.websocket.clone().map(|(at, has_tls)| WebSocketPort {
                host: at.host,
                port: at.port,
                no_tls: !has_tls,
            }),
            system_account: options.system_account.clone(),
            #[cfg(feature = "cluster")]
            links: self.link_summary(),
            max_connections: options.max_connections,
            max_subscriptions: options.max_subscriptions,
            ping_interval: options.ping_interval,
            ping_max: options.ping_max,
            http_host: ports.monitor.as_ref().map(|it| it.0.host.clone()).unwrap_or_default(),
            http_port: port(false),
            https_port: port(true),
            http_base_path: ports.base_path.clone(),
            max_control_line: options.max_control_line,
            max_payload: options.max_payload,
            max_pending: options.max_pending,
            write_deadline: options.write_deadline,
            #[cfg(feature = "jetstream")]
            jetstream: self.jetstream_summary(),
            start: format::timestamp(broker.started()),
            now: format::timestamp(now),
            uptime: format::between(broker.started(), now),
            mem: process::resident_bytes(),
            cores: std::thread::available_parallelism().ok(),
            cpu: self.0.cpu.percent(),
            connections: stats.connections,
            total_connections: stats.total_connections,
            in_msgs: traffic.in_msgs,
            out_msgs: traffic.out_msgs,
            in_bytes: traffic.in_bytes,
            out_bytes: traffic.out_bytes,
            in_client_msgs: stats.traffic.in_msgs,
            out_client_msgs: stats.traffic.out_msgs,
            in_client_bytes: stats.traffic.in_bytes,
            out_client_bytes: stats.traffic.out_bytes,
            slow_consumers: stats.slow_consumers,
            stale_connections: stats.stale_connections,
            stalled_clients: traffic.stalls,
            subscriptions: stats.subscriptions,
            http_req_stats: self.0.requests.lock().clone(),
            config_load_time: format::timestamp(broker.options_loaded()),
            tags: options.server_tags.clone(),
            metadata: options.server_metadata.clone(),
        }
    }
}
