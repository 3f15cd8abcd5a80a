//! Which JetStream a stream belongs to, as subjects and advisories say it.

use sha2::{Digest, Sha256};

use crate::Options;

#[derive(Debug, Clone, Default)]
pub(crate) struct Address {
    pub account: String,
    pub account_hash: String,
    pub domain: Option<String>,
    /// Whether the subjects that consumers make up hold the domain and the hash.
    pub is_spelt_out: bool,
}

impl Address {
    pub(crate) fn new(account: &str, options: &Options) -> Self {
        Self {
            account: account.to_owned(),
            account_hash: short_hash(account, 8),
            domain: options.domain.clone(),
            is_spelt_out: options.long_ack_subjects,
        }
    }

    /// The two tokens that the long form of a subject has before the stream.
    pub(crate) fn tokens(&self) -> String {
        format!("{}.{}", self.domain.as_deref().unwrap_or("_"), self.account_hash)
    }

    /// What a consumer's flow-control subjects start with.
    pub(crate) fn flow_control(&self, stream: &str, consumer: &str) -> String {
        match self.is_spelt_out {
            true => format!("$JS.FC.{}.{stream}.{consumer}", self.tokens()),
            false => format!("$JS.FC.{stream}.{consumer}"),
        }
    }
}

/// Up to 32 letters and digits that stand for `text`. The first eight are nats-server's.
pub(crate) fn short_hash(text: &str, length: usize) -> String {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let digit = |byte: &u8| char::from(DIGITS[usize::from(*byte) % DIGITS.len()]);
    Sha256::digest(text).iter().take(length).map(digit).collect()
}
