use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Client, Folder, PROGRAM, Process};

#[test]
fn lines_have_nats_servers_form() {
    for (flags, time) in [("", "0000/00/00 00:00:00.000000 "), ("-T=false", "")] {
        let folder = Folder::with("");
        let server = folder.start(flags);
        let line = server.log.last().unwrap();
        let rest = line.strip_prefix(&format!("[{}] ", server.child.id())).unwrap();
        assert_eq!(rest.replace(char::is_numeric, "0"), format!("{time}[INF] Server is ready"));
    }
}

#[test]
fn debug_and_trace_are_separate_switches() {
    for (flags, expected) in
        [("", [false, false]), ("-D", [true, false]), ("-V", [false, true]), ("-DV", [true, true])]
    {
        let folder = Folder::with("");
        let mut server = folder.start(flags);
        server.connect().exchange("PUB a 0\r\n\r\n");
        server.signal(Signal::TERM);
        server.await_exit();
        assert_eq!(["[DBG]", "[TRC]"].map(|label| server.has_logged(label)), expected, "{flags}");
    }
}

#[test]
fn a_setting_without_effect_is_logged() {
    let folder = Folder::with("");
    assert!(folder.start("-sd data").has_logged("[WRN] -sd: \"store_dir\" has no effect"));
}

#[test]
fn the_log_file_is_reopened_after_being_moved() {
    let folder = Folder::with("");
    let mut server = folder.spawn("-l log");
    folder.await_text("log", "Server is ready");
    fs::rename(folder.path("log"), folder.path("log.1")).unwrap();
    server.signal(Signal::USR1);
    assert!(!folder.await_text("log", "File log re-opened").contains("Server is ready"));
    server.signal(Signal::TERM);
    server.await_exit();
    assert_eq!(server.log, [""; 0]);
}

#[test]
fn it_serves_with_nobody_reading_its_log() {
    let folder = Folder::with("");
    let (_, closed) = std::io::pipe().unwrap();
    let mut server =
        Process::spawn(folder.command(PROGRAM, "-DV --ports_file_dir .").stderr(closed));
    let ports = folder.await_text(&format!("gnatwire_{}.ports", server.child.id()), "nats://");
    let ports: Value = serde_json::from_str(&ports).unwrap();
    Client::connect(&ports["nats"][0].as_str().unwrap()["nats://".len()..]).exchange("");
    server.signal(Signal::TERM);
    assert_eq!(server.await_exit().code(), Some(0));
}

#[test]
fn json_lines_keep_a_clients_text_inside_their_message() {
    let folder = Folder::with("");
    let mut server = folder.start("--log_format json -V");
    let address = server.address();
    Client::connect(address.trim_end_matches("\"}")).exchange("PUB a 4\r\n\"\\\n}\r\n");
    server.signal(Signal::TERM);
    server.await_exit();
    let lines: Vec<Value> =
        server.log.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|it| it["pid"] == server.child.id()
        && it["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    assert!(
        lines
            .iter()
            .any(|it| it["level"] == "trace" && it["message"].as_str().unwrap().contains("PUB a"))
    );
    assert!(folder.run("--log_format xml").1.contains("\"text\" or \"json\""));
}
