//! The options of operator mode that a reload may change, checked.

use std::collections::BTreeSet;
use std::sync::Arc;

use gnatwire_core::accounts;
use gnatwire_proto::Secret;
use nkeys::KeyPairType;

use super::account::Account;
use super::{Accounts, Trust};
use crate::jwt::{self, Claims, claims};
use crate::validate::LONGEST_TIME;
use crate::{Error, FullResolver, Operator, Resolver, key};

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(super) preload: Accounts,
    /// Empty if any account will do.
    pub(super) pinned: BTreeSet<String>,
    pub(super) sentinel: Option<Secret>,
}

impl Settings {
    pub(crate) fn new(
        options: &Operator,
        trust: &Trust,
        broker: &gnatwire_core::Options,
    ) -> Result<Self, Error> {
        let system = system_account(trust, broker)?;
        let mut declared = broker.accounts.keys().map(String::as_str);
        if declared.any(|name| Some(name) != system && name != accounts::DEFAULT) {
            return Err(Error::new("operator", "in operator mode, only JWTs define accounts"));
        }
        let preload = preload(options, trust)?;
        if let Resolver::Full(full) = &options.resolver {
            check_full(full, system, preload.len())?;
        }
        let mut pinned: BTreeSet<_> = options.pinned_accounts.iter().cloned().collect();
        if !pinned.iter().all(|account| key::is_public(account, KeyPairType::Account)) {
            let problem = "one is not a public account nkey (A…)";
            return Err(Error::new("resolver_pinned_accounts", problem));
        }
        if !pinned.is_empty() {
            pinned.extend(system.map(str::to_owned));
        }
        let sentinel = options.default_sentinel.as_ref().map(sentinel).transpose();
        let sentinel = sentinel.map_err(|problem| Error::new("default_sentinel", problem))?;
        Ok(Self { preload, pinned, sentinel })
    }
}

/// The broker's system account, if it is one that a JWT can define.
fn system_account<'a>(
    trust: &Trust,
    broker: &'a gnatwire_core::Options,
) -> Result<Option<&'a str>, Error> {
    let name = broker.system_account.as_deref().filter(|&name| name != accounts::SYSTEM);
    if name.is_some_and(|name| !key::is_public(name, KeyPairType::Account)) {
        return Err(Error::new("system_account", "not a public account nkey (A…)"));
    }
    match &trust.system_account {
        Some(named) if broker.system_account.is_some() && name != Some(named) => {
            Err(Error::new("system_account", format!("the operator's JWT names {named}")))
        }
        _ => Ok(name),
    }
}

fn preload(options: &Operator, trust: &Trust) -> Result<Accounts, Error> {
    let refuse = |problem| Error::new("resolver_preload", problem);
    let mut accounts = Accounts::new();
    for (key, text) in &options.preload {
        if !key::is_public(key, KeyPairType::Account) {
            return Err(refuse("a key is not a public account nkey (A…)".to_owned()));
        }
        let account = Account::verify(jwt::find(text).unwrap_or(text), trust)
            .map_err(|problem| refuse(format!("the JWT of {key} is refused: {problem}")))?;
        if account.key() != key {
            return Err(refuse(format!("the JWT under {key} is that of {}", account.key())));
        }
        accounts.insert(key.clone(), Arc::new(account));
    }
    Ok(accounts)
}

fn check_full(full: &FullResolver, system: Option<&str>, preloaded: usize) -> Result<(), Error> {
    let out_of_range = |time: &std::time::Duration| time.is_zero() || *time > LONGEST_TIME;
    let faults = [
        (system.is_none(), "the full resolver needs a system account"),
        (full.dir.as_os_str().is_empty(), "the full resolver needs a dir"),
        (full.hard_delete && !full.allow_delete, "hard_delete needs allow_delete"),
        (full.limit.is_some_and(|limit| limit < preloaded.max(1)), "the limit is too low"),
        (
            [full.interval, full.timeout].iter().any(out_of_range),
            "interval and timeout must be above zero, and at most a year",
        ),
    ];
    match faults.into_iter().find(|(found, _)| *found) {
        Some((_, problem)) => Err(Error::new("resolver", problem)),
        None => Ok(()),
    }
}

fn sentinel(text: &Secret) -> Result<Secret, String> {
    let jwt = jwt::find(text.expose()).ok_or("not a JWT")?;
    let user = Claims::<claims::User>::verify(jwt)
        .map_err(|problem| format!("not a user's JWT: {problem}"))?;
    // Whether a scope makes it a bearer is up to its account, which may come later.
    let maybe_scoped =
        !user.body.issuer_account.is_empty() && crate::rights::is_blank(&user.body.rights);
    if !user.body.rights.bearer_token && !maybe_scoped {
        return Err("it must be a bearer token".into());
    }
    Ok(Secret::new(jwt))
}
