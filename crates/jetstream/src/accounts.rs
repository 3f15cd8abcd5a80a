//! Which accounts have JetStream, and changing that while it runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_core::accounts::DEFAULT;
use gnatwire_core::routing::Account;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::api::{Seat, Service, Waiter};
use crate::options::{PEERS_ACCOUNT, check_claims};
use crate::shell::Engine;
use crate::{AccountInfo, JetStream, Options, OptionsError, Quota};

/// What the accounts are to have. The service brings that about.
pub(crate) struct Accounts {
    broker: Broker,
    engine: Arc<Engine>,
    service: Arc<Service>,
    /// Held until the service has been told, so that it hears of changes in their order.
    state: Mutex<State>,
}

struct State {
    /// With the default account among the others, if it has JetStream.
    options: Options,
    /// From [`JetStream::set_account`]. They go before those of the options.
    provided: BTreeMap<String, Quota>,
}

/// New options that have been checked, from [`JetStream::prepare`].
#[must_use = "nothing changes until it is applied"]
pub struct Prepared {
    accounts: Arc<Accounts>,
    options: Options,
}

impl State {
    fn seat(&self, account: Arc<Account>, system: Option<&Arc<Account>>) -> Seat {
        let name = account.name();
        let quota = self.provided.get(name).or_else(|| self.options.accounts.get(name));
        let is_system = system.is_some_and(|system| system.name() == name);
        Seat { quota: quota.filter(|_| !is_system).cloned(), account, is_system }
    }

    /// The quotas that `options` would leave in force, but for the account `except`.
    fn quotas<'a>(
        &'a self,
        options: &'a Options,
        except: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Quota> + Clone {
        let configured =
            options.accounts.iter().filter(|(name, _)| !self.provided.contains_key(*name));
        let all = configured.chain(&self.provided);
        all.filter(move |(name, _)| Some(name.as_str()) != except).map(|(_, quota)| quota)
    }
}

impl Accounts {
    pub(crate) fn new(broker: &Broker, engine: &Arc<Engine>, service: &Arc<Service>) -> Arc<Self> {
        let options = engine.options.clone().with_default_account(&broker.options());
        Arc::new(Self {
            broker: broker.clone(),
            engine: Arc::clone(engine),
            service: Arc::clone(service),
            state: Mutex::new(State { options, provided: BTreeMap::new() }),
        })
    }

    /// Has the service catch up with the broker's accounts.
    pub(crate) fn align(&self, waiter: &Waiter) {
        let (state, system) = (self.state.lock(), self.broker.system_account());
        let seat = |account: Arc<Account>| {
            (account.name().to_owned(), state.seat(account, system.as_ref()))
        };
        let accounts = self.broker.accounts().into_iter().filter(|it| it.name() != PEERS_ACCOUNT);
        self.service.want_only(accounts.map(seat).collect(), waiter);
    }

    pub(crate) fn set(
        &self,
        name: &str,
        quota: Option<Quota>,
        waiter: &Waiter,
    ) -> Result<(), OptionsError> {
        let (mut state, system) = (self.state.lock(), self.broker.system_account());
        if let Some(quota) = quota {
            if system.as_ref().is_some_and(|system| system.name() == name) {
                return Err(OptionsError::SystemAccount(name.to_owned()));
            }
            check_claims(&state.options, state.quotas(&state.options, Some(name)).chain([&quota]))?;
            state.provided.insert(name.to_owned(), quota);
        } else {
            state.provided.remove(name);
        }
        let seat = self.broker.account(name).map(|account| state.seat(account, system.as_ref()));
        self.service.want(name, seat, waiter);
        Ok(())
    }

    /// Keeps up with the broker, until this future is dropped.
    pub(crate) async fn follow(&self) {
        let mut changes = self.broker.changes();
        loop {
            changes.mark_unchanged();
            made(|waiter| self.align(waiter)).await;
            if changes.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}

/// Asks for changes, and waits until they have been made.
async fn made<T>(ask: impl FnOnce(&Waiter) -> T) -> T {
    let (sender, dropped) = oneshot::channel::<()>();
    let result = ask(&(Arc::new(sender) as Waiter));
    // Nothing is ever sent.
    let _ = dropped.await;
    result
}

#[doc(hidden)]
impl JetStream {
    /// The options to go on with, from `now`, when `next` is asked for. The default account has
    /// JetStream only while there is no other, but a reload that adds one must not take its streams away.
    pub fn with_default_streams(&self, now: &Options, mut next: Options) -> Options {
        let has_streams =
            |(name, info): &(String, AccountInfo)| name == DEFAULT && info.streams > 0;
        if !now.accounts.contains_key(DEFAULT) && self.accounts().iter().any(has_streams) {
            next.accounts.entry(DEFAULT.to_owned()).or_default();
        }
        next
    }

    /// Checks new options, which are to go with the `broker` options of the same reload.
    /// `accounts`, `max_memory` and `max_file` can change, and a change to any other is refused.
    pub fn prepare(
        &self,
        options: Options,
        broker: &gnatwire_core::Options,
    ) -> Result<Prepared, OptionsError> {
        let state = self.accounts.state.lock();
        state.options.validate_reload(&options)?;
        options.validate(broker)?;
        check_claims(&options, state.quotas(&options, None))?;
        let options = options.with_default_account(broker);
        Ok(Prepared { accounts: Arc::clone(&self.accounts), options })
    }

    /// Gives one account a quota in place of what the options say, or with `None` takes that back.
    /// This is for accounts that [are provided](Broker::provide_accounts) while the server runs.
    ///
    /// It returns once the account's streams have opened or closed. If the broker has no such
    /// account yet, the quota waits for it. On an error nothing changes.
    pub async fn set_account(&self, name: &str, quota: Option<Quota>) -> Result<(), OptionsError> {
        made(|waiter| self.accounts.set(name, quota, waiter)).await
    }
}

impl Prepared {
    /// Puts the options in force, and waits until the streams of accounts that gain or lose
    /// JetStream have opened or closed. Call it once the broker has its new options.
    ///
    /// An account that loses JetStream keeps its files, and its memory streams end. A lower limit
    /// removes nothing: it refuses more.
    pub async fn apply(self) {
        made(|waiter| self.ask(waiter)).await;
    }

    pub(crate) fn ask(self, waiter: &Waiter) {
        let Self { accounts, options } = self;
        let mut state = accounts.state.lock();
        accounts.engine.capacity.set(options.max_memory, options.max_file);
        state.options = options;
        drop(state);
        accounts.align(waiter);
    }
}

impl std::fmt::Debug for Prepared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Prepared").field("options", &self.options).finish_non_exhaustive()
    }
}
