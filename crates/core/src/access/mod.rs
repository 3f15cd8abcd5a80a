//! Who may connect, and what they may then do.
//!
//! An [`Authenticator`] turns a [`Login`] into a [`Grant`]: an account, and perhaps [`Permissions`].
//! Every path holds those to the concrete subject, both for what a peer sends and for what it is given.

mod authenticator;
mod gate;
mod guard;
mod login;
mod permissions;
mod permits;
mod screen;
mod violation;

pub use async_trait::async_trait;
pub use authenticator::{Authenticator, Challenge, Denial, Grant};
#[doc(hidden)]
pub use gate::Gate;
pub use gnatwire_proto::Secret;
pub(crate) use guard::{Guard, check_reserved};
pub use login::{ConnectionType, Credentials, Login, TlsSession};
pub use permissions::{Entry, Permissions, Responses, Rule};
pub(crate) use permits::Permits;
#[doc(hidden)]
pub use screen::Screen;
pub use violation::Violation;

/// Text that nobody can foresee, for a peer to sign. `None` if the system has no randomness to give.
#[doc(hidden)]
pub fn nonce() -> Option<String> {
    crate::random::secret_name(24)
}
