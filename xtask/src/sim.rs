//! `cargo xtask sim`: builds the simulator with its own profile, and hands over to it.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace, args: &[OsString]) -> Result<bool> {
    workspace.build(&["--profile", "sim", "-p", "gnatwire-sim"])?;
    let status = Command::new(workspace.binary("sim", "gnatwire-sim")).args(args).status();
    Ok(status.context("cannot run gnatwire-sim")?.success())
}
