//! Encoding a message once for many receivers.
//!
//! Receivers of one encoding and one sid, as instances of one program are, share the very same bytes.
//! Those whose sids only have one length get copies, in which the sid is replaced.

use bytes::Bytes;

use super::plan::Target;
use super::slots::{Slot, Slots};
use super::table::Table;
use super::{Encoding, Envelope, Origin, Stage};

/// The most crowds of either kind in one plan. Further targets are encoded one by one.
const MOST_CROWDS: usize = 8;

#[derive(Default)]
pub(super) struct Crowds {
    /// The first `used` are in use; the rest keep their buffers.
    all: Vec<Crowd>,
    used: usize,
    /// How many copies of each message they make in the end.
    copies: usize,
}

#[derive(Default)]
struct Crowd {
    encoding: Option<Encoding>,
    members: Vec<Target>,
    /// Encoded for the first member.
    stage: Stage,
    /// Whether the members' sids differ, and if so where the sid of each delivery is.
    is_mixed: bool,
    sids: Vec<usize>,
    /// The buffer that was shared last. It is reused if every receiver has let go of it.
    lent: Option<Bytes>,
}

impl Crowds {
    /// Takes those of `targets` that have others like them.
    pub(super) fn gather(
        &mut self,
        targets: &mut Vec<Target>,
        table: &Table,
        slots: &mut Slots,
        origin: &Origin,
    ) {
        // A crowd's bytes reach its members late, so only a receiver that gets nothing else while the
        // plan holds may join one. The sender gets its acknowledgements and errors.
        let slots = &*slots.open();
        let encoding = |target: &Target| {
            let alone = slots[target.slot].planned == 1 && origin.sender != Some(target.receiver);
            table.receivers[target.receiver].receiver.encoding().filter(|_| alone)
        };
        for is_mixed in [false, true] {
            let first = self.used;
            targets.retain(|target| {
                encoding(target).is_none_or(|it| !self.admit(first, is_mixed, it, *target, table))
            });
            for at in (first..self.used).rev() {
                let crowd = &mut self.all[at];
                if crowd.members.len() == 1 {
                    targets.append(&mut crowd.members);
                    self.used -= 1;
                    self.all.swap(at, self.used);
                } else {
                    self.copies += if is_mixed { crowd.members.len() } else { 1 };
                    crowd.reclaim();
                }
            }
        }
    }

    /// Puts `target` in one of the crowds from `first` on, unless that would take one too many.
    fn admit(
        &mut self,
        first: usize,
        is_mixed: bool,
        encoding: Encoding,
        target: Target,
        table: &Table,
    ) -> bool {
        let sid = target.sid(table);
        let fits = |crowd: &Crowd| {
            let theirs = crowd.members[0].sid(table);
            crowd.encoding.is_some_and(|it| it.name == encoding.name)
                && if is_mixed { theirs.len() == sid.len() } else { theirs == sid }
        };
        let at = (first..self.used).find(|&at| fits(&self.all[at])).unwrap_or(self.used);
        if at == first + MOST_CROWDS {
            return false;
        }
        self.used = self.used.max(at + 1);
        self.all.resize_with(self.all.len().max(at + 1), Crowd::default);
        let crowd = &mut self.all[at];
        (crowd.encoding, crowd.is_mixed) = (Some(encoding), is_mixed);
        crowd.members.push(target);
        true
    }

    /// Returns how many copies of the message that makes.
    #[inline(always)]
    pub(super) fn stage(
        &mut self,
        table: &Table,
        envelope: &Envelope<'_>,
        origin: &Origin,
    ) -> usize {
        for crowd in &mut self.all[..self.used] {
            let start = crowd.stage.bytes().len();
            crowd.members[0].stage(table, envelope, origin, &mut crowd.stage);
            if crowd.is_mixed && crowd.stage.bytes().len() > start {
                crowd
                    .sids
                    .extend(crowd.encoding.map(|it| start + (it.sid_offset)(envelope.shown())));
            }
        }
        self.copies
    }

    /// Gives each member its bytes, and puts it back among `targets`. Returns about how many bytes that
    /// staged beyond the copies that were counted.
    #[inline]
    pub(super) fn disperse(
        &mut self,
        targets: &mut Vec<Target>,
        table: &Table,
        slots: &mut [Slot],
    ) -> usize {
        let mut staged = 0;
        for crowd in &mut self.all[..std::mem::take(&mut self.used)] {
            if crowd.is_mixed {
                crowd.copy(table, slots);
            } else {
                staged += crowd.share(slots);
            }
            targets.append(&mut crowd.members);
            crowd.stage.clear();
        }
        self.copies = 0;
        staged
    }
}

impl Crowd {
    fn share(&mut self, slots: &mut [Slot]) -> usize {
        self.lent = self.stage.freeze();
        for member in &self.members {
            slots[member.slot].stage.append(&self.stage, self.lent.as_ref());
        }
        let copied = if self.lent.is_some() { 0 } else { self.stage.bytes().len() };
        self.members.len() * (copied + size_of::<Bytes>())
    }

    fn copy(&mut self, table: &Table, slots: &mut [Slot]) {
        for member in &self.members {
            let stage = &mut slots[member.slot].stage;
            let start = stage.bytes().len();
            stage.append(&self.stage, None);
            for (place, &byte) in member.sid(table).iter().enumerate() {
                let copy = stage.bytes().get_mut(start + place..).unwrap_or_default();
                for &at in &self.sids {
                    if let Some(old) = copy.get_mut(at) {
                        *old = byte;
                    }
                }
            }
        }
        self.sids.clear();
    }

    fn reclaim(&mut self) {
        if let Some(Ok(buffer)) = self.lent.take().map(Bytes::try_into_mut)
            && buffer.capacity() > self.stage.bytes().capacity()
        {
            *self.stage.bytes() = buffer.into();
            self.stage.clear();
        }
    }
}
