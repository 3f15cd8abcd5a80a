//! What a host program can follow.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::broadcast::{self, error::RecvError};
use tokio_util::sync::CancellationToken;

use crate::{LinkKind, Peer, Reason};

/// How many events wait for a follower before it misses some.
pub(crate) const BACKLOG: usize = 1024;

/// Something that happened to a server's links.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A link has finished its handshake. Interest follows within a round trip.
    LinkUp(Arc<Peer>),
    /// A link has ended, and the interest that came over it is gone.
    #[non_exhaustive]
    LinkDown {
        /// Who was at its other end.
        peer: Arc<Peer>,
        /// Why it ended.
        reason: Reason,
    },
    /// A dial did not lead to a link.
    #[non_exhaustive]
    DialFailed {
        /// What it would have been.
        kind: LinkKind,
        /// Where it went, without credentials.
        url: String,
        /// How many have failed in a row.
        failures: u32,
        /// Why it failed.
        reason: Reason,
    },
    /// A connection that came in did not become a link.
    #[non_exhaustive]
    Refused {
        /// The listener that it came to.
        kind: LinkKind,
        /// Where it came from.
        address: SocketAddr,
        /// Why it was turned away.
        reason: Reason,
    },
    /// The first route to a server of the cluster is up.
    #[non_exhaustive]
    ServerJoined {
        /// Its id, which is new each time that it starts.
        id: String,
        /// Its name.
        name: String,
    },
    /// A server of the cluster is in lame duck mode, and will soon leave.
    #[non_exhaustive]
    ServerLeaving {
        /// Its id.
        id: String,
        /// Its name.
        name: String,
    },
    /// The last route to a server of the cluster is down.
    #[non_exhaustive]
    ServerLeft {
        /// Its id.
        id: String,
        /// Its name.
        name: String,
        /// Why that route ended.
        reason: Reason,
    },
    /// This server, having no cluster name of its own, has taken this one.
    ClusterRenamed(String),
    /// The follower fell over 1,024 events behind, and missed this many.
    /// [`Links::links`](crate::Links::links) and [`Links::servers`](crate::Links::servers) say how
    /// things stand.
    Missed(u64),
}

/// An [`Event::LinkUp`] for each link that was up when [`Links::events`](crate::Links::events) was
/// called, and then the events since, in order.
#[derive(Debug)]
pub struct Events {
    pub(crate) up: VecDeque<Arc<Peer>>,
    pub(crate) receiver: broadcast::Receiver<Event>,
    pub(crate) ended: CancellationToken,
}

impl Events {
    /// The next event, or `None` once the links have closed and all have been read.
    pub async fn next(&mut self) -> Option<Event> {
        if let Some(peer) = self.up.pop_front() {
            return Some(Event::LinkUp(peer));
        }
        tokio::select! {
            biased;
            event = self.receiver.recv() => match event {
                Ok(event) => Some(event),
                Err(RecvError::Lagged(missed)) => Some(Event::Missed(missed)),
                Err(RecvError::Closed) => None,
            },
            () = self.ended.cancelled() => self.receiver.try_recv().ok(),
        }
    }
}
