use gnatwire_core::accounts::{Destination, Mapping};
use gnatwire_core::{Broker, Options, Topology};

use crate::users::{filter, waiting};
use crate::wire::Wire;

fn options(mappings: impl IntoIterator<Item = Mapping>) -> Options {
    let mut options = Options::default();
    options.mappings = mappings.into_iter().collect();
    options
}

/// The subjects on which `count` messages to `subject` arrive.
async fn arrivals(broker: &Broker, subject: &str, count: usize) -> Vec<String> {
    let mut all = broker.client().subscribe(">").await.unwrap();
    Wire::login(broker, "", &format!("PUB {subject} 0\r\n\r\n").repeat(count)).await;
    waiting(&mut all).await
}

#[tokio::test]
async fn the_first_mapping_that_matches_applies_once() {
    let broker = Broker::new(options([
        Mapping::new(filter("a.*.*"), "b.{{wildcard(2)}}.{{left(1,1)}}"),
        Mapping::new(filter("a.>"), "c.>"),
        Mapping::new(filter("b.>"), "d.>"),
    ]))
    .unwrap();
    assert_eq!(arrivals(&broker, "a.one.two", 1).await, ["b.two.o"]);
    assert_eq!(arrivals(&broker, "a.one", 1).await, ["c.one"]);
    assert_eq!(arrivals(&broker, "e", 1).await, ["e"]);
    broker.reload(Options::default()).unwrap();
    assert_eq!(arrivals(&broker, "a.one", 1).await, ["a.one"]);
}

#[tokio::test]
async fn the_rest_of_the_weight_keeps_its_subject_unless_that_is_a_destination() {
    let weighted = |source, to| Mapping::weighted(filter(source), [Destination::new(to, 25)]);
    let broker = Broker::new(options([weighted("a", "b"), weighted("c.*", "c.*")])).unwrap();
    // Ten standard deviations either way.
    let quarter = 726..1274;
    let split = arrivals(&broker, "a", 4000).await;
    assert_eq!(split.len(), 4000);
    assert!(quarter.contains(&split.iter().filter(|subject| *subject == "b").count()));
    assert!(quarter.contains(&arrivals(&broker, "c.1", 4000).await.len()));
}

#[tokio::test]
async fn a_destination_for_this_cluster_goes_before_the_others() {
    let (mut east, mut topology) = (Destination::new("east", 100), Topology::default());
    east.cluster = Some("E".to_owned());
    let mapping = Mapping::weighted(filter("a"), [east, Destination::new("any", 100)]);
    let broker = Broker::new(options([mapping])).unwrap();
    assert_eq!(arrivals(&broker, "a", 1).await, ["any"]);
    topology.cluster = "E".to_owned();
    broker.set_topology(topology);
    assert_eq!(arrivals(&broker, "a", 1).await, ["east"]);
}

#[test]
fn a_mapping_that_cannot_work_is_refused() {
    let heavy = [Destination::new("b", 60), Destination::new("c", 60)];
    for (mapping, why) in [
        (Mapping::weighted(filter("a"), heavy), "more than 100"),
        (Mapping::new(filter("a"), ""), "empty"),
        (Mapping::new(filter("a.*"), "b.$2"), "cannot map \"a.*\""),
    ] {
        let error = options([mapping]).validate().unwrap_err();
        assert!(error.option() == "mappings" && error.to_string().contains(why), "{error}");
    }
}
