//! The connections that two servers keep, and which account goes on which.

use std::num::NonZeroU8;

use gnatwire_proto::LinkInfo;

use crate::Reason;
use crate::options::is_name;

/// One of the connections between two servers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Pool(u8),
    Pinned(String),
}

/// The slots between this server and one other.
///
/// A side tells its interest in an account on one connection, and messages come back on that one.
/// So the two sides need not agree on it. Where they do, a request cannot overtake the subscription
/// to its reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Layout {
    /// The size of the pool; `None` if a side has none, and one connection carries everything.
    pub(super) pool: Option<NonZeroU8>,
    /// How many of those the peer spreads its accounts over.
    spread: NonZeroU8,
    pins: Vec<String>,
}

impl Layout {
    pub(super) fn new(
        ours: Option<NonZeroU8>,
        pins: Vec<String>,
        peer: &LinkInfo,
    ) -> Result<Self, Reason> {
        let theirs = u8::try_from(peer.route_pool_size.max(0)).map_err(|_| {
            Reason::Refused(format!("a pool_size of {} is above 255", peer.route_pool_size))
        })?;
        let Some((ours, theirs)) = ours.zip(NonZeroU8::new(theirs)) else {
            return Ok(Self { pool: None, spread: NonZeroU8::MIN, pins: Vec::new() });
        };
        // The larger pool holds, though nats-server keeps to its own part of it.
        let pool = ours.max(theirs);
        let spread = if peer.gnatwire_version.is_empty() { theirs } else { pool };
        Ok(Self { pool: Some(pool), spread, pins })
    }

    /// All slots, in the order in which they are dialled.
    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        let rest = (1..self.pool.map_or(1, NonZeroU8::get)).map(Slot::Pool);
        [Slot::Pool(0)].into_iter().chain(self.pins.iter().cloned().map(Slot::Pinned)).chain(rest)
    }

    pub(super) fn slot_of(&self, account: &str) -> Slot {
        if self.pins.iter().any(|pin| pin == account) {
            return Slot::Pinned(account.to_owned());
        }
        let fnv1a = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = account.bytes().fold(0x811c_9dc5, fnv1a);
        Slot::Pool((hash % u32::from(self.spread.get())) as u8)
    }

    /// Puts `account` in the pool, as the peer will not give it a connection.
    pub(super) fn unpin(&mut self, account: &str) {
        self.pins.retain(|pin| pin != account);
    }

    /// The slot that a peer which dialled asks for. It may pin an account that this server does not.
    pub(super) fn requested(&self, info: &LinkInfo) -> Result<Slot, Reason> {
        let index = u8::try_from(info.route_pool_idx).ok();
        match (self.pool, &*info.route_account) {
            (None, "") => Some(Slot::Pool(0)),
            (Some(pool), "") => index.filter(|&index| index < pool.get()).map(Slot::Pool),
            (Some(_), account) if is_name(account) => Some(Slot::Pinned(account.to_owned())),
            _ => None,
        }
        .ok_or_else(|| Reason::Protocol("the peer asks for a route outside the pool".to_owned()))
    }
}

impl Slot {
    /// Asks for it in the `INFO` of the side that dials.
    pub(super) fn request(&self, info: &mut LinkInfo) {
        match self {
            Self::Pool(index) => info.route_pool_idx = (*index).into(),
            Self::Pinned(account) => info.route_account.clone_from(account),
        }
    }

    pub(super) fn account(&self) -> Option<&str> {
        match self {
            Self::Pool(_) => None,
            Self::Pinned(account) => Some(account),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(ours: u8, theirs: i32) -> Result<Layout, Reason> {
        let mut info = LinkInfo::default();
        info.route_pool_size = theirs;
        Layout::new(NonZeroU8::new(ours), vec!["$SYS".to_owned()], &info)
    }

    #[test]
    fn an_account_goes_where_nats_server_puts_it() {
        let slots = |layout: Layout| ["X", "Y", "Z"].map(|account| layout.slot_of(account));
        assert_eq!(slots(layout(2, 5).unwrap()), [2, 3, 0].map(Slot::Pool));
        assert_eq!(slots(layout(5, 2).unwrap()), [1, 0, 1].map(Slot::Pool));
    }

    #[test]
    fn the_larger_pool_holds_unless_a_side_has_none() {
        let sizes = [(3, 3), (2, 5), (5, 2), (0, 3), (3, 0), (3, i32::MIN), (3, i32::MAX)];
        let counts = sizes.map(|(a, b)| layout(a, b).ok().map(|layout| layout.slots().count()));
        assert_eq!(counts, [Some(4), Some(6), Some(6), Some(1), Some(1), Some(1), None]);
    }
}
