//! The store folder: who may use it, and what stays inside it.

use std::error::Error;
use std::fs;

use gnatwire::jetstream::Options;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::fixture::{Fixture, Stop, contents, start};
use super::steps::{connect, eventually, limits, publish};

/// The error, with all its causes.
async fn refusal(options: Options) -> String {
    let error = start(options).await.unwrap_err();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[tokio::test]
async fn a_second_server_is_refused_and_the_first_carries_on() {
    let fixture = Fixture::new().await;
    fixture.js.create_stream(limits()).await.unwrap();
    let error = refusal(Options::directory(fixture.dir())).await;
    assert!(error.contains("in use"), "{error}");
    assert_eq!(publish(&fixture.js, "s.a", "m").await, 1);

    let fixture = fixture.restart(Stop::Orderly).await;
    assert_eq!(publish(&fixture.js, "s.a", "m").await, 2);
}

#[tokio::test]
async fn a_folder_of_nats_servers_is_refused_and_left_untouched() {
    let dir = TempDir::new().unwrap();
    let stream = dir.path().join("jetstream/$G/streams/S");
    fs::create_dir_all(stream.join("msgs")).unwrap();
    fs::write(stream.join("meta.inf"), r#"{"name":"S"}"#).unwrap();
    fs::write(stream.join("msgs/1.blk"), "messages").unwrap();
    let before = contents(dir.path()).unwrap();

    let error = refusal(Options::directory(dir.path())).await;
    assert!(error.contains("nats-server"), "{error}");
    assert_eq!(contents(dir.path()).unwrap(), before);
}

#[tokio::test]
async fn temporary_storage_leaves_nothing_behind() {
    for is_shut_down in [true, false] {
        let server = start(Options::temporary()).await.unwrap();
        let js = connect(server.url().unwrap()).await;
        js.create_stream(limits()).await.unwrap();
        assert_eq!(publish(&js, "s.a", "m").await, 1);
        let dir = server.store_dir().unwrap().to_owned();
        assert!(!contents(&dir).unwrap().is_empty());

        if is_shut_down {
            server.shutdown().await;
            assert!(!dir.exists());
        } else {
            drop(server);
            eventually("the folder is gone", async || (!dir.exists()).then_some(())).await;
        }
    }
}

#[tokio::test]
async fn names_never_become_paths() {
    let outer = TempDir::new().unwrap();
    let server = start(Options::directory(outer.path().join("store"))).await.unwrap();
    let client = connect(server.url().unwrap()).await.client();
    let succeeds = async |operation: String, body: Value| {
        let request = client.request(format!("$JS.API.{operation}"), body.to_string().into());
        let response: Value = serde_json::from_slice(&request.await.unwrap().payload).unwrap();
        response.get("error").is_none()
    };
    let create = async |token: &str, name: &str| {
        let consumer = json!({"stream_name": "S", "config": {"durable_name": name}});
        [
            succeeds(format!("STREAM.CREATE.{token}"), json!({"name": name})).await,
            succeeds(format!("CONSUMER.CREATE.S.{token}"), consumer).await,
        ]
    };
    assert_eq!(create("S", "S").await, [true; 2]);

    // A dot cannot be in the subject's token, so those names come in the body alone.
    let absolute = outer.path().join("escape").display().to_string();
    for name in ["../escape", "../../escape", "..", "a/escape", r"a\escape", &absolute] {
        assert_eq!(create(&name.replace('.', "_"), name).await, [false; 2], "{name}");
    }
    // These are valid, though some file system would mistake or merge them.
    let long = "escape".repeat(42);
    for name in ["s", "CON", "C:escape", "~escape", "%2e%2e%2fescape", "escape\u{2215}é", &long] {
        assert_eq!(create(name, name).await, [true; 2], "{name}");
    }
    server.shutdown().await;
    for path in contents(outer.path()).unwrap().keys() {
        let is_inside = path.starts_with("store") && !path.to_string_lossy().contains("escape");
        assert!(is_inside, "{}", path.display());
    }
}
