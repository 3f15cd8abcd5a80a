use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::{Address, TlsOptions, Url, UrlError};

/// The `websocket { }` block, less its `authorization` and `no_auth_user`.
///
/// ```
/// use gnatwire_transport::{Address, TlsOptions, WebSocketOptions};
///
/// let options = WebSocketOptions::new(Address::new("0.0.0.0", 443))
///     .tls(TlsOptions::new().identity("server.pem", "server-key.pem"))
///     .allow_origin("https://app.example.com".parse()?);
/// # Ok::<(), gnatwire_transport::UrlError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct WebSocketOptions {
    /// Where to listen.
    pub listen: Address,
    /// What clients are told in place of `listen`. Port 0 stands for the one listened on.
    pub advertise: Option<Address>,
    /// `None` is `no_tls: true`.
    pub tls: Option<TlsOptions>,
    /// A page must come from the host and port that it connects to.
    pub same_origin: bool,
    /// If there are any, a page must come from one of them. Programs other than browsers send no
    /// origin, and pass both checks.
    pub allowed_origins: Vec<Origin>,
    /// How long TLS and the HTTP upgrade may take together. 2 seconds by default.
    pub handshake_timeout: Duration,
    /// Asks for permessage-deflate, which is declined all the same, with a warning at the start.
    pub compression: bool,
    /// The cookies that stand in for what CONNECT leaves out.
    pub cookies: CookieNames,
    /// Names and values to add to the response that accepts an upgrade.
    pub headers: Vec<(String, String)>,
    /// How often these clients get a PING, in place of the server's interval.
    pub ping_interval: Option<Duration>,
}

impl WebSocketOptions {
    /// Listens on `listen`, with no TLS, for pages of any origin.
    pub fn new(listen: Address) -> Self {
        Self {
            listen,
            advertise: None,
            tls: None,
            same_origin: false,
            allowed_origins: Vec::new(),
            handshake_timeout: Duration::from_secs(2),
            compression: false,
            cookies: CookieNames::default(),
            headers: Vec::new(),
            ping_interval: None,
        }
    }

    /// Serves `wss://`.
    #[must_use]
    pub fn tls(mut self, tls: TlsOptions) -> Self {
        self.tls = Some(tls);
        self
    }

    /// Adds to the origins whose pages may connect.
    #[must_use]
    pub fn allow_origin(mut self, origin: Origin) -> Self {
        self.allowed_origins.push(origin);
        self
    }
}

/// The names of the cookies that hold credentials.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CookieNames {
    /// `jwt_cookie`
    pub jwt: Option<String>,
    /// `user_cookie`
    pub user: Option<String>,
    /// `pass_cookie`
    pub password: Option<String>,
    /// `token_cookie`
    pub token: Option<String>,
}

/// Where a web page came from, such as `https://app.example.com`: a scheme, a host and a port.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub(super) scheme: String,
    pub(super) address: Address,
}

impl FromStr for Origin {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url: Url = text.parse()?;
        if !text.contains("://") {
            return Err(UrlError::new(text, "an origin starts with https:// or http://"));
        }
        if !url.user.is_empty() || !url.password.is_empty() {
            return Err(UrlError::new(text, "an origin has no user"));
        }
        let mut address = url.address(if url.scheme == "https" { 443 } else { 80 });
        address.host.make_ascii_lowercase();
        Ok(Self { scheme: url.scheme, address })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme, self.address)
    }
}

/// How a leaf node asks for a WebSocket.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WebSocketRequest {
    /// Offers to leave frames unmasked (`ws_no_masking`), which saves a copy. Masks are there to
    /// protect proxies from browsers.
    pub no_masking: bool,
}
