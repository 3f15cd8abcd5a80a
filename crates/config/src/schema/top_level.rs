//! Every key that nats-server knows at the top of a file, and what gnatwire does with it.

use std::num::{NonZeroU64, NonZeroUsize};

use super::draft::Draft;
use super::field::{Field, switch};
use super::mappings;
use super::table::{Key, set};
use crate::diagnostic::Problem;
use crate::syntax::{Kind, Value};

pub(super) const GO_INTERNALS: &str = "it tunes nats-server's Go internals";
pub(super) const OCSP: &str = "OCSP";
pub(super) const PROXIES: &str = "trusted proxies";
pub(super) const TRACING: &str = "message tracing";
#[cfg(not(feature = "auth"))]
pub(super) const NO_AUTH: &str = "authentication without its Cargo feature";
#[cfg(not(feature = "jetstream"))]
pub(super) const NO_JETSTREAM: &str = "JetStream without its Cargo feature";

const DIAL_LOG: &str = "it only sets how often nats-server logs a failed dial";

/// A masked key that is served with a Cargo feature, and refused without it.
macro_rules! gated {
    ($feature:literal, $what:literal, $names:expr, $set:expr) => {{
        #[cfg(feature = $feature)]
        let key = Key::masked($names, $set);
        #[cfg(not(feature = $feature))]
        let key = Key::refused($names, concat!($what, " without its Cargo feature"), is_empty);
        key
    }};
}

#[rustfmt::skip]
pub(super) const KEYS: &[Key<Draft>] = &[
    // Addresses.
    Key::served(&["listen"], |d, f| f.listen(&mut d.listen)),
    Key::served(&["host", "net"], |d, f| set(&mut d.listen.host, f.host()?)),
    Key::served(&["port"], |d, f| set(&mut d.listen.port, f.port()?)),
    Key::served(&["client_advertise"], |d, f| set(&mut d.advertise, f.advertise()?)),
    Key::served(&["http"], |d, f| f.listen(&mut d.monitor)),
    Key::served(&["http_port", "monitor_port"], |d, f| set(&mut d.monitor.port, f.port()?)),
    Key::served(&["https"], |d, f| f.listen(&mut d.secure_monitor)),
    Key::served(&["https_port"], |d, f| set(&mut d.secure_monitor.port, f.port()?)),
    Key::served(&["http_base_path"], |d, f| set(&mut d.monitor_base_path, f.base_path()?)),

    // The broker.
    Key::served(&["server_name"], |d, f| set(&mut d.broker.server_name, f.text()?)),
    Key::served(&["server_tags"], |d, f| set(&mut d.broker.server_tags, tags(f))),
    Key::served(&["server_metadata"], |d, f| set(&mut d.broker.server_metadata, f.pairs()?)),
    Key::served(&["max_payload"], |d, f| set(&mut d.broker.max_payload, f.number()?)),
    Key::served(&["max_control_line"], |d, f| set(&mut d.broker.max_control_line, f.number()?)),
    Key::served(&["max_pending"], |d, f| set(&mut d.broker.max_pending, f.number()?)),
    Key::served(&["max_connections", "max_conn"],
        |d, f| set(&mut d.broker.max_connections, f.limit()?)),
    Key::served(&["max_subscriptions", "max_subs"],
        |d, f| set(&mut d.broker.max_subscriptions, NonZeroUsize::new(f.limit()?))),
    Key::served(&["max_subscription_tokens", "max_sub_tokens"],
        |d, f| set(&mut d.broker.max_subscription_tokens, NonZeroUsize::new(f.number()?))),
    Key::served(&["max_closed_clients"], |d, f| set(&mut d.broker.max_closed_clients, f.number()?)),
    Key::served(&["ping_interval"], |d, f| set(&mut d.broker.ping_interval, f.duration()?)),
    Key::served(&["ping_max"], |d, f| set(&mut d.broker.ping_max, f.number()?)),
    Key::served(&["write_deadline"], |d, f| set(&mut d.broker.write_deadline, f.duration()?)),
    Key::served(&["write_timeout"], |_, f| write_timeout(f)),
    Key::served(&["max_stall"], |d, f| set(&mut d.broker.max_stall, f.duration()?)),
    Key::served(&["no_fast_producer_stall"], |d, f| set(&mut d.never_stall, f.switch()?)),
    Key::served(&["lame_duck_duration"],
        |d, f| set(&mut d.broker.lame_duck_duration, f.duration()?)),
    Key::served(&["lame_duck_grace_period"],
        |d, f| set(&mut d.broker.lame_duck_grace_period, f.duration()?)),
    Key::served(&["no_header_support"], |d, f| set(&mut d.broker.headers, !f.switch()?)),
    Key::served(&["max_traced_msg_len"],
        |d, f| set(&mut d.broker.max_traced_msg_len, NonZeroUsize::new(f.limit()?))),

    // Accounts.
    Key::masked(&["accounts"], |d, f| d.accounts.read(f)),
    Key::masked(&["mappings", "maps"], |d, f| set(&mut d.accounts.mappings, mappings::read(f)?)),
    Key::served(&["system_account", "system"],
        |d, f| set(&mut d.accounts.system, f.placed(Field::text)?.transpose())),
    Key::served(&["no_system_account", "no_system", "no_sys_acc"],
        |d, f| set(&mut d.accounts.no_system, f.switch()?)),

    // Who may connect.
    gated!("auth", "authentication", &["authorization"], |d: &mut Draft, f| d.auth.read(f)),
    gated!("auth", "authentication", &["no_auth_user"],
        |d: &mut Draft, f| set(&mut d.auth.no_auth_user, f.placed(Field::text)?.transpose())),
    gated!("auth", "operator mode",
        &["operator", "operators", "root", "roots", "root_operator", "root_operators"],
        |d: &mut Draft, f| d.auth.operator.read_jwts(f)),
    gated!("auth", "operator mode", &["trusted_keys", "trusted"],
        |d: &mut Draft, f| d.auth.operator.read_trusted_keys(f)),
    gated!("auth", "operator mode", &["resolver", "account_resolver", "accounts_resolver"],
        |d: &mut Draft, f| d.auth.operator.read_resolver(f)),
    gated!("auth", "operator mode", &["resolver_preload"],
        |d: &mut Draft, f| d.auth.operator.read_preload(f)),
    gated!("auth", "operator mode", &["resolver_pinned_accounts"],
        |d: &mut Draft, f| d.auth.operator.read_pinned_accounts(f)),
    gated!("auth", "operator mode", &["default_sentinel"],
        |d: &mut Draft, f| d.auth.operator.read_sentinel(f)),

    // TLS, WebSocket and links to other servers.
    Key::masked(&["tls"], |d, f| d.tls.read(f)),
    Key::served(&["allow_non_tls"], |d, f| set(&mut d.allow_non_tls, f.switch()?)),
    Key::masked(&["websocket", "ws"], |d, f| d.websocket.read(f)),
    gated!("cluster", "clustering", &["cluster"], |d: &mut Draft, f| d.links.cluster.read(f)),
    gated!("cluster", "gateway", &["gateway"], |d: &mut Draft, f| d.links.gateway.read(f)),
    gated!("cluster", "leaf node", &["leafnodes", "leaf"], |d: &mut Draft, f| d.links.leaf.read(f)),

    #[cfg(feature = "jetstream")]
    Key::served(&["jetstream"], |d, f| d.jetstream.read(f)),
    Key::served(&["store_dir", "storedir"], |d, f| set(&mut d.store_dir, f.path()?)),

    // The process.
    Key::served(&["debug"], |d, f| set(&mut d.log.debug, f.switch()?)),
    Key::served(&["trace"], |d, f| set(&mut d.log.trace, f.switch()?)),
    Key::served(&["trace_verbose"], |d, f| set(&mut d.trace_verbose, f.switch()?)),
    Key::served(&["logtime"], |d, f| set(&mut d.log.time, f.switch()?)),
    Key::served(&["logtime_utc"], |d, f| set(&mut d.log.utc, f.switch()?)),
    Key::served(&["log_format"], |d, f| set(&mut d.log.json, is_json(f)?)),
    Key::served(&["log_file", "logfile"], |d, f| set(&mut d.log.file, f.path()?)),
    Key::served(&["log_size_limit", "logfile_size_limit"],
        |d, f| set(&mut d.log.size_limit, NonZeroU64::new(f.limit()?))),
    Key::served(&["log_max_num", "logfile_max_num"],
        |d, f| set(&mut d.log.max_files, NonZeroUsize::new(f.limit()?))),
    Key::served(&["pid_file", "pidfile"], |d, f| set(&mut d.process.pid_file, f.path()?)),
    Key::served(&["ports_file_dir"], |d, f| set(&mut d.process.ports_file_dir, f.path()?)),

    Key::ignored(&["prof_port"], GO_INTERNALS),
    Key::ignored(&["prof_block_rate"], GO_INTERNALS),
    Key::ignored(&["disable_sublist_cache", "no_sublist_cache"], GO_INTERNALS),
    Key::ignored(&["connect_error_reports"], DIAL_LOG),
    Key::ignored(&["reconnect_error_reports"], DIAL_LOG),

    #[cfg(not(feature = "jetstream"))]
    Key::refused(&["jetstream"], NO_JETSTREAM, is_disabled),
    Key::refused(&["default_js_domain"], "default domain; clients name theirs", is_empty),
    Key::refused(&["resolver_tls"], "URL resolver", is_empty),
    Key::refused(&["ocsp"], OCSP, is_false),
    Key::refused(&["ocsp_cache"], OCSP, is_false),
    Key::refused(&["mqtt"], "MQTT listener", is_empty),
    Key::refused(&["proxy_protocol"], "PROXY protocol", is_false),
    Key::refused(&["proxies"], PROXIES, is_empty),
    #[cfg(feature = "jetstream")]
    Key::served(&["feature_flags"], |d, f| d.jetstream.read_features(f)),
    #[cfg(not(feature = "jetstream"))]
    Key::refused(&["feature_flags"], NO_JETSTREAM, is_empty),
    Key::refused(&["syslog"], "syslog output", is_false),
    Key::refused(&["remote_syslog"], "syslog output", is_empty),
    Key::refused(&["trace_headers"], "trace of headers alone", is_false),
];

/// Tags are a set, and nats-server folds their case.
fn tags(field: &mut Field<'_>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let tags = field.texts().into_iter().map(|tag| tag.trim().to_lowercase());
    tags.filter(|tag| !tag.is_empty() && seen.insert(tag.clone())).collect()
}

pub(super) fn write_timeout(field: &mut Field<'_>) -> Result<(), Problem> {
    let what = "\"close\" or \"default\": gnatwire does not retry after write_deadline";
    field.read(what, |text| matches!(&*text.to_lowercase(), "close" | "default").then_some(()))
}

pub(super) fn is_false(value: &Value) -> bool {
    matches!(&value.kind, Kind::Text(text) if switch(text) == Some(false))
}

pub(super) fn is_empty(value: &Value) -> bool {
    match &value.kind {
        Kind::Text(text) => text.is_empty() || is_false(value),
        Kind::List(values) => values.is_empty(),
        Kind::Block(entries) => entries.is_empty(),
        Kind::Invalid => false,
    }
}

fn is_json(field: &mut Field<'_>) -> Result<bool, Problem> {
    field.read("\"text\" or \"json\"", |text| {
        ["text", "json"].iter().position(|it| text.eq_ignore_ascii_case(it)).map(|at| at == 1)
    })
}

/// A block, even an empty one, turns JetStream on unless it says otherwise.
#[cfg(not(feature = "jetstream"))]
fn is_disabled(value: &Value) -> bool {
    let Kind::Block(entries) = &value.kind else { return is_false(value) };
    let enabled = |key: &str| matches!(&*key.to_lowercase(), "enabled" | "enable");
    entries.iter().rfind(|entry| enabled(&entry.key)).is_some_and(|entry| is_false(&entry.value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_in_the_table_twice() {
        let mut seen = std::collections::HashSet::new();
        for name in KEYS.iter().flat_map(|key| key.names) {
            assert!(seen.insert(name), "{name}");
        }
    }
}
