//! The `$JS.API` requests.
//!
//! One about a single stream, or its consumers, joins that stream's own queue and is answered by its
//! state machine. One that needs the catalog joins its account's queue in the [`Service`], where the
//! accounts take turns. The account is always that of the subscription which the request reached,
//! never one that the request names.

mod admin;
mod answer;
mod desk;
mod door;
mod on_stream;
mod operation;
mod queues;
mod service;

pub(crate) use answer::{Answered, advise};
pub(crate) use on_stream::answer_on_stream;
pub(crate) use operation::Operation;
pub(crate) use queues::{Seat, Waiter};
pub(crate) use service::Service;
