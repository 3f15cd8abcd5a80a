//! When a stream's batch counts as committed, and whether this server may decide.

use gnatwire_store::{Replay, Store, StoreError, Time, Write};

use super::Status;

/// One replica's log. A stream records its decisions in the store's open batch, and holds its outputs
/// until the log reports that batch committed.
///
/// One step of its driver is: [`written`](Self::written), if a write has ended; [`poll`](Self::poll)
/// until it gives `None`; the stream's decisions, if it leads; [`barrier`](Self::barrier), if an output
/// needs one; [`take`](Self::take), unless a write is out; [`deadline`](Self::deadline). A log that
/// has more to report after that calls its [`Waker`](super::Waker), or gives a deadline that has passed.
///
/// Every `now` is the [`Scheduler`](super::Scheduler)'s. The log outlives its stores, and is dropped
/// with the replica.
pub trait Log: Send {
    /// Opens or creates the store, and folds its notes into `fold`. It may block on the disk.
    ///
    /// It is called at first, and again after [`closed`](Self::closed) once no write or job is out.
    /// After an error it is tried again, ever less often. The replica then follows, and knows of
    /// nothing that is committed: both have to be reported anew.
    fn open(&mut self, fold: &mut dyn Fold, now: Time) -> Result<Store, StoreError>;

    /// The store has been dropped: after [`Event::Deposed`], [`Event::Reopen`] or a fault, or at the
    /// end. The log must stop leading. It will not hear of a write that was out, and is not called
    /// again before [`open`](Self::open), but for its [`status`](Self::status).
    fn closed(&mut self, _now: Time) {}

    /// The next thing that has happened. Others' entries go into `store` and `fold` here, while this
    /// server does not lead. An error closes the store.
    fn poll(
        &mut self,
        store: &mut Store,
        fold: &mut dyn Replay,
        now: Time,
    ) -> Result<Option<Event>, StoreError>;

    /// Takes what the store has to write, if anything. No write is out. With `flush`, everything is
    /// synced, whether or not that is due.
    fn take(&mut self, store: &mut Store, now: Time, flush: bool) -> Option<Sealed>;

    /// The batches up to `index` have been written here, as [`take`](Self::take) asked.
    fn written(&mut self, index: u64, now: Time);

    /// A read barrier for the outputs made until now, so that a leader which has been deposed without
    /// knowing it tells nobody of stale state. Barriers never decrease, and 0 has always been passed.
    fn barrier(&mut self) -> u64;

    /// When it wants a step, even if nothing wakes it. This holds while a write is out too.
    fn deadline(&self) -> Option<Time>;

    /// The group as this server sees it; `None` outside a cluster.
    fn status(&self, now: Time) -> Option<Status>;

    /// Starts handing leadership over, to the server named `preferred` if that is given.
    fn step_down(&mut self, preferred: Option<&str>) -> Result<(), StepDownError>;
}

/// The state that a log's notes add up to.
pub trait Fold: Replay {
    /// Forgets everything, so that a failed opening can start again.
    fn reset(&mut self);
}

/// A batch on its way to the disk.
#[derive(Debug)]
pub struct Sealed {
    /// The write, which the driver runs and finishes.
    pub write: Write,
    /// Whether it waits for the disk, so that another thread should serve the stream meanwhile.
    pub syncs: bool,
}

/// What a [`Log`] reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    /// This server may decide. Everything in the store is committed, and has been reported so.
    Elected {
        /// What the driver gives to [`Store::set_term`].
        term: u64,
    },
    /// The batches up to this one, as the store has them, will never be lost. The driver tells the store.
    Committed(u64),
    /// This server was still the leader after it asked for this read barrier.
    Passed(u64),
    /// Leadership is being handed over. The stream unsubscribes, and decides nothing more. What
    /// the open batch holds is still offered to [`Log::take`]. Report what is outstanding as
    /// committed and passed before [`Deposed`](Self::Deposed), and no request goes without its answer.
    Draining,
    /// The handover has been given up, and this server still leads in the same term.
    Resumed,
    /// This server may decide no more. The store is closed, and opened again.
    Deposed,
    /// The store holds a suffix that must go, or has been replaced. It is closed, and opened again.
    Reopen,
    /// The stream gives the store a checkpoint of its state, before it polls again if the open batch
    /// is empty, and else as soon as it is.
    WantsCheckpoint,
    /// The group has been without a leader for a while. The stream sends an advisory for each.
    QuorumLost,
}

/// Why leadership stays where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum StepDownError {
    /// This server does not lead.
    #[error("this server does not lead")]
    NotLeader,
    /// The preferred server has no vote in the group.
    #[error("the preferred server is not a member")]
    NotAMember,
    /// No other member can take over.
    #[error("no other replica can take over")]
    NoSuccessor,
}
