//! A factory as a leaf node of its company's centre: `cargo run --example factory`.
//!
//! Its sensor readings stay local, its alerts reach the centre, and it takes commands from there.
//! It keeps running through an outage. Its alerts wait in a work queue, which a stream at the centre
//! sources, so each arrives once and in order.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use gnatwire::auth::User;
use gnatwire::jetstream::{self, ConsumerConfig, Messages, Retention, StreamConfig, StreamSource};
use gnatwire::links::{Event, Events, LeafOptions, Remote, Url};
use gnatwire::{Address, Client, Server, Subscription};
use tokio::sync::watch;
use tokio::task::JoinSet;

const TOO_HOT: u32 = 90;
const RETRY: Duration = Duration::from_millis(100);

struct Centre {
    server: Server,
    client: Client,
    alerts: Messages,
    /// Asking for the readings does not get them.
    readings: Subscription,
}

impl Centre {
    async fn start(address: Address, store: &Path) -> Result<Self> {
        let factory = User::password("factory", "s3cret").in_account("PLANTS");
        let streams = jetstream::Options::directory(store).domain("centre");
        let server = Server::builder()
            .name("centre")
            .account("PLANTS", Default::default())
            .jetstream(streams.account("PLANTS", jetstream::Quota::default()))
            .leafnodes(LeafOptions::default().listen(address).user(factory))
            .start()
            .await?;
        let client = server.client_in("PLANTS")?;
        let readings = client.subscribe("factory.sensors.>").await?;

        // It has no subjects: to capture `factory.alerts.>` as well would store each alert twice.
        let alerts =
            StreamConfig::new("ALERTS").source(StreamSource::new("OUTBOX").domain("factory"));
        let jetstream = server.jetstream_in("PLANTS").context("JetStream is off")?;
        let alerts = jetstream.create_stream(alerts).await?;
        let alerts =
            alerts.create_consumer(ConsumerConfig::durable("duty")).await?.messages().await?;
        Ok(Self { server, client, alerts, readings })
    }

    /// Takes the next alert, and confirms it.
    async fn alert(&mut self) -> Result<String> {
        let alert = self.alerts.next().await.context("the centre has stopped")??;
        alert.double_ack().await?;
        ensure!(self.readings.pending() == 0, "a reading has left the factory");
        report("the centre is told", &alert.payload)
    }

    async fn command(&self, command: &'static str) -> Result<String> {
        report(
            "the factory answers",
            &self.client.request("factory.commands.press", command).await?.payload,
        )
    }
}

fn report(what: &str, payload: &[u8]) -> Result<String> {
    let text = str::from_utf8(payload)?;
    println!("{what}: {text}");
    Ok(text.to_owned())
}

struct Factory {
    server: Server,
    is_online: watch::Receiver<bool>,
    /// Dropping it ends them.
    _tasks: JoinSet<Result<()>>,
}

impl Factory {
    /// It starts whether or not the centre is there.
    async fn start(centre: Url) -> Result<Self> {
        let centre = Remote::new(centre)
            .password("factory", "s3cret")
            .deny_export("factory.sensors.>".parse()?);
        let server = Server::builder()
            .name("factory")
            .leafnodes(LeafOptions::default().remote(centre).reconnect(RETRY))
            // A real one gives a directory, so that the outbox outlasts a restart too.
            .jetstream(jetstream::Options::temporary().domain("factory"))
            .start()
            .await?;

        // A link holds nothing while it is down. What must not be lost waits in a stream.
        // On `factory.>` it would also answer the centre's commands, with PubAcks.
        let jetstream = server.jetstream().context("JetStream is off")?;
        let outbox = StreamConfig::new("OUTBOX").subjects(["factory.alerts.>"]);
        jetstream.create_stream(outbox.retention(Retention::WorkQueue)).await?;

        let (client, mut tasks) = (server.client(), JoinSet::new());
        let (online, is_online) = watch::channel(false);
        tasks.spawn(follow(server.links().events(), online));
        tasks.spawn(supervise(
            client.clone(),
            client.subscribe("factory.sensors.*.celsius").await?,
            jetstream,
        ));
        tasks.spawn(obey(client.clone(), client.subscribe("factory.commands.*").await?));
        Ok(Self { server, is_online, _tasks: tasks })
    }

    /// Reports a temperature as a sensor does, and waits for the supervisor's verdict.
    async fn measure(&self, celsius: u32) -> Result<String> {
        let sensor = self.server.client();
        let verdict = sensor.request("factory.sensors.press.celsius", celsius.to_string()).await?;
        report(&format!("at {celsius} degrees the press is told"), &verdict.payload)
    }
}

/// The events begin with the links that are up, so none is missed.
async fn follow(mut events: Events, online: watch::Sender<bool>) -> Result<()> {
    while let Some(event) = events.next().await {
        match event {
            Event::LinkUp(peer) => {
                println!("the link to {} is up", peer.server_name);
                online.send_replace(true);
            }
            Event::LinkDown { peer, reason, .. } => {
                println!("the link to {} is down: {reason}", peer.server_name);
                online.send_replace(false);
            }
            Event::DialFailed { url, failures: 1, reason, .. } => println!("no {url}: {reason}"),
            _ => {}
        }
    }
    Ok(())
}

/// The control loop, which needs nothing from outside.
async fn supervise(
    client: Client,
    mut readings: Subscription,
    jetstream: jetstream::Context,
) -> Result<()> {
    while let Some(reading) = readings.next().await {
        let reading = reading?;
        let celsius: u32 = str::from_utf8(&reading.payload)?.parse()?;
        if celsius >= TOO_HOT {
            jetstream
                .publish("factory.alerts.press", format!("the press reached {celsius}"))
                .await?
                .await?;
        }
        client.respond(&reading, if celsius >= TOO_HOT { "cool" } else { "run" }).await?;
    }
    Ok(())
}

async fn obey(client: Client, mut commands: Subscription) -> Result<()> {
    while let Some(command) = commands.next().await {
        let command = command?;
        client.respond(&command, [b"done: ", &command.payload[..]].concat()).await?;
    }
    Ok(())
}

/// Returns all that was said, in order.
async fn run() -> Result<Vec<String>> {
    let store = tempfile::tempdir()?;
    let mut centre = Centre::start("127.0.0.1:0".parse()?, store.path()).await?;
    let links = centre.server.links();
    let (address, url) =
        links.leaf_address().zip(links.leaf_url()).context("it takes no leaves")?;
    let mut factory = Factory::start(url).await?;
    factory.server.links().wait_for_remotes().await;
    let mut said = vec![
        factory.measure(70).await?,
        factory.measure(95).await?,
        centre.alert().await?,
        centre.command("slow down").await?,
    ];

    centre.server.shutdown().await;
    factory.is_online.wait_for(|&is_online| !is_online).await?;
    said.push(factory.measure(99).await?);

    let mut centre = Centre::start(address, store.path()).await?;
    factory.server.links().wait_for_remotes().await;
    said.extend([centre.alert().await?, centre.command("stop").await?]);

    factory.server.shutdown().await;
    centre.server.shutdown().await;
    Ok(said)
}

#[tokio::main]
async fn main() -> Result<()> {
    run().await.map(drop)
}

#[tokio::test]
async fn the_factory_works_through_an_outage_and_loses_no_alert() -> Result<()> {
    let said = tokio::time::timeout(Duration::from_secs(30), run()).await??;
    assert_eq!(said[..4], ["run", "cool", "the press reached 95", "done: slow down"]);
    assert_eq!(said[4..], ["cool", "the press reached 99", "done: stop"]);
    Ok(())
}
