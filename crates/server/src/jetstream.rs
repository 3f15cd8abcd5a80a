//! JetStream's settings and totals, and its typed client.
//! [`ServerBuilder::jetstream`](crate::ServerBuilder::jetstream) turns it on. Any NATS client then
//! uses it, and so does this process, through the [`Context`] of [`Server::jetstream`].

use std::path::Path;
use std::sync::Arc;

use gnatwire_jetstream::{API_LEVEL, JetStream};
pub use gnatwire_jetstream::{Durability, Limits, Options, StartError, Stats, Storage};
pub use gnatwire_jetstream_api::client::{
    Consumer, Context, DeadLetter, Error, Fetch, Message, MessageInfo, Messages, Ordered,
    OrderedMessages, Prefetch, PubAckFuture, Publish, Redriven, Rollup, StoredMessage, Stream,
};
pub use gnatwire_jetstream_api::{
    AccountInfo, AccountLimits, AckLimit, AckPolicy, ApiError, ConsumerConfig, ConsumerInfo,
    ConsumerLimits, DeliverPolicy, Discard, ErrorCode, OrderBy, Paused, PersistMode, PubAck,
    PurgeRequest, ReplayPolicy, Republish, Retention, SequenceInfo, StorageKind, StreamConfig,
    StreamInfo, StreamState, SubjectTransform, header,
};

use crate::Server;

impl Server {
    /// A typed JetStream client on a new in-process [client](Self::client), if JetStream is on.
    ///
    /// ```
    /// use gnatwire::jetstream::{Options, StreamConfig};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    ///
    /// let server = gnatwire::Server::builder().jetstream(Options::temporary()).start().await?;
    /// let jetstream = server.jetstream().ok_or("JetStream is off")?;
    /// jetstream.create_stream(StreamConfig::new("ORDERS").subjects(["orders.>"])).await?;
    /// assert_eq!(jetstream.publish("orders.new", "1 teapot").await?.await?.seq, 1);
    /// # server.shutdown().await;
    /// # Ok(()) }
    /// ```
    pub fn jetstream(&self) -> Option<Context> {
        self.jetstream.as_ref().map(|_| Context::new(self.client()))
    }

    /// The directory that holds the file streams, if JetStream is on.
    pub fn store_dir(&self) -> Option<&Path> {
        self.jetstream.as_deref().map(JetStream::store_dir)
    }

    /// JetStream's limits and use, if it is on.
    pub fn jetstream_stats(&self) -> Option<Stats> {
        self.jetstream.as_deref().map(JetStream::stats)
    }

    pub(crate) async fn serve_jetstream(&mut self, mut options: Options) -> Result<(), StartError> {
        tracing::info!("Starting JetStream");
        self.broker.name().clone_into(&mut options.server_name);
        let jetstream = JetStream::start(self.broker.default_account(), options).await?;
        tracing::info!("  Store Directory: {:?}", jetstream.store_dir());
        self.broker.advertise_jetstream(API_LEVEL);
        self.jetstream = Some(Arc::new(jetstream));
        Ok(())
    }
}
