//! How a message finds its receivers. This is the seam for the layers above, such as links to other
//! servers and streams; an application wants [`Client`](crate::Client) instead.
//!
//! 1. A [`Receiver`] is attached to an [`Account`], and subscribes through its [`Attachment`].
//! 2. A publisher opens a [`Batch`], which holds the account's index for reading, and routes each
//!    [`Envelope`] inline. Deliveries collect in one [`Stage`] per receiver.
//! 3. When the batch ends, each receiver accepts its stage under one lock. That happens before the
//!    index is released, so nothing arrives after an unsubscribe has returned. Slow work, such as
//!    the socket write, follows the release.
//! 4. A receiver that is falling behind answers with a [`Stall`], which the publisher waits on.
//! 5. What an import has matched then crosses into its account, in a batch of its own.

mod account;
mod attachment;
mod batch;
mod choice;
mod chores;
mod crossing;
mod crowd;
mod envelope;
mod footprint;
mod interest;
mod origin;
mod plan;
mod pressure;
mod queue_group;
mod receiver;
mod seats;
mod slots;
mod stage;
mod table;

pub use account::Account;
pub use attachment::{Attachment, Edit};
pub use batch::Batch;
pub(crate) use batch::FULL_WEIGHT;
pub(crate) use chores::Chores;
pub(crate) use crossing::{Bridge, Caller, Outcome, Parcel};
pub use envelope::Envelope;
pub use footprint::Footprint;
pub use gnatwire_proto::{MessageRef, Token};
pub use interest::{Follower, Following, Interest};
pub use origin::{Kind, Origin, Site};
pub use pressure::{Fill, Pressure, Stall};
pub use queue_group::Membership;
pub use receiver::{Delivery, Encoding, Handover, Receiver};
pub use seats::Seat;
pub(crate) use stage::SHARE_FROM;
pub use stage::{Piece, Stage};
