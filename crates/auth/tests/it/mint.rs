//! Makes the JWTs of an operator, its accounts and their users.

use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gnatwire_auth::{Operator, Options};
use gnatwire_core::access::Login;
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::rig::Rig;

pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().try_into().unwrap()
}

pub(crate) fn base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn sign(key: &KeyPair, text: &str) -> String {
    base64(key.sign(text.as_bytes()).unwrap())
}

pub(crate) fn payload(jwt: &str) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1).unwrap()).unwrap())
        .unwrap()
}

fn merge(base: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if base.is_object() => {
            fields.into_iter().for_each(|(key, value)| merge(&mut base[key], value));
        }
        other => *base = other,
    }
}

/// `patch` is laid over the claims.
pub(crate) fn jwt(issuer: &KeyPair, subject: &str, mut nats: Value, patch: Value) -> String {
    nats["version"] = json!(2);
    let mut claims = json!({"iss": issuer.public_key(), "sub": subject, "iat": 1000, "nats": nats});
    merge(&mut claims, patch);
    let header = base64(r#"{"typ":"JWT","alg":"ed25519-nkey"}"#);
    let signed = format!("{header}.{}", base64(claims.to_string()));
    format!("{signed}.{}", sign(issuer, &signed))
}

pub(crate) fn account_jwt(issuer: &KeyPair, account: &KeyPair, patch: Value) -> String {
    let limits = json!({
        "subs": -1, "data": -1, "payload": -1, "imports": -1, "exports": -1, "wildcards": true,
        "conn": -1, "leaf": -1,
    });
    jwt(issuer, &account.public_key(), json!({"type": "account", "limits": limits}), patch)
}

pub(crate) fn user_jwt(issuer: &KeyPair, user: &str, patch: Value) -> String {
    jwt(issuer, user, json!({"type": "user", "subs": -1, "data": -1, "payload": -1}), patch)
}

pub(crate) struct Person {
    pub(crate) key: KeyPair,
    pub(crate) jwt: String,
}

impl Person {
    pub(crate) fn new(issuer: &KeyPair, patch: Value) -> Self {
        let key = KeyPair::new_user();
        Self { jwt: user_jwt(issuer, &key.public_key(), patch), key }
    }

    /// One with no rights of its own, signed by a scoped key of `account`.
    pub(crate) fn scoped(issuer: &KeyPair, account: &KeyPair, patch: Value) -> Self {
        let key = KeyPair::new_user();
        let nats = json!({"type": "user", "issuer_account": account.public_key()});
        Self { jwt: jwt(issuer, &key.public_key(), nats, patch), key }
    }

    pub(crate) fn connect(&self) -> impl FnOnce(&str) -> Value {
        |nonce| json!({"jwt": self.jwt, "sig": sign(&self.key, nonce)})
    }

    pub(crate) fn login(&self) -> Login {
        let mut login = Login::default();
        login.nonce = "nonce".to_owned();
        login.credentials.jwt = gnatwire_auth::Secret::new(&self.jwt);
        login.credentials.signature = gnatwire_auth::Secret::new(sign(&self.key, "nonce"));
        login
    }
}

/// An operator with its system account.
pub(crate) struct Realm {
    pub(crate) operator: KeyPair,
    pub(crate) system: KeyPair,
}

impl Realm {
    pub(crate) fn new() -> Self {
        Self { operator: KeyPair::new_operator(), system: KeyPair::new_account() }
    }

    pub(crate) fn operator_jwt(&self, patch: Value) -> String {
        let nats = json!({"type": "operator", "system_account": self.system.public_key()});
        jwt(&self.operator, &self.operator.public_key(), nats, patch)
    }

    pub(crate) fn account(&self, account: &KeyPair, patch: Value) -> String {
        account_jwt(&self.operator, account, patch)
    }

    /// The memory resolver, with the system account and these.
    pub(crate) fn options(&self, accounts: &[(&KeyPair, Value)]) -> Options {
        let mut operator = Operator::new(self.operator_jwt(json!({})));
        for (account, patch) in accounts.iter().chain([&(&self.system, json!({}))]) {
            operator.preload.insert(account.public_key(), self.account(account, patch.clone()));
        }
        Options::default().operator(operator)
    }

    pub(crate) async fn start(&self, accounts: &[(&KeyPair, Value)]) -> Rig {
        Rig::start(self.options(accounts)).await
    }
}
