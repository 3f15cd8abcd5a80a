//! Works through the accounts' [`Queues`] on the pool, and stops everything at the end.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use gnatwire_jetstream_api::{ApiError, ErrorCode};
use gnatwire_store::{Disk, Folder, StoreError};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::queues::{Queues, Seat, Waiter, Work};
use crate::StartError;
use crate::catalog::{Directory, LocalCatalog, Register, is_metadata_log};
use crate::packet::Packet;
use crate::shell::{Engine, Tenant};

/// Accounts that can have their turns at once. A turn may wait for a stream, so this must leave most
/// of the pool's threads to the streams.
const MAX_WORKERS: usize = 8;

pub(crate) struct Service {
    pub(super) engine: Arc<Engine>,
    /// In a cluster, this stands in for the register.
    pub(crate) directory: Option<Arc<dyn Directory>>,
    state: Mutex<State>,
    /// Never held while waiting for a stream. Absent once it has stopped.
    register: Mutex<Option<Register>>,
}

struct State {
    queues: Queues,
    workers: usize,
    /// Those of the workers that are in a turn.
    busy: usize,
    is_closed: bool,
    on_stopped: Option<Box<dyn FnOnce() + Send>>,
}

impl Service {
    /// Opens the store, which blocks. It serves no account yet.
    pub(crate) fn start(
        engine: &Arc<Engine>,
        disk: Arc<dyn Disk>,
        path: &Path,
        directory: Option<Arc<dyn Directory>>,
        on_stopped: impl FnOnce() + Send + 'static,
    ) -> Result<Arc<Self>, StartError> {
        let folder = Folder::open(disk, path, engine.scheduler.platform().folder)?;
        let mut register = None;
        if directory.is_none() {
            // Writing to one replica alone would make it differ from the others for good.
            let logs = folder.logs().map_err(StoreError::from)?;
            if let Some(id) = logs.into_iter().find(|&id| is_metadata_log(id)) {
                return Err(StartError::Clustered(path.to_owned(), id));
            }
            let catalog = Box::new(LocalCatalog::open(folder.clone())?);
            register = Some(Register::open(folder.clone(), catalog, engine.now())?);
        }
        engine.capacity.found_free(folder.available_space());
        engine.capacity.set(engine.options.max_memory, engine.options.max_file);
        *engine.folder.lock() = Some(folder);
        let state = State {
            queues: Queues::default(),
            workers: 0,
            busy: 0,
            is_closed: false,
            on_stopped: Some(Box::new(on_stopped)),
        };
        let (state, register) = (Mutex::new(state), Mutex::new(register));
        let service = Arc::new(Self { engine: Arc::clone(engine), directory, state, register });
        let weak = Arc::downgrade(&service);
        engine.service.get_or_init(|| weak.clone());
        engine.scheduler.on_halt(move || weak.upgrade().iter().for_each(|it| it.vanish()));
        Ok(service)
    }

    /// Lets go of everything without a word or a write, as a simulated crash does.
    fn vanish(&self) {
        self.engine.transfers.close();
        let queues = std::mem::take(&mut self.state.lock().queues);
        queues.desks().for_each(|desk| desk.vanish());
        *self.register.lock() = None;
        *self.engine.folder.lock() = None;
    }

    pub(super) fn register(&self) -> Result<MappedMutexGuard<'_, Register>, ApiError> {
        MutexGuard::try_map(self.register.lock(), Option::as_mut)
            .map_err(|_| ErrorCode::ClusterNotAvail.into())
    }

    /// The accounts that have JetStream, in the order of their names.
    pub(crate) fn tenants(&self) -> Vec<Arc<Tenant>> {
        self.state.lock().queues.desks().filter_map(|desk| desk.tenant()).collect()
    }

    pub(crate) fn tenant(&self, name: &str) -> Option<Arc<Tenant>> {
        self.state.lock().queues.desk(name)?.tenant()
    }

    /// Has one account served as `seat` says.
    pub(crate) fn want(self: &Arc<Self>, name: &str, seat: Option<Seat>, waiter: &Waiter) {
        let mut state = self.state.lock();
        if !state.is_closed {
            state.queues.want(name, seat, waiter);
            self.wake(&mut state);
        }
    }

    /// Has these accounts served, and no others.
    pub(crate) fn want_only(self: &Arc<Self>, seats: BTreeMap<String, Seat>, waiter: &Waiter) {
        let mut state = self.state.lock();
        if state.is_closed {
            return;
        }
        let names = state.queues.desks().map(|desk| Arc::clone(&desk.name));
        let gone: Vec<_> = names.filter(|name| !seats.contains_key(&**name)).collect();
        gone.iter().for_each(|name| state.queues.want(name, None, waiter));
        seats.into_iter().for_each(|(name, seat)| state.queues.want(&name, Some(seat), waiter));
        self.wake(&mut state);
    }

    pub(crate) fn enqueue(
        self: &Arc<Self>,
        name: &str,
        request: &Packet<'_>,
    ) -> Result<(), ErrorCode> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(ErrorCode::ClusterNotAvail);
        } else if !state.queues.push(name, request) {
            return Err(ErrorCode::StreamTooManyRequests);
        }
        self.wake(&mut state);
        Ok(())
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// Has it answer what it has received, and then stop everything.
    pub(crate) fn close(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.is_closed, true) && state.workers == 0 {
            self.add_worker(&mut state);
        }
    }

    /// Sees that a worker is on its way to the accounts that wait. It calls the next one, if needed.
    fn wake(self: &Arc<Self>, state: &mut State) {
        let most = MAX_WORKERS.min(self.engine.scheduler.platform().threads / 2).max(1);
        if state.queues.waiting() > 0 && state.workers == state.busy && state.workers < most {
            self.add_worker(state);
        }
    }

    fn add_worker(self: &Arc<Self>, state: &mut State) {
        state.workers += 1;
        let service = Arc::clone(self);
        self.engine.pool.spawn(move || service.work());
    }

    fn work(self: &Arc<Self>) {
        let mut state = self.state.lock();
        while let Some((desk, work)) = state.queues.begin() {
            state.busy += 1;
            self.wake(&mut state);
            let turn = AssertUnwindSafe(|| match work {
                Work::Request(request, refused) => desk.answer(self, &request, refused),
                Work::Change(seat, _waiters) => {
                    desk.change(self, seat);
                    self.directory.iter().for_each(|directory| directory.accounts_changed());
                }
            });
            if MutexGuard::unlocked(&mut state, || catch_unwind(turn)).is_err() {
                tracing::error!("JetStream had an internal error in account {:?}", desk.name);
            }
            state.busy -= 1;
            state.queues.end(&desk);
        }
        state.workers -= 1;
        if state.is_closed
            && state.workers == 0
            && let Some(on_stopped) = state.on_stopped.take()
        {
            let queues = std::mem::take(&mut state.queues);
            drop(state);
            self.stop(&queues);
            on_stopped();
        }
    }

    /// Blocks until every stream has closed, and lets go of the folder.
    fn stop(&self, queues: &Queues) {
        let closing: Vec<_> = queues.desks().flat_map(|desk| desk.leave()).collect();
        // A stream that fails to close has logged why.
        closing.into_iter().for_each(|closed| drop(closed.wait(&self.engine)));
        self.engine.transfers.close();
        if let Some(mut register) = self.register.lock().take() {
            register.catalog.close();
        }
        *self.engine.folder.lock() = None;
        self.engine.timer.close();
        self.engine.pool.close();
    }
}
