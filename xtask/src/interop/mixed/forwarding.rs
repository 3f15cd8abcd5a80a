//! A leaf keeps messages while its hub is down, and both are killed along the way.

use std::net::TcpListener;
use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::{Client, Stop};
use serde_json::json;
use tempfile::TempDir;

use super::node::{Node, explain};
use super::plans::Make;
use super::{POLL_INTERVAL, Programs};
use crate::interop::Case;

const MESSAGES: u64 = 100_000;
const WINDOW: u64 = 1000;
/// nats-server takes up to a minute to find its source again.
const PATIENCE: Duration = Duration::from_secs(90);

pub(super) fn cases(nats_server: &Path) -> Vec<Case> {
    use Make::{Gnatwire, NatsServer};
    let case = |(name, leaf, hub): (&str, Make, Make)| {
        let nats_server = nats_server.to_owned();
        let run = move |under_test: &Path| {
            let programs = Programs { under_test, nats_server: &nats_server };
            forward(programs.of(leaf), programs.of(hub))
        };
        Case { name: format!("forwarding: {name}"), run: Box::new(run) }
    };
    let plans = [
        ("between gnatwires", Gnatwire, Gnatwire),
        ("to a Go hub", Gnatwire, NatsServer),
        ("from a Go leaf", NatsServer, Gnatwire),
    ];
    plans.map(case).into()
}

fn forward(leaf: &Path, hub_program: &Path) -> Result<()> {
    let (store, address) = (TempDir::new()?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let store = store.path().display();
    let config = format!(
        "jetstream {{ store_dir: \"{store}\", domain: hub }}\nleafnodes {{ listen: {address} }}"
    );
    let hub = Node::start(hub_program, "hub", &config)?;
    let remote = format!("leafnodes {{ remotes: [{{url: \"nats://{address}\"}}] }}");
    let mut leaf = Node::start(
        leaf,
        "leaf",
        &format!("jetstream {{ store_dir: store, domain: leaf }}\n{remote}"),
    )?;
    let outbox = json!({"name": "OUTBOX", "subjects": ["alerts"], "retention": "workqueue"});
    api(&leaf, "STREAM.CREATE.OUTBOX", &outbox)?;
    let all = json!({"name": "ALL", "sources": [{"name": "OUTBOX", "external": {"api": "$JS.leaf.API"}}]});
    api(&hub, "STREAM.CREATE.ALL", &all)?;
    drop(hub);

    // The last window is in flight at the kill, and is sent again under the same ids.
    let mut client = publish(&leaf, 0..MESSAGES / 2)?;
    send(&mut client, MESSAGES / 2..MESSAGES / 2 + WINDOW)?;
    leaf.process.restart(Stop::Kill)?;
    publish(&leaf, MESSAGES / 2..MESSAGES)?;

    let mut hub = Node::start(hub_program, "hub", &config)?;
    let mut run = || {
        await_count(&hub, "ALL", |count| count >= MESSAGES / 5)?;
        hub.process.restart(Stop::Kill)?;
        await_count(&hub, "ALL", |count| count >= MESSAGES / 2)?;
        leaf.process.restart(Stop::Kill)?;
        await_count(&leaf, "OUTBOX", |count| count == 0)?;
        check_each_once_and_in_order(&hub)
    };
    explain(run(), [&hub, &leaf])
}

fn api(node: &Node, operation: &str, body: &serde_json::Value) -> Result<serde_json::Value> {
    Client::connect(node.process.addr())?.api(operation, &body.to_string())
}

fn send(client: &mut Client, numbers: Range<u64>) -> Result<()> {
    numbers
        .into_iter()
        .try_for_each(|n| client.send("alerts", &[format!("Nats-Msg-Id: {n}")], &n.to_string()))
}

fn publish(leaf: &Node, numbers: Range<u64>) -> Result<Client> {
    let mut client = Client::connect(leaf.process.addr())?;
    for first in numbers.step_by(WINDOW as usize) {
        send(&mut client, first..first + WINDOW)?;
        for _ in 0..WINDOW {
            let ack = client.receive()?;
            ensure!(
                ack.json().is_some_and(|ack| ack["seq"].as_u64() > Some(0)),
                "{ack:?} is no PubAck"
            );
        }
    }
    Ok(client)
}

fn await_count(node: &Node, stream: &str, is_enough: impl Fn(u64) -> bool) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let info = api(node, &format!("STREAM.INFO.{stream}"), &json!({}))?;
        if is_enough(info["state"]["messages"].as_u64().context("no count")?) {
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "it has got no further than {info}");
        thread::sleep(20 * POLL_INTERVAL);
    }
}

fn check_each_once_and_in_order(hub: &Node) -> Result<()> {
    let request = json!({"stream_name": "ALL", "config": {"durable_name": "reader"}});
    let pending = api(hub, "CONSUMER.CREATE.ALL.reader", &request)?["num_pending"].take();
    ensure!(pending == MESSAGES, "the hub has {pending} messages");
    let mut client = Client::connect(hub.process.addr())?;
    for number in 0..MESSAGES {
        if number % WINDOW == 0 {
            client.send("$JS.API.CONSUMER.MSG.NEXT.ALL.reader", &[], &WINDOW.to_string())?;
        }
        let message = client.receive()?;
        ensure!(
            message.payload == number.to_string().as_bytes(),
            "message {number} is {message:?}"
        );
    }
    Ok(())
}
