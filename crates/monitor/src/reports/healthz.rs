//! `/healthz`: whether new clients should be sent here.

use std::collections::HashMap;

use axum::http::StatusCode;
use serde::Serialize;

use crate::Monitor;

/// With these, as Kubernetes probes send them, a stopped stream is no reason to restart the server.
const SERVER_ONLY: [&str; 3] = ["js-enabled-only", "js-server-only", "js-enabled"];

#[derive(Serialize)]
pub(crate) struct Health {
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

pub(crate) fn report(monitor: &Monitor, query: &HashMap<String, String>) -> (StatusCode, Health) {
    let is_set = |name| query.get(name).is_some_and(|value| matches!(&**value, "1" | "t" | "true"));
    let error = if monitor.broker.is_closed() {
        Some("the server is shutting down".to_owned())
    } else if monitor.broker.is_lame_duck() {
        Some("the server is in lame duck mode".to_owned())
    } else if SERVER_ONLY.into_iter().any(is_set) {
        None
    } else if is_set("js-meta-only") {
        meta_trouble(monitor)
    } else {
        stream_trouble(monitor)
    };
    match error {
        None => (StatusCode::OK, Health { status: "ok", error }),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, Health { status: "unavailable", error }),
    }
}

#[cfg(feature = "jetstream")]
fn stream_trouble(monitor: &Monitor) -> Option<String> {
    monitor.jetstream.as_ref()?.health().err()
}

#[cfg(not(feature = "jetstream"))]
fn stream_trouble(_: &Monitor) -> Option<String> {
    None
}

#[cfg(feature = "replication")]
fn meta_trouble(monitor: &Monitor) -> Option<String> {
    let is_ready = monitor.node.as_ref()?.is_ready();
    (!is_ready).then(|| "JetStream is not current with a meta leader".to_owned())
}

#[cfg(not(feature = "replication"))]
fn meta_trouble(_: &Monitor) -> Option<String> {
    None
}
