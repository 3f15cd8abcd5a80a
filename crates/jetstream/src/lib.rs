//! JetStream for the gnatwire NATS server: streams and consumers, behind the `$JS.API` subjects.
//!
//! Most programs turn it on through the `gnatwire` crate's builder. On a bare broker:
//!
//! ```
//! use gnatwire_core::Broker;
//! use gnatwire_jetstream::{JetStream, Options, Storage};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::new(Default::default())?;
//! let jetstream = JetStream::start(&broker, Options::new(Storage::Temporary)).await?;
//!
//! let client = broker.client();
//! client.request("$JS.API.STREAM.CREATE.ORDERS", r#"{"name":"ORDERS","subjects":["orders.>"]}"#).await?;
//! let ack = client.request("orders.new", "two apples").await?;
//! assert_eq!(ack.payload, r#"{"stream":"ORDERS","seq":1}"#);
//!
//! jetstream.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! | Folder | Job |
//! |---|---|
//! | `stream`, `consumer` | State machines: inputs and the time go in; records, messages and a deadline come out |
//! | `rules` | What makes a configuration valid |
//! | `log`, `catalog` | The two seams: when a batch is committed, and which streams exist |
//! | `accounts`, `quota` | Which accounts have JetStream, and what each may use |
//! | `api` | The `$JS.API` requests and their answers |
//! | `backup`, [`offline`], `report` | Archives; checking a stopped server's data; what monitoring sees |
//! | `shell` | Threads, timers, queues and subscriptions that drive the machines |

mod accounts;
mod address;
mod api;
mod backup;
mod catalog;
mod consumer;
mod handle;
mod headers;
mod log;
pub mod offline;
mod options;
mod outbox;
mod packet;
mod quota;
mod report;
mod requester;
mod rules;
#[doc(hidden)]
pub mod seam;
mod shell;
mod stream;
#[cfg(test)]
mod tests;
mod turn;

#[doc(hidden)]
pub use accounts::Prepared;
pub use gnatwire_jetstream_api::{API_LEVEL, AccountInfo, AccountLimits};
pub use gnatwire_store::{FolderError, LogId, StoreError};
pub use handle::{JetStream, StartError, Stats};
pub use options::{Durability, Options, OptionsError, Storage};
pub use quota::Quota;
#[doc(hidden)]
pub use report::{Activity, ConsumerReport, Holdup, StreamReport, Trouble};
pub use rules::{BatchLimits, Limits};
#[doc(hidden)]
pub use shell::Latencies;
