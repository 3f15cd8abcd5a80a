//! gnatwire as a library: the workloads of `gnatwire-embedded`, and what it adds to a program's build.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::contender::Contender;
use crate::measure::{Measure, Readings, Unit};

pub(super) const ROUND_TRIP: Measure = Measure::time("round trip");
pub(super) const START: Measure = Measure::time("time to start");
pub(super) const BUILD: Measure = Measure::time("release build from nothing");
pub(super) const SIZE: Measure = Measure { name: "stripped binary", unit: Unit::Bytes };

pub(super) fn run(threads: usize, workloads: &[(Measure, &str)]) -> Result<Readings> {
    let time = |&(measure, name): &(Measure, &str)| {
        let output =
            Command::new(Contender::embedded()?).arg(name).arg(threads.to_string()).output()?;
        ensure!(
            output.status.success(),
            "{name} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok((measure, String::from_utf8(output.stdout)?.trim().parse()?))
    };
    workloads.iter().map(time).collect::<Result<_>>().map(Readings)
}

/// A program that uses tokio, with or without a broker that has no Cargo feature on.
pub(super) fn build(contender: &Contender, has_broker: bool) -> Result<Readings> {
    let (dir, root) = (
        tempfile::tempdir_in(&contender.stores)?,
        Path::new(env!("CARGO_MANIFEST_DIR")).join(".."),
    );
    let (dependency, body) = match has_broker {
        true => (
            format!(
                "gnatwire = {{ path = '{}', default-features = false }}",
                root.join("crates/server").display()
            ),
            r#"let server = gnatwire::Server::builder().listen("127.0.0.1:0").start().await?; server.client().publish("a", "b").await?;"#,
        ),
        false => (String::new(), r#"tokio::net::TcpListener::bind("127.0.0.1:0").await?;"#),
    };
    let manifest = format!(
        "[workspace]\n[package]\nname = 'host'\nedition = '2024'\n[profile.release]\nstrip = true\n[dependencies]\n\
        tokio = {{ version = '1', features = ['macros', 'net', 'rt-multi-thread', 'time'] }}\n{dependency}\n"
    );
    fs::create_dir(dir.path().join("src"))?;
    fs::write(dir.path().join("Cargo.toml"), manifest)?;
    fs::write(
        dir.path().join("src/main.rs"),
        format!(
            "#[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {{ {body} Ok(()) }}"
        ),
    )?;
    fs::copy(root.join("Cargo.lock"), dir.path().join("Cargo.lock"))?;
    let (mut cargo, started) = (Command::new("cargo"), Instant::now());
    let output = cargo
        .args(["build", "--release", "--offline", "--target-dir", "target"])
        .current_dir(&dir)
        .output()?;
    ensure!(
        output.status.success(),
        "the build failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let (time, size) =
        (started.elapsed(), fs::metadata(dir.path().join("target/release/host"))?.len());
    Ok(Readings(vec![(BUILD, time.as_nanos() as f64), (SIZE, size as f64)]))
}
