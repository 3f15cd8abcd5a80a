//! The subject matcher alone, with no server and no tokio: `cargo run --example matcher [SUBJECT]`.

use anyhow::Result;
use gnatwire_subject::{Filter, Index, Subject};

fn teams_for(subject: &Subject) -> Result<Vec<&'static str>> {
    let mut routes = Index::new();
    for (filter, team) in [
        ("orders.>", "audit"),
        ("orders.*.created", "billing"),
        ("orders.eu.*", "customs"),
        ("stock.>", "warehouse"),
    ] {
        routes.insert(&Filter::new(filter)?, team);
    }
    let mut teams: Vec<_> = routes.matches(subject).copied().collect();
    teams.sort_unstable();
    Ok(teams)
}

fn main() -> Result<()> {
    let subject = Subject::new(std::env::args().nth(1).as_deref().unwrap_or("orders.eu.created"))?;
    println!("{subject} goes to {:?}", teams_for(&subject)?);

    let (eu, created) = (Filter::new("orders.eu.*")?, Filter::new("orders.*.created")?);
    println!("{eu} overlaps {created}: {}", eu.overlaps(&created));
    println!("{eu} is a subset of {created}: {}", eu.is_subset_of(&created));
    Ok(())
}

#[test]
fn every_matching_filter_is_found() -> Result<()> {
    assert_eq!(teams_for(&Subject::new("orders.eu.created")?)?, ["audit", "billing", "customs"]);
    Ok(())
}
