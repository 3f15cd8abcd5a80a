//! Imports, exports and mappings: from the accounts' claims to the broker's options.
//!
//! The broker knows a private export by the accounts that may import it, and a JWT by activation
//! tokens, which may cover less than the export. So each import is judged here, and the broker is
//! told only of those that pass.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use gnatwire_core::Filter;
use gnatwire_core::accounts::{AccountOptions, Destination, Export, Import, Mapping, ResponseType};
use nkeys::KeyPairType;

use super::Accounts;
use super::account::Account;
use crate::jwt::claims::{self, Activation, Kind};
use crate::jwt::{Claims, Seconds};
use crate::key;

/// An export. If it is private, nobody is on its list yet.
#[derive(Debug)]
pub(super) struct Offer(Export);

/// An import, and the token that is to justify it.
#[derive(Debug)]
pub(super) struct Want {
    import: Import,
    kind: Kind,
    activation: Option<Claims<Activation>>,
}

fn filter(what: &str, text: &str) -> Result<Filter, String> {
    Filter::new(text).map_err(|_| format!("{what} has the invalid subject {text:?}"))
}

pub(super) fn mapping(
    (source, claimed): (&String, &Vec<claims::Destination>),
) -> Result<Mapping, String> {
    let destinations = claimed.iter().map(|claimed| {
        let weight = if claimed.weight == 0 { 100 } else { claimed.weight };
        let mut destination = Destination::new(claimed.subject.clone(), weight);
        destination.cluster = Some(claimed.cluster.clone()).filter(|name| !name.is_empty());
        destination
    });
    Ok(Mapping::weighted(filter("a mapping", source)?, destinations))
}

impl Offer {
    pub(super) fn new(claimed: &claims::Export) -> Result<Self, String> {
        let subject = filter("an export", &claimed.subject)?;
        let mut export = match claimed.kind.ok_or("an export has no type")? {
            Kind::Stream => Export::stream(subject),
            Kind::Service => Export::service(subject),
        };
        export.accounts = claimed.token_req.then(Vec::new);
        export.account_token_position = NonZeroUsize::new(claimed.account_token_position);
        export.response_type = match claimed.response_type.as_str() {
            "" | "Singleton" => ResponseType::Singleton,
            "Stream" => ResponseType::Stream,
            "Chunked" => ResponseType::Chunked,
            other => return Err(format!("an export has the unknown response type {other:?}")),
        };
        if claimed.response_threshold != 0 {
            export.response_threshold = Duration::from_nanos(claimed.response_threshold);
        }
        Ok(Self(export))
    }
}

impl Want {
    pub(super) fn new(claimed: &claims::Import) -> Result<Self, String> {
        let kind = claimed.kind.ok_or("an import has no type")?;
        if !key::is_public(&claimed.account, KeyPairType::Account) {
            return Err("an import's account is not a public account nkey".into());
        }
        let (account, subject) = (claimed.account.clone(), filter("an import", &claimed.subject)?);
        let mut import = match (kind, claimed.to.as_str()) {
            (Kind::Stream, "") => Import::stream(account, subject),
            (Kind::Service, "") => Import::service(account, subject),
            _ if !claimed.local_subject.is_empty() => {
                return Err("an import has both `to` and `local_subject`".into());
            }
            (Kind::Stream, prefix) => Import::stream(account, subject).prefix(prefix),
            (Kind::Service, exported) => {
                Import::service(account, filter("an import", exported)?).to(&*claimed.subject)
            }
        };
        if !claimed.local_subject.is_empty() {
            import.to = Some(claimed.local_subject.clone());
        }
        import.share = claimed.share;
        let token = Some(claimed.token.as_str()).filter(|token| !token.is_empty());
        let activation = token.map(Claims::verify).transpose();
        let activation = activation.map_err(|problem| format!("an activation token: {problem}"))?;
        Ok(Self { import, kind, activation })
    }

    pub(super) fn next_change(&self, now: Seconds) -> Option<Seconds> {
        self.activation.as_ref()?.validity().next_change(now)
    }

    /// The index of the export that allows it. As in the broker, the narrowest one decides.
    fn judge(
        &self,
        importer: &str,
        exporter: &Account,
        now: Seconds,
    ) -> Result<usize, &'static str> {
        let Import { kind, subject, .. } = &self.import;
        let exports =
            exporter.offers.iter().map(|offer| &offer.0).zip(&exporter.claims.body.exports);
        let (index, (export, claimed)) = exports
            .enumerate()
            .filter(|(_, (export, _))| {
                export.kind == *kind && subject.is_subset_of(&export.subject)
            })
            .reduce(
                |best, next| {
                    if best.1.0.subject.is_subset_of(&next.1.0.subject) { best } else { next }
                },
            )
            .ok_or("it is not exported")?;
        let position = export.account_token_position;
        if position.is_some_and(|at| subject.tokens().nth(at.get() - 1) != Some(importer)) {
            return Err("it is not exported to this account");
        }
        self.check_token(importer, exporter, claimed, now).map(|()| index)
    }

    fn check_token(
        &self,
        importer: &str,
        exporter: &Account,
        export: &claims::Export,
        now: Seconds,
    ) -> Result<(), &'static str> {
        if !export.token_req {
            return Ok(());
        }
        let token = self.activation.as_ref().ok_or("it needs an activation token")?;
        let body = &token.body;
        let account =
            if body.issuer_account.is_empty() { &token.issuer } else { &body.issuer_account };
        let covered =
            Filter::new(&body.subject).is_ok_and(|all| self.import.subject.is_subset_of(&all));
        // A scoped key is for signing users within its scope, and nothing else.
        if account != exporter.key() || !matches!(exporter.signer(&token.issuer), Some(None)) {
            Err("its activation token is not signed by the exporter")
        } else if token.subject != importer || body.kind != Some(self.kind) || !covered {
            Err("its activation token is for something else")
        } else if body.max > 0 || body.payload > 0 || body.src.is_some() || body.times.is_some() {
            Err("its activation token has limits, which cannot be enforced")
        } else if !token.validity().holds(now) {
            Err("its activation token has expired, or is not valid yet")
        } else if export.revocations.cover(importer, token.issued) {
            Err("its activation token is revoked")
        } else {
            Ok(())
        }
    }
}

/// The options of every account as of `now`, and a line for each import that is left out.
pub(super) fn resolve(
    accounts: &Accounts,
    now: Seconds,
) -> (BTreeMap<String, AccountOptions>, Vec<String>) {
    let in_force = |account: &&Account| account.validity.holds(now);
    let mut resolved = BTreeMap::new();
    for (key, account) in accounts {
        let mut options = account.options.clone();
        options.exports = account.offers.iter().map(|offer| offer.0.clone()).collect();
        resolved.insert(key.clone(), options);
    }
    let mut faults = Vec::new();
    for importer in accounts.values().map(|account| &**account).filter(in_force) {
        for want in &importer.wants {
            let (key, Import { account: from, subject, .. }) = (importer.key(), &want.import);
            let exporter = accounts.get(from).map(|account| &**account).filter(in_force);
            let exporter = exporter.ok_or("that account is unknown or has expired");
            match exporter.and_then(|exporter| want.judge(key, exporter, now)) {
                Ok(index) => allow(&mut resolved, key, &want.import, index),
                Err(why) => {
                    faults.push(format!(
                        "Account {key} cannot import {subject:?} from {from}: {why}"
                    ));
                }
            }
        }
    }
    (resolved, faults)
}

fn allow(
    all: &mut BTreeMap<String, AccountOptions>,
    importer: &str,
    import: &Import,
    export: usize,
) {
    let export = all.get_mut(&import.account).and_then(|options| options.exports.get_mut(export));
    if let Some(list) = export.and_then(|export| export.accounts.as_mut())
        && list.last().is_none_or(|last| last != importer)
    {
        list.push(importer.to_owned());
    }
    if let Some(options) = all.get_mut(importer) {
        options.imports.push(import.clone());
    }
}
