//! What a host program, or the server around these links, does with leaf nodes.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use gnatwire_transport::{Address, Stream, Url};

use super::{Leaves, accept};
use crate::{LinkKind, Links, door};

impl Links {
    /// Where leaves are accepted, with the port that is in use.
    pub fn leaf_address(&self) -> Option<Address> {
        self.0.leaves.listener.as_ref().map(|listener| listener.address().clone())
    }

    /// What a server on this host dials to become a leaf of this one.
    pub fn leaf_url(&self) -> Option<Url> {
        self.0
            .leaves
            .listener
            .as_ref()
            .map(|listener| Url::new("nats-leaf", listener.dial_address()))
    }

    /// The way in for leaves that arrive on a WebSocket listener.
    #[doc(hidden)]
    pub fn leaf_door(&self) -> LeafDoor {
        LeafDoor(Arc::clone(&self.0.leaves))
    }

    /// Waits until every remote has a link, and each peer has applied this server's subscriptions
    /// and made its own known; or until the links close. It goes on waiting while a hub is away.
    pub async fn wait_for_remotes(&self) {
        let leaves = &self.0.leaves;
        let links = || leaves.diallers.lock().iter().map(|dialler| dialler.link()).collect();
        self.wait_for(leaves.changed.subscribe(), links).await;
    }

    /// Says which accounts have JetStream on this server. At first none has. Call it again whenever
    /// the answers change; `has_jetstream` must be quick.
    ///
    /// An account with JetStream keeps its API and its buckets' subjects from its hubs. One without
    /// passes them up, so that its clients use the hub's streams and buckets as if they were here.
    #[doc(hidden)]
    pub fn set_local_jetstream(
        &self,
        has_jetstream: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) {
        let _old = self.0.leaves.jetstream.lock().replace(Arc::new(has_jetstream));
        self.0.shared.poke_links();
    }
}

/// Takes the leaves that ask a WebSocket listener for `/leafnode`. See [`Links::leaf_door`].
#[derive(Clone)]
pub struct LeafDoor(Arc<Leaves>);

impl LeafDoor {
    /// Whether this server takes leaves now. It does if it has a port for them, until lame duck mode.
    pub fn is_open(&self) -> bool {
        let shared = &self.0.shared;
        self.0.listener.is_some() && !shared.is_lame_duck() && !shared.is_closed()
    }

    /// Makes a link of `stream`, whose TLS and WebSocket handshakes are done, in a task of its own.
    /// `names_user` says that its listener maps certificates to users. A door that is not open
    /// drops the stream.
    pub fn accept(&self, stream: Stream, peer: SocketAddr, names_user: bool) {
        let Some(place) = self.0.shared.doorway.place().filter(|_| self.is_open()) else { return };
        let handshake = accept::accept(Arc::clone(&self.0), stream, names_user);
        door::admit(&self.0.shared, LinkKind::Leaf, peer, async move {
            let _place = place;
            handshake.await
        });
    }
}

impl fmt::Debug for LeafDoor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LeafDoor").field("is_open", &self.is_open()).finish()
    }
}
