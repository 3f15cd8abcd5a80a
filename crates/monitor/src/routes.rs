//! Which path gives what.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;

use crate::{Site, connz, healthz, varz};

const ENDPOINTS: &[&str] = &[
    "/",
    "/varz",
    "/connz",
    "/healthz",
    #[cfg(feature = "cluster")]
    "/routez",
    #[cfg(feature = "cluster")]
    "/gatewayz",
    #[cfg(feature = "cluster")]
    "/leafz",
];

/// The base path is the user's text, so it is compared as text and never becomes a route pattern.
pub(crate) fn router(site: Arc<Site>) -> Router {
    Router::new().fallback(get(answer)).with_state(site)
}

async fn answer(
    State(site): State<Arc<Site>>,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
) -> Response {
    let path = uri.path().strip_prefix(&site.monitor.base_path);
    let path = path.map(|path| if path.is_empty() { "/" } else { path });
    let Some(endpoint) = ENDPOINTS.iter().copied().find(|&endpoint| Some(endpoint) == path) else {
        return (StatusCode::NOT_FOUND, "404 page not found\n").into_response();
    };
    *site.requests.lock().entry(endpoint).or_default() += 1;
    match endpoint {
        "/varz" => off_the_reactor(move || json(StatusCode::OK, &varz::report(&site))).await,
        "/connz" => match connz::Selection::parse(&query) {
            Ok(wanted) => {
                let report = move || json(StatusCode::OK, &wanted.report(&site.monitor.broker));
                off_the_reactor(report).await
            }
            Err(problem) => (StatusCode::BAD_REQUEST, problem).into_response(),
        },
        "/healthz" => {
            let (status, health) = healthz::report(&site.monitor, &query);
            json(status, &health)
        }
        #[cfg(feature = "cluster")]
        "/routez" | "/gatewayz" | "/leafz" => {
            let report = move || match crate::links::report(&site.monitor, endpoint, &query) {
                Ok(report) => json(StatusCode::OK, &report),
                Err(problem) => (StatusCode::BAD_REQUEST, problem).into_response(),
            };
            off_the_reactor(report).await
        }
        _ => {
            let base = &site.monitor.base_path;
            let lines = ENDPOINTS[1..].iter().map(|endpoint| format!("{base}{endpoint}\n"));
            lines.collect::<String>().into_response()
        }
    }
}

/// For reports that take time in proportion to the number of connections.
async fn off_the_reactor(report: impl FnOnce() -> Response + Send + 'static) -> Response {
    let response = tokio::task::spawn_blocking(report).await;
    response.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn json(status: StatusCode, body: &impl Serialize) -> Response {
    // As with nats-server, a dashboard on another origin may read these.
    let headers =
        [(header::CONTENT_TYPE, "application/json"), (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")];
    match serde_json::to_vec_pretty(body) {
        Ok(body) => (status, headers, body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
