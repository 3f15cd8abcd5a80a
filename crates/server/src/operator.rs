//! In operator mode, JetStream follows the limits in the accounts' JWTs.

use std::sync::Arc;

use gnatwire_auth::{JetStreamLimits, TierLimits};

use crate::Server;
use crate::jetstream::{AccountLimits, Quota};

impl Server {
    /// Returns once the accounts that are known so far have their JetStream.
    pub(crate) async fn follow_operator(&self) {
        let Some(jetstream) = self.jetstream.as_ref().map(Arc::downgrade) else { return };
        #[cfg(feature = "cluster")]
        let links = self.links.clone();
        let hook = move |account: String, limits: Option<JetStreamLimits>| {
            let jetstream = jetstream.upgrade();
            #[cfg(feature = "cluster")]
            let links = links.clone();
            async move {
                let Some(jetstream) = jetstream else { return };
                if let Err(error) = jetstream.set_account(&account, limits.map(quota)).await {
                    tracing::error!("JetStream cannot follow account {account:?}: {error}");
                }
                #[cfg(feature = "cluster")]
                crate::links::tell_of_jetstream(&links, &jetstream);
            }
        };
        self.auth.on_jetstream_limits(hook).await;
    }
}

fn quota(limits: JetStreamLimits) -> Quota {
    match limits {
        JetStreamLimits::Untiered(limits) => Quota::Flat(tier(limits)),
        JetStreamLimits::Tiered(tiers) => {
            Quota::Tiered(tiers.into_iter().map(|(n, limits)| (n, tier(limits))).collect())
        }
    }
}

fn tier(claimed: TierLimits) -> AccountLimits {
    let mut limits = AccountLimits::default();
    (limits.max_memory, limits.max_storage) = (claimed.max_memory, claimed.max_storage);
    (limits.max_streams, limits.max_consumers) = (claimed.max_streams, claimed.max_consumers);
    limits.max_ack_pending = claimed.max_ack_pending;
    limits.memory_max_stream_bytes = claimed.memory_max_stream_bytes;
    limits.storage_max_stream_bytes = claimed.storage_max_stream_bytes;
    limits.max_bytes_required = claimed.max_bytes_required;
    limits
}
