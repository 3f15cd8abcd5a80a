//! Messages on their way into another account.
//!
//! A batch holds one account's index, and must not wait for another's. So what an import matches is
//! put aside, and carried over by the publisher's own thread once the batch has been handed over.
//! That keeps its order, and lets a slow subscriber over there slow it.

use std::cell::OnceCell;
use std::sync::Arc;

use gnatwire_proto::RequestInfo;
use gnatwire_subject::Subject;

use super::{Account, Batch, Delivery, Envelope, Handover, Kind, Origin, Receiver, Stage, Stall};
use crate::Message;

/// The most imports that a message passes in a row.
const MOST_CROSSINGS: usize = 16;

/// Takes messages from one account into another.
pub(crate) trait Bridge: Send + Sync + 'static {
    /// Where they go, and as what they arrive.
    fn target(&self) -> (&Arc<Account>, Kind);

    /// Publishes `parcel` in `batch`, which is the target's, and says whether anybody was there.
    fn carry(&self, parcel: Parcel, caller: &Caller<'_>, batch: &mut Batch<'_>) -> bool;

    /// Whether a message on `subject`, which it subscribes to, would reach anybody. No index is held.
    fn leads_anywhere(&self, _subject: &[u8]) -> bool {
        true
    }
}

/// A message for a [`Bridge`].
pub(crate) struct Parcel {
    pub(crate) message: Message,
    /// The subject that it was routed by, if not its own.
    pub(crate) route: Option<Subject>,
    /// The queue groups that the bridge was picked to serve.
    pub(crate) queues: Vec<Box<str>>,
}

/// Who published a batch, as an imported service is told it.
pub(crate) struct Caller<'a> {
    account: &'a str,
    describe: Option<&'a dyn Fn() -> RequestInfo>,
    texts: [OnceCell<String>; 2],
}

impl Caller<'_> {
    /// The header's value: the account alone, or with `details`.
    pub(crate) fn info(&self, details: bool) -> &str {
        self.texts[usize::from(details)].get_or_init(|| {
            let known = self.describe.map(|describe| describe()).unwrap_or_default();
            let mut info = if details { known.clone() } else { RequestInfo::default() };
            (info.acc, info.rtt) = (self.account.to_owned(), known.rtt);
            info.to_json()
        })
    }
}

/// A request that only imports took, so that whether anybody has it is not known at once.
pub(crate) struct Asked {
    pub(crate) subject: Subject,
    pub(crate) reply: Subject,
    /// The request of the batch before that it was carried for.
    cause: Option<usize>,
    takers: usize,
}

/// What came of a batch.
#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) stall: Option<Stall>,
    /// The requests that were taken for an import, and that nobody behind it wanted.
    pub(crate) unheard: Vec<Asked>,
}

/// What one batch has put aside.
#[derive(Default)]
pub(super) struct Crossings {
    /// Each with its place in `asked`, if it has one.
    parcels: Vec<(Arc<dyn Bridge>, Parcel, Option<usize>)>,
    asked: Vec<Asked>,
    /// The [`Asked::cause`] of what is being published.
    pub(super) cause: Option<usize>,
}

impl Crossings {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.parcels.len()
    }

    pub(super) fn add(&mut self, bridge: &Arc<dyn Bridge>, envelope: &Envelope<'_>, to: &[&str]) {
        let parcel = Parcel {
            message: envelope.message().clone(),
            route: envelope.is_rerouted().then(|| Subject::from_wire(&envelope.route())),
            queues: to.iter().map(|&name| name.into()).collect(),
        };
        self.parcels.push((Arc::clone(bridge), parcel, None));
    }

    /// Notes that the parcels from `first` on are of one message, which nobody else took.
    pub(super) fn took_alone(&mut self, first: usize) {
        let Some((_, Parcel { message, .. }, _)) = self.parcels.get(first) else { return };
        let Some(reply) = message.reply.clone() else { return };
        let (subject, at) = (message.subject.clone(), self.asked.len());
        self.asked.push(Asked { subject, reply, cause: self.cause, takers: 0 });
        self.parcels[first..].iter_mut().for_each(|(.., asked)| *asked = Some(at));
    }

    /// Carries everything over. `trail` has the bridges that led here: mappings can make a cycle
    /// that the imports alone do not show.
    pub(super) fn carry(
        self,
        from: &Account,
        &Origin { may_write, over_link, .. }: &Origin,
        describe: Option<&dyn Fn() -> RequestInfo>,
        trail: &[usize],
    ) -> Outcome {
        let Self { mut parcels, mut asked, .. } = self;
        let caller = Caller { account: from.name(), describe, texts: Default::default() };
        let mut stall = None;
        parcels.retain(|(bridge, ..)| {
            trail.len() < MOST_CROSSINGS && !trail.contains(&address(bridge))
        });
        parcels.sort_by_key(|(bridge, ..)| Arc::as_ptr(bridge.target().0));

        let mut parcels = parcels.into_iter().peekable();
        while let Some(bridge) = parcels.peek().map(|(bridge, ..)| Arc::clone(bridge)) {
            let (target, kind) = bridge.target();
            let mut batch = target.batch(Origin { may_write, over_link, ..Origin::new(kind) });
            while !batch.is_full()
                && let Some((_, parcel, cause)) =
                    parcels.next_if(|(next, ..)| Arc::ptr_eq(next, &bridge))
            {
                batch.carries_for(cause);
                if bridge.carry(parcel, &caller, &mut batch) {
                    cause.inspect(|&at| asked[at].takers += 1);
                }
            }
            let onward = batch.conclude(None, &[trail, &[address(&bridge)]].concat());
            onward.unheard.iter().filter_map(|a| a.cause).for_each(|at| asked[at].takers -= 1);
            stall = Stall::longer(stall, onward.stall);
        }
        asked.retain(|asked| asked.takers == 0);
        Outcome { stall, unheard: asked }
    }
}

fn address(bridge: &Arc<dyn Bridge>) -> usize {
    Arc::as_ptr(bridge).addr()
}

/// Stands in the table for whatever has subscriptions and takes no deliveries itself.
pub(super) struct Placeholder {
    /// Whether messages are routed to it, as they are for a bridge.
    pub(super) admits: bool,
}

impl Receiver for Placeholder {
    fn admits(&self, _origin: Kind) -> bool {
        self.admits
    }

    fn stage(&self, _delivery: &Delivery<'_>, _stage: &mut Stage) {}

    fn accept(&self, _stage: &mut Stage, _may_write: bool) -> Handover {
        Handover::Done
    }

    fn close(&self) {}
}
