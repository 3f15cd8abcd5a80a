//! `cargo xtask bench`: gets both servers ready and hands over to `gnatwire-bench`. A whole run
//! rewrites the figures in `docs/performance.md`.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

use crate::install::Tool;
use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace, args: &[OsString]) -> Result<bool> {
    let (rival, nats) = (Tool::Rival.install(workspace)?, Tool::Nats.install(workspace)?);
    workspace.build(&["--release", "-p", "gnatwire-cli", "-p", "gnatwire-benches"])?;
    let mut command = Command::new(workspace.binary("release", "gnatwire-bench"));
    if args.is_empty() {
        command.arg("--page").arg(workspace.root.join("docs/performance.md"));
    }
    let status = command
        .arg("--nats")
        .arg(nats)
        .arg("--gnatwire")
        .arg(workspace.binary("release", "gnatwire"))
        .arg("--rival")
        .arg(rival)
        .args(args)
        .status()
        .context("cannot run gnatwire-bench")?;
    Ok(status.success())
}
