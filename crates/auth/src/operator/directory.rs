//! The accounts in force. A change is written to disk, then given to the broker, then shown to
//! logins. Methods that change it may block.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gnatwire_core::WeakBroker;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use super::account::Account;
use super::quotas::Quotas;
use super::store::Store;
use super::{Accounts, Settings, Trust, sharing};
use crate::jwt::{self, Claims, Seconds, claims};
use crate::{Error, FullResolver, Resolver};

/// The wall clock can be set, so it is read again this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

pub(crate) struct Directory {
    pub(super) broker: WeakBroker,
    pub(crate) trust: Trust,
    full: Option<(FullResolver, Store)>,
    accounts: RwLock<Arc<Accounts>>,
    /// Held for the whole of a change.
    ledger: Mutex<Ledger>,
    /// When an account or activation token next starts or ends.
    next_change: Mutex<Option<Seconds>>,
    changed: Notify,
    pub(crate) quotas: Quotas,
}

#[derive(Default)]
struct Ledger {
    preloaded: Accounts,
    /// Preloaded accounts that are in force, and not yet in the resolver's directory.
    unstored: BTreeSet<String>,
    /// When the last JWT of each deleted account was issued, so that no peer brings it back.
    deleted: BTreeMap<String, Seconds>,
    /// What has been logged and still holds.
    faults: BTreeSet<String>,
}

/// Where a JWT comes from, which decides whether it replaces the one that is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// Somebody asks for just this one.
    Push,
    /// The options: it gives way to a newer one in the directory.
    Preload,
    /// Another server: it must be newer.
    Peer,
}

impl Directory {
    /// Reads the resolver's directory. The broker hears of it at the first [`preload`](Self::preload).
    pub(crate) fn open(
        broker: WeakBroker,
        trust: Trust,
        resolver: &Resolver,
    ) -> Result<Self, Error> {
        let (mut accounts, mut ledger, mut full) = (Accounts::new(), Ledger::default(), None);
        if let Resolver::Full(options) = resolver {
            let (store, found) = Store::open(&options.dir).map_err(|cause| {
                Error::io("resolver", format!("cannot use the directory {:?}", options.dir), cause)
            })?;
            for stored in found {
                let key = stored.account;
                match Account::verify(&stored.text, &trust) {
                    Ok(account) if stored.deleted => {
                        ledger.deleted.insert(key, account.claims.issued);
                    }
                    Ok(account) if account.key() == key => {
                        accounts.insert(key, Arc::new(account));
                    }
                    Ok(_) => tracing::warn!("Ignoring {key}.jwt: it is another account's"),
                    Err(_) if stored.deleted => {}
                    Err(problem) => tracing::warn!("Ignoring {key}.jwt: {problem}"),
                }
            }
            full = Some((options.clone(), store));
        }
        Ok(Self {
            broker,
            trust,
            full,
            accounts: RwLock::new(Arc::new(accounts)),
            ledger: Mutex::new(ledger),
            next_change: Mutex::default(),
            changed: Notify::new(),
            quotas: Quotas::default(),
        })
    }

    pub(super) fn full(&self) -> Option<&FullResolver> {
        self.full.as_ref().map(|(options, _)| options)
    }

    pub(super) fn get(&self, key: &str) -> Option<Arc<Account>> {
        self.accounts.read().get(key).cloned()
    }

    /// The accounts that are worth passing on.
    pub(super) fn unexpired(&self) -> Vec<Arc<Account>> {
        let (accounts, now) = (self.snapshot(), jwt::now());
        accounts.values().filter(|account| !account.validity.has_ended(now)).cloned().collect()
    }

    fn snapshot(&self) -> Arc<Accounts> {
        Arc::clone(&self.accounts.read())
    }

    /// Checks that the resolver's limit leaves room for the accounts of `settings`.
    pub(crate) fn check_room(&self, settings: &Settings) -> Result<(), Error> {
        let Some(limit) = self.full().and_then(|full| full.limit) else { return Ok(()) };
        let held = self.unexpired();
        let is_new = |key: &&String| !held.iter().any(|account| account.key() == *key);
        match settings.preload.keys().filter(is_new).count() {
            new if new > 0 && held.len() + new > limit => Err(Error::new(
                "resolver_preload",
                format!("the resolver holds its limit of {limit} accounts"),
            )),
            _ => Ok(()),
        }
    }

    /// Puts in force what differs from the last preload. The options hold those JWTs, so they need
    /// not wait for [`store_preloaded`](Self::store_preloaded), and this cannot fail.
    pub(crate) fn preload(&self, settings: &Settings) {
        let mut ledger = self.ledger.lock();
        let mut accounts = Accounts::clone(&self.snapshot());
        let before = std::mem::replace(&mut ledger.preloaded, settings.preload.clone());
        let source = if self.full.is_some() { Source::Preload } else { Source::Push };
        if self.full.is_none() {
            accounts.retain(|key, _| settings.preload.contains_key(key));
        }
        for (key, account) in &settings.preload {
            if before.get(key).is_none_or(|old| old.jwt != account.jwt)
                && self.put(&ledger, &mut accounts, account, source) == Ok(true)
            {
                ledger.unstored.insert(key.clone());
            }
        }
        self.publish(&mut ledger, Arc::new(accounts));
    }

    /// Writes the preloaded accounts to the resolver's directory. What fails is tried again next time.
    pub(crate) fn store_preloaded(&self) -> Result<(), Error> {
        let mut ledger = self.ledger.lock();
        while let Some(key) = ledger.unstored.first() {
            if let (Some((_, store)), Some(account)) = (&self.full, self.get(key)) {
                let failed =
                    |cause| Error::io("resolver_preload", format!("cannot store {key}"), cause);
                store.write(key, &account.jwt).map_err(failed)?;
            }
            ledger.unstored.pop_first();
        }
        Ok(())
    }

    /// Stores as many as it can. The error is the last one's.
    pub(super) fn update(&self, arrivals: Vec<Account>, source: Source) -> Result<(), String> {
        let mut ledger = self.ledger.lock();
        let mut accounts = Accounts::clone(&self.snapshot());
        let (mut outcome, mut changed) = (Ok(()), false);
        for account in arrivals {
            match self.put(&ledger, &mut accounts, &Arc::new(account), source) {
                Ok(stored) => changed |= stored,
                Err(problem) => outcome = Err(problem),
            }
        }
        if changed {
            self.publish(&mut ledger, Arc::new(accounts));
        }
        outcome
    }

    /// Says whether it changed anything.
    fn put(
        &self,
        ledger: &Ledger,
        accounts: &mut Accounts,
        account: &Arc<Account>,
        source: Source,
    ) -> Result<bool, String> {
        let (key, issued) = (account.key(), account.claims.issued);
        let wanted = match (accounts.get(key), source) {
            (Some(old), _) if old.jwt == account.jwt => false,
            (_, Source::Push) | (None, Source::Preload) => true,
            (Some(old), _) => old.claims.issued < issued,
            (None, Source::Peer) => ledger.deleted.get(key).is_none_or(|&last| last < issued),
        };
        if !wanted {
            return Ok(false);
        }
        if let Some((options, store)) = self.full.as_ref().filter(|_| source != Source::Preload) {
            if let Some(limit) = options.limit.filter(|&limit| accounts.len() >= limit) {
                let now = jwt::now();
                let others = accounts.values().filter(|other| other.key() != key);
                if others.filter(|other| !other.validity.has_ended(now)).count() >= limit
                    && accounts.get(key).is_none_or(|old| old.validity.has_ended(now))
                {
                    return Err(format!("the resolver holds its limit of {limit} accounts"));
                }
            }
            store.write(key, &account.jwt).map_err(|error| format!("cannot store it: {error}"))?;
        }
        for claim in account.unsupported() {
            tracing::warn!("Account {key} sets {claim}, which has no effect on this server");
        }
        accounts.insert(key.to_owned(), Arc::clone(account));
        Ok(true)
    }

    /// Carries out an operator's signed order, and counts the accounts that it names. Their users
    /// are turned out, and the broker keeps them until the next [`refresh`](Self::refresh).
    pub(super) fn delete(&self, order: &str) -> Result<usize, String> {
        let order = Claims::<claims::Deletion>::verify(order)?;
        let signer = self.trust.signer(&order.issuer).filter(|_| order.issuer == order.subject);
        if !signer.is_some_and(|signer| order.validity().within(signer.validity).holds(jwt::now()))
        {
            return Err("not trusted".into());
        }
        let Some((options, store)) = self.full.as_ref().filter(|(full, _)| full.allow_delete)
        else {
            return Err("the resolver does not have allow_delete".into());
        };
        let keys = order.body.accounts.ok_or("it lists no accounts")?;
        let broker = self.broker.upgrade().ok_or("the server has stopped")?;
        if broker.options().system_account.as_ref().is_some_and(|system| keys.contains(system)) {
            return Err("not allowed to delete system account".into());
        }
        let mut ledger = self.ledger.lock();
        let mut accounts = Accounts::clone(&self.snapshot());
        let outcome = keys.iter().try_for_each(|key| {
            if let Some(account) = accounts.get(key) {
                store.delete(key, options.hard_delete)?;
                ledger.deleted.insert(key.clone(), account.claims.issued);
                accounts.remove(key);
            }
            std::io::Result::Ok(())
        });
        *self.accounts.write() = Arc::new(accounts);
        broker.recheck();
        outcome.map(|()| keys.len()).map_err(|error| format!("cannot delete a file: {error}"))
    }

    /// Brings the broker up to date with the accounts and the clock.
    pub(super) fn refresh(&self) {
        let mut ledger = self.ledger.lock();
        self.publish(&mut ledger, self.snapshot());
    }

    fn publish(&self, ledger: &mut Ledger, accounts: Arc<Accounts>) {
        let Some(broker) = self.broker.upgrade() else { return };
        let now = jwt::now();
        let (options, left_out) = sharing::resolve(&accounts, now);
        let refused = broker.provide_accounts(options).into_iter().map(|error| error.to_string());
        let faults: BTreeSet<_> = refused.chain(left_out).collect();
        for fault in faults.difference(&ledger.faults) {
            tracing::warn!("{fault}");
        }
        ledger.faults = faults;

        let limits = accounts.iter().map(|(key, account)| (key, &account.jetstream));
        self.quotas.want(limits.filter_map(|(key, l)| Some((key.clone(), l.clone()?))).collect());
        let changes = accounts.values().flat_map(|account| {
            let tokens = account.wants.iter().filter_map(|want| want.next_change(now));
            tokens.chain(account.validity.next_change(now))
        });
        *self.next_change.lock() = changes.min();
        *self.accounts.write() = accounts;
        self.changed.notify_one();
        broker.recheck();
    }

    /// Runs `change` off the reactor, and to its end even if the caller goes away.
    pub(super) async fn off_reactor<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Self) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let this = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || change(&this)).await;
        done.unwrap_or_else(|_| Err("the server has stopped".into()))
    }

    /// Refreshes whenever an account or an activation token starts or ends.
    pub(crate) async fn follow_clock(self: Arc<Self>) {
        loop {
            let Some(due) = (*self.next_change.lock()).and_then(jwt::system_time) else {
                self.changed.notified().await;
                continue;
            };
            if let Ok(wait) = due.duration_since(SystemTime::now()) {
                let _ =
                    tokio::time::timeout(wait.min(LONGEST_SLEEP), self.changed.notified()).await;
            } else if self.broker.upgrade().is_none() || self.refreshed().await.is_err() {
                return;
            }
        }
    }

    pub(super) async fn refreshed(self: &Arc<Self>) -> Result<(), String> {
        self.off_reactor(|this| {
            this.refresh();
            Ok(())
        })
        .await
    }
}
