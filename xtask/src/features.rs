//! `cargo xtask features`: lints each package with no feature, and with each of its features alone.

use anyhow::Result;

use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace) -> Result<bool> {
    for package in workspace.packages.iter().filter(|package| !package.features.is_empty()) {
        for feature in std::iter::once("").chain(package.features.iter().map(String::as_str)) {
            eprintln!("== {} [{feature}]", package.name);
            let only = ["-p", &package.name, "--no-default-features", "--features", feature];
            let lint = ["--quiet", "--locked", "--", "-D", "warnings"];
            workspace.cargo("clippy", &[&only[..], &lint].concat())?;
        }
    }
    Ok(true)
}
