//! Batches of publishes (ADR-50).

mod atomic;
mod fast;

pub(super) use atomic::AtomicBatches;
pub(super) use fast::FastBatches;

const MAX_ID_BYTES: usize = 64;

fn read_id(id: &[u8]) -> Option<&str> {
    str::from_utf8(id).ok().filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()))
}
