//! `cargo xtask bench`: gets both servers ready and hands over to `gnatwire-bench`.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

use crate::install::Tool;
use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace, args: &[OsString]) -> Result<bool> {
    let rival = Tool::Rival.install(workspace)?;
    workspace.build(&["--release", "-p", "gnatwire-cli", "-p", "gnatwire-benches"])?;
    let status = Command::new(workspace.binary("release", "gnatwire-bench"))
        .arg("--gnatwire")
        .arg(workspace.binary("release", "gnatwire"))
        .arg("--rival")
        .arg(rival)
        .args(args)
        .status()
        .context("cannot run gnatwire-bench")?;
    Ok(status.success())
}
