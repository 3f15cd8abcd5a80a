//! One server's share of the catalog's work, as one state machine. Its parts are in the files beside
//! this one; here is the order in which a step takes them.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::Broker;
use gnatwire_jetstream::StartError;
use gnatwire_jetstream::seam::{Alarm, Scheduler, Site, is_metadata_log};
use gnatwire_store::{StoreError, Time};

use super::ClusterOptions;
use super::beacon::{Beacon, Roll};
use super::catalog::Catalog;
use super::chair::Chair;
use super::dispatch::Lobby;
use super::membership::Seat;
use super::message::Message;
use super::post::{Mail, Post};
use super::replicas::Replicas;
use super::survey::Survey;
use super::usage::Tally;
use super::witness::Witness;
use crate::{News, Peers};

/// How often what may have been lost is repeated, and what has no event of its own is looked at.
const TICK: Duration = Duration::from_millis(250);
/// How often it looks while a request waits for something that has no event of its own.
pub(super) const GLANCE: Duration = Duration::from_millis(4);

pub(crate) struct Council {
    pub(super) broker: Broker,
    pub(super) site: Site,
    pub(super) peers: Peers,
    pub(super) scheduler: Scheduler,
    pub(super) post: Arc<Post>,
    pub(super) options: ClusterOptions,
    pub(super) started: Time,

    pub(super) roll: Roll,
    pub(super) seat: Option<Seat>,
    /// The metadata leader, as this server's replica last knew.
    pub(super) leader: Option<String>,
    pub(super) catalog: Catalog,
    /// Whether the catalog has been up to date at some time since the start. Until then it may be
    /// older than what this server has done, so nothing is made or deleted by it.
    pub(super) is_caught_up: bool,

    pub(super) replicas: Replicas,
    pub(super) lobby: Lobby,
    /// Present while this server leads the metadata.
    pub(super) chair: Option<Chair>,
    pub(super) surveys: BTreeMap<u64, Survey>,
    pub(super) witness: Witness,
    pub(super) tally: Tally,

    shown: Beacon,
    complaint: Option<String>,
    next_tick: Time,
    deadline: Time,
    alarm: Alarm,
}

impl Council {
    pub(crate) fn new(
        broker: &Broker,
        site: Site,
        peers: Peers,
        scheduler: &Scheduler,
        post: &Arc<Post>,
        options: ClusterOptions,
    ) -> Result<Self, StartError> {
        let logs = site.folder().logs().map_err(StoreError::from);
        let found =
            logs.map_err(StartError::from).and_then(|logs| Ok((logs, site.folder().in_memory()?)));
        let (logs, memory) = match found {
            Ok(found) => found,
            Err(error) => {
                peers.close();
                site.stop();
                return Err(error);
            }
        };
        let (metadata, streams): (Vec<_>, Vec<_>) =
            logs.into_iter().filter(|id| id.0 != 0).partition(|&id| is_metadata_log(id));
        let now = scheduler.now();
        let mine = Beacon {
            run: (scheduler.random() ^ now.0) | 1,
            cluster: options.name.clone(),
            tags: options.tags.iter().map(|tag| tag.trim().to_lowercase()).collect(),
            ..Beacon::default()
        };
        let me = peers.name().to_owned();
        let mut council = Self {
            broker: broker.clone(),
            site,
            peers,
            scheduler: scheduler.clone(),
            post: Arc::clone(post),
            options,
            started: now,
            roll: Roll { me, mine, others: BTreeMap::new(), last_arrival: now },
            seat: None,
            leader: None,
            catalog: Catalog::default(),
            is_caught_up: false,
            replicas: Replicas::new(streams, memory),
            lobby: Lobby::default(),
            chair: None,
            surveys: BTreeMap::new(),
            witness: Witness::default(),
            tally: Tally::default(),
            shown: Beacon::default(),
            complaint: None,
            next_tick: now,
            deadline: now,
            alarm: scheduler.alarm(post.waker()),
        };
        if let Some(id) = metadata.first() {
            council.sit(id.0 as u64, Vec::new(), now);
        }
        Ok(council)
    }

    /// Does what there is to do, and says whether it goes on.
    pub(super) fn step(&mut self, mut mail: Mail, is_closing: bool) -> bool {
        let now = self.scheduler.now();
        std::mem::take(&mut mail.finished).into_iter().for_each(|it| self.replica_finished(it));
        if is_closing {
            return !self.wind_down(now);
        }
        if catch_unwind(AssertUnwindSafe(|| self.work(mail, now))).is_err() {
            self.seat.iter_mut().for_each(|seat| seat.ledger.fail("an internal error", now));
            (self.chair, self.deadline) = (None, now + TICK);
        }
        match self.deadline {
            deadline if deadline <= now => self.post.send(|_| {}),
            deadline => self.alarm.ring_by(deadline, now),
        }
        true
    }

    fn work(&mut self, mail: Mail, now: Time) {
        let is_tick = self.next_tick <= now;
        if is_tick {
            self.next_tick = now + TICK;
        }
        self.deadline = self.next_tick;
        if mail.retire {
            self.retire();
        }
        if mail.accounts_changed {
            self.review_all();
        }
        self.catalog.changed.extend(mail.stirred);
        let messages = self.read_news(now);
        self.form(now);
        self.follow(now);
        self.convene(now);
        self.reconcile(is_tick, now);
        if is_tick || mail.accounts_changed {
            self.count_usage(now);
        }
        if is_tick {
            self.spread_leaders(now);
            self.complain(now);
        }
        self.dispatch(mail.calls, now);
        for (from, bytes) in messages {
            if let Some((message, tail)) = Message::decode(&bytes) {
                self.hear(from, message, tail, now);
            }
        }
        self.testify(now);
        self.conduct_surveys(now);
        self.preside(now);
        if let Some(deadline) = self.seat.as_mut().and_then(|seat| seat.ledger.finish(now)) {
            self.wake_by(deadline);
        }
        if self.shown != self.roll.mine {
            self.shown = self.roll.mine.clone();
            self.peers.set_status(serde_json::to_vec(&self.shown).unwrap_or_default().into());
        }
    }

    /// Brings the roll up to date, and returns the messages of those that have no other group.
    fn read_news(&mut self, now: Time) -> Vec<(String, bytes::Bytes)> {
        let mut messages = Vec::new();
        while let Some(news) = self.peers.next_news() {
            let name = match news {
                News::Message { from, bytes } => {
                    messages.push((from, bytes));
                    continue;
                }
                News::Down(name) => {
                    self.roll.others.remove(&name);
                    continue;
                }
                News::Up(name) | News::Status(name) => name,
            };
            let server = self.peers.server(&name).filter(|server| server.is_alive);
            if let Some(beacon) = server.and_then(|it| serde_json::from_slice(&it.status).ok())
                && self.roll.others.insert(name, beacon).is_none()
            {
                self.roll.last_arrival = now;
            }
        }
        let (mine, others) = (self.roll.mine.group_number(), &self.roll.others);
        let group_of = |name: &String| others.get(name).and_then(Beacon::group_number);
        messages.retain(|(from, _)| group_of(from).is_none_or(|theirs| Some(theirs) == mine));
        messages
    }

    fn hear(&mut self, from: String, message: Message, tail: &[u8], now: Time) {
        match message {
            Message::Report(report) => self.take_report(from, report),
            Message::Refused { id, why } => self.give_up_lone(id, &why),
            Message::Forward { account, claim } => {
                self.take_forward(&from, &account, tail, claim, now);
            }
            Message::Origin(digest) => self.note_origin(&from, digest, now),
            Message::Holdings(streams) => self.take_holdings(streams),
            Message::Ask { ticket, question } => self.witness.summon(from, ticket, question, now),
            Message::Answer { ticket, answer } => self.take_answer(from, ticket, answer, now),
        }
    }

    pub(super) fn tell(&self, to: &str, message: &Message) {
        self.peers.send(to, message.encode(&[]));
    }

    pub(super) fn wake_by(&mut self, deadline: Time) {
        self.deadline = self.deadline.min(deadline);
    }

    /// Gives up every leadership, now and later.
    pub(super) fn retire(&mut self) {
        self.roll.mine.is_retiring = true;
        self.seat.iter().for_each(|seat| seat.ledger.handle.retire());
        self.replicas.running.values().for_each(|running| running.handle.retire());
    }

    /// Logs what keeps this server from its group for long, once.
    fn complain(&mut self, now: Time) {
        let is_late = now.since(self.started) >= Duration::from_secs(5);
        let complaint = self.estrangement().filter(|_| is_late || self.roll.rival().is_some());
        if let Some(why) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            tracing::error!("JetStream is not clustered: {why}");
        }
        self.complaint = complaint;
    }

    /// Closes everything, and says whether that is done.
    fn wind_down(&mut self, now: Time) -> bool {
        self.alarm.set(None);
        self.dismiss_calls(now);
        let ledger_has_closed = self.seat.as_mut().is_none_or(|seat| seat.ledger.close(now));
        self.close_replicas() && ledger_has_closed
    }

    /// Lets go of the folder, and has JetStream stop.
    pub(super) fn stop(self) {
        self.peers.close();
        let site = {
            // Whatever else holds the folder goes at the end of this block.
            let whole = self;
            whole.site
        };
        site.stop();
    }
}
