//! `cargo xtask soak`: builds the server and `xtask/examples/soak`, and hands over to that.

use std::ffi::OsString;

use anyhow::{Context, Result};

use crate::chaos;
use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace, args: &[OsString]) -> Result<bool> {
    workspace.build_debug()?;
    let driver = workspace.binary("debug/examples", "soak");
    let mut command = chaos::command(&driver, &workspace.binary("debug", "gnatwire"));
    Ok(command.args(args).status().context("cannot run the soak driver")?.success())
}
