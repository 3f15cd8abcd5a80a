//! What may cross a leaf link. It does no I/O.
//!
//! | Subjects | Up to the hub | Down to the leaf |
//! |---|---|---|
//! | JetStream's API and buckets | unless the leaf's account has JetStream | never |
//! | The same, and replication, in a system account | never | never |
//! | Others | as permissions and `deny_*` say | the same |
//!
//! A domain's prefix is none of those subjects, so it crosses like any other.

use std::sync::Arc;

use gnatwire_core::access::{Entry, Rule, Screen};
use gnatwire_subject::Filter;

use crate::link::Rules;

/// What the subject that marks a link starts with. One that comes back shows a loop, so interest in
/// it crosses whatever the permissions are.
pub(crate) const LOOP_MARK: &str = "$LDS.";
const JETSTREAM: [&str; 3] = ["$JS.API.>", "$KV.>", "$OBJ.>"];
const REPLICATION: [&str; 2] = ["$JSC.>", "$NRG.>"];
/// The reply subjects that a service import makes up, which no permission could foresee.
const SERVICE_REPLIES: &str = "_R_.>";

/// The terms of one link, as its handshake settled them.
#[derive(Debug, Clone, Default)]
pub(super) struct Policy {
    /// What the permissions and `deny_*` let out. Entries may name queues.
    pub(super) give: Rule,
    /// What they let in.
    pub(super) take: Rule,
    /// Whether this server dialled, so that `give` is what it may publish at the peer.
    pub(super) dialled: bool,
    /// Whether the peer is this server's hub.
    pub(super) to_hub: bool,
    /// Whether either end is in a system account.
    pub(super) is_system: bool,
    /// Whether the peer is nats-server, which hangs up on a literal subscription unless an entry
    /// without a queue allows it.
    pub(super) is_strict: bool,
}

impl Policy {
    /// The rules of the link, given whether its account has JetStream on this server.
    pub(super) fn rules(&self, has_jetstream: bool) -> Rules {
        let (mut give, mut take) = (self.give.clone(), self.take.clone());
        let published = if self.dialled { &mut give } else { &mut take };
        published.allow.iter_mut().for_each(|allow| allow.extend(entries([SERVICE_REPLIES])));
        if !self.to_hub || has_jetstream || self.is_system {
            give.deny.extend(entries(JETSTREAM));
        }
        if self.to_hub || self.is_system {
            take.deny.extend(entries(JETSTREAM));
        }
        if self.is_system {
            give.deny.extend(entries(REPLICATION));
            take.deny.extend(entries(REPLICATION));
        }

        let (screen, is_strict) = (Screen::new(&take), self.is_strict);
        let asks = move |filter: &Filter, queue: Option<&str>| {
            filter.starts_with(LOOP_MARK)
                || (screen.overlaps(filter, queue)
                    && !(is_strict && filter.is_literal() && !screen.allows_filter(filter, None)))
        };
        // A bucket's watcher gets deliveries that show its subjects, wherever those may be published.
        let hide = Some(self.give.clone());
        Rules { give, hide, take: for_any_queue(take), asks: Some(Arc::new(asks)) }
    }
}

/// The entries among `texts`.
pub(super) fn entries<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Vec<Entry> {
    texts.into_iter().filter_map(|text| text.as_ref().parse().ok()).collect()
}

/// A rule for subscriptions, as one for the messages that any of them may be given.
fn for_any_queue(mut rule: Rule) -> Rule {
    rule.allow.iter_mut().flatten().for_each(|entry| entry.queue = None);
    rule.deny.retain(|entry| entry.queue.is_none());
    rule
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    fn crosses(rule: &Rule, subject: &str) -> bool {
        Screen::new(rule).allows(subject, None)
    }

    #[test]
    fn jetstream_is_only_ever_reached_upward_from_a_leaf_without_it() {
        for case in 0..8 {
            let (to_hub, has_jetstream, is_system) = (case & 1 > 0, case & 2 > 0, case & 4 > 0);
            let rules = Policy { to_hub, is_system, ..Policy::default() }.rules(has_jetstream);
            for subject in ["$JS.API.INFO", "$KV.b.k", "$OBJ.b"] {
                assert_eq!(crosses(&rules.give, subject), to_hub && !has_jetstream && !is_system);
                assert_eq!(crosses(&rules.take, subject), !to_hub && !is_system);
            }
            for rule in [&rules.give, &rules.take] {
                assert!(crosses(rule, "$JS.hub.API.INFO") && crosses(rule, "$JS.ACK.s.c"));
                assert!(crosses(rule, "$SYS.SERVER.N.STATSZ"));
                assert_eq!(crosses(rule, "$NRG.V.meta"), !is_system);
            }
        }
    }

    #[test]
    fn nats_server_is_not_asked_for_what_would_make_it_hang_up() {
        let take = Rule::default().allow(["jobs workers", "news.>"]).unwrap();
        for is_strict in [false, true] {
            let policy =
                Policy { take: take.clone(), to_hub: true, is_strict, ..Policy::default() };
            let asks = policy.rules(false).asks.unwrap();
            let asks = |filter, queue| asks(&Filter::new(filter).unwrap(), queue);
            assert_eq!(asks("jobs", Some("workers")), !is_strict);
            assert!(asks("news.a", Some("any")) && asks(">", None) && asks("$LDS.x", None));
            assert!(!asks("jobs", None) && !asks("other", None) && !asks("$KV.b.k", None));
        }
    }
}
