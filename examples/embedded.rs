//! A broker inside the program, with no port: `cargo run --example embedded`.

use anyhow::Result;
use gnatwire::Server;

async fn run() -> Result<Vec<String>> {
    let server = Server::builder().start().await?;
    let client = server.client();

    let mut temperatures = client.subscribe("sensors.*.temperature").await?;
    let display = tokio::spawn(async move {
        let mut lines = Vec::new();
        while let Some(message) = temperatures.next().await {
            let message = message?;
            let room = message.subject.tokens().nth(1).unwrap_or_default();
            lines.push(format!("{room}: {} °C", str::from_utf8(&message.payload)?));
        }
        Ok(lines)
    });

    client.publish("sensors.hall.temperature", "19.5").await?;
    client.publish("sensors.hall.humidity", "41").await?;
    client.publish("sensors.attic.temperature", "27.0").await?;

    // The subscription ends once it has yielded what it holds.
    server.shutdown().await;
    display.await?
}

#[tokio::main]
async fn main() -> Result<()> {
    println!("{}", run().await?.join("\n"));
    Ok(())
}

#[tokio::test]
async fn only_temperatures_are_shown() -> Result<()> {
    assert_eq!(run().await?, ["hall: 19.5 °C", "attic: 27.0 °C"]);
    Ok(())
}
