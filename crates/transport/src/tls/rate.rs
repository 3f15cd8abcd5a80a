use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use tokio::time::Instant;

/// The most addresses counted in one second. More are let through, so that a flood from many
/// addresses cannot lock out everyone else.
const MOST_ADDRESSES: usize = 65_536;

/// Counts each address's handshakes in the present second.
#[derive(Debug, Default)]
pub(super) struct Rate {
    since: Option<Instant>,
    counts: HashMap<IpAddr, u32>,
}

impl Rate {
    pub(super) fn admits(&mut self, address: IpAddr, limit: u32, now: Instant) -> bool {
        if self.since.is_none_or(|since| now >= since + Duration::from_secs(1)) {
            *self = Self { since: Some(now), counts: HashMap::new() };
        }
        if self.counts.len() >= MOST_ADDRESSES && !self.counts.contains_key(&address) {
            return true;
        }
        let count = self.counts.entry(address).or_default();
        *count = count.saturating_add(1);
        *count <= limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_its_own_count_in_each_second() {
        let (mut rate, now) = (Rate::default(), Instant::now());
        let (one, other) = (IpAddr::from([127, 0, 0, 1]), IpAddr::from([127, 0, 0, 2]));
        assert_eq!(
            [one, one, one, other].map(|ip| rate.admits(ip, 2, now)),
            [true, true, false, true]
        );
        assert!(rate.admits(one, 2, now + Duration::from_secs(1)));
    }

    #[test]
    fn the_table_is_bounded() {
        let (mut rate, now) = (Rate::default(), Instant::now());
        assert!((0..70_000_u32).all(|n| rate.admits(n.to_be_bytes().into(), 1, now)));
        assert_eq!(rate.counts.len(), MOST_ADDRESSES);
    }
}
