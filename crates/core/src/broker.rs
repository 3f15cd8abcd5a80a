use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::TaskTracker;

use crate::connection::{self, Arrival};
use crate::registry::Registry;
use crate::routing::Account;
use crate::stats::{ConnectionInfo, Stats, SubscriptionInfo};
use crate::{Client, CloseReason, Options, OptionsError, random};

/// The account of clients that name none.
const DEFAULT_ACCOUNT: &str = "$G";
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

pub(crate) struct Shared {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) options: ArcSwap<Options>,
    /// Raised when the options or the lame duck flag change, so that connections look again.
    pub(crate) generation: AtomicU64,
    pub(crate) lame_duck: AtomicBool,
    /// The JetStream API level that is served, if any is.
    pub(crate) jetstream: OnceLock<u32>,
    pub(crate) account: Arc<Account>,
    pub(crate) registry: Registry,
    /// A connection reads into its thread's buffer, and so needs none of its own while idle.
    pub(crate) read_buffers: ThreadLocal<Cell<Option<Box<[u8]>>>>,
    started: SystemTime,
    options_loaded: Mutex<SystemTime>,
    tasks: TaskTracker,
}

impl Broker {
    /// A broker with these options, if they are valid. It starts no task.
    pub fn new(options: Options) -> Result<Self, OptionsError> {
        options.validate()?;
        // Tools expect the shape of a server's public key.
        let id = format!("N{}", random::name(55));
        let started = SystemTime::now();
        Ok(Self(Arc::new(Shared {
            name: options.server_name.clone().unwrap_or_else(|| id.clone()),
            id,
            options: ArcSwap::from_pointee(options),
            generation: AtomicU64::new(0),
            lame_duck: AtomicBool::new(false),
            jetstream: OnceLock::new(),
            account: Account::new(DEFAULT_ACCOUNT),
            registry: Registry::default(),
            read_buffers: ThreadLocal::new(),
            started,
            options_loaded: Mutex::new(started),
            tasks: TaskTracker::new(),
        })))
    }

    /// Its random id.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Its configured name, or its id.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A new in-process client.
    pub fn client(&self) -> Client {
        Client::new(Arc::clone(&self.0))
    }

    /// The account of clients that name none.
    pub fn default_account(&self) -> &Arc<Account> {
        &self.0.account
    }

    /// Tells clients that connect from now on that JetStream is served, at this API level.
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
        let driver = connection::open(Arc::clone(&self.0), reader, Box::new(writer), arrival);
        self.0.tasks.spawn(driver.run());
    }

    /// The options in force.
    pub fn options(&self) -> Arc<Options> {
        self.0.options.load_full()
    }

    /// Changes the options, for open connections too. If there are more connections than the new
    /// `max_connections`, the newest are closed. On an error nothing changes.
    pub fn reload(&self, options: Options) -> Result<(), OptionsError> {
        self.0.options.load().validate_reload(&options)?;
        let max_connections = options.max_connections;
        self.0.options.store(Arc::new(options));
        *self.0.options_loaded.lock() = SystemTime::now();
        for peer in self.0.registry.open().iter().skip(max_connections) {
            peer.outlet.request_close(CloseReason::MaxConnections);
        }
        self.announce();
        Ok(())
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
            let peers: Vec<_> = self.0.registry.open().iter().map(|peer| peer.id()).collect();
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
        self.0.account.close();
        self.0.tasks.close();
    }

    /// [Closes](Self::close) the broker, and waits until every connection has ended.
    pub async fn shutdown(&self) {
        self.close();
        self.0.tasks.wait().await;
    }

    /// Whether it has been closed.
    pub fn is_closed(&self) -> bool {
        self.0.account.is_closed()
    }

    /// Whether it is in lame duck mode.
    pub fn is_lame_duck(&self) -> bool {
        self.0.lame_duck.load(Ordering::Acquire)
    }

    /// When it was made.
    pub fn started(&self) -> SystemTime {
        self.0.started
    }

    /// When its options were last set.
    pub fn options_loaded(&self) -> SystemTime {
        *self.0.options_loaded.lock()
    }

    /// Its totals.
    pub fn stats(&self) -> Stats {
        Stats { subscriptions: self.0.account.subscription_count(), ..self.0.registry.stats() }
    }

    /// The open connections, oldest first.
    pub fn connections(&self) -> Vec<ConnectionInfo> {
        self.0.registry.open().iter().map(|peer| peer.info()).collect()
    }

    /// The last `max_closed_clients` connections that closed, in that order.
    pub fn closed_connections(&self) -> Vec<ConnectionInfo> {
        self.0.registry.closed()
    }

    /// The subscriptions of the open connection `id`, by filter; none if there is no such one.
    pub fn subscriptions(&self, id: u64) -> Vec<SubscriptionInfo> {
        let peer = self.0.registry.get(id);
        let mut all = peer.map(|peer| peer.attachment.subscriptions()).unwrap_or_default();
        all.sort_unstable_by(|a, b| (&a.filter, &a.sid).cmp(&(&b.filter, &b.sid)));
        all
    }

    fn announce(&self) {
        self.0.generation.fetch_add(1, Ordering::AcqRel);
        self.0.registry.open().iter().for_each(|peer| peer.outlet.wake());
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("name", &self.0.name).finish_non_exhaustive()
    }
}
