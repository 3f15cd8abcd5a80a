//! Having the device fetch many scattered messages at once, where each read would wait for it in turn.

use super::Store;
use super::pages::read_entry;
use crate::files::log_files::{LogFiles, Part};
use crate::{DiskFile, Sequence};

/// How much of a record is asked for. The system reads on from there by itself.
const MAX_LEN: usize = 8 << 10;

#[doc(hidden)]
impl Store {
    /// Whether a [`load`](Self::load) has had to wait for the device since this was last asked. If so,
    /// it pays to [`prefetch`](Self::prefetch) the next ones.
    pub fn has_waited(&mut self) -> bool {
        std::mem::take(&mut self.windows.has_waited)
    }

    /// Has the device fetch these messages side by side. It changes nothing but how soon they load.
    pub fn prefetch(&self, sequences: &[Sequence]) {
        // The first round asks for the index entries that are not at hand, and the second waits for them.
        let mut late = sequences.to_vec();
        late.retain(|seq| {
            self.ask_for(seq.0, |file, at, bytes| file.try_read_at(at, bytes)).is_none()
        });
        for seq in late {
            self.ask_for(seq.0, |file, at, bytes| file.read_at(at, bytes).is_ok());
        }
    }

    /// `None` if the message's place cannot be told.
    fn ask_for(&self, seq: u64, read: fn(&dyn DiskFile, u64, &mut [u8]) -> bool) -> Option<()> {
        let (files, cards) = (self.files.as_ref()?, &self.pages.cards);
        let at = self.pages.search(seq);
        let card = cards.get(at).filter(|_| self.live.contains(seq) && !self.pages.is_open(at))?;
        let entry = match card.page.clone().or_else(|| files.cached_page(card)) {
            Some(page) => page.find(seq)?,
            None => read_entry(files, card, seq, read)?,
        };
        let file = files.cached(card.segment, Part::Data, LogFiles::open).ok()?;
        let buffer = &mut [0; MAX_LEN][..MAX_LEN.min(entry.size as usize)];
        file.try_read_at(card.span.start + u64::from(entry.offset), buffer);
        Some(())
    }
}
