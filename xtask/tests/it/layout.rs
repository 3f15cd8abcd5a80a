//! Where things live, and what they are called.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use crate::packages::{self, root};

const TOP_LEVEL: [&str; 10] = [
    "Cargo.lock",
    "Cargo.toml",
    "LICENSE",
    "README.md",
    "benches",
    "crates",
    "docs",
    "examples",
    "rust-toolchain.toml",
    "xtask",
];
const UNPUBLISHED: [&str; 5] = ["fuzz", "sim", "examples", "benches", "xtask"];

/// What git tracks, so that a developer's own files do not count. Without git, what is there.
fn top_level() -> BTreeSet<String> {
    match Command::new("git").arg("ls-files").current_dir(root()).output() {
        Ok(output) if output.status.success() && !output.stdout.is_empty() => {
            let files = String::from_utf8(output.stdout).unwrap();
            files.lines().filter_map(|path| path.split('/').next()).map(str::to_owned).collect()
        }
        _ => fs::read_dir(root())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .filter(|name| name != "target")
            .collect(),
    }
}

#[test]
fn the_top_level_holds_the_listed_entries_and_dot_files() {
    let visible: Vec<_> = top_level().into_iter().filter(|name| !name.starts_with('.')).collect();
    assert_eq!(visible, TOP_LEVEL);
}

#[test]
fn a_package_is_named_after_its_folder() {
    for package in packages::all() {
        let folder: Vec<_> = package.folder.iter().map(|part| part.to_str().unwrap()).collect();
        let expected = match folder[..] {
            [] => "gnatwire-cli".to_owned(),
            ["crates", "server"] => "gnatwire".to_owned(),
            ["xtask"] => "xtask".to_owned(),
            ["crates", name] | [name @ ("examples" | "benches")] => format!("gnatwire-{name}"),
            _ => panic!("no package belongs in {}", package.folder.display()),
        };
        assert_eq!(package.name, expected);
    }
}

#[test]
fn only_development_packages_are_unpublished() {
    for package in packages::all() {
        let for_development = UNPUBLISHED.iter().any(|name| package.folder.ends_with(name));
        assert_eq!(package.published, !for_development, "{}", package.name);
    }
}
