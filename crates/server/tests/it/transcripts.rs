//! The protocol transcripts, each on an embedded server of its own.

use std::error::Error;

use gnatwire::{Config, Server};
use gnatwire_testkit::transcript::{self, Transcript};

async fn replay(transcript: Transcript) -> Result<(), Box<dyn Error>> {
    let config = Config::parse(transcript.config())?;
    let server = Server::builder().config(&config).listen("127.0.0.1:0").start().await?;
    let addr = server.local_addr().ok_or("the server has no listener")?;
    Ok(tokio::task::spawn_blocking(move || transcript.replay(addr)).await??)
}

/// Replays those whose name contains `$TRANSCRIPT`, or all, and reports every failure.
async fn replay_all() -> Result<(), Box<dyn Error>> {
    let wanted = std::env::var("TRANSCRIPT").unwrap_or_default();
    let mut transcripts = transcript::all()?;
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

#[tokio::test]
async fn every_transcript_holds_on_one_thread() -> Result<(), Box<dyn Error>> {
    replay_all().await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_transcript_holds_on_many_threads() -> Result<(), Box<dyn Error>> {
    replay_all().await
}
