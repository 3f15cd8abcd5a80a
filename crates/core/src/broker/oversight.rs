//! What an operator can see of a broker, and do to one of its connections.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::Ordering;

use tokio::sync::mpsc;

use super::Broker;
use crate::CloseReason;
use crate::access::Grant;
use crate::accounts::AccountOptions;
use crate::stats::{ConnectionEvent, ConnectionInfo, Stats, SubscriptionInfo};

impl Broker {
    /// Its totals.
    pub fn stats(&self) -> Stats {
        let subscriptions = self.accounts().iter().map(|one| one.subscription_count()).sum();
        Stats { subscriptions, ..self.0.registry.stats() }
    }

    /// The totals of each account, by name.
    #[doc(hidden)]
    pub fn account_stats(&self) -> BTreeMap<String, Stats> {
        let accounts = self.accounts();
        let mut all = self.0.registry.stats_of(&accounts);
        let complete = accounts.iter().map(|account| {
            let (name, subscriptions) = (account.name(), account.subscription_count());
            (name.to_owned(), Stats { subscriptions, ..all.remove(name).unwrap_or_default() })
        });
        complete.collect()
    }

    /// How an account is defined, by the options or by [whoever provides it](Self::provide_accounts).
    #[doc(hidden)]
    pub fn account_options(&self, name: &str) -> Option<AccountOptions> {
        let (account, options) = (self.account(name)?, self.0.options.load());
        if std::sync::Arc::ptr_eq(&account, self.default_account()) {
            return Some(AccountOptions {
                mappings: options.mappings.clone(),
                ..AccountOptions::default()
            });
        }
        let defined = options.accounts.get(name).cloned();
        Some(defined.or_else(|| self.0.directory.provided(name)).unwrap_or_default())
    }

    /// The open connections, oldest first.
    pub fn connections(&self) -> Vec<ConnectionInfo> {
        self.0.registry.open().iter().map(|peer| peer.info()).collect()
    }

    /// The last `max_closed_clients` connections that closed, in that order.
    #[doc(hidden)]
    pub fn closed_connections(&self) -> Vec<ConnectionInfo> {
        self.0.registry.closed()
    }

    /// Hears of connections as they come and go. Of events that are not read, 65,536 are kept. There is
    /// one follower at a time: an earlier one hears no more.
    #[doc(hidden)]
    pub fn follow_connections(&self) -> mpsc::Receiver<ConnectionEvent> {
        self.0.registry.follow()
    }

    /// The terms on which the open connection `id` was let in, if it has been.
    #[doc(hidden)]
    pub fn grant(&self, id: u64) -> Option<Grant> {
        self.0.registry.get(id)?.grant()
    }

    /// The subscriptions of the open connection `id`, by filter; none if there is no such one.
    #[doc(hidden)]
    pub fn subscriptions(&self, id: u64) -> Vec<SubscriptionInfo> {
        let peer = self.0.registry.get(id);
        let mut all = peer
            .and_then(|peer| Some(peer.attachment.get()?.subscriptions(id)))
            .unwrap_or_default();
        all.sort_unstable_by(|a, b| (&a.filter, &a.sid).cmp(&(&b.filter, &b.sid)));
        all
    }

    /// How many subscriptions have been made on this server in `account`, or how many of those match
    /// `subject`; and a `page` of them.
    #[doc(hidden)]
    pub fn subscriptions_in(
        &self,
        account: &str,
        subject: Option<&str>,
        page: Range<usize>,
    ) -> (usize, Vec<SubscriptionInfo>) {
        let Some(account) = self.account(account) else { return (0, Vec::new()) };
        let peers = if page.is_empty() { Vec::new() } else { self.0.registry.open() };
        let held = peers.iter().filter_map(|peer| Some((peer.attachment.get()?, peer.id)));
        let own = held.filter(|(held, _)| std::ptr::eq(held.account(), &*account));
        let ids: HashMap<_, _> = own.map(|(held, id)| (held.id(), id)).collect();
        account.subscriptions(subject, page, |receiver| ids.get(&receiver).copied())
    }

    /// Closes the connection `id`, and says whether there was one.
    #[doc(hidden)]
    pub fn kick(&self, id: u64) -> bool {
        self.0
            .registry
            .get(id)
            .inspect(|peer| peer.outlet.request_close(CloseReason::Kicked))
            .is_some()
    }

    /// Tells the connection `id` alone that the server is in lame duck mode, so that it moves to another.
    /// Says whether there was one.
    #[doc(hidden)]
    pub fn ask_to_move(&self, id: u64) -> bool {
        let Some(peer) = self.0.registry.get(id) else { return false };
        peer.is_asked_to_move.store(true, Ordering::Release);
        self.announce();
        true
    }
}
