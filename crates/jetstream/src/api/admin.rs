//! The requests that need the catalog: creating, updating, deleting and listing streams.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gnatwire_jetstream_api::advisory::{Action, ApiLimitReached, StreamAction};
use gnatwire_jetstream_api::{
    API_LEVEL, AccountInfo, ApiError, ErrorCode, Page, StorageKind, StreamConfig, StreamCreated,
    StreamInfo, StreamList, StreamListRequest, StreamNames, StreamRequest, Success,
};
use gnatwire_store::{Folder, LogId, Store, StoreError};
use gnatwire_subject::Filter;

use super::answer::{Answered, advise};
use super::operation::{Operation, Request};
use crate::catalog::{Catalog, Change, Entry, adopt_strays};
use crate::consumer::Closing;
use crate::outbox::Outbox;
use crate::packet::Packets;
use crate::rules;
use crate::shell::{Engine, Host, Surroundings, Ticket};
use crate::stream::Context;

pub(super) struct Admin {
    env: Surroundings,
    streams: Streams,
}

struct Streams {
    engine: Arc<Engine>,
    folder: Folder,
    catalog: Box<dyn Catalog>,
    out: Outbox,
}

impl Admin {
    /// Finishes what a crash interrupted, and opens every stream.
    pub(super) fn start(
        engine: &Arc<Engine>,
        folder: Folder,
        catalog: Box<dyn Catalog>,
    ) -> Result<Self, StoreError> {
        let mut streams =
            Streams { engine: Arc::clone(engine), folder, catalog, out: Outbox::default() };
        adopt_strays(&mut *streams.catalog, &streams.folder, engine.now())?;
        streams.sweep();
        let (folder, entries) = (&streams.folder, streams.catalog.entries());

        *engine.folder.lock() = Some(folder.clone());
        let start =
            |entry: &Entry| (entry.config.name.clone(), Host::start(engine, entry.clone(), None));
        let hosts: Vec<_> = entries.matching(None).map(start).collect();
        for (name, host) in &hosts {
            // A stream that cannot be opened has logged why.
            if let Ok(state) = host.call(|stream, _| Ok(stream.state())).wait(engine) {
                tracing::info!("Restored {} messages for stream {name:?}", state.messages);
            }
        }
        engine.hosts.write().extend(hosts);
        streams.count_reservations();
        let options = &engine.options;
        engine.usage.set_limits(options.max_memory, options.max_file, folder.available_space());
        Ok(Self { env: engine.surroundings(), streams })
    }

    /// Does what `request` asks, which blocks, and returns what to publish.
    pub(super) fn answer(&mut self, request: &Request<'_>) -> Vec<Packets> {
        let Self { env, streams } = self;
        let engine = Arc::clone(&streams.engine);
        if request.operation.is_for_stream()
            && engine.host(request.stream).is_some_and(|host| host.request(&request.packet).is_ok())
        {
            return Vec::new();
        }
        let cx = &mut Context { now: engine.now(), room: 0, options: &engine.options, env };
        let result = catch_unwind(AssertUnwindSafe(|| streams.serve(request, cx)));
        let result =
            result.unwrap_or_else(|_| Err(ErrorCode::StreamGeneral.with("internal error")));
        let mut answered = Answered::default();
        request.answer(result, &mut streams.out, &mut answered, cx);
        engine.usage.count_requests(answered);
        streams.out.end_step(0);
        std::iter::from_fn(|| streams.out.release(0)).collect()
    }

    /// Queues an advisory, which leaves with the next answer.
    pub(super) fn report_overload(&mut self, refused: u64) {
        tracing::warn!("{refused} JetStream API requests were refused: too many were waiting");
        let Streams { engine, out, .. } = &mut self.streams;
        let (options, env) = (&engine.options, &mut self.env);
        let mut event = ApiLimitReached::default();
        (event.server, event.dropped) = (options.server_name.clone(), refused);
        advise(event, out, &mut Context { now: engine.now(), room: 0, options, env });
    }

    /// Blocks until every stream has closed, and lets go of the folder.
    pub(super) fn stop(mut self) {
        let engine = &self.streams.engine;
        let hosts = std::mem::take(&mut *engine.hosts.write());
        let closing: Vec<_> = hosts.values().map(|host| host.close(Closing::Shutdown)).collect();
        // A stream that fails to close has logged why.
        closing.into_iter().for_each(|closed| drop(closed.wait(engine)));
        self.streams.catalog.close();
        *engine.folder.lock() = None;
    }
}

impl Streams {
    fn serve(&mut self, request: &Request<'_>, cx: &mut Context<'_>) -> Result<Vec<u8>, ApiError> {
        request.check_supported()?;
        match request.operation {
            Operation::AccountInfo => request.ok(&self.account_info()),
            Operation::StreamNames => request.ok(&self.names(&request.body(cx)?, Page::NAMES)),
            Operation::StreamList => request.ok(&self.list(&request.body(cx)?)),
            Operation::StreamCreate => request.ok(&self.create(request, cx)?),
            Operation::StreamUpdate => request.ok(&self.update(request, cx)?),
            Operation::StreamDelete => {
                request.check_no_body()?;
                self.delete(request.stream, cx)?;
                request.ok(&Success::DONE)
            }
            Operation::ConsumerCreate
            | Operation::NamedConsumerCreate
            | Operation::DurableCreate => {
                request.consumer_body(cx)?;
                Err(ErrorCode::StreamNotFound.into())
            }
            _ => Err(ErrorCode::StreamNotFound.into()),
        }
    }

    fn account_info(&self) -> AccountInfo {
        let stats = self.engine.stats();
        let mut info = AccountInfo::default();
        (info.memory, info.storage) = (stats.memory, stats.file);
        (info.reserved_memory, info.reserved_storage) =
            (stats.reserved_memory, stats.reserved_file);
        (info.streams, info.consumers) = (stats.streams as usize, stats.consumers as usize);
        info.api.level = API_LEVEL;
        (info.api.total, info.api.errors) = (stats.api_total, stats.api_errors);
        info
    }

    fn names(&self, request: &StreamListRequest, limit: usize) -> StreamNames {
        let mut names = StreamNames::default();
        names.page = Page::new(0, 0, limit);
        // What is no filter matches nothing.
        if let Ok(filter) = request.subject.as_deref().map(Filter::new).transpose() {
            let matching = || self.catalog.entries().matching(filter.as_ref());
            names.page = Page::new(matching().count(), request.offset, limit);
            names.streams = names.page.select(matching()).map(|e| e.config.name.clone()).collect();
        }
        names
    }

    fn list(&self, request: &StreamListRequest) -> StreamList {
        let StreamNames { page, streams, .. } = self.names(request, Page::INFOS);
        let mut list = StreamList::default();
        list.page = page;
        let asked: Vec<_> = streams.into_iter().map(|name| (self.ask_info(&name), name)).collect();
        for (ticket, name) in asked {
            match ticket.and_then(|ticket| ticket.wait(&self.engine)) {
                Ok(info) => list.streams.push(info),
                Err(error) => {
                    list.missing.push(name.clone());
                    list.offline.insert(name, error.description);
                }
            }
        }
        list
    }

    fn ask_info(&self, name: &str) -> Result<Ticket<StreamInfo>, ApiError> {
        Ok(self.host(name)?.call(|stream, cx| Ok(stream.info(cx))))
    }

    fn host(&self, name: &str) -> Result<Arc<Host>, ApiError> {
        self.engine.host(name).ok_or_else(|| ErrorCode::StreamNotFound.into())
    }

    fn create(
        &mut self,
        request: &Request<'_>,
        cx: &mut Context<'_>,
    ) -> Result<StreamCreated, ApiError> {
        let config = requested_config(request, cx)?;
        rules::stream::admit_create(&config)?;
        match self.catalog.entries().get(&config.name) {
            Some(entry) if is_same(&entry.config, &config) => {}
            Some(_) => return Err(ErrorCode::StreamNameExist.into()),
            None => {
                self.catalog.entries().admit(&config, self.engine.usage.limit(config.storage))?;
                let id = LogId(u128::from(cx.env.random()) << 64 | u128::from(cx.env.random()) | 1);
                let entry = Entry { id, created: cx.now, config };
                let store = self.make(&entry).map_err(|error| {
                    self.sweep();
                    ErrorCode::StreamCreate
                        .with(format_args!("error creating store for stream: {error}"))
                })?;
                let host = Host::start(&self.engine, entry, Some(store));
                self.engine.hosts.write().insert(request.stream.to_owned(), host);
                self.changed(request.stream, Action::Create, cx);
            }
        }
        let mut created = StreamCreated::default();
        created.info = self.ask_info(request.stream)?.wait(&self.engine)?;
        created.did_create = true;
        Ok(created)
    }

    fn make(&mut self, entry: &Entry) -> Result<Store, StoreError> {
        let store = match entry.config.storage {
            StorageKind::Memory => Store::memory(),
            StorageKind::File => {
                self.catalog.commit(Change::Begin(entry.id))?;
                self.folder.create(entry.id)?
            }
        };
        self.catalog.commit(Change::Put(Box::new(entry.clone())))?;
        Ok(store)
    }

    fn update(
        &mut self,
        request: &Request<'_>,
        cx: &mut Context<'_>,
    ) -> Result<StreamInfo, ApiError> {
        let config = requested_config(request, cx)?;
        let host = self.host(&config.name)?;
        let entries = self.catalog.entries();
        let old = entries.get(&config.name).ok_or(ErrorCode::StreamNotFound)?;
        rules::stream::admit_update(&old.config, &config)?;
        entries.admit(&config, self.engine.usage.limit(config.storage))?;
        let entry = Entry { id: old.id, created: old.created, config: config.clone() };
        host.call(move |stream, _| stream.check_update(&config)).wait(&self.engine)?;

        let committed = self.catalog.commit(Change::Put(Box::new(entry.clone())));
        committed.map_err(|error| ErrorCode::StreamUpdate.with(error))?;
        host.reconfigure(entry);
        let info = self.ask_info(request.stream)?.wait(&self.engine);
        self.changed(request.stream, Action::Modify, cx);
        info
    }

    fn delete(&mut self, name: &str, cx: &mut Context<'_>) -> Result<(), ApiError> {
        let id = self.catalog.entries().get(name).ok_or(ErrorCode::StreamNotFound)?.id;
        self.catalog
            .commit(Change::Doom(id))
            .map_err(|error| ErrorCode::StreamDelete.with(error))?;
        let host = self.engine.hosts.write().remove(name);
        if let Some(host) = host {
            host.close(Closing::StreamDeleted).wait(&self.engine)?;
        }
        self.sweep();
        self.changed(name, Action::Delete, cx);
        Ok(())
    }

    /// Deletes the logs that are doomed, and clears away those of creations that did not finish. What
    /// fails is tried again the next time.
    fn sweep(&mut self) {
        for id in self.catalog.entries().doomed().clone() {
            // A failed change may have reached the disk. Only this, committed after it, undoes it.
            let swept = self.catalog.commit(Change::Doom(id)).and_then(|()| {
                self.folder.delete(id)?;
                self.catalog.commit(Change::Forget(id))
            });
            if let Err(error) = swept {
                tracing::warn!("The files of a deleted stream remain in {id}: {error}");
            }
        }
        for id in self.catalog.entries().begun().clone() {
            let swept = self.catalog.commit(Change::Begin(id)).and_then(|()| {
                if self.folder.is_blank(id)? {
                    self.folder.delete(id)?;
                } else {
                    // The creation did finish, and it is the record of that which was lost.
                    let path = self.folder.set_aside(id)?;
                    tracing::warn!("Data of no known stream was moved to {path:?}");
                }
                self.catalog.commit(Change::Forget(id))
            });
            if let Err(error) = swept {
                tracing::warn!("The files of an unfinished stream remain in {id}: {error}");
            }
        }
    }

    fn count_reservations(&self) {
        for storage in [StorageKind::Memory, StorageKind::File] {
            self.engine.usage.set_reserved(storage, self.catalog.entries().reserved(storage));
        }
    }

    fn changed(&mut self, name: &str, action: Action, cx: &mut Context<'_>) {
        self.count_reservations();
        let mut event = StreamAction::default();
        (event.stream, event.action) = (name.to_owned(), action);
        advise(event, &mut self.out, cx);
    }
}

/// Whether two configs differ in nothing but the server's own metadata, which an upgrade changes.
fn is_same(one: &StreamConfig, other: &StreamConfig) -> bool {
    let [one, other] = [one, other].map(|config| {
        let mut config = config.clone();
        config.metadata.retain(|key, _| !key.starts_with("_nats."));
        config
    });
    one == other
}

/// The config of a creation or an update, checked and with its defaults.
fn requested_config(request: &Request<'_>, cx: &Context<'_>) -> Result<StreamConfig, ApiError> {
    let StreamRequest { config, pedantic, .. } = request.body(cx)?;
    if config.name != request.stream {
        return Err(ErrorCode::StreamMismatch.into());
    }
    rules::stream::admit(config, &cx.options.limits, pedantic)
}
