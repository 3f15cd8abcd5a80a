//! `cargo xtask fuzz`: builds the one libFuzzer binary, and runs it on each target in turn.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::job;
use crate::workspace::Workspace;

/// What cargo-fuzz would pass, less the sanitizer, which needs a nightly compiler.
const RUSTFLAGS: &str = r#"build.rustflags = [
    "--cfg=fuzzing",
    "-Cpasses=sancov-module",
    "-Cllvm-args=-sanitizer-coverage-level=3",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-pc-table",
    "-Cllvm-args=-sanitizer-coverage-trace-compares",
]"#;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// client, link, headers, config, api, jwt, log or archive. All by default.
    targets: Vec<String>,
    /// How long each runs. With 0, it only takes its seeds and its corpus.
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> Result<bool> {
    let fuzzer = build(workspace)?;
    let known = job::stdout(Command::new(&fuzzer).env_clear())?;
    let known: Vec<_> = known.lines().map(str::to_owned).collect();
    for target in &options.targets {
        ensure!(known.contains(target), "no target {target}; there are: {}", known.join(", "));
    }
    let mut failed = Vec::new();
    for target in if options.targets.is_empty() { &known } else { &options.targets } {
        let dir = workspace.target.join("fuzzing").join(target);
        if !fuzz(&fuzzer, target, &dir, options.seconds)? {
            failed.push((target, dir));
        }
    }
    for (target, dir) in &failed {
        let (fuzzer, findings) = (fuzzer.display(), dir.join("findings").join("*"));
        eprintln!("{target} has failed: FUZZ_TARGET={target} {fuzzer} {}", findings.display());
    }
    Ok(failed.is_empty())
}

fn build(workspace: &Workspace) -> Result<PathBuf> {
    let host = job::stdout(Command::new("rustc").arg("--print=host-tuple"))?;
    // Naming the platform keeps the flags from build scripts and macros, which have no libFuzzer.
    let (platform, package) = (format!("--target={}", host.trim()), "gnatwire-fuzz");
    workspace.build(&["--profile=fuzz", &platform, "--config", RUSTFLAGS, "-p", package])?;
    Ok(workspace.binary(&format!("{}/fuzz", host.trim()), package))
}

/// Says whether nothing was found.
fn fuzz(fuzzer: &Path, target: &str, dir: &Path, seconds: u32) -> Result<bool> {
    eprintln!("== {target}");
    for folder in ["corpus", "findings"] {
        fs::create_dir_all(dir.join(folder))?;
    }
    let status = Command::new(fuzzer)
        .current_dir(dir)
        .env_clear()
        .envs([("FUZZ_TARGET", target), ("FUZZ_DIR", "."), ("RUST_BACKTRACE", "1")])
        .args(["-dict=dictionary", "-artifact_prefix=findings/", "-timeout=10"])
        .arg("-print_final_stats=1")
        .arg(if seconds == 0 { "-runs=0".to_owned() } else { format!("-max_total_time={seconds}") })
        .args(["corpus", "seeds"])
        .status();
    Ok(status.context("cannot run gnatwire-fuzz")?.success())
}
