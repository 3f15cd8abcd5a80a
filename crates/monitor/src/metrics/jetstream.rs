//! The metrics of JetStream, its streams and their consumers.

use gnatwire_jetstream::{Activity, ConsumerReport, Stats, StreamReport};

use super::text::{Labels, Metric, Text};
use crate::Monitor;
use crate::reports::Meta;

/// Further ones have no series of their own. Streams in trouble come first, then the largest; of
/// consumers, those that are furthest behind.
const MOST_STREAMS: usize = 2000;
const MOST_CONSUMERS: usize = 5000;

#[rustfmt::skip]
const TOTALS: &[Metric<Stats>] = &[
    ("jetstream_memory_bytes", "What memory streams hold.", |it| Some(it.memory as f64)),
    ("jetstream_max_memory_bytes", "The limit on that.", |it| Some(it.max_memory as f64)),
    ("jetstream_file_bytes", "What file streams hold.", |it| Some(it.file as f64)),
    ("jetstream_max_file_bytes", "The limit on that.", |it| Some(it.max_file as f64)),
    ("jetstream_streams", "Streams with a replica here.", |it| Some(it.streams as f64)),
    ("jetstream_consumers", "Their consumers.", |it| Some(it.consumers as f64)),
    ("jetstream_messages", "Their messages.", |it| Some(it.messages as f64)),
    ("jetstream_api_requests_total", "API requests that were answered.", |it| Some(it.api_total as f64)),
    ("jetstream_api_errors_total", "Those answered with an error.", |it| Some(it.api_errors as f64)),
];

#[rustfmt::skip]
const HEALTH: &[Metric<(bool, usize)>] = &[
    ("jetstream_ready", "1 if JetStream takes requests.", |it| Some(u8::from(it.0).into())),
    ("jetstream_troubled_streams", "Streams here that have stopped, have no leader or are catching up.", |it| Some(it.1 as f64)),
];

#[rustfmt::skip]
const ACTIVITY: &[Metric<Activity>] = &[
    ("jetstream_elections_total", "Times that a stream has elected this server.", |it| Some(it.elections as f64)),
    ("jetstream_repaired_messages_total", "Damaged messages that were fetched from other replicas.", |it| Some(it.repaired_messages as f64)),
    ("jetstream_replica_fills_total", "Times that a replica here was filled from another.", |it| Some(it.fills as f64)),
];

#[rustfmt::skip]
const META: &[Metric<(Meta, bool)>] = &[
    ("jetstream_meta_servers", "The members of the metadata group.", |it| Some(it.0.cluster_size as f64)),
        ("jetstream_meta_offline_servers", "On its leader: those that are out of touch.", |it| it.1.then(|| it.0.replicas.iter().filter(|peer| peer.offline).count() as f64)),
    ("jetstream_meta_leader", "1 if this server leads that group.", |it| Some(u8::from(it.1).into())),
];

#[rustfmt::skip]
const STREAMS: &[Metric<StreamReport>] = &[
    ("stream_up", "1 if a stream runs here and has a quorum.", |it| Some(u8::from(is_up(it)).into())),
    ("stream_leader", "1 if this server leads it.", |it| Some(u8::from(it.is_leader).into())),
    ("stream_messages", "The messages in it.", |it| it.is_open.then_some(it.info.state.messages as f64)),
    ("stream_bytes", "Their size.", |it| Some(it.info.state.bytes as f64)),
    ("stream_max_bytes", "The limit on that.", |it| Some(it.info.config.max_bytes? as f64)),
    ("stream_last_sequence", "The last sequence that it has given out.", |it| it.is_open.then_some(it.info.state.last_seq as f64)),
    ("stream_consumers", "Its consumers.", |it| Some(it.info.state.consumer_count as f64)),
    ("stream_lost_messages", "Its messages that were lost to damage.", |it| Some(it.info.state.lost.as_ref().map_or(0, |lost| lost.msgs.len()) as f64)),
    ("stream_replica_lag_batches", "On its leader: how far its slowest replica is behind.", |it| Some(replicas(it)?.iter().map(|peer| peer.lag).max()? as f64)),
    ("stream_offline_replicas", "On its leader: its replicas that are out of touch.", |it| Some(replicas(it)?.iter().filter(|peer| peer.offline).count() as f64)),
    ("stream_source_lag_messages", "On its leader: what it has yet to copy from other streams.", |it| Some(it.info.mirror.iter().chain(&it.info.sources).filter(|_| it.is_leader).map(|from| from.lag).reduce(u64::saturating_add)? as f64)),
];

#[rustfmt::skip]
const CONSUMERS: &[Metric<ConsumerReport>] = &[
    ("consumer_pending_messages", "A consumer's lag: the messages that it has yet to deliver.", |it| Some(it.info.as_ref()?.num_pending as f64)),
    ("consumer_unacknowledged_messages", "Its deliveries that await their acks.", |it| Some(it.info.as_ref()?.num_ack_pending as f64)),
    ("consumer_waiting_pulls", "Its pulls that wait for messages.", |it| Some(it.info.as_ref()?.num_waiting as f64)),
    ("consumer_deliveries_total", "Its deliveries, repeats included.", |it| Some(it.info.as_ref()?.delivered.consumer_seq as f64)),
    ("consumer_redeliveries_total", "The repeats that it has made under this leader.", |it| Some(it.redeliveries as f64)),
    ("consumer_dead_letters_total", "The dead letters that it has had stored under this leader.", |it| Some(it.dead_letters as f64)),
    ("consumer_waiting_dead_letters", "Those that wait to be stored.", |it| Some(it.waiting_letters as f64)),
];

fn is_up(stream: &StreamReport) -> bool {
    stream.is_open && stream.trouble.is_none() && stream.has_quorum
}

fn replicas(stream: &StreamReport) -> Option<&[gnatwire_jetstream_api::PeerInfo]> {
    Some(&*stream.info.cluster.as_ref()?.replicas).filter(|all| stream.is_leader && !all.is_empty())
}

/// Keeps the `most` rows with the largest keys, and says how many it has dropped.
fn keep<T, K: Ord>(rows: &mut Vec<(Labels, T)>, most: usize, key: impl Fn(&T) -> K) -> usize {
    let surplus = rows.len().saturating_sub(most);
    if surplus > 0 {
        rows.sort_by_key(|(_, row)| std::cmp::Reverse(key(row)));
        rows.truncate(most);
    }
    surplus
}

impl Monitor {
    /// Writes them, and returns how many streams and consumers were left out.
    pub(super) fn jetstream_metrics(&self, text: &mut Text) -> Option<[(&'static str, usize); 2]> {
        let (jetstream, none) = (self.jetstream()?, Labels::default);
        text.table(TOTALS, &[(none(), jetstream.stats())]);
        text.table(
            HEALTH,
            &[(none(), (jetstream.readiness().is_ok(), jetstream.troubles().len()))],
        );
        if let Some(meta) = self.groups().0 {
            let leads = self.leads(Some(&meta));
            text.table(META, &[(none(), (meta, leads))]);
        }
        let activity = jetstream.activity();
        text.histogram(
            "jetstream_sync_seconds",
            "The time to write and sync a batch.",
            &activity.syncs,
        );
        text.histogram(
            "jetstream_commit_seconds",
            "The time from the end of a batch until a quorum has it.",
            &activity.commits,
        );
        text.table(ACTIVITY, &[(none(), activity)]);

        let (mut streams, mut consumers) = (Vec::new(), Vec::new());
        for mut stream in self.all_streams() {
            let labels =
                none().with("account", &stream.account).with("stream", &stream.info.config.name);
            let led =
                std::mem::take(&mut stream.consumers).into_iter().filter(|it| it.info.is_some());
            consumers.extend(led.map(|it| (labels.clone().with("consumer", &it.name), it)));
            streams.push((labels, stream));
        }
        let omitted = [
            ("streams", keep(&mut streams, MOST_STREAMS, |it| (!is_up(it), it.info.state.bytes))),
            (
                "consumers",
                keep(&mut consumers, MOST_CONSUMERS, |it| {
                    it.info.as_ref().map(|it| it.num_pending + it.num_ack_pending)
                }),
            ),
        ];
        text.table(STREAMS, &streams);
        text.table(CONSUMERS, &consumers);
        let held = consumers
            .into_iter()
            .filter_map(|(labels, it)| Some((labels.with("reason", &it.holdup?.to_string()), ())));
        text.table(
            &[("consumer_held_up", "1, with the reason, while it is not delivering.", |()| {
                Some(1.0)
            })],
            &held.collect::<Vec<_>>(),
        );
        Some(omitted)
    }
}
