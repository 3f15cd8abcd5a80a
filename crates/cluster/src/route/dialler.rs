//! The tasks that dial: one for each configured route, and one for each server learned of.
//!
//! A task opens one connection at a time, for whichever slot is vacant, and rests when none is.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_transport::{Address, Url};
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::mesh::MOST_MEMBERS;
use super::slot::Slot;
use super::{DEFAULT_PORT, Routes, handshake};
use crate::dial::{Redial, dial};
use crate::wire::Wire;
use crate::{LinkKind, Reason};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// How often a server that was learned of is tried, beside `connect_retries`.
const TRIES: u32 = 5;
/// How often a name is looked up for servers that have come to share it.
const LOOKUP_PAUSE: Duration = Duration::from_secs(5);
/// A connection that has to be made again within this time has not worked.
const PROBATION: Duration = Duration::from_secs(2);

/// Dropping an entry ends its task.
#[derive(Default)]
pub(super) struct Diallers {
    configured: HashMap<Address, DropGuard>,
    /// By server id.
    discovered: HashMap<String, DropGuard>,
}

struct Dialler {
    routes: Arc<Routes>,
    address: Address,
    /// The server that gossip says is there. A configured route takes whoever answers.
    expected: Option<String>,
    /// Who has answered at each of the name's addresses.
    met: HashMap<SocketAddr, String>,
    /// The connections that are on probation.
    recent: Vec<(String, Slot, Instant)>,
    redial: Redial,
}

impl Routes {
    /// Starts and stops tasks to match the routes in the settings.
    pub(super) fn dial_configured(self: &Arc<Self>) {
        let (settings, mut diallers) = (self.settings.load(), self.diallers.lock());
        diallers.configured.retain(|address, _| settings.url_of(address).is_some());
        for address in settings.options.routes.iter().map(|url| url.address(DEFAULT_PORT)) {
            diallers.configured.entry(address.clone()).or_insert_with(|| self.spawn(address, None));
        }
    }

    pub(super) fn dial_discovered(self: &Arc<Self>, id: &str, address: Address) {
        let discovered = &mut self.diallers.lock().discovered;
        if discovered.len() < MOST_MEMBERS && !discovered.contains_key(id) {
            discovered.insert(id.to_owned(), self.spawn(address, Some(id.to_owned())));
        }
    }

    pub(super) fn forget_discovered(&self, id: &str) {
        self.diallers.lock().discovered.remove(id);
    }

    fn spawn(self: &Arc<Self>, address: Address, expected: Option<String>) -> DropGuard {
        let redial = Redial::new(LinkKind::Route, LONGEST_PAUSE);
        let (routes, met, recent) = (Arc::clone(self), HashMap::new(), Vec::new());
        let dialler = Dialler { routes, address, expected, met, recent, redial };
        let stop = CancellationToken::new();
        let task = stop.clone().run_until_cancelled_owned(dialler.run());
        self.shared.spawn(async {
            task.await;
        });
        stop.drop_guard()
    }
}

impl Dialler {
    async fn run(mut self) {
        let url = Url::new("nats-route", self.address.clone());
        loop {
            let options = &self.routes.settings.load_full().options;
            let backs_off = options.connect_backoff;
            self.redial.longest = if backs_off { LONGEST_BACKOFF } else { LONGEST_PAUSE };
            let served = self.served();
            let outcome = match self.connect(&served).await {
                Err(Reason::Duplicate) => {
                    self.rest(&served).await;
                    continue;
                }
                Err(reason) => Err(reason),
                Ok(wire) => self.join(wire).await,
            };
            match outcome {
                Ok(()) => {}
                Err(Reason::Itself) => tracing::debug!("Detected route to self, ignoring {url}"),
                Err(reason) => self.redial.failed(&self.routes.shared, &url, reason).await,
            }
            let Some(expected) = &self.expected else { continue };
            // Another server may have the address by now, such as the same one after a restart.
            let successor = self.met.values().find(|id| *id != expected);
            let tries = TRIES.saturating_add(options.connect_retries);
            if successor.is_some() || self.redial.failures() >= tries {
                if let Some(id) =
                    successor.filter(|id| self.routes.mesh.lock().members.contains_key(*id))
                {
                    self.routes.dial_discovered(id, self.address.clone());
                }
                return self.routes.forget_discovered(expected);
            }
        }
    }

    /// The addresses that need no dial: this server's own, and those of servers with no vacancy.
    fn served(&mut self) -> Vec<SocketAddr> {
        let (own, mesh) = (self.routes.shared.broker.id(), self.routes.mesh.lock());
        self.met.retain(|_, id| id == own || mesh.members.contains_key(id));
        let served = self.met.iter().filter(|(_, id)| *id == own || mesh.is_full(id));
        served.map(|(address, _)| *address).collect()
    }

    /// Waits until one of the `served` addresses needs a dial, or the name may have gained one.
    async fn rest(&mut self, served: &[SocketAddr]) {
        let is_name = self.address.host.parse::<IpAddr>().is_err();
        let (began, mut changes) = (Instant::now(), self.routes.changed.subscribe());
        let vacancy = async {
            while self.served().len() >= served.len() && changes.changed().await.is_ok() {}
        };
        let _ = timeout(if is_name { LOOKUP_PAUSE } else { Duration::MAX }, vacancy).await;
        if began.elapsed() >= PROBATION {
            self.redial.succeeded();
        }
        self.redial.pause().await;
    }

    async fn connect(&self, served: &[SocketAddr]) -> Result<Wire, Reason> {
        let settings = self.routes.settings.load_full();
        let time = settings.options.tuning.handshake_timeout;
        let plain = async || Ok(Wire::dialled(dial(&self.address, served).await?, time));
        let Some(tls) = &settings.tls else { return plain().await };
        let host = &self.address.host;
        let secured = plain().await?.connect_tls(&tls.connector, host).await;
        // Gossip gives IP addresses, and a cluster's certificates often have only the seed's name.
        let is_name = |host: &&String| host.parse::<IpAddr>().is_err();
        let seed = settings.options.routes.iter().map(|url| &url.host).find(is_name);
        match (secured, seed) {
            (Err(reason), Some(seed)) if self.expected.is_some() && !is_name(&host) => {
                plain().await?.connect_tls(&tls.connector, seed).await.map_err(|_| reason)
            }
            (secured, _) => secured,
        }
    }

    async fn join(&mut self, mut wire: Wire) -> Result<(), Reason> {
        let info = handshake::greeting(&mut wire).await?;
        let id = info.server_id.clone();
        // Behind a load balancer, one address leads to a different server each time.
        if let Some(other) = self.met.insert(wire.remote(), id.clone()).filter(|other| *other != id)
            && let Some(member) = self.routes.mesh.lock().members.get(&other)
        {
            self.routes.dial_discovered(&other, member.address.clone());
        }
        let is_configured = self.expected.is_none();
        let slot = handshake::dial(&self.routes, wire, info, &self.address, is_configured).await?;

        let now = Instant::now();
        self.recent.retain(|(.., made)| now - *made < PROBATION);
        if self.recent.iter().any(|(server, made, _)| *server == id && *made == slot) {
            self.redial.stumbled();
        } else {
            self.redial.succeeded();
        }
        self.recent.push((id, slot, now));
        if self.redial.failures() > 1 {
            self.redial.pause().await;
        }
        Ok(())
    }
}
