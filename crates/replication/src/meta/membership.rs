//! This server's place in the metadata group: finding it, and keeping its voters as the catalog says.

use gnatwire_jetstream::seam::metadata_log;
use gnatwire_store::Time;

use super::beacon::{Mark, Stage};
use super::catalog::Catalog;
use super::council::Council;
use super::formation::{self, Move};
use super::ledger::{Ledger, Role};
use super::record::{Standing, lists};
use crate::{GroupOptions, Placement};

/// The group that this server is in.
pub(super) struct Seat {
    pub number: u64,
    pub ledger: Ledger,
    placement: Placement,
    since: Time,
    is_leaving: bool,
}

impl Council {
    /// Opens or makes the log of a group. `voters` count only while that is empty.
    pub(super) fn sit(&mut self, number: u64, voters: Vec<String>, now: Time) {
        let preferred = voters.first().cloned();
        let placement = Placement { members: voters, preferred, ..Placement::default() };
        let folder = self.site.folder().clone();
        let mut options = GroupOptions::new(metadata_log(number), folder, placement.clone());
        (options.name, options.cluster) = ("_meta_".to_owned(), self.options.name.clone());
        options.announces_commits = true;
        let ledger = Ledger::new(&self.peers, options, &self.scheduler, &self.post.waker());
        self.seat = Some(Seat { number, ledger, placement, since: now, is_leaving: false });
        if self.roll.mine.is_retiring {
            self.retire();
        }
    }

    /// Founds, joins or leaves a group, if it is time to.
    pub(super) fn form(&mut self, now: Time) {
        let next = match (&self.seat, &self.roll.mine.group) {
            (None, _) => {
                let quiet = now.since(self.roll.last_arrival);
                if quiet < formation::QUIET {
                    self.wake_by(self.roll.last_arrival + formation::QUIET);
                }
                let has_replicas = self.has_replicas_on_disk();
                formation::without_group(&self.roll, self.options.expected, quiet, has_replicas)
            }
            (Some(seat), _) if seat.is_leaving => Move::Leave,
            // A log that has not been opened may hold anything.
            (Some(seat), Some(mine)) if seat.ledger.stage == Some(mine.stage) => {
                formation::within_group(&self.roll, mine, now.since(seat.since))
            }
            (Some(_), _) => Move::Stay,
        };
        self.roll.mine.backs = None;
        match next {
            Move::Stay => {}
            Move::Back(name) => self.roll.mine.backs = name,
            Move::Found(founders) => {
                tracing::info!("Founding JetStream's metadata group with {founders:?}");
                self.sit(self.scheduler.random(), founders, now);
            }
            Move::Join(number, voters) => self.sit(number, voters, now),
            Move::Leave => self.leave(now),
        }
    }

    fn leave(&mut self, now: Time) {
        let Some(seat) = &mut self.seat else { return };
        seat.is_leaving = true;
        if !seat.ledger.close(now) {
            return;
        }
        let (folder, id) = (self.site.folder(), metadata_log(seat.number));
        let removed = match seat.ledger.stage {
            Some(Stage::Founding) => folder.delete(id),
            _ => folder.set_aside(id).map(drop),
        };
        // It is tried again at every tick: a restart must not find two logs.
        if removed.is_ok() {
            tracing::info!("Left a JetStream metadata group that had no streams");
            (self.seat, self.catalog, self.is_caught_up) = (None, Catalog::default(), false);
            self.roll.last_arrival = now;
            self.wake_by(now);
        }
    }

    /// Follows the metadata log, and shows in the beacon where that stands.
    pub(super) fn follow(&mut self, now: Time) {
        let Some(seat) = self.seat.as_mut().filter(|seat| !seat.is_leaving) else {
            (self.roll.mine.group, self.roll.mine.leads_metadata) = (None, false);
            return self.adjourn(now);
        };
        let was_deposed = seat.ledger.follow(&mut self.catalog, now);
        let (view, role) = (seat.ledger.handle.view(), seat.ledger.role);
        let members = &self.catalog.members;
        let wanted = members.iter().filter(|(_, member)| member.standing != Standing::Removed);
        let known = Some(&view.voters[..]).filter(|_| seat.ledger.stage >= Some(Stage::Begun));
        let voters = formation::voters(&self.roll, seat.number).or(known);
        let placement = Placement {
            version: members.values().map(|member| member.revision).max().unwrap_or(0),
            members: voters.unwrap_or(&seat.placement.members).to_vec(),
            wanted: wanted.map(|(name, _)| name.clone()).collect(),
            preferred: seat.placement.preferred.clone(),
            has_begun: false,
        };
        if placement != seat.placement {
            seat.ledger.handle.place(placement.clone());
            seat.placement = placement;
        }
        let stage = seat.ledger.stage.unwrap_or(Stage::Founding);
        let voters = match stage {
            Stage::Founding => seat.placement.members.clone(),
            _ if lists(&view.voters, &self.roll.me) => view.voters,
            _ => Vec::new(),
        };
        self.roll.mine.group = Some(Mark { number: seat.number, stage, voters });
        self.roll.mine.leads_metadata = role != Role::Follows;
        self.leader = view.leader;
        if !self.is_caught_up && (view.is_current || role == Role::Leads) {
            (self.is_caught_up, self.catalog.horizon) = (true, seat.ledger.last_index());
            self.review_all();
        }
        if was_deposed || role == Role::Follows {
            self.adjourn(now);
        }
    }

    /// The server that leads the metadata, if one is known and alive.
    pub(super) fn metadata_leader(&self) -> Option<&str> {
        let mut claims = self.roll.fellows().filter(|(_, beacon)| beacon.leads_metadata);
        // The word of an earlier leader may outlast its office.
        let known = self.leader.as_ref().filter(|name| self.roll.is_alive(name));
        let leader = claims.find(|(name, _)| known.is_none_or(|known| known == *name));
        leader.map(|(name, _)| name.as_str())
    }
}
