//! An embeddable NATS server.
//!
//! ```
//! use gnatwire::Server;
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let server = Server::builder().start().await?;
//!     let client = server.client();
//!
//!     let mut orders = client.subscribe("orders.*").await?;
//!     client.publish("orders.new", "1 teapot").await?;
//!     assert_eq!(orders.next().await.unwrap()?.payload, "1 teapot");
//!
//!     server.shutdown().await;
//!     Ok(())
//! }
//! ```
//!
//! That opens no port. Add [`listen`](ServerBuilder::listen), and any NATS client can join in.
//!
//! | Start at | To |
//! |---|---|
//! | [`Server`], [`ServerBuilder`], [`Options`] | Run a server |
//! | [`Client`], [`Subscription`], [`Request`], [`Message`] | Send and receive in the same process |
//! | [`accounts`], [`access`], `auth`, [`tls`], [`websocket`] | Put it on a network safely |
//! | `links` | Join other servers, as a cluster, a super-cluster or a leaf node |
//! | `testing` | Try your program against a cluster whose servers fail |
//! | [`stats`], `monitor` | See what it is doing |
//!
//! The server is a guest in your program. It runs on your tokio runtime, of either kind, which needs
//! its I/O and time drivers. It has no global state, so many can share a process, and it logs through
//! `tracing` without installing a subscriber.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `auth` | yes | Tokens, passwords, nkeys, operator mode and auth callout |
//! | `cluster` | yes | Routes, gateways and leaf nodes |
//! | `config` | yes | Reading nats-server's configuration files |
//! | `jetstream` | yes | Streams and consumers, and the `kv` and `object` stores |
//! | `monitor` | yes | `/varz` and the other endpoints, `/metrics`, the console, and `$SYS` services and events |
//! | `replication` | no | JetStream in a cluster, with up to five replicas of a stream |
//! | `testing` | no | A cluster in one process, whose servers a test can kill and cut off |
//! | `tls` | yes | TLS for clients and links |
//! | `websocket` | yes | WebSocket for clients and leaf nodes |

mod builder;
mod error;
#[cfg(feature = "jetstream")]
pub mod jetstream;
#[cfg(feature = "cluster")]
pub mod links;
mod listen;
#[cfg(feature = "monitor")]
pub mod monitor;
#[cfg(all(feature = "auth", feature = "jetstream"))]
mod operator;
mod reload;
#[cfg(feature = "replication")]
mod replication;
mod server;
mod start;
#[cfg(feature = "testing")]
pub mod testing;

pub use builder::ServerBuilder;
pub use error::{ReloadError, StartError};
#[cfg(feature = "config")]
pub use gnatwire_config as config;
#[cfg(feature = "config")]
pub use gnatwire_config::{Config, ConfigError};
pub use gnatwire_core::{
    Bytes, Client, CloseReason, ClosedError, Filter, HeaderError, Headers, Message, NATS_VERSION,
    Options, OptionsError, PublishError, Replies, Request, RequestError, Subject, SubjectError,
    SubjectErrorKind, SubscribeError, Subscription, SubscriptionError, ToFilter, ToSubject,
    VERSION, Violation, accounts, stats,
};
#[cfg(feature = "jetstream")]
pub use gnatwire_kv as kv;
#[cfg(feature = "jetstream")]
pub use gnatwire_object as object;
pub use gnatwire_transport::{Address, AddressError, ListenError};
pub use server::Server;

/// Permissions, and the trait for an [authenticator](ServerBuilder::authenticator) of your own.
pub mod access {
    pub use gnatwire_core::access::{
        Authenticator, Challenge, ConnectionType, Credentials, Denial, Entry, Grant, Login,
        Permissions, Responses, Rule, Secret, TlsSession, async_trait,
    };
}

/// Who may connect: the settings for [`ServerBuilder::auth`].
#[cfg(feature = "auth")]
pub mod auth {
    pub use gnatwire_auth::{
        Callout, Creds, CredsError, Error, FullResolver, Identity, Operator, Options, Password,
        Resolver, User, WebSocketAuth,
    };
}

/// The settings of TLS, for clients and for links.
pub mod tls {
    pub use gnatwire_transport::{
        CipherSuite, ClientCertificates, Curve, HandshakeFirst, Identity, KeyPin, NameError, Pem,
        PemRole, TlsError, TlsOptions, TlsVersion,
    };
}

/// The settings of the WebSocket listener.
pub mod websocket {
    pub use gnatwire_transport::{CookieNames, Origin, WebSocketError, WebSocketOptions};
}
