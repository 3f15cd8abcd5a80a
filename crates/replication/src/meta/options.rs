//! A server's place in its cluster.

use crate::PeerOptions;

/// What a server needs to know of its cluster. Its own name is the broker's: that must be
/// unique, and the same after a restart.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ClusterOptions {
    /// The name of this server's cluster.
    pub name: String,
    /// How many servers with JetStream there are thought to be, this one included, in all clusters
    /// together. The first metadata group needs a majority of them; later it is not looked at.
    pub expected: usize,
    /// This server's tags, by which a stream's `placement` chooses. Case does not matter.
    pub tags: Vec<String>,
    /// A prefix, such as `az:`. The replicas of a stream differ in their tags that start with it.
    pub unique_tag: Option<String>,
    /// The sizes and rates of what servers send each other.
    pub peers: PeerOptions,
}

impl ClusterOptions {
    /// A server without tags in the cluster `name`, one of `expected`.
    pub fn new(name: impl Into<String>, expected: usize) -> Self {
        Self {
            name: name.into(),
            expected,
            tags: Vec::new(),
            unique_tag: None,
            peers: PeerOptions::default(),
        }
    }
}
