//! Scenarios for `nats stream` and `nats consumer`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::nats_cli::{Nats, Scenario, expect};

pub(super) const SCENARIOS: &[(&str, Scenario)] = &[
    ("jetstream-stream-lifecycle", stream_lifecycle),
    ("jetstream-stream-messages", stream_messages),
    ("jetstream-pull-consumer", pull_consumer),
    ("jetstream-consumer-lifecycle", consumer_lifecycle),
    ("jetstream-bench", bench),
    ("jetstream-manual-first-steps", manual_first_steps),
    ("jetstream-manual-dead-letters", manual_dead_letters),
];

fn stream_lifecycle(nats: &Nats) -> Result<()> {
    orders(nats)?;
    expect(&nats.run("stream ls")?, &["ORDERS"])?;
    expect(&nats.run("stream report")?, &["ORDERS", "File"])?;
    expect(&nats.run("stream info ORDERS")?, &["Subjects: orders.*", "Messages: 4"])?;
    expect(&nats.run("account info")?, &["Streams: 1"])?;
    nats.run("stream edit ORDERS --max-msgs 2 --force")?;
    field(nats, "stream info ORDERS", "/state/first_seq", &json!(3))?;
    nats.run("stream copy ORDERS COPY --subjects copy.*")?;
    field(nats, "stream info COPY", "/config/max_msgs", &json!(2))?;
    nats.run("stream seal COPY --force")?;
    field(nats, "stream info COPY", "/config/sealed", &json!(true))?;
    nats.run("stream rm ORDERS --force")?;
    field(nats, "stream ls", "", &json!(["COPY"]))
}

fn stream_messages(nats: &Nats) -> Result<()> {
    orders(nats)?;
    expect(&nats.run("stream get ORDERS 2")?, &["orders.eu", "order-2"])?;
    expect(&nats.run("stream get ORDERS --last-for orders.us")?, &["abroad"])?;
    field(nats, "stream subjects ORDERS", "", &json!({"orders.eu": 3, "orders.us": 1}))?;
    expect(&nats.run("sub --stream ORDERS --all --count 4 --raw")?, &["order-3\nabroad"])?;
    nats.run("stream rmm ORDERS 2 --force")?;
    field(nats, "stream info ORDERS", "/state/num_deleted", &json!(1))?;
    nats.run("stream purge ORDERS --subject orders.eu --force")?;
    field(nats, "stream state ORDERS", "/state/messages", &json!(1))
}

fn pull_consumer(nats: &Nats) -> Result<()> {
    orders(nats)?;
    nats.run("consumer add ORDERS EU --pull --filter orders.eu --defaults")?;
    field(nats, "consumer info ORDERS EU", "/num_pending", &json!(3))?;
    expect(&nats.run("consumer next ORDERS EU --count 2 --raw")?, &["order-1\norder-2"])?;
    expect(&nats.run("consumer next ORDERS EU --no-ack")?, &["order-3", "str seq: 3"])?;
    nats.eventually("consumer info ORDERS EU", &["Outstanding Acks: 1", "Unprocessed Messages: 0"])
}

fn consumer_lifecycle(nats: &Nats) -> Result<()> {
    orders(nats)?;
    nats.run("consumer add ORDERS PUSH --target deliveries --ack none --defaults")?;
    expect(&nats.run("sub deliveries --count 4 --raw")?, &["order-1\norder-2\norder-3\nabroad"])?;
    nats.run("consumer add ORDERS PULL --pull --defaults")?;
    nats.run("consumer edit ORDERS PULL --max-pending 7 --force")?;
    field(nats, "consumer info ORDERS PULL", "/config/max_ack_pending", &json!(7))?;
    nats.run("consumer pause ORDERS PULL 1h --force")?;
    field(nats, "consumer info ORDERS PULL", "/paused", &json!(true))?;
    nats.run("consumer resume ORDERS PULL --force")?;
    expect(&nats.run("consumer report ORDERS")?, &["PULL", "PUSH"])?;
    nats.run("consumer rm ORDERS PUSH --force")?;
    field(nats, "consumer ls ORDERS", "", &json!(["PULL"]))
}

fn bench(nats: &Nats) -> Result<()> {
    nats.run("stream add benchstream --subjects load --defaults")?;
    expect(&nats.run("bench js pub async load --msgs 5000 --no-progress")?, &["msgs/sec"])?;
    expect(&nats.run("bench js fetch --msgs 5000 --no-progress")?, &["msgs/sec"])?;
    expect(&nats.run("bench js ordered --msgs 5000 --no-progress")?, &["msgs/sec"])
}

/// A stream with three messages on `orders.eu`, and then one on `orders.us`.
fn orders(nats: &Nats) -> Result<()> {
    nats.run("stream add ORDERS --subjects orders.* --defaults")?;
    nats.run("pub orders.eu order-{{Count}} --count 3 --jetstream")?;
    expect(&nats.run("pub orders.us abroad --jetstream")?, &["Sequence: 4"])
}

/// Checks the value at `pointer` in what the command prints with `--json`.
fn field(nats: &Nats, args: &str, pointer: &str, wanted: &Value) -> Result<()> {
    let output = nats.run(&format!("{args} --json"))?;
    let printed: Value = serde_json::from_str(&output)?;
    ensure!(
        printed.pointer(pointer) == Some(wanted),
        "expected {wanted} at {pointer:?}:\n{output}"
    );
    Ok(())
}

/// Runs the `nats` commands of a page of the manual, and returns what each printed.
fn follow(nats: &Nats, page: &str) -> Result<Vec<String>> {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(page);
    let text = std::fs::read_to_string(path)?.replace("\\\n", "");
    let commands = text.lines().filter_map(|line| line.strip_prefix("nats "));
    let words = |line: &str| {
        let words = line.split_whitespace().take_while(|&word| word != "#");
        words.map(|word| word.trim_matches('\'')).collect::<Vec<_>>().join(" ")
    };
    let run = |line: String| {
        if line.starts_with("backup restore") {
            nats.run("stream rm ORDERS --force")?;
        }
        nats.run(&line)
    };
    commands.map(words).map(run).collect()
}

fn manual_first_steps(nats: &Nats) -> Result<()> {
    follow(nats, "jetstream.md")?;
    ensure!(follow(nats, "backups.md")?.len() == 2, "the page has changed");
    field(nats, "consumer ls ORDERS", "", &json!(["billing"]))
}

fn manual_dead_letters(nats: &Nats) -> Result<()> {
    let printed = follow(nats, "dead-letters.md")?;
    let [.., first, second, letter] = &printed[..] else { anyhow::bail!("the page has changed") };
    expect(first, &["one"])?;
    expect(second, &["three"])?;
    expect(letter, &["three", "dead.orders.bob.placed"])
}
