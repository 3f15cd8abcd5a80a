//! The network between servers, and which of them are alive.
//!
//! Servers talk through the broker, so whatever routes and gateways join them will do. Each has a
//! subject under `$NRG.` in two accounts, one for each [`Lane`]. All groups share the lanes to a peer:
//! their frames are packed together, cut to the size that links carry, and held to a window, so that
//! a link never drops this server as a slow consumer. Any frame may be lost.

mod beat;
mod ear;
mod lane;
mod link;
mod mailbox;
mod news;
mod options;
mod port;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use gnatwire_core::Broker;
use gnatwire_core::routing::{Account, Attachment, Envelope, Kind, MessageRef, Origin, Token};
use gnatwire_jetstream::seam::{Scheduler, Waker};
use gnatwire_store::{LogId, Time};
use gnatwire_subject::Filter;
pub(crate) use lane::Lane;
use lane::Outbound;
use link::Link;
use mailbox::{Mail, Mailbox};
pub use news::{News, Server};
pub use options::PeerOptions;
#[cfg(feature = "planted-bugs")]
pub use options::Planted;
#[cfg(not(feature = "planted-bugs"))]
pub(crate) use options::Planted;
use parking_lot::{Mutex, MutexGuard, RwLock};
pub(crate) use port::Port;

use crate::wire::packet::{Address, MAX_NAME, MAX_STATUS, Sender};

/// The account in which entries and fills travel. Every server's options must have it, with no users.
pub const BULK_ACCOUNT: &str = gnatwire_jetstream::seam::PEERS_ACCOUNT;
/// Where beats go.
const ALL: &str = "$NRG.gnatwire.all";
/// Further servers are not heard.
const MAX_SERVERS: usize = 4096;
/// A packet has at least this much room beside its head.
const MIN_ROOM: usize = 64;
/// A longer message of the catalog's takes the bulk lane.
const MAX_URGENT: usize = 8 << 10;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

/// A server's id in every group: the FNV-1a hash of its name, and never 0.
pub fn server_id(name: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    name.bytes().fold(0xcbf2_9ce4_8422_2325, step).max(1)
}

fn subject_of(id: u64) -> String {
    format!("$NRG.gnatwire.{id:016x}")
}

/// Why a server cannot talk to others.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PeersError {
    /// The broker has no system account.
    #[error("replicated JetStream needs a system account")]
    NoSystemAccount,
    /// The broker's options lack [`BULK_ACCOUNT`].
    #[error("replicated JetStream needs the account {BULK_ACCOUNT}")]
    NoBulkAccount,
    /// The server's name is empty, or too long.
    #[error("replicated JetStream needs a server_name of 1 to {MAX_NAME} bytes")]
    BadName,
}

/// One server's connection to all others. No method blocks. Clones are the same.
#[derive(Clone)]
pub struct Peers(Arc<Shared>);

struct Shared {
    name: String,
    id: u64,
    me: Sender,
    options: PeerOptions,
    max_packet: usize,
    window: usize,
    scheduler: Scheduler,
    accounts: [Arc<Account>; 2],
    /// Empty once closed.
    attachments: Mutex<Vec<Attachment>>,
    links: RwLock<BTreeMap<u64, Arc<Link>>>,
    groups: RwLock<BTreeMap<LogId, Arc<Mailbox>>>,
    beat: Mutex<Bytes>,
    pulse: Mutex<beat::Pulse>,
    news: Mutex<news::Queue>,
    on_news: Waker,
    next_complaint: Mutex<Time>,
}

impl Peers {
    /// Starts to listen and to beat, under the broker's name. `on_news` is woken whenever
    /// [`next_news`](Self::next_news) has some, and must not call into this value.
    pub fn start(
        broker: &Broker,
        scheduler: &Scheduler,
        options: PeerOptions,
        on_news: Waker,
    ) -> Result<Self, PeersError> {
        let accounts = [
            broker.system_account().ok_or(PeersError::NoSystemAccount)?,
            broker.account(BULK_ACCOUNT).ok_or(PeersError::NoBulkAccount)?,
        ];
        let (name, limits) = (broker.name().to_owned(), broker.options());
        if !(1..=MAX_NAME).contains(&name.len()) {
            return Err(PeersError::BadName);
        }
        let me = Sender { name: name.clone().into(), boot: scheduler.random() ^ scheduler.now().0 };
        let window = options.window.min(limits.max_pending / 4).max(1);
        let max_packet = options.fragment.min(limits.max_payload).min(window);
        let shared = Arc::new(Shared {
            id: server_id(&name),
            beat: Mutex::new(me.beat(max_packet, &[])),
            name,
            me,
            options,
            max_packet,
            window,
            scheduler: scheduler.clone(),
            accounts,
            attachments: Mutex::default(),
            links: RwLock::default(),
            groups: RwLock::default(),
            pulse: Mutex::default(),
            news: Mutex::default(),
            on_news,
            next_complaint: Mutex::default(),
        });
        let weak = Arc::downgrade(&shared);
        shared.listen(&weak, Lane::Control, &[&subject_of(shared.id), ALL]);
        shared.listen(&weak, Lane::Bulk, &[&subject_of(shared.id)]);
        let ring = Waker::new(move || weak.upgrade().iter().for_each(|shared| shared.beat()));
        shared.pulse.lock().alarm.insert(scheduler.alarm(ring)).set(Some(scheduler.now()));
        Ok(Self(shared))
    }

    /// This server's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The oldest news that has not been taken.
    pub fn next_news(&self) -> Option<News> {
        self.0.news.lock().pop()
    }

    /// All other servers that have ever been heard, by name.
    pub fn servers(&self) -> Vec<Server> {
        let mut all: Vec<_> = self.0.all_links().iter().filter_map(|link| describe(link)).collect();
        all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// One of them.
    pub fn server(&self, name: &str) -> Option<Server> {
        describe(&*self.0.known_link(server_id(name))?)
    }

    /// Whether that is this server, or one that has been heard lately.
    pub fn is_alive(&self, name: &str) -> bool {
        let is_alive = |link: Arc<Link>| link.state.lock().is_alive;
        name == self.name() || self.0.known_link(server_id(name)).is_some_and(is_alive)
    }

    /// Sets what this server's beats carry, and beats at once if that is new. A status of more than
    /// `MAX_STATUS` bytes is logged and not taken.
    pub fn set_status(&self, status: Bytes) {
        if status.len() > MAX_STATUS {
            return self.0.complain(format_args!("This server's name and tags are too long"));
        }
        let beat = self.0.me.beat(self.0.max_packet, &status);
        if std::mem::replace(&mut *self.0.beat.lock(), beat.clone()) != beat {
            self.0.send_beat();
        }
    }

    /// Sends `bytes` to a server, which may be this one. They may be lost, and short ones may overtake
    /// long ones.
    pub fn send(&self, to: &str, bytes: Bytes) {
        if to == self.name() {
            return self.0.tell(News::Message { from: to.to_owned(), bytes });
        }
        let lane = if bytes.len() <= MAX_URGENT { Lane::Control } else { Lane::Bulk };
        self.0.send(server_id(to), lane, vec![Address::Catalog.begin().into(), bytes]);
    }

    /// Sends `bytes` to every other server that is alive.
    pub fn broadcast(&self, bytes: Bytes) {
        for server in self.servers().iter().filter(|server| server.is_alive) {
            self.send(&server.name, bytes.clone());
        }
    }

    /// Takes a server for down without waiting for its silence, as its last route has gone.
    pub fn peer_lost(&self, name: &str) {
        let Some(link) = self.0.known_link(server_id(name)) else { return };
        let mut state = link.state.lock();
        if state.lose() {
            self.0.tell(News::Down(name.to_owned()));
            drop(state);
            self.0.give_up_on(&link);
        }
    }

    /// Stops listening and beating.
    pub fn close(&self) {
        let attachments = std::mem::take(&mut *self.0.attachments.lock());
        let alarm = self.0.pulse.lock().alarm.take();
        drop((attachments, alarm));
    }
}

impl fmt::Debug for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Peers").field(&self.0.name).finish()
    }
}

fn describe(link: &Link) -> Option<Server> {
    let state = link.state.lock();
    let (is_alive, last_heard) = (state.is_alive, state.last_heard);
    let (name, status) = (state.name.clone(), state.status.clone());
    (!name.is_empty()).then_some(Server { name, id: link.id, is_alive, last_heard, status })
}

impl Shared {
    fn listen(&self, shared: &Weak<Self>, lane: Lane, subjects: &[&str]) {
        let ear = Arc::new(ear::Ear { shared: Weak::clone(shared), lane });
        let attachment = self.accounts[lane as usize].attach(ear, Kind::Internal);
        for subject in subjects {
            if let (Some(sid), Ok(filter)) = (Token::new(subject.as_bytes()), Filter::new(subject))
            {
                attachment.edit().subscribe(sid, filter, None);
            }
        }
        self.attachments.lock().push(attachment);
    }

    fn known_link(&self, id: u64) -> Option<Arc<Link>> {
        self.links.read().get(&id).cloned()
    }

    fn link(&self, id: u64) -> Option<Arc<Link>> {
        self.known_link(id).or_else(|| {
            let mut links = self.links.write();
            let has_room = links.len() < MAX_SERVERS;
            has_room.then(|| Arc::clone(links.entry(id).or_insert_with(|| Link::new(id).into())))
        })
    }

    fn all_links(&self) -> Vec<Arc<Link>> {
        self.links.read().values().cloned().collect()
    }

    fn send(&self, to: u64, lane: Lane, frame: Vec<Bytes>) {
        if let Some(link) = self.link(to) {
            self.send_with(&link, lane, |out| out.push(frame));
        }
    }

    /// Changes a lane, and sends what may then go. While one thread sends, others only queue, so the
    /// busier a lane is, the more frames share a packet.
    fn send_with(&self, link: &Link, lane: Lane, change: impl FnOnce(&mut Outbound)) {
        let mut out = link.lanes[lane as usize].lock();
        change(&mut out);
        if std::mem::replace(&mut out.is_flushing, true) {
            return;
        }
        while out.has_work() {
            let state = link.state.lock();
            let (receipt, theirs) = (state.receipt(), state.max_packet);
            drop(state);
            let size = self.max_packet.min(theirs.unwrap_or(usize::MAX));
            let size = size.max(self.me.run_head_len() + MIN_ROOM);
            let Some(packet) = out.next_packet(&self.me, receipt, size, self.window) else { break };
            MutexGuard::unlocked(&mut out, || self.publish(lane, &link.subject, &packet));
        }
        out.is_flushing = false;
    }

    fn publish(&self, lane: Lane, subject: &str, packet: &Bytes) {
        let Some(subject) = Token::new(subject.as_bytes()) else { return };
        let message = MessageRef { subject, reply: None, headers: &[], payload: packet };
        // The window does what waiting on a stall would.
        let mut batch = self.accounts[lane as usize].batch(Origin::new(Kind::Internal).may_write());
        batch.publish(&Envelope::within(message, Some(packet)));
    }

    fn tell(&self, news: News) {
        self.news.lock().push(news);
        self.on_news.wake();
    }

    fn rouse_groups(&self, change: impl Fn(&mut Mail)) {
        let mailboxes: Vec<_> = self.groups.read().values().cloned().collect();
        mailboxes.iter().for_each(|mailbox| mailbox.change(&change));
    }

    /// Logs what a peer could make happen at any rate.
    fn complain(&self, what: fmt::Arguments<'_>) {
        let (now, mut next) = (self.scheduler.now(), self.next_complaint.lock());
        if *next <= now {
            *next = now + COMPLAINT_INTERVAL;
            tracing::warn!("{what}");
        }
    }
}
