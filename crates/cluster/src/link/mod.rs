//! One running link, of any kind.
//!
//! | File | Its job |
//! |---|---|
//! | `spec`, `role` | How the kinds differ: in data, and in behaviour |
//! | `session`, `run` | The link's task: frames in, and runs of messages routed |
//! | `patience`, `pings` | When it waits for a slow receiver, and when it gives up on the peer |
//! | `sender` | Messages out, on the threads of their publishers |
//! | `ledger`, `announcer` | Our interest, counted and told to the peer |
//! | `lanes` | The peer's interest, as subscriptions in our accounts |
//! | `detour`, `prefix`, `returns` | Replies between clusters, while their interest is on its way |
//!
//! Locks are taken in this order: the lanes, an account's index, the ledger, the outlet.

mod announcer;
mod detour;
mod key;
mod lanes;
mod ledger;
mod patience;
mod pings;
pub(crate) mod prefix;
mod returns;
mod role;
pub(crate) mod rules;
mod run;
mod sender;
mod session;
mod spec;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use gnatwire_core::link::{Outlet, OutletLimits, drive};
use gnatwire_core::stats::Traffic;
use gnatwire_core::{Broker, CloseReason};
use gnatwire_proto::{Line, LinkFrame, MessageRef};
use gnatwire_subject::Filter;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::announcer::Announcer;
use self::key::{Key, Scope};
use self::lanes::Lanes;
pub(crate) use self::role::{Arrived, Role};
pub(crate) use self::rules::Rules;
use self::session::Session;
pub(crate) use self::spec::Spec;
use crate::s2::Level;
use crate::shared::Shared;
use crate::wire::{Parts, Reader, Wire};
use crate::{Compression, LinkStats, Peer, PeerInterest, Reason, Tuning};

/// The most bytes in the arguments of a line from a peer that has been let in. An `INFO` may list
/// many permissions, and a message many queue groups.
pub(crate) const LONGEST_LINE: usize = 1 << 20;
/// What a reply subject starts with once it has crossed a gateway.
pub(crate) const GATEWAY_REPLY: &[u8] = b"_GR_.";

/// The part of a link that any thread may use.
pub(crate) struct Link {
    spec: Spec,
    peer: Arc<Peer>,
    broker: Broker,
    outlet: Arc<Outlet>,
    level: Option<Level>,
    announcer: Announcer,
    lanes: Mutex<Lanes>,
    /// Whether the accounts or the settings may have changed.
    poked: AtomicBool,
    /// Whether `errands` has something in it.
    asked: AtomicBool,
    /// Whether the lanes have ways back for replies, which the task must end in time.
    has_returns: AtomicBool,
    /// Whether something was too large for the peer, which the task has not logged yet.
    has_oversize: AtomicBool,
    errands: Mutex<Errands>,
    tuning: Mutex<Tuning>,
    vitals: Mutex<Vitals>,
    started: (SystemTime, Instant),
    reason: OnceLock<Reason>,
    ended: CancellationToken,
}

/// What other tasks want of the link's own.
#[derive(Default)]
struct Errands {
    probe: bool,
    flushes: Vec<oneshot::Sender<()>>,
}

#[derive(Clone, Copy)]
struct Vitals {
    rtt: Option<Duration>,
    /// When the link's task last saw that it had carried something.
    active: Instant,
    /// How many messages it had sent by then.
    sent: u64,
}

/// A link that does not run yet. What is sent on it waits.
pub(crate) struct Opened {
    shared: Arc<Shared>,
    link: Arc<Link>,
    reader: Reader,
    unread: Vec<u8>,
    pings: u64,
}

impl Opened {
    pub(crate) fn new(shared: &Arc<Shared>, wire: Wire, mut spec: Spec) -> Self {
        let Parts { reader, writer, unread, pings, level } = wire.into_parts();
        spec.peer.link = shared.next_link_id();
        let (peer, now) = (Arc::new(spec.peer.clone()), Instant::now());
        let limits = outlet_limits(&shared.broker, &spec.tuning);
        let link = Arc::new(Link {
            outlet: Outlet::new(writer, Label(&peer).to_string(), limits),
            announcer: Announcer::new(&spec),
            lanes: Mutex::new(Lanes::new(&spec.rules, spec.rank)),
            broker: shared.broker.clone(),
            poked: AtomicBool::new(true),
            asked: AtomicBool::new(false),
            has_returns: AtomicBool::new(false),
            has_oversize: AtomicBool::new(false),
            errands: Mutex::default(),
            tuning: Mutex::new(spec.tuning.clone()),
            vitals: Mutex::new(Vitals { rtt: None, active: now, sent: 0 }),
            started: (SystemTime::now(), now),
            reason: OnceLock::new(),
            ended: CancellationToken::new(),
            level,
            peer,
            spec,
        });
        Self { shared: Arc::clone(shared), link, reader, unread, pings }
    }

    pub(crate) fn link(&self) -> &Arc<Link> {
        &self.link
    }

    /// Runs the link in a task of its own, until it closes.
    pub(crate) fn start(self, role: impl Role) {
        let Self { shared, link, reader, unread, pings } = self;
        let Peer { kind, server_name, account, .. } = &*link.peer;
        let account = account.as_ref().map(|name| format!(" for account {name:?}"));
        let account = account.unwrap_or_default();
        tracing::info!("{link} - {kind} connection created: server {server_name:?}{account}");
        shared.register(&link);
        let outlet = Arc::clone(&link.outlet);
        let session = Session::new(Arc::clone(&shared), link, role, pings);
        shared.spawn_to_end(drive(&shared.broker, reader, unread, outlet, session));
    }
}

impl Link {
    pub(crate) fn peer(&self) -> &Arc<Peer> {
        &self.peer
    }

    /// Queues whole frames, behind any interest that is still to be told.
    pub(crate) fn send(&self, frames: &[u8]) {
        self.announcer.tell_ahead_of(&self.outlet, frames.len());
        self.outlet.send(frames);
    }

    /// Queues a message that did not come by the peer's interest. It may be called inside a batch.
    pub(crate) fn send_message(&self, account: &str, message: &MessageRef<'_>) {
        let mut frame = Vec::new();
        if sender::encode_whole(&self.spec, account, message, &mut frame) {
            self.send(&frame);
        }
    }

    /// Has the task log that a message was too large for the peer. It may be called inside a batch.
    #[cold]
    fn note_oversize(&self) {
        if !self.has_oversize.swap(true, Ordering::Relaxed) {
            self.outlet.wake();
        }
    }

    /// Ends the link. The first reason stands.
    pub(crate) fn close(&self, reason: Reason) {
        self.reason.get_or_init(|| reason);
        self.outlet.request_close(CloseReason::ServerShutdown);
    }

    /// Ends the link, with `text` in an `-ERR` to the peer.
    pub(crate) fn refuse(&self, text: &str, reason: Reason) {
        self.send_error(text);
        self.close(reason);
    }

    pub(crate) fn send_error(&self, text: &str) {
        let mut frame = Vec::new();
        LinkFrame::Error(Line::first_of(text)).encode(self.spec.dialect, &mut frame);
        self.outlet.send(&frame);
    }

    /// Waits until the link has ended, and its interest is gone.
    pub(crate) async fn closed(&self) -> Reason {
        self.ended.cancelled().await;
        self.reason.get().cloned().unwrap_or(Reason::Shutdown)
    }

    /// Has its task look at the accounts again, and call [`Role::refresh`].
    pub(crate) fn poke(&self) {
        self.poked.store(true, Ordering::Release);
        self.outlet.wake();
    }

    /// Asks the peer for a sign of life, and ends the link if none comes soon.
    pub(crate) fn probe(&self) {
        self.ask(|errands| errands.probe = true);
    }

    /// Ends when the peer has applied all that was sent and all interest so far, and has told its
    /// own; or when the link is down.
    pub(crate) fn flush(self: &Arc<Self>) -> impl Future<Output = ()> + use<> {
        let (done, wait) = oneshot::channel();
        self.ask(|errands| {
            errands.flushes.retain(|flush| !flush.is_closed());
            errands.flushes.push(done);
        });
        let link = Arc::clone(self);
        async move {
            link.ended.run_until_cancelled(wait).await;
        }
    }

    fn ask(&self, errand: impl FnOnce(&mut Errands)) {
        errand(&mut self.errands.lock());
        self.asked.store(true, Ordering::Release);
        self.outlet.wake();
    }

    /// Changes what may cross. Interest is told or withdrawn to match. Not for use inside a batch.
    pub(crate) fn set_rules(&self, rules: Rules) {
        self.lanes.lock().set_rules(&rules);
        self.announcer.set_rules(&rules);
        self.outlet.wake();
    }

    /// Follows a reload.
    pub(crate) fn set_tuning(&self, tuning: &Tuning) {
        tuning.clone_into(&mut self.tuning.lock());
    }

    /// How it compresses, if it does.
    pub(crate) fn level(&self) -> Option<&Level> {
        self.level.as_ref()
    }

    /// Subscribes for the peer, as if it had asked. Not for use inside a batch.
    pub(crate) fn want(self: &Arc<Self>, account: &str, filter: Filter) -> Result<(), Reason> {
        self.want_in(account, filter, None)
    }

    /// The same, perhaps as one member of a queue group.
    pub(crate) fn want_in(
        self: &Arc<Self>,
        account: &str,
        filter: Filter,
        queue: Option<&str>,
    ) -> Result<(), Reason> {
        self.lanes.lock().add(self, account, filter, queue, None, 1)
    }

    /// Starts or stops giving the peer all of `account`, whatever it subscribes to itself.
    pub(crate) fn assume_interest(
        self: &Arc<Self>,
        account: &str,
        all: bool,
    ) -> Result<(), Reason> {
        let Ok(filter) = Filter::new(">") else { return Ok(()) };
        // A site that no cluster can be named keeps it apart from a `>` of the peer's own.
        let site = gnatwire_core::routing::Site::new("optimistic mode");
        self.lanes.lock().add(self, account, filter, None, Some(site), all.into())
    }

    /// Gives the peer's queue members `rank`, if theirs is worse. Not for use inside a batch.
    pub(crate) fn improve_rank(&self, rank: u8) {
        self.lanes.lock().improve_rank(self, rank);
    }

    /// Tells the peer of `filter` for as long as the link lasts, as if somebody here had subscribed.
    pub(crate) fn tell(&self, account: &str, filter: Filter) {
        self.announcer.add(&self.outlet, Key { filter, scope: Scope::of(account) }, 1, false);
    }

    pub(crate) fn traffic(&self) -> Traffic {
        self.outlet.traffic()
    }

    pub(crate) fn stats(&self) -> LinkStats {
        let (traffic, (started, since)) = (self.traffic(), self.started);
        let mut vitals = self.vitals.lock();
        // Messages leave without the task, so it is here that they are noticed.
        if std::mem::replace(&mut vitals.sent, traffic.out_msgs) != traffic.out_msgs {
            vitals.active = Instant::now();
        }
        let Vitals { rtt, active, .. } = *vitals;
        drop(vitals);
        let lanes = self.lanes.lock();
        LinkStats {
            peer: Arc::clone(&self.peer),
            started,
            last_activity: started + (active - since),
            rtt,
            compression: self.level.as_ref().map_or(Compression::Off, Level::mode),
            pending_bytes: self.outlet.pending(),
            traffic,
            subscriptions: lanes.count(),
            import: lanes.rules().take.clone(),
            export: lanes.rules().give.clone(),
        }
    }

    /// What the peer has asked for, in order.
    pub(crate) fn interest(&self) -> Vec<PeerInterest> {
        let mut all = self.lanes.lock().interest();
        all.sort_unstable();
        all
    }
}

/// Waits until each of `links` has exchanged its interest, and says whether all are still up.
pub(crate) async fn exchange(links: &[Arc<Link>]) -> bool {
    let flushes: Vec<_> = links.iter().map(Link::flush).collect();
    for flush in flushes {
        flush.await;
    }
    links.iter().all(|link| link.reason.get().is_none())
}

fn outlet_limits(broker: &Broker, tuning: &Tuning) -> OutletLimits {
    let options = broker.options();
    OutletLimits {
        max_pending: options.max_pending,
        max_stall: options.max_stall,
        write_deadline: tuning.write_deadline.unwrap_or(options.write_deadline),
    }
}

/// How a link starts its lines in the log.
struct Label<'a>(&'a Peer);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self.0.kind {
            crate::LinkKind::Route => 'r',
            crate::LinkKind::Gateway => 'g',
            crate::LinkKind::Leaf => 'l',
        };
        write!(f, "{} - {letter}id:{}", self.0.address, self.0.link)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Label(&self.peer).fmt(f)
    }
}
