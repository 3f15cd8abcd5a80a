//! Messages whose bytes are damaged: each is removed and listed, and costs nothing else.

use super::Store;
use crate::format::control::Control;
use crate::index::subjects::Subjects;
use crate::{Lost, Sequence, StoreError};

pub(super) const MAX_LISTED: usize = 1 << 16;

impl Store {
    /// The messages that were found damaged. The list survives restarts.
    pub fn lost(&self) -> &Lost {
        &self.lost
    }

    /// The messages found damaged since the last call, by a read, by upkeep or when opening. They
    /// have been removed. At most 65,536 wait here.
    pub fn take_newly_lost(&mut self) -> Vec<Sequence> {
        std::mem::take(&mut self.newly_lost)
    }

    /// Removes a message that the index knows and the segment no longer holds intact.
    pub(super) fn lose(&mut self, seq: u64) -> Result<(), StoreError> {
        if let Some(removed) = self.take(seq, false)? {
            self.report_loss(seq, removed.size);
        }
        Ok(())
    }

    pub(super) fn report_loss(&mut self, seq: u64, size: u64) {
        self.record(Control::Lose { seq, size });
        self.announce_loss(seq, size);
    }

    pub(super) fn announce_loss(&mut self, seq: u64, size: u64) {
        if let Some(files) = &self.files {
            tracing::error!(log = %files.dir.display(), seq, "a message is damaged and is lost");
        }
        self.list_loss(seq, size);
        if self.newly_lost.len() < MAX_LISTED {
            self.newly_lost.push(Sequence(seq));
        }
    }

    pub(super) fn list_loss(&mut self, seq: u64, size: u64) {
        let listed = &mut self.lost.sequences;
        if let Err(at) = listed.binary_search(&Sequence(seq)) {
            listed.insert(at, Sequence(seq));
            self.lost.bytes = self.lost.bytes.saturating_add(size);
            if listed.len() > MAX_LISTED {
                listed.remove(0);
            }
        }
    }

    /// For a damaged message that no index page knows. Its subject cannot be told, so all subjects are
    /// counted again. All such messages are taken out, and returned with their sizes. It fails if
    /// there are any but the `expected`; after a failure nothing has changed.
    pub(super) fn recount(
        &mut self,
        expected: Option<&[u64]>,
    ) -> Result<Vec<(u64, u64)>, StoreError> {
        let (mut subjects, mut missing) = (Subjects::default(), Vec::new());
        let mut first_time = None;
        for (at, card) in self.pages.cards.iter().enumerate().filter(|(_, card)| card.live > 0) {
            let page = self.peek_page(at)?;
            let (mut unexplained, before) = (card.live_bytes, missing.len());
            for seq in self.live.members(card.sequences.clone()) {
                let Some(entry) = page.find(seq) else {
                    missing.push((at, seq, 0));
                    continue;
                };
                subjects.add(page.subject(entry.name), seq, entry.size.into());
                unexplained = unexplained.saturating_sub(entry.size.into());
                first_time.get_or_insert((seq, entry.time));
            }
            if let Some((_, _, size)) = missing.get_mut(before) {
                *size = unexplained.min(u32::MAX.into());
            }
        }
        let found = missing.iter().map(|&(_, seq, _)| seq);
        let others: Vec<_> =
            found.filter(|seq| expected.is_some_and(|it| !it.contains(seq))).collect();
        if let Some(&other) = others.first() {
            self.note_holes(&others)?;
            return Err(StoreError::AwaitsRepair(Sequence(other)));
        }
        self.subjects = subjects;
        self.first_time = first_time.unwrap_or_default();
        missing.iter().for_each(|&(card, seq, size)| self.strike(card, seq, size));
        self.checkpoints.asked = true;
        Ok(missing.into_iter().map(|(_, seq, size)| (seq, size)).collect())
    }
}
