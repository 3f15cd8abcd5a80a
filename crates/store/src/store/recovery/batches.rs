//! What recovery makes of one batch.

use std::collections::BTreeMap;
use std::ops::Range;

use gnatwire_subject::Filter;

use super::Replay;
use crate::format::batch::{self, HEADER_LEN, Header, Position};
use crate::format::control::Control;
use crate::format::{Salt, checksum, message};
use crate::store::changes::SEQUENCE_LIMIT;
use crate::store::damage::MAX_LISTED;
use crate::{Store, StoreError, Stored, Time};

/// What was found where the next batch should be. One good copy of a header or of the control records
/// is as good as two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Intact,
    MessagesDamaged,
    ControlsDamaged,
    /// Checksums pass, but the kind of batch or of a control record is not of this format.
    Unintelligible,
    /// No header: the log ends here, or both are damaged.
    Missing,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Fold it in, and list any damaged messages as lost.
    Apply,
    /// It was never acknowledged. Drop it and all after it.
    Cut,
    /// Going on could bring back what was deleted, or lose what was acknowledged.
    Stop(&'static str),
}

/// A checksum cannot tell a torn write from later damage; whether a mark says `synced` can.
pub(super) fn judge(condition: Condition, synced: bool) -> Verdict {
    match (condition, synced) {
        (Condition::Intact, _) | (Condition::MessagesDamaged, true) => Verdict::Apply,
        (Condition::Unintelligible, _) => {
            Verdict::Stop("is of a kind that this release does not know")
        }
        (Condition::ControlsDamaged, true) => {
            Verdict::Stop("was synced, but both copies of its control records are damaged")
        }
        (Condition::Missing, true) => {
            Verdict::Stop("was synced, but is missing or has both of its headers damaged")
        }
        (Condition::MessagesDamaged | Condition::ControlsDamaged | Condition::Missing, false) => {
            Verdict::Cut
        }
    }
}

pub(in crate::store) struct Batch<'a> {
    pub(in crate::store) header: Header,
    /// The intact ones, each with its offset from the end of the header.
    messages: Vec<(usize, Stored<'a>)>,
    /// The bytes of the others.
    damaged_len: usize,
    controls: Result<Vec<Control<'a>>, Condition>,
}

impl<'a> Batch<'a> {
    /// Batch `index`, if `bytes` start with it and its sequences start at `next_seq`.
    pub(in crate::store) fn read(
        bytes: &'a [u8],
        at: Position,
        index: u64,
        next_seq: u64,
        salt: Salt,
    ) -> Option<Self> {
        let first_found =
            Header::decode(bytes, at, salt).or_else(|| Header::scan(bytes, at, salt).next());
        let (_, header) = first_found.filter(|(start, header)| {
            (*start, header.index, header.sequences.start) == (at.offset, index, next_seq)
        })?;
        let part = |start: usize, len: u32| {
            let rest = bytes.get(HEADER_LEN + start..).unwrap_or_default();
            &rest[..rest.len().min(len as usize)]
        };
        let (messages_len, controls_len) = (header.messages_len as usize, header.controls_len);
        let messages: Vec<_> =
            message::scan(part(0, header.messages_len), header.sequences.clone(), salt).collect();
        let damaged_len =
            messages_len - messages.iter().map(|it| message::len(&it.1)).sum::<usize>();

        let copies =
            [messages_len, messages_len + controls_len as usize].map(|at| part(at, controls_len));
        let intact = |copy: &&[u8]| {
            copy.len() == controls_len as usize && checksum(copy) == header.controls_sum
        };
        let controls = match copies.into_iter().find(intact) {
            _ if !is_known(&header) => Err(Condition::Unintelligible),
            Some(copy) => Control::decode_all(copy)
                .filter(|all| all.iter().all(|control| is_sound(control, SEQUENCE_LIMIT)))
                .ok_or(Condition::Unintelligible),
            None => Err(Condition::ControlsDamaged),
        };
        Some(Self { header, messages, damaged_len, controls })
    }

    /// Another replica's batch, if `body` has its messages and control records, all intact, and they
    /// agree with the header and each other. Its times must not go back before `time`.
    pub(in crate::store) fn verify(
        header: Header,
        body: &'a [u8],
        mut time: Time,
        salt: Salt,
    ) -> Option<Self> {
        let (records, controls) = body.split_at_checked(header.messages_len as usize)?;
        let Range { start, end } = header.sequences;
        let sound = is_known(&header)
            && records.len().max(controls.len()) <= 2 * message::MAX_LEN
            && controls.len() == header.controls_len as usize
            && checksum(controls) == header.controls_sum;
        let controls = sound.then(|| Control::decode_all(controls))??;
        let most = (end - start).min((records.len() / message::HEADER_LEN) as u64);
        let mut messages = Vec::with_capacity(most as usize);
        messages.extend(message::run(records, start..end, salt));

        // Messages and skips must account for each sequence once.
        let mut skips = controls.iter().filter_map(skipped).peekable();
        let mut past_skips = |mut next: u64| {
            while let Some(skip) = skips.next_if(|skip| skip.start == next) {
                next = skip.end;
            }
            next
        };
        let mut next = start;
        for (_, message) in &messages {
            if message.seq.0 != past_skips(next) || message.time < time {
                return None;
            }
            (next, time) = (message.seq.0 + 1, message.time);
        }
        let sound = past_skips(next) == end
            && skips.next().is_none()
            && message::end_of(messages.last()) == records.len()
            && controls.iter().all(|control| is_sound(control, end));
        sound.then_some(Self { header, messages, damaged_len: 0, controls: Ok(controls) })
    }

    pub(super) fn condition(&self) -> Condition {
        match self.controls {
            Err(condition) => condition,
            Ok(_) if self.damaged_len > 0 => Condition::MessagesDamaged,
            Ok(_) => Condition::Intact,
        }
    }

    pub(in crate::store) fn controls(&self) -> &[Control<'a>] {
        self.controls.as_deref().unwrap_or_default()
    }

    /// Whether the damage to it, which starts `bytes` at `offset`, is what a power cut does to a
    /// write: its end, or some sector of it, was never written.
    pub(super) fn looks_torn(&self, bytes: &[u8], offset: u64) -> bool {
        const SECTOR: usize = 512;
        let Some(bytes) = bytes.get(..self.header.batch_len()) else { return true };
        let (body, trailer) = bytes.split_at(bytes.len() - HEADER_LEN);
        let (first, rest) = body.split_at(body.len().min(SECTOR - offset as usize % SECTOR));
        [first, trailer].into_iter().chain(rest.chunks(SECTOR)).any(super::window::is_zero)
    }

    /// The sequences that it gave out and has no intact message for: as many as its damaged bytes could
    /// have held, and as can be listed.
    fn missing(&self) -> Vec<u64> {
        let skips = self.controls().iter().filter_map(skipped);
        let kept = self.messages.iter().map(|(_, message)| message.seq.0..message.seq.0 + 1);
        let (Range { start: mut next, end }, mut missing) =
            (self.header.sequences.clone(), Vec::new());
        let mut explained: Vec<_> = skips.chain(kept).chain(std::iter::once(end..end)).collect();
        explained.sort_unstable_by_key(|range| range.start);
        let most = self.damaged_len.div_ceil(message::HEADER_LEN).min(MAX_LISTED);
        for range in explained {
            missing.extend((next..range.start.min(end)).take(most - missing.len()));
            next = range.end;
        }
        missing
    }
}

/// Whether this release could have written it.
fn is_known(header: &Header) -> bool {
    let Range { start, end } = header.sequences;
    header.kind == batch::RECORDS && (start..=SEQUENCE_LIMIT).contains(&end)
}

/// Whether it can be applied, and touches no sequence from `end` on.
fn is_sound(control: &Control<'_>, end: u64) -> bool {
    match *control {
        Control::Remove { first, count } => first.saturating_add(count) <= end,
        Control::Erase { seq } => seq < end,
        Control::Lose { seq, size } => seq < end && size <= u32::MAX.into(),
        Control::Purge { filter, .. } => filter.is_empty() || parse_filter(filter).is_some(),
        Control::Skip { .. } | Control::Note(_) | Control::Members(_) => true,
    }
}

fn skipped(control: &Control<'_>) -> Option<Range<u64>> {
    match *control {
        Control::Skip { first, count } => Some(first..first.saturating_add(count)),
        _ => None,
    }
}

fn parse_filter(filter: &[u8]) -> Option<Filter> {
    Filter::new(std::str::from_utf8(filter).ok()?).ok()
}

/// Damaged messages and their sizes. One that a later record removes was no loss.
#[derive(Default)]
pub(in crate::store) struct Suspects(BTreeMap<u64, u64>);

impl Suspects {
    fn clear(&mut self, sequences: Range<u64>) {
        self.0.extract_if(sequences, |_, _| true).for_each(drop);
    }

    pub(super) fn report(self, store: &mut Store) {
        store.checkpoints.asked |= !self.0.is_empty();
        self.0.into_iter().for_each(|(seq, size)| store.announce_loss(seq, size));
    }
}

impl Store {
    /// Applies a batch that starts at `offset` of the newest segment.
    pub(in crate::store) fn replay_batch(
        &mut self,
        batch: &Batch<'_>,
        offset: u64,
        replay: &mut dyn Replay,
        suspects: &mut Suspects,
    ) -> Result<(), StoreError> {
        self.superseded.clear();
        for (at, message) in &batch.messages {
            self.admit(message, offset + (HEADER_LEN + at) as u64);
        }
        self.last = batch.header.sequences.end - 1;
        if batch.damaged_len > 0 {
            let missing = batch.missing();
            let share = (batch.damaged_len / missing.len().max(1)) as u64;
            suspects.0.extend(missing.into_iter().map(|seq| (seq, share)));
        }
        for &control in batch.controls() {
            match control {
                Control::Remove { first, count } => {
                    let mut from = first;
                    while let Some(seq) = self.live.next(from).filter(|&it| it < first + count) {
                        self.discard(seq, false)?;
                        from = seq + 1;
                    }
                    suspects.clear(first..first + count);
                }
                Control::Erase { seq } => {
                    self.history.last_erasure = batch.header.index;
                    if !self.discard(seq, true)? {
                        // It is damaged, so nothing says where its bytes are.
                        self.segments.iter_mut().for_each(|segment| segment.erasures += 1);
                        (self.checkpoints.appendable, self.upkeep.review_due) = (false, true);
                    }
                    suspects.clear(seq..seq + 1);
                }
                Control::Purge { below, filter: [] } => {
                    self.take_all(None, below, &mut 0, &mut 0)?;
                    suspects.clear(0..below);
                }
                Control::Purge { below, filter } => {
                    let filter = parse_filter(filter);
                    let filter =
                        filter.ok_or_else(|| std::io::Error::other("a purge has a bad filter"))?;
                    self.take_all(Some(&filter), below, &mut 0, &mut 0)?;
                }
                Control::Lose { seq, size } => {
                    self.discard(seq, false)?;
                    self.list_loss(seq, size);
                    suspects.clear(seq..seq + 1);
                }
                Control::Note(note) => {
                    replay.note(note)?;
                    self.checkpoints.notes_outstanding = true;
                }
                Control::Members(members) => self.history.set_members(batch.header.index, members),
                Control::Skip { .. } => {}
            }
        }
        Ok(())
    }
}
