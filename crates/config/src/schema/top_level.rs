//! Every key that nats-server knows at the top of a file, and what gnatwire does with it.

use std::num::{NonZeroU64, NonZeroUsize};

use super::draft::Draft;
use super::field::{Field, switch};
use super::table::{Key, set};
use crate::diagnostic::Problem;
use crate::syntax::{Kind, Value};

pub(super) const GO_INTERNALS: &str = "it tunes nats-server's Go internals";
const OPERATORS: &str = "operator mode";

#[rustfmt::skip]
pub(super) const KEYS: &[Key<Draft>] = &[
    // Addresses.
    Key::served(&["listen"], |d, f| f.listen(&mut d.listen)),
    Key::served(&["host", "net"], |d, f| set(&mut d.listen.host, f.host()?)),
    Key::served(&["port"], |d, f| set(&mut d.listen.port, f.port()?)),
    Key::served(&["client_advertise"], |d, f| set(&mut d.advertise, f.advertise()?)),
    Key::served(&["http"], |d, f| f.listen(&mut d.monitor)),
    Key::served(&["http_port", "monitor_port"], |d, f| set(&mut d.monitor.port, f.port()?)),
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
    // There is no system account either way.
    Key::served(&["no_system_account", "no_system", "no_sys_acc"], |_, f| f.switch().map(drop)),

    #[cfg(feature = "jetstream")]
    Key::served(&["jetstream"], |d, f| d.jetstream.read(f)),
    Key::served(&["store_dir", "storedir"], |d, f| set(&mut d.store_dir, f.path()?)),

    // The process.
    Key::served(&["debug"], |d, f| set(&mut d.log.debug, f.switch()?)),
    Key::served(&["trace"], |d, f| set(&mut d.log.trace, f.switch()?)),
    Key::served(&["trace_verbose"], |d, f| set(&mut d.trace_verbose, f.switch()?)),
    Key::served(&["logtime"], |d, f| set(&mut d.log.time, f.switch()?)),
    Key::served(&["logtime_utc"], |d, f| set(&mut d.log.utc, f.switch()?)),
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

    #[cfg(not(feature = "jetstream"))]
    Key::refused(&["jetstream"], "JetStream without its Cargo feature", is_disabled),
    Key::refused(&["default_js_domain"], "JetStream domains", is_empty),
    Key::refused(&["authorization"], "authentication", is_empty),
    Key::refused(&["no_auth_user"], "authentication", is_empty),
    Key::refused(&["accounts"], "configurable accounts", is_empty),
    Key::refused(&["system_account", "system"], "system account", is_empty),
    Key::refused(&["mappings", "maps"], "subject mappings", is_empty),
    Key::refused(&["operator", "operators", "root", "roots", "root_operator", "root_operators"],
        OPERATORS, is_empty),
    Key::refused(&["trusted_keys", "trusted"], OPERATORS, is_empty),
    Key::refused(&["resolver", "account_resolver", "accounts_resolver"], OPERATORS, is_empty),
    Key::refused(&["resolver_preload"], OPERATORS, is_empty),
    Key::refused(&["resolver_tls"], OPERATORS, is_empty),
    Key::refused(&["resolver_pinned_accounts"], OPERATORS, is_empty),
    Key::refused(&["default_sentinel"], OPERATORS, is_empty),
    Key::refused(&["tls"], "TLS", is_false),
    Key::refused(&["allow_non_tls"], "TLS", is_false),
    Key::refused(&["https"], "TLS", is_no_port),
    Key::refused(&["https_port"], "TLS", is_no_port),
    Key::refused(&["ocsp"], "TLS", is_false),
    Key::refused(&["ocsp_cache"], "TLS", is_false),
    Key::refused(&["cluster"], "clustering", is_empty),
    Key::refused(&["connect_error_reports"], "links to other servers", |_| false),
    Key::refused(&["reconnect_error_reports"], "links to other servers", |_| false),
    Key::refused(&["gateway"], "gateways", is_empty),
    Key::refused(&["leafnodes", "leaf"], "leaf nodes", is_empty),
    Key::refused(&["websocket", "ws"], "WebSocket listener", is_empty),
    Key::refused(&["mqtt"], "MQTT listener", is_empty),
    Key::refused(&["proxy_protocol"], "PROXY protocol", is_false),
    Key::refused(&["proxies"], "trusted proxies", is_empty),
    Key::refused(&["feature_flags"], "feature flags", is_empty),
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

fn write_timeout(field: &Field<'_>) -> Result<(), Problem> {
    let what = "\"close\" or \"default\": gnatwire does not retry after write_deadline";
    field.read(what, |text| matches!(&*text.to_lowercase(), "close" | "default").then_some(()))
}

fn is_false(value: &Value) -> bool {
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

fn is_no_port(value: &Value) -> bool {
    matches!(&value.kind, Kind::Text(text) if text == "0") || is_false(value)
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
