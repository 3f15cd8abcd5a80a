//! Reads nats-server configuration files into gnatwire's options. Nothing here runs a server.
//!
//! - [`Config`] is the result: each layer's own options, the addresses, and the [`Process`]
//!   settings.
//! - [`Loader`] adds command-line flags, or an environment other than the process's.
//! - [`ConfigError`] holds every mistake found, each a [`Diagnostic`] with its file, line and column.
//!
//! ```
//! use gnatwire_config::Config;
//!
//! let config = Config::parse("listen: 127.0.0.1:4333, max_payload: 8MB")?;
//! assert_eq!(config.listen.port, 4333);
//! assert_eq!(config.broker.max_payload, 8 << 20);
//!
//! let error = Config::parse("max_paylod: 8MB").unwrap_err();
//! assert!(error.to_string().contains(r#"did you mean "max_payload"?"#));
//! # Ok::<(), gnatwire_config::ConfigError>(())
//! ```
//!
//! A key is never accepted in silence: it works, or is refused by name, or gets a warning.
//! Loading makes the checks that a start would, so it reads the certificates and JWTs that are named.
//! TLS and WebSocket need those Cargo features of `gnatwire-transport`.

mod config;
mod diagnostic;
mod loader;
mod schema;
mod source;
mod syntax;

pub use config::{Config, LogOptions, Process};
pub use diagnostic::{ConfigError, Diagnostic, Location};
pub use loader::Loader;
