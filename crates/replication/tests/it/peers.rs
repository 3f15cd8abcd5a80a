//! The network, as the catalog uses it.

use bytes::Bytes;
use gnatwire_core::routing::{Envelope, Kind, Origin};
use gnatwire_replication::News;

use crate::rig::{Cluster, SECOND, name};

fn news(cluster: &Cluster, server: usize) -> Vec<News> {
    std::iter::from_fn(|| cluster.endpoint(server).peers.next_news()).collect()
}

fn pair() -> Cluster {
    let cluster = Cluster::of(2);
    assert_eq!(news(&cluster, 0), [News::Up(name(1))]);
    cluster
}

#[test]
fn a_message_far_larger_than_the_window_arrives_whole() {
    let mut cluster = pair();
    let bytes: Bytes = (0..300_000).map(|_| cluster.rng.u8(..)).collect();
    cluster.endpoint(1).peers.send(&name(0), bytes.clone());
    cluster.run(SECOND / 10);
    assert_eq!(news(&cluster, 0), [News::Message { from: name(1), bytes }]);
}

#[test]
fn silence_and_a_quick_restart_are_both_noticed() {
    let mut cluster = pair();
    cluster.crash(1);
    cluster.start(1);
    cluster.endpoint(1).peers.set_status("new".into());
    cluster.run(SECOND / 100);
    assert_eq!(news(&cluster, 0), [News::Down(name(1)), News::Up(name(1)), News::Status(name(1))]);
    assert_eq!(cluster.endpoint(0).peers.server(&name(1)).unwrap().status, "new");
    cluster.crash(1);
    assert!(cluster.until(|it| !it.endpoint(0).peers.is_alive(&name(1))) < SECOND);
    assert_eq!(news(&cluster, 0), [News::Down(name(1))]);
}

#[test]
fn what_a_server_sent_before_its_restart_is_ignored_after() {
    let mut cluster = pair();
    cluster.endpoint(1).peers.send(&name(0), "late".into());
    let late = cluster.endpoint(1).take_sent();
    cluster.crash(1);
    cluster.start(1);
    cluster.run(SECOND / 100);
    late.iter().for_each(|(lane, message)| cluster.endpoint(0).receive(*lane, message));
    assert_eq!(news(&cluster, 0), [News::Down(name(1)), News::Up(name(1))]);
}

#[test]
fn only_routes_and_gateways_are_heard() {
    let cluster = pair();
    let account = cluster.endpoint(0).broker.system_account().unwrap();
    for kind in [Kind::Client, Kind::Leaf, Kind::Hub, Kind::Import, Kind::Internal, Kind::Gateway] {
        cluster.endpoint(1).peers.send(&name(0), "word".into());
        for (_, message) in cluster.endpoint(1).take_sent() {
            account.batch(Origin::new(kind)).publish(&Envelope::owned(&message));
        }
        assert_eq!(news(&cluster, 0).len(), usize::from(kind == Kind::Gateway));
    }
}

#[test]
fn spoilt_packets_stop_nothing() {
    let mut cluster = Cluster::of(3);
    for _ in 0..300 {
        cluster.endpoint(1).peers.send(&name(0), vec![0; 2000].into());
        for (lane, mut message) in cluster.endpoint(1).take_sent() {
            message.payload.truncate(cluster.rng.usize(..message.payload.len()));
            cluster.endpoint(0).receive(lane, &message);
        }
    }
    cluster.agree(&[0, 1, 2]);
}
