//! The API's presence in one account, whether that has JetStream or not, and what is done in the
//! account's turns.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gnatwire_core::routing::{Account, Attachment, Following};
use gnatwire_jetstream_api::advisory::ApiLimitReached;
use gnatwire_jetstream_api::{ErrorCode, StorageKind};
use parking_lot::{Mutex, RwLock};

use super::admin::Admin;
use super::answer::{Answered, advise};
use super::call::Call;
use super::door::{Door, Elsewhere};
use super::operation::Request;
use super::queues::Seat;
use super::service::Service;
use crate::Quota;
use crate::catalog::{Change, Entry, Label};
use crate::consumer::Closing;
use crate::outbox::Outbox;
use crate::packet::Packet;
use crate::shell::{self, Host, Tenant, Ticket};
use crate::stream::{Context, Owner};

pub(super) struct Desk {
    pub name: Arc<str>,
    /// Absent while the account has no JetStream.
    tenant: RwLock<Option<Arc<Tenant>>>,
    /// Absent while the broker has no such account.
    presence: Mutex<Option<Presence>>,
}

struct Presence {
    account: Arc<Account>,
    attachment: Attachment,
    elsewhere: Arc<Elsewhere>,
    /// For the tenant's watches, or else for `elsewhere`.
    following: Option<Following>,
}

impl Desk {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self { name, tenant: RwLock::default(), presence: Mutex::default() }
    }

    pub(super) fn tenant(&self) -> Option<Arc<Tenant>> {
        self.tenant.read().clone()
    }

    pub(super) fn host(&self, stream: &str) -> Option<Arc<Host>> {
        self.tenant.read().as_ref()?.host(stream)
    }

    /// Does what an encoded request asks, which blocks, and answers it.
    pub(super) fn answer(&self, service: &Service, mut encoded: &[u8], refused: u64) {
        let presence = self.presence.lock();
        let Some(Presence { account, attachment, elsewhere, .. }) = &*presence else { return };
        let Some(request) = Packet::take(&mut encoded).as_ref().and_then(Request::new) else {
            return;
        };
        let (engine, tenant, out) = (&service.engine, self.tenant(), &mut Outbox::default());
        let env = &mut engine.surroundings(account);
        let owner = Owner { name: &self.name, limits: None, room: 0 };
        let cx = &mut Context { now: engine.now(), room: 0, options: &engine.options, owner, env };
        if refused > 0 {
            tracing::warn!(
                "{refused} JetStream API requests of account {:?} were refused: too many were waiting",
                self.name
            );
            let mut event = ApiLimitReached::default();
            (event.server, event.dropped) = (engine.options.server_name.clone(), refused);
            advise(event, out, cx);
        }
        let mut answered = Answered::default();
        let is_passed_on = |host: Arc<Host>| host.request(&request.packet, false).is_ok();
        match &tenant {
            // It has had JetStream only since the request came.
            Some(_) if let Some(directory) = &service.directory => {
                let call = Call::new(engine, account, tenant.clone(), &request.packet);
                if let Some(Err(call)) = call.map(|call| directory.receive(call)) {
                    call.fail(ErrorCode::StreamTooManyRequests);
                }
            }
            Some(_)
                if request.operation.is_for_stream(false)
                    && self.host(request.stream).is_some_and(is_passed_on) => {}
            Some(tenant) => {
                let mut admin = Admin { service, tenant, out };
                let result = catch_unwind(AssertUnwindSafe(|| admin.serve(&request, cx)));
                let result =
                    result.unwrap_or_else(|_| Err(ErrorCode::StreamGeneral.with("internal error")));
                request.answer(result, out, &mut answered, cx);
                tenant.count_requests(answered);
            }
            None if elsewhere.answers(&request.packet) => {}
            None => {
                request.answer(Err(ErrorCode::NotEnabledForAccount.into()), out, &mut answered, cx);
                engine.usage.count_requests(answered);
            }
        }
        out.end_step(0);
        while let Some(answers) = out.release(0) {
            shell::send(attachment, &answers);
        }
    }

    /// Serves the account as `seat` says. Blocks until its streams have opened or closed.
    pub(super) fn change(self: &Arc<Self>, service: &Arc<Service>, seat: Option<Seat>) {
        let mut presence = self.presence.lock();
        let stays = (presence.as_ref().zip(seat.as_ref()))
            .is_some_and(|(presence, seat)| Arc::ptr_eq(&presence.account, &seat.account));
        if !stays || seat.as_ref().is_some_and(|seat| seat.quota.is_none()) {
            self.suspend(service);
        }
        presence.take_if(|_| !stays);
        let Some(Seat { account, quota, is_system }) = seat else { return };
        // From here on requests wait for the streams, instead of finding no responder.
        let presence = presence.get_or_insert_with(|| Presence {
            attachment: Door::open(service, self, &account, is_system),
            account: Arc::clone(&account),
            elsewhere: Arc::default(),
            following: None,
        });
        match (quota, self.tenant()) {
            (Some(quota), Some(tenant)) => tenant.set_quota(quota),
            (Some(quota), None) => presence.following = Some(self.resume(service, &account, quota)),
            (None, _) => {
                presence.elsewhere = Arc::default();
                presence.following = Some(account.follow(presence.elsewhere.clone()));
            }
        }
    }

    /// Opens the streams that the catalog has for the account.
    fn resume(&self, service: &Service, account: &Arc<Account>, quota: Quota) -> Following {
        let engine = &service.engine;
        let tenant = Tenant::new(engine, account, quota, service.directory.is_some());
        let following = account.follow(tenant.watches.clone());
        let (mut entries, mut was_dormant) = (Vec::new(), false);
        if let Ok(mut register) = service.register() {
            entries.extend(register.catalog.entries().matching(&self.name, None).cloned());
            entries.iter().for_each(|entry| tenant.recount(None, Some(&entry.config)));
            was_dormant = register.dormant.remove(&*self.name);
        }
        let start = |entry: Entry| (entry.config.name.clone(), Host::start(&tenant, entry, None));
        let hosts: Vec<_> = entries.into_iter().map(start).collect();
        for (name, host) in &hosts {
            // A stream that cannot be opened has logged why.
            if let Ok(state) = host.call(|stream, _| Ok(stream.state())).wait(engine) {
                let label = Label(&self.name, name);
                tracing::info!("Restored {} messages for stream {label}", state.messages);
            }
        }
        if was_dormant {
            let (usage, file) = (&tenant.usage, StorageKind::File);
            engine.capacity.found_stored(usage.used(file), usage.reserved(file));
        }
        tenant.hosts.write().extend(hosts);
        engine.tenants.fetch_add(1, Relaxed);
        *self.tenant.write() = Some(tenant);
        following
    }

    /// Closes the account's streams as a shutdown does: its files stay, and its memory streams end.
    fn suspend(&self, service: &Service) {
        if service.directory.is_some() {
            return drop(self.take_tenant());
        }
        let Some(tenant) = self.tenant() else { return };
        // A stream that fails to close has logged why.
        self.close_streams().into_iter().for_each(|closed| drop(closed.wait(&service.engine)));
        let Ok(mut register) = service.register() else { return };
        let entries: Vec<_> =
            register.catalog.entries().matching(&self.name, None).cloned().collect();
        for entry in entries {
            tenant.recount(Some(&entry.config), None);
            if entry.config.storage == StorageKind::Memory {
                let label = Label(&self.name, &entry.config.name);
                tracing::warn!("Memory stream {label} has ended: its account has no JetStream");
                // Nothing is written for a memory stream, so this cannot fail.
                let _ = register.catalog.commit(Change::Doom(entry.id));
            }
        }
    }

    pub(super) fn vanish(&self) {
        drop((self.presence.lock().take(), self.take_tenant()));
    }

    /// Stops listening, and tells the streams to close.
    pub(super) fn leave(&self) -> Vec<Ticket<()>> {
        *self.presence.lock() = None;
        self.close_streams()
    }

    /// In a cluster, whoever started its replicas sees that it has gone, and closes them.
    fn take_tenant(&self) -> Option<Arc<Tenant>> {
        let tenant = self.tenant.write().take()?;
        tenant.engine.tenants.fetch_sub(1, Relaxed);
        Some(tenant)
    }

    fn close_streams(&self) -> Vec<Ticket<()>> {
        let Some(tenant) = self.take_tenant() else { return Vec::new() };
        let hosts = std::mem::take(&mut *tenant.hosts.write());
        hosts.values().map(|host| host.close(Closing::Shutdown)).collect()
    }
}
