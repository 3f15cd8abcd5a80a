//! One server of a cluster: JetStream, its peers and its share of the catalog, put together.

use std::fmt;
use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_jetstream::seam::{Platform, Scheduler, Site, Status, is_metadata_log};
use gnatwire_jetstream::{JetStream, Options, StartError};
use gnatwire_store::{Disk, Folder, LogId, RealDisk};

use crate::Peers;
use crate::meta::{ClusterOptions, Council, Post};

/// One server's part in replicated JetStream. Dropping it [closes](Self::close) it.
///
/// It talks to the other servers through its broker, which needs a name of its own in the cluster, a
/// system account, and the account [`BULK_ACCOUNT`](crate::BULK_ACCOUNT). Routes and gateways are the
/// caller's to start, before or after.
pub struct Node {
    jetstream: Arc<JetStream>,
    scheduler: Scheduler,
    peers: Peers,
    post: Arc<Post>,
}

impl Node {
    /// Opens the store, and starts to look for the other servers without waiting for them. Requests
    /// that come meanwhile wait a few seconds for a leader.
    pub async fn start(
        broker: &Broker,
        options: Options,
        cluster: ClusterOptions,
    ) -> Result<Self, StartError> {
        Self::start_on(Arc::new(RealDisk), broker, options, cluster).await
    }

    /// As [`start`](Self::start), on another file system.
    pub async fn start_on(
        disk: Arc<dyn Disk>,
        broker: &Broker,
        options: Options,
        cluster: ClusterOptions,
    ) -> Result<Self, StartError> {
        let (scheduler, broker) = (Scheduler::new(Platform::real()), broker.clone());
        let open = {
            let scheduler = scheduler.clone();
            move || Self::open_on(disk, &broker, options, cluster, scheduler)
        };
        Site::launch(&scheduler, open).await
    }

    /// As [`start_on`](Self::start_on), without tokio, for a simulator. It blocks on the disk, and
    /// the caller then drives the [`scheduler`](Self::scheduler).
    pub fn open(
        disk: Arc<dyn Disk>,
        broker: &Broker,
        options: Options,
        cluster: ClusterOptions,
        platform: Platform,
    ) -> Result<Self, StartError> {
        let scheduler = Scheduler::new(platform);
        // Nobody would run what a failed start has queued, and that holds the folder's lock.
        Self::open_on(disk, broker, options, cluster, scheduler.clone())
            .inspect_err(|_| scheduler.halt())
    }

    fn open_on(
        disk: Arc<dyn Disk>,
        broker: &Broker,
        options: Options,
        cluster: ClusterOptions,
        scheduler: Scheduler,
    ) -> Result<Self, StartError> {
        let post = Post::new(&scheduler);
        let (jetstream, site) = Site::open(disk, broker, options, &scheduler, post.clone())?;
        let peers = claim(site.folder(), broker.name()).and_then(|()| {
            Peers::start(broker, &scheduler, cluster.peers.clone(), post.waker())
                .map_err(|error| error.to_string())
        });
        let peers = match peers {
            Ok(peers) => peers,
            Err(why) => {
                site.stop();
                return Err(StartError::Cluster(why));
            }
        };
        post.open(Council::new(broker, site, peers.clone(), &scheduler, &post, cluster)?);
        Ok(Self { jetstream: Arc::new(jetstream), scheduler, peers, post })
    }

    /// This server's JetStream: its figures, accounts and reloads.
    pub fn jetstream(&self) -> &Arc<JetStream> {
        &self.jetstream
    }

    /// What it runs on.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Says that the last route or gateway to the server of this name has gone, so that its streams
    /// elect new leaders without waiting for its silence.
    pub fn peer_lost(&self, name: &str) {
        self.peers.peer_lost(name);
    }

    /// For a server that is about to stop: gives up every leadership that another can take, now and
    /// later, and takes no new replicas. It goes on voting.
    pub fn hand_over(&self) {
        self.post.retire();
    }

    /// Whether every group that another running server could lead is led by one.
    pub fn has_handed_over(&self) -> bool {
        self.ask(|council| Some(council.has_handed_over())).unwrap_or(true)
    }

    /// Whether it is a voter of a metadata group that has a leader, and has caught up with that.
    pub fn is_ready(&self) -> bool {
        self.ask(|council| council.readiness().ok()).is_some()
    }

    /// Whether it [is ready](Self::is_ready), and each of its replicas runs, has a leader and has
    /// caught up; if not, why.
    pub fn health(&self) -> Result<(), String> {
        self.jetstream.health()
    }

    /// How many Raft groups it shares with other servers, the metadata's included.
    pub fn shared_groups(&self) -> usize {
        self.ask(|council| Some(council.shared_groups())).unwrap_or(0)
    }

    /// The metadata group as this server sees it.
    pub fn meta_status(&self) -> Option<Status> {
        self.ask(Council::meta_status)
    }

    /// The name of the server that leads the metadata, if one is known.
    pub fn meta_leader(&self) -> Option<String> {
        self.ask(Council::meta_leader)
    }

    /// The name of a stream's leader, if this server has a replica of it and knows one.
    pub fn stream_leader(&self, account: &str, stream: &str) -> Option<String> {
        self.ask(|council| council.stream_leader(account, stream))
    }

    /// The servers that a stream is to be on; none if this server knows of no such stream.
    pub fn stream_servers(&self, account: &str, stream: &str) -> Vec<String> {
        self.ask(|council| council.stream_servers(account, stream)).unwrap_or_default()
    }

    /// A stream's log, whose id names its directory on each of its servers.
    pub fn stream_log(&self, account: &str, stream: &str) -> Option<LogId> {
        self.ask(|council| council.stream_log(account, stream))
    }

    /// The metadata's log.
    pub fn meta_log(&self) -> Option<LogId> {
        self.ask(Council::meta_log)
    }

    /// Tells everything to stop, and returns at once.
    pub fn close(&self) {
        self.jetstream.close();
    }

    /// Closes it, and waits until the store directory is free and the threads have ended.
    pub async fn shutdown(&self) {
        self.jetstream.shutdown().await;
    }

    fn ask<T>(&self, question: impl FnOnce(&Council) -> Option<T>) -> Option<T> {
        self.post.council.lock().as_ref().and_then(question)
    }
}

/// Under another name a server would be a new member, with no claim to the replicas in its folder.
fn claim(folder: &Folder, name: &str) -> Result<(), String> {
    let path = folder.path();
    let failed = |error| format!("{path:?} cannot be used: {error}");
    let is_member = folder.logs().map_err(failed)?.into_iter().any(is_metadata_log);
    match folder.owner().map_err(failed)? {
        Some(owner) if owner == name => Ok(()),
        Some(owner) if is_member => Err(format!(
            "{path:?} belongs to the server {owner:?}; use that server_name, or an empty store_dir"
        )),
        _ => folder.save_owner(name).map_err(failed),
    }
}

impl AsRef<JetStream> for Node {
    fn as_ref(&self) -> &JetStream {
        &self.jetstream
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.peers.name()).finish()
    }
}
