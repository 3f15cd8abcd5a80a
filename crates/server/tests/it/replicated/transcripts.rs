//! The JetStream transcripts, each on a new cluster, with every stream on three replicas.

use std::error::Error;
use std::fs;
use std::path::Path;

use futures_util::StreamExt;
use gnatwire::Config;
use gnatwire::testing::Cluster;
use gnatwire_testkit::transcript::Transcript;
use tempfile::TempDir;

/// By a part of their names. They hear every advisory, and in a cluster those tell of elections too.
const NOT_IN_A_CLUSTER: &[&str] = &["update and deletion are announced", "pause and deletion are"];

/// What a cluster answers differently, as nats-server's does.
const IN_A_CLUSTER: &[(&str, &str)] = &[
    (r#""num_replicas":1"#, r#""num_replicas":3"#),
    (r#""request":"{\"name"#, r#""request":"{\"num_replicas\":3,\"name"#),
    (r#""storage":94,"memory":62"#, r#""storage":282,"memory":186"#),
    ("=> 10028", "=> 10005"),
    ("=> 10047", "=> 10005"),
];

fn with_three_replicas(line: &str) -> String {
    let sets_config = [" STREAM.CREATE.", " STREAM.UPDATE."].iter().any(|verb| line.contains(verb));
    if line.ends_with("=> 10074") {
        // The refusal of a server on its own.
        return "\n".to_owned();
    }
    let mut line = IN_A_CLUSTER.iter().fold(line.to_owned(), |line, it| line.replace(it.0, it.1));
    if sets_config && !line.split(" => ").take(1).any(|asked| asked.contains("num_replicas")) {
        line = line.replacen(r#"{"name":"#, r#"{"num_replicas":3,"name":"#, 1);
    }
    line + "\n"
}

fn transcripts() -> Vec<Transcript> {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testkit/transcripts/jetstream");
    let files = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let parse = |path: &Path| {
        let source: String =
            fs::read_to_string(path).unwrap().lines().map(with_three_replicas).collect();
        Transcript::parse(path, &source).unwrap()
    };
    files.flat_map(|path| parse(&path)).collect()
}

async fn replay(transcript: Transcript) -> Result<(), Box<dyn Error>> {
    let dir = TempDir::new()?;
    let config = |index: usize| {
        let store = dir.path().join(index.to_string());
        let config = transcript.config_with_store(&store);
        let has_block = config.contains("store_dir");
        Config::parse(&if has_block {
            config
        } else {
            config + &format!("\njetstream {{ store_dir: {store:?} }}")
        })
    };
    let configs = (0..3).map(config).collect::<Result<Vec<_>, _>>()?;
    let plan = Cluster::builder().cluster("test", 3);
    let cluster =
        plan.configure(move |index, server| server.config(&configs[index])).start().await?;
    let addr = cluster.server(0).local_addr().ok_or("the server has no listener")?;
    let outcome = tokio::task::spawn_blocking(move || transcript.replay(addr)).await;
    cluster.shutdown().await;
    Ok(outcome??)
}

/// Replays those whose name contains `$JS_TRANSCRIPT`, or all, and reports every failure.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_transcript_holds() {
    let wanted = std::env::var("JS_TRANSCRIPT").unwrap_or_default();
    let mut transcripts = transcripts();
    transcripts.retain(|it| it.name().contains(&wanted));
    transcripts.retain(|it| !NOT_IN_A_CLUSTER.iter().any(|part| it.name().contains(part)));
    assert!(!transcripts.is_empty(), "no transcript's name contains {wanted:?}");

    let replays = futures_util::stream::iter(transcripts).map(async |transcript| {
        let name = transcript.name().to_owned();
        replay(transcript).await.err().map(|error| format!("{name}\n    {error}"))
    });
    let outcomes: Vec<_> = replays.buffer_unordered(4).collect().await;
    let failures: Vec<_> = outcomes.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}
