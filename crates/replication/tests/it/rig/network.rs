//! One server's broker, with a link that keeps whatever is published for other servers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gnatwire_core::routing::Token;
use gnatwire_core::routing::{Attachment, Delivery, Envelope, Handover, Kind, Receiver, Stage};
use gnatwire_core::{Broker, Message, Options};
use gnatwire_jetstream::seam::{Platform, Scheduler, Waker};
use gnatwire_replication::{BULK_ACCOUNT, PeerOptions, Peers};
use gnatwire_store::Time;
use gnatwire_subject::Filter;
use parking_lot::Mutex;

#[derive(Default)]
struct Link(Mutex<Vec<Message>>);

impl Receiver for Link {
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        stage.messages().push(delivery.envelope.message().clone());
    }

    fn accept(&self, stage: &mut Stage, _: bool) -> Handover {
        self.0.lock().append(stage.messages());
        Handover::Done
    }

    fn close(&self) {}
}

pub(crate) struct Endpoint {
    pub broker: Broker,
    pub scheduler: Scheduler,
    pub peers: Peers,
    links: [(Arc<Link>, Attachment); 2],
}

impl Endpoint {
    pub(crate) fn start(name: &str, clock: &Arc<AtomicU64>, seed: u64, sizes: PeerOptions) -> Self {
        let mut options = Options::default();
        options.server_name = Some(name.to_owned());
        options.accounts.insert(BULK_ACCOUNT.to_owned(), Default::default());
        let (broker, clock) = (Broker::new(options).unwrap(), Arc::clone(clock));
        let scheduler =
            Scheduler::new(Platform::simulated(seed, move || Time(clock.load(Relaxed))));
        let peers = Peers::start(&broker, &scheduler, sizes, Waker::new(|| {})).unwrap();
        let links = [broker.system_account(), broker.account(BULK_ACCOUNT)].map(|account| {
            let link = Arc::new(Link::default());
            let attachment = account.unwrap().attach(link.clone(), Kind::Route);
            attachment.edit().subscribe(Token::new(b"1").unwrap(), Filter::new(">").unwrap(), None);
            (link, attachment)
        });
        Self { broker, scheduler, peers, links }
    }

    /// What it has sent since the last call, each with its lane.
    pub(crate) fn take_sent(&self) -> Vec<(usize, Message)> {
        let of = |lane: usize| std::mem::take(&mut *self.links[lane].0.0.lock());
        (0..2).flat_map(|lane| of(lane).into_iter().map(move |it| (lane, it))).collect()
    }

    pub(crate) fn receive(&self, lane: usize, message: &Message) {
        let link = &self.links[lane].1;
        link.account().batch(link.origin(false)).publish(&Envelope::owned(message));
    }
}
