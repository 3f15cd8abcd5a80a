//! JetStream's settings and totals. [`ServerBuilder::jetstream`](crate::ServerBuilder::jetstream)
//! turns it on, and any NATS client then uses it.

use std::path::Path;
use std::sync::Arc;

use gnatwire_jetstream::{API_LEVEL, JetStream};
pub use gnatwire_jetstream::{Durability, Limits, Options, StartError, Stats, Storage};

use crate::Server;

impl Server {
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
