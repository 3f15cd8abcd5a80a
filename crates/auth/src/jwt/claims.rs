//! The `nats` part of each type of JWT, as it is on the wire. An absent number is zero, and a
//! negative limit is none.

use std::collections::BTreeMap;

use nkeys::KeyPairType;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Body, Seconds};

macro_rules! bodies {
    ($($body:ident: $kind:expr, $issuer:ident for $subject:ident;)*) => {$(
        impl Body for $body {
            const TYPE: Option<&str> = $kind;
            const ISSUER: KeyPairType = KeyPairType::$issuer;
            const SUBJECT: KeyPairType = KeyPairType::$subject;
        }
    )*};
}

bodies! {
    Operator: Some("operator"), Operator for Operator;
    Deletion: None, Operator for Operator;
    Account: Some("account"), Operator for Account;
    Activation: Some("activation"), Account for Account;
    User: Some("user"), Account for User;
    Verdict: Some("authorization_response"), Account for User;
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Operator {
    pub(crate) signing_keys: Vec<String>,
    pub(crate) system_account: String,
    pub(crate) assert_server_version: String,
    pub(crate) strict_signing_key_usage: bool,
}

/// An operator's order to delete accounts.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Deletion {
    pub(crate) accounts: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Account {
    pub(crate) imports: Vec<Import>,
    pub(crate) exports: Vec<Export>,
    pub(crate) limits: AccountLimits,
    pub(crate) signing_keys: Vec<SigningKey>,
    pub(crate) revocations: Revocations,
    pub(crate) default_permissions: Permissions,
    pub(crate) mappings: BTreeMap<String, Vec<Destination>>,
    pub(crate) authorization: Authorization,
    pub(crate) trace: Option<IgnoredAny>,
    pub(crate) tags: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct AccountLimits {
    pub(crate) subs: i64,
    pub(crate) data: i64,
    pub(crate) payload: i64,
    pub(crate) imports: i64,
    pub(crate) exports: i64,
    pub(crate) wildcards: bool,
    pub(crate) disallow_bearer: bool,
    pub(crate) conn: i64,
    pub(crate) leaf: i64,
    #[serde(flatten)]
    pub(crate) jetstream: Tier,
    pub(crate) tiered_limits: BTreeMap<String, Tier>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Tier {
    pub(crate) mem_storage: i64,
    pub(crate) disk_storage: i64,
    pub(crate) streams: i64,
    pub(crate) consumer: i64,
    pub(crate) max_ack_pending: i64,
    pub(crate) mem_max_stream_bytes: i64,
    pub(crate) disk_max_stream_bytes: i64,
    pub(crate) max_bytes_required: bool,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum SigningKey {
    Plain(String),
    Scoped {
        kind: String,
        key: String,
        #[serde(default)]
        template: Box<Rights>,
    },
}

/// For a public key, or `*` for all, the time up to which its JWTs no longer count.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct Revocations(BTreeMap<String, Seconds>);

impl Revocations {
    pub(crate) fn cover(&self, key: &str, issued: Seconds) -> bool {
        [key, "*"].into_iter().filter_map(|key| self.0.get(key)).any(|&until| issued <= until)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Destination {
    pub(crate) subject: String,
    pub(crate) weight: u8,
    pub(crate) cluster: String,
}

/// An account's auth callout.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Authorization {
    pub(crate) auth_users: Vec<String>,
    pub(crate) allowed_accounts: Vec<String>,
    pub(crate) xkey: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Stream,
    Service,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Export {
    pub(crate) subject: String,
    #[serde(rename = "type")]
    pub(crate) kind: Option<Kind>,
    pub(crate) token_req: bool,
    pub(crate) revocations: Revocations,
    pub(crate) response_type: String,
    /// In nanoseconds.
    pub(crate) response_threshold: u64,
    pub(crate) service_latency: Option<IgnoredAny>,
    pub(crate) account_token_position: usize,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Import {
    pub(crate) subject: String,
    pub(crate) account: String,
    pub(crate) token: String,
    /// The older form: a stream's prefix, or the subject that a service has in its own account.
    pub(crate) to: String,
    pub(crate) local_subject: String,
    #[serde(rename = "type")]
    pub(crate) kind: Option<Kind>,
    pub(crate) share: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Activation {
    pub(crate) subject: String,
    pub(crate) kind: Option<Kind>,
    pub(crate) issuer_account: String,
    /// This and the next three are limits of version 1.
    pub(crate) max: i64,
    pub(crate) payload: i64,
    pub(crate) src: Option<IgnoredAny>,
    pub(crate) times: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct User {
    #[serde(flatten)]
    pub(crate) rights: Rights,
    pub(crate) issuer_account: String,
    pub(crate) tags: Vec<String>,
}

/// What a user may do, from its own JWT or from the template of the key that signed it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Rights {
    #[serde(flatten)]
    pub(crate) permissions: Permissions,
    pub(crate) src: Sources,
    pub(crate) times: Vec<Window>,
    pub(crate) times_location: String,
    /// Absent, this and `payload` are zero for a user, and no limit in a template.
    pub(crate) subs: Option<i64>,
    pub(crate) payload: Option<i64>,
    pub(crate) data: i64,
    /// Version 1's limit on messages.
    pub(crate) max: i64,
    pub(crate) bearer_token: bool,
    pub(crate) proxy_required: bool,
    pub(crate) allowed_connection_types: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum Sources {
    List(Vec<String>),
    CommaSeparated(String),
}

impl Default for Sources {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl Sources {
    pub(crate) fn list(&self) -> Vec<&str> {
        match self {
            Self::List(list) => list.iter().map(|text| text.trim()).collect(),
            Self::CommaSeparated(text) if text.is_empty() => Vec::new(),
            Self::CommaSeparated(text) => text.split(',').map(str::trim).collect(),
        }
    }
}

/// Times of day, as `15:04:05`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Window {
    pub(crate) start: String,
    pub(crate) end: String,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Permissions {
    #[serde(rename = "pub")]
    pub(crate) publish: Rule,
    #[serde(rename = "sub")]
    pub(crate) subscribe: Rule,
    #[serde(rename = "resp")]
    pub(crate) responses: Option<Responses>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Rule {
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Responses {
    pub(crate) max: i64,
    /// In nanoseconds.
    pub(crate) ttl: i64,
}

/// A callout service's answer.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Verdict {
    pub(crate) jwt: String,
    pub(crate) error: String,
}
