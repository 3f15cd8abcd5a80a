//! JetStream, through async-nats and sockets.

mod accounts;
mod consumers;
mod fixture;
mod imports;
mod restarts;
mod shutdown;
mod steps;
mod storage;
mod transcripts;

/// Of the streams that `steps` describes.
const REPLICAS: usize = 1;
