//! Nkeys: their kinds, their signatures, and the server's own.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use gnatwire_core::access::Login;
use nkeys::{KeyPair, KeyPairType, XKey};

/// The keys with which a server signs and encrypts its auth callouts. They last for one run.
///
/// ```
/// use gnatwire_auth::ServerKey;
/// use gnatwire_core::Broker;
///
/// let key = ServerKey::generate();
/// let broker = Broker::with_id(Default::default(), key.id().to_owned())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ServerKey(Arc<Keys>);

struct Keys {
    id: String,
    signing: KeyPair,
    curve: XKey,
}

impl ServerKey {
    /// Makes new keys.
    pub fn generate() -> Self {
        let signing = KeyPair::new_server();
        Self(Arc::new(Keys { id: signing.public_key(), signing, curve: XKey::new() }))
    }

    /// The public server nkey (`N…`), which is meant to be the broker's id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub(crate) fn signing(&self) -> &KeyPair {
        &self.0.signing
    }

    pub(crate) fn curve(&self) -> &XKey {
        &self.0.curve
    }
}

impl fmt::Debug for ServerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ServerKey").field(&self.0.id).finish()
    }
}

/// Whether `text` is a public key of this kind, with a good checksum.
pub(crate) fn is_public(text: &str, kind: KeyPairType) -> bool {
    nkeys::from_public_key(text).is_ok_and(|(prefix, _)| KeyPairType::from(prefix) == kind)
}

pub(crate) fn verify(public_key: &str, signed: &[u8], signature: &[u8]) -> bool {
    KeyPair::from_public_key(public_key).is_ok_and(|key| key.verify(signed, signature).is_ok())
}

/// Whether the client has signed this connection's nonce with the seed of `public_key`.
pub(crate) fn signed_nonce(login: &Login, public_key: &str) -> bool {
    // Clients differ in the alphabet that they use.
    let text = login.credentials.signature.expose();
    let signature =
        URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).or_else(|_| STANDARD.decode(text));
    // A signature of nothing could be replayed.
    !login.nonce.is_empty()
        && signature.is_ok_and(|signature| verify(public_key, login.nonce.as_bytes(), &signature))
}

/// Text that nobody can guess, and that is one token of a subject.
pub(crate) fn random_token() -> String {
    KeyPair::new_user().public_key().split_off(30)
}
