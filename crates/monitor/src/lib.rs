//! Monitoring for the gnatwire NATS server, with nats-server's names and fields. It sees the other
//! layers only through snapshots and control handles.
//!
//! | Part | Use |
//! |---|---|
//! | [`Monitor`], [`reports`] | What `/varz`, `/connz` and the rest show, as typed values |
//! | [`Monitor::router`] | The endpoints, `/metrics` and the console, for an axum app |
//! | [`ReloadRequests`] | What operators ask for in the system account |
//!
//! The `gnatwire` crate's `Server` gives these.

mod console;
mod format;
mod http;
mod metrics;
mod params;
mod process;
pub mod reports;
mod routes;
mod system;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_transport::{Address, TlsOptions};
#[doc(hidden)]
pub use http::serve;
use parking_lot::Mutex;
#[doc(hidden)]
pub use system::System;
pub use system::{ReloadRequest, ReloadRequests};

/// The layers of one server that a [`Monitor`] looks at.
#[non_exhaustive]
#[doc(hidden)]
pub struct Sources {
    /// Its broker.
    pub broker: Broker,
    /// Tells of its ports as they are now.
    pub ports: Box<dyn Fn() -> Ports + Send + Sync>,
    /// Its JetStream.
    #[cfg(feature = "jetstream")]
    pub jetstream: Option<Arc<gnatwire_jetstream::JetStream>>,
    /// What runs that, in a cluster.
    #[cfg(feature = "replication")]
    pub node: Option<Arc<gnatwire_replication::Node>>,
    /// Its links to other servers.
    #[cfg(feature = "cluster")]
    pub links: Option<gnatwire_cluster::Links>,
}

/// Where a server listens, other than for links.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Ports {
    /// For clients.
    pub clients: Option<Address>,
    /// The TLS that those must use.
    pub required_tls: Option<TlsOptions>,
    /// For WebSocket clients, and whether they use TLS.
    pub websocket: Option<(Address, bool)>,
    /// For monitoring, and whether that uses TLS.
    pub monitor: Option<(Address, bool)>,
    /// What stands before each path there, such as `/nats`.
    pub base_path: String,
}

impl Sources {
    /// A broker with no port and no other layer.
    pub fn new(broker: Broker) -> Self {
        Self {
            broker,
            ports: Box::new(Ports::default),
            #[cfg(feature = "jetstream")]
            jetstream: None,
            #[cfg(feature = "replication")]
            node: None,
            #[cfg(feature = "cluster")]
            links: None,
        }
    }
}

/// A view of one server that changes nothing. Clones are cheap.
///
/// A report takes time in proportion to the connections or streams that it covers, and blocks for a
/// moment on a stream that is busy. In async code, call it from `spawn_blocking`.
#[derive(Debug, Clone)]
pub struct Monitor(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    sources: Sources,
    cpu: process::CpuMeter,
    /// Requests by endpoint. The keys are ours, so a client cannot grow it.
    requests: Mutex<BTreeMap<&'static str, u64>>,
    /// Bounds the threads that requests over HTTP take.
    turns: Arc<tokio::sync::Semaphore>,
    roll: Mutex<system::Roll>,
}

impl Monitor {
    /// Looks at `sources`. It starts no task.
    ///
    /// ```
    /// use gnatwire_monitor::{Monitor, Sources};
    ///
    /// let monitor = Monitor::new(Sources::new(gnatwire_core::Broker::new(Default::default())?));
    /// assert_eq!(monitor.varz().connections, 0);
    /// assert!(monitor.healthz(&Default::default()).is_ok());
    /// let app = axum::Router::<()>::new().nest("/nats", monitor.router());
    /// # Ok::<(), gnatwire_core::OptionsError>(())
    /// ```
    #[doc(hidden)]
    pub fn new(sources: Sources) -> Self {
        let (cpu, turns) =
            (process::CpuMeter::new(), Arc::new(tokio::sync::Semaphore::new(routes::AT_ONCE)));
        Self(Arc::new(Shared {
            sources,
            cpu,
            requests: Mutex::default(),
            turns,
            roll: Mutex::default(),
        }))
    }

    fn broker(&self) -> &Broker {
        &self.0.sources.broker
    }

    fn ports(&self) -> Ports {
        (self.0.sources.ports)()
    }

    #[cfg(feature = "jetstream")]
    fn jetstream(&self) -> Option<&gnatwire_jetstream::JetStream> {
        self.0.sources.jetstream.as_deref()
    }

    #[cfg(feature = "cluster")]
    fn links(&self) -> Option<&gnatwire_cluster::Links> {
        self.0.sources.links.as_ref()
    }
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sources").field("broker", &self.broker).finish_non_exhaustive()
    }
}
