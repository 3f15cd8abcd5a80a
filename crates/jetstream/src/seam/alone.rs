//! A single server's JetStream without a runtime.

use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_store::Disk;

use super::Scheduler;
use crate::shell::Engine;
use crate::{JetStream, Options, StartError};

/// Starts JetStream outside any cluster, on `scheduler`. It blocks until every stream has been
/// opened, and does that work itself if there are no threads.
pub fn open_alone(
    disk: Arc<dyn Disk>,
    broker: &Broker,
    options: Options,
    scheduler: Scheduler,
) -> Result<JetStream, StartError> {
    options.validate(&broker.options())?;
    JetStream::open(disk, broker, Engine::new(options, scheduler))
}
