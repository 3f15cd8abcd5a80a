//! The wire format against answers recorded from nats-server 2.14.10, reading at its edges, and
//! the typed client.
#![allow(clippy::unwrap_used, clippy::panic)]

mod acks;
mod client;
mod recorded;
mod requests;
mod text;
