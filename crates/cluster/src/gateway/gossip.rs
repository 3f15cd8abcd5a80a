//! Telling of other clusters: to the servers of this one, and to those that have dialled in.
//!
//! Only a cluster to which there is a link is told of, so that word of a dead one dies out.

use std::sync::Arc;
use std::time::Duration;

use gnatwire_proto::LinkInfo;
use gnatwire_transport::Address;
use tokio::time::{Instant, sleep_until};

use super::directory::addresses;
use super::{Gateways, command};
use crate::link::prefix::Mark;

/// How often everybody is told everything again.
const PERIOD: Duration = Duration::from_secs(10);

/// A cluster's name and addresses.
type Card = (String, Vec<Address>);

impl Gateways {
    /// A server of this cluster has told of another cluster.
    pub(crate) fn heard_on_route(self: &Arc<Self>, info: &LinkInfo) {
        self.learn(&info.gateway, addresses(info));
    }

    fn cards(&self) -> Vec<Card> {
        let directory = self.directory.lock();
        let linked = directory.remotes.iter().filter(|(_, remote)| remote.link().is_some());
        linked.map(|(name, remote)| (name.clone(), remote.learned.clone())).collect()
    }

    fn rumour(&self, (name, addresses): &Card) -> LinkInfo {
        let mut info = LinkInfo::default();
        // nats-server takes an `INFO` with a route's own id to be about that route.
        info.server_id = format!("GW{}", self.shared.broker.id());
        (info.gateway, info.gateway_cmd) = (name.clone(), command::GOSSIP);
        info.gateway_urls = addresses.iter().map(Address::to_string).collect();
        info
    }
}

/// Tells newcomers everything, and everybody what is new.
pub(super) async fn run(gateways: Arc<Gateways>) {
    let (mut changes, mut cluster) =
        (gateways.changed.subscribe(), gateways.shared.cluster.subscribe());
    let mut told = Vec::new();
    // The numbers of the inbound links that have been told, in order.
    let mut listeners = Vec::<u64>::new();
    let mut repeat_at = Instant::now() + PERIOD;
    loop {
        let ids: Vec<_> =
            cluster.borrow_and_update().servers.iter().map(|s| s.id.clone()).collect();
        let known = gateways.neighbours.load_full();
        let has_newcomer = ids.iter().any(|id| known.iter().all(|(_, known)| known != id));
        gateways
            .neighbours
            .store(Arc::new(ids.into_iter().map(|id| (Mark::of(&id), id)).collect()));

        let cards = gateways.cards();
        let inbound: Vec<_> = gateways.directory.lock().inbound().cloned().collect();
        for card in &cards {
            let (info, is_news) = (gateways.rumour(card), !told.contains(card));
            if let Some(routes) = gateways.shared.routes().filter(|_| is_news || has_newcomer) {
                routes.broadcast(&info);
            }
            let frame = info.to_frame();
            for link in inbound.iter().filter(|link| link.peer().cluster != card.0) {
                if is_news || listeners.binary_search(&link.peer().link).is_err() {
                    link.send(&frame);
                }
            }
        }
        listeners = inbound.into_iter().map(|link| link.peer().link).collect();
        listeners.sort_unstable();
        told = cards;

        tokio::select! {
            _ = changes.changed() => {}
            _ = cluster.changed() => {}
            () = sleep_until(repeat_at) => {
                told.clear();
                repeat_at = Instant::now() + PERIOD.mul_f64(0.75 + fastrand::f64() / 2.0);
            }
        }
    }
}
