//! The console: one page with its script and style, and the figures that it asks for each second.

#[cfg(feature = "jetstream")]
mod streams;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::Monitor;
use crate::params::Params;
use crate::reports::{Connection, ConnzOptions, Health, HealthzOptions, Sort, Varz};
use crate::system::Fellow;

/// The most rows in a table. The filter finds the others.
const ROWS: usize = 100;

/// Nothing is loaded from elsewhere, and no text can become markup or a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'";

#[derive(Serialize)]
struct Data {
    varz: Varz,
    health: Health,
    servers: Vec<Fellow>,
    connections: Table<Connection>,
    #[cfg(feature = "jetstream")]
    #[serde(flatten)]
    jetstream: Option<streams::Tables>,
}

#[derive(Serialize)]
struct Table<T> {
    /// How many pass the filter.
    total: usize,
    rows: Vec<T>,
}

impl<T> Table<T> {
    fn new(mut rows: Vec<T>) -> Self {
        let total = rows.len();
        rows.truncate(ROWS);
        Self { total, rows }
    }
}

/// A text to be found in names, whatever their case.
struct Search(String);

impl Search {
    fn finds(&self, names: &[&str]) -> bool {
        self.0.is_empty() || names.iter().any(|name| name.to_lowercase().contains(&self.0))
    }
}

pub(crate) fn page() -> Response {
    file("text/html; charset=utf-8", include_str!("console.html"))
}

pub(crate) fn style() -> Response {
    file("text/css; charset=utf-8", include_str!("console.css"))
}

pub(crate) fn script() -> Response {
    file("text/javascript; charset=utf-8", include_str!("console.js"))
}

pub(crate) fn data(monitor: &Monitor, params: &Params) -> Response {
    let search = Search(params.get(&["filter"]).unwrap_or_default().to_lowercase());
    let limit = Some(if search.0.is_empty() { ROWS } else { usize::MAX });
    let mut connz = monitor.connz(&ConnzOptions {
        auth: true,
        sort: Sort::Busiest,
        limit,
        ..ConnzOptions::default()
    });
    connz.connections.retain(|it| {
        search.finds(&[
            &it.name,
            &it.account,
            &it.authorized_user,
            &it.ip.map(|ip| ip.to_string()).unwrap_or_default(),
        ])
    });
    let mut connections = Table::new(connz.connections);
    if search.0.is_empty() {
        connections.total = connz.total;
    }
    let data = Data {
        varz: monitor.varz(),
        health: monitor.healthz(&HealthzOptions::default()),
        servers: monitor.servers().collect(),
        connections,
        #[cfg(feature = "jetstream")]
        jetstream: streams::tables(monitor, &search),
    };
    match serde_json::to_vec(&data) {
        Ok(body) => file("application/json", body),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn file(kind: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}
