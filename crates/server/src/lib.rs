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
//! | [`stats`] | See what it is doing |
//!
//! The server is a guest in your program. It runs on your tokio runtime, of either kind, which needs
//! its I/O and time drivers. It has no global state, so many can share a process, and it logs through
//! `tracing` without installing a subscriber.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `config` | yes | Reading nats-server's configuration files |
//! | `jetstream` | yes | Streams and consumers, and the `kv` and `object` stores |
//! | `monitor` | yes | `/varz`, `/connz` and `/healthz` over HTTP |

mod builder;
#[cfg(feature = "jetstream")]
pub mod jetstream;
mod listen;
mod server;

pub use builder::{ServerBuilder, StartError};
#[cfg(feature = "config")]
pub use gnatwire_config::{Config, ConfigError};
pub use gnatwire_core::{
    Bytes, Client, CloseReason, ClosedError, Filter, HeaderError, Headers, Message, NATS_VERSION,
    Options, OptionsError, PublishError, Replies, Request, RequestError, Subject, SubjectError,
    SubjectErrorKind, SubscribeError, Subscription, SubscriptionError, ToFilter, ToSubject,
    VERSION, Violation, stats,
};
#[cfg(feature = "jetstream")]
pub use gnatwire_kv as kv;
#[cfg(feature = "jetstream")]
pub use gnatwire_object as object;
pub use gnatwire_transport::{Address, AddressError, ListenError};
pub use server::Server;
