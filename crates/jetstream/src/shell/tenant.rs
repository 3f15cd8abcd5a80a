//! An account that has JetStream: its running streams, its limits and what it uses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gnatwire_core::routing::Account;
use gnatwire_jetstream_api::{
    API_LEVEL, AccountInfo, AccountLimits, StorageKind, StreamConfig, TierInfo,
};
use parking_lot::RwLock;

use super::usage::{Share, Usage};
use super::watches::Watches;
use super::{Engine, Host};
use crate::Quota;
use crate::api::Answered;
use crate::quota::max_bytes;
use crate::rules::account::Holdings;
use crate::stream::Context;

pub(crate) struct Tenant {
    pub engine: Arc<Engine>,
    pub account: Arc<Account>,
    pub usage: Usage,
    pub watches: Arc<Watches>,
    /// The streams by name. Only whoever serves the account's API queue changes this, or the quota.
    pub hosts: RwLock<BTreeMap<String, Arc<Host>>>,
    quota: RwLock<Arc<Quota>>,
}

impl Tenant {
    pub(crate) fn new(engine: &Arc<Engine>, account: &Arc<Account>, quota: Quota) -> Arc<Self> {
        Arc::new(Self {
            engine: Arc::clone(engine),
            account: Arc::clone(account),
            usage: Usage::default(),
            watches: Arc::default(),
            hosts: RwLock::default(),
            quota: RwLock::new(Arc::new(quota)),
        })
    }

    pub(crate) fn name(&self) -> &str {
        self.account.name()
    }

    pub(crate) fn host(&self, name: &str) -> Option<Arc<Host>> {
        self.hosts.read().get(name).cloned()
    }

    pub(crate) fn quota(&self) -> Arc<Quota> {
        Arc::clone(&self.quota.read())
    }

    /// Each stream has its own copy, so that a step takes no lock for it.
    pub(crate) fn set_quota(&self, quota: Quota) {
        let quota = Arc::new(quota);
        if std::mem::replace(&mut *self.quota.write(), Arc::clone(&quota)) != quota {
            self.hosts.read().values().for_each(|host| host.set_quota(Arc::clone(&quota)));
        }
    }

    fn totals(&self) -> [&Usage; 2] {
        [&self.usage, &self.engine.usage]
    }

    pub(super) fn report(&self, storage: StorageKind, old: Share, new: Share) {
        self.totals().iter().for_each(|usage| usage.report(storage, old, new));
    }

    /// Counts a stream that comes, goes or changes.
    pub(crate) fn recount(&self, old: Option<&StreamConfig>, new: Option<&StreamConfig>) {
        self.totals().iter().for_each(|usage| usage.recount(old, new));
    }

    pub(crate) fn count_requests(&self, answered: Answered) {
        self.totals().iter().for_each(|usage| usage.count_requests(answered));
    }

    pub(crate) fn holdings(&self, storage: StorageKind) -> Holdings {
        Holdings {
            streams: self.usage.stats().streams,
            reserved: self.usage.reserved(storage),
            server_reserved: self.engine.usage.reserved(storage),
            server_limit: self.engine.capacity.limit(storage),
        }
    }

    /// Gives a step its limits, and the room that they leave for a stream that has reported `share`.
    pub(super) fn allot<'a>(
        &self,
        cx: &mut Context<'a>,
        quota: &'a Quota,
        config: &StreamConfig,
        share: Share,
    ) {
        let (engine, storage) = (&self.engine, config.storage);
        // As in nats-server, the server's limit refuses only once it has been passed.
        cx.room =
            engine.usage.room(storage, share, engine.capacity.limit(storage).saturating_add(1));
        cx.owner.limits = quota.tier(config.num_replicas);
        cx.owner.room = cx.owner.limits.map_or(0, |limits| {
            max_bytes(limits, storage)
                .map_or(u64::MAX, |most| self.usage.room(storage, share, most))
        });
    }

    /// Whether its duplicate windows may grow. Others cannot use up its equal part of the limit.
    pub(super) fn has_room_for_ids(&self) -> bool {
        let Engine { options, usage, tenants, .. } = &*self.engine;
        usage.id_bytes() < options.max_duplicate_bytes
            || self.usage.id_bytes() < options.max_duplicate_bytes / tenants.load(Relaxed).max(1)
    }

    /// The answer to `$JS.API.INFO`.
    pub(crate) fn info(&self) -> AccountInfo {
        let stats = self.usage.stats();
        let mut info = AccountInfo::default();
        (info.memory, info.storage) = (stats.memory, stats.file);
        (info.streams, info.consumers) = (stats.streams as usize, stats.consumers as usize);
        info.api.level = API_LEVEL;
        (info.api.total, info.api.errors) = (stats.api_total, stats.api_errors);
        let reserved = (stats.reserved_memory, stats.reserved_file);
        (info.reserved_memory, info.reserved_storage) = reserved;
        match &*self.quota() {
            Quota::Flat(limits) => info.limits = limits.clone(),
            Quota::Tiered(tiers) => {
                info.limits = nothing();
                for (replicas, limits) in tiers {
                    let mut tier = TierInfo::default();
                    tier.limits = limits.clone();
                    // Every stream of a single server has one replica.
                    if *replicas == 1 {
                        (tier.memory, tier.storage) = (info.memory, info.storage);
                        (tier.streams, tier.consumers) = (info.streams, info.consumers);
                        (tier.reserved_memory, tier.reserved_storage) = reserved;
                    }
                    info.tiers.insert(format!("R{replicas}"), tier);
                }
            }
        }
        info
    }
}

/// What an account with tiers shows as its own limits.
fn nothing() -> AccountLimits {
    let mut limits = AccountLimits::default();
    for limit in [
        &mut limits.max_memory,
        &mut limits.max_storage,
        &mut limits.max_streams,
        &mut limits.max_consumers,
        &mut limits.max_ack_pending,
        &mut limits.memory_max_stream_bytes,
        &mut limits.storage_max_stream_bytes,
    ] {
        *limit = Some(0);
    }
    limits
}
