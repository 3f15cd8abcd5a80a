//! Starting and stopping JetStream, and what its owner can see of it.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gnatwire_core::routing::Account;
use gnatwire_store::{Disk, FolderError, RealDisk, StoreError};
use tokio::sync::{oneshot, watch};

use crate::api::Service;
use crate::shell::{Engine, Platform};
use crate::{Options, Storage};

/// JetStream, running in one account. Dropping it [closes](Self::close) it.
///
/// Disk work runs on threads of its own, which start when there is work and end when there is none.
/// Its timer is a task on the runtime that started it.
pub struct JetStream {
    engine: Arc<Engine>,
    service: Arc<Service>,
    stopped: watch::Receiver<bool>,
    store_dir: PathBuf,
    temporary: Option<tempfile::TempDir>,
}

/// Why JetStream did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The store directory cannot be used.
    #[error(transparent)]
    Folder(#[from] FolderError),
    /// The list of streams cannot be read.
    #[error("cannot read the list of streams: {0}")]
    Catalog(#[from] StoreError),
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
    /// Opens the store, recovers its streams, and serves `$JS.API` in `account`.
    ///
    /// A stream that cannot be recovered does not stop the others: it answers every request with
    /// the reason, which [`health`](Self::health) gives too.
    pub async fn start(account: &Arc<Account>, options: Options) -> Result<Self, StartError> {
        Self::start_on(Arc::new(RealDisk), account, options).await
    }

    /// As [`start`](Self::start), on another file system, such as one that fails on purpose.
    pub async fn start_on(
        disk: Arc<dyn Disk>,
        account: &Arc<Account>,
        options: Options,
    ) -> Result<Self, StartError> {
        let engine = Engine::new(account, options, Platform::real());
        let (sender, started) = oneshot::channel();
        let opening = Arc::clone(&engine);
        // If the caller gives up, what was opened is dropped with the channel, and so closed.
        let spawned = engine.pool.spawn(move || drop(sender.send(Self::open(disk, opening))));
        let started = if spawned { started.await.ok() } else { None };
        match started.unwrap_or(Err(StartError::Thread)) {
            Ok(jetstream) => {
                tokio::spawn(async move { engine.timer.run(&*engine.platform.clock).await });
                Ok(jetstream)
            }
            Err(error) => {
                engine.pool.close();
                join_threads(engine).await;
                Err(error)
            }
        }
    }

    /// Blocks until every stream has been opened.
    pub(crate) fn open(disk: Arc<dyn Disk>, engine: Arc<Engine>) -> Result<Self, StartError> {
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
        let service = Service::start(&engine, disk, &store_dir, move || {
            // Whatever cannot be removed now is tried again when the handle is dropped.
            let _ = remove.map(std::fs::remove_dir_all);
            done.send_replace(true);
        })?;
        Ok(Self { engine, service, stopped, store_dir, temporary })
    }

    /// The directory that holds the file streams.
    pub fn store_dir(&self) -> &Path {
        &self.store_dir
    }

    /// Its limits and use.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// Whether every stream is running; if not, the first that is not, and why.
    pub fn health(&self) -> Result<(), String> {
        if self.service.is_closed() {
            return Err("JetStream has been closed".to_owned());
        }
        let hosts = self.engine.hosts.read();
        let trouble = hosts.iter().find_map(|(name, host)| Some((name, host.trouble()?)));
        trouble.map_or(Ok(()), |(name, why)| Err(format!("stream {name:?} has stopped: {why}")))
    }

    /// Tells everything to stop, and returns at once. What has been received is still answered.
    pub fn close(&self) {
        self.service.close();
    }

    /// Closes it, and waits until every stream is synced, the store directory is free for another
    /// server, and the threads have ended.
    pub async fn shutdown(&self) {
        self.close();
        // The sender goes only when the closing has ended, one way or another.
        let _ = self.stopped.clone().wait_for(|&stopped| stopped).await;
        join_threads(Arc::clone(&self.engine)).await;
    }
}

async fn join_threads(engine: Arc<Engine>) {
    // This fails only if the runtime is shutting down, and the threads end by themselves anyway.
    let _ = tokio::task::spawn_blocking(move || engine.pool.join()).await;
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
