//! Where the configuration comes from: the file, if any, under the flags.

use std::path::PathBuf;

use anyhow::anyhow;
use gnatwire_config::{Config, ConfigError, Loader};

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub(crate) file: Option<PathBuf>,
    pub(crate) loader: Loader,
}

impl Settings {
    /// Reads the file as it is now.
    pub(crate) fn load(&self) -> Result<Config, ConfigError> {
        match &self.file {
            Some(file) => self.loader.load(file),
            None => self.loader.parse(""),
        }
    }

    /// The same, with an error that is laid out for a terminal.
    pub(crate) fn load_or_explain(&self) -> anyhow::Result<Config> {
        self.load().map_err(|error| match error.diagnostics() {
            [only] if only.location().is_none() => anyhow!("{only}"),
            _ => anyhow!("the configuration is not valid\n\n{error}"),
        })
    }
}
