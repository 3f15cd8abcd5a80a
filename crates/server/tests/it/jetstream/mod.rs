//! JetStream, through async-nats and sockets.

mod consumers;
mod fixture;
mod restarts;
mod steps;
mod storage;
mod transcripts;
