//! The console's tables of streams and consumers. What needs attention comes first.

use std::cmp::Reverse;

use gnatwire_jetstream::{ConsumerReport, StreamReport};
use gnatwire_jetstream_api::StorageKind;
use serde::Serialize;

use super::{Search, Table};
use crate::Monitor;

#[derive(Serialize)]
pub(super) struct Tables {
    streams: Table<Stream>,
    consumers: Table<Consumer>,
}

/// This server's replica of a stream.
#[derive(Serialize)]
struct Stream {
    account: String,
    name: String,
    storage: StorageKind,
    replicas: usize,
    messages: u64,
    bytes: u64,
    last: u64,
    consumers: usize,
    leader: Option<String>,
    trouble: Option<String>,
}

/// A consumer of one.
#[derive(Serialize)]
struct Consumer {
    account: String,
    stream: String,
    name: String,
    leader: Option<String>,
    holdup: Option<String>,
    /// Only its leader has them.
    figures: Option<Figures>,
}

#[derive(Serialize)]
struct Figures {
    lag: u64,
    unacked: u64,
    pulls: u64,
    delivered: u64,
    redeliveries: u64,
    letters: u64,
}

pub(super) fn tables(monitor: &Monitor, search: &Search) -> Option<Tables> {
    monitor.jetstream()?;
    let (mut streams, mut consumers) = (Vec::new(), Vec::new());
    for report in monitor.all_streams() {
        let stream = stream(&report);
        let found = report
            .consumers
            .into_iter()
            .filter(|it| search.finds(&[&stream.account, &stream.name, &it.name]));
        consumers.extend(found.map(|it| consumer(&stream, it)));
        streams.extend(search.finds(&[&stream.account, &stream.name]).then_some(stream));
    }
    streams.sort_by_key(|it| it.trouble.is_none());
    // By the size of the lag and not its exact value, so that rows keep their places.
    consumers.sort_by_key(|it| {
        (
            it.holdup.is_none(),
            Reverse(it.figures.as_ref().map(|it| (it.lag / 100).checked_ilog10())),
        )
    });
    Some(Tables { streams: Table::new(streams), consumers: Table::new(consumers) })
}

fn stream(report: &StreamReport) -> Stream {
    let (config, state, cluster) =
        (&report.info.config, &report.info.state, report.info.cluster.as_ref());
    let peers = cluster.iter().filter(|_| report.is_leader).flat_map(|it| &it.replicas);
    let behind = peers.filter(|it| it.offline).map(|it| format!("{} is offline", it.name));
    let stalled = report
        .info
        .mirror
        .iter()
        .chain(&report.info.sources)
        .filter_map(|it| Some(format!("cannot copy {}: {}", it.name, it.error.as_ref()?)));
    let trouble = (report.trouble.iter().map(|why| format!("stopped: {why}")))
        .chain((!report.has_quorum).then(|| "no quorum".to_owned()))
        .chain(state.lost.iter().map(|lost| format!("{} lost to damage", lost.msgs.len())))
        .chain(behind)
        .chain(stalled)
        .next();
    Stream {
        account: report.account.clone(),
        name: config.name.clone(),
        storage: config.storage,
        replicas: cluster.map_or(1, |it| it.replicas.len() + 1),
        messages: state.messages,
        bytes: state.bytes,
        last: state.last_seq,
        consumers: state.consumer_count,
        leader: cluster.and_then(|it| it.leader.clone()),
        trouble,
    }
}

fn consumer(stream: &Stream, report: ConsumerReport) -> Consumer {
    let figures = report.info.map(|info| Figures {
        lag: info.num_pending,
        unacked: info.num_ack_pending,
        pulls: info.num_waiting,
        delivered: info.delivered.consumer_seq,
        redeliveries: report.redeliveries,
        letters: report.dead_letters,
    });
    Consumer {
        account: stream.account.clone(),
        stream: stream.name.clone(),
        name: report.name,
        leader: stream.leader.clone(),
        holdup: report.holdup.map(|why| why.to_string()),
        figures,
    }
}
