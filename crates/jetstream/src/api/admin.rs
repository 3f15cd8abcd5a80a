//! The requests that need the catalog: creating, updating, deleting and listing streams.

use std::sync::Arc;

use gnatwire_jetstream_api::advisory::{Action, StreamAction};
use gnatwire_jetstream_api::{
    AccountLimits, ApiError, ErrorCode, Page, RestoreBegun, StorageKind, StreamConfig,
    StreamCreated, StreamInfo, StreamList, StreamListRequest, StreamNames, Success,
};

use gnatwire_store::Draft;

use super::answer::advise;
use super::ask::{Ask, Wanted};
use super::operation::Request;
use super::service::Service;
use crate::backup::begin_restore;
use crate::catalog::{Change, Entries, Entry, stream_log};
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
        match Ask::read(request, Some(&self.tenant.quota()), false, cx)? {
            Ask::AccountInfo => request.ok(&self.tenant.info()),
            Ask::Names(which) => request.ok(&self.names(&which, Page::NAMES)?),
            Ask::List(which) => request.ok(&self.list(&which)?),
            Ask::Create(wanted) => request.ok(&self.create(&wanted, None, cx)?),
            Ask::Restore(wanted) => request.ok(&self.restore(*wanted, request)?),
            Ask::Restored(wanted, token) => {
                request.ok(&self.create(&wanted, Some(self.tenant.restores.take(&token)?), cx)?)
            }
            Ask::Update(wanted) => request.ok(&self.update(&wanted, cx)?),
            Ask::Delete(name) => {
                self.delete(&name, cx)?;
                request.ok(&Success::DONE)
            }
            Ask::RemovePeer { .. } | Ask::System(_) => Err(ErrorCode::ClusterRequired.into()),
        }
    }

    fn names(&self, request: &StreamListRequest, limit: usize) -> Result<StreamNames, ApiError> {
        Ok(self.service.register()?.catalog.entries().names(self.tenant.name(), request, limit))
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

    /// Whether a stream, new or not, can have `config` beside the others. Other accounts draw on the
    /// server's limit too, so the answer holds only while the register stays locked.
    fn admit(
        &self,
        entries: &Entries,
        config: &StreamConfig,
        limits: &AccountLimits,
    ) -> Result<(), ApiError> {
        let old = entries.get(self.tenant.name(), &config.name).map(|old| &old.config);
        rules::account::check_room(config, old, limits, self.tenant.holdings(config.storage))?;
        entries.check_beside_others(self.tenant.name(), config)
    }

    fn entry(&self, name: &str) -> Result<Option<Entry>, ApiError> {
        Ok(self.service.register()?.catalog.entries().get(self.tenant.name(), name).cloned())
    }

    fn restore(&self, wanted: Wanted, request: &Request<'_>) -> Result<RestoreBegun, ApiError> {
        if self.entry(&wanted.config.name)?.is_some() {
            return Err(ErrorCode::StreamNameExistRestoreFailed.into());
        }
        self.admit(self.service.register()?.catalog.entries(), &wanted.config, &wanted.limits)?;
        let mut answer = Err(ErrorCode::ClusterNotAvail.into());
        begin_restore(self.tenant, wanted, request.client(self.tenant.name()), |begun| {
            answer = begun;
            None
        });
        answer
    }

    /// Makes a stream that is empty, or has what is in `draft`.
    fn create(
        &mut self,
        wanted: &Wanted,
        draft: Option<Draft>,
        cx: &mut Context<'_>,
    ) -> Result<StreamCreated, ApiError> {
        let Wanted { config, limits, .. } = wanted;
        match self.entry(&config.name)? {
            Some(_) if draft.is_some() => {
                return Err(ErrorCode::StreamNameExistRestoreFailed.into());
            }
            Some(entry) => wanted.check_same(&entry.config)?,
            None => {
                let id = draft
                    .as_ref()
                    .map_or_else(|| stream_log([cx.env.random(), cx.env.random()]), Draft::id);
                let account = self.tenant.name().to_owned();
                let entry =
                    Entry { id, account, created: cx.now, revision: 0, config: config.clone() };
                let mut register = self.service.register()?;
                self.admit(register.catalog.entries(), &entry.config, limits)?;
                let make = || register.make(&entry, draft);
                let host = Host::start_new(self.tenant, &entry, make).map_err(|error| {
                    ErrorCode::StreamCreate
                        .with(format_args!("error creating store for stream: {error}"))
                })?;
                self.tenant.recount(None, Some(&entry.config));
                drop(register);
                self.tenant.hosts.write().insert(config.name.clone(), host);
                self.changed(&config.name, Action::Create, cx);
            }
        }
        let mut created = StreamCreated::default();
        created.info = self.ask_info(&config.name)?.wait(&self.service.engine)?;
        created.did_create = true;
        Ok(created)
    }

    fn update(&mut self, wanted: &Wanted, cx: &mut Context<'_>) -> Result<StreamInfo, ApiError> {
        let Wanted { config, limits, .. } = wanted;
        let host = self.host(&config.name)?;
        let old = self.entry(&config.name)?.ok_or(ErrorCode::StreamNotFound)?;
        wanted.check_change(&old.config)?;
        let entry = Entry { config: config.clone(), ..old.clone() };
        let next = config.clone();
        let checked =
            host.call(move |stream, _| stream.check_update(&next)).wait(&self.service.engine);

        let mut register = self.service.register()?;
        self.admit(register.catalog.entries(), &entry.config, limits)?;
        checked?;
        let committed = register.catalog.commit(Change::Put(Box::new(entry.clone())));
        committed.map_err(|error| ErrorCode::StreamUpdate.with(error))?;
        self.tenant.recount(Some(&old.config), Some(&entry.config));
        drop(register);
        host.reconfigure(entry);
        let info = self.ask_info(&config.name)?.wait(&self.service.engine);
        self.changed(&config.name, Action::Modify, cx);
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
