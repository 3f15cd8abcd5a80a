//! A short run of `cargo xtask chaos`.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Case;
use crate::chaos;
use crate::workspace::Workspace;

pub(super) fn cases(workspace: &Workspace) -> Result<Vec<Case>> {
    let driver = chaos::build(workspace)?;
    let case = |servers: &'static str| {
        let driver = driver.clone();
        let run = Box::new(move |program: &Path| run(&driver, program, servers));
        Case { name: format!("{servers} servers for 15 seconds"), run }
    };
    Ok(vec![case("3"), case("5")])
}

/// Not as a `Job`: every wait of the driver's has a limit, and killing it would orphan its servers.
fn run(driver: &Path, program: &Path, servers: &str) -> Result<()> {
    let args = ["--servers", servers, "--seconds", "15", "--fault-millis", "2000"];
    let output = chaos::command(driver, program).args(args).output();
    let output = output.context("cannot run the chaos driver")?;
    let printed = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&printed));
    Ok(())
}
