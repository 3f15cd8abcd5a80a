//! The steps of `docs/migrating.md`: from nats-server to gnatwire, and back.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::node::{Node, Port, explain};
use crate::install::Tool;
use crate::interop::Case;
use crate::interop::nats_cli::{Nats, expect};
use crate::workspace::Workspace;

const STREAMS: [&str; 3] = ["ORDERS", "KV_settings", "OBJ_files"];

pub(super) fn case(workspace: &Workspace, nats_server: &Path) -> Result<Case> {
    let (cli, nats_server) = (Tool::Nats.install(workspace)?, nats_server.to_owned());
    let run = move |gnatwire: &Path| {
        let jetstream = |domain| format!("jetstream {{ store_dir: store, domain: {domain} }}");
        let hub = format!("{}\nleafnodes {{ listen: 127.0.0.1:-1 }}", jetstream("old"));
        let old = Node::start(&nats_server, "old", &hub)?;
        let remote = format!("{{url: \"nats://{}\"}}", old.address(Port::Leaf)?);
        let leaf = format!("{}\nleafnodes {{ remotes: [{remote}] }}", jetstream("new"));
        let new = Node::start(gnatwire, "new", &leaf)?;
        let outcome =
            migrate(&Nats::new(&cli, old.process.url())?, &Nats::new(&cli, new.process.url())?);
        explain(outcome, [&old, &new])
    };
    Ok(Case { name: "migration: to gnatwire and back".into(), run: Box::new(run) })
}

fn migrate(old: &Nats, new: &Nats) -> Result<()> {
    let contents = "0123456789".repeat(40_000);
    use_for_a_while(old, &contents)?;
    let mut configs = Vec::new();
    for stream in STREAMS {
        let config =
            configs.push_mut(info(old, &format!("stream info {stream}"))?["config"].take());
        let mut mirror = without_subjects(config);
        mirror["mirror"] = json!({"name": stream, "external": {"api": "$JS.old.API"}});
        with_config(new, &format!("stream add {stream}"), &mirror)?;
    }
    old.run("pub --jetstream orders.new order-6")?;

    for (stream, config) in STREAMS.into_iter().zip(&configs) {
        let last = catch_up(old, new, stream)?;
        let mut standby = without_subjects(config);
        let api = json!({"api": "$JS.new.API"});
        standby["sources"] = json!([{"name": stream, "opt_start_seq": last + 1, "external": api}]);
        edit(old, stream, &standby)?;
        edit(new, stream, config)?;
    }
    with_config(new, "consumer add ORDERS", &info(old, "consumer info ORDERS billing")?["config"])?;
    carry_position(old, new)?;

    expect(&new.run("consumer next ORDERS billing --raw --count 2")?, &["order-3\norder-4"])?;
    expect(&new.run("pub --jetstream orders.new order-7")?, &["Sequence: 7"])?;
    expect(&new.run("kv get settings colour")?, &["revision: 2", "green"])?;
    ensure!(new.run("kv get settings gone").is_err(), "a deleted key is back");
    new.run("kv update settings colour blue 2")?;
    new.run("object get files report --output copy --no-progress")?;
    ensure!(fs::read_to_string(new.folder().join("copy"))? == contents, "the object has changed");

    for (stream, config) in STREAMS.into_iter().zip(&configs) {
        catch_up(new, old, stream)?;
        if stream == "ORDERS" {
            carry_position(new, old)?;
        }
        match stream.strip_prefix("KV_") {
            Some(bucket) => new.run(&format!("kv del {bucket} --force"))?,
            None => new.run(&format!("stream rm {stream} --force"))?,
        };
        edit(old, stream, config)?;
    }
    expect(
        &old.run("consumer next ORDERS billing --raw --count 3")?,
        &["order-5\norder-6\norder-7"],
    )?;
    expect(&old.run("kv get settings colour --raw")?, &["blue"])
}

fn use_for_a_while(old: &Nats, contents: &str) -> Result<()> {
    fs::write(old.folder().join("report"), contents)?;
    let commands = [
        "stream add ORDERS --subjects orders.* --defaults",
        "pub --jetstream orders.new order-{{Count}} --count 5",
        "consumer add ORDERS billing --pull --defaults",
        "consumer next ORDERS billing --count 2",
        "kv add settings --history 3",
        "kv put settings colour red",
        "kv put settings colour green",
        "kv put settings gone soon",
        "kv del settings gone --force",
        "object add files",
        "object put files report --no-progress",
    ];
    commands.into_iter().try_for_each(|command| old.run(command).map(drop))
}

fn info(nats: &Nats, command: &str) -> Result<Value> {
    Ok(serde_json::from_str(&nats.run(&format!("{command} --json"))?)?)
}

fn without_subjects(config: &Value) -> Value {
    let mut config = config.clone();
    config.as_object_mut().map(|fields| fields.remove("subjects"));
    config
}

fn with_config(nats: &Nats, command: &str, config: &Value) -> Result<()> {
    fs::write(nats.folder().join("config.json"), config.to_string())?;
    nats.run(&format!("{command} --config config.json")).map(drop)
}

/// `nats stream edit` changes a bucket's stream only after asking on a terminal.
fn edit(nats: &Nats, stream: &str, config: &Value) -> Result<()> {
    if !stream.starts_with("KV_") {
        return with_config(nats, &format!("stream edit {stream} --force"), config);
    }
    let reply = nats.run(&format!("request --raw $JS.API.STREAM.UPDATE.{stream} {config}"))?;
    expect(&reply, &["\"state\""])
}

/// Waits until `to` has the last sequence of `from`, and returns that.
fn catch_up(from: &Nats, to: &Nats, stream: &str) -> Result<u64> {
    let last = info(from, &format!("stream info {stream}"))?["state"]["last_seq"].take();
    to.until(&format!("stream info {stream} --json"), |output| {
        ensure!(serde_json::from_str::<Value>(output)?["state"]["last_seq"] == last, "{output}");
        last.as_u64().context("there is no last sequence")
    })
}

fn carry_position(from: &Nats, to: &Nats) -> Result<()> {
    let floor = info(from, "consumer info ORDERS billing")?["ack_floor"]["stream_seq"].as_u64();
    let next = floor.context("there is no ack floor")? + 1;
    to.run(&format!("consumer reset ORDERS billing --sequence {next} --force")).map(drop)
}
