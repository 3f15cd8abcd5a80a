use std::io::ErrorKind;
use std::net::TcpListener;

use gnatwire::{Server, StartError};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use crate::{eventually, listening};

/// A server, with an idle client and half a request on its monitoring port.
async fn busy_server() -> (Server, [TcpStream; 2]) {
    let server = listening().monitor("127.0.0.1:0").start().await.unwrap();
    let client = TcpStream::connect(server.local_addr().unwrap()).await.unwrap();
    let monitor = server.monitor_url().unwrap().trim_start_matches("http://");
    let mut http = TcpStream::connect(monitor).await.unwrap();
    http.write_all(b"GET /va").await.unwrap();
    eventually(|| alive_tasks() == 6).await;
    (server, [client, http])
}

fn alive_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

fn assert_ports_are_free(streams: &[TcpStream; 2]) {
    for stream in streams {
        TcpListener::bind(stream.peer_addr().unwrap()).unwrap();
    }
}

async fn assert_closed(streams: [TcpStream; 2]) {
    for mut stream in streams {
        let end = stream.read_to_end(&mut Vec::new()).await;
        assert!(end.is_ok() || end.is_err_and(|error| error.kind() == ErrorKind::ConnectionReset));
    }
}

#[tokio::test]
async fn a_server_without_a_port_has_no_url_and_only_the_tasks_for_links_and_the_system_account() {
    let server = Server::builder().start().await.unwrap();
    assert_eq!((server.url(), server.monitor_url(), alive_tasks()), (None, None, 2));
}

#[tokio::test]
async fn shutdown_leaves_no_task_port_or_connection() {
    let (server, streams) = busy_server().await;
    server.shutdown().await;
    assert_eq!(alive_tasks(), 0);
    assert_ports_are_free(&streams);
    assert_closed(streams).await;
}

#[tokio::test]
async fn dropping_the_server_frees_its_ports_at_once_and_ends_its_tasks() {
    let (server, streams) = busy_server().await;
    let mut subscription = server.client().subscribe(">").await.unwrap();
    drop(server);
    assert_ports_are_free(&streams);
    assert!(subscription.next().await.is_none());
    eventually(|| alive_tasks() == 0).await;
    assert_closed(streams).await;
}

#[test]
fn a_server_may_outlive_its_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (server, _streams) = runtime.block_on(busy_server());
    drop(runtime);
    assert_eq!(server.stats().connections, 0);
}

#[tokio::test]
async fn servers_in_one_process_share_nothing() {
    let (a, b) = (listening().start().await.unwrap(), listening().start().await.unwrap());
    let subscription = a.client().subscribe(">").await.unwrap();
    b.client().publish("x", "").await.unwrap();
    assert_eq!(subscription.pending(), 0);
    assert!(a.id() != b.id() && a.url() != b.url());
}

#[tokio::test]
async fn a_failed_start_says_why_and_leaves_nothing() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let error = listening().monitor(address).start().await.unwrap_err();
    assert!(matches!(&error, StartError::Listen(error) if error.kind() == ErrorKind::AddrInUse));
    assert!(error.to_string().contains(&address.to_string()));
    assert_eq!(alive_tasks(), 0);

    let error = Server::builder().listen("4222").start().await.unwrap_err();
    assert_eq!(error.to_string(), "\"4222\" is not HOST:PORT: it has no port");
    assert!(matches!(Server::builder().name("a b").start().await, Err(StartError::Options(_))));
}

#[tokio::test]
async fn lame_duck_mode_refuses_new_clients_and_ends_with_the_last_old_one() {
    let server = listening().start().await.unwrap();
    let address = server.local_addr().unwrap();
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(b"CONNECT {\"protocol\":1}\r\nPING\r\n").await.unwrap();
    let mut lines = BufReader::new(stream).lines();
    while lines.next_line().await.unwrap().unwrap() != "PONG" {}

    let leave = async move {
        while !lines.next_line().await.unwrap().unwrap().contains("\"ldm\":true") {}
        assert!(TcpStream::connect(address).await.is_err());
    };
    tokio::join!(server.lame_duck(), leave);
    assert_eq!(alive_tasks(), 0);
}
