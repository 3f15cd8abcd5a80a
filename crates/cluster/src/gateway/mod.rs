//! Gateways: the links between the clusters of a super-cluster.
//!
//! Every server dials one server of each other cluster. Messages go out on that link, and the other
//! cluster's interest comes back on it. A link that was accepted works the other way round. A message
//! crosses one gateway at most, and then one route at most.
//!
//! One configured cluster is enough. A cluster that dials in is dialled back, and is told of all
//! the others, as are the servers of this cluster. That is repeated now and then, so that a
//! super-cluster heals after a partition of any length.
//!
//! A queue group's message leaves its cluster only if the group has no member there. It then goes to
//! the nearest cluster that has one; those about as near share the load by their number of members.

mod dialler;
mod directory;
mod gossip;
mod handshake;
mod inbound;
mod options;
mod outbound;
mod settings;
mod snapshot;

use std::sync::Arc;

use arc_swap::ArcSwap;
use gnatwire_transport::Listener;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::directory::Directory;
pub use self::options::{GatewayOptions, RemoteGateway};
pub(crate) use self::settings::Prepared;
use self::settings::Settings;
pub use self::snapshot::GatewayStats;
use crate::link::Link;
use crate::link::prefix::{Mark, Prefix};
use crate::shared::Shared;
use crate::{Error, LinkKind, door};

pub(crate) const DEFAULT_PORT: u16 = 7222;

/// The values of `gateway_cmd` in an `INFO`.
mod command {
    /// It is about its sender.
    pub(super) const NONE: u8 = 0;
    /// It is about another cluster.
    pub(super) const GOSSIP: u8 = 1;
    /// From here on, all the interest in an account is told.
    pub(super) const INTEREST_BEGINS: u8 = 2;
    /// Nothing but what has been told is wanted in that account.
    pub(super) const INTEREST_IS_WHOLE: u8 = 3;
}

/// A server's gateways.
pub(crate) struct Gateways {
    shared: Arc<Shared>,
    listener: Listener,
    settings: ArcSwap<Settings>,
    prefix: Prefix,
    directory: Mutex<Directory>,
    /// Marked when a link comes or goes, or a cluster's addresses change.
    changed: watch::Sender<()>,
    /// The ids of the other servers of this cluster.
    neighbours: ArcSwap<Vec<(Mark, String)>>,
}

impl Gateways {
    pub(crate) async fn bind(
        shared: &Arc<Shared>,
        options: GatewayOptions,
    ) -> Result<Arc<Self>, Error> {
        let server = Mark::of(shared.broker.id());
        let prefix = Prefix { cluster: Mark::of(&options.name), server };
        let settings = Settings::new(options)?;
        let gateways = Arc::new(Self {
            shared: Arc::clone(shared),
            listener: Listener::bind(&settings.options.listen).await?,
            settings: ArcSwap::from_pointee(settings),
            prefix,
            directory: Mutex::default(),
            changed: watch::Sender::new(()),
            neighbours: ArcSwap::default(),
        });
        gateways.advertise();
        Ok(gateways)
    }

    pub(crate) fn start(self: &Arc<Self>) {
        tracing::info!("Gateway name is {}", self.settings.load().options.name);
        tracing::info!("Listening for gateway connections on {}", self.listener.address());
        let gateways = Arc::clone(self);
        door::serve(&self.shared, LinkKind::Gateway, self.listener.clone(), move |stream, _| {
            handshake::accept(Arc::clone(&gateways), stream)
        });
        self.dial_configured();
        self.shared.spawn(gossip::run(Arc::clone(self)));
    }

    pub(crate) fn close(&self) {
        self.listener.close();
    }

    /// What this server puts before reply subjects.
    pub(crate) fn prefix(&self) -> Prefix {
        self.prefix
    }

    /// The link that takes messages to a cluster.
    pub(crate) fn link_to(&self, cluster: Mark) -> Option<Arc<Link>> {
        let directory = self.directory.lock();
        directory.remotes.values().find(|remote| remote.mark == cluster)?.link().cloned()
    }

    /// The id of a server of this cluster.
    pub(crate) fn server_with(&self, mark: Mark) -> Option<String> {
        self.neighbours.load().iter().find(|(its, _)| *its == mark).map(|(_, id)| id.clone())
    }
}
