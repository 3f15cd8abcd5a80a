//! Pinned third-party programs and client libraries, installed under `target/tools`.
//!
//! The programs' versions are here. The libraries' are in the manifests beside the scenarios.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::job;
use crate::workspace::{Workspace, executable};

const NATS_SERVER: &str = "github.com/nats-io/nats-server/v2";
const NATS_CLI: &str = "github.com/nats-io/natscli/nats";
const ORACLE_VERSION: &str = "v2.14.10";
const RIVAL_VERSION: &str = "v2.15.3";
const NATS_CLI_VERSION: &str = "v0.5.0";

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Tool {
    /// The nats-server release whose behaviour gnatwire follows.
    NatsServer,
    /// The nats-server release that benchmarks compare with.
    Rival,
    /// The `nats` command.
    Nats,
    /// The Go scenarios, built with nats.go.
    Go,
    /// The interpreter of a virtual environment that has nats-py.
    Python,
    /// A folder with the Node scenarios, compiled, and their packages.
    Node,
}

impl Tool {
    /// Installs the tool if it is missing or out of date, and returns its path.
    pub(crate) fn install(self, workspace: &Workspace) -> Result<PathBuf> {
        let tools = workspace.target.join("tools");
        match self {
            Self::NatsServer => go_program(&tools, "nats-server", NATS_SERVER, ORACLE_VERSION),
            Self::Rival => go_program(&tools, "nats-server", NATS_SERVER, RIVAL_VERSION),
            Self::Nats => go_program(&tools, "nats", NATS_CLI, NATS_CLI_VERSION),
            Self::Go => go_scenarios(&sources(workspace, "go"), &tools.join("go")),
            Self::Python => python(&sources(workspace, "python"), &tools.join("python")),
            Self::Node => node(&sources(workspace, "node"), &tools.join("node")),
        }
    }
}

/// The folder of the scenarios written in `language`.
pub(crate) fn sources(workspace: &Workspace, language: &str) -> PathBuf {
    workspace.root.join("crates/testkit/interop").join(language)
}

fn go_program(tools: &Path, name: &str, package: &str, version: &str) -> Result<PathBuf> {
    let dir = tools.join(format!("{name}-{version}"));
    let package = format!("{package}@{version}");
    fill(&dir, &package, || {
        job::run(Command::new("go").args(["install", &package]).env("GOBIN", &dir))
    })?;
    Ok(dir.join(executable(name)))
}

fn go_scenarios(sources: &Path, dir: &Path) -> Result<PathBuf> {
    let program = dir.join(executable("scenarios"));
    job::run(Command::new("go").args(["build", "-o"]).arg(&program).current_dir(sources))?;
    Ok(program)
}

fn python(sources: &Path, dir: &Path) -> Result<PathBuf> {
    let requirements = sources.join("requirements.txt");
    let python = dir.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    fill(dir, &read(&requirements)?, || {
        job::run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
        let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"];
        job::run(Command::new(&python).args(install).arg(&requirements))
    })?;
    Ok(python)
}

/// Node looks for packages beside the sources, so these are copied out of the source tree.
fn node(sources: &Path, dir: &Path) -> Result<PathBuf> {
    let npm = |args: &[&str]| job::run(Command::new("npm").args(args).current_dir(dir));
    fill(dir, &read(&sources.join("package-lock.json"))?, || {
        copy_tree(sources, dir)?;
        npm(&["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
    })?;
    remove(&dir.join("src"))?;
    remove(&dir.join("dist"))?;
    copy_tree(sources, dir)?;
    npm(&["run", "--silent", "build"])?;
    Ok(dir.into())
}

/// Has `install` fill an empty `dir`, unless it has already done so for the same `pins`.
fn fill(dir: &Path, pins: &str, install: impl FnOnce() -> Result<()>) -> Result<()> {
    let stamp = dir.join(".installed");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        return Ok(());
    }
    eprintln!("installing {}", dir.display());
    remove(dir)?;
    fs::create_dir_all(dir)?;
    install()?;
    Ok(fs::write(stamp, pins)?)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if !entry.file_type()?.is_dir() {
            fs::copy(entry.path(), copy)?;
        } else if entry.file_name() != "node_modules" {
            copy_tree(&entry.path(), &copy)?;
        }
    }
    Ok(())
}

fn remove(dir: &Path) -> Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir).with_context(|| format!("cannot remove {}", dir.display()))?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
