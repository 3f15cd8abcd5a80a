//! What the keys mean.
//!
//! Each block of the file has a module with a table of [`table::Key`]s, which fill its draft.
//! `top_level` is the first. Once every key is read, `draft` joins the drafts, makes the checks that
//! span several keys, and has each layer validate its own options.

mod accounts;
mod address;
#[cfg(feature = "auth")]
mod authorization;
mod draft;
mod field;
#[cfg(feature = "jetstream")]
mod jetstream;
#[cfg(feature = "cluster")]
mod links;
mod mappings;
#[cfg(feature = "auth")]
mod nkey;
#[cfg(feature = "auth")]
mod operator;
#[cfg(feature = "auth")]
mod permissions;
mod quantity;
mod secrecy;
mod sharing;
mod table;
mod tls;
mod top_level;
#[cfg(feature = "auth")]
mod users;
mod validation;
mod websocket;

use crate::Config;
use crate::diagnostic::Report;
use crate::syntax::Entry;
use draft::Draft;
pub(crate) use secrecy::may_show_value;

/// Applies a file's entries and then the flags. The result is of use only if no error is reported.
pub(crate) fn read(file: &[Entry], flags: &[Entry], report: &mut Report) -> Config {
    let mut draft = Draft::default();
    let mut places = table::read_block(top_level::KEYS, file, &mut draft, report);
    // One by one, so that several can add to the same block.
    for flag in flags.chunks(1) {
        places.extend(table::read_block(top_level::KEYS, flag, &mut draft, report));
    }
    draft.finish(&places, report)
}
