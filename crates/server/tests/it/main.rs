//! The assembled server, through its sockets and its in-process client.
#![allow(clippy::unwrap_used)]

mod transcripts;
