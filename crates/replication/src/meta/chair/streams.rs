//! Deciding what an account asks for its streams.

use std::time::Duration;

use gnatwire_jetstream::seam::{Entry, Wanted, stream_log};
use gnatwire_jetstream_api::advisory::Action;
use gnatwire_jetstream_api::{ApiError, ErrorCode, StorageKind, StreamConfig, Success};
use gnatwire_store::Time;

use super::{Decision, Sequel, refusal, reply};
use crate::meta::council::Council;
use crate::meta::dispatch::Job;
use crate::meta::placement::{Candidate, Needs, choose, leader_among};
use crate::meta::record::{BeforeMove, Change, Siting, lists};
use crate::meta::survey::{Goal, Shape};

/// For this long after the start, a stream that finds too few servers waits for those to come.
const GATHERING: Duration = Duration::from_secs(3);
/// How long a creation waits to hear which cluster it was asked for in.
const WAIT_FOR_ORIGIN: Duration = Duration::from_millis(400);

impl Council {
    /// The admitted servers, with what they have left of `storage`.
    pub(super) fn candidates(&self, storage: StorageKind) -> Vec<Candidate> {
        let candidate = |(name, member): (&String, &crate::meta::record::Member)| Candidate {
            name: name.clone(),
            cluster: member.cluster.clone(),
            tags: member.tags.clone(),
            is_alive: self.roll.fellow(name).is_some_and(|beacon| !beacon.is_retiring),
            ..Candidate::default()
        };
        let mut all: Vec<_> = self.catalog.admitted().map(|it| (candidate(it), 0u64)).collect();
        for (entry, siting) in self.catalog.streams() {
            let reserves = entry.config.max_bytes.filter(|_| entry.config.storage == storage);
            for name in &siting.wanted {
                let place = all.binary_search_by(|(it, _)| it.name.cmp(name));
                if let Some((it, reserved)) = place.ok().and_then(|place| all.get_mut(place)) {
                    it.replicas += 1;
                    it.leads += usize::from(siting.preferred.as_ref() == Some(name));
                    *reserved = reserved.saturating_add(reserves.unwrap_or(0));
                }
            }
        }
        let with_room = |(candidate, reserved): (Candidate, u64)| {
            let space = self.roll.fellow(&candidate.name).map(|beacon| beacon.space(storage));
            let free = space.map(|space| space.limit.saturating_sub(space.used.max(reserved)));
            Candidate { free, ..candidate }
        };
        all.into_iter().map(with_room).collect()
    }

    /// What `config` asks of its servers, of which it is to `keep` some.
    pub(super) fn needs<'a>(&'a self, config: &'a StreamConfig, keep: Vec<String>) -> Needs<'a> {
        let placement = config.placement.as_ref();
        Needs {
            count: config.num_replicas,
            keep,
            cluster: placement.and_then(|it| it.cluster.as_deref()),
            home: &self.options.name,
            tags: placement.map(|it| it.tags.clone()).unwrap_or_default(),
            unique_tag: self.options.unique_tag.as_deref(),
            bytes: config.max_bytes.unwrap_or(0),
            ..Needs::default()
        }
    }

    /// The cluster that a stream is in.
    pub(super) fn cluster_of(&self, siting: &Siting) -> &str {
        let member = siting.wanted.iter().find_map(|name| self.catalog.members.get(name));
        member.map_or(&self.options.name, |member| &member.cluster)
    }

    pub(super) fn create(
        &self,
        job: &Job,
        wanted: &Wanted,
        index: u64,
        now: Time,
    ) -> Result<Decision, ApiError> {
        let (account, config) = (job.call.account(), &wanted.config);
        if let Some(entry) = self.catalog.entries.get(account, &config.name) {
            wanted.check_same(&entry.config)?;
            return Ok(Sequel::Survey(Goal::running(entry, Shape::Created, false)).into());
        }
        if let Some(name) = self.roll.rival() {
            let why =
                format!("server {name:?} is of another metadata group, which may have this stream");
            return Err(ErrorCode::ClusterNoPeers.with(why));
        }
        self.catalog.entries.admit(account, wanted)?;
        let mut needs = Needs { takes_offline: true, ..self.needs(config, Vec::new()) };
        if job.call.is_from_peer() && needs.cluster.is_none() && self.catalog.has_several_clusters()
        {
            match self.lobby.origins.get(job.digest) {
                Some(cluster) => needs.home = cluster,
                None if now < job.arrived + WAIT_FOR_ORIGIN => return Ok(Sequel::Later.into()),
                None => {}
            }
        }
        let all = self.candidates(config.storage);
        let servers = match choose(&all, &needs) {
            Err(_) if self.is_gathering(now) && now < job.arrived + GATHERING => {
                return Ok(Sequel::Later.into());
            }
            chosen => chosen?,
        };
        // All founders have to answer, so one that is down joins when it is back.
        let founders = all.iter().filter(|it| it.is_alive && servers.contains(&it.name));
        let founders = founders.map(|it| it.name.clone()).collect();
        let preferred = leader_among(&all, &servers);
        let siting = Siting { preferred, ..Siting::new(index, founders, servers) };
        let id = stream_log([self.scheduler.random(), self.scheduler.random() ^ now.0]);
        let (account, config) = (account.to_owned(), config.clone());
        let entry = Entry { id, account, created: now, revision: index, config };
        Ok(put(&entry, siting, Some(Action::Create), Goal::running(&entry, Shape::Created, false)))
    }

    /// Whether servers are about to be admitted, or likely to be starting.
    fn is_gathering(&self, now: Time) -> bool {
        let present = self.catalog.admitted().filter(|(name, _)| self.roll.is_alive(name)).count();
        let is_young = now < self.started + GATHERING;
        let is_new = |name: &String| self.catalog.standing(name).is_none();
        (is_young && present < self.options.expected) || self.roll.others.keys().any(is_new)
    }

    pub(super) fn update(
        &self,
        job: &Job,
        wanted: &Wanted,
        index: u64,
    ) -> Result<Decision, ApiError> {
        let (account, config) = (job.call.account(), &wanted.config);
        let (old, siting) = self.find(account, &config.name)?;
        wanted.check_change(&old.config)?;
        self.catalog.entries.admit(account, wanted)?;
        let resited = self.resite(&old.config, config, siting, job.approved_by.as_ref(), index)?;
        if job.approved_by.is_none() {
            return Ok(Sequel::Survey(Goal::Check(old.id, Box::new(config.clone()))).into());
        }
        let entry = Entry { revision: index, config: config.clone(), ..old.clone() };
        let scales = config.num_replicas != old.config.num_replicas;
        Ok(put(&entry, resited, Some(Action::Modify), Goal::running(&entry, Shape::Info, scales)))
    }

    /// Where a stream goes that changes from `old` to `new`. If it shrinks, it keeps its `leader`.
    fn resite(
        &self,
        old: &StreamConfig,
        new: &StreamConfig,
        siting: &Siting,
        leader: Option<&String>,
        index: u64,
    ) -> Result<Siting, ApiError> {
        let scales = new.num_replicas != old.num_replicas;
        let moves = new.placement.is_some() && new.placement != old.placement;
        if scales && moves {
            return Err(ErrorCode::StreamMoveAndScale.into());
        } else if scales || moves {
            check_not_moving(siting)?;
        }
        let all = self.candidates(new.storage);
        let mut needs = self.needs(new, Vec::new());
        let mut keep = siting.wanted.clone();
        keep.sort_by_key(|it| {
            (Some(it) != leader, !self.roll.is_alive(it), !siting.members.contains(it))
        });
        keep.truncate(new.num_replicas);
        let suits = |it: &&Candidate| {
            needs.cluster.is_none_or(|cluster| cluster == it.cluster)
                && it.unmatched(&needs.tags).is_none()
        };
        keep.retain(|name| !moves || all.iter().filter(suits).any(|it| it.name == *name));
        let more = new.max_bytes.unwrap_or(0).saturating_sub(old.max_bytes.unwrap_or(0));
        if all.iter().any(|it| keep.contains(&it.name) && it.free.is_some_and(|free| free < more)) {
            return Err(match new.storage {
                StorageKind::Memory => ErrorCode::MemoryResourcesExceeded.into(),
                StorageKind::File => ErrorCode::StorageResourcesExceeded.into(),
            });
        } else if !scales && !moves {
            return Ok(siting.clone());
        }
        (needs.keep, needs.home, needs.takes_offline) = (keep, self.cluster_of(siting), scales);
        let servers = choose(&all, &needs)?;
        Ok(moved(siting, moves.then_some(old), servers, &all, index))
    }

    pub(super) fn delete(&self, job: &Job, name: &str, index: u64) -> Result<Decision, ApiError> {
        let (entry, siting) = self.find(job.call.account(), name)?;
        // An earlier leader may have done it, and the client made the stream anew.
        if job.has_waited && entry.created > job.arrived {
            return Err(ErrorCode::ClusterNotAvail.into());
        }
        let goal = Goal::cleared(entry, siting);
        Ok(self.ending([entry], index, Sequel::Survey(goal)))
    }

    /// The decision to delete `streams`.
    pub(super) fn ending<'a>(
        &self,
        streams: impl IntoIterator<Item = &'a Entry>,
        index: u64,
        sequel: Sequel,
    ) -> Decision {
        let mut decision = Decision { frees: true, ..sequel.into() };
        for Entry { id, account, config, .. } in streams {
            let siting = self.catalog.sitings.get(id).cloned().unwrap_or_default();
            decision.changes.push(self.catalog.resited(*id, siting.ended(index)));
            decision.actions.push((account.clone(), config.name.clone(), Action::Delete));
        }
        decision
    }

    /// As on nats-server, a replica that nothing can replace goes all the same, and the answer says
    /// so. The last one stays.
    pub(super) fn remove_peer(
        &self,
        account: &str,
        name: &str,
        server: &str,
        index: u64,
    ) -> Result<Decision, ApiError> {
        let (entry, siting) = self.find(account, name)?;
        let server = siting.wanted.iter().find(|name| super::servers::is_called(name, server));
        let server = server.ok_or(ErrorCode::ClusterPeerNotMember)?;
        if !self.can_change(siting) {
            let why =
                "most of the stream's servers are down: start them again, or delete the stream";
            return Err(ErrorCode::ClusterNoPeers.with(why));
        }
        let all = self.candidates(entry.config.storage);
        let next = self.without(entry, siting, server, &all, index).ok_or(ErrorCode::PeerRemap)?;
        let sequel = match next.wanted.len() < entry.config.num_replicas {
            true => refusal(ErrorCode::PeerRemap.into()),
            false => reply(Success::DONE),
        };
        Ok(Decision { changes: vec![Change::stream(entry, next)], ..sequel.into() })
    }

    /// Whether a stream can have a leader, without which its replicas stay where they are.
    pub(super) fn can_change(&self, siting: &Siting) -> bool {
        let has_quorum = |names: &[String]| self.roll.alive(names).count() > names.len() / 2;
        has_quorum(&siting.members) || (!siting.has_arrived() && has_quorum(&siting.wanted))
    }

    /// A stream's siting without `server`, and with another in its place if there is one.
    pub(super) fn without(
        &self,
        entry: &Entry,
        siting: &Siting,
        server: &str,
        all: &[Candidate],
        index: u64,
    ) -> Option<Siting> {
        let keep: Vec<_> = siting.wanted.iter().filter(|name| *name != server).cloned().collect();
        let mut needs = self.needs(&entry.config, keep);
        (needs.shun, needs.home) = (Some(server), self.cluster_of(siting));
        let servers = choose(all, &needs).unwrap_or(needs.keep);
        let mut next = (!servers.is_empty()).then(|| moved(siting, None, servers, all, index))?;
        next.before_move.take_if(|before| lists(&before.wanted, server));
        Some(next)
    }

    pub(super) fn find(&self, account: &str, name: &str) -> Result<(&Entry, &Siting), ErrorCode> {
        self.catalog.stream(account, name).ok_or(ErrorCode::StreamNotFound)
    }
}

/// `siting` on its way to `servers`. Given the config that it has `now`, that can be cancelled.
pub(super) fn moved(
    siting: &Siting,
    now: Option<&StreamConfig>,
    servers: Vec<String>,
    all: &[Candidate],
    index: u64,
) -> Siting {
    let mut next = siting.clone().wanting(index, servers);
    if next.wanted == siting.wanted {
        return siting.clone();
    }
    next.preferred = next.preferred.take().or_else(|| leader_among(all, &next.wanted));
    if let Some(config) = now {
        let (wanted, placement) = (siting.wanted.clone(), config.placement.clone());
        next.before_move = Some(BeforeMove { wanted, placement });
    }
    next
}

pub(super) fn check_not_moving(siting: &Siting) -> Result<(), ApiError> {
    let under_way = || format!("to {}", siting.wanted.join(", "));
    siting
        .before_move
        .as_ref()
        .map_or(Ok(()), |_| Err(ErrorCode::StreamMoveInProgress.with(under_way())))
}

/// The decision to give a stream this record.
pub(super) fn put(entry: &Entry, siting: Siting, action: Option<Action>, goal: Goal) -> Decision {
    let tell = |action| (entry.account.clone(), entry.config.name.clone(), action);
    Decision {
        changes: vec![Change::stream(entry, siting)],
        actions: action.map(tell).into_iter().collect(),
        ..Sequel::Survey(goal).into()
    }
}
