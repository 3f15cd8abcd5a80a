//! Authentication for gnatwire: credentials in, an account and permissions out.
//!
//! Most programs give their [`Options`] to the `gnatwire` crate's builder, which does the rest.
//!
//! | Part | Use |
//! |---|---|
//! | [`Options`], [`User`] | Tokens, passwords, nkeys and client certificates |
//! | [`Operator`] | Accounts and users from signed JWTs, as `nsc` makes them |
//! | [`Callout`] | A NATS service that decides who connects |
//! | [`Auth`] | Puts the options in force on a bare [`Broker`](gnatwire_core::Broker) |
//! | [`UserTable`], [`Verifier`], [`Creds`] | The two ends of a link between servers |
//!
//! ```
//! use gnatwire_auth::{Auth, Options, ServerKey, User};
//! use gnatwire_core::Broker;
//! use gnatwire_core::access::{Permissions, Rule};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let orders = Permissions::default().publish(Rule::default().allow(["orders.>"])?);
//! let options = Options::default()
//!     .with_user(User::password("admin", "s3cret"))
//!     .with_user(User::password("shop", "0pen").with_permissions(orders));
//!
//! let key = ServerKey::generate();
//! let broker = Broker::with_id(Default::default(), key.id().to_owned())?;
//! let auth = Auth::start(&broker, options, key).await?;
//! # auth.shutdown().await;
//! # Ok(()) }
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

pub use auth::{Auth, Prepared};
pub use creds::{Creds, CredsError};
pub use error::Error;
pub use gnatwire_proto::Secret;
pub use jetstream::{JetStreamLimits, TierLimits};
pub use key::ServerKey;
pub use options::{
    Callout, FullResolver, Identity, Operator, Options, Resolver, User, WebSocketAuth,
};
pub use password::{Password, Verifier};
pub use users::UserTable;
