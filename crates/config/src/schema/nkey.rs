//! Public nkeys. People paste seeds in their place, so errors show none.

use nkeys::{KeyPair, XKey};

use super::field::Field;
use crate::diagnostic::Problem;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Operator,
    Account,
    User,
    Curve,
}

impl Role {
    fn letter_and_name(self) -> (char, &'static str) {
        match self {
            Self::Operator => ('O', "operator"),
            Self::Account => ('A', "account"),
            Self::User => ('U', "user"),
            Self::Curve => ('X', "curve"),
        }
    }

    pub(super) fn owns(self, text: &str) -> bool {
        text.len() == 56
            && text.starts_with(self.letter_and_name().0)
            && match self {
                Self::Curve => XKey::from_public_key(text).is_ok(),
                _ => KeyPair::from_public_key(text).is_ok(),
            }
    }
}

impl Field<'_> {
    pub(super) fn public_key(&self, role: Role) -> Result<String, Problem> {
        let (letter, name) = role.letter_and_name();
        let what = format!("a public {name} nkey: 56 characters that start with {letter}");
        self.read_secret(&what, |text| role.owns(text).then(|| text.to_owned()))
    }
}
