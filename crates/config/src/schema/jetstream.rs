//! The `jetstream` block, at the top and in an account.

use std::collections::BTreeMap;
use std::path::PathBuf;

use gnatwire_jetstream::{AccountLimits, BatchLimits, Durability, Limits, Options, Quota, Storage};

use super::field::{Field, nonzero};
use super::table::{Key, set};
use super::top_level::{GO_INTERNALS, is_empty};
use crate::diagnostic::Problem;

const ENCRYPTION: &str = "encryption at rest";
const EXTENSION: &str = "one JetStream across a leaf link; give each side a domain";
const OWN_QUEUES: &str = "gnatwire bounds its queues itself, and slows publishers when they fill";

#[derive(Default)]
pub(super) struct Draft {
    enabled: bool,
    store_dir: Option<PathBuf>,
    options: Options,
    pub(super) unique_tag: Option<String>,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["enabled", "enable"], |d, f| set(&mut d.enabled, f.switch()?)),
    Key::served(&["store_dir", "store", "storedir"], |d, f| set(&mut d.store_dir, f.path()?)),
    Key::served(&["max_memory_store", "max_mem_store", "max_mem", "max_memory"],
        |d, f| set(&mut d.options.max_memory, f.capacity()?)),
    Key::served(&["max_file_store", "max_file"], |d, f| set(&mut d.options.max_file, f.capacity()?)),
    Key::served(&["max_duplicate_bytes"], |d, f| set(&mut d.options.max_duplicate_bytes, f.number()?)),
    Key::served(&["sync_interval", "sync"], |d, f| set(&mut d.options.durability, durability(f)?)),
    Key::served(&["strict"], |d, f| set(&mut d.options.strict, f.switch()?)),
    Key::served(&["domain"], |d, f| set(&mut d.options.domain, domain(f)?)),
    Key::served(&["unique_tag"], |d, f| set(&mut d.unique_tag, tag_prefix(f)?)),
    Key::served(&["limits"], |d, f| f.block(LIMITS, &mut d.options.limits).map(drop)),

    Key::ignored(&["max_buffered_size"], OWN_QUEUES),
    Key::ignored(&["max_buffered_msgs"], OWN_QUEUES),
    Key::ignored(&["request_queue_limit"], OWN_QUEUES),
    Key::ignored(&["info_queue_limit"], OWN_QUEUES),
    Key::ignored(&["max_outstanding_catchup"], "gnatwire bounds a replica's catch-up itself"),
    Key::ignored(&["max_concurrent_io"], GO_INTERNALS),
    Key::ignored(&["meta_compact"], GO_INTERNALS),
    Key::ignored(&["meta_compact_size"], GO_INTERNALS),
    Key::ignored(&["meta_compact_sync"], GO_INTERNALS),

    Key::refused(&["extension_hint"], EXTENSION, is_empty),
    Key::refused(&["key", "ek", "encryption_key"], ENCRYPTION, is_empty),
    Key::refused(&["prev_key", "prev_ek", "prev_encryption_key"], ENCRYPTION, is_empty),
    Key::refused(&["cipher"], ENCRYPTION, is_empty),
    Key::refused(&["tpm"], ENCRYPTION, is_empty),
];

#[rustfmt::skip]
const LIMITS: &[Key<Limits>] = &[
    Key::served(&["max_ack_pending"], |l, f| set(&mut l.max_ack_pending, nonzero(f.limit()?))),
    Key::served(&["max_request_batch"], |l, f| set(&mut l.max_request_batch, nonzero(f.limit()?))),
    Key::served(&["duplicate_window"], |l, f| set(&mut l.duplicate_window, nonzero(f.duration()?))),
    Key::refused(&["max_ha_assets"], "limit on the replicated streams of a server", is_empty),
    Key::served(&["batch"], |l, f| f.block(BATCH, &mut l.batch).map(drop)),
];

#[rustfmt::skip]
const BATCH: &[Key<BatchLimits>] = &[
    Key::served(&["max_inflight_per_stream"], |l, f| set(&mut l.max_inflight_per_stream, f.number()?)),
    Key::served(&["max_inflight_total"], |l, f| set(&mut l.max_inflight_total, f.number()?)),
    Key::served(&["max_msgs"], |l, f| set(&mut l.max_msgs, f.number()?)),
    Key::served(&["timeout"], |l, f| set(&mut l.timeout, f.duration()?)),
];

#[rustfmt::skip]
const FEATURES: &[Key<Options>] = &[
    Key::served(&["js_ack_fc_v2"], |o, f| set(&mut o.long_ack_subjects, f.switch()?)),
];

#[rustfmt::skip]
const ACCOUNT: &[Key<AccountLimits>] = &[
    Key::served(&["max_mem", "max_memory", "mem", "memory"],
        |l, f| set(&mut l.max_memory, f.capacity()?)),
    Key::served(&["max_file", "max_store", "max_disk", "store", "disk"],
        |l, f| set(&mut l.max_storage, f.capacity()?)),
    Key::served(&["max_streams", "streams"], |l, f| set(&mut l.max_streams, nonzero(f.limit()?))),
    Key::served(&["max_consumers", "consumers"],
        |l, f| set(&mut l.max_consumers, nonzero(f.limit()?))),
    Key::served(&["max_ack_pending"], |l, f| set(&mut l.max_ack_pending, nonzero(f.limit()?))),
    Key::served(&["max_bytes_required", "max_stream_bytes", "max_bytes"],
        |l, f| set(&mut l.max_bytes_required, f.switch()?)),
    Key::served(&["mem_max_stream_bytes", "memory_max_stream_bytes"],
        |l, f| set(&mut l.memory_max_stream_bytes, nonzero(f.limit()?))),
    Key::served(&["disk_max_stream_bytes", "store_max_stream_bytes"],
        |l, f| set(&mut l.storage_max_stream_bytes, nonzero(f.limit()?))),
    Key::refused(&["cluster_traffic"], "choice of account for replication's traffic", is_empty),
];

impl Draft {
    /// A block, even an empty one, turns JetStream on unless it says otherwise.
    pub(super) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        if field.is_block() {
            self.enabled = true;
            field.block(KEYS, self).map(drop)
        } else {
            set(&mut self.enabled, field.switch()?)
        }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// The `feature_flags` block.
    pub(super) fn read_features(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        field.block(FEATURES, &mut self.options).map(drop)
    }

    pub(super) fn has_store_dir(&self) -> bool {
        self.store_dir.is_some()
    }

    /// `store_dir` is the one from outside the block, which is where the flag puts it.
    pub(super) fn finish(
        self,
        store_dir: Option<PathBuf>,
        accounts: BTreeMap<String, Quota>,
    ) -> Option<Options> {
        let mut options = self.enabled.then_some(self.options)?;
        options.accounts = accounts;
        // Not nats-server's own default, since a folder of its making would be refused.
        let default = || std::env::temp_dir().join("gnatwire");
        options.storage = Storage::Directory(store_dir.or(self.store_dir).unwrap_or_else(default));
        Some(options)
    }
}

/// An account's `jetstream` key: a switch, or a block of limits.
pub(super) fn quota(field: &mut Field<'_>) -> Result<Option<Quota>, Problem> {
    if field.is_block() {
        Ok(Some(field.fresh(ACCOUNT)?.0.into()))
    } else {
        Ok(field.switch()?.then(Quota::default))
    }
}

fn domain(field: &mut Field<'_>) -> Result<Option<String>, Problem> {
    let name = field.read("one token of a subject, other than API", |text| {
        (text.is_empty() || Options::is_domain(text)).then(|| text.to_owned())
    })?;
    Ok(Some(name).filter(|name| !name.is_empty()))
}

/// In lower case, as tags are.
fn tag_prefix(field: &mut Field<'_>) -> Result<Option<String>, Problem> {
    let prefix = field.read("text", |text| Some(text.trim().to_lowercase()))?;
    Ok(Some(prefix).filter(|prefix| !prefix.is_empty()))
}

fn durability(field: &mut Field<'_>) -> Result<Durability, Problem> {
    field.read("\"always\", or a duration such as \"2m\"", |text| {
        if text.eq_ignore_ascii_case("always") {
            return Some(Durability::Always);
        }
        let interval = super::quantity::duration(text)?;
        Some(nonzero(interval).map_or(Durability::Always, Durability::Interval))
    })
}
