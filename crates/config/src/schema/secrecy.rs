//! What an error may show of its source line.
//!
//! Values are secret unless known not to be, since a password may sit under a misspelt key, in a
//! variable of any name, or in a URL. The parser asks [`may_show_value`], which knows only the key.
//! Later, reading a value with [`super::field::Field::read`] says that it is harmless where it is.

use super::{field, quantity, table, top_level};
use crate::syntax::Written;

/// After these, even `yes` or `$word` may be the secret itself.
const SECRET_KEYS: &[&str] = &["pass", "token", "key", "seed", "secret"];

pub(crate) fn may_show_value(key: &str, written: Written<'_>) -> bool {
    let lowercase = key.to_lowercase();
    let is_secret_key = SECRET_KEYS.iter().any(|part| lowercase.contains(part));
    let value = match written {
        Written::Variable(name) => return !(is_secret_key && name.contains(char::is_lowercase)),
        Written::Text(value) => value,
    };
    let harmless_key = || match table::find(top_level::KEYS, key) {
        Some(key) => !key.masked,
        // The likeliest error of all is a misspelt limit, and that reads oddly masked.
        None if key.len() > 8 && quantity::integer(value).is_some() => {
            table::nearest(top_level::KEYS, key).is_some_and(|(key, _)| !key.masked)
        }
        None => false,
    };
    (field::switch(value).is_some() && !is_secret_key) || (!looks_secret(value) && harmless_key())
}

/// Whether text under a harmless key may be a secret all the same: a URL with a password, or the
/// entries that a misplaced quote has swallowed.
pub(super) fn looks_secret(text: &str) -> bool {
    is_key_material(text) || ["@", "\n", ": ", "= "].iter().any(|part| text.contains(part))
}

/// A PEM text, a JWT or an nkey seed.
pub(super) fn is_key_material(text: &str) -> bool {
    let is_seed = text.len() >= 56
        && text.starts_with('S')
        && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    is_seed || text.contains("-----BEGIN") || (text.starts_with("eyJ") && text.len() > 64)
}
