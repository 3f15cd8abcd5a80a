//! An account that has JetStream: its running streams, its limits and what it uses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
use crate::backup::Restores;
use crate::catalog::Figures;
use crate::quota::max_bytes;
use crate::rules::account::Holdings;
use crate::rules::stream::MAX_REPLICAS;
use crate::stream::Context;

pub(crate) struct Tenant {
    pub engine: Arc<Engine>,
    pub account: Arc<Account>,
    pub usage: Usage,
    pub watches: Arc<Watches>,
    pub restores: Restores,
    /// The streams by name. Only whoever serves the account's API queue changes this, or the quota.
    pub hosts: RwLock<BTreeMap<String, Arc<Host>>>,
    quota: RwLock<Arc<Quota>>,
    /// In a cluster: how much the account may hold on this server before a tier is full, for memory
    /// and for files. It follows from what the whole cluster held a moment ago.
    ceilings: Option<[[AtomicU64; 2]; MAX_REPLICAS]>,
}

impl Tenant {
    pub(crate) fn new(
        engine: &Arc<Engine>,
        account: &Arc<Account>,
        quota: Quota,
        in_cluster: bool,
    ) -> Arc<Self> {
        let tenant = Arc::new(Self {
            engine: Arc::clone(engine),
            account: Arc::clone(account),
            usage: Usage::default(),
            watches: Arc::default(),
            restores: Restores::default(),
            hosts: RwLock::default(),
            quota: RwLock::new(Arc::new(quota)),
            ceilings: in_cluster.then(Default::default),
        });
        tenant.set_figures(&Figures::default());
        tenant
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
            max_bytes(limits, storage).map_or(u64::MAX, |most| {
                let ceiling = self.ceiling(config.num_replicas, storage);
                self.usage.room(storage, share, ceiling.map_or(most, |it| it.load(Relaxed)))
            })
        });
    }

    fn ceiling(&self, replicas: usize, storage: StorageKind) -> Option<&AtomicU64> {
        let [memory, file] = self.ceilings.as_ref()?.get(replicas.checked_sub(1)?)?;
        Some(if storage == StorageKind::Memory { memory } else { file })
    }

    /// Works out the ceilings from what the account's streams hold in the whole cluster.
    pub(crate) fn set_figures(&self, figures: &Figures) {
        let (quota, all) = (self.quota(), figures.sum(|_| true));
        for (storage, total) in
            [(StorageKind::Memory, all.memory), (StorageKind::File, all.storage)]
        {
            for replicas in 1..=MAX_REPLICAS {
                let Some(ceiling) = self.ceiling(replicas, storage) else { return };
                let most = quota.tier(replicas).and_then(|limits| max_bytes(limits, storage));
                let (most, here) = (most.unwrap_or(u64::MAX), self.usage.used(storage));
                let (used, copies) = match &*quota {
                    Quota::Flat(_) => (total, replicas as u64),
                    Quota::Tiered(_) => (figures.bytes(replicas, storage), 1),
                };
                let room = here.saturating_add(most.saturating_sub(used) / copies);
                ceiling.store(room.saturating_sub(used.saturating_sub(most) / copies), Relaxed);
            }
        }
    }

    /// Whether its duplicate windows may grow. Others cannot use up its equal part of the limit.
    pub(super) fn has_room_for_ids(&self) -> bool {
        let Engine { options, usage, tenants, .. } = &*self.engine;
        usage.id_bytes() < options.max_duplicate_bytes
            || self.usage.id_bytes() < options.max_duplicate_bytes / tenants.load(Relaxed).max(1)
    }

    /// The answer to `$JS.API.INFO`, by this server's streams alone.
    pub(crate) fn info(&self) -> AccountInfo {
        let (stats, mut tier) = (self.usage.stats(), TierInfo::default());
        (tier.memory, tier.storage) = (stats.memory, stats.file);
        (tier.streams, tier.consumers) = (stats.streams as usize, stats.consumers as usize);
        (tier.reserved_memory, tier.reserved_storage) =
            (stats.reserved_memory, stats.reserved_file);
        self.info_of(&Figures::lone(tier))
    }

    pub(crate) fn info_of(&self, figures: &Figures) -> AccountInfo {
        let (stats, all) = (self.usage.stats(), figures.sum(|_| true));
        let mut info = AccountInfo::default();
        (info.memory, info.storage) = (all.memory, all.storage);
        (info.streams, info.consumers) = (all.streams, all.consumers);
        (info.reserved_memory, info.reserved_storage) = (all.reserved_memory, all.reserved_storage);
        (info.api.level, info.domain) = (API_LEVEL, self.engine.options.domain.clone());
        (info.api.total, info.api.errors) = (stats.api_total, stats.api_errors);
        match &*self.quota() {
            Quota::Flat(limits) => info.limits = limits.clone(),
            Quota::Tiered(tiers) => {
                info.limits = nothing();
                for (&replicas, limits) in tiers {
                    let mut tier = figures.sum(|tier| tier == usize::from(replicas));
                    tier.limits = limits.clone();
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
