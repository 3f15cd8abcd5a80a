//! The storage that a restore has taken, counted against the limits until it ends.

use std::sync::Arc;

use gnatwire_jetstream_api::StorageKind;

use super::most_read;
use crate::shell::Tenant;

pub(super) struct Claim {
    tenant: Arc<Tenant>,
    account_limit: u64,
    on_server: u64,
    in_account: u64,
}

impl Claim {
    pub(super) fn new(tenant: &Arc<Tenant>, account_limit: Option<u64>) -> Self {
        let (tenant, account_limit) = (Arc::clone(tenant), account_limit.unwrap_or(u64::MAX));
        Self { tenant, account_limit, on_server: 0, in_account: 0 }
    }

    /// Claims `bytes` in all, and says whether they fit. While some of them `may_be_replaced` ones, the
    /// account is only held to what a backup of its size could have read.
    pub(super) fn set(&mut self, bytes: u64, may_be_replaced: bool) -> bool {
        let (engine, kept) = (&self.tenant.engine, if may_be_replaced { 0 } else { bytes });
        let limit = engine.capacity.limit(StorageKind::File);
        let fits_server = engine.usage.draft(self.on_server, bytes, limit);
        let fits_account = self.tenant.usage.draft(self.in_account, kept, self.account_limit);
        (self.on_server, self.in_account) = (bytes, kept);
        fits_server && fits_account && bytes <= most_read(self.account_limit)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.set(0, false);
    }
}
