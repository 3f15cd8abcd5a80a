//! A JetStream cluster in one process, for tests of what a program does when servers fail.
//!
//! ```
//! use gnatwire::jetstream::StreamConfig;
//! use gnatwire::testing::Cluster;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mut cluster = Cluster::start(3).await?; // any NATS client can connect to cluster.urls()
//! let jetstream = cluster.server(0).jetstream().ok_or("JetStream is off")?;
//! jetstream.create_stream(StreamConfig::new("ORDERS").num_replicas(3)).await?;
//!
//! let leader = cluster.leader("ORDERS").await?;
//! cluster.kill(leader).await;
//! assert_ne!(cluster.leader("ORDERS").await?, leader);
//! cluster.restart(leader).await?;
//! # cluster.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! The servers are real, and so are their sockets and files. They run on the caller's runtime, whose
//! clock must not be paused.

mod disk;
mod network;
mod plan;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use disk::SwitchedDisk;
use gnatwire_replication::Node;
use network::Network;
pub use plan::ClusterBuilder;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use crate::{Server, ServerBuilder, StartError, accounts};

/// How long anything is waited for.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Why a test cluster could not do as it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A server did not start.
    #[error(transparent)]
    Start(#[from] StartError),
    /// No port or temporary directory could be had.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// There are too few servers.
    #[error("a test cluster needs at least two servers, and one in each of its clusters")]
    TooSmall,
    /// This did not come about in 30 seconds.
    #[error("waited in vain for {0}")]
    Timeout(String),
}

/// Servers with replicated JetStream on free ports of 127.0.0.1, known by their numbers from 0.
/// Dropping it stops them, and removes their files.
///
/// # Panics
/// Every method does, if it is given a number that no server has.
#[derive(Debug)]
#[must_use = "dropping the cluster stops it"]
pub struct Cluster {
    members: Vec<Member>,
    network: Network,
    _dir: TempDir,
}

#[derive(Debug)]
struct Member {
    name: String,
    store: PathBuf,
    settings: ServerBuilder,
    /// For clients. Its port is 0 until the first start.
    address: SocketAddr,
    disk: SwitchedDisk,
    server: Option<Server>,
    /// Keeps the port from being given away while the server is down. It refuses connections.
    reservation: Option<TcpSocket>,
}

impl Member {
    fn new(name: String, store: PathBuf, settings: ServerBuilder) -> Self {
        let (address, disk) = ((Ipv4Addr::LOCALHOST, 0).into(), SwitchedDisk::default());
        Self { name, store, settings, address, disk, server: None, reservation: None }
    }

    fn node(&self) -> Option<&Node> {
        self.server.as_ref()?.node.as_deref()
    }

    fn reserve_port(&mut self) {
        let socket = TcpSocket::new_v4().and_then(|socket| {
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(self.address).map(|()| socket)
        });
        self.reservation = socket.ok();
    }
}

impl Cluster {
    /// Starts one cluster of this many servers, and waits until each can take JetStream requests.
    pub async fn start(servers: usize) -> Result<Self, Error> {
        Self::builder().cluster("test", servers).start().await
    }

    /// Describes a super-cluster, or servers with settings of their own.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    async fn launch(members: Vec<Member>, network: Network, dir: TempDir) -> Result<Self, Error> {
        let mut cluster = Self { members, network, _dir: dir };
        for index in 0..cluster.size() {
            cluster.restart(index).await?;
        }
        cluster.ready().await?;
        Ok(cluster)
    }

    /// How many servers it has, running or not.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// A server's name, as stream and consumer infos give it.
    pub fn name(&self, index: usize) -> &str {
        &self.members[index].name
    }

    /// Where clients connect to a server. It stays the same across restarts.
    pub fn url(&self, index: usize) -> String {
        format!("nats://{}", self.members[index].address)
    }

    /// The URLs of all servers.
    pub fn urls(&self) -> Vec<String> {
        (0..self.size()).map(|index| self.url(index)).collect()
    }

    /// The directory that a server keeps its files under.
    pub fn store_dir(&self, index: usize) -> &Path {
        &self.members[index].store
    }

    /// A server, for its in-process clients, its reload and its lame duck mode.
    ///
    /// # Panics
    /// If it has been killed or stopped.
    #[expect(clippy::expect_used, reason = "a test has gone wrong")]
    pub fn server(&self, index: usize) -> &Server {
        self.members[index].server.as_ref().expect("that server is not running")
    }

    /// Waits until every server that runs has caught up with the cluster's metadata, and each of its
    /// replicas has a leader.
    pub async fn ready(&self) -> Result<(), Error> {
        let trouble = || {
            self.members.iter().find_map(|member| {
                Some(format!("{} to be ready: {}", member.name, member.node()?.health().err()?))
            })
        };
        wait(|| trouble().map_or(Ok(()), Err)).await?;
        // So that each knows of the others' subscriptions.
        for server in self.members.iter().filter_map(|member| member.server.as_ref()) {
            let _ = tokio::time::timeout(POLL_INTERVAL * 50, server.links.flush()).await;
        }
        Ok(())
    }

    /// Waits for a stream of the default account to have a leader, and returns that server's number.
    pub async fn leader(&self, stream: &str) -> Result<usize, Error> {
        self.leader_in(accounts::DEFAULT, stream).await
    }

    /// The same for a stream of `account`. A leader counts if most of the stream's servers follow it,
    /// and are on its side of any partition.
    pub async fn leader_in(&self, account: &str, stream: &str) -> Result<usize, Error> {
        let elected = || {
            self.elected(
                |node| node.stream_leader(account, stream),
                |node| node.stream_servers(account, stream).len(),
            )
        };
        wait(|| elected().ok_or_else(|| format!("a leader of the stream {stream:?}"))).await
    }

    /// The same for the leader of the metadata, which creates, places and deletes streams.
    pub async fn meta_leader(&self) -> Result<usize, Error> {
        let size = |node: &Node| node.meta_status().map_or(0, |meta| meta.replicas.len() + 1);
        let elected = || self.elected(Node::meta_leader, size);
        wait(|| elected().ok_or_else(|| "a leader of the metadata".to_owned())).await
    }

    fn elected(
        &self,
        leader: impl Fn(&Node) -> Option<String>,
        size: impl Fn(&Node) -> usize,
    ) -> Option<usize> {
        let follows = |index: usize, candidate: usize| {
            self.network.joins(index, candidate)
                && self.members[index].node().and_then(&leader).as_deref()
                    == Some(self.name(candidate))
        };
        (0..self.size()).filter(|&index| follows(index, index)).find(|&candidate| {
            let followers = (0..self.size()).filter(|&index| follows(index, candidate)).count();
            self.members[candidate].node().is_some_and(|node| followers > size(node) / 2)
        })
    }

    /// Ends a server as `kill -9` would: it writes nothing more, and its clients and peers only see
    /// their connections close.
    pub async fn kill(&mut self, index: usize) {
        let member = &self.members[index];
        self.network.unplug(index);
        member.server.iter().for_each(|server| server.broker.close());
        member.disk.cut();
        self.stop(index).await;
    }

    /// Shuts a server down in good order.
    pub async fn stop(&mut self, index: usize) {
        let member = &mut self.members[index];
        let Some(server) = member.server.take() else { return };
        server.shutdown().await;
        member.settings = server.settings();
        member.reserve_port();
        self.network.unplug(index);
    }

    /// Starts a server again, on its port and its files. If it runs, it is [stopped](Self::stop)
    /// first. This returns once it takes clients; [`ready`](Self::ready) waits for the rest.
    pub async fn restart(&mut self, index: usize) -> Result<(), Error> {
        self.stop(index).await;
        let member = &mut self.members[index];
        (member.disk, member.reservation) = (SwitchedDisk::default(), None);
        let mut settings = member.settings.clone().listen(member.address);
        settings.disk = Some(Arc::new(member.disk.clone()));
        let server = settings.start().await?;
        member.address = server.local_addr().unwrap_or(member.address);
        let doors = [server.links.route_address(), server.links.gateway_address()];
        let doors = doors.map(|door| door.map(|door| (Ipv4Addr::LOCALHOST, door.port).into()));
        self.network.plug_in(index, server.id(), doors);
        member.server = Some(server);
        Ok(())
    }

    /// Cuts these servers off from all others, though not from each other or from their clients. The
    /// links fall silent and do not close, as when a network fails.
    pub fn partition(&self, apart: &[usize]) {
        self.network.split(apart);
    }

    /// Ends every partition.
    pub fn heal(&self) {
        self.network.heal();
    }

    /// Stops every server, and waits until no thread or file of theirs is left.
    pub async fn shutdown(mut self) {
        self.heal();
        for index in 0..self.size() {
            self.stop(index).await;
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // Their threads end in their own time, and must not make files in a directory that is going.
        self.members.iter().for_each(|member| member.disk.cut());
    }
}

/// Polls `probe` until it succeeds. Its error says what is waited for.
async fn wait<T>(probe: impl Fn() -> Result<T, String>) -> Result<T, Error> {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        match probe() {
            Ok(found) => return Ok(found),
            Err(what) if tokio::time::Instant::now() >= deadline => {
                return Err(Error::Timeout(what));
            }
            Err(_) => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}
