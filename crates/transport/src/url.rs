use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use crate::Address;

/// Where another server is: `[SCHEME://][USER[:PASSWORD]@]HOST[:PORT][/PATH]`.
///
/// `Display` and `Debug` leave out the user and the password, as a user alone is a token.
///
/// ```
/// use gnatwire_transport::{Address, Url};
///
/// let url: Url = "tls://edge:s%40fe@hub.example.com".parse()?;
/// assert_eq!((url.user.as_str(), url.password.as_str()), ("edge", "s@fe"));
/// assert_eq!(url.address(7422), Address::new("hub.example.com", 7422));
/// assert_eq!(url.to_string(), "tls://hub.example.com");
/// # Ok::<(), gnatwire_transport::UrlError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Url {
    /// In lower case. `nats` if there was none.
    pub scheme: String,
    /// With its `%` escapes undone. Empty if there is none.
    pub user: String,
    /// Likewise.
    pub password: String,
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The port, if one was given.
    pub port: Option<u16>,
    /// Empty, or from its `/` on, with any query. It matters to WebSocket only.
    pub path: String,
}

/// Text that is not a URL. The message leaves out any credentials.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a usable URL: {reason}")]
pub struct UrlError {
    text: String,
    reason: &'static str,
}

impl UrlError {
    pub(crate) fn new(text: &str, reason: &'static str) -> Self {
        let hidden = text.rsplit_once('@').map(|(_, rest)| format!("[REDACTED]@{rest}"));
        Self { text: hidden.unwrap_or_else(|| text.to_owned()), reason }
    }
}

impl Url {
    /// `scheme://address`.
    pub fn new(scheme: &str, address: Address) -> Self {
        Self {
            scheme: scheme.to_ascii_lowercase(),
            user: String::new(),
            password: String::new(),
            host: address.host,
            port: Some(address.port),
            path: String::new(),
        }
    }

    /// The host and the port, which is `default_port` if none was given.
    pub fn address(&self, default_port: u16) -> Address {
        Address::new(&self.host, self.port.unwrap_or(default_port))
    }

    /// Whether the scheme is `tls` or `wss`.
    pub fn is_tls(&self) -> bool {
        matches!(self.scheme.as_str(), "tls" | "wss")
    }

    /// Whether the scheme is `ws` or `wss`.
    pub fn is_websocket(&self) -> bool {
        matches!(self.scheme.as_str(), "ws" | "wss")
    }

    /// `HOST[:PORT]`.
    pub(crate) fn authority(&self) -> String {
        match self.port {
            Some(port) => self.address(port).to_string(),
            None if self.host.contains(':') => format!("[{}]", self.host),
            None => self.host.clone(),
        }
    }
}

impl FromStr for Url {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        parse(text.trim()).map_err(|reason| UrlError::new(text, reason))
    }
}

fn parse(text: &str) -> Result<Url, &'static str> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("nats", text));
    if !is_word(scheme, b"+-.") {
        return Err("the scheme is not a word");
    }
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    if path.contains('@') {
        return Err("write a / in a password as %2F, and an @ in a path as %40");
    }
    if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("the path has a character that needs a % escape");
    }
    let (credentials, place) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (host, port) = match place.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) if host.parse::<Ipv6Addr>().is_ok() => (host, port),
        Some(_) => return Err("what is in brackets is not an IPv6 address"),
        None if place.matches(':').count() > 1 => return Err("an IPv6 address needs brackets"),
        None => match place.split_at(place.find(':').unwrap_or(place.len())) {
            (host, port) if is_word(host, b"-._") => (host, port),
            _ => return Err("the host is not a name or an IP address"),
        },
    };
    let number = port.strip_prefix(':').and_then(|digits| digits.parse().ok());
    if number.is_none() && !port.is_empty() {
        return Err("the port is not a number up to 65535");
    }
    Ok(Url {
        scheme: scheme.to_ascii_lowercase(),
        user: unescape(user)?,
        password: unescape(password)?,
        host: host.to_owned(),
        port: number,
        path: path.to_owned(),
    })
}

fn is_word(text: &str, marks: &[u8]) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || marks.contains(&b))
}

fn unescape(text: &str) -> Result<String, &'static str> {
    const WRONG: &str = "a % in the credentials starts no escape: write it as %25";
    let (mut bytes, mut plain) = (text.bytes(), Vec::new());
    while let Some(byte) = bytes.next() {
        let mut digit = || bytes.next().and_then(|b| char::from(b).to_digit(16)).ok_or(WRONG);
        plain.push(if byte == b'%' { (digit()? << 4 | digit()?) as u8 } else { byte });
    }
    String::from_utf8(plain).map_err(|_| "the credentials are not UTF-8")
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority(), self.path)
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_are_read() {
        for (text, shown, user, password) in [
            ("hub:7422", "nats://hub:7422", "", ""),
            ("NATS-Route://a:b@c@[::1]:6222", "nats-route://[::1]:6222", "a", "b@c"),
            (" wss://t%C3%B6ken@[::1]/a?b=c ", "wss://[::1]/a?b=c", "töken", ""),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!((&*format!("{url:?}"), &*url.user, &*url.password), (shown, user, password));
        }
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        for (text, reason) in [
            ("nats://u:secret@", "host"),
            ("nats://u:secret@a b", "host"),
            ("nats://u:secret@a:70000", "port"),
            ("nats://u:secret@::1", "brackets"),
            ("nats://u:secret%@a", "%25"),
            ("nats://u:1/secret@a", "%2F"),
            ("ws://u:secret@a/b\r\nc", "escape"),
            ("u:secret@://a", "scheme"),
        ] {
            let error = text.parse::<Url>().unwrap_err().to_string();
            assert!(error.contains(reason) && !error.contains("secret"), "{error}");
        }
    }
}
