//! The server's own entries in a config's `metadata` (ADR-44).

use std::collections::BTreeMap;

use gnatwire_core::NATS_VERSION;
use gnatwire_jetstream_api::API_LEVEL;

const VERSION: &str = "_nats.ver";
const LEVEL: &str = "_nats.level";
const REQUIRED_LEVEL: &str = "_nats.req.level";

/// The most bytes of keys and values, not counting the two entries that describe the server.
pub(super) const MAX_BYTES: usize = 128 * 1024;

/// Sets the server's entries, whatever the client sent for them. `required_level` is the lowest API
/// level that has every feature in use.
pub(super) fn stamp(metadata: &mut BTreeMap<String, String>, required_level: u32) {
    metadata.insert(VERSION.to_owned(), NATS_VERSION.to_owned());
    metadata.insert(LEVEL.to_owned(), API_LEVEL.to_string());
    metadata.insert(REQUIRED_LEVEL.to_owned(), required_level.to_string());
}

pub(super) fn is_too_large(metadata: &BTreeMap<String, String>) -> bool {
    let counted = metadata.iter().filter(|(key, _)| *key != VERSION && *key != LEVEL);
    counted.map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_BYTES
}
