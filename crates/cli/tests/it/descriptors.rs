//! Running out of file descriptors.
#![cfg(target_os = "linux")]

use std::io::Read;
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::time::Instant;

use gnatwire_testkit::{Client, Usage, http_get};
use rustix::process::Signal;

use crate::harness::{Folder, LOOPBACK, PROGRAM, Process, eventually};

const LIMIT: usize = 64;
const CONF: &str = "ports_file_dir: ., http: 127.0.0.1:-1, max_connections: 1000, ";

/// With a hard limit, which the server cannot raise. Returns its ports for clients and monitoring.
fn start(folder: &Folder) -> (Process, SocketAddr, SocketAddr) {
    let mut shell = Command::new("sh");
    let script = format!(r#"ulimit -n {LIMIT} && exec "$0" "$@""#);
    shell.args(["-c", &script, PROGRAM, "-c", "conf", "--threads", "2"]).args(LOOPBACK);
    let mut server = Process::spawn(shell.current_dir(folder.path("")).stderr(Stdio::piped()));
    server.await_line("Server is ready");
    let (clients, monitor) = (port(folder, &server, "nats"), port(folder, &server, "monitoring"));
    (server, clients, monitor)
}

fn port(folder: &Folder, server: &Process, service: &str) -> SocketAddr {
    let ports = folder.ports(server);
    ports[service][0].as_str().unwrap().split_once("://").unwrap().1.parse().unwrap()
}

/// Takes every descriptor, and leaves more connections waiting for one.
fn exhaust(server: &mut Process, clients: SocketAddr) -> Vec<TcpStream> {
    let crowd = (0..LIMIT).map(|_| TcpStream::connect(clients).unwrap()).collect();
    server.await_line("Too many open files");
    crowd
}

#[test]
fn by_default_clients_are_refused_before_they_take_the_last_descriptor() {
    let folder = Folder::with("ports_file_dir: ., http: 127.0.0.1:-1");
    let (server, clients, monitor) = start(&folder);
    let _crowd: Vec<_> = (0..LIMIT / 2).map(|_| server.connect()).collect();
    let mut told = String::new();
    TcpStream::connect(clients).unwrap().read_to_string(&mut told).unwrap();
    assert!(told.ends_with("-ERR 'maximum connections exceeded'\r\n"), "{told}");
    http_get(monitor, "/healthz").unwrap();
}

#[test]
fn old_clients_and_routes_go_on_and_new_ones_wait_without_a_busy_loop() {
    let cluster = "cluster { name: c, listen: 127.0.0.1:-1";
    let folder = Folder::with(&format!("{CONF}{cluster} }}"));
    let (mut server, clients, monitor) = start(&folder);
    let route = port(&folder, &server, "cluster");
    let other_folder = Folder::with(&format!("{CONF}{cluster}, routes: [\"nats://{route}\"] }}"));
    let other = other_folder.start("-c conf");
    let (mut near, mut far) = (server.connect(), other.connect());
    near.exchange("SUB news 1\r\n");
    let other_monitor = port(&other_folder, &other, "monitoring");
    eventually(|| {
        http_get(other_monitor, "/routez?subs=1").unwrap().contains("news").then_some(())
    });

    let crowd = exhaust(&mut server, clients);
    let (began, before) = (Instant::now(), Usage::of(server.child.id()).unwrap());
    server.await_line("retrying in 1s");
    let used = Usage::of(server.child.id()).unwrap().cpu - before.cpu;
    assert!(used < began.elapsed() / 4, "it took {used:?} of {:?}", began.elapsed());
    far.exchange("PUB news 2\r\nhi\r\n");
    assert_eq!(near.await_line("MSG"), "MSG news 1 2");

    drop(crowd);
    server.connect();
    http_get(monitor, "/healthz").unwrap();
    server.signal(Signal::TERM);
    assert!(server.await_exit().success());
    let complaints = server.log.iter().filter(|line| line.contains("Too many open files"));
    assert!(complaints.count() < 50, "{:#?}", server.log);
}

#[test]
fn streams_keep_what_they_acknowledged_and_take_more_afterwards() {
    let folder = Folder::with(&format!("{CONF}jetstream {{ store_dir: data }}"));
    let (mut server, clients, monitor) = start(&folder);
    let mut client = Client::connect(clients).unwrap();
    let publish = |client: &mut Client| client.request("S", &[], "hi").unwrap().json().unwrap();
    client.api("STREAM.CREATE.S", r#"{"name":"S"}"#).unwrap();
    assert_eq!(publish(&mut client)["seq"], 1);

    let crowd = exhaust(&mut server, clients);
    // Whether a write still finds a descriptor depends on the store's cache. It must be answered.
    let stored = (0..20).filter(|_| publish(&mut client).get("error").is_none()).count();
    client.api("STREAM.MSG.GET.S", r#"{"seq":1}"#).unwrap();
    let refusal = client.api("STREAM.CREATE.T", r#"{"name":"T"}"#).err();
    assert!(refusal.is_none_or(|error| error.to_string().contains("err_code")));

    drop(crowd);
    let sequence = eventually(|| publish(&mut client)["seq"].as_u64().filter(|&it| it > 0));
    assert_eq!(sequence, stored as u64 + 2);
    let mut newcomer = Client::connect(clients).unwrap();
    eventually(|| newcomer.api("STREAM.CREATE.T", r#"{"name":"T"}"#).ok());
    eventually(|| http_get(monitor, "/healthz").ok());
}
