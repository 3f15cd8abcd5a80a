//! What the keys mean.
//!
//! Each block of the file has a table of [`table::Key`]s; `top_level` is the first. To serve a
//! block that is refused today, give it a module with a table of its own, and change its row in
//! `top_level` to a function that passes that table to [`table::read_block`].

mod address;
mod draft;
mod field;
#[cfg(feature = "jetstream")]
mod jetstream;
mod quantity;
mod table;
mod top_level;

use crate::Config;
use crate::diagnostic::Report;
use crate::syntax::Entry;
use draft::Draft;
use table::Rule;

/// Applies a file's entries and then the flags. The result is of use only if no error is reported.
pub(crate) fn read(file: &[Entry], flags: &[Entry], report: &mut Report) -> Config {
    let mut draft = Draft::default();
    let mut places = table::read_block(top_level::KEYS, file, &mut draft, report);
    places.extend(table::read_block(top_level::KEYS, flags, &mut draft, report));
    draft.finish(&places, report)
}

/// Whether an error's source line may show this value of this key.
///
/// Values are secret unless known not to be, since a password may sit under a misspelt key, in a
/// variable of any name, or in a URL.
pub(crate) fn may_show_value(key: &str, value: &str) -> bool {
    let served = |key: &table::Key<Draft>| matches!(key.rule, Rule::Served(_));
    let harmless_key = || match table::find(top_level::KEYS, key) {
        Some(key) => served(key),
        // The likeliest error of all is a misspelt limit, and that reads oddly masked.
        None if key.len() > 8 && quantity::integer(value).is_some() => {
            table::nearest(top_level::KEYS, key).is_some_and(|(key, _)| served(key))
        }
        None => false,
    };
    #[cfg(feature = "jetstream")]
    if table::serves(jetstream::KEYS, key) || table::serves(jetstream::LIMITS, key) {
        return !value.contains('@');
    }
    field::switch(value).is_some() || (!value.contains('@') && harmless_key())
}
