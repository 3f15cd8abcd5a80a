//! An operator's tools on a cluster of three: the `nats` command, `promtool` and the console.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gnatwire_testkit::{Client, ProcessCluster, http_get};
use serde_json::Value;

use super::Case;
use super::nats_cli::{Nats, expect};
use crate::install::Tool;
use crate::job::Job;
use crate::workspace::Workspace;

const ACCOUNTS: &str = "no_auth_user: app, system_account: SYS, accounts {
    SHOP { jetstream: enabled, users: [{user: app, password: app}] }
    SYS { users: [{user: admin, password: admin}] }
}";

/// The stream `ORDERS` has five messages on three replicas. Its consumer `BILLING` has had two.
struct Site {
    cluster: ProcessCluster,
    user: Nats,
    admin: Nats,
    /// The only connection that stays, to `n0`. It has published those.
    client: Client,
    node: PathBuf,
}

type Scenario = fn(&mut Site) -> Result<()>;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("servers", servers),
    ("reports", reports),
    ("events", events),
    ("backup", backup),
    ("metrics", metrics),
    ("console", console),
];

pub(super) fn cases(workspace: &Workspace) -> Result<Vec<Case>> {
    let tools = (Tool::Nats.install(workspace)?, Tool::Node.install(workspace)?);
    let case = |&(name, scenario): &(&str, Scenario)| {
        let (nats, node) = tools.clone();
        let run = move |server: &Path| {
            let mut site = Site::start(server, &nats, node.clone())?;
            let outcome = site.fill().and_then(|()| scenario(&mut site));
            site.cluster.explain(outcome)
        };
        Case { name: name.into(), run: Box::new(run) }
    };
    Ok(SCENARIOS.iter().map(case).collect())
}

impl Site {
    fn start(server: &Path, nats: &Path, node: PathBuf) -> Result<Self> {
        let mut cluster = ProcessCluster::new(server, 3, &std::env::temp_dir())?;
        cluster.configure(ACCOUNTS);
        let started = cluster.start_all();
        cluster.explain(started)?;
        let admin = Nats::new(nats, format!("nats://admin:admin@{}", cluster.addr(1)))?;
        Ok(Self {
            user: Nats::new(nats, cluster.url(2))?,
            admin,
            client: Client::connect(cluster.addr(0))?,
            cluster,
            node,
        })
    }

    fn fill(&mut self) -> Result<()> {
        self.user.eventually(
            "stream add ORDERS --subjects orders.* --replicas 3 --defaults",
            &["ORDERS"],
        )?;
        self.user.run("consumer add ORDERS BILLING --pull --defaults")?;
        for number in 1..=5 {
            self.client.request("orders.eu", &[], &format!("order-{number}"))?;
        }
        self.user.run("consumer next ORDERS BILLING --count 2")?;
        self.user.eventually("consumer info ORDERS BILLING", &["Outstanding Acks: 0"])
    }
}

/// Checks that some row of a table has these cells, in this order.
fn expect_row(output: &str, wanted: &[&str]) -> Result<()> {
    let has = |line: &str| {
        let mut cells = line.split(['│', '|', ' ']).map(|cell| cell.trim_end_matches('*'));
        wanted.iter().all(|wanted| cells.any(|cell| cell == *wanted))
    };
    ensure!(output.lines().any(has), "expected a row with {wanted:?} in:\n{output}");
    Ok(())
}

fn servers(Site { admin, .. }: &mut Site) -> Result<()> {
    admin.until("server list 3", |list| {
        expect_row(list, &["n0", "test", "2.14.0", "yes", "1"])?;
        expect_row(list, &["n2", "test", "2.14.0", "yes", "0"])?;
        // The cluster's name, its servers, its gateways out and in, and its connections.
        expect_row(list, &["test", "3", "0", "0", "2"])
    })?;
    expect(&admin.run("server ping 3")?, &["n0", "n1", "n2", "3 replies"])?;
    expect(
        &admin.run("server info n0")?,
        &["Server information for n0", "Connections: 1", "Active Accounts: 1", "Name: test"],
    )?;
    expect_row(&admin.run("server report connections")?, &["n0", "SHOP", "5", "5", "35", "B"])?;
    admin.until("server report jetstream", |report| {
        ["n0", "n1", "n2"]
            .iter()
            .try_for_each(|name| expect_row(report, &[name, "test", "1", "1", "5"]))
    })?;
    admin.eventually(
        "server check meta --expect 3 --lag-critical 10 --seen-critical 10s --format nagios",
        &["OK"],
    )?;
    admin.run("top n0 --output top")?;
    expect_row(&fs::read_to_string(admin.folder().join("top"))?, &["1", "5", "5"])
}

fn reports(Site { user, .. }: &mut Site) -> Result<()> {
    expect(
        &user.run("account info")?,
        &["User: app", "Account: SHOP", "Streams: 1", "Consumers: 1"],
    )?;
    expect_row(&user.run("stream report")?, &["ORDERS", "File", "1", "5"])?;
    expect_row(
        &user.run("consumer report ORDERS")?,
        &["BILLING", "Pull", "Explicit", "0", "0", "3", "2"],
    )?;
    expect_row(&user.run("account report connections")?, &["n0", "SHOP", "5", "5"])?;
    user.eventually(
        "server check jetstream --format nagios",
        &["OK", "streams=1", "consumers=1", "replicas_ok=1"],
    )
}

/// The command gives no sign once it listens, so clients come and go until it has told of them.
fn events(Site { user, admin, .. }: &mut Site) -> Result<()> {
    let mut events = admin.start("events --all")?;
    loop {
        user.run("rtt 1 --connection-name visitor")?;
        let told = expect(
            &events.printed()?,
            &[
                "Client Connection",
                "Client Disconnection",
                "visitor",
                "Account: SHOP",
                "Server: n2",
            ],
        );
        if told.is_ok() {
            return told;
        }
    }
}

fn backup(Site { user, .. }: &mut Site) -> Result<()> {
    let writer = user.start("pub --jetstream orders.us more --count 100000 --quiet")?;
    user.eventually("stream get ORDERS 50", &["more"])?;
    user.run("stream backup ORDERS saved")?;
    drop(writer);
    user.run("stream rm ORDERS --force")?;

    let path = user.folder().join("saved/stream.tar.s2");
    let archive = fs::read(&path)?;
    fs::write(&path, &archive[..archive.len() - 1])?;
    let refusal = user.run("stream restore saved").err().context("a cut archive was restored")?;
    expect(&refusal.to_string(), &["cut short"])?;
    expect(&user.run("stream ls")?, &["No Streams"])?;

    fs::write(&path, archive)?;
    user.run("stream restore saved")?;
    let saved: Value = serde_json::from_slice(&fs::read(user.folder().join("saved/backup.json"))?)?;
    let info: Value = serde_json::from_str(&user.run("stream info ORDERS --json")?)?;
    ensure!(
        ["messages", "bytes", "last_seq"].iter().all(|it| info["state"][it] == saved["state"][it]),
        "{saved} became {info}"
    );
    user.eventually("consumer next ORDERS BILLING --raw", &["order-3"])
}

fn metrics(Site { cluster, user, .. }: &mut Site) -> Result<()> {
    user.run(r#"stream add a"b{c} --subjects odd --defaults"#)?;
    let (mut all, file) = (String::new(), user.folder().join("metrics"));
    for index in 0..cluster.size() {
        let text = http_get(cluster.monitor_addr(index), "/metrics")?;
        fs::write(&file, &text)?;
        let mut promtool = Command::new(std::env::var_os("PROMTOOL").unwrap_or("promtool".into()));
        let output = promtool
            .args(["check", "metrics"])
            .stdin(fs::File::open(&file)?)
            .output()
            .context("install Prometheus's promtool, or set PROMTOOL to its path")?;
        ensure!(
            output.status.success(),
            "promtool says: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        all += &text;
    }
    expect(
        &all,
        &[
            r#"stream="a\"b{c}""#,
            r#"gnatwire_consumer_pending_messages{account="SHOP",stream="ORDERS",consumer="BILLING"} 3"#,
            "gnatwire_jetstream_meta_leader 1",
        ],
    )
}

/// In the console of the server that leads `ORDERS`.
fn console(Site { cluster, client, node, .. }: &mut Site) -> Result<()> {
    let info = client.api("STREAM.INFO.ORDERS", "")?;
    let leader = info["cluster"]["leader"]
        .as_str()
        .and_then(ProcessCluster::index)
        .context("there is no leader")?;
    let mut command = Command::new("node");
    command
        .arg(node.join("dist/browser/console.js"))
        .arg(cluster.url(leader))
        .arg(format!("http://{}", cluster.monitor_addr(leader)));
    Job::start(&mut command)?.finish().map(drop)
}
