//! Random subscribers and publishers, and the model of who gets what.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gnatwire_core::{Client, Subscription};
use gnatwire_subject::Filter;

use super::network::{ACCOUNTS, EXPORTED, IMPORTED_AS, Network};
use crate::rig::next;

const SUBJECTS: [&str; 5] = ["x.1", "x.2", "x.1.z", "y.1", "y.2"];
const FILTERS: [&str; 9] = ["x.1", "x.1", "x.2", "y.1", "y.2", "x.*", "*.1", "x.>", ">"];
const MOST_SUBSCRIBERS: usize = 14;

pub(super) struct Audience<'a> {
    network: &'a Network,
    rng: Rng,
    subscribers: Vec<Subscriber>,
    /// Every message so far. Its place in here is its payload.
    sent: Vec<Sent>,
}

struct Subscriber {
    server: usize,
    account: &'static str,
    queue: Option<String>,
    subscription: Subscription,
}

#[derive(Debug, Clone, Copy)]
struct Sent {
    server: usize,
    account: &'static str,
    subject: &'static str,
}

impl Subscriber {
    /// The subject under which it should see what was published on `subject` in `account`.
    fn view(&self, account: &str, subject: &str) -> Option<String> {
        let is_imported = account == "A" && Filter::new(EXPORTED).unwrap().matches(subject);
        let seen = match self.account == account {
            true => subject.to_owned(),
            false => is_imported.then(|| format!("{IMPORTED_AS}.{subject}"))?,
        };
        self.subscription.filter().matches(&seen).then_some(seen)
    }

    /// Takes the messages that have arrived, each of which it must have wanted.
    async fn take(&mut self, sent: &[Sent]) -> Vec<usize> {
        let mut numbers = Vec::new();
        while self.subscription.pending() > 0 {
            let message = next(&mut self.subscription).await;
            let number: usize = str::from_utf8(&message.payload).unwrap().parse().unwrap();
            let Sent { account, subject, .. } = sent[number];
            assert_eq!(Some(message.subject.to_string()), self.view(account, subject));
            numbers.push(number);
        }
        numbers
    }
}

impl<'a> Audience<'a> {
    pub(super) fn new(network: &'a Network, rng: Rng) -> Self {
        Self { network, rng, subscribers: Vec::new(), sent: Vec::new() }
    }

    fn name(&self, server: usize) -> &'a str {
        self.network.servers[server].node.broker.name()
    }

    fn describe(&self, subscriber: &Subscriber) -> String {
        let Subscriber { server, account, queue, subscription } = subscriber;
        format!("{} {account} {} {queue:?}", self.name(*server), subscription.filter())
    }

    fn roll(&self) -> Vec<String> {
        self.subscribers.iter().map(|subscriber| self.describe(subscriber)).collect()
    }

    fn any_client(&mut self) -> (usize, &'static str, Client) {
        let server = self.rng.usize(..self.network.servers.len());
        let account = self.rng.choice(ACCOUNTS).unwrap();
        (server, account, self.network.servers[server].node.broker.client_in(account).unwrap())
    }

    async fn publish(&mut self) {
        let (server, account, client) = self.any_client();
        let subject = self.rng.choice(SUBJECTS).unwrap();
        client.publish(subject, self.sent.len().to_string()).await.unwrap();
        self.sent.push(Sent { server, account, subject });
    }

    async fn subscribe(&mut self) {
        let (server, account, client) = self.any_client();
        let mut filter = self.rng.choice(FILTERS).unwrap().to_owned();
        if account == "B" && self.rng.bool() {
            filter = format!("{IMPORTED_AS}.{filter}");
        }
        // An import makes one group of those that have the same name in both accounts.
        let queue = self.rng.bool().then(|| format!("{account}{}", self.rng.u8(..2)));
        let subscription = match &queue {
            Some(queue) => client.queue_subscribe(&*filter, queue).await.unwrap(),
            None => client.subscribe(&*filter).await.unwrap(),
        };
        self.subscribers.push(Subscriber { server, account, queue, subscription });
    }

    /// Subscribes, unsubscribes and publishes, while the links do what they do.
    pub(super) async fn churn(&mut self) {
        for _ in 0..self.rng.usize(4..24) {
            let at = self.rng.usize(..MOST_SUBSCRIBERS);
            if at < self.subscribers.len() {
                self.subscribers.swap_remove(at);
            } else {
                self.subscribe().await;
            }
            self.publish().await;
            tokio::task::yield_now().await;
        }
    }

    pub(super) fn leave(&mut self) {
        self.subscribers.clear();
    }

    /// What has arrived, by plain subscriber or queue group, with the messages that it should get of
    /// those from `first` on. Each member's are in their publishers' order, if `in_order`.
    async fn collect(&mut self, first: usize, in_order: bool) -> BTreeMap<String, Tally> {
        let (roll, mut tallies) = (self.roll(), BTreeMap::<String, Tally>::new());
        for (at, subscriber) in self.subscribers.iter_mut().enumerate() {
            let (numbers, mut latest) = (subscriber.take(&self.sent).await, BTreeMap::new());
            for &number in numbers.iter().filter(|_| in_order) {
                let Sent { server, account, .. } = self.sent[number];
                let before = latest.insert((server, account), number);
                assert!(before <= Some(number), "{} got {numbers:?}", roll[at]);
            }
            let name = subscriber.queue.clone().unwrap_or(format!("{} ({at})", roll[at]));
            let tally = tallies.entry(name).or_default();
            tally.got.extend(numbers);
            tally.got.sort_unstable();
            let is_due =
                |n: &usize| subscriber.view(self.sent[*n].account, self.sent[*n].subject).is_some();
            tally.due.extend((first..self.sent.len()).filter(is_due));
        }
        tallies
    }

    /// While things are unsettled a message may be lost, and that is all.
    pub(super) async fn check_that_nothing_came_twice(&mut self) {
        for (name, Tally { got, .. }) in self.collect(0, false).await {
            if let Some(&[twice, _]) = got.windows(2).find(|pair| pair[0] == pair[1]) {
                let sent = self.sent[twice];
                panic!(
                    "{name} got {sent:?} of {} twice: {:#?}",
                    self.name(sent.server),
                    self.roll()
                );
            }
        }
    }

    pub(super) async fn check_deliveries(&mut self) {
        let first = self.sent.len();
        for _ in 0..20 * self.network.servers.len() {
            self.publish().await;
        }
        self.network.flush().await;
        self.check_arrivals(first).await;
    }

    async fn check_arrivals(&mut self, first: usize) {
        for (name, Tally { got, due }) in self.collect(first, true).await {
            for number in due.iter().chain(&got) {
                let (sent, copies) = (self.sent[*number], got.iter().filter(|n| *n == number));
                let (from, due) = (self.name(sent.server), usize::from(due.contains(number)));
                assert_eq!(copies.count(), due, "{name}, {sent:?} of {from}: {:#?}", self.roll());
            }
        }
    }

    /// Follows single messages. No link carries one twice, and a server that is sent one has a
    /// subscriber for it or sends it on.
    pub(super) async fn check_links(&mut self) {
        let servers = &self.network.servers;
        for _ in 0..6 {
            let before: Vec<_> = servers.iter().map(|server| server.node.links.links()).collect();
            self.publish().await;
            self.network.flush().await;
            let (number, sent) = (self.sent.len() - 1, self.sent[self.sent.len() - 1]);
            for (at, before) in before.iter().enumerate() {
                let (mut came, mut went) = (0, 0);
                for (new, old) in servers[at].node.links.links().iter().zip(before) {
                    let copies = new.traffic.in_msgs - old.traffic.in_msgs;
                    assert!(copies <= 1, "{:?} carried {sent:?} twice", new.peer);
                    came += copies;
                    went += new.traffic.out_msgs - old.traffic.out_msgs;
                }
                let mut here = self.subscribers.iter().filter(|subscriber| subscriber.server == at);
                assert!(
                    came == 0 || went > 0 || here.any(|one| one.subscription.pending() > 0),
                    "{} had no use for {sent:?} of {}: {:#?}",
                    self.name(at),
                    self.name(sent.server),
                    self.roll()
                );
            }
            self.check_arrivals(number).await;
        }
    }

    /// A server has interest in a subject if, and only if, somebody wants it.
    pub(super) fn check_interest(&self) {
        for server in &self.network.servers {
            let broker = &server.node.broker;
            for (account, subject) in ACCOUNTS.into_iter().flat_map(|a| SUBJECTS.map(|s| (a, s))) {
                assert_eq!(
                    broker.account(account).unwrap().has_interest(subject),
                    self.subscribers.iter().any(|one| one.view(account, subject).is_some()),
                    "{account} {subject} on {}: {:#?}",
                    broker.name(),
                    self.roll()
                );
            }
            let mut told = server.node.interest();
            told.retain(|want| !want.contains(['$', '_']));
            assert!(told.is_empty() || !self.subscribers.is_empty(), "{}: {told:?}", broker.name());
        }
    }
}

#[derive(Default)]
struct Tally {
    got: Vec<usize>,
    due: BTreeSet<usize>,
}
