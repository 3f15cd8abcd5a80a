//! Keeping one remote connected: which URL is next, and when.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use gnatwire_proto::LinkInfo;
use gnatwire_transport::{Address, Url};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::role::LOOP;
use super::settings::Target;
use super::{Leaves, solicit};
use crate::dial::Redial;
use crate::link::Link;
use crate::{LinkKind, Reason};

const LEAF_PORT: u16 = 7422;
/// The most URLs that are kept of those that a hub names.
const MOST_LEARNT: usize = 256;
/// After a loop or a clash of names, another dial would only disturb the links that are up.
const LONG_PAUSE: Duration = Duration::from_secs(30);

pub(super) struct Dialler {
    /// A reload replaces it with one that has read its certificates again.
    target: Mutex<Arc<Target>>,
    learnt: Mutex<Vec<Address>>,
    link: Mutex<Option<Arc<Link>>>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

/// Somewhere to dial.
#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub(super) url: Url,
    /// The name that its certificate must have.
    pub(super) tls_name: String,
}

impl Place {
    pub(super) fn address(&self) -> Address {
        address(&self.url)
    }
}

fn address(url: &Url) -> Address {
    url.address(match (url.is_websocket(), url.is_tls()) {
        (false, _) => LEAF_PORT,
        (true, false) => 80,
        (true, true) => 443,
    })
}

impl Dialler {
    /// Dials once the links of `predecessors` are gone, so that the hub sees no duplicate.
    pub(super) fn start(
        leaves: &Arc<Leaves>,
        target: Arc<Target>,
        predecessors: Vec<Arc<Self>>,
    ) -> Arc<Self> {
        let (learnt, link, stop, stopped) = Default::default();
        let dialler = Arc::new(Self { target: Mutex::new(target), learnt, link, stop, stopped });
        let (owner, this) = (Arc::clone(leaves), Arc::clone(&dialler));
        leaves.shared.spawn(async move {
            let _stopped = this.stopped.clone().drop_guard();
            for predecessor in predecessors {
                predecessor.stopped.cancelled().await;
            }
            this.stop.run_until_cancelled(this.run(&owner)).await;
            let link = this.link.lock().take();
            if let Some(link) = link {
                link.close(Reason::Removed);
                link.closed().await;
            }
        });
        dialler
    }

    pub(super) fn target(&self) -> Arc<Target> {
        Arc::clone(&self.target.lock())
    }

    /// Takes `target` for the dials to come. Its remote is the same as before.
    pub(super) fn renew(&self, target: Arc<Target>) {
        *self.target.lock() = target;
    }

    /// Ends its link, and dials no more.
    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) fn link(&self) -> Option<Arc<Link>> {
        self.link.lock().clone()
    }

    /// Takes note of the hub's other servers. `current` is the one that names them.
    pub(super) fn learn(&self, info: &LinkInfo, current: SocketAddr) {
        let target = self.target();
        let urls = &target.remote.urls;
        // What a hub names are ports for TCP.
        if target.remote.ignore_discovered_servers || urls.iter().any(Url::is_websocket) {
            return;
        }
        let named = info.leafnode_urls.iter().filter_map(|text| text.parse::<Url>().ok());
        let mut named: Vec<_> = named.map(|url| url.address(LEAF_PORT)).take(MOST_LEARNT).collect();
        let mut learnt = self.learnt.lock();
        // A server that was reached by a URL of the settings needs no second one.
        let current = Some(Address::from(current)).filter(|current| !learnt.contains(current));
        named.retain(|new| {
            Some(new) != current.as_ref() && urls.iter().all(|url| address(url) != *new)
        });
        if !target.remote.no_randomize {
            fastrand::shuffle(&mut named);
        }
        *learnt = named;
    }

    /// One round of dials: the URLs of the settings, and then those that the hub named. These take
    /// the scheme and credentials of `model`, and its host name for TLS if they have none.
    fn places(&self, model: Option<&Url>) -> Vec<Place> {
        let target = self.target();
        let mut urls = target.remote.urls.clone();
        if !target.remote.no_randomize {
            fastrand::shuffle(&mut urls);
        }
        let mut places: Vec<_> =
            urls.into_iter().map(|url| Place { tls_name: url.host.clone(), url }).collect();
        if let Some(model) = model {
            places.extend(self.learnt.lock().iter().map(|Address { host, port, .. }| {
                let is_name = |host: &str| host.parse::<std::net::IpAddr>().is_err();
                let tls_name =
                    if is_name(host) || !is_name(&model.host) { host } else { &model.host };
                let mut url = model.clone();
                (url.host, url.port) = (host.clone(), Some(*port));
                Place { url, tls_name: tls_name.clone() }
            }));
        }
        places
    }

    async fn run(self: &Arc<Self>, leaves: &Arc<Leaves>) {
        let mut redial = Redial::new(LinkKind::Leaf, Duration::ZERO);
        let (mut model, mut lost) = (None, None::<Place>);
        loop {
            let mut places = self.places(model.as_ref());
            // The server that was just lost is the least likely to answer.
            if let Some(lost) = lost.take() {
                places.sort_by_key(|place| *place == lost);
            }
            let reconnect = leaves.settings().options.reconnect;
            let mut pause = reconnect;
            for place in places {
                let link = match solicit::solicit(leaves, self, &place).await {
                    Ok(link) => link,
                    Err(reason) => {
                        let is_loop =
                            matches!(&reason, Reason::PeerError(text) if text.starts_with(LOOP));
                        redial.report(&leaves.shared, &place.url, reason);
                        if is_loop {
                            pause = pause.max(LONG_PAUSE);
                            break;
                        }
                        continue;
                    }
                };
                redial.succeeded();
                if self.target().remote.urls.contains(&place.url) {
                    model = Some(place.url.clone());
                }
                let began = Instant::now();
                *self.link.lock() = Some(Arc::clone(&link));
                leaves.changed.send_replace(());
                let reason = link.closed().await;
                *self.link.lock() = None;
                pause = match reason {
                    Reason::Loop | Reason::DuplicateName(_) => pause.max(LONG_PAUSE),
                    _ => reconnect.saturating_sub(began.elapsed()),
                };
                lost = Some(place);
                break;
            }
            // Leaves that lost a hub together must not all return in the same instant.
            sleep(pause + reconnect.mul_f64(fastrand::f64() / 4.0)).await;
        }
    }
}
