//! The other servers that share the system account, as their heartbeats tell of them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::voice::Server;
use crate::Monitor;

/// A server that has missed three heartbeats is taken to be gone.
const SILENCE: Duration = Duration::from_secs(35);
const MOST_SERVERS: usize = 10_000;
const LONGEST_NAME: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Roll(BTreeMap<String, (Fellow, Instant)>);

/// A server, and how this one reaches it.
#[derive(Debug, Serialize, Clone)]
pub(crate) struct Fellow {
    name: String,
    cluster: String,
    /// `self`, `route`, `gateway`, `hub`, `leaf`, or `none` if only through others.
    link: &'static str,
    /// Whether it answers in the system account.
    #[serde(skip)]
    pub answers: bool,
}

impl Roll {
    /// Notes a heartbeat, and says whether the server is new.
    pub(super) fn heard(&mut self, Server { id, name, cluster, .. }: Server) -> bool {
        let is_new = !self.0.contains_key(&id);
        let fits = [&id, &name, &cluster].iter().all(|text| text.len() <= LONGEST_NAME)
            && (!is_new || self.0.len() < MOST_SERVERS);
        if fits {
            self.0.insert(
                id,
                (Fellow { name, cluster, link: "none", answers: true }, Instant::now()),
            );
        }
        is_new && fits
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }

    pub(super) fn prune(&mut self) {
        self.0.retain(|_, (_, heard)| heard.elapsed() < SILENCE);
    }
}

impl Monitor {
    /// This server, those that it has links to, and those that it hears of.
    pub(crate) fn servers(&self) -> impl Iterator<Item = Fellow> {
        let (broker, roll) = (self.broker(), self.0.roll.lock());
        let mut all: BTreeMap<_, _> =
            roll.0.iter().map(|(id, (fellow, _))| (id.clone(), fellow.clone())).collect();
        drop(roll);
        #[cfg(feature = "cluster")]
        for link in self.links().into_iter().flat_map(gnatwire_cluster::Links::links) {
            use gnatwire_cluster::LinkKind;
            let peer = &link.peer;
            let link = match peer.kind {
                LinkKind::Route => "route",
                LinkKind::Gateway => "gateway",
                LinkKind::Leaf if peer.is_hub => "hub",
                LinkKind::Leaf => "leaf",
            };
            let answers = peer.kind != LinkKind::Leaf
                || all.get(&peer.server_id).is_some_and(|it| it.answers);
            all.insert(
                peer.server_id.clone(),
                Fellow {
                    name: peer.server_name.clone(),
                    cluster: peer.cluster.clone(),
                    link,
                    answers,
                },
            );
        }
        let own = Fellow {
            name: broker.name().to_owned(),
            cluster: broker.topology().cluster.clone(),
            link: "self",
            answers: true,
        };
        all.insert(broker.id().to_owned(), own);
        all.into_values()
    }
}
