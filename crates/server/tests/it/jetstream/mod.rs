//! JetStream, through async-nats and sockets.

mod accounts;
mod consumers;
mod fixture;
mod imports;
mod restarts;
mod steps;
mod storage;
mod transcripts;
