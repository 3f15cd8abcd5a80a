//! JetStream in a cluster: what the node is told of the server's settings and of its links.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_cluster::{Event, LinkKind};
use gnatwire_core::{Broker, Options};
use gnatwire_replication::{BULK_ACCOUNT, ClusterOptions, Node};

use crate::{Server, ServerBuilder, StartError, jetstream, links};

/// How long a lame duck waits for others to take over what it leads.
const HAND_OVER_LIMIT: Duration = Duration::from_secs(10);
const HAND_OVER_POLL: Duration = Duration::from_millis(10);

impl ServerBuilder {
    /// Has the replicas of a stream differ in their [tags](Options::server_tags) that start with
    /// `prefix`, such as `az:`.
    pub fn unique_tag(mut self, prefix: impl Into<String>) -> Self {
        self.unique_tag = Some(prefix.into());
        self
    }

    /// Checks what replication needs of the broker's `options`.
    pub(crate) fn check_replication(&self, options: &Options) -> Result<(), StartError> {
        if options.accounts.contains_key(BULK_ACCOUNT) {
            return Err(StartError::ReservedAccount(BULK_ACCOUNT));
        }
        let needs = [
            ("server_name", options.server_name.is_some()),
            ("cluster.name", self.links.cluster_name().is_some()),
            ("system_account", options.system_account.is_some()),
        ];
        match needs.into_iter().find(|(_, is_set)| !is_set) {
            Some((setting, _)) if self.is_replicated() => Err(StartError::ClusterNeeds(setting)),
            _ => Ok(()),
        }
    }

    /// Adds the account in which replicas' entries travel. A server with gateways has it even without
    /// JetStream, as it may be the one that passes them into its cluster.
    pub(crate) fn add_bulk_account(&self, options: &mut Options) {
        if self.is_replicated() || self.links.gateway.is_some() {
            options.accounts.insert(BULK_ACCOUNT.to_owned(), Default::default());
        }
    }

    /// Gives that account a route of its own, so that a catch-up does not hold up clients' messages.
    pub(crate) fn pin_bulk_account(&self, links: &mut links::Options) {
        if let Some(routes) = links.cluster.as_mut().filter(|_| self.is_replicated())
            && routes.pool_size.is_some()
            && !routes.accounts.iter().any(|account| account == BULK_ACCOUNT)
        {
            routes.accounts.push(BULK_ACCOUNT.to_owned());
        }
    }

    /// The node's settings, if JetStream is replicated.
    pub(crate) fn cluster_options(&self) -> Option<ClusterOptions> {
        let name = self.links.cluster_name().filter(|_| self.is_replicated())?;
        let mut options = ClusterOptions::new(name, self.links.expected_servers());
        options.tags.clone_from(&self.options.server_tags);
        options.unique_tag.clone_from(&self.unique_tag);
        Some(options)
    }

    pub(crate) async fn start_node(
        &self,
        broker: &Broker,
        options: jetstream::Options,
        cluster: ClusterOptions,
    ) -> Result<Node, jetstream::StartError> {
        #[cfg(feature = "testing")]
        if let Some(disk) = &self.disk {
            return Node::start_on(disk.clone(), broker, options, cluster).await;
        }
        Node::start(broker, options, cluster).await
    }

    /// A setting that differs in `next`, and that the node was started with.
    pub(crate) fn fixed_by_replication(&self, next: &Self) -> Option<&'static str> {
        let changes = [
            ("server_tags", self.options.server_tags != next.options.server_tags),
            ("jetstream.unique_tag", self.unique_tag != next.unique_tag),
        ];
        let changed = changes.into_iter().find(|(_, is_changed)| *is_changed);
        changed.map(|(setting, _)| setting).filter(|_| self.is_replicated())
    }
}

impl Server {
    /// Tells the node of each server that is no longer linked, so that it need not wait for silence.
    pub(crate) fn follow_links(&self) {
        let Some(node) = self.node.as_ref().map(Arc::downgrade) else { return };
        let (links, mut events) = (self.links.clone(), self.links.events());
        self.followers.spawn(async move {
            while let Some(event) = events.next().await {
                let is_linked = |id| links.links().iter().any(|link| link.peer.server_id == id);
                let lost = match &event {
                    Event::ServerLeft { name, .. } => name,
                    Event::LinkDown { peer, .. }
                        if peer.kind == LinkKind::Gateway && !is_linked(&*peer.server_id) =>
                    {
                        &peer.server_name
                    }
                    _ => continue,
                };
                node.upgrade().inspect(|node| node.peer_lost(lost));
            }
        });
    }

    /// Starts to give up what it leads at once. The future ends when others have taken over.
    pub(crate) fn hand_over(&self) -> impl Future<Output = ()> {
        self.node.iter().for_each(|node| node.hand_over());
        let handed_over = async {
            while self.node.as_ref().is_some_and(|node| !node.has_handed_over())
                && !self.broker.is_closed()
            {
                tokio::time::sleep(HAND_OVER_POLL).await;
            }
        };
        async {
            if tokio::time::timeout(HAND_OVER_LIMIT, handed_over).await.is_err() {
                tracing::warn!("Some streams found no other leader, and will elect one");
            }
        }
    }
}
