//! The WebSocket port. The official client is tried from a browser by `cargo xtask interop`.

use std::time::Duration;

use gnatwire::links::{LeafOptions, Remote};
use gnatwire::{Server, ServerBuilder};
use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{Address, Pem, Stream, TlsOptions, Url, WebSocketOptions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::tls::{HELLO, PATIENCE, last_words, line, secure, showing};
use crate::{connect, eventually, listening};

const REQUEST: &str = "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n\
    Connection: Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
    Sec-WebSocket-Version: 13\r\n\r\n";

fn options() -> WebSocketOptions {
    let mut options = WebSocketOptions::new(Address::new("127.0.0.1", 0));
    options.handshake_timeout = PATIENCE;
    options
}

fn serving(options: WebSocketOptions) -> ServerBuilder {
    listening().websocket(options)
}

fn with(header: &str) -> String {
    REQUEST.replace("Host:", &format!("{header}\r\nHost:"))
}

async fn dial(server: &Server) -> Stream {
    let url: Url = server.websocket_url().unwrap().parse().unwrap();
    Stream::dial(&url.address(0)).await.unwrap()
}

/// A client's frame, of less than 126 bytes.
fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let head = [first, 0x80 | payload.len() as u8, 7, 7, 7, 7];
    head.into_iter().chain(payload.iter().map(|byte| byte ^ 7)).collect()
}

async fn read_frame(stream: &mut Stream) -> String {
    assert_eq!(stream.read_u8().await.unwrap(), 0x82);
    let len = match stream.read_u8().await.unwrap() {
        126 => stream.read_u16().await.unwrap(),
        short => short.into(),
    };
    let mut payload = vec![0; len.into()];
    stream.read_exact(&mut payload).await.unwrap();
    String::from_utf8(payload).unwrap()
}

/// Makes the request, and returns the INFO that follows.
async fn open(stream: &mut Stream, request: &str) -> serde_json::Value {
    stream.write_all(request.as_bytes()).await.unwrap();
    assert_eq!(line(stream).await, "HTTP/1.1 101 Switching Protocols\r\n");
    while line(stream).await != "\r\n" {}
    serde_json::from_str(read_frame(stream).await.strip_prefix("INFO ").unwrap()).unwrap()
}

async fn say(stream: &mut Stream, text: &[u8]) -> String {
    stream.write_all(&frame(0x82, text)).await.unwrap();
    read_frame(stream).await
}

async fn refusal(server: &Server, request: &[u8]) -> String {
    let mut stream = dial(server).await;
    stream.write_all(request).await.unwrap();
    last_words(stream).await
}

#[tokio::test]
async fn messages_reach_a_websocket_whose_lines_span_frames() {
    let mut options = options();
    options.advertise = Some(Address::new("edge.test", 443));
    let server = serving(options).start().await.unwrap();
    let mut stream = dial(&server).await;
    let info = open(&mut stream, REQUEST).await;
    assert!(info["host"] == "edge.test" && info["port"] == 443, "{info}");

    let pieces = [frame(0x01, b"CONNECT {\"verbose\":false}\r"), frame(0x80, b"\nSUB a")];
    stream.write_all(&pieces.concat()).await.unwrap();
    assert_eq!(say(&mut stream, b" 1\r\nPING\r\n").await, "PONG\r\n");
    let client = connect(&server).await;
    client.publish("a", "hi".into()).await.unwrap();
    assert_eq!(read_frame(&mut stream).await, "MSG a 1 2\r\nhi\r\n");
}

#[tokio::test]
async fn a_frame_of_any_length_meets_the_protocols_own_limits() {
    let server = serving(options()).start().await.unwrap();
    let mut stream = dial(&server).await;
    open(&mut stream, REQUEST).await;
    stream.write_all(b"\x82\xff\x7f\0\0\0\0\0\0\0\0\0\0\0CONNECT ").await.unwrap();
    stream.write_all(&[b'a'; 40_000]).await.unwrap();
    assert!(last_words(stream).await.contains("-ERR 'maximum control line exceeded'"));
}

#[tokio::test]
async fn malformed_repeated_and_reordered_handshakes_end_only_their_own_connection() {
    let server = serving(options()).start().await.unwrap();
    let mut bystander = dial(&server).await;
    open(&mut bystander, REQUEST).await;
    for (request, status) in [
        (HELLO.to_vec(), "400"),
        ([&frame(0x82, HELLO), REQUEST.as_bytes()].concat(), "400"),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "400"),
        (b"\x16\x03\x01".to_vec(), "400"),
        (REQUEST.replace("GET /", "GET /leafnode").into(), "404"),
    ] {
        let words = refusal(&server, &request).await;
        assert!(words.starts_with(&format!("HTTP/1.1 {status}")), "{words}");
    }
    for after in [REQUEST.as_bytes(), HELLO, &frame(0x80, HELLO), &frame(0xc2, HELLO)] {
        let words = refusal(&server, &[REQUEST.as_bytes(), after].concat()).await;
        assert!(words.matches("HTTP/1.1").count() == 1 && !words.contains("PONG"), "{words}");
    }
    assert_eq!(say(&mut bystander, HELLO).await, "PONG\r\n");
    eventually(|| server.connections().len() == 1).await;
}

#[tokio::test]
async fn cookies_stand_in_for_what_connect_leaves_out() {
    let config = "listen: 127.0.0.1:-1, authorization { user: ann, password: secret }
        websocket { listen: 127.0.0.1:-1, no_tls: true, user_cookie: u, pass_cookie: p }";
    let config = gnatwire::Config::parse(config).unwrap();
    let server = Server::builder().config(&config).start().await.unwrap();
    for (cookie, answer) in
        [("u=ann; p=secret", "PONG\r\n"), ("u=ann; p=wrong", "-ERR 'Authorization Violation'\r\n")]
    {
        let mut stream = dial(&server).await;
        open(&mut stream, &with(&format!("Cookie: {cookie}"))).await;
        assert_eq!(say(&mut stream, HELLO).await, answer);
    }
}

#[tokio::test]
async fn websockets_have_their_own_ping_interval() {
    let (mut options, mut broker) = (options(), gnatwire::Options::default());
    options.ping_interval = Some(Duration::from_millis(10));
    (broker.ping_interval, broker.ping_max) = (100 * PATIENCE, 1000);
    let server = serving(options).options(broker).start().await.unwrap();
    let mut stream = dial(&server).await;
    open(&mut stream, REQUEST).await;
    stream.write_all(&frame(0x82, b"CONNECT {\"verbose\":false}\r\n")).await.unwrap();
    for _ in 0..3 {
        let ping = tokio::time::timeout(PATIENCE, read_frame(&mut stream)).await;
        assert_eq!(ping.unwrap(), "PING\r\n");
    }
}

#[tokio::test]
async fn a_reload_changes_certificates_and_origins_but_not_the_port() {
    let (old, new) = (Authority::new(), Authority::new());
    let secured = |authority: &Authority| options().tls(showing(&authority.issue(&["127.0.0.1"])));
    let server = serving(secured(&old)).start().await.unwrap();
    assert!(server.websocket_url().unwrap().starts_with("wss://"));
    assert!(!refusal(&server, REQUEST.as_bytes()).await.contains("HTTP"));
    let request = with("Origin: https://old.test");
    let mut early = secure(dial(&server).await, &old).await.unwrap();
    assert_eq!(open(&mut early, &request).await["tls_required"], true);

    let mut moved = secured(&new);
    moved.listen.host = "localhost".into();
    for (refused, name) in
        [(serving(moved), "listen"), (listening(), "listen"), (serving(options()), "TLS")]
    {
        let error = server.reload(refused).await.unwrap_err().to_string();
        assert!(error.contains("websocket") && error.contains(name), "{error}");
    }
    secure(dial(&server).await, &old).await.unwrap();

    let strict = secured(&new).allow_origin("https://new.test".parse().unwrap());
    server.reload(serving(strict)).await.unwrap();
    let mut late = secure(dial(&server).await, &new).await.unwrap();
    late.write_all(request.as_bytes()).await.unwrap();
    assert!(last_words(late).await.starts_with("HTTP/1.1 403"));
    assert_eq!(say(&mut early, HELLO).await, "PONG\r\n");
}

#[tokio::test]
async fn a_leaf_node_links_through_the_websocket_port() {
    let authority = Authority::new();
    let secured = options().tls(showing(&authority.issue(&["127.0.0.1"])));
    let leaves = LeafOptions::default().listen(Address::new("127.0.0.1", 0));
    let hub = serving(secured).leafnodes(leaves).start().await.unwrap();
    let mut alerts = hub.client().subscribe("alerts").await.unwrap();

    let remote = Remote::new(hub.websocket_url().unwrap().parse().unwrap());
    let remote = remote.tls(TlsOptions::new().ca(Pem::memory(authority.pem())));
    let leaf = Server::builder().leafnodes(LeafOptions::default().remote(remote));
    let leaf = leaf.start().await.unwrap();
    eventually(|| !hub.links().links().is_empty() && !leaf.links().links().is_empty()).await;
    hub.links().flush().await;
    leaf.client().publish("alerts", "hot").await.unwrap();
    let alert = tokio::time::timeout(PATIENCE, alerts.next()).await.unwrap();
    assert_eq!(alert.unwrap().unwrap().payload, "hot");
    assert!(hub.connections().is_empty(), "a leaf is not a client");
}
