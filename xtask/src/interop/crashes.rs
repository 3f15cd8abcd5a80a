//! What must hold after the server's process gets `SIGKILL`.

use std::path::Path;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use gnatwire_testkit::{Client, ServerProcess, Stop};
use serde_json::json;

use super::Case;
use crate::job::{POLL_INTERVAL, TIME_LIMIT};

pub(super) fn cases() -> Vec<Case> {
    let name = "a purged key stays gone after its marker expires".into();
    vec![Case { name, run: Box::new(purged_key_stays_gone) }]
}

/// nats-server's issue 8505.
fn purged_key_stays_gone(program: &Path) -> Result<()> {
    let mut server = ServerProcess::start(program, &["-js", "-sd", "store"], None)?;
    let mut client = Client::connect(server.addr())?;
    let bucket = json!({
        "name": "KV_B", "subjects": ["$KV.B.>"], "max_msgs_per_subject": 1, "discard": "new",
        "allow_direct": true, "allow_rollup_hdrs": true, "deny_delete": true,
        "allow_msg_ttl": true, "subject_delete_marker_ttl": 1_000_000_000,
    });
    client.api("STREAM.CREATE.KV_B", &bucket.to_string())?;
    write(&mut client, "kept", &[], "v", 1)?;
    for revision in 2..=5 {
        write(&mut client, "k", &[], "old", revision)?;
    }
    write(&mut client, "k", &["KV-Operation: PURGE", "Nats-Rollup: sub", "Nats-TTL: 1s"], "", 6)?;
    let deadline = Instant::now() + TIME_LIMIT;
    while read(&mut client, "k")?.is_some() {
        ensure!(Instant::now() < deadline, "the marker did not expire in {TIME_LIMIT:?}");
        thread::sleep(POLL_INTERVAL);
    }

    // The second kill tests what the first recovery left on disk.
    for kill in 1..=2 {
        server.restart(Stop::Kill)?;
        client = Client::connect(server.addr())?;
        let found = (read(&mut client, "k")?, read(&mut client, "kept")?);
        ensure!(found == (None, Some("v".into())), "after kill {kill}, k and kept are {found:?}");
        let state = &client.api("STREAM.INFO.KV_B", "")?["state"];
        ensure!(state["messages"] == 1, "after kill {kill}, the state is {state}");
    }
    write(&mut client, "k", &["Nats-Expected-Last-Subject-Sequence: 0"], "new", 7)
}

/// Writes to `key`, and expects that to be `revision`.
fn write(
    client: &mut Client,
    key: &str,
    headers: &[&str],
    value: &str,
    revision: u64,
) -> Result<()> {
    let headers: Vec<String> = headers.iter().map(|&line| line.into()).collect();
    let ack = client.request(&format!("$KV.B.{key}"), &headers, value)?.json().unwrap_or_default();
    ensure!(ack["seq"] == revision, "write {revision}, to {key}, was answered with {ack}");
    Ok(())
}

/// The body of the last message for `key`, which may be a marker.
fn read(client: &mut Client, key: &str) -> Result<Option<String>> {
    let answer = client.request(&format!("$JS.API.DIRECT.GET.KV_B.$KV.B.{key}"), &[], "")?;
    let Some(status) = answer.status else { return Ok(Some(String::from_utf8(answer.payload)?)) };
    ensure!(status.starts_with("404"), "reading {key} was answered with {status}");
    Ok(None)
}
