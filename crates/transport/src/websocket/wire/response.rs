//! The server's side of the upgrade.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use httparse::{EMPTY_HEADER, Request, Status};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::head::{self, Headers, LONGEST, MOST_HEADERS};
use super::{Masked, NO_MASKING, framed};
use crate::stream::TLS_HANDSHAKE;
use crate::{Cookies, Endpoint, HandshakeError, Origin, Stream, Upgrade, WebSocketOptions};

/// How long a refused peer has to stop sending. A socket closed with unread bytes is reset, which
/// can destroy the refusal on its way.
const LINGER: Duration = Duration::from_millis(100);
const BAD: &str = "400 Bad Request";

/// An HTTP status, and its cause for the log and the peer.
struct Refusal(&'static str, String);

fn refuse<T>(status: &'static str, cause: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(status, cause.into()))
}

struct Granted {
    response: String,
    endpoint: Endpoint,
    cookies: Cookies,
    masked: Masked,
}

pub(in crate::websocket) fn check(options: &WebSocketOptions) -> Result<(), String> {
    const OURS: [&str; 6] =
        ["host", "connection", "upgrade", "content-length", "transfer-encoding", NO_MASKING];
    let is_token = |name: &str| {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        !name.is_empty() && name.bytes().all(fits)
    };
    for (name, value) in &options.headers {
        if !is_token(name) || value.contains(|c: char| c.is_control() && c != '\t') {
            return Err(format!("the header {name:?} has a character that HTTP does not allow"));
        }
        if OURS.iter().any(|ours| name.eq_ignore_ascii_case(ours))
            || name.to_ascii_lowercase().starts_with("sec-websocket-")
        {
            return Err(format!("the header {name:?} belongs to the handshake, and cannot be set"));
        }
    }
    if options.handshake_timeout.is_zero() || options.ping_interval == Some(Duration::ZERO) {
        return Err("handshake_timeout and ping_interval must be more than 0".to_owned());
    }
    Ok(())
}

pub(in crate::websocket) async fn respond(
    mut stream: Stream,
    options: &WebSocketOptions,
    leaves: bool,
) -> Result<Upgrade, HandshakeError> {
    let is_hopeless = |start: &[u8]| {
        let parsed = Request::new(&mut []).parse(start);
        parsed.is_err_and(|error| error != httparse::Error::TooManyHeaders)
    };
    let (head, unread) = head::read(&mut stream, is_hopeless).await?;
    match judge(&head, options, stream.tls().is_some(), leaves) {
        Ok(Granted { response, endpoint, cookies, masked }) => {
            stream.write_all(response.as_bytes()).await?;
            stream.flush().await?;
            Ok(Upgrade { stream: framed(stream, unread, masked), endpoint, cookies })
        }
        Err(Refusal(status, cause)) => {
            let response = format!(
                "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
                 X-Content-Type-Options: nosniff\r\nSec-WebSocket-Version: 13\r\nAllow: GET\r\n\
                 Connection: close\r\nContent-Length: {}\r\n\r\n{cause}\n",
                cause.len() + 1
            );
            let farewell = async {
                stream.write_all(response.as_bytes()).await?;
                stream.shutdown().await?;
                tokio::io::copy(&mut stream.take(LONGEST as u64), &mut tokio::io::sink()).await
            };
            // The refusal is what matters, whether or not the peer hears of it.
            let _ = timeout(LINGER, farewell).await;
            Err(HandshakeError::refused(cause))
        }
    }
}

fn judge(
    head: &[u8],
    options: &WebSocketOptions,
    tls: bool,
    leaves: bool,
) -> Result<Granted, Refusal> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut request = Request::new(&mut headers);
    match request.parse(head) {
        Ok(Status::Complete(_)) => {}
        unfit if head.len() == LONGEST || unfit == Err(httparse::Error::TooManyHeaders) => {
            let cause = format!("the request is over {LONGEST} bytes or {MOST_HEADERS} headers");
            return refuse("431 Request Header Fields Too Large", cause);
        }
        _ if head.starts_with(&[TLS_HANDSHAKE]) => return refuse(BAD, "TLS on a ws:// port"),
        _ => return refuse(BAD, "the request is not HTTP"),
    }
    let headers = Headers(request.headers);
    if request.method != Some("GET") {
        return refuse("405 Method Not Allowed", "the method must be GET");
    }
    if request.version != Some(1) || !headers.upgrade_to_websocket() {
        return refuse(BAD, "the request is not an upgrade to WebSocket");
    }
    if headers.only("Sec-WebSocket-Version") != Some("13") {
        return refuse(BAD, "Sec-WebSocket-Version must be 13");
    }
    let is_key = |key: &&str| STANDARD.decode(key).is_ok_and(|bytes| bytes.len() == 16);
    let Some(key) = headers.only("Sec-WebSocket-Key").filter(is_key) else {
        return refuse(BAD, "the request needs one Sec-WebSocket-Key, of 16 bytes");
    };
    let Some(host) = headers.only("Host") else { return refuse(BAD, "the request needs one Host") };
    check_origin(headers, host, options, tls)?;

    let path = request.path.and_then(|target| target.split('?').next()).unwrap_or_default();
    let endpoint = match path.rsplit('/').next() {
        Some("leafnode") if leaves => Endpoint::Leaf,
        Some("leafnode") => return refuse("404 Not Found", "this server takes no leaf nodes"),
        Some("mqtt") => return refuse("404 Not Found", "this server does not speak MQTT"),
        _ => Endpoint::Client,
    };
    let mut response = format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Accept: {}\r\n",
        head::answer_to(key)
    );
    let unmasked = headers.lists(NO_MASKING, "true");
    let extra = options.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    for (name, value) in extra.chain(unmasked.then_some((NO_MASKING, "true"))) {
        response.extend([name, ": ", value, "\r\n"]);
    }
    response.push_str("\r\n");
    let masked = if unmasked { Masked::Neither } else { Masked::Theirs };
    Ok(Granted { response, endpoint, cookies: cookies(headers, options), masked })
}

fn check_origin(
    headers: Headers<'_>,
    host: &str,
    options: &WebSocketOptions,
    tls: bool,
) -> Result<(), Refusal> {
    let (same, allowed) = (options.same_origin, &options.allowed_origins);
    if !same && allowed.is_empty() {
        return Ok(());
    }
    let own = format!("{}://{host}", if tls { "https" } else { "http" }).parse::<Origin>().ok();
    for text in headers.all("Origin").chain(headers.all("Sec-WebSocket-Origin")) {
        let cause = match str::from_utf8(text).ok().and_then(|text| text.parse().ok()) {
            None => "is not a URL",
            Some(origin) if same && own.as_ref() != Some(&origin) => "is not the same origin",
            Some(origin) if !allowed.is_empty() && !allowed.contains(&origin) => "is not allowed",
            Some(_) => continue,
        };
        let shown = text[..text.len().min(100)].escape_ascii();
        return refuse("403 Forbidden", format!("the origin \"{shown}\" {cause}"));
    }
    Ok(())
}

fn cookies(headers: Headers<'_>, options: &WebSocketOptions) -> Cookies {
    let find = |wanted: &Option<String>| {
        let wanted = wanted.as_deref()?;
        let pairs = headers.all("Cookie").flat_map(|line| line.split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        let (_, value) = pairs.find(|(name, _)| *name == wanted)?;
        let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
        Some(unquoted.unwrap_or(value).to_owned())
    };
    let names = &options.cookies;
    let [jwt, user, password, token] = [&names.jwt, &names.user, &names.password, &names.token]
        .map(|name| find(name).unwrap_or_default());
    Cookies { jwt, user, password, token }
}
