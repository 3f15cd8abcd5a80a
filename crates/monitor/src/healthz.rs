//! `/healthz`: whether new clients should be sent here.

use axum::http::StatusCode;
use gnatwire_core::Broker;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Health {
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
}

pub(crate) fn report(broker: &Broker) -> (StatusCode, Health) {
    let error = if broker.is_closed() {
        "the server is shutting down"
    } else if broker.is_lame_duck() {
        "the server is in lame duck mode"
    } else {
        return (StatusCode::OK, Health { status: "ok", error: None });
    };
    (StatusCode::SERVICE_UNAVAILABLE, Health { status: "unavailable", error: Some(error) })
}
