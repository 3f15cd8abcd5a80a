//! Where a broker meets the simulated network. In each account it has a route to every other
//! server, a follower of its interest, and one connection that all clients share.

use std::collections::BTreeMap;
use std::sync::Arc;

use gnatwire_core::routing::{
    Account, Attachment, Delivery, Envelope, Follower, Following, Handover, Interest, Kind,
    Receiver, Stage,
};
use gnatwire_core::{Filter, Message, Subject};
use gnatwire_proto::Token;
use gnatwire_store::FaultyDisk;
use parking_lot::Mutex;

/// What a route carries.
#[derive(Debug, Clone)]
pub(super) enum Frame {
    Subscribe(Filter),
    Unsubscribe(Filter),
    /// A consumer's delivery is routed by another subject than it shows.
    Message(Message, Option<Subject>),
}

pub(super) enum Output {
    /// For one server, or for all.
    Frame {
        to: Option<usize>,
        account: usize,
        frame: Frame,
    },
    Answer {
        inbox: u64,
        message: Message,
    },
}

struct Outbox {
    outputs: Mutex<Vec<Output>>,
    disk: FaultyDisk,
}

impl Outbox {
    /// Power can fail in the middle of a task. The rest of that task never happened.
    fn push(&self, output: Output) {
        if self.disk.has_power() {
            self.outputs.lock().push(output);
        }
    }
}

struct Port {
    routes: Vec<Attachment>,
    clients: Attachment,
    interest: Arc<Announcer>,
    _following: Following,
}

pub(super) struct Ports {
    ports: Vec<Port>,
    outbox: Arc<Outbox>,
}

impl Ports {
    /// Every server must give the same `accounts` in the same order. Answers to clients are those
    /// that match `inboxes`.
    pub(super) fn new(
        accounts: &[Arc<Account>],
        servers: usize,
        inboxes: &Filter,
        disk: &FaultyDisk,
    ) -> Self {
        let outbox = Arc::new(Outbox { outputs: Mutex::default(), disk: disk.clone() });
        let ports = accounts.iter().enumerate().map(|(number, account)| {
            let outlet = |to| Arc::new(Outlet { outbox: Arc::clone(&outbox), account: number, to });
            let routes = (0..servers).map(|peer| account.attach(outlet(Some(peer)), Kind::Route));
            let clients = account.attach(outlet(None), Kind::Client);
            subscribe(&clients, inboxes);
            let (outbox, counts) = (Arc::clone(&outbox), Mutex::default());
            let interest = Arc::new(Announcer { outbox, account: number, counts });
            let _following = account.follow(interest.clone());
            Port { routes: routes.collect(), clients, interest, _following }
        });
        Self { ports: ports.collect(), outbox }
    }

    pub(super) fn take_outputs(&self) -> Vec<Output> {
        std::mem::take(&mut self.outbox.outputs.lock())
    }

    /// Tells a server that has just connected of every subscription.
    pub(super) fn greet(&self, peer: usize) {
        for (account, port) in self.ports.iter().enumerate() {
            for (filter, _) in port.interest.counts.lock().values() {
                let frame = Frame::Subscribe(filter.clone());
                self.outbox.push(Output::Frame { to: Some(peer), account, frame });
            }
        }
    }

    /// Ends the subscriptions of a server whose connection has gone.
    pub(super) fn forget(&self, peer: usize) {
        self.ports.iter().for_each(|port| port.routes[peer].clear());
    }

    pub(super) fn receive(&self, from: usize, account: usize, frame: &Frame) {
        let route = &self.ports[account].routes[from];
        match frame {
            Frame::Subscribe(filter) => subscribe(route, filter),
            Frame::Unsubscribe(filter) => {
                if let Some(sid) = Token::new(filter.as_bytes()) {
                    route.edit().unsubscribe(sid, 0);
                }
            }
            Frame::Message(message, None) => drop(publish(route, &Envelope::owned(message))),
            Frame::Message(message, Some(to)) => {
                publish(route, &Envelope::owned(message).routed_to(to.into()));
            }
        }
    }

    /// Routes a client's message, and says whether anybody listens.
    pub(super) fn request(&self, account: &str, message: &Message) -> bool {
        let port = self.ports.iter().find(|port| port.clients.account().name() == account);
        port.is_some_and(|port| publish(&port.clients, &Envelope::owned(message)))
    }
}

fn subscribe(attachment: &Attachment, filter: &Filter) {
    if let Some(sid) = Token::new(filter.as_bytes()) {
        attachment.edit().subscribe(sid, filter.clone(), None);
    }
}

fn publish(from: &Attachment, envelope: &Envelope<'_>) -> bool {
    from.account().batch(from.origin(true)).publish(envelope)
}

/// The receiver for a server, or for the clients.
struct Outlet {
    outbox: Arc<Outbox>,
    account: usize,
    to: Option<usize>,
}

impl Receiver for Outlet {
    fn stage(&self, delivery: &Delivery<'_>, _: &mut Stage) {
        let (envelope, Self { account, to, .. }) = (delivery.envelope, self);
        let (message, route) = (envelope.message().clone(), envelope.route());
        if to.is_some() {
            let route = envelope.is_rerouted().then(|| Subject::from_wire(&route));
            let frame = Frame::Message(message, route);
            self.outbox.push(Output::Frame { to: *to, account: *account, frame });
        } else if let Some(inbox) = inbox_number(&route) {
            self.outbox.push(Output::Answer { inbox, message });
        }
    }

    fn accept(&self, _: &mut Stage, _: bool) -> Handover {
        Handover::Done
    }

    fn close(&self) {}
}

fn inbox_number(subject: &[u8]) -> Option<u64> {
    str::from_utf8(subject).ok()?.split('.').nth(3)?.parse().ok()
}

/// Announces a filter when it gains its first local subscriber, and when it loses its last.
struct Announcer {
    outbox: Arc<Outbox>,
    account: usize,
    counts: Mutex<BTreeMap<String, (Filter, usize)>>,
}

impl Announcer {
    fn announce(&self, frame: Frame) {
        self.outbox.push(Output::Frame { to: None, account: self.account, frame });
    }
}

impl Follower for Announcer {
    fn added(&self, Interest { filter, kind, .. }: Interest<'_>) {
        if kind.is_link() {
            return;
        }
        let mut counts = self.counts.lock();
        let (_, count) = counts.entry(filter.to_string()).or_insert((filter.clone(), 0));
        *count += 1;
        if *count == 1 {
            self.announce(Frame::Subscribe(filter.clone()));
        }
    }

    fn removed(&self, Interest { filter, kind, .. }: Interest<'_>) {
        let mut counts = self.counts.lock();
        let Some((_, count)) = counts.get_mut(filter.as_str()).filter(|_| !kind.is_link()) else {
            return;
        };
        *count -= 1;
        if *count == 0 {
            counts.remove(filter.as_str());
            self.announce(Frame::Unsubscribe(filter.clone()));
        }
    }
}
