//! The consumers of a stream on an in-memory disk, with a clock that only tests move.

mod acks;
mod admin;
mod extensions;
mod histories;
mod order;
mod pulls;
mod pushes;
mod records;
mod removals;
mod retention;
mod rig;
mod scale;
