//! What all of a server's links have in common.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use gnatwire_auth::Verifier;
use gnatwire_core::Broker;
use gnatwire_core::stats::Traffic;
use gnatwire_proto::LinkInfo;
use gnatwire_transport::Address;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{broadcast, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::door::Doorway;
use crate::event::{self, Event, Events};
use crate::gateway::Gateways;
use crate::link::Link;
use crate::route::Routes;
use crate::{ClientAddresses, ClusterMember, Reason};

/// The protocol level between servers.
const PROTOCOL: i32 = 3;

pub(crate) struct Shared {
    pub(crate) broker: Broker,
    pub(crate) verifier: Verifier,
    pub(crate) cluster: watch::Sender<Cluster>,
    pub(crate) doorway: Doorway,
    pub(crate) routes: OnceLock<Weak<Routes>>,
    pub(crate) gateways: OnceLock<Weak<Gateways>>,
    advertised: Mutex<Advertised>,
    registry: Mutex<Registry>,
    next_link: AtomicU64,
    lame_duck: AtomicBool,
    events: broadcast::Sender<Event>,
    /// A reload may come from a thread that is outside the runtime.
    runtime: Handle,
    tasks: TaskTracker,
    stop: CancellationToken,
    ended: CancellationToken,
}

/// This server's cluster. Without routes or gateways, its name is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Cluster {
    pub(crate) name: String,
    /// Whether the name is still the random one of some server, and yields to any that was chosen.
    pub(crate) is_dynamic: bool,
    /// The other servers, by id.
    pub(crate) servers: Vec<ClusterMember>,
}

/// The addresses that routes pass on.
#[derive(Debug, Clone, Default)]
pub(crate) struct Advertised {
    pub(crate) clients: ClientAddresses,
    pub(crate) gateway: Option<Address>,
    pub(crate) leaf: Option<Address>,
}

#[derive(Default)]
struct Registry {
    links: BTreeMap<u64, Arc<Link>>,
    /// The traffic of links that have ended.
    past: Traffic,
}

impl Shared {
    pub(crate) fn new(broker: &Broker, clients: ClientAddresses) -> Arc<Self> {
        Arc::new(Self {
            broker: broker.clone(),
            verifier: Verifier::default(),
            cluster: watch::Sender::default(),
            doorway: Doorway::default(),
            routes: OnceLock::new(),
            gateways: OnceLock::new(),
            advertised: Mutex::new(Advertised { clients, ..Advertised::default() }),
            registry: Mutex::default(),
            next_link: AtomicU64::new(1),
            lame_duck: AtomicBool::new(false),
            events: broadcast::Sender::new(event::BACKLOG),
            runtime: Handle::current(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
        })
    }

    pub(crate) fn routes(&self) -> Option<Arc<Routes>> {
        self.routes.get()?.upgrade()
    }

    pub(crate) fn gateways(&self) -> Option<Arc<Gateways>> {
        self.gateways.get()?.upgrade()
    }

    /// Runs `task` until it ends or the links close.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_to_end(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Runs a task that ends by itself when the links close.
    pub(crate) fn spawn_to_end(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tasks.spawn_on(task, &self.runtime);
    }

    pub(crate) fn emit(&self, event: Event) {
        // Nobody has to follow.
        let _ = self.events.send(event);
    }

    pub(crate) fn events(&self) -> Events {
        // Links come and go under this lock, so each is told of just once.
        let registry = self.registry.lock();
        let up = registry.links.values().map(|link| Arc::clone(link.peer())).collect();
        Events { up, receiver: self.events.subscribe(), ended: self.ended.clone() }
    }

    /// The part of an `INFO` that is the same on every link.
    pub(crate) fn info(&self) -> LinkInfo {
        let (options, mut info) = (self.broker.options(), LinkInfo::default());
        info.server_id = self.broker.id().to_owned();
        info.server_name = self.broker.name().to_owned();
        info.version = gnatwire_core::NATS_VERSION.to_owned();
        info.gnatwire_version = gnatwire_core::VERSION.to_owned();
        info.go = "rust".to_owned();
        info.proto = PROTOCOL;
        info.headers = options.headers;
        info.domain = options.jetstream_domain.clone().unwrap_or_default();
        info.max_payload = options.max_payload;
        let cluster = self.cluster.borrow();
        (info.cluster, info.cluster_dynamic) = (cluster.name.clone(), cluster.is_dynamic);
        info
    }

    pub(crate) fn advertised(&self) -> Advertised {
        self.advertised.lock().clone()
    }

    pub(crate) fn advertise(&self, change: impl FnOnce(&mut Advertised)) {
        change(&mut self.advertised.lock());
        self.poke_links();
    }

    pub(crate) fn is_lame_duck(&self) -> bool {
        self.lame_duck.load(Ordering::Acquire) || self.broker.is_lame_duck()
    }

    pub(crate) fn enter_lame_duck(&self) {
        self.lame_duck.store(true, Ordering::Release);
    }

    pub(crate) fn next_link_id(&self) -> u64 {
        self.next_link.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn register(&self, link: &Arc<Link>) {
        let mut registry = self.registry.lock();
        registry.links.insert(link.peer().link, Arc::clone(link));
        self.emit(Event::LinkUp(Arc::clone(link.peer())));
        drop(registry);
        if self.is_closed() {
            link.close(Reason::Shutdown);
        }
    }

    pub(crate) fn retire(&self, link: &Link, reason: &Reason) {
        let mut registry = self.registry.lock();
        registry.links.remove(&link.peer().link);
        registry.past += link.traffic();
        self.emit(Event::LinkDown { peer: Arc::clone(link.peer()), reason: reason.clone() });
    }

    /// The links that are up, oldest first.
    pub(crate) fn links(&self) -> Vec<Arc<Link>> {
        self.registry.lock().links.values().cloned().collect()
    }

    pub(crate) fn link(&self, id: u64) -> Option<Arc<Link>> {
        self.registry.lock().links.get(&id).cloned()
    }

    pub(crate) fn traffic(&self) -> Traffic {
        let registry = self.registry.lock();
        let mut total = registry.past;
        registry.links.values().for_each(|link| total += link.traffic());
        total
    }

    /// Has every link look at the accounts and the settings again.
    pub(crate) fn poke_links(&self) {
        self.registry.lock().links.values().for_each(|link| link.poke());
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(crate) fn close(&self) {
        self.stop.cancel();
        self.links().iter().for_each(|link| link.close(Reason::Shutdown));
        if self.tasks.close() {
            let (tasks, ended) = (self.tasks.clone(), self.ended.clone().drop_guard());
            self.runtime.spawn(async move {
                tasks.wait().await;
                drop(ended);
            });
        }
    }

    /// Waits until the links have been closed and every task has ended.
    pub(crate) async fn ended(&self) {
        self.ended.cancelled().await;
    }
}

/// `address` as a peer can use it. "Every interface" becomes the one that the peer already talks to.
pub(crate) fn reachable(address: &Address, local: IpAddr) -> Address {
    match address.host.parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => Address::new(local.to_string(), address.port),
        _ => address.clone(),
    }
}
