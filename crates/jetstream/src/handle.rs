//! Starting and stopping JetStream, and what its owner can see of it.

use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use gnatwire_core::Broker;
use gnatwire_jetstream_api::AccountInfo;
use gnatwire_store::{Disk, FolderError, LogId, RealDisk, StoreError};
use tokio::sync::{oneshot, watch};

use crate::accounts::Accounts;
use crate::api::{Service, Waiter};
use crate::catalog::Directory;
use crate::seam::Scheduler;
use crate::shell::{Engine, Platform};
use crate::{Options, OptionsError, Storage, Trouble};

/// JetStream, running in a broker's accounts. Dropping it [closes](Self::close) it.
///
/// Disk work runs on threads of its own, which start when there is work and end when there is none.
/// One task on the runtime that started it keeps its timer, and follows the broker's accounts.
pub struct JetStream {
    pub(crate) engine: Arc<Engine>,
    pub(crate) service: Arc<Service>,
    pub(crate) accounts: Arc<Accounts>,
    stopped: watch::Receiver<bool>,
    store_dir: PathBuf,
    temporary: Option<tempfile::TempDir>,
}

/// Why JetStream did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The options cannot work.
    #[error(transparent)]
    Options(#[from] OptionsError),
    /// The store directory cannot be used.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// The list of streams cannot be read.
    #[error("cannot read the list of streams: {0}")]
    Catalog(#[from] StoreError),
    /// A single server has been given the store directory of one in a cluster.
    #[error(
        "{0:?} belongs to a server of a cluster; to use its streams alone, for good, remove the log {1} from it"
    )]
    Clustered(PathBuf, LogId),
    /// The server cannot take part in a cluster.
    #[error("JetStream cannot be clustered: {0}")]
    Cluster(String),
    /// No temporary directory could be made.
    #[error("cannot make a temporary store directory: {0}")]
    Temporary(#[source] io::Error),
    /// No thread could be started.
    #[error("cannot start a thread for disk work")]
    Thread,
}

/// JetStream's limits and use. Sizes are in bytes, counted as nats-server counts them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The limit for all memory streams.
    pub max_memory: u64,
    /// The limit for all file streams.
    pub max_file: u64,
    /// What memory streams hold.
    pub memory: u64,
    /// What file streams hold.
    pub file: u64,
    /// The sum of the memory streams' `max_bytes`.
    pub reserved_memory: u64,
    /// The sum of the file streams' `max_bytes`.
    pub reserved_file: u64,
    /// How many accounts have JetStream. The other figures leave out the files of those without.
    pub accounts: u64,
    /// How many streams there are.
    pub streams: u64,
    /// How many consumers there are.
    pub consumers: u64,
    /// How many messages are stored.
    pub messages: u64,
    /// How many API requests have been answered.
    pub api_total: u64,
    /// How many of those answers were errors.
    pub api_errors: u64,
}

impl JetStream {
    /// Opens the store, recovers the streams of the [accounts](Options::accounts) that have
    /// JetStream, and serves `$JS.API`. In any other account that answers with error 10039.
    ///
    /// A stream that cannot be recovered does not stop the others: it answers every request with
    /// the reason.
    pub async fn start(broker: &Broker, options: Options) -> Result<Self, StartError> {
        Self::start_on(Arc::new(RealDisk), broker, options).await
    }

    /// As [`start`](Self::start), on another file system, such as one that fails on purpose.
    #[doc(hidden)]
    pub async fn start_on(
        disk: Arc<dyn Disk>,
        broker: &Broker,
        options: Options,
    ) -> Result<Self, StartError> {
        let (engine, broker) =
            (Engine::new(options.checked(broker)?, Platform::real()), broker.clone());
        launch(&engine.scheduler.clone(), move || Self::open(disk, &broker, engine)).await
    }

    /// Blocks until every stream has been opened.
    pub(crate) fn open(
        disk: Arc<dyn Disk>,
        broker: &Broker,
        engine: Arc<Engine>,
    ) -> Result<Self, StartError> {
        Self::open_with(disk, broker, engine, None)
    }

    pub(crate) fn open_with(
        disk: Arc<dyn Disk>,
        broker: &Broker,
        engine: Arc<Engine>,
        directory: Option<Arc<dyn Directory>>,
    ) -> Result<Self, StartError> {
        let (root, temporary) = match &engine.options.storage {
            Storage::Directory(path) => (path.clone(), None),
            Storage::Temporary => {
                let made = tempfile::Builder::new().prefix("gnatwire-").tempdir();
                let dir = made.map_err(StartError::Temporary)?;
                (dir.path().to_owned(), Some(dir))
            }
        };
        let store_dir = root.join("jetstream");
        let (done, stopped) = watch::channel(false);
        let remove = temporary.is_some().then_some(root);
        let service = Service::start(&engine, disk, &store_dir, directory, move || {
            // Whatever cannot be removed now is tried again when the handle is dropped.
            let _ = remove.map(std::fs::remove_dir_all);
            done.send_replace(true);
        })?;
        let accounts = Accounts::new(broker, &engine, &service);
        let (waiter, opened) = mpsc::channel::<()>();
        accounts.align(&(Arc::new(waiter) as Waiter));
        engine.pool.wait(&opened);
        Ok(Self { engine, service, accounts, stopped, store_dir, temporary })
    }

    pub(crate) fn tenant(&self, account: &str) -> Option<Arc<crate::shell::Tenant>> {
        self.service.tenant(account)
    }

    /// The directory that holds the file streams.
    pub fn store_dir(&self) -> &Path {
        &self.store_dir
    }

    /// Its limits and use.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// Whether `account` has JetStream now.
    #[doc(hidden)]
    pub fn serves(&self, account: &str) -> bool {
        self.service.tenant(account).is_some()
    }

    /// The accounts that have JetStream, in the order of their names, with their limits and use.
    #[doc(hidden)]
    pub fn accounts(&self) -> Vec<(String, AccountInfo)> {
        self.service.tenants().iter().map(|it| (it.name().to_owned(), it.info())).collect()
    }

    /// Whether every stream is running; if not, the first that is not, and why.
    #[doc(hidden)]
    pub fn health(&self) -> Result<(), String> {
        self.readiness()?;
        self.troubles().first().map_or(Ok(()), |first| Err(first.to_string()))
    }

    /// Whether it takes requests, however its streams stand; if not, why.
    #[doc(hidden)]
    pub fn readiness(&self) -> Result<(), String> {
        if self.service.is_closed() {
            return Err("JetStream has been closed".to_owned());
        }
        self.service.directory.iter().try_for_each(|directory| directory.readiness())
    }

    /// Each stream that is to be here and has stopped, has no leader or is catching up.
    #[doc(hidden)]
    pub fn troubles(&self) -> Vec<Trouble> {
        let mut all: Vec<_> = self.service.directory.iter().flat_map(|it| it.troubles()).collect();
        let known: BTreeSet<_> =
            all.iter().map(|it| (it.account.clone(), it.stream.clone())).collect();
        for tenant in self.service.tenants() {
            for (name, host) in tenant.hosts.read().iter() {
                let stopped = host
                    .trouble()
                    .map(|why| Trouble::new(tenant.name(), name, format!("has stopped: {why}")));
                all.extend(
                    stopped.filter(|it| !known.contains(&(it.account.clone(), it.stream.clone()))),
                );
            }
        }
        all
    }

    /// Tells everything to stop, and returns at once. What has been received is still answered.
    pub fn close(&self) {
        match &self.service.directory {
            Some(directory) => directory.close(),
            None => self.service.close(),
        }
    }

    /// Closes it, and waits until every stream is synced, the store directory is free for another
    /// server, and the threads have ended.
    pub async fn shutdown(&self) {
        self.close();
        // The sender goes only when the closing has ended, one way or another.
        let _ = self.stopped.clone().wait_for(|&stopped| stopped).await;
        join_threads(self.engine.scheduler.clone()).await;
    }
}

/// Runs `open` on the pool, and then starts the task that keeps time and follows the accounts.
pub(crate) async fn launch<T: AsRef<JetStream> + Send + 'static>(
    scheduler: &Scheduler,
    open: impl FnOnce() -> Result<T, StartError> + Send + 'static,
) -> Result<T, StartError> {
    let ((sender, started), scheduler) = (oneshot::channel(), scheduler.clone());
    // If the caller gives up, what was opened is dropped with the channel, and so closed.
    let spawned = scheduler.pool().spawn(move || drop(sender.send(open())));
    let started = if spawned { started.await.ok() } else { None };
    match started.unwrap_or(Err(StartError::Thread)) {
        Ok(opened) => {
            let accounts = Arc::clone(&opened.as_ref().accounts);
            tokio::spawn(async move {
                tokio::select! {
                    () = scheduler.keep_time() => {}
                    () = accounts.follow() => {}
                }
            });
            Ok(opened)
        }
        Err(error) => {
            scheduler.pool().close();
            join_threads(scheduler).await;
            Err(error)
        }
    }
}

async fn join_threads(scheduler: Scheduler) {
    // This fails only if the runtime is shutting down, and the threads end by themselves anyway.
    let _ = tokio::task::spawn_blocking(move || scheduler.pool().join()).await;
}

impl AsRef<Self> for JetStream {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Drop for JetStream {
    fn drop(&mut self) {
        self.close();
    }
}

impl fmt::Debug for JetStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JetStream")
            .field("store_dir", &self.store_dir)
            .field("temporary", &self.temporary.is_some())
            .finish_non_exhaustive()
    }
}
