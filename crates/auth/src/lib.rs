//! Authentication for gnatwire: credentials in, an account and permissions out.
//!
//! Give the [`Options`] to the `gnatwire` crate's builder, which does the rest.
//!
//! | Part | Use |
//! |---|---|
//! | [`Options`], [`User`] | Tokens, passwords, nkeys and client certificates |
//! | [`Operator`] | Accounts and users from signed JWTs, as `nsc` makes them |
//! | [`Callout`] | A NATS service that decides who connects |
//! | [`Creds`] | What a leaf node logs in to its hub with |
//!
//! ```
//! use gnatwire_auth::{Options, User};
//! use gnatwire_core::access::{Permissions, Rule};
//!
//! let orders = Permissions::default().publish(Rule::default().allow(["orders.>"])?);
//! let options = Options::default()
//!     .user(User::password("admin", "s3cret"))
//!     .user(User::password("shop", "0pen").permissions(orders));
//! assert!(options.validate(&Default::default()).is_ok());
//! # Ok::<(), gnatwire_core::SubjectError>(())
//! ```

mod auth;
mod callout;
mod certificate;
mod configured;
mod creds;
mod error;
mod jetstream;
mod jwt;
mod key;
mod operator;
mod options;
mod password;
mod rights;
mod users;
mod validate;

#[doc(hidden)]
pub use auth::{Auth, Prepared};
pub use creds::{Creds, CredsError};
pub use error::Error;
pub use gnatwire_proto::Secret;
#[doc(hidden)]
pub use jetstream::{JetStreamLimits, TierLimits};
#[doc(hidden)]
pub use key::ServerKey;
pub use options::{
    Callout, FullResolver, Identity, Operator, Options, Resolver, User, WebSocketAuth,
};
pub use password::Password;
#[doc(hidden)]
pub use password::Verifier;
#[doc(hidden)]
pub use users::UserTable;
