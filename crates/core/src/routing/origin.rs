//! Where a message comes from, and so where it may go.

use std::sync::Arc;

use gnatwire_proto::Token;

use super::table::{ReceiverKey, SubscriptionKey, Table};
use super::{Delivery, Envelope};

/// What a receiver is, or where a message came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A client, on a socket or in the process.
    Client,
    /// A service of the server itself, such as a stream.
    Internal,
    /// A link to a server of the same cluster.
    Route,
    /// A link to another cluster.
    Gateway,
    /// A link to a leaf node below this server.
    Leaf,
    /// The link of a leaf node to its hub. Each server of a leaf cluster has its own.
    Hub,
    /// A stream import: in the exporter's account it subscribes, and in the importer's it publishes.
    Import,
    /// A service import or a mapping, which acts on what is published on this server or below it.
    /// As an origin: a request or an answer that has crossed between accounts.
    Service,
}

impl Kind {
    /// Whether another server is behind it. A link gets a message once, however many of its
    /// subscriptions match.
    pub fn is_link(self) -> bool {
        matches!(self, Self::Route | Self::Gateway | Self::Leaf | Self::Hub)
    }

    /// Whether a message from this kind of origin goes to that kind of receiver. Where it does not,
    /// some other server has seen to that receiver, or will.
    pub fn passes_to(self, receiver: Self) -> bool {
        use Kind::{Gateway, Hub, Import, Route, Service};
        !matches!(
            (self, receiver),
            (Route | Hub, Route | Gateway | Hub)
                | (Gateway, Gateway | Hub)
                | (Import, Route | Gateway)
                | (Route | Gateway | Import, Service)
        )
    }
}

/// The name of a leaf's cluster. Such a cluster may have several links to its hub, and routes among
/// its own servers, so what came from a site is never sent back to it. Clones share the name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(Arc<String>);

impl Site {
    /// The site of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(Arc::new(name.into()))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0
    }
}

/// Where the messages of a batch come from.
#[derive(Debug, Clone)]
pub struct Origin {
    pub(super) kind: Kind,
    pub(super) sender: Option<ReceiverKey>,
    pub(super) echo: bool,
    pub(super) may_write: bool,
    pub(super) site: Option<Site>,
    /// They came over a link, and perhaps through imports since.
    pub(super) over_link: bool,
}

impl Origin {
    /// A publisher that is no receiver itself; for one that is, see
    /// [`Attachment::origin`](super::Attachment::origin).
    #[inline]
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            sender: None,
            echo: true,
            may_write: false,
            site: None,
            over_link: kind.is_link(),
        }
    }

    /// Lets receivers write to their sockets when the batch ends, instead of waking their tasks.
    /// That suits a publisher whose batches grow with the load, as reads from a socket do.
    #[must_use]
    #[inline]
    pub fn may_write(self) -> Self {
        Self { may_write: true, ..self }
    }

    /// Says that the messages were published in `site`.
    #[must_use]
    pub fn from_site(self, site: Site) -> Self {
        Self { site: Some(site), ..self }
    }

    /// What a receiver is given for `envelope`.
    #[inline(always)]
    pub(super) fn delivery<'a>(
        &'a self,
        envelope: &'a Envelope<'a>,
        sid: Token<'a>,
        queues: &'a [&'a str],
    ) -> Delivery<'a> {
        let (origin, over_link, site) = (self.kind, self.over_link, self.site.as_ref());
        Delivery { envelope, origin, over_link, site, sid, queues }
    }

    /// Whether a subscription whose filter matches `subject` may be given the message. Every
    /// delivery is decided here.
    #[inline]
    pub(super) fn reaches(&self, table: &Table, key: SubscriptionKey, subject: &[u8]) -> bool {
        let subscription = &table.subscriptions[key];
        let attached = &table.receivers[subscription.receiver];
        (self.echo || self.sender != Some(subscription.receiver))
            && self.kind.passes_to(attached.kind)
            && (self.site.is_none() || self.site != subscription.site)
            && attached.receiver.admits(self.kind)
            && attached.screen.as_ref().is_none_or(|s| s.allows(subject, subscription.queue_name()))
    }
}
