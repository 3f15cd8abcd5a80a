//! What `gnatwire-replication` and simulators build on. Other programs have no use for it, and it
//! may change in any release.
//!
//! | Item | Job |
//! |---|---|
//! | [`Log`] | Says when a stream's batch is committed, and whether this server may decide |
//! | [`Directory`] | A cluster's catalog, which is given each [`Call`] and works a [`Site`] and its [`Replica`]s |
//! | [`Platform`] | Everything that would make two runs differ |
//! | [`Scheduler`] | The pool, timer, clock and randomness that run on a platform |

mod alone;
mod inspect;
mod log;
mod replica;
mod scheduler;
mod site;
mod status;

pub use crate::api::{Ask, Call, SystemAsk, Wanted};
pub use crate::catalog::{
    Directory, Entries, Entry, Figures, Label, is_metadata_log, metadata_log, stream_log,
};
pub use crate::consumer::Closing;
pub use crate::options::PEERS_ACCOUNT;
pub use alone::open_alone;
pub use inspect::Inspection;
pub use log::{Event, Fold, Log, Sealed, StepDownError};
pub use replica::Replica;
pub use scheduler::{Alarm, Platform, Scheduler, Waker};
pub use site::Site;
pub use status::{PeerStatus, Status};
