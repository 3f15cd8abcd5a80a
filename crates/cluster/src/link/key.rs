//! What a subscription between servers is known by.

use std::sync::Arc;

use gnatwire_core::routing::{Footprint, Site};
use gnatwire_subject::Filter;

/// A link may hold millions of these, so all but the filter is behind one pointer, which the plain
/// subscriptions of an account share.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) filter: Filter,
    pub(super) scope: Arc<Scope>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    pub(super) account: Arc<str>,
    pub(super) queue: Option<Box<str>>,
    pub(super) site: Option<Site>,
}

impl Key {
    pub(super) fn footprint(&self) -> Footprint {
        Footprint::of(&self.filter, self.longest_line() - self.filter.len())
    }

    /// The most bytes in a line about it, whatever its weight.
    pub(super) fn longest_line(&self) -> usize {
        const PUNCTUATION: usize = "LS+     999999999\r\n".len();
        let Scope { account, queue, site } = &*self.scope;
        let names = [queue.as_deref(), site.as_ref().map(Site::name), Some(account)];
        names.into_iter().flatten().map(str::len).sum::<usize>() + self.filter.len() + PUNCTUATION
    }
}

impl Scope {
    /// The scope of the plain subscriptions in `account`.
    pub(super) fn of(account: &str) -> Arc<Self> {
        Arc::new(Self { account: account.into(), queue: None, site: None })
    }

    /// A key in the account of this plain scope.
    pub(super) fn key(
        self: &Arc<Self>,
        filter: Filter,
        queue: Option<&str>,
        site: Option<Site>,
    ) -> Key {
        let scope = match (queue, site) {
            (None, None) => Arc::clone(self),
            (queue, site) => {
                let (account, queue) = (Arc::clone(&self.account), queue.map(Box::from));
                Arc::new(Self { account, queue, site })
            }
        };
        Key { filter, scope }
    }
}
