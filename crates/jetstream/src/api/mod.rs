//! The `$JS.API` requests.
//!
//! One about a single stream, or its consumers, joins that stream's own queue and is answered by its
//! state machine. One that needs the catalog goes to the [`Service`], which takes them one by one.

mod admin;
mod answer;
mod on_stream;
mod operation;
mod service;

pub(crate) use answer::{Answered, advise};
pub(crate) use on_stream::answer_on_stream;
pub(crate) use operation::Operation;
pub(crate) use service::Service;
