//! The gnatwire broker: routing, the connection driver and the in-process client.
//!
//! Most programs want the `gnatwire` crate, which adds listeners and re-exports what is here.
//!
//! | Part | Use |
//! |---|---|
//! | [`Broker`], [`Options`] | A broker that serves any byte stream, and its settings |
//! | [`Client`], [`Subscription`], [`Request`], [`Message`] | Messaging inside the process |
//! | [`accounts`], [`access`] | Separate subject spaces; authentication and permissions |
//! | [`stats`] | Snapshots for monitoring |
//!
//! The crate is a guest in its host: it runs on the caller's tokio runtime, has no global state, and
//! logs through `tracing` without installing a subscriber.

pub mod access;
pub mod accounts;
mod broker;
mod client;
mod close_reason;
mod connection;
mod expiring;
#[doc(hidden)]
pub mod link;
mod log_budget;
mod message;
mod options;
mod random;
mod registry;
#[doc(hidden)]
pub mod routing;
pub mod stats;

pub use access::Violation;
pub use broker::Broker;
#[doc(hidden)]
pub use broker::{Topology, WeakBroker};
pub use bytes::Bytes;
pub use client::{
    Client, ClosedError, PublishError, Replies, Request, RequestError, SubscribeError,
    Subscription, SubscriptionError,
};
pub use close_reason::CloseReason;
pub use connection::Arrival;
#[doc(hidden)]
pub use connection::Greeting;
pub use gnatwire_proto::{HeaderError, Headers};
pub use gnatwire_subject::{Filter, Subject, SubjectError, SubjectErrorKind, ToFilter, ToSubject};
pub use message::Message;
pub use options::{Options, OptionsError};

/// gnatwire's own version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The nats-server release whose API is served. Clients gate features on it.
pub const NATS_VERSION: &str = "2.14.0";
