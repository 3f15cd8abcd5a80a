use std::io::{Write, read_to_string};
use std::net::TcpStream;
use std::process::Command;

use gnatwire_testkit::certificates::Authority;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Folder, LOOPBACK, PROGRAM, Process};

#[test]
fn clients_meet_the_file_under_the_flags() {
    let folder = Folder::with("listen: 127.0.0.1:1, server_name: file, max_payload: $LIMIT");
    let mut command = folder.command(PROGRAM, "-c conf --name=flag --threads 1");
    let mut server = Process::spawn(command.env("LIMIT", "2KB"));
    server.await_line("Server is ready");
    let mut client = server.connect();
    assert_eq!(client.info["server_name"], "flag");
    assert_eq!(client.info["max_payload"], 2048);
    client.send("SUB a 1\r\nPUB a 2\r\nhi\r\n");
    assert_eq!(client.await_line("MSG"), "MSG a 1 2");
}

#[test]
fn the_pid_and_ports_files_exist_from_ready_to_exit() {
    let folder = Folder::with("");
    let link = folder.path("nats-server");
    std::os::unix::fs::symlink(PROGRAM, &link).unwrap();
    let mut server = Process::spawn(&mut folder.command(link, "-m -1 -P pid --ports_file_dir ."));
    server.await_line("Server is ready");
    assert_eq!(folder.read("pid"), server.child.id().to_string());
    let ports_file = format!("nats-server_{}.ports", server.child.id());
    let ports: Value = serde_json::from_str(&folder.read(&ports_file)).unwrap();
    assert_eq!(ports["nats"], json!([format!("nats://{}", server.address())]));

    let monitor = ports["monitoring"][0].as_str().unwrap().strip_prefix("http://").unwrap();
    let mut http = TcpStream::connect(monitor).unwrap();
    write!(http, "GET /varz HTTP/1.1\r\nHost: {monitor}\r\nConnection: close\r\n\r\n").unwrap();
    assert!(read_to_string(http).unwrap().starts_with("HTTP/1.1 200"));

    server.signal(Signal::TERM);
    server.await_exit();
    assert!(!folder.path("pid").exists() && !folder.path(&ports_file).exists());
}

#[test]
fn the_ports_file_lists_every_listener_with_its_scheme() {
    let listeners = "ports_file_dir: ., cluster { listen: 127.0.0.1:-1, tls: $T }
                     leafnodes { listen: 127.0.0.1:-1, tls: $T }
                     websocket { listen: 127.0.0.1:-1, no_tls: true, tls: $T }, tls: $T";
    let secure = format!("T: {{ cert_file: cert, key_file: key, ca_file: ca }}, {listeners}");
    for (conf, plain, websocket) in
        [(listeners.replace(", tls: $T", ""), "nats", "ws"), (secure, "tls", "wss")]
    {
        let (folder, authority) = (Folder::with(&conf), Authority::new());
        let issued = authority.issue(&["localhost"]);
        std::fs::write(folder.path("cert"), issued.certificate).unwrap();
        std::fs::write(folder.path("key"), issued.key).unwrap();
        std::fs::write(folder.path("ca"), authority.pem()).unwrap();
        let server = folder.start("-c conf");
        let ports = folder.ports(&server);
        for (service, scheme) in
            [("nats", plain), ("cluster", plain), ("leafnodes", plain), ("websocket", websocket)]
        {
            let (found, address) = ports[service][0].as_str().unwrap().split_once("://").unwrap();
            assert_eq!(found, scheme, "{ports}");
            TcpStream::connect(address).unwrap();
        }
    }
}

#[test]
fn a_taken_port_is_fatal_and_leaves_the_owners_pid_file() {
    let folder = Folder::with("");
    let owner = folder.start("-P pid");
    let port = owner.address().replace("127.0.0.1:", "");
    let (code, said) = folder.run(&format!("-p {port} -P pid -l log"));
    assert_eq!(code, 1);
    assert!(said.contains(&port) && folder.read("log").contains("[FTL]"), "{said}");
    assert_eq!(folder.read("pid"), owner.child.id().to_string());
}

#[test]
fn a_file_that_cannot_be_written_is_fatal() {
    for flags in ["-P no/pid", "-P pid --ports_file_dir no", "-l no/log"] {
        let folder = Folder::with("");
        let (code, said) = folder.run(flags);
        assert!(code == 1 && said.contains(" no/") && !said.contains("is ready"), "{said}");
        assert!(!folder.path("pid").exists());
    }
}

#[test]
fn it_starts_again_on_its_port_after_being_killed() {
    let folder = Folder::with("");
    let mut first = folder.start("-P pid");
    let _lingering = first.connect();
    first.signal(Signal::KILL);
    first.await_exit();
    let second = folder.start(&format!("-P pid -p {}", first.address().replace("127.0.0.1:", "")));
    second.connect();
    assert_eq!(folder.read("pid"), second.child.id().to_string());
}

#[test]
fn a_low_soft_limit_on_descriptors_does_not_limit_connections() {
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 32 && exec "$0" "$@""#, PROGRAM]).args(LOOPBACK);
    let mut server = Process::spawn(shell.stderr(std::process::Stdio::piped()));
    server.await_line("Server is ready");
    let mut clients: Vec<_> = (0..64).map(|_| server.connect()).collect();
    clients.iter_mut().for_each(|client| client.exchange(""));
}
