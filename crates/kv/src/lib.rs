//! Key-value buckets on JetStream, for gnatwire's in-process client. Any NATS client reads what is
//! written here, and the reverse. The `gnatwire` crate has this one as `gnatwire::kv`.
//!
//! ```
//! use gnatwire_kv::{self as kv, Config, Error};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let broker = gnatwire_core::Broker::new(Default::default())?;
//! # let engine = gnatwire_jetstream::JetStream::start(&broker, Default::default()).await?;
//! # let jetstream = gnatwire_jetstream_api::client::Context::new(broker.client());
//! let settings = kv::create_bucket(&jetstream, Config::new("settings")).await?;
//! let first = settings.put("mail.retries", "3").await?;
//! let second = settings.update("mail.retries", "5", first).await?;
//!
//! let stale = settings.update("mail.retries", "4", first).await;
//! assert!(matches!(stale, Err(Error::Conflict { current, .. }) if current == Some(second)));
//! assert_eq!(settings.get("mail.retries").await?.unwrap(), "5");
//! # engine.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Get a bucket | [`create_bucket`], [`open_bucket`], [`open_or_create_bucket`], [`Config`] |
//! | Read | [`Bucket::get`], [`Bucket::entry`], [`Bucket::history`], [`Bucket::keys`] |
//! | Write | [`Bucket::put`], [`Bucket::create`], [`Bucket::update`], [`Bucket::delete`], [`Bucket::purge`] |
//! | Follow changes | [`Bucket::watch`], [`WatchOptions`], [`Event`] |

mod bucket;
mod config;
mod entry;
mod error;
mod key;
mod manage;
mod watch;
mod write;

pub use bucket::Bucket;
pub use config::{Config, Status};
pub use entry::{Entry, Operation, Revision};
pub use error::Error;
pub use key::{Key, KeyError, ToKey};
pub use manage::{
    bucket_names, create_bucket, delete_bucket, open_bucket, open_or_create_bucket, update_bucket,
};
pub use watch::{Event, Keys, Watch, WatchOptions};
