//! The seeded JetStream histories, as cases.

use std::ops::Range;

use anyhow::{Context, Result};
use gnatwire_testkit::history;

use super::Case;
use crate::install::Tool;
use crate::workspace::Workspace;

/// `N`, or `FROM..TO` without TO itself.
pub(super) fn parse_seeds(text: &str) -> Result<Range<u64>> {
    Ok(match text.split_once("..") {
        Some((from, to)) => from.parse()?..to.parse()?,
        None => {
            let seed: u64 = text.parse()?;
            seed..seed.checked_add(1).context("the seed is too large")?
        }
    })
}

pub(super) fn against_nats_server(workspace: &Workspace, seeds: Range<u64>) -> Result<Vec<Case>> {
    let oracle = Tool::NatsServer.install(workspace)?;
    let case = |seed| {
        let oracle = oracle.clone();
        Case {
            name: format!("seed {seed}"),
            run: Box::new(move |program| history::against_oracle(seed, &oracle, program)),
        }
    };
    Ok(seeds.map(case).collect())
}

pub(super) fn across_restarts(seeds: Range<u64>) -> Vec<Case> {
    let case = |seed| Case {
        name: format!("seed {seed}"),
        run: Box::new(move |program| history::across_restarts(seed, program)),
    };
    seeds.map(case).collect()
}
