//! Tells a stream when a subscription comes or goes on a subject that its consumers deliver to.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Weak};

use gnatwire_core::routing::{Follower, Interest};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Host;

type Watchers = SmallVec<[Weak<Host>; 1]>;

#[derive(Default)]
pub(crate) struct Watches(Mutex<BTreeMap<String, Watchers>>);

impl Watches {
    pub(super) fn add(&self, subject: String, host: &Arc<Host>) {
        self.0.lock().entry(subject).or_default().push(Arc::downgrade(host));
    }

    pub(super) fn remove(&self, subject: &str, host: &Arc<Host>) {
        let mut watches = self.0.lock();
        let Some(watchers) = watches.get_mut(subject) else { return };
        watchers.retain(|watcher| watcher.as_ptr() != Arc::as_ptr(host));
        if watchers.is_empty() {
            watches.remove(subject);
        }
    }

    fn changed(&self, interest: Interest<'_>) {
        let watches = self.0.lock();
        if watches.is_empty() {
            return;
        }
        let filter = interest.filter;
        // Whatever the filter matches starts with the text before its first wildcard.
        let prefix = filter.split(['*', '>']).next().unwrap_or_default();
        let from_prefix = watches.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix
            .take(if filter.is_literal() && prefix == filter.as_str() { 1 } else { usize::MAX })
            .take_while(|(subject, _)| subject.starts_with(prefix))
            .filter(|(subject, _)| filter.matches(subject))
            .for_each(|(subject, watchers)| {
                for host in watchers.iter().filter_map(Weak::upgrade) {
                    host.signal(|signals| signals.interests.add(subject));
                }
            });
    }
}

impl Follower for Watches {
    fn added(&self, interest: Interest<'_>) {
        self.changed(interest);
    }

    fn removed(&self, interest: Interest<'_>) {
        self.changed(interest);
    }
}
