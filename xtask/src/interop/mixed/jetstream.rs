//! JetStream across a leaf link, and where it is not served.

use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Result, ensure};
use gnatwire_testkit::Client;

use super::eventually;
use super::node::{Node, Port, explain};
use crate::interop::{Case, clients};
use crate::job::{self, Job};
use crate::workspace::Workspace;

const HUB: &str = "leafnodes { listen: 127.0.0.1:-1 }";
/// Without this, nats-server keeps the API and the buckets' subjects from its hub.
const USE_THE_HUBS: &str = "default_js_domain { \"$G\": \"\" }";

/// The Go client's JetStream scenarios, on a nats-server leaf of a hub that has the streams.
pub(super) fn through_a_go_leaf(workspace: &Workspace, nats_server: &Path) -> Result<Vec<Case>> {
    let client = clients::go(workspace)?;
    let list = job::stdout(client().arg("list"))?;
    let scenarios = list.lines().filter_map(|line| line.split_once('\t'));
    let case = |(scenario, config): (&str, &str)| {
        let name = format!("jetstream: {scenario} through a Go leaf");
        let (client, nats_server) = (Rc::clone(&client), nats_server.to_owned());
        let (scenario, config) = (scenario.to_owned(), format!("{config}\n{HUB}"));
        let run = move |program: &Path| {
            // As a hub, nats-server needs that setting too.
            let extra = if program == nats_server { USE_THE_HUBS } else { "" };
            let hub = Node::start(program, "hub", &format!("{config}\n{extra}"))?;
            let remote = format!("{{url: \"nats://{}\"}}", hub.address(Port::Leaf)?);
            let config = format!("{USE_THE_HUBS}\nleafnodes {{ remotes: [{remote}] }}");
            let leaf = Node::start(&nats_server, "leaf", &config)?;
            let outcome = eventually(|| Client::connect(leaf.process.addr())?.api("INFO", ""))
                .and_then(|_| Job::start(client().args(["run", &scenario, &leaf.process.url()])))
                .and_then(Job::finish);
            explain(outcome.map(drop), [&hub, &leaf])
        };
        Case { name, run: Box::new(run) }
    };
    // That one deletes its consumer, which through a leaf of either server can take the client ten
    // seconds to notice. `jetstream-push` and the buckets read in order too.
    let wanted = |(name, config): &(&str, &str)| {
        config.starts_with("jetstream") && *name != "jetstream-ordered"
    };
    Ok(scenarios.filter(wanted).map(case).collect())
}

/// The cases that say nothing of nats-server alone.
pub(super) fn of_gnatwire(workspace: &Workspace, nats_server: &Path) -> Result<Vec<Case>> {
    workspace.build_debug()?;
    let embedded = |name: &str, domain: Option<&'static str>| {
        let (embedder, hub) =
            (workspace.binary("debug/examples", "embedded_leaf"), nats_server.to_owned());
        Case { name: name.into(), run: Box::new(move |_| embedded_leaf(&embedder, &hub, domain)) }
    };
    let joining = |name: &str, jetstream: &'static str| {
        let go = nats_server.to_owned();
        Case {
            name: name.into(),
            run: Box::new(move |program| joining_warns(program, &go, jetstream)),
        }
    };
    Ok(vec![
        embedded("jetstream: an embedded leaf uses a Go hub's", None),
        embedded("jetstream: an embedded leaf uses a Go hub's domain", Some("hub")),
        joining("jetstream: joining a Go cluster that has it gives a warning", ""),
        joining(
            "jetstream: a cluster's cannot be shared with Go",
            "jetstream { store_dir: store }",
        ),
    ])
}

/// `xtask/examples/embedded_leaf.rs` has the checks.
fn embedded_leaf(embedder: &Path, nats_server: &Path, domain: Option<&str>) -> Result<()> {
    let setting = domain.map(|name| format!(", domain: {name}")).unwrap_or_default();
    let config = format!("jetstream {{ store_dir: store{setting} }}\n{HUB}");
    let hub = Node::start(nats_server, "hub", &config)?;
    let url = format!("nats://{}", hub.address(Port::Leaf)?);
    let outcome = Job::start(Command::new(embedder).arg(url).args(domain))?.finish();
    let outcome = outcome.and_then(|output| {
        ensure!(!output.contains("panicked at"), "the leaf panicked:\n{output}");
        // A stream, and one for each bucket.
        let streams = &Client::connect(hub.process.addr())?.api("INFO", "")?["streams"];
        ensure!(*streams == 3, "the hub has {streams} streams");
        Ok(())
    });
    explain(outcome, [&hub])
}

fn joining_warns(gnatwire: &Path, nats_server: &Path, jetstream: &str) -> Result<()> {
    let cluster =
        |routes| format!("cluster {{ name: a, listen: 127.0.0.1:-1, routes: [{routes}] }}");
    // With JetStream, nats-server will not start without a route to dial.
    let ours = Node::start(gnatwire, "ours", &format!("{jetstream}\n{}", cluster(String::new())))?;
    let cluster = cluster(format!("\"nats://{}\"", ours.address(Port::Route)?));
    let config = format!("jetstream {{ store_dir: store }}\n{cluster}");
    let theirs = Node::start(nats_server, "theirs", &config)?;
    let outcome = ours.logged("is nats-server with JetStream enabled").and_then(|advice| {
        ensure!(advice.contains("cannot be shared") && advice.contains("leaf"), "it says {advice}");
        ensure!(advice.contains("turn it off"), "it says {advice}");
        ours.await_count("/routez", "/routes", 4)
    });
    explain(outcome, [&ours, &theirs])
}
