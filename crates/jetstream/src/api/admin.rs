//! The requests that need the catalog: creating, updating, deleting and listing streams.

use std::sync::Arc;

use gnatwire_jetstream_api::advisory::{Action, StreamAction};
use gnatwire_jetstream_api::{
    AccountLimits, ApiError, ErrorCode, Page, StorageKind, StreamConfig, StreamCreated, StreamInfo,
    StreamList, StreamListRequest, StreamNames, StreamRequest, Success,
};
use gnatwire_store::LogId;
use gnatwire_subject::Filter;

use super::answer::advise;
use super::operation::{Operation, Request};
use super::service::Service;
use crate::catalog::{Change, Entries, Entry};
use crate::consumer::Closing;
use crate::outbox::Outbox;
use crate::rules;
use crate::shell::{Host, Tenant, Ticket};
use crate::stream::Context;

/// One turn of one account. Nobody else changes that account's streams meanwhile.
pub(super) struct Admin<'a> {
    pub service: &'a Service,
    pub tenant: &'a Arc<Tenant>,
    pub out: &'a mut Outbox,
}

impl Admin<'_> {
    pub(super) fn serve(
        &mut self,
        request: &Request<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Vec<u8>, ApiError> {
        request.check_supported()?;
        match request.operation {
            Operation::AccountInfo => request.ok(&self.tenant.info()),
            Operation::StreamNames => request.ok(&self.names(&request.body(cx)?, Page::NAMES)?),
            Operation::StreamList => request.ok(&self.list(&request.body(cx)?)?),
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

    fn names(&self, request: &StreamListRequest, limit: usize) -> Result<StreamNames, ApiError> {
        let mut names = StreamNames::default();
        names.page = Page::new(0, 0, limit);
        // What is no filter matches nothing.
        if let Ok(filter) = request.subject.as_deref().map(Filter::new).transpose() {
            let register = self.service.register()?;
            let matching =
                || register.catalog.entries().matching(self.tenant.name(), filter.as_ref());
            names.page = Page::new(matching().count(), request.offset, limit);
            names.streams = names.page.select(matching()).map(|e| e.config.name.clone()).collect();
        }
        Ok(names)
    }

    fn list(&self, request: &StreamListRequest) -> Result<StreamList, ApiError> {
        let StreamNames { page, streams, .. } = self.names(request, Page::INFOS)?;
        let mut list = StreamList::default();
        list.page = page;
        let asked: Vec<_> = streams.into_iter().map(|name| (self.ask_info(&name), name)).collect();
        for (ticket, name) in asked {
            match ticket.and_then(|ticket| ticket.wait(&self.service.engine)) {
                Ok(info) => list.streams.push(info),
                Err(error) => {
                    list.missing.push(name.clone());
                    list.offline.insert(name, error.description);
                }
            }
        }
        Ok(list)
    }

    fn ask_info(&self, name: &str) -> Result<Ticket<StreamInfo>, ApiError> {
        Ok(self.host(name)?.call(|stream, cx| Ok(stream.info(cx))))
    }

    fn host(&self, name: &str) -> Result<Arc<Host>, ApiError> {
        self.tenant.host(name).ok_or_else(|| ErrorCode::StreamNotFound.into())
    }

    /// The config of a creation or an update, checked and with its defaults, and its tier's limits.
    fn requested(
        &self,
        request: &Request<'_>,
        cx: &Context<'_>,
    ) -> Result<(StreamConfig, AccountLimits), ApiError> {
        let StreamRequest { config, pedantic, .. } = request.body(cx)?;
        if config.name != request.stream {
            return Err(ErrorCode::StreamMismatch.into());
        }
        let config = rules::stream::admit(config, &cx.options.limits, pedantic)?;
        let limits = self.tenant.quota().tier(config.num_replicas).cloned();
        let limits = limits.ok_or(ErrorCode::NoLimits)?;
        rules::account::check_size(&config, &limits)?;
        Ok((config, limits))
    }

    /// Whether a stream, new or not, can have `config` beside the others. Other accounts draw on the
    /// server's limit too, so the answer holds only while the register stays locked.
    fn admit(
        &self,
        entries: &Entries,
        config: &StreamConfig,
        limits: &AccountLimits,
    ) -> Result<(), ErrorCode> {
        let old = entries.get(self.tenant.name(), &config.name).map(|old| &old.config);
        rules::account::check_room(config, old, limits, self.tenant.holdings(config.storage))?;
        entries.check_subjects(self.tenant.name(), config)
    }

    fn entry(&self, name: &str) -> Result<Option<Entry>, ApiError> {
        Ok(self.service.register()?.catalog.entries().get(self.tenant.name(), name).cloned())
    }

    fn create(
        &mut self,
        request: &Request<'_>,
        cx: &mut Context<'_>,
    ) -> Result<StreamCreated, ApiError> {
        let (config, limits) = self.requested(request, cx)?;
        rules::stream::admit_create(&config)?;
        match self.entry(&config.name)? {
            Some(entry) if is_same(&entry.config, &config) => {}
            Some(_) => return Err(ErrorCode::StreamNameExist.into()),
            None => {
                let id = LogId(u128::from(cx.env.random()) << 64 | u128::from(cx.env.random()) | 1);
                let account = self.tenant.name().to_owned();
                let entry = Entry { id, account, created: cx.now, config };
                let mut register = self.service.register()?;
                self.admit(register.catalog.entries(), &entry.config, &limits)?;
                let store = register.make(&entry).map_err(|error| {
                    ErrorCode::StreamCreate
                        .with(format_args!("error creating store for stream: {error}"))
                })?;
                self.tenant.recount(None, Some(&entry.config));
                drop(register);
                let host = Host::start(self.tenant, entry, Some(store));
                self.tenant.hosts.write().insert(request.stream.to_owned(), host);
                self.changed(request.stream, Action::Create, cx);
            }
        }
        let mut created = StreamCreated::default();
        created.info = self.ask_info(request.stream)?.wait(&self.service.engine)?;
        created.did_create = true;
        Ok(created)
    }

    fn update(
        &mut self,
        request: &Request<'_>,
        cx: &mut Context<'_>,
    ) -> Result<StreamInfo, ApiError> {
        let (config, limits) = self.requested(request, cx)?;
        let host = self.host(&config.name)?;
        let old = self.entry(&config.name)?.ok_or(ErrorCode::StreamNotFound)?;
        rules::stream::admit_update(&old.config, &config)?;
        let entry = Entry { config: config.clone(), ..old.clone() };
        let checked =
            host.call(move |stream, _| stream.check_update(&config)).wait(&self.service.engine);

        let mut register = self.service.register()?;
        self.admit(register.catalog.entries(), &entry.config, &limits)?;
        checked?;
        let committed = register.catalog.commit(Change::Put(Box::new(entry.clone())));
        committed.map_err(|error| ErrorCode::StreamUpdate.with(error))?;
        self.tenant.recount(Some(&old.config), Some(&entry.config));
        drop(register);
        host.reconfigure(entry);
        let info = self.ask_info(request.stream)?.wait(&self.service.engine);
        self.changed(request.stream, Action::Modify, cx);
        info
    }

    fn delete(&mut self, name: &str, cx: &mut Context<'_>) -> Result<(), ApiError> {
        let Entry { id, config, .. } = self.entry(name)?.ok_or(ErrorCode::StreamNotFound)?;
        let mut register = self.service.register()?;
        let committed = register.catalog.commit(Change::Doom(id));
        committed.map_err(|error| ErrorCode::StreamDelete.with(error))?;
        register.in_use.insert(id);
        let folder = register.folder.clone();
        self.tenant.recount(Some(&config), None);
        drop(register);

        let host = self.tenant.hosts.write().remove(name);
        let closed = host.map(|host| host.close(Closing::StreamDeleted).wait(&self.service.engine));
        if closed.as_ref().is_none_or(Result::is_ok) && config.storage == StorageKind::File {
            // This can take long, so other accounts are not kept waiting. The sweep tells of a failure.
            let _ = folder.delete(id);
        }
        let mut register = self.service.register()?;
        register.in_use.remove(&id);
        closed.transpose()?;
        register.sweep();
        drop(register);
        self.changed(name, Action::Delete, cx);
        Ok(())
    }

    fn changed(&mut self, name: &str, action: Action, cx: &mut Context<'_>) {
        let mut event = StreamAction::default();
        (event.stream, event.action) = (name.to_owned(), action);
        advise(event, self.out, cx);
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
