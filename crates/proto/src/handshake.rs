//! The JSON of `INFO` and `CONNECT`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{JsonError, is_default, json_line, read_over};

/// What a server says about itself. Empty and false fields are left out of the JSON.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Info {
    /// The server's unique id.
    pub server_id: String,
    /// Its configured name, or its id.
    pub server_name: String,
    /// The nats-server release whose API it serves. Clients gate features on this.
    pub version: String,
    /// gnatwire's own version. nats-server does not send it.
    #[serde(skip_serializing_if = "is_default")]
    pub gnatwire_version: String,
    /// The protocol level; 1 means that further `INFO` frames may follow.
    pub proto: i32,
    /// The runtime that it was built with. Some clients insist on this field.
    pub go: String,
    /// The host that it listens on, or advertises.
    pub host: String,
    /// The port that it listens on, or advertises.
    pub port: u16,
    /// Whether it carries headers.
    pub headers: bool,
    /// The most bytes in a message.
    pub max_payload: usize,
    /// Its number for this connection.
    #[serde(skip_serializing_if = "is_default")]
    pub client_id: u64,
    /// The address that it sees the client at.
    #[serde(skip_serializing_if = "is_default")]
    pub client_ip: String,
    /// Whether `CONNECT` must bring credentials.
    #[serde(skip_serializing_if = "is_default")]
    pub auth_required: bool,
    /// Whether the client must start TLS now.
    #[serde(skip_serializing_if = "is_default")]
    pub tls_required: bool,
    /// Whether the client must show a certificate.
    #[serde(skip_serializing_if = "is_default")]
    pub tls_verify: bool,
    /// Whether the client may start TLS.
    #[serde(skip_serializing_if = "is_default")]
    pub tls_available: bool,
    /// What a client with a key must sign.
    #[serde(skip_serializing_if = "is_default")]
    pub nonce: String,
    /// Whether it serves JetStream.
    #[serde(skip_serializing_if = "is_default")]
    pub jetstream: bool,
    /// The JetStream API level that it serves.
    #[serde(skip_serializing_if = "is_default")]
    pub api_lvl: u32,
    /// Its JetStream domain.
    #[serde(skip_serializing_if = "is_default")]
    pub domain: String,
    /// The name of its cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    /// Whether that name was generated.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster_dynamic: bool,
    /// The servers that the client can fail over to.
    #[serde(skip_serializing_if = "is_default")]
    pub connect_urls: Vec<String>,
    /// The same, for WebSocket clients.
    #[serde(skip_serializing_if = "is_default")]
    pub ws_connect_urls: Vec<String>,
    /// Its public key for encrypted callouts.
    #[serde(skip_serializing_if = "is_default")]
    pub xkey: String,
    /// Whether it is in lame duck mode, so that clients should move.
    #[serde(skip_serializing_if = "is_default")]
    pub ldm: bool,
    /// Whether this frame answers a `CONNECT`, and so has the next two fields.
    #[serde(skip_serializing_if = "is_default")]
    pub connect_info: bool,
    /// The account that the client is in.
    #[serde(skip_serializing_if = "is_default")]
    pub remote_account: String,
    /// Whether that is the system account.
    #[serde(skip_serializing_if = "is_default")]
    pub acc_is_sys: bool,
}

/// What a client says about itself. The default is what an empty object means.
///
/// ```
/// let connect = gnatwire_proto::Connect::from_json(br#"{"verbose":false,"pass":"hunter2"}"#)?;
/// assert!(!connect.verbose && connect.echo);
/// assert!(!format!("{connect:?}").contains("hunter2"));
/// # Ok::<(), gnatwire_proto::JsonError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Connect {
    /// Whether each frame is acknowledged with `+OK`.
    pub verbose: bool,
    /// Whether a publish to an invalid subject gets an error.
    pub pedantic: bool,
    /// Whether the client receives its own messages.
    pub echo: bool,
    /// 1 if the client takes further `INFO` frames, else 0.
    pub protocol: i64,
    /// Whether the client understands headers.
    pub headers: bool,
    /// Whether a request that nobody hears gets a 503 status.
    pub no_responders: bool,
    /// Whether the client wants TLS.
    pub tls_required: bool,
    /// The application's name for the connection.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The language of the client library.
    #[serde(skip_serializing_if = "is_default")]
    pub lang: String,
    /// The version of the client library.
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    /// A user name.
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    /// That user's password.
    #[serde(skip_serializing_if = "is_default")]
    pub pass: Secret,
    /// A token.
    #[serde(skip_serializing_if = "is_default")]
    pub auth_token: Secret,
    /// A public user key.
    #[serde(skip_serializing_if = "is_default")]
    pub nkey: String,
    /// A user JWT.
    #[serde(skip_serializing_if = "is_default")]
    pub jwt: Secret,
    /// The signature of the server's nonce.
    #[serde(skip_serializing_if = "is_default")]
    pub sig: Secret,
    /// An account to join without credentials. Servers refuse this.
    #[serde(skip_serializing_if = "is_default")]
    pub account: String,
}

impl Default for Connect {
    fn default() -> Self {
        Self {
            verbose: true,
            pedantic: true,
            echo: true,
            protocol: 0,
            headers: false,
            no_responders: false,
            tls_required: false,
            name: String::new(),
            lang: String::new(),
            version: String::new(),
            user: String::new(),
            pass: Secret::default(),
            auth_token: Secret::default(),
            nkey: String::new(),
            jwt: Secret::default(),
            sig: Secret::default(),
            account: String::new(),
        }
    }
}

/// Who has sent a request across accounts: the value of `Nats-Request-Info`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RequestInfo {
    /// Its IP address.
    #[serde(skip_serializing_if = "is_default")]
    pub host: String,
    /// Its server's number for the connection.
    #[serde(skip_serializing_if = "is_default")]
    pub id: u64,
    /// Its account.
    pub acc: String,
    /// Its user.
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    /// The application's name for the connection.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The language of its client library.
    #[serde(skip_serializing_if = "is_default")]
    pub lang: String,
    /// The version of its client library.
    #[serde(skip_serializing_if = "is_default")]
    pub ver: String,
    /// Its round-trip time, in nanoseconds.
    #[serde(skip_serializing_if = "is_default")]
    pub rtt: u64,
    /// The name of its server.
    #[serde(skip_serializing_if = "is_default")]
    pub server: String,
    /// The name of that server's cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    /// `Client`, for a client.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: String,
    /// `nats` or `websocket`.
    #[serde(skip_serializing_if = "is_default")]
    pub client_type: String,
}

/// A credential, which `Debug` does not show.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// Wraps a credential.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The credential itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { "\"\"" } else { "[REDACTED]" })
    }
}

impl Connect {
    /// Reads a later `CONNECT` of the same client, which changes only the fields that it names.
    pub fn updated(&self, json: &[u8]) -> Result<Self, JsonError> {
        let Ok(Value::Object(base)) = serde_json::to_value(self) else {
            return Err(JsonError::Type);
        };
        read_over(base, json)
    }
}

json_line!(Info);
json_line!(Connect);
json_line!(RequestInfo);
