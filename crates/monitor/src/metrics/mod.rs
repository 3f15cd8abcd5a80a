//! `/metrics`, for Prometheus. Every value is read when it is asked for, so that nothing is kept up to
//! date on the message path. No series is per connection or per subject.

#[cfg(feature = "jetstream")]
mod jetstream;
mod text;

use self::text::{Labels, Metric, Text};
use crate::Monitor;
use crate::reports::{AccountStat, Varz};

pub(crate) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Further accounts have no series of their own.
const MOST_ACCOUNTS: usize = 1000;

#[rustfmt::skip]
const SERVER: &[Metric<Varz>] = &[
    ("start_time_seconds", "When the server started.", |it| Some(it.start.as_second() as f64)),
    ("config_load_time_seconds", "When its settings were last loaded.", |it| Some(it.config_load_time.as_second() as f64)),
    ("resident_memory_bytes", "The memory of the whole process.", |it| Some(it.mem? as f64)),
    ("cpu_seconds_total", "The processor time of the whole process.", |_| Some(crate::process::cpu_time()?.as_secs_f64())),
    ("connections", "Open client connections.", |it| Some(it.connections as f64)),
    ("max_connections", "The limit on those.", |it| Some(it.max_connections as f64)),
    ("accepted_connections_total", "Client connections that were ever made.", |it| Some(it.total_connections as f64)),
    ("subscriptions", "Subscriptions in all accounts.", |it| Some(it.subscriptions as f64)),
    ("received_messages_total", "Messages from clients and other servers.", |it| Some(it.in_msgs as f64)),
    ("received_bytes_total", "Their headers and payloads.", |it| Some(it.in_bytes as f64)),
    ("sent_messages_total", "Messages to clients and other servers.", |it| Some(it.out_msgs as f64)),
    ("sent_bytes_total", "Their headers and payloads.", |it| Some(it.out_bytes as f64)),
    ("slow_consumers_total", "Clients that were dropped for being slow.", |it| Some(it.slow_consumers as f64)),
    ("stale_connections_total", "Clients that were dropped for not answering pings.", |it| Some(it.stale_connections as f64)),
    ("stalls_total", "Times that a publisher was paused for a subscriber.", |it| Some(it.stalled_clients as f64)),
];

#[rustfmt::skip]
const ACCOUNTS: &[Metric<AccountStat>] = &[
    ("account_connections", "An account's open client connections.", |it| Some(it.conns as f64)),
    ("account_subscriptions", "Its subscriptions.", |it| Some(it.num_subscriptions as f64)),
    ("account_received_messages_total", "Messages from its clients.", |it| Some(it.received.msgs as f64)),
    ("account_received_bytes_total", "Their headers and payloads.", |it| Some(it.received.bytes as f64)),
    ("account_sent_messages_total", "Messages to its clients.", |it| Some(it.sent.msgs as f64)),
    ("account_sent_bytes_total", "Their headers and payloads.", |it| Some(it.sent.bytes as f64)),
    ("account_slow_consumers_total", "Its clients that were dropped for being slow.", |it| Some(it.slow_consumers as f64)),
];

#[cfg(feature = "cluster")]
#[rustfmt::skip]
const LINKS: &[Metric<Vec<gnatwire_cluster::LinkStats>>] = &[
    ("links", "Links to other servers that are up.", |it| Some(it.len() as f64)),
    ("link_pending_bytes", "Bytes that wait to be sent on them.", |it| Some(it.iter().map(|link| link.pending_bytes).sum::<usize>() as f64)),
];

impl Monitor {
    /// The server's figures in Prometheus's text format.
    pub fn metrics(&self) -> String {
        let (mut text, varz, label) =
            (Text::default(), self.varz(), |name, value: &str| Labels::default().with(name, value));
        let info = label("server_name", &varz.server_name)
            .with("cluster", &self.broker().topology().cluster)
            .with("version", varz.gnatwire_version);
        text.table(&[("server_info", "Which server this is.", |()| Some(1.0))], &[(info, ())]);
        text.table(SERVER, &[(Labels::default(), varz)]);
        #[cfg(feature = "cluster")]
        {
            use gnatwire_cluster::LinkKind::{Gateway, Leaf, Route};
            let kinds = [("route", Route), ("gateway", Gateway), ("leaf", Leaf)];
            text.table(
                LINKS,
                &kinds.map(|(name, kind)| (label("kind", name), self.links_of(kind).collect())),
            );
        }
        let accounts = self.account_stats();
        #[allow(unused_mut, reason = "JetStream adds to it")]
        let mut omitted =
            vec![(label("kind", "accounts"), accounts.len().saturating_sub(MOST_ACCOUNTS))];
        let rows = accounts
            .into_iter()
            .take(MOST_ACCOUNTS)
            .map(|(name, stat)| (label("account", &name), stat));
        text.table(ACCOUNTS, &rows.collect::<Vec<_>>());
        #[cfg(feature = "jetstream")]
        omitted.extend(
            self.jetstream_metrics(&mut text)
                .into_iter()
                .flatten()
                .map(|(kind, count)| (label("kind", kind), count)),
        );
        text.table(
            &[("metrics_omitted", "How many are beyond the limit, and have no series.", |it| {
                Some(*it as f64)
            })],
            &omitted,
        );
        text.0
    }
}
