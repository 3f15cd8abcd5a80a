//! Asking other servers for what an answer needs.
//!
//! A change of a stream is answered in two rounds. Its servers say that they have made it, and set a
//! mark behind their changed subscriptions; then all servers say that they see the marks. So the
//! next publish finds the stream, or does not, whichever server it is sent to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gnatwire_jetstream::seam::Entry;
use gnatwire_jetstream_api::{
    ErrorCode, StreamConfig, StreamCreated, StreamInfo, StreamList, StreamNames, Success,
};
use gnatwire_store::{LogId, Time};

use super::chair::Reply;
use super::council::Council;
use super::dispatch::Job;
use super::message::{Answer, Message, Question};
use super::record::Siting;

const REPEAT: Duration = Duration::from_millis(400);
const UNCONFIRMED: &str =
    "the stream is deleted, but most of its servers are out of reach and have yet to hear of it";

pub(super) struct Survey {
    pub job: Job,
    goal: Goal,
    question: Question,
    awaited: BTreeSet<String>,
    /// Those that have answered.
    heard: Vec<String>,
    ask_at: Time,
    until: Time,
}

pub(super) enum Goal {
    /// The counts of requests and of errors so far.
    AccountInfo(u64, u64),
    List(StreamNames, BTreeMap<String, StreamInfo>),
    /// Have the stream's leader approve an update, which is then decided again.
    Check(LogId, Box<StreamConfig>),
    Running {
        id: LogId,
        account: String,
        shape: Shape,
        awaits_replicas: bool,
    },
    Cleared {
        id: LogId,
        account: String,
        holders: Vec<String>,
        /// So many of them could go on serving the stream.
        quorum: usize,
    },
    /// Give this answer once the marks of `servers` are seen.
    Seen {
        account: String,
        servers: Vec<String>,
        reply: Reply,
    },
}

/// The form in which an answer has a stream's info.
#[derive(Debug, Clone, Copy)]
pub(super) enum Shape {
    Created,
    Info,
}

impl Goal {
    pub(super) fn account_info() -> Self {
        Self::AccountInfo(0, 0)
    }

    pub(super) fn list(names: StreamNames) -> Self {
        Self::List(names, BTreeMap::new())
    }

    pub(super) fn running(entry: &Entry, shape: Shape, awaits_replicas: bool) -> Self {
        Self::Running { id: entry.id, account: entry.account.clone(), shape, awaits_replicas }
    }

    pub(super) fn cleared(entry: &Entry, siting: &Siting) -> Self {
        let (id, account, holders) = (entry.id, entry.account.clone(), siting.holders.clone());
        let quorum = siting.members.len().min(siting.wanted.len()) / 2 + 1;
        Self::Cleared { id, account, holders, quorum }
    }

    /// Whether only a stream's leader answers, which may be a server that is down now.
    fn is_for_leader(&self) -> bool {
        matches!(self, Self::Check(..) | Self::Running { .. })
    }
}

impl Council {
    pub(super) fn begin_survey(&mut self, job: Job, goal: Goal, now: Time) {
        self.put_survey(self.scheduler.random(), job, goal, now);
    }

    fn put_survey(&mut self, ticket: u64, job: Job, goal: Goal, now: Time) {
        let (catalog, account, index) = (&self.catalog, job.call.account(), self.catalog.applied);
        let holders = |id| catalog.sitings.get(id).into_iter().flat_map(|it| it.holders.clone());
        let everybody = || self.roll.fellows().map(|(name, _)| name.clone()).collect();
        let (question, awaited, milliseconds): (_, BTreeSet<_>, _) = match &goal {
            Goal::AccountInfo(..) => (Question::Holdings(account.to_owned()), everybody(), 1000),
            Goal::List(names, _) => {
                let entries =
                    names.streams.iter().filter_map(|it| catalog.entries.get(account, it));
                let ids = entries.clone().map(|entry| entry.id.0).collect();
                (Question::Infos(ids), entries.flat_map(|it| holders(&it.id)).collect(), 3000)
            }
            Goal::Check(id, config) => {
                (Question::Check { id: id.0, config: config.clone() }, holders(id).collect(), 3000)
            }
            Goal::Running { id, awaits_replicas, .. } => {
                let question =
                    Question::Running { id: id.0, index, awaits_replicas: *awaits_replicas };
                (question, holders(id).collect(), 4000)
            }
            Goal::Cleared { id, account, holders, .. } => {
                let question = Question::Cleared { id: id.0, index, account: account.clone() };
                (question, holders.iter().cloned().collect(), 2000)
            }
            Goal::Seen { account, servers, .. } => {
                let question =
                    Question::Sees { account: account.clone(), servers: servers.clone() };
                (question, everybody(), 500)
            }
        };
        let until = now + Duration::from_millis(milliseconds);
        let survey = Survey { job, goal, question, awaited, heard: Vec::new(), ask_at: now, until };
        self.surveys.insert(ticket, survey);
        self.wake_by(now);
    }

    pub(super) fn conduct_surveys(&mut self, now: Time) {
        let mut ended = Vec::new();
        for (&ticket, survey) in &mut self.surveys {
            if !survey.goal.is_for_leader() {
                survey.awaited.retain(|name| self.roll.is_alive(name));
            }
            let is_deleted = matches!(&survey.goal, Goal::Running { id, .. } | Goal::Check(id, _)
                if self.catalog.entries.with_id(*id).is_none());
            if survey.awaited.is_empty() || survey.until <= now || is_deleted {
                ended.push((ticket, is_deleted));
            } else if survey.ask_at <= now {
                survey.ask_at = now + REPEAT;
                let bytes = Message::Ask { ticket, question: survey.question.clone() }.encode(&[]);
                survey.awaited.iter().for_each(|name| self.peers.send(name, bytes.clone()));
            }
        }
        ended.into_iter().for_each(|(ticket, is_deleted)| self.end_survey(ticket, is_deleted, now));
        let next = self.surveys.values().map(|survey| survey.ask_at.min(survey.until)).min();
        next.into_iter().for_each(|next| self.wake_by(next));
    }

    /// Answers with what has been gathered.
    fn end_survey(&mut self, ticket: u64, is_deleted: bool, now: Time) {
        let Some(Survey { job, goal, heard, .. }) = self.surveys.remove(&ticket) else { return };
        match goal {
            Goal::AccountInfo(requests, errors) => {
                let account = job.call.account();
                match self.site.account_info(account, &self.figures(account)) {
                    Some(mut info) => {
                        (info.api.total, info.api.errors) = (requests, errors);
                        job.call.succeed(&info);
                    }
                    None => job.call.fail(ErrorCode::NotEnabledForAccount),
                }
            }
            Goal::List(names, mut infos) => {
                let mut list = StreamList::default();
                list.page = names.page;
                for name in names.streams {
                    match infos.remove(&name) {
                        Some(info) => list.streams.push(info),
                        None => list.missing.push(name),
                    }
                }
                job.call.succeed(&list);
            }
            Goal::Cleared { account, holders, quorum, .. } => {
                // Those that are silent may only be cut off from here, and not from each other.
                let may_go_on = holders.len().saturating_sub(heard.len()) >= quorum;
                let reply: Reply = Box::new(move |call| match may_go_on {
                    true => call.fail(ErrorCode::ClusterNoPeers.with(UNCONFIRMED)),
                    false => call.succeed(&Success::DONE),
                });
                self.put_survey(ticket, job, Goal::Seen { account, servers: heard, reply }, now);
            }
            Goal::Seen { reply, .. } => reply(job.call),
            _ if is_deleted => job.call.fail(ErrorCode::StreamNotFound),
            Goal::Check(..) | Goal::Running { .. } => job.call.fail(ErrorCode::ClusterNotAvail),
        }
    }

    pub(super) fn take_answer(&mut self, from: String, ticket: u64, answer: Answer, now: Time) {
        let Some(mut survey) = self.surveys.remove(&ticket) else { return };
        let is_awaited = survey.awaited.contains(&from);
        match (&mut survey.goal, answer) {
            (Goal::AccountInfo(total, failed), Answer::Holdings { streams, requests, errors })
                if is_awaited =>
            {
                (*total, *failed) = (total.saturating_add(requests), failed.saturating_add(errors));
                self.take_holdings(streams);
            }
            (Goal::List(_, gathered), Answer::Infos(infos)) => {
                gathered.extend(infos.into_iter().map(|info| (info.config.name.clone(), info)));
            }
            (Goal::Check(..), Answer::Checked(Err(error))) => return survey.job.call.fail(error),
            (Goal::Check(..), Answer::Checked(Ok(()))) => {
                survey.job.approved_by = Some(from);
                return match self.chair {
                    Some(_) => self.enqueue(survey.job),
                    None => self.hand_back(survey.job, now),
                };
            }
            (Goal::Running { account, shape, .. }, Answer::Running(info)) => {
                let (account, shape) = (account.clone(), *shape);
                let reply: Reply = Box::new(move |call| match (*info, shape) {
                    (Err(error), _) => call.fail(error),
                    (Ok(info), Shape::Info) => call.succeed(&info),
                    (Ok(info), Shape::Created) => {
                        let mut created = StreamCreated::default();
                        (created.info, created.did_create) = (info, true);
                        call.succeed(&created);
                    }
                });
                let goal = Goal::Seen { account, servers: vec![from], reply };
                return self.put_survey(ticket, survey.job, goal, now);
            }
            (Goal::Cleared { .. }, Answer::Cleared) | (Goal::Seen { .. }, Answer::Seen) => {}
            // It is to an earlier round, or has come twice.
            _ => return drop(self.surveys.insert(ticket, survey)),
        }
        if survey.awaited.remove(&from) {
            survey.heard.push(from);
        }
        self.surveys.insert(ticket, survey);
    }
}
