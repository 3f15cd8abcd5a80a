//! Checkpoints: the state as of one batch, so that the log before it is needed only for its messages.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::changes::SEQUENCE_LIMIT;
use super::history::History;
use super::{Segment, Store};
use crate::files::log_files::{LogFiles, PACK, Part, segment_name};
use crate::files::reserve::Need;
use crate::files::{chain, if_present};
use crate::format::batch::Position;
use crate::format::fields::{Fields, put_counted, put_number, put_numbers};
use crate::format::{FIGURE_LIMIT, Magic};
use crate::index::page::{Card, Changed};
use crate::index::sequence_set::SequenceSet;
use crate::index::subjects::Snapshot;
use crate::{Sequence, StoreError, Time};

/// A chain may outgrow its first frame by half, and by this much.
const CHAIN_SLACK: u64 = 16 << 10;
/// With more subjects than this, writing them all is not worth doing in a frame of changes.
const MANY_SUBJECTS: usize = 1024;
/// Rather than have more frames wait for their batches, a new chain takes their place.
const MAX_PENDING_FRAMES: usize = 8;
/// From this many subjects a frame gets a buffer of that size. What it does not use costs nothing, and
/// glibc gives one so large back to the system, where it would keep a smaller one for each thread.
const LARGE_FRAME: (usize, usize) = (1 << 16, 33 << 20);

#[derive(Default)]
pub(super) struct Checkpoints {
    /// The caller's state, as of the last capture.
    pub(super) blobs: BTreeMap<Vec<u8>, Vec<u8>>,
    /// Whether there are notes that `blobs` do not reflect.
    pub(super) notes_outstanding: bool,
    /// The work of replaying the log since the last capture, in bytes of messages.
    pub(super) replay_cost: u64,
    /// Whether something waits for the next one.
    pub(super) asked: bool,
    /// The generations last captured, and last made durable.
    pub(super) captured: u64,
    pub(super) durable: u64,
    /// The batch that the durable one is as of, and the last sequence then.
    pub(super) index: u64,
    pub(super) last: u64,
    /// Whether the next frame may build on the files as they are, or will be.
    pub(super) appendable: bool,
    /// These three are of the durable chain.
    chain_len: u64,
    first_frame_len: u64,
    pub(super) last_frame_len: u64,
    pub(super) pending: Option<Saving>,
    pub(super) saving: bool,
}

/// Frames that have been captured, and the job that writes them.
pub(super) struct Saving {
    /// The batch that the last frame is as of.
    pub(super) index: u64,
    pub(super) last: u64,
    pub(super) generation: u64,
    /// The segment that the log goes on in.
    pub(super) segment: u64,
    /// The last batch that cannot be given out once it is durable.
    pub(super) history_floor: u64,
    /// A checkpoint must not be durable before the messages that it tells of.
    pub(super) unsynced_segment: Option<u64>,
    /// The bytes of the files that can go once it is durable.
    pub(super) frees: u64,
    /// Whether the first frame starts a new chain.
    is_whole: bool,
    frames: Vec<Frame>,
    /// The length of the chain: before the job, and then after it.
    chain_len: u64,
    /// Those of the first and the last frame, after the job.
    frame_lens: [u64; 2],
}

/// The subjects can be millions, so the job encodes them.
struct Frame {
    generation: u64,
    before: Vec<u8>,
    /// Unless they are at the end of `before`.
    subjects: Option<Snapshot>,
    after: Vec<u8>,
}

fn encode(subjects: Snapshot, out: &mut Vec<u8>) {
    make_room(out, subjects.len() >= LARGE_FRAME.0);
    subjects.encode(out);
}

fn make_room(out: &mut Vec<u8>, is_large: bool) {
    // Without it, the buffer grows as it must.
    let _ = out.try_reserve(if is_large { LARGE_FRAME.1 } else { 0 });
}

impl Saving {
    pub(super) fn run(&mut self, files: &LogFiles) -> io::Result<()> {
        let (offset, replaces, mut bytes) = match self.is_whole {
            true => (0, self.chain_len, Magic::Checkpoint.stamp(files.id)),
            false => (self.chain_len, 0, Vec::new()),
        };
        for (at, Frame { generation, before, subjects, after }) in self.frames.drain(..).enumerate()
        {
            let start = bytes.len();
            chain::put_frame(&mut bytes, generation, |out| {
                make_room(out, before.len() >= LARGE_FRAME.0 * 16);
                out.extend(before);
                subjects.into_iter().for_each(|subjects| encode(subjects, out));
                out.extend(after);
            });
            self.frame_lens[at.min(1)..].fill((bytes.len() - start) as u64);
        }
        self.chain_len = offset + bytes.len() as u64;
        if let Some(segment) = self.unsynced_segment
            && let Some(file) = if_present(files.open(&segment_name(segment, Part::Data)))?
        {
            files.sync_segment(&*file)?;
        }
        // It may use the last of the reserve if the files that then go will pay that back.
        let pays = self.frees > 2 * (bytes.len() as u64).saturating_sub(replaces);
        chain::write(files, offset, &bytes, if pays { Need::Freeing } else { Need::Routine })
    }
}

impl Checkpoints {
    /// The frames that wait, if their batch is `settled`. No others may be being written.
    pub(super) fn begin_saving(&mut self, settled: u64) -> Option<Saving> {
        let saving = self.pending.take_if(|it| it.index <= settled)?;
        self.saving = true;
        Some(Saving { chain_len: self.chain_len, ..saving })
    }

    pub(super) fn saved(&mut self, saving: &Saving) {
        (self.durable, self.index, self.last) = (saving.generation, saving.index, saving.last);
        (self.chain_len, self.last_frame_len) = (saving.chain_len, saving.frame_lens[1]);
        if saving.is_whole {
            self.first_frame_len = saving.frame_lens[0];
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.pending.is_some() || self.saving
    }

    /// The files may now end in anything, and the frames that wait build on those that failed.
    pub(super) fn failed(&mut self) {
        (self.pending, self.appendable, self.asked) = (None, false, true);
    }
}

/// The cards of all frames so far, by segment and first sequence.
type Cards = BTreeMap<(u64, u64), Card>;

impl Store {
    /// Whether the caller should now call [`checkpoint`](Self::checkpoint). If there has been no note
    /// since the last, [`upkeep`](Self::upkeep) takes it unasked.
    pub fn wants_checkpoint(&self) -> bool {
        let checkpoints = &self.checkpoints;
        let enough = self.options.checkpoint_bytes.max(2 * checkpoints.last_frame_len).max(1);
        (checkpoints.asked || checkpoints.replay_cost >= enough)
            && self.files.is_some()
            && !(self.stopped || checkpoints.is_busy() || self.upkeep.is_resting())
    }

    /// Says that replaying the latest notes takes as long as `bytes` more of log would, which brings
    /// the next checkpoint nearer. A short note can stand for much work, as one about a range does.
    #[doc(hidden)]
    pub fn add_replay_cost(&mut self, bytes: u64) {
        self.checkpoints.replay_cost = self.checkpoints.replay_cost.saturating_add(bytes);
    }

    /// Captures the state, with the caller's blobs that `changed`: `None` deletes one, and those not
    /// named carry over. The blobs must reflect every note so far, as these will not be replayed again.
    ///
    /// It may be called at any time that a batch may end; it ends the open one. Upkeep writes the
    /// checkpoint once that batch is committed. The store keeps a copy of the blobs in memory.
    pub fn checkpoint(&mut self, changed: Vec<(Vec<u8>, Option<Vec<u8>>)>) {
        let Some(files) = self.files.clone() else { return };
        self.close_batch();
        let state = &mut self.checkpoints;
        if changed.is_empty() && state.replay_cost == 0 && !state.asked {
            return;
        }
        let mut keys = Vec::with_capacity(changed.len());
        for (key, blob) in changed {
            match blob {
                Some(blob) => state.blobs.insert(key.clone(), blob),
                None => state.blobs.remove(&key),
            };
            keys.push(key);
        }
        // A new chain is written beside the old, which a full disk may have no room for.
        let reserve = &files.shared.reserve;
        let is_long = state.chain_len > state.first_frame_len * 3 / 2 + CHAIN_SLACK
            && !(reserve.is_scarce() && reserve.room(Need::Routine) < state.first_frame_len);
        let waiting = state.pending.as_ref().map_or(0, |pending| pending.frames.len());
        let whole = !state.appendable
            || (is_long && !state.is_busy())
            || waiting >= MAX_PENDING_FRAMES
            || (self.subjects.all_changed() && self.subjects.len() > MANY_SUBJECTS);
        let earlier = state.pending.take().filter(|_| !whole);
        let (is_whole, mut frames) =
            earlier.map_or((whole, Vec::new()), |it| (it.is_whole, it.frames));
        let generation = state.captured + 1;
        let (mut before, mut subjects) =
            (self.encode_messages(whole), Some(self.subjects.snapshot(whole)));
        // A flood of writes would copy most of the map while the job had it, and the copies would stay resident.
        if let Some(subjects) = subjects.take_if(|_| !self.journal.has_small_batches()) {
            encode(subjects, &mut before);
        }
        frames.push(Frame { generation, before, subjects, after: self.encode_blobs(whole, &keys) });

        let state = &mut self.checkpoints;
        state.pending = Some(Saving {
            index: self.journal.closed,
            last: self.last,
            generation,
            segment: self.journal.tail.segment,
            history_floor: self.history.next_floor(),
            unsynced_segment: None,
            frees: 0,
            is_whole,
            frames,
            chain_len: 0,
            frame_lens: [0; 2],
        });
        (state.captured, state.replay_cost) = (generation, 0);
        (state.appendable, state.asked, state.notes_outstanding) = (true, false, false);
        self.upkeep.stirred = true;
        self.serve_captures();
    }

    /// All of a frame that comes before the subjects.
    fn encode_messages(&mut self, whole: bool) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut bytes;
        let (journal, first_time) = (&self.journal, self.first_time);
        put_numbers(out, &[journal.closed, journal.tail.segment, journal.tail.offset]);
        self.history.encode(out);
        put_numbers(out, &[self.last, self.last_time.0, first_time.0, first_time.1.0]);
        put_numbers(
            out,
            &[self.upkeep.packs_made, self.lost.bytes, self.lost.sequences.len() as u64],
        );
        self.lost.sequences.iter().for_each(|seq| put_number(out, seq.0));
        self.live.encode(out);

        put_number(out, self.segments.len() as u64);
        for segment in &self.segments {
            put_numbers(out, &[segment.id, segment.len, segment.index_len, segment.erasures]);
        }
        for card in self.pages.cards.iter_mut().filter(|card| card.live > 0) {
            let changed = std::mem::replace(&mut card.changed, Changed::Nothing);
            let changed = if whole { Changed::Everything } else { changed };
            if changed != Changed::Nothing {
                put_numbers(
                    out,
                    &[changed as u64, card.segment, card.sequences.start, card.live_bytes],
                );
            }
            if changed == Changed::Everything {
                card.encode_rest(out);
            }
        }
        out.push(0);
        bytes
    }

    fn encode_blobs(&self, whole: bool, changed_keys: &[Vec<u8>]) -> Vec<u8> {
        let (blobs, mut out) = (&self.checkpoints.blobs, Vec::new());
        let mut put = |key: &Vec<u8>| {
            out.push(if blobs.contains_key(key) { 2 } else { 1 });
            put_counted(&mut out, key);
            blobs.get(key).inspect(|blob| put_counted(&mut out, blob));
        };
        match whole {
            true => blobs.keys().for_each(&mut put),
            false => changed_keys.iter().for_each(&mut put),
        }
        out.push(0);
        out
    }

    fn decode_state(&mut self, frame: &[u8], cards: &mut Cards) -> Option<()> {
        let fields = &mut Fields(frame);
        let [index, segment, offset] = fields.numbers()?;
        self.history = History::decode(fields)?;
        let [last, last_time, first, first_time] = fields.numbers()?;
        self.history.committed_last = last;
        (self.checkpoints.index, self.checkpoints.last) = (index, last);
        (self.journal.closed, self.journal.term) = (index, self.history.last_term());
        self.journal.tail = Position { segment, offset };
        (self.last, self.last_time) = (last, Time(last_time));
        self.first_time = (first, Time(first_time));
        [self.upkeep.packs_made, self.lost.bytes] = fields.numbers()?;
        let lost = 0..fields.number()?;
        self.lost.sequences = lost.map(|_| fields.number().map(Sequence)).collect::<Option<_>>()?;
        self.live = SequenceSet::decode(fields)?;

        self.segments.clear();
        for _ in 0..fields.number()? {
            let [id, len, index_len, erasures] = fields.numbers()?;
            self.segments.push(Segment { id, len, index_len, last_batch: 0, erasures });
        }
        while let form @ 1.. = fields.u8()? {
            let [segment, first, live_bytes] = fields.numbers()?;
            if form == Changed::Everything as u8 {
                cards.insert((segment, first), Card::decode_rest(segment, first, fields)?);
            }
            cards.get_mut(&(segment, first))?.live_bytes = live_bytes;
        }
        self.subjects.decode(fields)?;

        while let form @ 1.. = fields.u8()? {
            let key = fields.counted()?.to_vec();
            match form {
                1 => self.checkpoints.blobs.remove(&key),
                _ => self.checkpoints.blobs.insert(key, fields.counted()?.to_vec()),
            };
        }
        fields.0.is_empty().then_some(())
    }

    /// Brings a new store to the state of its log's last checkpoint, if there is one.
    pub(super) fn load_checkpoint(&mut self, files: &LogFiles) -> Result<(), StoreError> {
        let mut cards = Cards::new();
        let (extent, alike) = chain::read(files, |frame| self.decode_state(frame, &mut cards))?;
        let state = &mut self.checkpoints;
        (state.captured, state.durable) = (extent.generation, extent.generation);
        (state.chain_len, state.first_frame_len) = (extent.len, extent.first_frame_len);
        (state.appendable, state.asked) = (alike && extent.generation > 0, !alike);

        // Frames do not tell of cards that have gone: their messages have, or their segments.
        for segment in &self.segments {
            let of_segment = (segment.id, 0)..=(segment.id, u64::MAX);
            for (_, mut card) in cards.extract_if(of_segment, |_, _| true) {
                card.live = self.live.count(card.sequences.clone()) as u32;
                if card.live > 0 {
                    self.bytes = self.bytes.saturating_add(card.live_bytes);
                    self.pages.cards.push(card);
                }
            }
        }
        if !self.adds_up() {
            return Err(StoreError::damaged(&files.dir, "the checkpoint does not add up"));
        }
        Ok(())
    }

    /// Whether the parts of a checkpoint are in range, and agree. A checksum shows only that they are
    /// what somebody wrote.
    fn adds_up(&self) -> bool {
        let (tail, cards) = (self.journal.tail, &self.pages.cards);
        let sum = |figure: fn(&Segment) -> u64| {
            self.segments.iter().map(figure).fold(0, u64::saturating_add)
        };
        let of_log = [self.journal.closed, tail.segment, tail.offset, self.upkeep.packs_made];
        let totals = [self.bytes, sum(|it| it.len), sum(|it| it.index_len), sum(|it| it.erasures)];
        let of_cards = cards.iter().flat_map(|card| [card.span.end, card.slot.offset]);
        let figures = of_log.into_iter().chain(totals).chain(of_cards);
        let is_placed = |segment: &Segment| match segment.id.checked_sub(PACK) {
            Some(number) => number <= self.upkeep.packs_made,
            None => segment.id <= tail.segment,
        };
        let is_given = |sequences: &Range<u64>| {
            sequences.start > 0
                && sequences.end - 1 <= self.last
                && sequences.end - sequences.start <= 1 << 32
        };
        let (mut on_subjects, mut newest) = (0u64, 0);
        self.subjects.walk(&[], |_, history| {
            on_subjects = on_subjects.saturating_add(history.count);
            newest = newest.max(history.last);
        });
        figures.chain(self.history.figures()).all(|figure| figure < FIGURE_LIMIT)
            && tail.segment > 0
            && (newest..SEQUENCE_LIMIT).contains(&self.last)
            && self.segments.iter().all(is_placed)
            && cards.iter().all(|card| is_given(&card.sequences))
            && cards.is_sorted_by(|a, b| a.sequences.end <= b.sequences.start)
            && cards.iter().map(|card| u64::from(card.live)).sum::<u64>() == self.live.len()
            && on_subjects == self.live.len()
    }
}
