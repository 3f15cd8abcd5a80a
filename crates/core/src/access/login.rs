//! What a connection shows in order to be let in.

use std::net::SocketAddr;

use bytes::Bytes;
use gnatwire_proto::{Connect, Secret};

/// How a peer has connected, as `allowed_connection_types` names it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConnectionType {
    /// A client on TCP or TLS.
    #[default]
    Standard,
    /// A client on a WebSocket.
    WebSocket,
    /// A leaf node on TCP or TLS.
    Leaf,
    /// A leaf node on a WebSocket.
    LeafWebSocket,
}

/// The credentials of a `CONNECT`. What it left out is empty, and `Debug` shows no secret.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Credentials {
    /// A user name.
    pub user: String,
    /// That user's password.
    pub password: Secret,
    /// A token.
    pub token: Secret,
    /// A public user key.
    pub nkey: String,
    /// A user JWT.
    pub jwt: Secret,
    /// The signature of the [nonce](Login::nonce), in base 64.
    pub signature: Secret,
}

impl Credentials {
    /// Whether none was given.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes from `other` what is missing here.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        if self.user.is_empty() {
            self.user.clone_from(&other.user);
        }
        for (ours, theirs) in [
            (&mut self.password, &other.password),
            (&mut self.token, &other.token),
            (&mut self.jwt, &other.jwt),
        ] {
            if ours.expose().is_empty() {
                ours.clone_from(theirs);
            }
        }
    }
}

impl From<&Connect> for Credentials {
    fn from(connect: &Connect) -> Self {
        Self {
            user: connect.user.clone(),
            password: connect.pass.clone(),
            token: connect.auth_token.clone(),
            nkey: connect.nkey.clone(),
            jwt: connect.jwt.clone(),
            signature: connect.sig.clone(),
        }
    }
}

/// What a TLS handshake established.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TlsSession {
    /// The protocol version, such as `1.3`.
    pub version: String,
    /// The cipher suite's name.
    pub cipher: String,
    /// What the peer showed, in DER. The first is its own, and is verified; the rest are as it sent them.
    pub certificates: Vec<Bytes>,
    /// Whether the certificate names the user: the listener has `verify_and_map`.
    pub names_user: bool,
}

/// All that is known of a peer that wants to be let in. Its text is the peer's own, unchecked.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Login {
    /// What it presented. A client that starts without `CONNECT` has presented nothing.
    pub credentials: Credentials,
    /// What it was given to sign; empty unless the [`Challenge`](super::Challenge) had one.
    pub nonce: String,
    /// How it connected.
    pub connection_type: ConnectionType,
    /// Where it came from, if over a network.
    pub address: Option<SocketAddr>,
    /// Its TLS session, if it has one.
    pub tls: Option<TlsSession>,
    /// The server's number for the connection.
    pub client_id: u64,
    /// The application's name for the connection.
    pub name: String,
    /// The language of its client library.
    pub lang: String,
    /// The version of its client library.
    pub version: String,
}
