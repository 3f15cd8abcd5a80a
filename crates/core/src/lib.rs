//! The gnatwire broker: routing, the connection driver and the in-process client.
//!
//! Most programs want the `gnatwire` crate, which adds listeners and re-exports what is here.
//!
//! | Part | Use |
//! |---|---|
//! | [`Broker`], [`Options`] | A broker that serves any byte stream, and its settings |
//! | [`Client`], [`Subscription`], [`Request`], [`Message`] | Messaging inside the process |
//! | [`stats`] | Snapshots for monitoring |
//! | [`routing`] | The seam for new kinds of receiver, such as links and streams |
//!
//! The crate is a guest in its host: it runs on the caller's tokio runtime, has no global state, and
//! logs through `tracing` without installing a subscriber.

mod broker;
mod client;
mod connection;
mod message;
mod options;
mod permissions;
mod random;
mod registry;
pub mod routing;
pub mod stats;

pub use broker::Broker;
pub use bytes::Bytes;
pub use client::{
    Client, ClosedError, PublishError, Replies, Request, RequestError, SubscribeError,
    Subscription, SubscriptionError,
};
pub use connection::{Arrival, CloseReason};
pub use gnatwire_proto::{HeaderError, Headers};
pub use gnatwire_subject::{Filter, Subject, SubjectError, SubjectErrorKind, ToFilter, ToSubject};
pub use message::Message;
pub use options::{Options, OptionsError};
pub use permissions::Violation;

/// gnatwire's own version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The nats-server release whose API is served. Clients gate features on it.
pub const NATS_VERSION: &str = "2.14.0";
