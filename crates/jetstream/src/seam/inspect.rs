//! A look inside one replica, for checkers that compare them.

use std::collections::BTreeMap;

use gnatwire_jetstream_api::StreamConfig;
use gnatwire_store::Store;

use crate::JetStream;
use crate::stream::Role;

/// A replica as it stands, with what is not committed yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inspection<'a> {
    /// Whether it takes itself for the leader.
    pub is_leader: bool,
    /// The last batch that it knows to be committed.
    pub committed: u64,
    /// The last batch that holds anything, sealed or not.
    pub last_batch: u64,
    /// The config that its log has.
    pub config: StreamConfig,
    /// The logged consumers, each with its config and progress as text. Replicas with the same last
    /// batch have the same.
    pub consumers: BTreeMap<String, String>,
    /// Its messages. Only read from it.
    pub store: &'a mut Store,
}

#[doc(hidden)]
impl JetStream {
    /// Runs `look` on this server's replica of a stream, leading or not, if its store is open. It
    /// blocks until the step in progress has ended.
    pub fn inspect<T>(
        &self,
        account: &str,
        stream: &str,
        look: impl FnOnce(Inspection<'_>) -> T,
    ) -> Option<T> {
        self.tenant(account)?.host(stream)?.with_replica(|replica| {
            look(Inspection {
                is_leader: replica.role() != Role::Following,
                committed: replica.committed(),
                last_batch: replica.newest_batch(),
                config: replica.stream.config().clone(),
                consumers: replica.stream.describe_consumers(),
                store: replica.stream.store(),
            })
        })
    }
}
