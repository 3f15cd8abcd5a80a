//! One account's verified JWT, and the users that it admits.

use gnatwire_core::access::{Denial, Grant, Login};
use gnatwire_core::accounts::AccountOptions;
use nkeys::KeyPairType;

use super::sharing::{self, Offer, Want};
use super::trust::Trust;
use crate::jwt::claims::{self, Authorization, Rights, SigningKey, User};
use crate::jwt::{Claims, Seconds, Validity};
use crate::rights::{self, Holder, Template, limit, refuse};
use crate::{JetStreamLimits, key};

#[derive(Debug)]
pub(crate) struct Account {
    pub(super) jwt: String,
    pub(super) claims: Claims<claims::Account>,
    /// Its own, within that of its operator.
    pub(super) validity: Validity,
    strict: bool,
    /// Its limits and mappings: all that does not depend on other accounts.
    pub(super) options: AccountOptions,
    pub(super) offers: Vec<Offer>,
    pub(super) wants: Vec<Want>,
    pub(super) jetstream: Option<JetStreamLimits>,
}

impl Account {
    /// Refuses a JWT that no trusted key has signed, or that cannot be followed.
    pub(super) fn verify(jwt: &str, trust: &Trust) -> Result<Self, String> {
        let claims = Claims::<claims::Account>::verify(jwt)?;
        let signer = trust.signer(&claims.issuer).ok_or("its issuer is not a trusted operator")?;
        let body = &claims.body;
        check_limits(body)?;
        check_keys(body)?;
        rights::permissions(&body.default_permissions, None)?;

        let mut options = AccountOptions::default();
        options.max_connections = limit(body.limits.conn);
        options.max_leafnodes = limit(body.limits.leaf);
        options.max_subscriptions = limit(body.limits.subs);
        options.max_payload = limit(body.limits.payload);
        options.mappings = body.mappings.iter().map(sharing::mapping).collect::<Result<_, _>>()?;
        Ok(Self {
            jwt: jwt.to_owned(),
            validity: claims.validity().within(signer.validity),
            strict: signer.strict,
            options,
            offers: body.exports.iter().map(Offer::new).collect::<Result<_, _>>()?,
            wants: body.imports.iter().map(Want::new).collect::<Result<_, _>>()?,
            jetstream: JetStreamLimits::claimed(&body.limits)?,
            claims,
        })
    }

    /// Its public key, which is also its name in the broker.
    pub(super) fn key(&self) -> &str {
        &self.claims.subject
    }

    /// Claims that restrict nothing, and that have no effect here.
    pub(super) fn unsupported(&self) -> impl Iterator<Item = &'static str> {
        let body = &self.claims.body;
        let latency = body.exports.iter().any(|export| export.service_latency.is_some());
        latency.then_some("service_latency").into_iter().chain(body.trace.map(|_| "trace"))
    }

    pub(super) fn callout(&self) -> Option<&Authorization> {
        Some(&self.claims.body.authorization).filter(|callout| !callout.auth_users.is_empty())
    }

    /// `None` if `key` does not sign for this account. Otherwise its template, if it is scoped.
    pub(super) fn signer(&self, key: &str) -> Option<Option<&Rights>> {
        let listed = self.claims.body.signing_keys.iter().find_map(|signer| match signer {
            SigningKey::Plain(plain) => (plain == key).then_some(None),
            SigningKey::Scoped { key: scoped, template, .. } => {
                (scoped == key).then_some(Some(&**template))
            }
        });
        listed.or((key == self.key()).then_some(None))
    }

    /// Whether the account is in force, and still stands by this user.
    pub(super) fn vouch(&self, user: &Claims<User>, now: Seconds) -> Result<Voucher<'_>, Denial> {
        if !self.validity.holds(now) {
            return Err(Denial::AccountExpired);
        }
        let Some(scope) = self.signer(&user.issuer) else {
            return refuse("the user JWT's issuer does not sign for its account");
        };
        if self.strict && user.issuer == self.key() {
            return refuse("the operator requires users to be signed with a signing key");
        }
        if scope.is_some() && !rights::is_blank(&user.body.rights) {
            return refuse("the user of a scoped signing key has permissions or limits of its own");
        }
        if self.claims.body.revocations.cover(&user.subject, user.issued) {
            return Err(Denial::Revoked);
        }
        Ok(Voucher { account: self, scope })
    }
}

/// An account's word for a user.
pub(super) struct Voucher<'a> {
    account: &'a Account,
    scope: Option<&'a Rights>,
}

impl Voucher<'_> {
    /// Whether the JWT is enough, without a signature of the nonce.
    pub(super) fn is_bearer(&self, user: &Claims<User>) -> Result<bool, Denial> {
        let bearer = self.scope.unwrap_or(&user.body.rights).bearer_token;
        if bearer && self.account.claims.body.limits.disallow_bearer {
            return refuse("the account does not allow bearer tokens");
        }
        Ok(bearer)
    }

    /// `absent_limit` stands in for limits that the user's own JWT leaves out.
    pub(super) fn grant(
        &self,
        user: &Claims<User>,
        absent_limit: Option<usize>,
        login: &Login,
        now: Seconds,
    ) -> Result<Grant, Denial> {
        let account = &self.account.claims;
        let holder = Holder {
            claims: user,
            rights: self.scope.unwrap_or(&user.body.rights),
            template: self.scope.map(|_| Template { user, account }),
            defaults: &account.body.default_permissions,
            absent_limit: absent_limit.filter(|_| self.scope.is_none()),
        };
        holder.grant(&account.subject, login, now)
    }
}

fn check_limits(body: &claims::Account) -> Result<(), String> {
    let limits = &body.limits;
    if limits.data > 0 {
        return Err("it sets the limit data, which cannot be enforced".into());
    }
    for (name, count, most) in [
        ("imports", body.imports.len(), limits.imports),
        ("exports", body.exports.len(), limits.exports),
    ] {
        if limit(most).is_some_and(|most| count > most) {
            return Err(format!("it has {count} {name}, and its limit is {most}"));
        }
    }
    let mut tokens = body.exports.iter().flat_map(|export| export.subject.split('.'));
    if !limits.wildcards && tokens.any(|token| token == "*" || token == ">") {
        return Err("it exports a wildcard, which its limits do not allow".into());
    }
    Ok(())
}

fn check_keys(body: &claims::Account) -> Result<(), &'static str> {
    for signer in &body.signing_keys {
        let key = match signer {
            SigningKey::Scoped { kind, .. } if kind != "user_scope" => {
                return Err("a signing key has an unknown kind of scope");
            }
            SigningKey::Plain(key) | SigningKey::Scoped { key, .. } => key,
        };
        if !key::is_public(key, KeyPairType::Account) {
            return Err("a signing key is not a public account nkey");
        }
    }
    let xkey = &body.authorization.xkey;
    if !xkey.is_empty() && !key::is_public(xkey, KeyPairType::Curve) {
        return Err("its callout's xkey is not a public curve key");
    }
    Ok(())
}
