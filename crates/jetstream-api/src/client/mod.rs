//! A typed JetStream client, over the in-process [`Client`](gnatwire_core::Client). It is shaped
//! after async-nats.
//!
//! | To | Use |
//! |---|---|
//! | Manage streams | [`Context`], [`Stream`] |
//! | Publish, singly or pipelined | [`Context::publish`], [`Context::send_publish`], [`Publish`] |
//! | Publish a batch | [`Context::publish_atomic`], [`Context::fast_batch`] |
//! | Publish later, or count | [`Schedule`], [`Context::increment`] |
//! | Share out work, with acknowledgements | [`Consumer::messages`], [`Consumer::fetch`], [`Message`] |
//! | Read a stream in order, alone | [`Stream::ordered`] |
//! | Read one message | [`Stream::get_message`], [`Stream::get_last_message`] |
//! | Deal with dead letters | [`DeadLetter`], [`Stream::redrive`] |
//!
//! Nothing here runs in the background: a stream of messages does its work while it is polled.
//! Dropping one may spawn a short task that tidies up. Every future may be dropped at any point; a
//! request that had been sent by then still takes effect.
//!
//! ```
//! use gnatwire_jetstream_api::{ConsumerConfig, StreamConfig};
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/client/doctest.rs"));
//! # fn main() { with_jetstream!(jetstream, {
//! let orders = jetstream.create_stream(StreamConfig::new("ORDERS").subjects(["orders.>"])).await?;
//! jetstream.publish("orders.new", "1 teapot").await?.await?;
//!
//! let billing = orders.create_consumer(ConsumerConfig::durable("billing")).await?;
//! let mut messages = billing.messages().await?;
//! while let Some(message) = messages.next().await {
//!     let message = message?;
//!     assert_eq!(message.payload, "1 teapot");
//!     message.ack().await?;
//! #   break;
//! }
//! # }) }
//! ```

mod atomic;
mod consumer;
mod context;
mod counter;
mod dead_letter;
mod error;
mod fast;
mod message;
mod messages;
mod ordered;
mod priority;
mod publish;
mod puller;
mod replay;
mod schedule;
mod stored;
mod stream;
mod window;

pub use consumer::Consumer;
pub use context::Context;
pub use dead_letter::{DeadLetter, Redriven};
pub use error::Error;
pub use fast::FastBatch;
pub use message::{Message, MessageInfo};
pub use messages::{Fetch, Messages, Prefetch};
pub use ordered::{Ordered, OrderedMessages};
pub use priority::Priority;
pub use publish::{PubAckFuture, Publish, Rollup};
#[doc(hidden)]
pub use replay::{Replay, Step};
pub use schedule::Schedule;
pub use stored::StoredMessage;
pub use stream::Stream;

/// Runs what a dropped handle leaves to do. Without a runtime, the server's own timers do it later.
fn tidy_up(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(work);
    }
}
