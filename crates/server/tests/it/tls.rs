//! TLS on the client port.

use std::time::Duration;

use async_nats::ConnectOptions;
use futures_util::StreamExt;
use gnatwire::{Server, ServerBuilder};
use gnatwire_testkit::certificates::{Authority, Issued};
use gnatwire_transport::{
    ClientCertificates, HandshakeError, HandshakeFirst, Pem, Stream, TlsConnector, TlsOptions,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{eventually, listening};

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const HELLO: &[u8] = b"CONNECT {\"verbose\":false}\r\nPING\r\n";

pub(crate) fn showing(issued: &Issued) -> TlsOptions {
    let (certificate, key) = (Pem::memory(&issued.certificate), Pem::memory(&issued.key));
    TlsOptions::new().identity(certificate, key).timeout(PATIENCE)
}

fn server_tls(authority: &Authority) -> TlsOptions {
    showing(&authority.issue(&["127.0.0.1"])).ca(Pem::memory(authority.pem()))
}

async fn dial(server: &Server) -> Stream {
    Stream::dial(&server.local_addr().unwrap().into()).await.unwrap()
}

pub(crate) async fn secure(
    stream: Stream,
    authority: &Authority,
) -> Result<Stream, HandshakeError> {
    let options = TlsOptions::new().ca(Pem::memory(authority.pem())).timeout(PATIENCE);
    TlsConnector::new(&options).unwrap().connect(stream, "127.0.0.1").await
}

pub(crate) async fn line(stream: &mut Stream) -> String {
    let mut line = Vec::new();
    while !line.ends_with(b"\r\n") {
        line.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(line).unwrap()
}

/// A plain connection that has read its INFO.
async fn greeted(server: &Server) -> (Stream, serde_json::Value) {
    let mut stream = dial(server).await;
    let info = serde_json::from_str(line(&mut stream).await.strip_prefix("INFO ").unwrap());
    (stream, info.unwrap())
}

pub(crate) async fn assert_served(stream: &mut Stream) {
    stream.write_all(HELLO).await.unwrap();
    stream.flush().await.unwrap();
    assert_eq!(line(stream).await, "PONG\r\n");
}

/// All that the server says before it closes or resets the connection.
pub(crate) async fn last_words(mut stream: Stream) -> String {
    let mut words = Vec::new();
    let _ = tokio::time::timeout(PATIENCE / 2, stream.read_to_end(&mut words)).await.unwrap();
    String::from_utf8_lossy(&words).into_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_real_client_gets_large_messages_with_its_certificate_and_nothing_without() {
    let (authority, folder) = (Authority::new(), tempfile::tempdir().unwrap());
    let (certificate, key) = authority.issue(&["client"]).write(folder.path(), "client");
    for first in [HandshakeFirst::Never, HandshakeFirst::Always] {
        let tls = server_tls(&authority).client_certificates(ClientCertificates::Required);
        let server = listening().tls(tls.handshake_first(first)).start().await.unwrap();
        let (url, ca) = (server.url().unwrap(), authority.write(folder.path()));
        let options = || match ConnectOptions::new().add_root_certificates(ca.clone()) {
            options if first == HandshakeFirst::Always => options.tls_first(),
            options => options,
        };
        assert!(options().connect(url).await.is_err());

        let options = options().add_client_certificate(certificate.clone(), key.clone());
        let client = options.connect(url).await.unwrap();
        let mut messages = client.subscribe("a").await.unwrap();
        for len in [0, 16_384, 1 << 20, 1] {
            let payload: Vec<u8> = (0..len).map(|n| (n % 251) as u8).collect();
            client.publish("a", payload.clone().into()).await.unwrap();
            assert!(messages.next().await.unwrap().payload == payload);
        }
    }
}

#[tokio::test]
async fn plain_text_on_a_tls_port_is_told_so_and_never_routed() {
    for first in [HandshakeFirst::Never, HandshakeFirst::Always, HandshakeFirst::AUTO] {
        let tls = server_tls(&Authority::new()).handshake_first(first);
        let server = listening().tls(tls).start().await.unwrap();
        let mut stream = dial(&server).await;
        stream.write_all(b"CONNECT {}\r\nPUB a 0\r\n\r\nPING\r\n").await.unwrap();
        let words = last_words(stream).await;
        assert!(words.ends_with("-ERR 'Secure Connection - TLS Required'\r\n"), "{words}");
        assert_eq!(words.contains("INFO"), first != HandshakeFirst::Always);
        assert_eq!(server.stats().traffic.in_msgs, 0);
    }
}

#[tokio::test]
async fn optional_tls_serves_both_kinds_of_client() {
    let authority = Authority::new();
    let server = listening().tls(server_tls(&authority)).allow_non_tls(true).start().await.unwrap();
    let (mut plain, info) = greeted(&server).await;
    assert!(info["tls_available"] == true && info["tls_required"] != true, "{info}");
    assert_served(&mut plain).await;
    assert_served(&mut secure(greeted(&server).await.0, &authority).await.unwrap()).await;
}

#[tokio::test]
async fn behind_a_proxy_tls_is_offered_without_a_certificate() {
    let server = listening().allow_non_tls(true).start().await.unwrap();
    let (mut plain, info) = greeted(&server).await;
    assert!(info["tls_available"] == true && info["tls_required"] != true, "{info}");
    assert_served(&mut plain).await;
}

#[tokio::test]
async fn a_fallback_serves_those_who_start_and_those_who_wait() {
    let authority = Authority::new();
    let with = |first| listening().tls(server_tls(&authority).handshake_first(first)).start();
    let server = with(HandshakeFirst::Fallback(PATIENCE)).await.unwrap();
    let mut eager = secure(dial(&server).await, &authority).await.unwrap();
    assert!(line(&mut eager).await.starts_with("INFO "));
    assert_served(&mut eager).await;

    let server = with(HandshakeFirst::AUTO).await.unwrap();
    let (waiting, info) = greeted(&server).await;
    assert_eq!(info["tls_required"], true);
    assert_served(&mut secure(waiting, &authority).await.unwrap()).await;
}

#[tokio::test]
async fn malformed_repeated_and_reordered_handshakes_end_only_their_own_connection() {
    let authority = Authority::new();
    let server = listening().tls(server_tls(&authority)).start().await.unwrap();
    let mut bystander = secure(greeted(&server).await.0, &authority).await.unwrap();
    let empty_hello = &b"\x16\x03\x01\x00\x04\x01\0\0\0"[..];
    let finished_first = b"\x16\x03\x03\x00\x05\x14\0\0\x01a";
    let huge_hello = b"\x16\x03\x01\x00\x04\x01\xff\xff\xff";
    for bad in [empty_hello, finished_first, huge_hello, b"\x16\xff\xff\xff\xff"] {
        let (mut stream, _) = greeted(&server).await;
        stream.write_all(&[bad, HELLO].concat()).await.unwrap();
        assert!(!last_words(stream).await.contains("PONG"));
    }

    // INFO comes first here, which a client that starts with TLS cannot read.
    assert!(secure(dial(&server).await, &authority).await.is_err());
    let mut twice = secure(greeted(&server).await.0, &authority).await.unwrap();
    twice.write_all(&[empty_hello, b"\r\n"].concat()).await.unwrap();
    assert_eq!(last_words(twice).await, "-ERR 'Unknown Protocol Operation'\r\n");

    assert_served(&mut bystander).await;
    eventually(|| server.connections().len() == 1).await;
}

#[tokio::test]
async fn a_handshake_counts_as_a_connection() {
    let (authority, mut options) = (Authority::new(), gnatwire::Options::default());
    options.max_connections = 1;
    let server = listening().options(options).tls(server_tls(&authority)).start().await.unwrap();
    let (mut slow, _) = greeted(&server).await;
    slow.write_all(b"\x16\x03").await.unwrap();
    assert_eq!(
        last_words(greeted(&server).await.0).await,
        "-ERR 'maximum connections exceeded'\r\n"
    );

    slow.shutdown().await.unwrap();
    assert_eq!(last_words(slow).await, "");
    assert_served(&mut secure(greeted(&server).await.0, &authority).await.unwrap()).await;
}

#[tokio::test]
async fn a_handshake_that_never_starts_or_never_ends_times_out() {
    let tls = server_tls(&Authority::new()).timeout(Duration::from_millis(20));
    let server =
        listening().tls(tls.handshake_first(HandshakeFirst::Always)).start().await.unwrap();
    for start in [&b""[..], b"\x16\x03"] {
        let mut stream = dial(&server).await;
        stream.write_all(start).await.unwrap();
        assert_eq!(last_words(stream).await, "");
    }
}

#[tokio::test]
async fn too_many_handshakes_from_one_address_are_throttled() {
    let mut tls = server_tls(&Authority::new());
    tls.connection_rate_limit = 1;
    let server = listening().tls(tls).start().await.unwrap();
    let mut answers = Vec::new();
    for _ in 0..20 {
        let (mut stream, _) = greeted(&server).await;
        stream.write_all(b"\x16\xff\xff\xff\xff").await.unwrap();
        answers.push(last_words(stream).await.contains("Connection throttling is active"));
    }
    assert!(!answers[0] && answers.contains(&true), "{answers:?}");
}

#[tokio::test]
async fn shutdown_does_not_wait_for_a_handshake() {
    let server = listening().tls(server_tls(&Authority::new())).start().await.unwrap();
    let (silent, _) = greeted(&server).await;
    tokio::time::timeout(PATIENCE / 2, server.shutdown()).await.unwrap();
    assert_eq!(last_words(silent).await, "");
}

#[tokio::test]
async fn a_reload_renews_the_certificate_and_a_bad_one_changes_nothing() {
    let (old, new, folder) = (Authority::new(), Authority::new(), tempfile::tempdir().unwrap());
    let (certificate, key) = old.issue(&["127.0.0.1"]).write(folder.path(), "server");
    let tls = TlsOptions::new().identity(&certificate, key).timeout(PATIENCE);
    let builder: ServerBuilder = listening().tls(tls);
    let server = builder.clone().start().await.unwrap();
    let mut early = secure(greeted(&server).await.0, &old).await.unwrap();

    let renewed = new.issue(&["127.0.0.1"]);
    std::fs::write(&certificate, &renewed.certificate).unwrap();
    let error = server.reload(builder.clone()).await.unwrap_err().to_string();
    assert!(error.contains("server-key.pem") && error.contains("does not match"), "{error}");
    secure(greeted(&server).await.0, &old).await.unwrap();

    renewed.write(folder.path(), "server");
    server.reload(builder).await.unwrap();
    assert!(secure(greeted(&server).await.0, &old).await.is_err());
    assert_served(&mut secure(greeted(&server).await.0, &new).await.unwrap()).await;
    assert_served(&mut early).await;
}

#[tokio::test]
async fn a_reload_turns_tls_on_and_off_for_new_connections() {
    let (authority, server) = (Authority::new(), listening().start().await.unwrap());
    server.reload(listening().tls(server_tls(&authority))).await.unwrap();
    assert_served(&mut secure(greeted(&server).await.0, &authority).await.unwrap()).await;
    server.reload(listening()).await.unwrap();
    assert_served(&mut greeted(&server).await.0).await;
}
