//! Scenarios for `nats kv` and `nats object`.

use std::fs;

use anyhow::{Result, ensure};

use super::nats_cli::{Nats, Scenario, expect};

pub(super) const SCENARIOS: &[(&str, Scenario)] =
    &[("kv-revisions", revisions), ("kv-expiry", expiry), ("objects", objects)];

fn revisions(nats: &Nats) -> Result<()> {
    nats.run("kv add B --history 2")?;
    nats.run("kv create B a one")?;
    ensure!(nats.run("kv create B a again").is_err(), "a key was created twice");
    nats.run("kv update B a two 1")?;
    ensure!(nats.run("kv update B a stale 1").is_err(), "an update passed over a revision");
    expect(&nats.run("kv get B a --raw")?, &["two"])?;
    nats.run("kv revert B a 1 --force")?;
    expect(&nats.run("kv get B a --raw")?, &["one"])?;
    nats.run("kv put B other value")?;
    nats.run("kv del B a --force")?;
    expect(&nats.run("kv history B a")?, &["PUT", "DELETE"])?;
    expect(&nats.run("kv ls B")?, &["other"])?;
    nats.run("kv purge B a --force")?;
    expect(&nats.run("kv info B")?, &["History Kept: 2", "Values Stored: 2"])?;
    nats.run("kv del B --force")?;
    expect(&nats.run("kv ls")?, &["No Key-Value buckets"])
}

fn expiry(nats: &Nats) -> Result<()> {
    nats.run("kv add B --marker-ttl 1m")?;
    nats.run("kv create B lease held --ttl 1s")?;
    nats.eventually("kv history B lease", &["PURGE"])?;
    nats.run("kv create B lease again").map(drop)
}

fn objects(nats: &Nats) -> Result<()> {
    let content: Vec<u8> = (0..750_000_u32).flat_map(u32::to_le_bytes).collect();
    fs::write(nats.folder().join("report"), &content)?;
    nats.run("object add B")?;
    nats.run("object put B report --no-progress")?;
    nats.run("object get B report --output copy --no-progress")?;
    ensure!(fs::read(nats.folder().join("copy"))? == content, "the copy differs");
    expect(&nats.run("object ls B")?, &["report"])?;
    expect(&nats.run("object info B report")?, &["Chunks: 23", "SHA-256"])?;
    nats.run("object del B report --force")?;
    ensure!(nats.run("object get B report --output gone").is_err(), "a deleted object was read");
    nats.run("object seal B --force")?;
    expect(&nats.run("object info B")?, &["Sealed: true"])
}
