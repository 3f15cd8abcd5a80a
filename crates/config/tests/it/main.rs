//! Configurations, read through the public API.
#![allow(clippy::unwrap_used)]

mod accounts;
#[cfg(feature = "auth")]
mod auth;
mod errors;
mod files;
#[cfg(feature = "jetstream")]
mod jetstream;
mod keys;
mod limits;
#[cfg(feature = "cluster")]
mod links;
mod listeners;
#[cfg(feature = "auth")]
mod operator;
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

#[track_caller]
fn assert_one_warning(text: &str, part: &str) {
    let lines: Vec<String> = read(text).warnings.iter().map(ToString::to_string).collect();
    assert!(matches!(&lines[..], [line] if line.contains(part)), "no {part:?} in {lines:#?}");
}
