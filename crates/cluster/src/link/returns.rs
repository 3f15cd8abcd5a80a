//! Ways back: subscriptions that a link is given for the replies to requests that have overtaken
//! their requester's interest. Each lasts until that interest comes, or for a moment. It does no I/O.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gnatwire_proto::TokenBuf;
use gnatwire_subject::Filter;
use tokio::time::Instant;

const LIFE: Duration = Duration::from_secs(2);
/// The most that one link keeps. Beyond it the oldest go, whose interest is the likeliest to be near.
const MOST_RETURNS: usize = 16 << 10;

/// Whether `reply` may get one: it has at most 1,024 bytes and 32 tokens, each a node in the index.
pub(super) fn is_modest(reply: &[u8]) -> bool {
    reply.len() <= 1024 && reply.split(|&byte| byte == b'.').count() <= 32
}

#[derive(Default)]
pub(super) struct Returns {
    /// By account and reply subject, with a space between.
    open: BTreeMap<String, Return>,
    /// Oldest first. One that was renewed is here again.
    ends: VecDeque<(Instant, String)>,
}

pub(super) struct Return {
    pub(super) account: Box<str>,
    pub(super) sid: TokenBuf,
    until: Instant,
}

impl Returns {
    /// Makes the one for `reply` last longer, and says whether there is one.
    pub(super) fn renew(&mut self, account: &str, reply: &str, now: Instant) -> bool {
        let key = format!("{account} {reply}");
        let Some(open) = self.open.get_mut(&key) else { return false };
        if open.until < now + LIFE / 2 {
            open.until = now + LIFE;
            self.ends.push_back((open.until, key));
        }
        true
    }

    pub(super) fn insert(&mut self, account: &str, reply: &str, sid: TokenBuf, now: Instant) {
        let (key, until) = (format!("{account} {reply}"), now + LIFE);
        self.ends.push_back((until, key.clone()));
        self.open.insert(key, Return { account: account.into(), sid, until });
    }

    /// Takes out one that has had its time, or that there is no room for.
    pub(super) fn pop_spent(&mut self, now: Instant) -> Option<Return> {
        loop {
            let is_full = self.ends.len() > MOST_RETURNS;
            let (end, key) = self.ends.pop_front_if(|(end, _)| is_full || *end <= now)?;
            if self.ends.is_empty() {
                self.ends.shrink_to(0);
            }
            if self.open.get(&key).is_some_and(|open| open.until <= end) {
                return self.open.remove(&key);
            }
        }
    }

    /// Takes out those that the peer's own subscription to `filter` replaces.
    pub(super) fn take_covered(&mut self, account: &str, filter: &Filter) -> Vec<Return> {
        if self.open.is_empty() {
            return Vec::new();
        }
        let start = format!("{account} {}", filter.split(['*', '>']).next().unwrap_or_default());
        let near = self.open.range(start.clone()..).take_while(|(key, _)| key.starts_with(&start));
        let is_covered = |key: &&String| filter.matches(&key.as_bytes()[account.len() + 1..]);
        let covered: Vec<_> = near.map(|(key, _)| key).filter(is_covered).cloned().collect();
        covered.iter().filter_map(|key| self.open.remove(key)).collect()
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.ends.front().map(|(end, _)| *end)
    }
}

/// The filters by which requesters listen for `reply`, the usual one first. Looking these up is far
/// cheaper than an index of a link's own, and a miss costs no more than a needless way back.
pub(super) fn usual_filters(reply: &str) -> impl Iterator<Item = Filter> {
    let parents = reply.rmatch_indices('.').map(|(at, _)| &reply[..=at]).chain([""]);
    let siblings = parents.clone().take(1).map(|parent| [parent, "*"]);
    let all = siblings.chain([[reply, ""]]).chain(parents.take(8).map(|parent| [parent, ">"]));
    all.flat_map(|parts| Filter::new(&parts.concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_way_back_ends_with_its_time_or_when_interest_covers_it() {
        let (mut returns, now) = (Returns::default(), Instant::now());
        let all = [("A", "in.1"), ("A", "in.2.x"), ("A", "out"), ("B", "in.1")];
        for (sid, (account, reply)) in (0..).zip(all) {
            returns.insert(account, reply, sid.into(), now);
        }
        let covered = returns.take_covered("A", &Filter::new("in.*").unwrap());
        assert_eq!(Vec::from_iter(covered.into_iter().map(|one| one.sid)), [0.into()]);
        assert!(returns.renew("A", "out", now + LIFE * 3 / 4) && !returns.renew("A", "in.1", now));
        let mut spent =
            |at| Vec::from_iter(std::iter::from_fn(|| Some(returns.pop_spent(at)?.sid)));
        assert_eq!(spent(now + LIFE / 2), []);
        assert_eq!(spent(now + LIFE), [1.into(), 3.into()]);
        assert_eq!(spent(now + LIFE * 2), [2.into()]);
        assert_eq!(returns.deadline(), None);
    }

    #[test]
    fn a_long_or_deep_reply_gets_none() {
        let is_modest = |part: &str, count| is_modest((part.repeat(count) + "a").as_bytes());
        assert!(is_modest("a", 1023) && is_modest("a.", 31));
        assert!(!is_modest("a", 1024) && !is_modest("a.", 32));
    }

    #[test]
    fn the_oldest_make_room() {
        let (mut returns, now) = (Returns::default(), Instant::now());
        for sid in 0..=MOST_RETURNS as u64 {
            assert!(returns.pop_spent(now).is_none());
            returns.insert("A", &sid.to_string(), sid.into(), now);
        }
        assert_eq!(returns.pop_spent(now).map(|one| one.sid), Some(0.into()));
    }

    #[test]
    fn every_usual_filter_matches_its_reply() {
        let filters = |reply| Vec::from_iter(usual_filters(reply).map(|one| one.to_string()));
        assert_eq!(filters("a.b.c"), ["a.b.*", "a.b.c", "a.b.>", "a.>", ">"]);
        assert_eq!(filters("a"), ["*", "a", ">"]);
    }
}
