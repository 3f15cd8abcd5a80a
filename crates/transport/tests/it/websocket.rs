//! The upgrade, and frames as another program sees them.

use gnatwire_transport::{
    Address, Endpoint, HandshakeError, Stream, Upgrade, WebSocketAcceptor, WebSocketOptions,
    WebSocketRequest,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{PATIENCE, assert_fails, pair};

const REQUEST: &str = "GET /a?b HTTP/1.1\r\nHost: nats.test\r\nUpgrade: WebSocket\r\n\
    Connection: keep-alive, Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
    Sec-WebSocket-Version: 13\r\n\r\n";

fn options() -> WebSocketOptions {
    let mut options = WebSocketOptions::new(Address::new("127.0.0.1", 0));
    options.handshake_timeout = PATIENCE;
    options
}

pub(crate) async fn upgrade(ends: (Stream, Stream), no_masking: bool) -> (Stream, Stream) {
    let (acceptor, mut request) =
        (WebSocketAcceptor::new(&options()).unwrap(), WebSocketRequest::default());
    request.no_masking = no_masking;
    let url = "ws://localhost/nats".parse().unwrap();
    let (server, client) =
        tokio::join!(acceptor.accept(ends.0, true), ends.1.request_leaf_websocket(&url, &request));
    let server = server.unwrap();
    assert!(server.endpoint == Endpoint::Leaf && server.stream.is_websocket());
    (server.stream, client.unwrap())
}

fn with(header: &str) -> String {
    REQUEST.replace("Host:", &format!("{header}\r\nHost:"))
}

/// The server's outcome, the head of its response, and the raw connection to it.
async fn ask(
    options: &WebSocketOptions,
    request: impl AsRef<[u8]>,
) -> (Result<Upgrade, HandshakeError>, String, Stream) {
    let (acceptor, (accepted, mut client)) =
        (WebSocketAcceptor::new(options).unwrap(), pair().await);
    let (outcome, head) = tokio::join!(acceptor.accept(accepted, false), async {
        client.write_all(request.as_ref()).await.unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await.unwrap().into());
        }
        if !head.starts_with("HTTP/1.1 101") {
            client.shutdown().await.unwrap();
        }
        head
    });
    (outcome, head, client)
}

#[tokio::test]
async fn an_upgrade_has_the_extra_headers_the_cookies_and_no_compression() {
    let mut options = options();
    options.compression = true;
    options.headers.push(("Strict-Transport-Security".into(), "max-age=1".into()));
    (options.cookies.jwt, options.cookies.token) = (Some("jwt".into()), Some("t".into()));
    let request = with(
        "Cookie: xjwt=1; jwt=a.b=\r\nCookie: t=\"s3\"\r\nSec-WebSocket-Extensions: permessage-deflate",
    );
    let (upgrade, head, _) = ask(&options, request).await;
    assert_eq!(
        head,
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\
         Strict-Transport-Security: max-age=1\r\n\r\n"
    );
    let Upgrade { endpoint, cookies, .. } = upgrade.unwrap();
    assert_eq!(
        (endpoint, &*cookies.jwt, &*cookies.token, &*cookies.user),
        (Endpoint::Client, "a.b=", "s3", "")
    );
}

#[tokio::test]
async fn a_bad_request_gets_its_status_and_cause() {
    for (request, status, cause) in [
        (REQUEST.replace("GET", "POST"), 405, "must be GET"),
        (REQUEST.replace("1.1", "1.0"), 400, "not an upgrade"),
        (REQUEST.replace(", Upgrade", ""), 400, "not an upgrade"),
        (REQUEST.replace(": 13", ": 8"), 400, "must be 13"),
        (REQUEST.replace("dGhl", ""), 400, "Key"),
        (with("Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ=="), 400, "one Sec-WebSocket-Key"),
        (with("Host: other"), 400, "one Host"),
        (REQUEST.replace("/a", "/a/leafnode"), 404, "no leaf nodes"),
        (REQUEST.replace("/a", "/mqtt"), 404, "MQTT"),
        (with(&format!("Cookie: {}", "a".repeat(33_000))), 431, "is over"),
        (with(&["A: b"; 100].join("\r\n")), 431, "is over"),
        ("CONNECT {}\r\n".to_owned(), 400, "not HTTP"),
        ("\r\n\r\n\r\n".to_owned(), 400, "not HTTP"),
        ("\x16\x03\x01".to_owned(), 400, "TLS on a ws:// port"),
    ] {
        let (outcome, head, _) = ask(&options(), request).await;
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{cause}: {head}");
        assert_fails(outcome, cause);
    }
}

#[tokio::test]
async fn origins_match_by_scheme_host_and_port() {
    let listed = options().allow_origin("https://App.test".parse().unwrap());
    let (mut same, mut both) = (options(), listed.clone());
    (same.same_origin, both.same_origin) = (true, true);
    for (options, origin, passes) in [
        (&options(), "null", true),
        (&listed, "https://app.test:443", true),
        (&listed, "http://app.test:443", false),
        (&listed, "https://app.test:444", false),
        (&listed, "https://app.test.evil.test", false),
        (&listed, "https://app.test@evil.test", false),
        (&listed, "https://app.test\r\nOrigin: https://evil.test", false),
        (&listed, "null", false),
        (&same, "http://NATS.test:80", true),
        (&same, "https://nats.test", false),
        (&same, "http://nats.test:81", false),
        (&both, "http://nats.test", false),
        (&both, "https://app.test", false),
    ] {
        let (_, head, _) = ask(options, with(&format!("Origin: {origin}"))).await;
        assert!(head.contains(if passes { "101 " } else { "403 " }), "{origin}: {head}");
    }
    assert!(ask(&both, REQUEST).await.0.is_ok(), "only browsers send an origin");
}

#[test]
fn a_header_cannot_break_the_response() {
    for (name, value) in [
        ("A", "b\r\nC: d"),
        ("A b", "c"),
        ("", "a"),
        ("UPGRADE", "a"),
        ("Sec-WebSocket-Protocol", "a"),
    ] {
        let mut options = options();
        options.headers.push((name.into(), value.into()));
        assert_fails(WebSocketAcceptor::new(&options), "the header");
    }
}

#[tokio::test]
async fn a_frame_of_any_length_is_handed_over_as_it_comes() {
    let exabytes = b"\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xff\0\0\0\0a";
    let (upgrade, _, _client) = ask(&options(), [REQUEST.as_bytes(), exabytes].concat()).await;
    assert_eq!(upgrade.unwrap().stream.read_u8().await.unwrap(), b'a');
}

#[tokio::test]
async fn the_reading_half_alone_answers_pings_closes_and_violations() {
    for (frames, answer, is_error) in [
        (&b"\x89\x82\0\0\0\0hi\x88\x80\0\0\0\0"[..], &b"\x8a\x02hi\x88\x02\x03\xe8"[..], false),
        (b"\x82\x01a", b"\x88\x02\x03\xea", true),
    ] {
        let (upgrade, _, mut client) = ask(&options(), REQUEST).await;
        let (mut reader, mut writer) = upgrade.unwrap().stream.into_split();
        client.write_all(frames).await.unwrap();
        assert_eq!(reader.read(&mut [0; 64]).await.ok(), (!is_error).then_some(0));
        assert!(writer.write_all(b"late").await.is_err());
        writer.shutdown().await.unwrap();
        let mut got = Vec::new();
        client.read_to_end(&mut got).await.unwrap();
        assert_eq!(got, answer);
    }
}

#[tokio::test]
async fn an_unfinished_request_times_out() {
    let (accepted, mut client) = pair().await;
    client.write_all(&REQUEST.as_bytes()[..30]).await.unwrap();
    tokio::time::pause();
    assert_fails(
        WebSocketAcceptor::new(&options()).unwrap().accept(accepted, true).await,
        "timed out",
    );
}
