//! What clients, monitoring and the catalog are shown of a group.

use gnatwire_jetstream::seam::{PeerStatus, Status};
use gnatwire_store::Time;

use super::GroupView;
use super::replica::Replica;
use super::seat::Seat;
use crate::wire::members::Servers;

#[derive(Default)]
pub(super) struct Shown {
    /// The commit index that the leader has last told of.
    pub leader_commit: u64,
    has_caught_up: bool,
    /// What the handle's view was made from, but for the members.
    summary: Option<(u64, u64, Option<u64>, [bool; 3])>,
}

impl Shown {
    pub(super) fn invalidate(&mut self) {
        self.summary = None;
    }
}

impl Seat {
    pub(super) fn status(&self) -> Status {
        let (cluster, group) = (self.options.cluster.clone(), self.options.name.clone());
        let account = self.port.system_account().to_owned();
        Status { cluster, group, account, term: self.leader.1, ..Status::default() }
    }
}

impl Replica {
    /// Brings the handle's view up to date.
    pub(super) fn show(&mut self) {
        let is_leading = self.leads() && self.leadership.as_ref().is_some_and(|it| it.is_elected);
        let (leader, term) = (self.raft.leader_id, self.raft.term);
        let is_level = (1..=self.reported).contains(&self.shown.leader_commit);
        self.shown.has_caught_up |= is_leading || (is_level && self.raft.commit_to_current_term());
        let is_current = self.shown.has_caught_up && leader != 0 && self.abstention.is_none();
        let (arrived, is_removed) = (self.members.arrived(self.reported), self.members.is_removed);
        let summary = (leader, term, arrived, [is_leading, is_current, is_removed]);
        if self.shown.summary.replace(summary) != Some(summary) {
            let names = |servers: &Servers| {
                let mut names: Vec<_> = servers.values().cloned().collect();
                names.sort_unstable();
                names
            };
            self.seat.handle.show(GroupView {
                leader: self.leader_name(),
                is_leading,
                term,
                voters: names(&self.members.voters),
                learners: names(&self.members.learners),
                arrived,
                is_current,
                is_removed,
            });
        }
    }

    fn leader_name(&self) -> Option<String> {
        let port = &self.seat.port;
        if self.leads() {
            Some(port.my_name().to_owned())
        } else {
            port.name_of(self.raft.leader_id)
        }
    }

    pub(super) fn status(&self, now: Time) -> Status {
        let leadership = self.leadership.as_ref().filter(|_| self.leads());
        let committed = self.raft.raft_log.committed;
        let describe = |(id, name): (u64, &str)| {
            let heard = self.seat.port.last_heard(id);
            let (offline, active) = (!self.is_alive(id), now.since(heard.unwrap_or(now)));
            // A follower knows only that its leader is current.
            let (current, lag) = match leadership {
                Some(_) => (self.keeps_up(id), committed.saturating_sub(self.matched(id))),
                None => (id == self.raft.leader_id, 0),
            };
            PeerStatus {
                name: name.to_owned(),
                id,
                current: current && !offline,
                offline,
                lag,
                active,
            }
        };
        let others = self.members.all().filter(|&(id, _)| id != self.me());
        let mut replicas: Vec<_> = others.map(describe).collect();
        replicas.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Status {
            leader: self.leader_name(),
            leader_since: leadership.map(|leadership| leadership.since),
            term: self.raft.term,
            replicas,
            ..self.seat.status()
        }
    }
}
