//! Routes: the full mesh between the servers of one cluster.
//!
//! A message crosses one route at most, so every server needs a route to every other. Each keeps a
//! few connections to each: a pool that the accounts are spread over, and one for the system account
//! and each other pinned account, so that bulk traffic cannot hold those up.
//!
//! A server dials the routes in its settings. Whoever gains a new peer tells the others, which dial
//! it too, and repeats that now and then, so that a mesh heals after a partition of any length.

mod dialler;
mod gossip;
mod handshake;
mod mesh;
mod name;
mod options;
mod role;
mod settings;
mod slot;

use std::sync::Arc;

use arc_swap::ArcSwap;
use gnatwire_proto::LinkInfo;
use gnatwire_transport::{Address, Listener};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::dialler::Diallers;
use self::mesh::{Directory, Mesh};
pub use self::options::RouteOptions;
pub(crate) use self::settings::Prepared;
use self::settings::Settings;
use crate::link::Link;
use crate::shared::Shared;
use crate::{Error, LinkKind, door};

pub(crate) const DEFAULT_PORT: u16 = 6222;

/// A server's routes.
pub(crate) struct Routes {
    shared: Arc<Shared>,
    listener: Listener,
    settings: ArcSwap<Settings>,
    mesh: Mutex<Mesh>,
    /// A copy of the links in the mesh. Its lock is held while clients are told of a change, which
    /// waits for batches to end, so a batch must not wait for it.
    directory: ArcSwap<Directory>,
    /// Marked when the mesh gains or loses a connection.
    changed: watch::Sender<()>,
    diallers: Mutex<Diallers>,
}

impl Routes {
    /// `name` is the cluster's, if it is given one.
    pub(crate) async fn bind(
        shared: &Arc<Shared>,
        options: RouteOptions,
        name: Option<&str>,
    ) -> Result<Arc<Self>, Error> {
        let settings = Settings::new(options)?;
        let routes = Arc::new(Self {
            shared: Arc::clone(shared),
            listener: Listener::bind(&settings.options.listen).await?,
            settings: ArcSwap::from_pointee(settings),
            mesh: Mutex::new(Mesh::new(name::Name::new(name))),
            directory: ArcSwap::default(),
            changed: watch::Sender::new(()),
            diallers: Mutex::default(),
        });
        shared.routes.get_or_init(|| Arc::downgrade(&routes));
        let cluster = routes.mesh.lock().name.clone();
        shared.cluster.send_modify(|ours| cluster.describe(ours));
        Ok(routes)
    }

    pub(crate) fn start(self: &Arc<Self>) {
        let cluster = self.mesh.lock().name.clone();
        tracing::info!("Cluster name is {cluster}");
        if cluster.is_dynamic() {
            tracing::warn!("Cluster name was dynamically generated, consider setting one");
        }
        tracing::info!("Listening for route connections on {}", self.listener.address());
        self.refresh();
        let routes = Arc::clone(self);
        door::serve(&self.shared, LinkKind::Route, self.listener.clone(), move |stream, _| {
            handshake::accept(Arc::clone(&routes), stream)
        });
        self.dial_configured();
        self.shared.spawn(gossip::repeat(Arc::clone(self)));
    }

    pub(crate) fn close(&self) {
        self.listener.close();
    }

    pub(crate) fn address(&self) -> &Address {
        self.listener.address()
    }

    pub(crate) fn configured(&self) -> Vec<Address> {
        self.settings.load().options.routes.iter().map(|url| url.address(DEFAULT_PORT)).collect()
    }

    pub(crate) fn dial_address(&self) -> Address {
        self.listener.dial_address()
    }

    /// Tells the broker's clients how the cluster stands now.
    pub(crate) fn refresh(&self) {
        self.publish(&mut self.mesh.lock());
    }

    /// The route that carries `account` to the server `id`. It may be asked inside a batch.
    pub(crate) fn link_to(&self, id: &str, account: &str) -> Option<Arc<Link>> {
        let directory = self.directory.load();
        let (layout, links) = directory.get(id)?;
        links.get(&layout.slot_of(account)).cloned()
    }

    /// Marked when the mesh gains or loses a connection.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// The routes to the servers that have all of theirs, if those are at least `count`.
    pub(crate) fn complete(&self, count: usize) -> Option<Vec<Arc<Link>>> {
        let mesh = self.mesh.lock();
        let complete: Vec<_> = mesh.joined().filter(|member| member.is_complete()).collect();
        (complete.len() >= count)
            .then(|| complete.iter().flat_map(|m| m.links()).cloned().collect())
    }

    /// Sends `info` to each server of the cluster.
    pub(crate) fn broadcast(&self, info: &LinkInfo) {
        let (frame, mesh) = (info.to_frame(), self.mesh.lock());
        mesh.members.values().filter_map(|m| m.links().next()).for_each(|link| link.send(&frame));
    }
}
