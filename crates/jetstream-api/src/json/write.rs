//! Writing JSON to memory.

use serde::Serialize;

/// Appends `value`. A `Vec` takes any bytes, and the API's types have only text for keys, so there
/// is no error to report.
pub(crate) fn append(out: &mut Vec<u8>, value: &impl Serialize) {
    let written = serde_json::to_writer(out, value);
    debug_assert!(written.is_ok(), "{written:?}");
}
