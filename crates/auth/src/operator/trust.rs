//! The keys that may sign accounts.

use std::collections::BTreeMap;

use nkeys::KeyPairType;

use crate::jwt::{self, Claims, Validity, claims};
use crate::{Error, Operator, key};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Trust {
    signers: BTreeMap<String, Signer>,
    pub(crate) system_account: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Signer {
    /// Its accounts sign their users with signing keys only.
    pub(crate) strict: bool,
    pub(crate) validity: Validity,
}

impl Trust {
    pub(crate) fn new(options: &Operator) -> Result<Self, Error> {
        let mut trust = Self::default();
        match (options.jwts.is_empty(), options.trusted_keys.is_empty()) {
            (true, true) => return Err(Error::new("operator", "no operator is trusted")),
            (false, false) => return Err(Error::new("trusted_keys", "not together with operator")),
            _ => {}
        }
        for text in &options.jwts {
            trust.add(text).map_err(|problem| Error::new("operator", problem))?;
        }
        for key in &options.trusted_keys {
            if !key::is_public(key, KeyPairType::Operator) {
                return Err(Error::new("trusted_keys", "one is not a public operator nkey (O…)"));
            }
            let validity = Validity { start: 0, end: None };
            trust.signers.insert(key.clone(), Signer { strict: false, validity });
        }
        Ok(trust)
    }

    fn add(&mut self, text: &str) -> Result<(), String> {
        let claims = Claims::<claims::Operator>::verify(jwt::find(text).ok_or("not a JWT")?)
            .map_err(|problem| format!("not an operator's JWT: {problem}"))?;
        let (body, validity) = (&claims.body, claims.validity());
        if !validity.holds(jwt::now()) {
            return Err("the JWT has expired, or is not valid yet".into());
        }
        check_version(&body.assert_server_version)?;
        if !body.signing_keys.iter().all(|key| key::is_public(key, KeyPairType::Operator)) {
            return Err("a signing key is not a public operator nkey".into());
        }
        if !body.system_account.is_empty() {
            if !key::is_public(&body.system_account, KeyPairType::Account) {
                return Err("its system account is not a public account nkey".into());
            }
            let first = self.system_account.get_or_insert_with(|| body.system_account.clone());
            if *first != body.system_account {
                return Err("the operators name different system accounts".into());
            }
        }
        let strict = body.strict_signing_key_usage;
        let keys = body.signing_keys.iter().chain((!strict).then_some(&claims.subject));
        self.signers.extend(keys.map(|key| (key.clone(), Signer { strict, validity })));
        Ok(())
    }

    pub(crate) fn signer(&self, key: &str) -> Option<Signer> {
        self.signers.get(key).copied()
    }
}

fn check_version(wanted: &str) -> Result<(), String> {
    if wanted.is_empty() {
        return Ok(());
    }
    let numbers =
        |text: &str| text.split('.').map(|n| n.parse().ok()).collect::<Option<Vec<u32>>>();
    let ours = gnatwire_core::NATS_VERSION;
    match (numbers(wanted), numbers(ours)) {
        (Some(wanted), Some(ours)) if wanted <= ours => Ok(()),
        _ => Err(format!("assert_server_version is {wanted:?}, and this server stands for {ours}")),
    }
}
