//! One server's JetStream, as the catalog of its cluster works it.

use std::fmt;
use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_jetstream_api::advisory::Event;
use gnatwire_jetstream_api::{AccountInfo, StorageKind};
use gnatwire_store::{Disk, Folder, LogId, StoreError};

use super::{Call, Directory, Entry, Figures, Log, Replica, Scheduler, Waker};
use crate::api::{Service, advise, speak};
use crate::catalog::Lone;
use crate::shell::Engine;
use crate::{JetStream, Options, StartError, Stats};

/// The accounts, the folder and the API of a server in a cluster. It has no streams but those that
/// are [started](Self::start) on it.
pub struct Site {
    broker: Broker,
    engine: Arc<Engine>,
    service: Arc<Service>,
    folder: Folder,
    lone: Lone,
}

impl Site {
    /// Opens the store, which blocks, and gives the API's requests to `directory`.
    pub fn open(
        disk: Arc<dyn Disk>,
        broker: &Broker,
        options: Options,
        scheduler: &Scheduler,
        directory: Arc<dyn Directory>,
    ) -> Result<(JetStream, Self), StartError> {
        let engine = Engine::new(options.checked(broker)?, scheduler.clone());
        let jetstream = JetStream::open_with(disk, broker, Arc::clone(&engine), Some(directory))?;
        let service = Arc::clone(&jetstream.service);
        let folder = engine.folder.lock().clone().ok_or(StoreError::Stopped)?;
        let lone = Lone::open(&folder, engine.now()).inspect_err(|_| service.close())?;
        Ok((jetstream, Self { broker: broker.clone(), engine, service, folder, lone }))
    }

    /// Runs `open`, which [opens](Self::open) a site, on the pool. One task on the current tokio
    /// runtime then keeps time and follows the broker's accounts.
    pub async fn launch<T: AsRef<JetStream> + Send + 'static>(
        scheduler: &Scheduler,
        open: impl FnOnce() -> Result<T, StartError> + Send + 'static,
    ) -> Result<T, StartError> {
        crate::handle::launch(scheduler, open).await
    }

    /// Where the logs are.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// The options, as they were at the start.
    pub fn options(&self) -> &Options {
        &self.engine.options
    }

    /// This server's limits and use.
    pub fn stats(&self) -> Stats {
        self.engine.stats()
    }

    /// The streams that this server had before it joined a cluster.
    pub fn lone_streams(&self) -> impl Iterator<Item = &Entry> {
        self.lone.entries()
    }

    /// Takes one off that list for good, and leaves its log as it is. It blocks on the disk.
    pub fn release_lone_stream(&mut self, id: LogId) -> Result<(), StoreError> {
        self.lone.release(id)
    }

    /// Starts a replica, unless its account has no JetStream here.
    pub fn start(&self, entry: Entry, log: impl FnOnce(Waker) -> Box<dyn Log>) -> Option<Replica> {
        Some(Replica::start(&self.service.tenant(&entry.account)?, entry, log))
    }

    /// Whether the account that `replica` was started in has had JetStream ever since.
    pub fn serves(&self, replica: &Replica) -> bool {
        let tenant = replica.tenant();
        self.service.tenant(tenant.name()).is_some_and(|now| Arc::ptr_eq(&now, tenant))
    }

    /// The request that another server has passed on as [`Call::as_bytes`].
    pub fn call(&self, account: &str, bytes: &[u8]) -> Option<Call> {
        let (tenant, account) = (self.service.tenant(account), self.broker.account(account)?);
        let call = Call::passed_on(&self.engine, &account, tenant, bytes)?;
        let is_system = self.broker.system_account().is_some_and(|it| Arc::ptr_eq(&it, &account));
        (is_system || !call.is_for_system()).then_some(call)
    }

    /// Publishes an advisory in `account`.
    pub fn advise(&self, account: &str, event: impl Event) {
        if let Some(account) = self.broker.account(account) {
            speak(&self.engine, &account, |out, cx| advise(event, out, cx));
        }
    }

    /// The accounts that have a limit on their bytes.
    pub fn limited_accounts(&self) -> Vec<String> {
        let tenants = self.service.tenants();
        let limited = tenants.iter().filter(|tenant| tenant.quota().limits_bytes());
        limited.map(|tenant| tenant.name().to_owned()).collect()
    }

    /// Tells an account's replicas what its streams hold in the whole cluster.
    pub fn set_figures(&self, account: &str, figures: &Figures) {
        self.service.tenant(account).inspect(|tenant| tenant.set_figures(figures));
    }

    /// The answer to `INFO` for an account that has `figures`, with this server's count of requests.
    pub fn account_info(&self, account: &str, figures: &Figures) -> Option<AccountInfo> {
        Some(self.service.tenant(account)?.info_of(figures))
    }

    /// Counts what a replica had stored at the start as room on the disk, so that a restart does not
    /// shrink a limit that follows from the free space.
    pub fn count_as_found(&self, replica: &Replica) {
        let config = &replica.entry().config;
        if config.storage == StorageKind::File {
            self.engine.capacity.found_stored(replica.holds().0, config.max_bytes.unwrap_or(0));
        }
    }

    /// Stops the API and the threads, and frees the folder. Every replica has closed.
    pub fn stop(self) {
        let service = Arc::clone(&self.service);
        drop(self);
        service.close();
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Site").field(&self.folder.path()).finish()
    }
}
