//! Accounts: separate subject spaces, and what passes between them.
//!
//! A stream is imported on the server of the subscriber, and a service on the server of the
//! requester. nats-server does the same, so the two can share a cluster.

mod blueprint;
mod directory;
mod domain;
mod ingress;
mod options;
mod rename;
mod service;
mod stream;
mod system;

pub(crate) use blueprint::Blueprint;
pub(crate) use directory::Directory;
pub(crate) use ingress::{Ingress, Scratch};
#[doc(hidden)]
pub use options::Limits;
pub use options::{AccountOptions, Destination, Export, Import, Mapping, ResponseType, Sharing};

/// The account of clients that are given no other.
pub const DEFAULT: &str = "$G";

/// The usual name of the system account.
pub const SYSTEM: &str = "$SYS";

/// The header in which an exported service is told who asks. Only servers set it.
pub const REQUEST_INFO: &str = "Nats-Request-Info";

/// The broker has no account of this name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no account {0:?}")]
pub struct UnknownAccount(pub(crate) String);
