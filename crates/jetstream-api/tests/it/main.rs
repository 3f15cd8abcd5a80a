//! The wire format against answers recorded from nats-server 2.14.10, and reading at its edges.
#![allow(clippy::unwrap_used, clippy::panic)]

mod acks;
mod recorded;
mod requests;
mod text;
