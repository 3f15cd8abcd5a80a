//! The `$JS.API` requests.
//!
//! One about a single stream, or its consumers, joins that stream's own queue and is answered by its
//! state machine. One that needs the catalog joins its account's queue in the [`Service`], where the
//! accounts take turns. The account is always that of the subscription which the request reached,
//! never one that the request names. In a cluster, what no stream that is led here takes goes as a
//! [`Call`] to the [`Directory`](crate::catalog::Directory) instead.

mod admin;
mod answer;
mod ask;
mod call;
mod desk;
mod door;
mod on_stream;
mod operation;
mod queues;
mod service;

pub(crate) use answer::{Answered, advise, speak};
pub use ask::{Ask, SystemAsk, Wanted};
pub use call::Call;
pub(crate) use on_stream::answer_on_stream;
pub(crate) use operation::{Operation, PREFIX};
pub(crate) use queues::{Seat, Waiter};
pub(crate) use service::Service;
