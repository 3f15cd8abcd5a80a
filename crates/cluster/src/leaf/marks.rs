//! Finding loops. Each link subscribes to a mark of its own, which other servers pass on like any
//! interest. One that comes back to its account has gone round a loop.
//!
//! The mark of a link that has ended shows nothing: a leaf that has moved to another cluster is told
//! of it until its former hub has noticed the loss.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::LOOP_MARK;
use crate::shared::Shared;

/// The marks of the links that are up, each with its account.
#[derive(Clone, Default)]
pub(super) struct Marks(Arc<Mutex<HashSet<(String, String)>>>);

/// One link's mark, which counts until this is dropped.
pub(super) struct Mark {
    marks: Marks,
    entry: (String, String),
}

impl Marks {
    pub(super) fn issue(&self, shared: &Shared, account: &str) -> Mark {
        let digest = Sha256::digest(format!("{} {}", shared.broker.id(), shared.next_link_id()));
        let digits: String = digest.iter().take(11).map(|byte| format!("{byte:02x}")).collect();
        let entry = (format!("{LOOP_MARK}{digits}"), account.to_owned());
        self.0.lock().insert(entry.clone());
        Mark { marks: self.clone(), entry }
    }

    /// Whether a subscription to `filter` in `account` shows a loop.
    pub(super) fn has(&self, filter: &str, account: &str) -> bool {
        filter.starts_with(LOOP_MARK)
            && self.0.lock().contains(&(filter.to_owned(), account.to_owned()))
    }
}

impl Mark {
    pub(super) fn as_str(&self) -> &str {
        &self.entry.0
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        self.marks.0.lock().remove(&self.entry);
    }
}
