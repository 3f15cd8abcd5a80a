//! The JetStream transcripts, each on an embedded server with a new store.

use std::error::Error;

use gnatwire::{Config, Server};
use gnatwire_testkit::transcript::{self, Transcript};
use tempfile::TempDir;

async fn replay(transcript: Transcript) -> Result<(), Box<dyn Error>> {
    let store = TempDir::new()?;
    let config = Config::parse(&transcript.config_with_store(store.path()))?;
    let server = Server::builder().config(&config).listen("127.0.0.1:0").start().await?;
    let addr = server.local_addr().ok_or("the server has no listener")?;
    let outcome = tokio::task::spawn_blocking(move || transcript.replay(addr)).await;
    server.shutdown().await;
    Ok(outcome??)
}

/// Replays those whose name contains `$JS_TRANSCRIPT`, or all, and reports every failure.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_transcript_holds() -> Result<(), Box<dyn Error>> {
    let wanted = std::env::var("JS_TRANSCRIPT").unwrap_or_default();
    let mut transcripts = transcript::jetstream()?;
    transcripts.retain(|transcript| transcript.name().contains(&wanted));
    assert!(!transcripts.is_empty(), "no transcript's name contains {wanted:?}");

    let mut failures = Vec::new();
    for transcript in transcripts {
        let name = transcript.name().to_owned();
        if let Err(error) = replay(transcript).await {
            failures.push(format!("{name}\n    {error}"));
        }
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    Ok(())
}
