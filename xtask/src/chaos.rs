//! `cargo xtask chaos`: builds the server and `xtask/examples/chaos`, and hands over to that.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace, args: &[OsString]) -> Result<bool> {
    let mut command = command(&build(workspace)?, &workspace.binary("debug", "gnatwire"));
    Ok(command.args(args).status().context("cannot run the chaos driver")?.success())
}

/// Returns the driver.
pub(crate) fn build(workspace: &Workspace) -> Result<PathBuf> {
    workspace.build_debug()?;
    Ok(workspace.binary("debug/examples", "chaos"))
}

pub(crate) fn command(driver: &Path, server: &Path) -> Command {
    let mut command = Command::new(driver);
    command.arg("--program").arg(server);
    command
}
