//! Buckets and objects cross between a program that embeds the server and each client.
//!
//! `xtask/examples/crossing.rs` is the program, and `cross URL` is each client's part.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::Case;
use super::clients::{self, Program};
use crate::job::Job;
use crate::workspace::Workspace;

pub(super) fn cases(workspace: &Workspace) -> Result<Vec<Case>> {
    workspace.build_debug()?;
    let case = |name: &str, client: Program, flags: &'static [&'static str]| {
        let embedder = workspace.binary("debug/examples", "crossing");
        Case { name: name.into(), run: Box::new(move |_| cross(&embedder, flags, &client)) }
    };
    Ok(vec![
        case("go", clients::go(workspace)?, &[]),
        // nats-py's object metadata has no field for them.
        case("python", clients::python(workspace)?, &["--no-pairs"]),
        case("node", clients::node(workspace)?, &[]),
    ])
}

fn cross(embedder: &Path, flags: &[&str], client: &Program) -> Result<()> {
    let store = tempfile::tempdir()?;
    let mut embedder = Job::start_held(Command::new(embedder).arg(store.path()).args(flags))?;
    let url = embedder.first_line()?;
    ensure!(url.starts_with("nats://127.0.0.1:"), "the embedding program printed {url:?}");
    Job::start(client().args(["cross", &url]))?.finish()?;
    let output = embedder.finish()?;
    // A panic ends only its own task, so the checks may well pass.
    ensure!(!output.contains("panicked at"), "the server panicked:\n{output}");
    Ok(())
}
