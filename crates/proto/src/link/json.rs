//! The JSON of `INFO` and `CONNECT` between servers.

use serde::{Deserialize, Serialize};

use crate::handshake::Secret;
use crate::json::{is_default, json_line};

/// What a server says about itself on a link, or passes on about another. It has the fields of all
/// three kinds of link; most are left out of the JSON when empty or false.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkInfo {
    /// The server's unique id.
    pub server_id: String,
    /// Its configured name, or its id.
    pub server_name: String,
    /// The nats-server release whose API it serves.
    pub version: String,
    /// gnatwire's own version. nats-server does not send it.
    #[serde(skip_serializing_if = "is_default")]
    pub gnatwire_version: String,
    /// The protocol level between servers.
    pub proto: i32,
    /// The runtime that it was built with.
    pub go: String,
    /// The host that it listens on for this kind of link, or advertises.
    pub host: String,
    /// The port that it listens on for this kind of link, or advertises.
    pub port: u16,
    /// Whether it carries headers.
    pub headers: bool,
    /// The most bytes in a message.
    pub max_payload: usize,
    /// Where to reach it: a URL on routes, `host:port` on leaf links.
    #[serde(skip_serializing_if = "is_default")]
    pub ip: String,
    /// Its number for this connection. A leaf insists on one.
    #[serde(skip_serializing_if = "is_default")]
    pub client_id: u64,
    /// Whether `CONNECT` must bring credentials.
    #[serde(skip_serializing_if = "is_default")]
    pub auth_required: bool,
    /// Whether the peer must start TLS now.
    #[serde(skip_serializing_if = "is_default")]
    pub tls_required: bool,
    /// Whether the peer must show a certificate.
    #[serde(skip_serializing_if = "is_default")]
    pub tls_verify: bool,
    /// Whether the peer may start TLS.
    #[serde(skip_serializing_if = "is_default")]
    pub tls_available: bool,
    /// What a peer with a key must sign.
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
    /// Where clients reach it.
    #[serde(skip_serializing_if = "is_default")]
    pub connect_urls: Vec<String>,
    /// Where WebSocket clients reach it.
    #[serde(skip_serializing_if = "is_default")]
    pub ws_connect_urls: Vec<String>,
    /// Whether it is in lame duck mode.
    #[serde(skip_serializing_if = "is_default")]
    pub ldm: bool,
    /// Its compression mode, such as `off`, `accept` or `s2_auto`.
    #[serde(skip_serializing_if = "is_default")]
    pub compression: String,
    /// Leaf links over WebSocket: the mode for S2 inside the frames. nats-server does not send it; it
    /// puts S2 around them, which no proxy takes, and so gnatwire tells it `off`.
    #[serde(skip_serializing_if = "is_default")]
    pub framed_compression: String,
    /// What it accepts from the peer.
    #[serde(skip_serializing_if = "is_default")]
    pub import: Option<LinkRule>,
    /// What it sends to the peer.
    #[serde(skip_serializing_if = "is_default")]
    pub export: Option<LinkRule>,
    /// Routes: whether it reads the origin cluster of leaves' interest and messages.
    #[serde(skip_serializing_if = "is_default")]
    pub lnoc: bool,
    /// Routes: whether it also reads the origin cluster in `LS-`.
    #[serde(skip_serializing_if = "is_default")]
    pub lnocu: bool,
    /// Routes: how many links it keeps to each server, beside pinned ones.
    #[serde(skip_serializing_if = "is_default")]
    pub route_pool_size: i32,
    /// Routes: which of them this is.
    #[serde(skip_serializing_if = "is_default")]
    pub route_pool_idx: i32,
    /// Routes: the account that this link is pinned to.
    #[serde(skip_serializing_if = "is_default")]
    pub route_account: String,
    /// Routes: names a request to pin `route_account` while running.
    #[serde(skip_serializing_if = "is_default")]
    pub route_acc_add_reqid: String,
    /// Routes: whether to pass this server on. 0 is the default, 1 no, 2 yes.
    #[serde(skip_serializing_if = "is_default")]
    pub gossip_mode: u8,
    /// Gateways: the name of the cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway: String,
    /// Gateways: `host:port` of each server of that cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway_urls: Vec<String>,
    /// Gateways and routes: `host:port` of this server's gateway listener.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway_url: String,
    /// Gateways: 1 is gossip; 2 and 3 bracket the whole interest of an account.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway_cmd: u8,
    /// Gateways: that account's name, in base64.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway_cmd_payload: String,
    /// Gateways: whether it uses the `_GR_.` reply prefix.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway_nrp: bool,
    /// Gateways: whether it announces all its interest from the start.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway_iom: bool,
    /// Leaf links and routes: `host:port` of the listeners for leaves.
    #[serde(skip_serializing_if = "is_default")]
    pub leafnode_urls: Vec<String>,
    /// Leaf links: whether it answers `CONNECT` with a second `INFO`.
    #[serde(skip_serializing_if = "is_default")]
    pub info_on_connect: bool,
    /// Leaf links: whether this is that answer.
    #[serde(skip_serializing_if = "is_default")]
    pub connect_info: bool,
    /// Leaf links: the account that the link is bound to at the sender.
    #[serde(skip_serializing_if = "is_default")]
    pub remote_account: String,
    /// Leaf links: whether that is the system account.
    #[serde(skip_serializing_if = "is_default")]
    pub acc_is_sys: bool,
}

/// Subjects that may cross a link in one direction. Deny wins.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkRule {
    /// Only these, if present.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Option<Vec<String>>,
    /// Never these.
    #[serde(skip_serializing_if = "is_default")]
    pub deny: Vec<String>,
}

impl LinkRule {
    /// Joins the two lists.
    pub fn new(allow: Option<Vec<String>>, deny: Vec<String>) -> Self {
        Self { allow, deny }
    }
}

/// What the server that dialled says about itself. It has the fields of all three kinds of link.
///
/// ```
/// let connect = gnatwire_proto::LinkConnect::from_json(br#"{"name":"edge","pass":"hunter2"}"#)?;
/// assert_eq!(connect.name, "edge");
/// assert!(!format!("{connect:?}").contains("hunter2"));
/// # Ok::<(), gnatwire_proto::JsonError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkConnect {
    /// Unused between servers.
    pub echo: bool,
    /// Whether frames are acknowledged. Always written, as nats-server's default is true.
    pub verbose: bool,
    /// Unused between servers.
    pub pedantic: bool,
    /// Whether it wants TLS.
    pub tls_required: bool,
    /// Whether it carries headers.
    pub headers: bool,
    /// Its id on routes and gateways, and its name on leaf links.
    pub name: String,
    /// The nats-server release whose API it serves.
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    /// Leaf links: gnatwire's own version. nats-server does not send it.
    #[serde(skip_serializing_if = "is_default")]
    pub gnatwire_version: String,
    /// The protocol level between servers.
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: i32,
    /// Only clients send this, so it shows one at the wrong port.
    #[serde(skip_serializing_if = "is_default")]
    pub lang: String,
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
    /// The signature of the peer's nonce.
    #[serde(skip_serializing_if = "is_default")]
    pub sig: Secret,
    /// The name of its cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: String,
    /// Routes: whether that name was generated.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster_dynamic: bool,
    /// Routes: whether it reads the origin cluster of leaves' interest and messages.
    #[serde(skip_serializing_if = "is_default")]
    pub lnoc: bool,
    /// Routes: whether it also reads the origin cluster in `LS-`.
    #[serde(skip_serializing_if = "is_default")]
    pub lnocu: bool,
    /// Gateways: the name of its cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub gateway: String,
    /// Leaf links: its unique id.
    #[serde(skip_serializing_if = "is_default")]
    pub server_id: String,
    /// Leaf links: whether it is the hub, although it dialled.
    #[serde(skip_serializing_if = "is_default")]
    pub is_hub: bool,
    /// Leaf links: whether its account may use JetStream.
    #[serde(skip_serializing_if = "is_default")]
    pub jetstream: bool,
    /// Leaf links: its JetStream domain.
    #[serde(skip_serializing_if = "is_default")]
    pub domain: String,
    /// Leaf links: subjects that it does not want to be sent.
    #[serde(skip_serializing_if = "is_default")]
    pub deny_pub: Vec<String>,
    /// Leaf links: whether it asks to be kept from the interest of other leaves.
    #[serde(skip_serializing_if = "is_default")]
    pub isolate: bool,
    /// Leaf links: the compression that it settled on.
    #[serde(skip_serializing_if = "is_default")]
    pub compress_mode: String,
    /// Leaf links: the account that the link is bound to at the sender.
    #[serde(skip_serializing_if = "is_default")]
    pub remote_account: String,
}

json_line!(LinkInfo, "INFO");
json_line!(LinkConnect, "CONNECT");
