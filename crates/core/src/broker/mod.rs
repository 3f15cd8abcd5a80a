mod oversight;
mod rules;

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, watch};
use tokio_util::task::TaskTracker;

pub use self::rules::Topology;
use crate::access::{Authenticator, Guard, Permissions};
use crate::accounts::{Directory, UnknownAccount};
use crate::link::ReadBuffers;
use crate::log_budget::LogBudget;
use crate::registry::Registry;

use crate::{Arrival, Client, CloseReason, Greeting, Options, OptionsError, random};

/// In lame duck mode, a few connections are not worth spreading over minutes.
const LONGEST_LAME_DUCK_STEP: Duration = Duration::from_secs(1);

/// A NATS broker with no listener: it routes between in-process [`Client`]s and the byte streams
/// that it is given. Clones are handles on the same broker.
///
/// It runs until [`close`](Self::close) or [`shutdown`](Self::shutdown). The `gnatwire` crate's
/// `Server` adds listeners, and closes its broker when dropped.
///
/// ```
/// use gnatwire_core::{Arrival, Broker, Options};
/// use tokio::io::{AsyncBufReadExt, BufReader};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let broker = Broker::new(Options::default())?;
/// let (ours, theirs) = tokio::io::duplex(4096);
/// let (reader, writer) = tokio::io::split(theirs);
/// broker.serve(reader, writer, Arrival::default());
///
/// let greeting = BufReader::new(ours).lines().next_line().await?;
/// assert!(greeting.is_some_and(|line| line.starts_with("INFO {")));
/// broker.shutdown().await;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Broker(Arc<Shared>);

/// A handle that does not keep a [`Broker`] alive, for what the broker itself holds.
#[derive(Debug, Clone, Default)]
pub struct WeakBroker(Weak<Shared>);

impl WeakBroker {
    /// The broker, unless it is gone.
    pub fn upgrade(&self) -> Option<Broker> {
        self.0.upgrade().map(Broker)
    }
}

pub(crate) struct Shared {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) options: ArcSwap<Options>,
    pub(crate) topology: ArcSwap<Topology>,
    /// Raised by any change that connections are to look at.
    pub(crate) generation: AtomicU64,
    /// Told whenever a connection has caught up with the generation.
    pub(crate) settling: Notify,
    pub(crate) lame_duck: AtomicBool,
    /// The JetStream API level that is served, if any is.
    pub(crate) jetstream: OnceLock<u32>,
    pub(crate) registry: Registry,
    pub(crate) read_buffers: Arc<ReadBuffers>,
    refusals: LogBudget,
    pub(crate) tasks: TaskTracker,
    directory: Directory,
    authenticator: RwLock<Option<Arc<dyn Authenticator>>>,
    access_generation: AtomicU64,
    changes: watch::Sender<()>,
    started: SystemTime,
    options_loaded: Mutex<SystemTime>,
}

impl Broker {
    /// A broker with these options, if they are valid. It starts no task.
    pub fn new(options: Options) -> Result<Self, OptionsError> {
        // Tools expect the shape of a server's public key.
        Self::with_id(options, format!("N{}", random::name(55)))
    }

    /// The same, with an id of the caller's, such as the public key that the server signs with.
    #[doc(hidden)]
    pub fn with_id(options: Options, id: impl Into<String>) -> Result<Self, OptionsError> {
        options.validate()?;
        let (id, started) = (id.into(), SystemTime::now());
        let name = options.server_name.clone().unwrap_or_else(|| id.clone());
        let options = ArcSwap::from_pointee(options);
        Ok(Self(Arc::new(Shared {
            id,
            name,
            directory: Directory::new(&options),
            options,
            topology: ArcSwap::default(),
            generation: AtomicU64::new(0),
            settling: Notify::new(),
            lame_duck: AtomicBool::new(false),
            jetstream: OnceLock::new(),
            registry: Registry::default(),
            read_buffers: Arc::default(),
            refusals: LogBudget::default(),
            tasks: TaskTracker::new(),
            authenticator: RwLock::new(None),
            access_generation: AtomicU64::new(0),
            changes: watch::Sender::new(()),
            started,
            options_loaded: Mutex::new(started),
        })))
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.0
    }

    /// A handle that does not keep it alive.
    #[doc(hidden)]
    pub fn downgrade(&self) -> WeakBroker {
        WeakBroker(Arc::downgrade(&self.0))
    }

    /// Its random id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Its configured name, or its id.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A new in-process client in the default account.
    pub fn client(&self) -> Client {
        Client::new(self.clone(), Arc::clone(self.default_account()), Guard::default())
    }

    /// A new in-process client in `account`. If a reload removes that account, the client is closed.
    pub fn client_in(&self, account: &str) -> Result<Client, UnknownAccount> {
        self.restricted_client(account, Permissions::default())
    }

    /// The same, held to `permissions` as a socket client would be. To make requests, it must be
    /// allowed to subscribe to `_INBOX.>`.
    pub fn restricted_client(
        &self,
        account: &str,
        permissions: Permissions,
    ) -> Result<Client, UnknownAccount> {
        let found = self.account(account).ok_or_else(|| UnknownAccount(account.to_owned()))?;
        Ok(Client::new(self.clone(), found, Guard::new(Some(&permissions))))
    }

    /// Tells clients that connect from now on that JetStream is served, at this API level.
    #[doc(hidden)]
    pub fn advertise_jetstream(&self, api_level: u32) {
        self.0.jetstream.get_or_init(|| api_level);
    }

    /// Speaks the client protocol over the two halves of a byte stream, in a task of its own.
    ///
    /// # Panics
    /// Outside a tokio runtime. The runtime needs its timer enabled.
    pub fn serve(
        &self,
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
        arrival: Arrival,
    ) {
        self.greet(arrival).serve(reader, writer);
    }

    /// Counts a connection that has a handshake to make before it can be [served](Self::serve).
    #[doc(hidden)]
    pub fn greet(&self, arrival: Arrival) -> Greeting {
        Greeting::new(self, arrival)
    }

    /// Whether one more stranger's failure may be logged as an error. Beyond 20 a second, they are for
    /// the debug log.
    #[doc(hidden)]
    pub fn may_log_refusal(&self) -> bool {
        self.0.refusals.admits()
    }

    /// Tells clients to move to another server, waits `lame_duck_grace_period`, and then closes
    /// their connections one by one over the rest of `lame_duck_duration`, so that they do not all
    /// reconnect at once. It returns as soon as none is left. Stop accepting new ones first.
    pub async fn lame_duck(&self) {
        let options = self.options();
        self.0.lame_duck.store(true, Ordering::Release);
        self.announce();

        let close_gradually = async {
            tokio::time::sleep(options.lame_duck_grace_period).await;
            let peers: Vec<_> = self.0.registry.open().iter().map(|peer| peer.id).collect();
            tracing::info!("Closing existing clients");
            let spread = options.lame_duck_duration - options.lame_duck_grace_period;
            let step = spread / u32::try_from(peers.len()).unwrap_or(u32::MAX).max(1);
            let mut due = tokio::time::Instant::now();
            for id in peers {
                tokio::time::sleep_until(due).await;
                if let Some(peer) = self.0.registry.get(id) {
                    peer.outlet.request_close(CloseReason::ServerShutdown);
                    due += step.min(LONGEST_LAME_DUCK_STEP);
                }
            }
        };
        self.0.tasks.close();
        tokio::select! {
            () = self.0.tasks.wait() => {}
            () = close_gradually => {}
        }
    }

    /// Tells every connection and in-process subscription to end, without waiting. Each still gets
    /// what was queued for it; a connection has two seconds to take it.
    pub fn close(&self) {
        self.0.directory.close();
        for peer in self.0.registry.open() {
            peer.outlet.request_close(CloseReason::ServerShutdown);
        }
        self.0.tasks.close();
    }

    /// [Closes](Self::close) the broker, and waits until every connection has ended.
    pub async fn shutdown(&self) {
        self.close();
        self.0.tasks.wait().await;
    }

    /// Whether it has been closed.
    pub fn is_closed(&self) -> bool {
        self.default_account().is_closed()
    }

    /// Whether it is in lame duck mode.
    pub fn is_lame_duck(&self) -> bool {
        self.0.lame_duck.load(Ordering::Acquire)
    }

    /// When it was made.
    #[doc(hidden)]
    pub fn started(&self) -> SystemTime {
        self.0.started
    }

    /// When its options were last set.
    #[doc(hidden)]
    pub fn options_loaded(&self) -> SystemTime {
        *self.0.options_loaded.lock()
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("name", &self.0.name).finish_non_exhaustive()
    }
}
