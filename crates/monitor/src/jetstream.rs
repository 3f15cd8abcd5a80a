//! JetStream's part of `/varz`.

use serde::Serialize;

use crate::Monitor;

#[derive(Serialize)]
pub(crate) struct Summary {
    config: Config,
    stats: Stats,
    #[cfg(feature = "replication")]
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<crate::replication::Meta>,
}

#[derive(Serialize)]
struct Config {
    max_memory: u64,
    max_storage: u64,
    store_dir: String,
}

#[derive(Serialize)]
struct Stats {
    memory: u64,
    storage: u64,
    reserved_memory: u64,
    reserved_storage: u64,
    api: Api,
}

#[derive(Serialize)]
struct Api {
    total: u64,
    errors: u64,
}

pub(crate) fn summary(monitor: &Monitor) -> Option<Summary> {
    let jetstream = monitor.jetstream.as_deref()?;
    let stats = jetstream.stats();
    Some(Summary {
        config: Config {
            max_memory: stats.max_memory,
            max_storage: stats.max_file,
            store_dir: jetstream.store_dir().display().to_string(),
        },
        stats: Stats {
            memory: stats.memory,
            storage: stats.file,
            reserved_memory: stats.reserved_memory,
            reserved_storage: stats.reserved_file,
            api: Api { total: stats.api_total, errors: stats.api_errors },
        },
        #[cfg(feature = "replication")]
        meta: monitor
            .node
            .as_ref()
            .and_then(|node| crate::replication::meta(node, monitor.broker.name())),
    })
}
