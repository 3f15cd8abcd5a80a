//! What one holder's subscriptions take of memory. A count alone does not bound that, as a filter's
//! every token may add a node to the index.

use gnatwire_subject::Filter;

const PER_SUBSCRIPTION: usize = 192;
const PER_TOKEN: usize = 128;
/// The room that comes with each subscription that is allowed.
const ROOM_EACH: usize = 1 << 10;
const LEAST_ROOM: usize = 64 << 20;

/// An estimate in bytes, which takes no token for shared.
#[derive(Debug, Clone, Copy, Default)]
pub struct Footprint(usize);

impl Footprint {
    /// That of one subscription, with `names` bytes in its sid and queue group.
    pub fn of(filter: &Filter, names: usize) -> Self {
        let tokens = 1 + filter.bytes().filter(|&byte| byte == b'.').count();
        Self(PER_SUBSCRIPTION + PER_TOKEN * tokens + 2 * filter.len() + names)
    }

    /// Whether a holder that may have `most` subscriptions has room for another.
    pub fn has_room(self, most: usize) -> bool {
        self.0 < most.saturating_mul(ROOM_EACH).max(LEAST_ROOM)
    }
}

impl std::ops::AddAssign for Footprint {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl std::ops::SubAssign for Footprint {
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}
