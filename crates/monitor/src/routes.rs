//! Which path gives what.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;

use crate::params::Params;
use crate::reports::{self, HealthzOptions, Scope};
use crate::{Monitor, console, metrics};

/// How many reports are made at once. Further requests wait.
pub(crate) const AT_ONCE: usize = 4;

/// An `Err` says what is wrong with the request.
type Handler = fn(&Monitor, &Params) -> Result<Response, String>;
type Options = Query<HashMap<String, String>>;

const ENDPOINTS: &[(&str, Handler)] = &[
    ("/console", |_, _| Ok(console::page())),
    ("/console.css", |_, _| Ok(console::style())),
    ("/console.js", |_, _| Ok(console::script())),
    ("/console.json", |it, params| Ok(console::data(it, params))),
    ("/metrics", |it, _| {
        Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], it.metrics()).into_response())
    }),
    ("/healthz", healthz),
    ("/varz", |it, _| Ok(json(&it.varz()))),
    ("/connz", |it, params| Ok(json(&it.connz(&reports::ConnzOptions::parse(params)?)))),
    ("/subsz", subsz),
    ("/subscriptionsz", subsz),
    ("/accountz", |it, params| {
        Ok(json(&it.accountz(params.get(&["acc"])).map_err(|why| why.to_string())?))
    }),
    ("/accstatz", |it, params| Ok(json(&it.accstatz(params.switch(&["unused"])?)))),
    #[cfg(feature = "jetstream")]
    ("/jsz", |it, params| Ok(json(&it.jsz(&reports::JszOptions::parse(params)?)))),
    #[cfg(feature = "cluster")]
    ("/routez", |it, params| Ok(json(&it.routez(&reports::RoutezOptions::parse(params)?)))),
    #[cfg(feature = "cluster")]
    ("/gatewayz", |it, params| Ok(json(&it.gatewayz(&reports::GatewayzOptions::parse(params)?)))),
    #[cfg(feature = "cluster")]
    ("/leafz", |it, params| Ok(json(&it.leafz(&reports::LeafzOptions::parse(params)?)))),
];

impl Monitor {
    /// The endpoints, `/metrics` and `/console`, to be nested in an axum 0.8 app. They have no login of
    /// their own. Reports are made off the runtime's threads.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        ENDPOINTS.iter().fold(Router::new(), |router, &endpoint| {
            let monitor = self.clone();
            router.route(endpoint.0, get(move |query: Options| answer(monitor, endpoint, query)))
        })
    }
}

/// The base path is the user's text, so it is compared as text and never becomes a route pattern.
pub(crate) fn whole_port(monitor: Monitor) -> Router {
    let base = monitor.ports().base_path;
    Router::new().fallback(get(async move |uri: Uri, headers: HeaderMap, query: Options| {
        let path = uri.path().strip_prefix(&base);
        match ENDPOINTS.iter().find(|(endpoint, _)| Some(*endpoint) == path) {
            Some(&endpoint) => answer(monitor, endpoint, query).await,
            None if matches!(path, Some("" | "/")) => {
                count(&monitor, "/");
                index(&base, &headers)
            }
            None => (StatusCode::NOT_FOUND, "404 page not found\n").into_response(),
        }
    }))
}

/// A browser is sent to the console, and anything else gets a list.
fn index(base: &str, headers: &HeaderMap) -> Response {
    let accepts = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    if accepts.is_some_and(|types| types.contains("text/html")) {
        return (StatusCode::FOUND, [(header::LOCATION, format!("{base}/console"))])
            .into_response();
    }
    let listed = ENDPOINTS.iter().filter(|(path, _)| !path.contains('.'));
    listed.map(|(path, _)| format!("{base}{path}\n")).collect::<String>().into_response()
}

fn count(monitor: &Monitor, path: &'static str) {
    *monitor.0.requests.lock().entry(path).or_default() += 1;
}

async fn answer(
    monitor: Monitor,
    (path, handler): (&'static str, Handler),
    Query(query): Options,
) -> Response {
    count(&monitor, path);
    let (params, turns) = (Params::from_query(query), Arc::clone(&monitor.0.turns));
    // A probe of liveness must not wait behind reports.
    let is_probe = path == "/healthz"
        && HealthzOptions::parse(&params).is_ok_and(|it| it.scope == Scope::Server);
    let run = move || {
        handler(&monitor, &params)
            .unwrap_or_else(|why| (StatusCode::BAD_REQUEST, why).into_response())
    };
    if is_probe {
        return run();
    }
    // The turn goes with the work, which carries on if the client leaves.
    let turn = turns.acquire_owned().await;
    let response = tokio::task::spawn_blocking(move || (run(), turn).0).await;
    response.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn subsz(monitor: &Monitor, params: &Params) -> Result<Response, String> {
    Ok(json(&monitor.subsz(&reports::SubszOptions::parse(params)?)))
}

fn healthz(monitor: &Monitor, params: &Params) -> Result<Response, String> {
    let mut health = monitor.healthz(&HealthzOptions::parse(params)?);
    let status = StatusCode::from_u16(std::mem::take(&mut health.status_code));
    Ok((status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), json(&health)).into_response())
}

fn json(body: &impl Serialize) -> Response {
    // As with nats-server, a dashboard on another origin may read these.
    let headers =
        [(header::CONTENT_TYPE, "application/json"), (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*")];
    match serde_json::to_vec_pretty(body) {
        Ok(body) => (headers, body).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
