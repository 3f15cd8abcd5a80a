//! JetStream's part of `/varz`.

use gnatwire_jetstream::JetStream;
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct Summary {
    config: Config,
    stats: Stats,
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

pub(crate) fn summary(jetstream: &JetStream) -> Summary {
    let stats = jetstream.stats();
    Summary {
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
    }
}
