//! The client's side of the upgrade.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use httparse::{EMPTY_HEADER, Response, Status};
use tokio::io::AsyncWriteExt;

use super::head::{self, Headers, MOST_HEADERS};
use super::{Masked, NO_MASKING, framed, random};
use crate::{HandshakeError, Stream, Url, WebSocketRequest};

pub(in crate::websocket) async fn request(
    mut stream: Stream,
    url: &Url,
    options: &WebSocketRequest,
) -> Result<Stream, HandshakeError> {
    let (key, target, host) = (STANDARD.encode(random::<16>()?), target(url), url.authority());
    // A URL's fields are public, so they may never have been parsed.
    if !target.bytes().chain(host.bytes()).all(|byte| byte.is_ascii_graphic()) {
        return Err(HandshakeError::refused("the URL has a character that needs a % escape"));
    }
    let offer = if options.no_masking { format!("{NO_MASKING}: true\r\n") } else { String::new() };
    let request = format!(
        "GET {target} HTTP/1.1\r\nHost: {host}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: {key}\r\nSec-WebSocket-Version: 13\r\n{offer}\r\n"
    );
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;

    let is_hopeless = |start: &[u8]| start.iter().zip(b"HTTP/").any(|(got, due)| got != due);
    let (head, unread) = head::read(&mut stream, is_hopeless).await?;
    let granted = judge(&head, &key).map_err(HandshakeError::refused)?;
    let masked = if granted && options.no_masking { Masked::Neither } else { Masked::Ours };
    Ok(framed(stream, unread, masked))
}

fn target(url: &Url) -> String {
    let (path, query) = url.path.split_at(url.path.find('?').unwrap_or(url.path.len()));
    let path = path.trim_end_matches('/');
    format!("{}/leafnode{query}", path.strip_suffix("/leafnode").unwrap_or(path))
}

/// Says whether the server does without masks.
fn judge(head: &[u8], key: &str) -> Result<bool, String> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut response = Response::new(&mut headers);
    let (Ok(Status::Complete(_)), Some(code)) = (response.parse(head), response.code) else {
        return Err("the answer is not HTTP: is this the server's WebSocket port?".to_owned());
    };
    let headers = Headers(response.headers);
    if code != 101 {
        Err(format!("the server answered with HTTP status {code}"))
    } else if !headers.upgrade_to_websocket()
        || headers.only("Sec-WebSocket-Accept") != Some(&head::answer_to(key))
    {
        Err("the server's answer does not match the WebSocket request".to_owned())
    } else if headers.all("Sec-WebSocket-Extensions").any(|value| !value.is_empty()) {
        Err("the server chose a WebSocket extension that was not offered".to_owned())
    } else {
        Ok(headers.lists(NO_MASKING, "true"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leaf_path_is_added_once() {
        for (url, path) in [
            ("ws://a", "/leafnode"),
            ("ws://a/nats/", "/nats/leafnode"),
            ("ws://a/leafnode?b=c", "/leafnode?b=c"),
        ] {
            assert_eq!(target(&url.parse().unwrap()), path);
        }
    }

    #[test]
    fn only_a_true_answer_is_taken() {
        // The example of RFC 6455.
        let good = "HTTP/1.1 101 OK\r\nUpgrade: WebSocket\r\nConnection: upgrade\r\n\
                    Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";
        let judge = |head: &str| judge(head.as_bytes(), "dGhlIHNhbXBsZSBub25jZQ==");
        assert_eq!(judge(good), Ok(false));
        for (from, to, cause) in [
            ("101", "404", "status 404"),
            ("s3p", "s4p", "does not match"),
            ("HTTP/1.1", "INFO", "not HTTP"),
            ("OK\r\n", "OK\r\nSec-WebSocket-Extensions: permessage-deflate\r\n", "extension"),
        ] {
            assert!(judge(&good.replace(from, to)).unwrap_err().contains(cause), "{cause}");
        }
    }
}
