use std::path::Path;
use std::process::Command;

use gnatwire_testkit::{ServerProcess, Stop};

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

#[test]
fn a_restart_keeps_the_folder_and_the_log_and_sends_the_chosen_signal() {
    let mut server = shell(
        "trap 'echo terminated >&2; exit' TERM
         echo >> starts
         echo \"Listening for client connections on 127.0.0.1:$(grep -c '' starts)\" >&2
         echo 'Server is ready' >&2
         while :; do sleep 0.01; done",
    )
    .unwrap();
    for (stop, port, terminations) in [(Stop::Kill, 2, 0), (Stop::Terminate, 3, 1)] {
        let pid = server.pid();
        server.restart(stop).unwrap();
        assert!(!is_running(pid));
        assert_eq!(server.addr().port(), port);
        assert_eq!(server.log().matches("terminated").count(), terminations);
    }
}
