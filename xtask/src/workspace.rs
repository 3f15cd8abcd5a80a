//! Where the workspace keeps things, and how to build them.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::job;

#[derive(Debug)]
pub(crate) struct Workspace {
    pub(crate) root: PathBuf,
    pub(crate) target: PathBuf,
    pub(crate) packages: Vec<Package>,
}

#[derive(Debug)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    /// All but `default`.
    pub(crate) features: Vec<String>,
}

impl Package {
    fn read(package: &Value) -> Option<Self> {
        let features = package["features"].as_object()?.keys().filter(|name| *name != "default");
        Some(Self {
            name: package["name"].as_str()?.to_owned(),
            version: package["version"].as_str()?.to_owned(),
            features: features.cloned().collect(),
        })
    }
}

impl Workspace {
    pub(crate) fn locate() -> Result<Self> {
        let metadata = job::stdout(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let path = |key: &str| {
            metadata[key]
                .as_str()
                .map(PathBuf::from)
                .with_context(|| format!("cargo gave no {key}"))
        };
        let packages = metadata["packages"].as_array();
        let packages = packages.and_then(|all| all.iter().map(Package::read).collect());
        let packages = packages.context("cargo gave no packages")?;
        Ok(Self { root: path("workspace_root")?, target: path("target_directory")?, packages })
    }

    /// Runs `cargo build` with `args`.
    pub(crate) fn build(&self, args: &[&str]) -> Result<()> {
        self.cargo("build", args)
    }

    pub(crate) fn cargo(&self, command: &str, args: &[&str]) -> Result<()> {
        job::run(cargo().arg(command).args(args).current_dir(&self.root))
    }

    /// Builds the debug server, and the programs in xtask's `examples`. Naming the whole workspace
    /// gives the dependencies the features that `cargo test --workspace` does, so both share one build.
    pub(crate) fn build_debug(&self) -> Result<()> {
        self.build(&["--workspace", "--bin", "gnatwire", "--examples"])
    }

    /// Where a build leaves the binary `name`. `profile_dir` is `debug` or `release`.
    pub(crate) fn binary(&self, profile_dir: &str, name: &str) -> PathBuf {
        self.target.join(profile_dir).join(executable(name))
    }
}

/// The file name of the program `name` on this platform.
pub(crate) fn executable(name: &str) -> String {
    format!("{name}{}", env::consts::EXE_SUFFIX)
}

pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` sets these for xtask. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}
