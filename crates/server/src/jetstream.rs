//! JetStream's settings and totals, and its typed client.
//! [`ServerBuilder::jetstream`](crate::ServerBuilder::jetstream) turns it on. Any NATS client then
//! uses it, and so does this process, through the [`Context`] of [`Server::jetstream`].

use std::path::Path;

pub use gnatwire_jetstream::{
    BatchLimits, Durability, FolderError, Limits, LogId, Options, OptionsError, Quota, StartError,
    Stats, Storage, StoreError, offline,
};
use gnatwire_jetstream::{JetStream, Prepared};
pub use gnatwire_jetstream_api::client::{
    Consumer, Context, DeadLetter, Error, FastBatch, Fetch, Message, MessageInfo, Messages,
    Ordered, OrderedMessages, Prefetch, Priority, PubAckFuture, Publish, Redriven, Rollup,
    Schedule, StoredMessage, Stream,
};
pub use gnatwire_jetstream_api::{
    AccountInfo, AccountLimits, AckLimit, AckPolicy, ApiError, ApiStats, ClusterInfo, Compression,
    ConsumerConfig, ConsumerInfo, ConsumerLimits, ConsumerReset, DeliverPolicy, Discard, ErrorCode,
    ExternalStream, LostData, OrderBy, Paused, PeerInfo, PersistMode, Placement,
    PriorityGroupState, PriorityPolicy, PubAck, PurgeRequest, ReplayPolicy, Republish, Retention,
    SequenceInfo, SourceConsumer, SourceInfo, StorageKind, StreamConfig, StreamInfo, StreamSource,
    StreamState, SubjectTransform, TierInfo, Timestamp, advisory, header,
};

use crate::{Server, ServerBuilder};

impl Server {
    /// A typed JetStream client on a new in-process [client](Self::client), if the default account
    /// has JetStream. With [accounts](Options::accounts), use [`jetstream_in`](Self::jetstream_in).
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
    /// assert_eq!(server.jetstream_stats().map(|stats| stats.messages), Some(1));
    /// # server.shutdown().await;
    /// # Ok(()) }
    /// ```
    pub fn jetstream(&self) -> Option<Context> {
        self.jetstream_in(self.broker.default_account().name())
    }

    /// A typed JetStream client on a new in-process client in `account`, if that has JetStream.
    /// For an account that imports another's, make a [`Context`] and give it [a prefix](Context::with_prefix).
    pub fn jetstream_in(&self, account: &str) -> Option<Context> {
        self.jetstream.as_ref().filter(|jetstream| jetstream.serves(account))?;
        self.broker.client_in(account).ok().map(Context::new)
    }

    /// Whether JetStream can take requests. In a cluster that is once a majority of its servers have
    /// elected a leader, and this one has caught up.
    pub fn is_jetstream_ready(&self) -> bool {
        #[cfg(feature = "replication")]
        if let Some(node) = &self.node {
            return node.is_ready();
        }
        self.jetstream.is_some()
    }

    /// The directory that holds the file streams, if JetStream is on.
    pub fn store_dir(&self) -> Option<&Path> {
        self.jetstream.as_deref().map(JetStream::store_dir)
    }

    /// JetStream's limits and use, if it is on.
    pub fn jetstream_stats(&self) -> Option<Stats> {
        self.jetstream.as_deref().map(JetStream::stats)
    }

    /// Checks JetStream's part of a reload, which gives the broker the options `broker`.
    pub(crate) fn prepare_jetstream(
        &self,
        now: &ServerBuilder,
        next: &ServerBuilder,
        broker: &gnatwire_core::Options,
    ) -> Result<Reload, OptionsError> {
        match (&self.jetstream, &now.jetstream, next.jetstream.clone()) {
            (Some(jetstream), Some(now), Some(next)) => {
                jetstream.prepare(jetstream.with_default_streams(now, next), broker).map(Some)
            }
            (None, _, None) => Ok(None),
            _ => Err(OptionsError::Fixed("enabled")),
        }
        .map(Reload)
    }
}

/// JetStream's part of a reload.
pub(crate) struct Reload(Option<Prepared>);

impl Reload {
    /// Call it once the broker has its new options.
    pub(crate) async fn apply(self) {
        if let Some(prepared) = self.0 {
            prepared.apply().await;
        }
    }
}
