//! Scenarios for the `nats` command on a cluster of four.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::nats_cli::{Nats, Scenario, expect};

pub(super) const SERVERS: usize = 4;

pub(super) const SCENARIOS: &[(&str, Scenario)] = &[
    ("cluster-edit-replicas", edit_replicas),
    ("cluster-step-down", step_down),
    ("cluster-peer-remove", peer_remove),
];

fn edit_replicas(nats: &Nats) -> Result<()> {
    orders(nats, 1)?;
    for replicas in [3, 4, 1] {
        nats.run(&format!("stream edit ORDERS --replicas {replicas} --force"))?;
        servers(nats, |servers| servers.len() == replicas)?;
        expect(&nats.run("stream get ORDERS 2")?, &["order-2"])?;
    }
    Ok(())
}

fn step_down(nats: &Nats) -> Result<()> {
    let before = orders(nats, 3)?;
    expect(&nats.run("stream info ORDERS")?, &[&format!("Leader: {}", before[0]), "current"])?;
    expect(&nats.run("stream report")?, &[&format!("{}*", before[0])])?;
    nats.run("consumer add ORDERS ALL --pull --defaults")?;

    nats.run(&format!("stream cluster step-down ORDERS --preferred {}", before[2]))?;
    servers(nats, |servers| servers[0] == before[2])?;
    expect(&nats.run("consumer cluster step-down ORDERS ALL")?, &["New leader elected"])?;
    nats.eventually("consumer next ORDERS ALL --raw", &["order-1"])
}

fn peer_remove(nats: &Nats) -> Result<()> {
    let gone = orders(nats, 3)?.remove(1);
    nats.run(&format!("stream cluster peer-remove ORDERS {gone} --force"))?;
    servers(nats, |servers| servers.len() == 3 && !servers.contains(&gone))?;
    expect(&nats.run("stream get ORDERS 3")?, &["order-3"])
}

fn orders(nats: &Nats, replicas: usize) -> Result<Vec<String>> {
    let add = format!("stream add ORDERS --subjects orders.* --replicas {replicas} --defaults");
    nats.eventually(&add, &["ORDERS"])?;
    nats.run("pub --jetstream orders.eu order-{{Count}} --count 3")?;
    servers(nats, |servers| servers.len() == replicas)
}

/// Waits until all replicas are current, and their servers, the leader first, are as `wanted`.
fn servers(nats: &Nats, wanted: impl Fn(&[String]) -> bool) -> Result<Vec<String>> {
    nats.until("stream info ORDERS --json", |output| {
        let cluster = &serde_json::from_str::<Value>(output)?["cluster"];
        let mut names = vec![cluster["leader"].as_str().context("there is no leader")?.to_owned()];
        for replica in cluster["replicas"].as_array().into_iter().flatten() {
            ensure!(replica["current"] == true, "a replica lags in {cluster}");
            names.extend(replica["name"].as_str().map(str::to_owned));
        }
        ensure!(wanted(&names), "the stream is on {names:?}");
        Ok(names)
    })
}
