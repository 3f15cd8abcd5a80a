//! The credentials with which this server logs in to another.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gnatwire_proto::Secret;
use nkeys::{KeyPair, KeyPairType};

use crate::jwt;

/// A user's nkey seed, and its JWT if it has one: what a leaf node presents to its hub.
#[derive(Clone)]
pub struct Creds {
    jwt: Option<Secret>,
    public_key: String,
    pair: Arc<KeyPair>,
}

/// The text holds no usable credentials. It quotes none of it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CredsError {
    /// No line starts as a user seed does.
    #[error("there is no user nkey seed (SU…)")]
    NoSeed,
    /// The seed has the wrong length or checksum.
    #[error("the user nkey seed is damaged")]
    BadSeed,
}

impl Creds {
    /// Reads the text of a `.creds` file, or a user seed alone.
    pub fn parse(text: &str) -> Result<Self, CredsError> {
        let seed = text.lines().map(str::trim).find(|line| line.starts_with("SU"));
        let pair = KeyPair::from_seed(seed.ok_or(CredsError::NoSeed)?)
            .ok()
            .filter(|pair| pair.key_pair_type() == KeyPairType::User)
            .ok_or(CredsError::BadSeed)?;
        let jwt = jwt::find(text).map(Secret::new);
        Ok(Self { jwt, public_key: pair.public_key(), pair: Arc::new(pair) })
    }

    /// For the `jwt` field of `CONNECT`.
    pub fn jwt(&self) -> Option<&Secret> {
        self.jwt.as_ref()
    }

    /// For the `nkey` field of `CONNECT`, when there is no JWT.
    pub fn public_key(&self) -> &str {
        &self.public_key
    }

    /// For the `sig` field of `CONNECT`. It is empty for a nonce that starts as JSON or a JWT does,
    /// by which a server could have this key sign something else.
    pub fn sign(&self, nonce: &str) -> Secret {
        if nonce.starts_with('{') || (nonce.starts_with("eyJ") && nonce.len() > 32) {
            return Secret::default();
        }
        Secret::new(URL_SAFE_NO_PAD.encode(self.pair.sign(nonce.as_bytes()).unwrap_or_default()))
    }
}

impl PartialEq for Creds {
    fn eq(&self, other: &Self) -> bool {
        (&self.jwt, &self.public_key) == (&other.jwt, &other.public_key)
    }
}

impl Eq for Creds {}

impl fmt::Debug for Creds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Creds").field("public_key", &self.public_key).finish_non_exhaustive()
    }
}
