use rustix::process::Signal;

use crate::harness::Folder;

#[test]
fn a_reload_changes_the_broker_and_flags_still_win() {
    let folder = Folder::with("max_payload: 100");
    let mut server = folder.start("-c conf -n flag");
    let mut earlier = server.connect();
    let outcome = folder.reload(&mut server, "max_payload: 200, server_name: file, port: 1");
    assert!(outcome.ends_with("[INF] Reloaded server configuration"), "{outcome}");
    let info = server.connect().info;
    assert_eq!((&info["max_payload"], &info["server_name"]), (&200.into(), &"flag".into()));
    earlier.exchange("");
}

#[test]
fn a_reload_turns_tracing_on_and_off_for_a_connected_client() {
    let folder = Folder::with("trace: off");
    let mut server = folder.start("-c conf");
    let mut client = server.connect();
    for (conf, subject) in [("trace: off", "first"), ("trace: on", "second"), ("", "third")] {
        folder.reload(&mut server, conf);
        client.exchange(&format!("PUB {subject} 0\r\n\r\n"));
    }
    server.signal(Signal::TERM);
    server.await_exit();
    let traced = ["PUB first", "PUB second", "PUB third"].map(|part| server.has_logged(part));
    assert_eq!(traced, [false, true, false]);
}

#[test]
fn a_reload_that_fails_says_why_and_changes_nothing() {
    let folder = Folder::with("max_payload: 100, pid_file: pid");
    let mut server = folder.start("-c conf");
    for (change, reason) in [
        ("nope: 1", "conf:2:1: unknown key \"nope\""),
        ("server_name: a", "server_name cannot change without a restart"),
        ("http_port: -1", "the monitoring address) cannot change"),
        ("log_file: no/log", "cannot open the log file"),
        ("ports_file_dir: no", "cannot write the ports file"),
    ] {
        let conf = format!("max_payload: 200, debug: on, pid_file: moved\n{change}");
        let outcome = folder.reload(&mut server, &conf);
        assert!(
            outcome.contains("[ERR] Failed to reload") && outcome.contains(reason),
            "{outcome}"
        );
        assert_eq!(server.connect().info["max_payload"], 100);
        assert!(folder.path("pid").exists() && !folder.path("moved").exists());
    }
    assert!(!server.has_logged("[DBG]"));
}

#[test]
fn a_reload_moves_the_pid_file_and_the_log() {
    let folder = Folder::with("pid_file: old");
    let mut server = folder.start("-c conf");
    folder.reload(&mut server, "pid_file: ./old");
    assert!(folder.path("old").exists());
    folder.configure("pid_file: new, log_file: log");
    server.signal(Signal::HUP);
    folder.await_text("log", "Reloaded server configuration");
    assert_eq!(folder.read("new"), server.child.id().to_string());
    assert!(!folder.path("old").exists());
}

#[test]
fn the_system_account_can_ask_for_a_reload() {
    let conf =
        |rest| format!("no_auth_user: s, accounts {{ $SYS {{ users: [{{user: s}}] }} }}\n{rest}");
    let folder = Folder::with(&conf(""));
    let server = folder.start("-c conf");
    let mut client = server.connect();
    for (change, has_error) in [("max_payload: 2000", false), ("nope: 1", true)] {
        folder.configure(&conf(change));
        client.send(&format!(
            "SUB r 1\r\nPUB $SYS.REQ.SERVER.{}.RELOAD r 0\r\n\r\n",
            client.info["server_id"].as_str().unwrap()
        ));
        assert_eq!(client.await_line("{\"server\"").contains("unknown key"), has_error);
        assert_eq!(server.connect().info["max_payload"], 2000);
    }
}
