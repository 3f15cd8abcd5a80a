//! Random deployments of clusters, gateways and leaves, with subscriptions that come and go and
//! links that are cut and healed. Whenever things have settled, they are held against a model.
//!
//! `GNATWIRE_TOPOLOGY_SEEDS` picks other seeds than the usual few: `17`, or `100..400`.

mod audience;
mod network;

use std::ops::Range;

use fastrand::Rng;

use self::audience::Audience;
use self::network::Network;

const USUAL_SEEDS: Range<u64> = 4..7;
const ROUNDS: usize = 3;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("GNATWIRE_TOPOLOGY_SEEDS") else { return USUAL_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("a seed, or a range such as 100..400");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

async fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let network = Network::random(&mut rng).await;
    println!("seed {seed}: {network}");
    let mut audience = Audience::new(&network, rng.fork());
    for round in 0..ROUNDS {
        audience.churn().await;
        if round > 0 {
            let cables = network.cut_some(&mut rng).await;
            audience.churn().await;
            cables.iter().for_each(|cable| cable.heal());
            audience.churn().await;
        }
        network.settle().await;
        audience.check_that_nothing_came_twice().await;
        audience.check_interest();
        audience.check_deliveries().await;
        audience.check_links().await;
    }
    audience.leave();
    network.settle().await;
    audience.check_interest();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_message_reaches_just_those_who_want_it_once_and_in_order() {
    let mut failed = Vec::new();
    for seed in seeds() {
        if tokio::spawn(run(seed)).await.is_err() {
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
