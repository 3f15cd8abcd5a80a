//! What a stream shows to monitoring.

use super::{Context, Stream, cluster_info};
use crate::seam::Status;
use crate::{Holdup, StreamReport};

impl Stream {
    /// Fills in `report`, which says already whether this server leads.
    pub(crate) fn report(
        &mut self,
        group: Option<Status>,
        with_consumers: bool,
        cx: &Context<'_>,
        report: &mut StreamReport,
    ) {
        (report.info, report.is_open) = (self.info(cx), true);
        report.info.cluster = group.as_ref().map(cluster_info);
        report.has_quorum = group.is_none_or(|Status { leader, replicas, .. }| {
            let in_touch = 1 + replicas.iter().filter(|peer| !peer.offline).count();
            leader.is_some() && 2 * in_touch > 1 + replicas.len()
        });
        if with_consumers {
            let store = report.is_leader.then_some(&mut self.store);
            report.consumers = self.consumers.report(&self.config.name, store, cx.now);
            for consumer in &mut report.consumers {
                consumer.info.iter_mut().for_each(|it| it.cluster.clone_from(&report.info.cluster));
                if !report.has_quorum {
                    consumer.holdup = Some(Holdup::NoQuorum);
                }
            }
        }
    }
}
