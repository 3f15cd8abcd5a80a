//! What identifies an object's content: its id and its digest.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::{BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD};
use sha2::{Digest as _, Sha256};

use crate::Error;

const MAX_ID_BYTES: usize = 128;
const ALGORITHM: &str = "SHA-256=";

/// Names the content that one put stored. It survives a rename; the next put gets another.
///
/// It is the last token of the chunks' subject, so it has only `A-Z a-z 0-9 - _`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(String);

impl Id {
    /// 22 digits of base 62, as other clients have them. Unique, but no secret.
    pub(crate) fn generate() -> Self {
        const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        // Each `RandomState` has its own 128-bit key, which starts from the operating system.
        let (keyed, now) = (RandomState::new(), SystemTime::now());
        let digit = |place: u8| char::from(DIGITS[(keyed.hash_one((now, place)) % 62) as usize]);
        Self((0..22).map(digit).collect())
    }

    /// An id for a record that has none, which is the same each time that `record` is read.
    pub(crate) fn derive(record: &str) -> Self {
        Self(BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(record)[..16]))
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if is_plain_token(text, MAX_ID_BYTES) {
            Ok(Self(text.to_owned()))
        } else {
            Err(Error::Invalid("an id needs 1 to 128 of A-Z a-z 0-9 - _"))
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether `text` stands for itself alone in a subject, a filter and a stream's name.
pub(crate) fn is_plain_token(text: &str, max_bytes: usize) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    (1..=max_bytes).contains(&text.len()) && text.bytes().all(plain)
}

/// The SHA-256 of an object's content. It is shown as it is stored: `SHA-256=` and base64url.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub(crate) fn of(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }

    /// Clients have differed in the alphabet and the padding, so any will do.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (algorithm, encoded) = text.split_at_checked(ALGORITHM.len())?;
        let encoded = encoded.trim_end_matches('=').replace('+', "-").replace('/', "_");
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?.try_into().ok()?;
        algorithm.eq_ignore_ascii_case(ALGORITHM).then_some(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ALGORITHM}{}", BASE64_URL_SAFE.encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
