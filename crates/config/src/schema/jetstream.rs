//! The `jetstream` block.

use std::path::PathBuf;

use gnatwire_jetstream::{Durability, Limits, Options, Storage};

use super::field::Field;
use super::table::{Key, set};
use super::top_level::{GO_INTERNALS, is_empty};
use crate::diagnostic::Problem;
use crate::syntax::Kind;

const ENCRYPTION: &str = "encryption at rest";
const REPLICATION: &str = "replication";
const OWN_QUEUES: &str = "gnatwire bounds its queues itself, and slows publishers when they fill";

#[derive(Default)]
pub(super) struct Draft {
    enabled: bool,
    store_dir: Option<PathBuf>,
    options: Options,
}

#[rustfmt::skip]
pub(super) const KEYS: &[Key<Draft>] = &[
    Key::served(&["enabled", "enable"], |d, f| set(&mut d.enabled, f.switch()?)),
    Key::served(&["store_dir", "store", "storedir"], |d, f| set(&mut d.store_dir, f.path()?)),
    Key::served(&["max_memory_store", "max_mem_store", "max_mem", "max_memory"],
        |d, f| set(&mut d.options.max_memory, capacity(f)?)),
    Key::served(&["max_file_store", "max_file"], |d, f| set(&mut d.options.max_file, capacity(f)?)),
    Key::served(&["max_duplicate_bytes"], |d, f| set(&mut d.options.max_duplicate_bytes, f.number()?)),
    Key::served(&["sync_interval", "sync"], |d, f| set(&mut d.options.durability, durability(f)?)),
    Key::served(&["strict"], |d, f| set(&mut d.options.strict, f.switch()?)),
    Key::served(&["limits"], |d, f| f.block(LIMITS, &mut d.options.limits)),

    Key::ignored(&["max_buffered_size"], OWN_QUEUES),
    Key::ignored(&["max_buffered_msgs"], OWN_QUEUES),
    Key::ignored(&["request_queue_limit"], OWN_QUEUES),
    Key::ignored(&["info_queue_limit"], OWN_QUEUES),
    Key::ignored(&["max_concurrent_io"], GO_INTERNALS),
    Key::ignored(&["meta_compact"], GO_INTERNALS),
    Key::ignored(&["meta_compact_size"], GO_INTERNALS),
    Key::ignored(&["meta_compact_sync"], GO_INTERNALS),

    Key::refused(&["domain"], "JetStream domains", is_empty),
    Key::refused(&["extension_hint"], "JetStream domains", is_empty),
    Key::refused(&["key", "ek", "encryption_key"], ENCRYPTION, is_empty),
    Key::refused(&["prev_key", "prev_ek", "prev_encryption_key"], ENCRYPTION, is_empty),
    Key::refused(&["cipher"], ENCRYPTION, is_empty),
    Key::refused(&["tpm"], ENCRYPTION, is_empty),
    Key::refused(&["unique_tag"], REPLICATION, is_empty),
    Key::refused(&["max_outstanding_catchup"], REPLICATION, is_empty),
];

#[rustfmt::skip]
pub(super) const LIMITS: &[Key<Limits>] = &[
    Key::served(&["max_ack_pending"], |l, f| set(&mut l.max_ack_pending, ceiling(f.limit()?))),
    Key::served(&["max_request_batch"], |l, f| set(&mut l.max_request_batch, ceiling(f.limit()?))),
    Key::served(&["duplicate_window"], |l, f| set(&mut l.duplicate_window, ceiling(f.duration()?))),
    Key::refused(&["max_ha_assets"], REPLICATION, is_empty),
    Key::refused(&["batch"], "atomic batches", is_empty),
];

impl Draft {
    /// A block, even an empty one, turns JetStream on unless it says otherwise.
    pub(super) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        if let Kind::Block(_) = field.value.kind {
            self.enabled = true;
            field.block(KEYS, self)
        } else {
            set(&mut self.enabled, field.switch()?)
        }
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(super) fn has_store_dir(&self) -> bool {
        self.store_dir.is_some()
    }

    /// `store_dir` is the one from outside the block, which is where the flag puts it.
    pub(super) fn finish(self, store_dir: Option<PathBuf>) -> Option<Options> {
        let mut options = self.enabled.then_some(self.options)?;
        // Not nats-server's own default, since a folder of its making would be refused.
        let default = || std::env::temp_dir().join("gnatwire");
        options.storage = Storage::Directory(store_dir.or(self.store_dir).unwrap_or_else(default));
        Some(options)
    }
}

/// Zero allows nothing, and a negative size leaves the limit to the server.
fn capacity(field: &Field<'_>) -> Result<Option<u64>, Problem> {
    Ok(field.number::<i64>()?.try_into().ok())
}

fn ceiling<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

fn durability(field: &Field<'_>) -> Result<Durability, Problem> {
    field.read("\"always\", or a duration such as \"2m\"", |text| {
        if text.eq_ignore_ascii_case("always") {
            return Some(Durability::Always);
        }
        let interval = super::quantity::duration(text)?;
        Some(ceiling(interval).map_or(Durability::Always, Durability::Interval))
    })
}
