//! What can change while a broker runs: its options, accounts, authenticator and place in a cluster.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

use tokio::sync::watch;

use super::Broker;
use crate::access::Authenticator;
use crate::accounts::AccountOptions;
use crate::routing::Account;
use crate::{CloseReason, Options, OptionsError};

/// What clients are told of the cluster that the server is in.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// The cluster's name, or nothing.
    pub cluster: String,
    /// Whether that name was generated.
    pub cluster_dynamic: bool,
    /// Where clients can connect, each as `HOST:PORT`.
    pub connect_urls: Vec<String>,
    /// The same for WebSocket clients.
    pub ws_connect_urls: Vec<String>,
}

impl Broker {
    /// The options in force.
    pub fn options(&self) -> Arc<Options> {
        self.0.options.load_full()
    }

    /// Changes the options, for open connections too. Where there are more connections than a new
    /// limit, the newest are closed; so are those of an account that is gone. On an error nothing
    /// changes.
    pub fn reload(&self, options: Options) -> Result<(), OptionsError> {
        self.0.options.load().validate_reload(&options)?;
        let max_connections = options.max_connections;
        self.0.options.store(Arc::new(options));
        *self.0.options_loaded.lock() = SystemTime::now();
        for peer in self.0.registry.open().iter().skip(max_connections) {
            peer.outlet.request_close(CloseReason::MaxConnections);
        }
        self.rewire(None, None);
        Ok(())
    }

    /// The account of clients that are given no other.
    #[doc(hidden)]
    pub fn default_account(&self) -> &Arc<Account> {
        &self.0.directory.default
    }

    /// The [system account](Options::system_account), unless there is to be none.
    #[doc(hidden)]
    pub fn system_account(&self) -> Option<Arc<Account>> {
        self.account(self.0.options.load().system_account.as_ref()?)
    }

    /// The account of this name.
    #[doc(hidden)]
    pub fn account(&self, name: &str) -> Option<Arc<Account>> {
        self.0.directory.get(name)
    }

    /// All accounts, by name.
    #[doc(hidden)]
    pub fn accounts(&self) -> Vec<Arc<Account>> {
        self.0.directory.all()
    }

    /// Sets the accounts that exist beside those of the options, for an authenticator that learns of
    /// them as it runs. Accounts and imports that are as before are not disturbed. What cannot work,
    /// such as an import from an account that is not known yet, is left out and returned.
    #[doc(hidden)]
    pub fn provide_accounts(
        &self,
        accounts: BTreeMap<String, AccountOptions>,
    ) -> Vec<OptionsError> {
        self.rewire(Some(accounts), None)
    }

    /// Lets every account ask about itself on `$SYS.REQ.USER.INFO` and `$SYS.REQ.ACCOUNT.PING`. The caller
    /// answers in the system account.
    #[doc(hidden)]
    pub fn offer_system_services(&self) {
        self.0.directory.offer_system_services();
        self.rewire(None, None);
    }

    /// Who judges connections, if anybody does.
    #[doc(hidden)]
    pub fn authenticator(&self) -> Option<Arc<dyn Authenticator>> {
        self.0.authenticator.read().clone()
    }

    /// Sets who judges connections, open ones included. With nobody, all are let into the default
    /// account. In-process clients are never judged.
    pub fn set_authenticator(&self, authenticator: Option<Arc<dyn Authenticator>>) {
        let _old = std::mem::replace(&mut *self.0.authenticator.write(), authenticator);
        self.recheck();
    }

    /// Has the authenticator [review](Authenticator::review) every open connection.
    pub fn recheck(&self) {
        self.0.access_generation.fetch_add(1, Ordering::AcqRel);
        self.announce();
    }

    /// A number that [`set_authenticator`](Self::set_authenticator) and [`recheck`](Self::recheck)
    /// raise, for links that are judged too.
    #[doc(hidden)]
    pub fn access_generation(&self) -> u64 {
        self.0.access_generation.load(Ordering::Acquire)
    }

    /// Waits until each connection has taken on all changes so far, or is closed.
    pub async fn reviewed(&self) {
        let generation = self.0.generation.load(Ordering::Acquire);
        for peer in self.0.registry.open() {
            loop {
                let progress = self.0.settling.notified();
                if peer.has_settled(generation) {
                    break;
                }
                progress.await;
            }
        }
    }

    /// Hears of each change of the options, accounts, authenticator, topology or lame duck mode.
    #[doc(hidden)]
    pub fn changes(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }

    /// What clients are told of the cluster.
    #[doc(hidden)]
    pub fn topology(&self) -> Arc<Topology> {
        self.0.topology.load_full()
    }

    /// Sets that, and tells the clients. The cluster's name also picks among mappings.
    #[doc(hidden)]
    pub fn set_topology(&self, topology: Topology) {
        let topology = Arc::new(topology);
        let old = self.0.topology.swap(Arc::clone(&topology));
        if old.cluster != topology.cluster {
            self.rewire(None, Some(&topology.cluster));
        } else if old != topology {
            self.announce();
        }
    }

    /// Brings the accounts in step with their definitions, and the connections with the accounts.
    fn rewire(
        &self,
        provided: Option<BTreeMap<String, AccountOptions>>,
        cluster: Option<&str>,
    ) -> Vec<OptionsError> {
        let changes = self.0.directory.update(&self.0.options, provided, cluster);
        let mut seated = HashMap::new();
        for peer in self.0.registry.open() {
            let Some(account) = peer.attachment.get().map(|held| held.account()) else { continue };
            let count = seated.entry(std::ptr::from_ref(account)).or_insert(0);
            *count += usize::from(!peer.outlet.is_closing());
            if changes.removed.iter().any(|removed| std::ptr::eq(&**removed, account)) {
                peer.outlet.request_close(CloseReason::AuthorizationViolation);
            } else if account.limits().max_connections.is_some_and(|most| *count > most) {
                peer.outlet.request_close(CloseReason::MaxAccountConnections);
            }
        }
        changes.removed.iter().for_each(|account| account.close());
        self.announce();
        changes.problems
    }

    pub(super) fn announce(&self) {
        self.0.generation.fetch_add(1, Ordering::AcqRel);
        self.0.registry.open().iter().for_each(|peer| peer.outlet.wake());
        self.0.changes.send_replace(());
    }
}
