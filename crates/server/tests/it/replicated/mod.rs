//! JetStream in a cluster: the tests of one server again, on three replicas, and then what only a
//! cluster does.
#![allow(clippy::duplicate_mod)]

#[path = "../jetstream/consumers.rs"]
mod consumers;
#[path = "../jetstream/imports.rs"]
mod imports;
#[path = "../jetstream/restarts.rs"]
mod restarts;
#[path = "../jetstream/steps.rs"]
mod steps;

mod catalog;
mod damage;
mod failover;
mod fixture;
mod operations;
mod placement;
mod serving;
mod settings;
mod transcripts;

/// Of the streams that `steps` describes.
const REPLICAS: usize = 3;
