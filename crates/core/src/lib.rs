//! The gnatwire broker.

mod options;

pub use options::{Options, OptionsError};
