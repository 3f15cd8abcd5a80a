//! Answering other servers' [surveys](super::survey), each as soon as its answer is true.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::routing::{Attachment, Delivery, Handover, Kind, Receiver, Stage, Token};
use gnatwire_jetstream::seam::Figures;
use gnatwire_jetstream_api::{ApiError, ErrorCode, StreamInfo};
use gnatwire_store::{LogId, Time};
use gnatwire_subject::Filter;
use parking_lot::Mutex;

use super::council::{Council, GLANCE};
use super::message::{Answer, Message, Question};
use super::replicas::Running;
use crate::{Peers, server_id};

/// A question is dropped when it has not been repeated for this long, and a mark when it is this old.
const LIFETIME: Duration = Duration::from_secs(1);
/// How long an answer waits for an election or for new replicas, when it can do without.
const GRACE: Duration = Duration::from_secs(1);
/// Further questions are dropped, and come again.
const MAX_QUESTIONS: usize = 8192;

#[derive(Default)]
pub(super) struct Witness {
    questions: BTreeMap<(String, u64), Summons>,
    marks: Marks,
}

struct Summons {
    question: Question,
    first: Time,
    last: Time,
}

/// Subscriptions that only show how far this server's interest has travelled, with their ends.
type Marks = Arc<Mutex<VecDeque<(Time, Attachment)>>>;

impl Witness {
    pub(super) fn summon(&mut self, from: String, ticket: u64, question: Question, now: Time) {
        if self.questions.len() < MAX_QUESTIONS {
            let key = (from, ticket);
            let is_same = |it: &&Summons| {
                std::mem::discriminant(&it.question) == std::mem::discriminant(&question)
            };
            let first = self.questions.get(&key).filter(is_same).map_or(now, |it| it.first);
            self.questions.insert(key, Summons { question, first, last: now });
        }
    }
}

/// The way back to whoever asked.
#[derive(Clone)]
struct Asker {
    peers: Peers,
    name: String,
    ticket: u64,
}

impl Asker {
    fn tell(&self, answer: Answer) {
        self.peers.send(&self.name, Message::Answer { ticket: self.ticket, answer }.encode(&[]));
    }
}

/// Infos that are sent when the last stream has given its own.
struct Gathering(Asker, Mutex<Vec<StreamInfo>>);

impl Drop for Gathering {
    fn drop(&mut self) {
        self.0.tell(Answer::Infos(std::mem::take(self.1.get_mut())));
    }
}

impl Council {
    pub(super) fn testify(&mut self, now: Time) {
        while let Some(mark) = { self.witness.marks.lock().pop_front_if(|(end, _)| *end <= now) } {
            drop(mark);
        }
        let mut questions = std::mem::take(&mut self.witness.questions);
        questions.retain(|(name, ticket), summons| {
            let asker = Asker { peers: self.peers.clone(), name: name.clone(), ticket: *ticket };
            let is_patient = now < summons.first + GRACE;
            now < summons.last + LIFETIME && !self.answer(asker, &summons.question, is_patient, now)
        });
        if let Some(newest) = questions.values().map(|summons| summons.first).max() {
            self.wake_by(now + (GLANCE / 4).max(now.since(newest) / 8).min(8 * GLANCE));
        }
        self.witness.questions = questions;
    }

    /// Says whether the question is done with.
    fn answer(&self, asker: Asker, question: &Question, is_patient: bool, now: Time) -> bool {
        let running = |id: &u128| self.replicas.running.get(&LogId(*id));
        let leading = |id| running(id).filter(|running| running.replica.is_leading());
        let has_reached = |index: &u64| self.is_caught_up && self.catalog.applied >= *index;
        match question {
            Question::Infos(ids) => {
                if is_patient && ids.iter().filter_map(running).any(|it| self.is_electing(it)) {
                    return false;
                }
                let gathering = Arc::new(Gathering(asker, Mutex::default()));
                for running in ids.iter().filter_map(leading) {
                    let gathering = Arc::clone(&gathering);
                    running.replica.info(move |info| gathering.1.lock().extend(info.ok()));
                }
            }
            Question::Holdings(account) => {
                let api =
                    self.site.account_info(account, &Figures::default()).unwrap_or_default().api;
                let streams = self.led_holdings(account).collect();
                asker.tell(Answer::Holdings { streams, requests: api.total, errors: api.errors });
            }
            Question::Check { id, config } => {
                let Some(running) = leading(id) else { return false };
                running.replica.check_update((**config).clone(), move |result| {
                    if is_final(&result) {
                        asker.tell(Answer::Checked(result));
                    }
                });
            }
            Question::Running { id, index, awaits_replicas } => {
                let Some(running) = leading(id).filter(|_| has_reached(index)) else {
                    return false;
                };
                let version = self.catalog.sitings.get(&LogId(*id)).map(|siting| siting.version);
                if *awaits_replicas && is_patient && running.handle.view().arrived != version {
                    return false;
                }
                let mark = self.marker(&running.replica.entry().account, asker.ticket, now);
                running.replica.info(move |info| {
                    if is_final(&info) {
                        mark();
                        asker.tell(Answer::Running(Box::new(info)));
                    }
                });
            }
            Question::Cleared { id, index, account } => {
                if !has_reached(index) || self.replicas.has(LogId(*id)) {
                    return false;
                }
                self.marker(account, asker.ticket, now)();
                asker.tell(Answer::Cleared);
            }
            Question::Sees { account, servers } => {
                let mut marks = servers.iter().map(|name| mark_subject(asker.ticket, name));
                let account = self.broker.account(account);
                if account.is_some_and(|it| !marks.all(|mark| it.has_exact_interest(mark, None))) {
                    return false;
                }
                asker.tell(Answer::Seen);
            }
        }
        true
    }

    fn is_electing(&self, running: &Running) -> bool {
        !running.replica.is_leading()
            && running.handle.view().leader.is_none_or(|leader| leader == self.roll.me)
    }

    /// What sets this server's mark for a ticket.
    fn marker(&self, account: &str, ticket: u64, now: Time) -> impl FnOnce() + Send + use<> {
        let (account, marks) = (self.broker.account(account), Arc::clone(&self.witness.marks));
        let subject = mark_subject(ticket, &self.roll.me);
        move || {
            if let (Some(account), Some(sid), Ok(filter)) =
                (account, Token::new(b"m"), Filter::new(&subject))
            {
                let attachment = account.attach(Arc::new(Deaf), Kind::Internal);
                attachment.edit().subscribe(sid, filter, None);
                marks.lock().push_back((now + LIFETIME, attachment));
            }
        }
    }
}

/// Whether it is worth telling. After a change of leader, the next one answers.
fn is_final<T>(result: &Result<T, ApiError>) -> bool {
    !result.as_ref().is_err_and(|error| error.is(ErrorCode::ClusterNotAvail))
}

fn mark_subject(ticket: u64, server: &str) -> String {
    format!("$JSC.gnatwire.{ticket:x}.{:x}", server_id(server))
}

struct Deaf;

impl Receiver for Deaf {
    fn stage(&self, _: &Delivery<'_>, _: &mut Stage) {}

    fn accept(&self, _: &mut Stage, _: bool) -> Handover {
        Handover::Done
    }

    fn close(&self) {}
}
