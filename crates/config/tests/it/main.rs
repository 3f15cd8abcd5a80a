//! Configurations, read through the public API.
#![allow(clippy::unwrap_used)]

mod errors;
mod files;
#[cfg(feature = "jetstream")]
mod jetstream;
mod keys;
mod limits;
mod variables;

use gnatwire_config::{Config, ConfigError, Loader};

fn loader(environment: &[(&str, &str)]) -> Loader {
    Loader::new().environment(environment.iter().copied())
}

fn read(text: &str) -> Config {
    loader(&[]).parse(text).unwrap()
}

fn refuse(text: &str) -> ConfigError {
    loader(&[]).parse(text).unwrap_err()
}

/// Each mistake on one line.
fn lines(error: &ConfigError) -> Vec<String> {
    error.diagnostics().iter().map(ToString::to_string).collect()
}

#[track_caller]
fn assert_one_error(error: &ConfigError, part: &str) {
    assert!(matches!(&lines(error)[..], [line] if line.contains(part)), "no {part:?} in\n{error}");
}
