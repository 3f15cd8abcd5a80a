//! Which crate may depend on which.

use crate::packages::{self, Package};

/// Crates that depend only on the layers listed before them.
struct Layer {
    crates: &'static [&'static str],
    /// Not even through another crate.
    never: &'static [&'static str],
    /// Allowed only through another crate.
    not_directly: &'static [&'static str],
}

const fn layer(
    crates: &'static [&'static str],
    never: &'static [&'static str],
    not_directly: &'static [&'static str],
) -> Layer {
    Layer { crates, never, not_directly }
}

/// Our crates go by their folder's name. A layer may be listed before its crate exists.
const LAYERS: &[Layer] = &[
    layer(&["subject"], &["tokio", "mio"], &[]),
    layer(&["proto"], &["tokio", "mio"], &[]),
    layer(&["core"], &[], &[]),
    layer(&["auth"], &[], &[]),
    layer(&["transport"], &["proto", "core"], &[]),
    layer(&["cluster"], &[], &[]),
    layer(&["store"], &["core", "transport", "raft"], &["serde_json"]),
    layer(&["jetstream-api"], &["store", "cluster"], &[]),
    layer(&["jetstream"], &["transport", "cluster", "raft"], &[]),
    layer(&["kv", "object"], &["jetstream", "store"], &[]),
    layer(&["replication"], &[], &["proto"]),
    layer(&["monitor"], &[], &[]),
    layer(&["config"], &[], &[]),
    layer(&["server"], &[], &[]),
    layer(&["cli"], &[], &[]),
    layer(&["sim", "fuzz"], &[], &[]),
    // It judges the others from outside, and any of them may use it in tests.
    layer(&["testkit"], &["subject", "proto", "core", "transport", "store", "config"], &[]),
    layer(&["examples", "benches", "xtask"], &[], &[]),
];

fn short(name: &str) -> &str {
    if name == "gnatwire" { "server" } else { name.strip_prefix("gnatwire-").unwrap_or(name) }
}

fn rank(name: &str) -> Option<usize> {
    let ours = name.starts_with("gnatwire") || name == "xtask";
    LAYERS.iter().position(|layer| ours && layer.crates.contains(&short(name)))
}

/// The rules that the package `name` breaks by depending on `direct`, and in the end on `closure`.
fn faults(name: &str, direct: &[String], closure: &[String]) -> Vec<String> {
    let Some(own) = rank(name) else { return vec![format!("{name} has no layer")] };
    let Layer { never, not_directly, .. } = LAYERS[own];
    let direct = direct
        .iter()
        .filter(|used| rank(used) >= Some(own) || not_directly.contains(&short(used)))
        .map(|used| format!("{name} depends on {used}"));
    let indirect = closure
        .iter()
        .filter(|used| never.contains(&short(used)))
        .map(|used| format!("{name} pulls in {used}"));
    direct.chain(indirect).collect()
}

fn faults_of(package: &Package) -> Vec<String> {
    let restricted = rank(&package.name).is_some_and(|rank| !LAYERS[rank].never.is_empty());
    let closure = if restricted { package.closure() } else { Vec::new() };
    faults(&package.name, &package.dependencies, &closure)
}

#[test]
fn every_crate_keeps_to_its_layer() {
    let faults: Vec<_> = packages::all().iter().flat_map(faults_of).collect();
    assert!(faults.is_empty(), "against the table in {}: {faults:#?}", file!());
}

#[test]
fn each_kind_of_fault_is_found() {
    let direct = |name, used: &str| faults(name, &[used.into()], &[]);
    assert!(direct("gnatwire-core", "gnatwire-proto").is_empty());
    assert!(direct("gnatwire-core", "tokio").is_empty());
    assert_eq!(direct("gnatwire-core", "gnatwire"), ["gnatwire-core depends on gnatwire"]);
    assert_eq!(direct("gnatwire-kv", "gnatwire-object").len(), 1);
    assert_eq!(direct("gnatwire-cli", "gnatwire-testkit").len(), 1);
    assert_eq!(direct("gnatwire-replication", "gnatwire-proto").len(), 1);
    assert_eq!(faults("gnatwire-extra", &[], &[]), ["gnatwire-extra has no layer"]);
    assert_eq!(faults("gnatwire-proto", &[], &["tokio".into()]), ["gnatwire-proto pulls in tokio"]);
}

#[test]
fn the_closure_reaches_past_direct_dependencies() {
    let xtask = packages::all().into_iter().find(|package| package.name == "xtask").unwrap();
    let indirect = "clap_builder".to_owned();
    assert!(xtask.closure().contains(&indirect) && !xtask.dependencies.contains(&indirect));
}
