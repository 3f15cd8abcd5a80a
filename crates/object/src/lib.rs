//! An object store on JetStream, for gnatwire's in-process client. Objects of any size pass through
//! in constant memory. Any NATS client reads what is written here, and the reverse. The `gnatwire`
//! crate has this one as `gnatwire::object`.
//!
//! ```
//! use gnatwire_object::{self as object, Config};
//! use tokio::io::AsyncReadExt;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let broker = gnatwire_core::Broker::new(Default::default())?;
//! # let engine = gnatwire_jetstream::JetStream::start(&broker, Default::default()).await?;
//! # let jetstream = gnatwire_jetstream_api::client::Context::new(broker.client());
//! let reports = object::create_bucket(&jetstream, Config::new("reports")).await?;
//! reports.put("sales.csv", &b"teapots,7"[..]).await?;
//!
//! let mut text = String::new();
//! reports.get("sales.csv").await?.read_to_string(&mut text).await?;
//! assert_eq!(text, "teapots,7");
//! # engine.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Get a bucket | [`create_bucket`], [`open_bucket`], [`open_or_create_bucket`], [`Config`] |
//! | Store and fetch | [`Bucket::put`], [`Bucket::get`], [`Bucket::get_by_id`], [`Object`] |
//! | Look around | [`Bucket::info`], [`Bucket::list`], [`Bucket::watch`] |
//! | Change | [`Bucket::update_metadata`], [`Bucket::rename`], [`Bucket::link`], [`Bucket::delete`], [`Bucket::seal`] |
//!
//! An object is a run of chunks under a fresh [`Id`], and one record under its name that points to
//! them. The record is written last, by compare-and-set, and whoever replaces a record removes the
//! chunks that it pointed to. So a reader sees one whole object, and racing writers leave no litter.

mod bucket;
mod config;
mod edit;
mod error;
mod get;
mod id;
mod info;
mod manage;
mod put;
mod record;
mod slot;
mod watch;

pub use bucket::Bucket;
pub use config::{Config, Status};
pub use error::{Damage, Error};
pub use get::Object;
pub use id::{Digest, Id};
pub use info::{Info, Link, Metadata};
pub use manage::{
    bucket_names, create_bucket, delete_bucket, open_bucket, open_or_create_bucket, update_bucket,
};
pub use watch::{Event, List, Watch};
