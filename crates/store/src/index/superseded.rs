//! Messages that are likely to be removed next, with what removing them needs to know.
//!
//! When a key is overwritten, its old message may be anywhere in the log, and reading that index page
//! would cost more than all the rest. The subject map knew its size, and passes it on through here.

use foldhash::HashMap;

use crate::Removed;
use crate::format::fields::{Fields, put_counted};

/// With this many bytes of subjects, it forgets everything.
const MAX_NAMES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(crate) struct Superseded {
    /// By sequence: where the subject is in `names`, and the size.
    known: HashMap<u64, (u32, u16)>,
    names: Vec<u8>,
}

impl Superseded {
    pub(crate) fn insert(&mut self, subject: &[u8], (seq, size): (u64, u16)) {
        if self.known.is_empty() || self.names.len() > MAX_NAMES {
            self.clear();
        }
        self.known.insert(seq, (self.names.len() as u32, size));
        put_counted(&mut self.names, subject);
    }

    #[inline]
    pub(crate) fn take(&mut self, seq: u64) -> Option<Removed> {
        if self.known.is_empty() {
            return None;
        }
        let (name, size) = self.known.remove(&seq)?;
        let subject = Fields(self.names.get(name as usize..)?).counted()?;
        Some(Removed { subject: smallvec::SmallVec::from_slice(subject), size: size.into() })
    }

    pub(crate) fn clear(&mut self) {
        if !self.known.is_empty() {
            self.known.clear();
        }
        self.names.clear();
    }
}
