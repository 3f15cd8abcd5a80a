//! Per-key order: of the pending messages of one key, only the oldest is delivered.
//!
//! The cursor *parks* each message in the pending table, with no delivery yet, and that is all that
//! the log knows. The lanes here are worked out from that table, and again after a restart.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use gnatwire_store::{Sequence, StoreError};

use super::limits::MAX_PARKED;
use super::machine::Consumer;
use super::progress::Event;
use crate::turn::Turn;

#[derive(Debug, Default)]
pub(super) struct Lanes {
    /// The pending messages of each key, in order.
    by_key: HashMap<Arc<[u8]>, VecDeque<Sequence>>,
    keys: HashMap<Sequence, Arc<[u8]>>,
    /// Those that are first in their lanes, and still parked.
    ready: BTreeSet<Sequence>,
    /// Whether a message has left its lane since the last choice.
    has_moved: bool,
    /// The key of the message that joins next.
    key: Vec<u8>,
}

impl Lanes {
    fn join(&mut self, seq: Sequence, is_parked: bool) {
        let known = self.by_key.get_key_value(&self.key[..]).map(|(key, _)| Arc::clone(key));
        if known.is_none() && is_parked {
            self.ready.insert(seq);
        }
        let key = known.unwrap_or_else(|| self.key[..].into());
        self.by_key.entry(Arc::clone(&key)).or_default().push_back(seq);
        self.keys.insert(seq, key);
    }

    fn leave(&mut self, seq: Sequence) {
        let Some(key) = self.keys.remove(&seq) else { return };
        let Some(lane) = self.by_key.get_mut(&key) else { return };
        let Ok(place) = lane.binary_search(&seq) else { return };
        lane.remove(place);
        if lane.capacity() > 4 * lane.len() + 8 {
            lane.shrink_to(2 * lane.len());
        }
        self.ready.remove(&seq);
        self.has_moved = true;
        match lane.front() {
            Some(&next) if place == 0 => _ = self.ready.insert(next),
            Some(_) => {}
            None => _ = self.by_key.remove(&key),
        }
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn follow(&mut self, event: Event, seq: Sequence) {
        match event {
            Event::Repeated => _ = self.ready.remove(&seq),
            Event::Settled | Event::Exhausted => self.leave(seq),
            _ => {}
        }
    }
}

impl Consumer {
    /// The oldest message whose key is free, if there is one within reach.
    pub(super) fn next_in_order(
        &mut self,
        turn: &mut Turn<'_>,
    ) -> Result<Option<Sequence>, StoreError> {
        let mut lanes = match self.lanes.take() {
            Some(lanes) => lanes,
            None => self.rebuild_lanes(turn)?,
        };
        // A crash must not bring a message back once the next of its key has gone out.
        if std::mem::take(&mut lanes.has_moved) {
            turn.out.visible_change();
        }
        let looked = self.look_ahead(&mut lanes, turn);
        looked.map(|()| self.lanes.insert(lanes).ready.first().copied())
    }

    fn look_ahead(&mut self, lanes: &mut Lanes, turn: &mut Turn<'_>) -> Result<(), StoreError> {
        while lanes.ready.is_empty()
            && self.progress.pending.undelivered() < MAX_PARKED
            && let Some(seq) = self.progress.cursor.peek(&self.settings, turn.store)?
        {
            if self.read_key(seq, lanes, turn)? {
                self.record(Event::Parked, seq, turn.now);
                lanes.join(seq, true);
            } else {
                self.progress.cursor.thinned();
            }
        }
        Ok(())
    }

    fn rebuild_lanes(&mut self, turn: &mut Turn<'_>) -> Result<Box<Lanes>, StoreError> {
        let mut lanes = Box::new(Lanes { has_moved: true, ..Lanes::default() });
        for entry in self.progress.pending.iter().copied().collect::<Vec<_>>() {
            if self.read_key(entry.seq, &mut lanes, turn)? {
                lanes.join(entry.seq, entry.is_parked());
            } else {
                self.forget_removed(entry.seq, turn);
            }
        }
        Ok(lanes)
    }

    /// Puts a message's key in `lanes.key`. Returns whether the message is there.
    fn read_key(
        &self,
        seq: Sequence,
        lanes: &mut Lanes,
        turn: &mut Turn<'_>,
    ) -> Result<bool, StoreError> {
        let found = turn.store.meta(seq)?.zip(self.settings.extensions.order_by.as_ref());
        Ok(found.map(|(meta, order_by)| order_by.key(meta.subject, &mut lanes.key)).is_some())
    }

    /// Lets go of the parked messages that its filters no longer match.
    pub(super) fn drop_parked_strays(&mut self, turn: &mut Turn<'_>) -> Result<(), StoreError> {
        let parked = self.progress.pending.iter().filter(|entry| entry.is_parked());
        for seq in parked.map(|entry| entry.seq).collect::<Vec<_>>() {
            if turn.store.meta(seq)?.is_none_or(|meta| !self.settings.matches(meta.subject)) {
                self.record(Event::Settled, seq, turn.now);
            }
        }
        Ok(())
    }
}
