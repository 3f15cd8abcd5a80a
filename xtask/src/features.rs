//! `cargo xtask features`: lints each package with no feature, and with each of its features alone.

use anyhow::{Result, ensure};

use crate::workspace::Workspace;

pub(crate) fn run(workspace: &Workspace, only: Option<&str>) -> Result<bool> {
    let all = workspace.packages.iter().filter(|package| !package.features.is_empty());
    let chosen = Vec::from_iter(all.filter(|package| only.is_none_or(|name| name == package.name)));
    ensure!(!chosen.is_empty(), "no package of that name has features");
    for package in chosen {
        for feature in std::iter::once("").chain(package.features.iter().map(String::as_str)) {
            eprintln!("== {} [{feature}]", package.name);
            let alone = ["-p", &package.name, "--no-default-features", "--features", feature];
            let lint = ["--quiet", "--locked", "--", "-D", "warnings"];
            workspace.cargo("clippy", &[&alone[..], &lint].concat())?;
        }
    }
    Ok(true)
}
