use std::fmt;
use std::net::SocketAddr;

use gnatwire_core::access::Permissions;
use gnatwire_core::accounts::UnknownAccount;
use gnatwire_core::stats::{ConnectionInfo, Stats};
use gnatwire_core::{Broker, Client, Options};
use tokio_util::task::TaskTracker;

use crate::ServerBuilder;
use crate::listen::Listeners;

/// A running NATS server. Dropping it stops it: its ports close at once, and its tasks end by
/// themselves. [`shutdown`](Self::shutdown) also waits for them, and for the store directory to be
/// free for another server.
///
/// It starts in well under a millisecond, so each test can have its own:
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = gnatwire::Server::builder().listen("127.0.0.1:0").start().await?;
/// let client = async_nats::connect(server.url().unwrap()).await?;
/// client.flush().await?;
/// assert_eq!(server.stats().connections, 1);
/// # Ok(()) }
/// ```
#[must_use = "dropping the server stops it"]
pub struct Server {
    pub(crate) broker: Broker,
    pub(crate) listeners: Listeners,
    #[cfg(feature = "monitor")]
    pub(crate) monitor: gnatwire_monitor::Monitor,
    #[cfg(feature = "monitor")]
    pub(crate) system: gnatwire_monitor::System,
    #[cfg(feature = "jetstream")]
    pub(crate) jetstream: Option<std::sync::Arc<gnatwire_jetstream::JetStream>>,
    /// What runs `jetstream`, in a cluster.
    #[cfg(feature = "replication")]
    pub(crate) node: Option<std::sync::Arc<gnatwire_replication::Node>>,
    /// Tasks that end with the links.
    #[cfg(feature = "replication")]
    pub(crate) followers: TaskTracker,
    #[cfg(feature = "auth")]
    pub(crate) auth: gnatwire_auth::Auth,
    #[cfg(feature = "cluster")]
    pub(crate) links: gnatwire_cluster::Links,
    /// What it was last started or reloaded with.
    pub(crate) settings: parking_lot::Mutex<ServerBuilder>,
    /// Held for the whole of a reload.
    pub(crate) reloading: tokio::sync::Mutex<()>,
    /// One for each port and each handshake.
    pub(crate) tasks: TaskTracker,
}

impl Server {
    /// Describes a server: so far, one with default options and no port.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// A new in-process client in the default account. It needs no credentials, and does not keep
    /// the server running.
    pub fn client(&self) -> Client {
        self.broker.client()
    }

    /// The same in `account`. If a reload removes that account, the client is closed.
    pub fn client_in(&self, account: &str) -> Result<Client, UnknownAccount> {
        self.broker.client_in(account)
    }

    /// The same, held to `permissions` as a socket client would be. To make requests, it must be
    /// allowed to subscribe to `_INBOX.>`.
    pub fn restricted_client(
        &self,
        account: &str,
        permissions: Permissions,
    ) -> Result<Client, UnknownAccount> {
        self.broker.restricted_client(account, permissions)
    }

    /// Where a client on this host connects, such as `nats://127.0.0.1:4222`, if the server listens.
    pub fn url(&self) -> Option<&str> {
        self.listeners.clients().map(|port| &*port.url)
    }

    /// Where a WebSocket client on this host connects, such as `ws://127.0.0.1:8080`, if it can.
    pub fn websocket_url(&self) -> Option<&str> {
        self.listeners.websocket().map(|port| &*port.url)
    }

    /// The IP address and port on which it accepts clients, if it does.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        self.listeners.clients().map(|port| port.listener.local_addr())
    }

    /// Where monitoring is served, such as `http://127.0.0.1:8222`, if it is.
    pub fn monitor_url(&self) -> Option<&str> {
        self.listeners.monitor().map(|port| &*port.url)
    }

    /// Its random id.
    pub fn id(&self) -> &str {
        self.broker.id()
    }

    /// Its configured name, or its id.
    pub fn name(&self) -> &str {
        self.broker.name()
    }

    /// Its totals.
    pub fn stats(&self) -> Stats {
        self.broker.stats()
    }

    /// Its open connections, oldest first.
    pub fn connections(&self) -> Vec<ConnectionInfo> {
        self.broker.connections()
    }

    /// Has the [authenticator](ServerBuilder::authenticator) review every open connection, and waits
    /// until it has. Call it when your own records of users have changed.
    pub async fn recheck(&self) {
        self.broker.recheck();
        self.broker.reviewed().await;
    }

    /// A copy of the broker's options in force.
    pub fn options(&self) -> Options {
        #[allow(unused_mut, reason = "replication has an account of its own")]
        let mut options = Options::clone(&self.broker.options());
        #[cfg(feature = "replication")]
        options.accounts.remove(gnatwire_replication::BULK_ACCOUNT);
        options
    }

    /// Stops gently: accepts no new client, tells those connected to move, closes their connections
    /// one by one over `lame_duck_duration`, and then [shuts down](Self::shutdown). In a cluster
    /// it first has other servers take over the streams that it leads.
    pub async fn lame_duck(&self) {
        if !self.broker.is_lame_duck() {
            tracing::info!("Entering lame duck mode, stop accepting new clients");
            #[cfg(feature = "monitor")]
            self.system.announce_lame_duck();
        }
        self.listeners.close();
        #[cfg(feature = "replication")]
        let handed_over = self.hand_over();
        #[cfg(not(feature = "replication"))]
        let handed_over = async {};
        #[cfg(feature = "cluster")]
        self.links.lame_duck();
        tokio::join!(self.broker.lame_duck(), handed_over);
        self.shutdown().await;
    }

    /// Stops, and waits until no task, port or connection is left. Subscribers still get what was
    /// queued for them; a connection has two seconds to take it.
    pub async fn shutdown(&self) {
        self.close();
        self.tasks.wait().await;
        // Before the connections close, so that what it has received is still answered.
        #[cfg(feature = "jetstream")]
        if let Some(jetstream) = &self.jetstream {
            jetstream.shutdown().await;
        }
        #[cfg(feature = "auth")]
        self.auth.shutdown().await;
        self.broker.shutdown().await;
        #[cfg(feature = "cluster")]
        self.links.shutdown().await;
        #[cfg(feature = "replication")]
        {
            self.followers.close();
            self.followers.wait().await;
        }
    }

    /// Takes no more connections or stream work.
    fn close(&self) {
        if self.tasks.close() {
            tracing::info!("Initiating Shutdown...");
        }
        self.listeners.close();
        self.listeners.monitor().inspect(|port| port.listener.close());
        #[cfg(feature = "monitor")]
        self.system.close();
        #[cfg(feature = "jetstream")]
        self.jetstream.iter().for_each(|jetstream| jetstream.close());
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.name())
            .field("url", &self.url())
            .finish_non_exhaustive()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.close();
        self.broker.close();
        #[cfg(feature = "cluster")]
        self.links.close();
    }
}
