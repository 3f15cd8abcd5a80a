use std::path::Path;
use std::process::Command;

use gnatwire_testkit::ServerProcess;

fn shell(script: &str) -> anyhow::Result<ServerProcess> {
    ServerProcess::start(Path::new("sh"), &["-c", script], None)
}

fn is_running(pid: u32) -> bool {
    Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap().status.success()
}

#[test]
fn the_address_comes_from_the_log_and_dropping_ends_the_process() {
    let server = shell(
        "echo '[INF] Listening for client connections on 127.0.0.1:4567' >&2
         echo '[INF] Server is ready' >&2
         exec sleep 60",
    )
    .unwrap();
    assert_eq!(server.url(), "nats://127.0.0.1:4567");
    let pid = server.pid();
    assert!(is_running(pid));
    drop(server);
    assert!(!is_running(pid));
}

#[test]
fn a_server_that_exits_is_reported_with_its_log() {
    let error = format!("{:#}", shell("echo 'unknown field' >&2; exit 3").unwrap_err());
    assert!(error.contains("unknown field") && error.contains("exit status: 3"), "{error}");
}
