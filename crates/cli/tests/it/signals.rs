use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use crate::harness::Folder;

const LDM: &str = "\"ldm\":true";

#[test]
fn interrupt_and_terminate_stop_it_cleanly() {
    for signal in [Signal::INT, Signal::TERM] {
        let folder = Folder::with("");
        let mut server = folder.start("");
        let _client = server.connect();
        server.signal(signal);
        assert_eq!(server.await_exit().code(), Some(0));
        assert!(server.log.last().unwrap().ends_with("[INF] Server Exiting.."));
    }
}

#[test]
fn a_lame_duck_tells_its_clients_and_then_exits() {
    let folder = Folder::with("lame_duck_duration: 400ms, lame_duck_grace_period: 200ms");
    let mut server = folder.start("-c conf");
    let mut client = server.connect();
    server.signal(Signal::USR2);
    client.await_line(LDM);
    assert_eq!(server.await_exit().code(), Some(0));
}

#[test]
fn a_lame_duck_outlasts_terminate_but_not_interrupt() {
    let folder = Folder::with("lame_duck_duration: 2h, lame_duck_grace_period: 1h");
    let mut server = folder.start("-c conf");
    let mut client = server.connect();
    server.signal(Signal::USR2);
    client.await_line(LDM);
    server.signal(Signal::TERM);
    server.await_line("Lame duck mode goes on");
    client.exchange("");
    server.signal(Signal::INT);
    assert_eq!(server.await_exit().code(), Some(0));
}

#[test]
fn the_signal_flag_reaches_a_server_by_pid_or_pid_file() {
    let folder = Folder::with("");
    for (name, trapped) in [
        ("reload", "hangup"),
        ("reopen", "user defined signal 1"),
        ("ldm", "user defined signal 2"),
        ("term", "terminated"),
        ("quit", "interrupt"),
    ] {
        let mut server = folder.start("-P pid");
        assert_eq!(folder.run(&format!("--signal {name}=pid")), (0, String::new()));
        server.await_line(&format!("Trapped {trapped:?} signal"));
    }
    let mut server = folder.start("");
    assert_eq!(folder.run(&format!("-sl=stop={}", server.child.id())).0, 0);
    assert_eq!(server.await_exit().signal(), Some(Signal::KILL.as_raw()));
}

#[test]
fn the_signal_flag_says_what_is_wrong() {
    for (request, part) in [
        ("restart=conf", "unknown signal \"restart\""),
        ("reload=missing", "cannot read the pid file missing"),
        ("reload=conf", "conf does not hold a process id"),
    ] {
        let (code, said) = Folder::with("debug: on").run(&format!("--signal {request}"));
        assert!(code == 1 && said.contains(part), "{said}");
    }
}
