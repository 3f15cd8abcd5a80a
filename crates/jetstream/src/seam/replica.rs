//! One running replica of a stream.

use std::fmt;
use std::sync::Arc;

use gnatwire_jetstream_api::{ApiError, StreamConfig, StreamInfo};

use super::{Call, Entry, Log, Waker};
use crate::consumer::Closing;
use crate::shell::{Host, Tenant};

/// A replica on this server. No method waits for it; each `then` is run once, on the pool.
pub struct Replica {
    tenant: Arc<Tenant>,
    host: Arc<Host>,
    entry: Entry,
}

impl Replica {
    pub(super) fn start(
        tenant: &Arc<Tenant>,
        entry: Entry,
        log: impl FnOnce(Waker) -> Box<dyn Log>,
    ) -> Self {
        tenant.recount(None, Some(&entry.config));
        let host = Host::start_with(tenant, entry.clone(), log);
        tenant.hosts.write().insert(entry.config.name.clone(), Arc::clone(&host));
        Self { tenant: Arc::clone(tenant), host, entry }
    }

    pub(super) fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    /// The entry that it was last given.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// Gives it the entry that the catalog now has. Whoever leads logs the config.
    pub fn reconfigure(&mut self, entry: Entry) {
        self.tenant.recount(Some(&self.entry.config), Some(&entry.config));
        self.host.reconfigure(entry.clone());
        self.entry = entry;
    }

    /// Whether it has been elected, and has subscribed.
    pub fn is_leading(&self) -> bool {
        self.host.is_leading()
    }

    /// Why it is not running.
    pub fn trouble(&self) -> Option<String> {
        self.host.trouble()
    }

    /// Its bytes, and how many consumers it has.
    pub fn holds(&self) -> (u64, u64) {
        self.host.holds()
    }

    /// Has it answer a request, unless it is closing.
    pub fn request(&self, call: Call) -> Result<(), Call> {
        if call.pass_to(&self.host) { Ok(()) } else { Err(call) }
    }

    /// The stream's information, if this replica leads.
    pub fn info(&self, then: impl FnOnce(Result<StreamInfo, ApiError>) + Send + 'static) {
        self.host.ask(|stream, cx| Ok(stream.info(cx)), then);
    }

    /// Whether its consumers allow the stream to have `config`, if this replica leads.
    pub fn check_update(
        &self,
        config: StreamConfig,
        then: impl FnOnce(Result<(), ApiError>) + Send + 'static,
    ) {
        self.host.ask(move |stream, _| stream.check_update(&config), then);
    }

    /// Closes it. Its log and store are dropped before `then`, and its files stay.
    pub fn close(self, why: Closing, then: impl FnOnce() + Send + 'static) {
        let Self { tenant, host, entry } = self;
        let mut hosts = tenant.hosts.write();
        // A new stream may have the name by now.
        if hosts.get(&entry.config.name).is_some_and(|listed| Arc::ptr_eq(listed, &host)) {
            hosts.remove(&entry.config.name);
        }
        drop(hosts);
        tenant.recount(Some(&entry.config), None);
        host.close_then(why, then);
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Replica").field(&self.entry.id).finish()
    }
}
