//! Passwords and tokens, plain or hashed.

mod queue;
mod verifier;

use bcrypt::HashParts;
use gnatwire_proto::Secret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub(crate) use self::verifier::Attempt;
pub use self::verifier::Verifier;

/// A password or token that a server expects: its text, or a bcrypt hash (`$2a$11$…`) as
/// `nats server passwd` prints it. `Debug` does not show it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Password(Secret);

impl Password {
    /// Wraps the text or the hash.
    pub fn new(text: impl Into<String>) -> Self {
        Self(Secret::new(text))
    }

    /// Whether it starts as a bcrypt hash does. Then its own text never passes for the password.
    pub fn is_hashed(&self) -> bool {
        matches!(
            self.0.expose().as_bytes(),
            [b'$', b'2', b'a' | b'b' | b'x' | b'y', b'$', b'0'..=b'9', b'0'..=b'9', b'$', ..]
        )
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.expose().is_empty()
    }

    /// The cost of a whole bcrypt hash.
    pub(crate) fn cost(&self) -> Option<u32> {
        let cost = self.0.expose().parse::<HashParts>().ok()?.get_cost();
        (4..=31).contains(&cost).then_some(cost)
    }

    /// Whether it is a hash that nothing can match.
    pub(crate) fn is_damaged(&self) -> bool {
        self.is_hashed() && self.cost().is_none()
    }

    /// Compares digests, so that the time tells nothing of the length either.
    fn is_plainly(&self, presented: &Secret) -> bool {
        let same = Sha256::digest(self.0.expose()).ct_eq(&Sha256::digest(presented.expose()));
        bool::from(same) && !self.is_hashed()
    }
}

impl From<&str> for Password {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Password {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Secret> for Password {
    fn from(text: Secret) -> Self {
        Self(text)
    }
}
