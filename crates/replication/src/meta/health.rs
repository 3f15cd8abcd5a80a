//! What a node's owner can learn of the council.

use gnatwire_jetstream::Trouble;
use gnatwire_jetstream::seam::{Status, metadata_log};
use gnatwire_store::LogId;

use super::council::Council;
use super::record::{Standing, lists};
use crate::GroupHandle;

impl Council {
    /// Why this server is in no metadata group, or not in the only one.
    pub(super) fn estrangement(&self) -> Option<String> {
        let Some(seat) = &self.seat else {
            let (heard, needed) = (self.roll.others.len() + 1, self.options.expected / 2 + 1);
            return Some(match self.has_replicas_on_disk() {
                true => {
                    "this server has replicas, and waits for the cluster that they are of".into()
                }
                false => format!("{heard} of the {needed} servers needed to begin are in touch"),
            });
        };
        let is_removed = seat.ledger.handle.view().is_removed
            || self.catalog.standing(&self.roll.me).is_some_and(|it| it != Standing::Admitted);
        match self.roll.rival() {
            Some(name) => Some(format!(
                "server {name:?} is of another metadata group, with streams of its own; the two are not merged"
            )),
            None => is_removed.then(|| "this server has been removed; restart it to rejoin".into()),
        }
    }

    /// Why it is not ready.
    pub(crate) fn readiness(&self) -> Result<(), String> {
        self.estrangement().map_or(Ok(()), Err)?;
        let Some(seat) = &self.seat else { return Ok(()) };
        if let Some(why) = &seat.ledger.trouble {
            return Err(format!("the metadata log has stopped: {why}"));
        }
        let view = seat.ledger.handle.view();
        let rules = [
            (
                view.leader.is_some() && self.metadata_leader().is_some(),
                "the metadata group has no leader",
            ),
            (self.is_caught_up && view.is_current, "the metadata is not up to date"),
            (self.catalog.standing(&self.roll.me).is_some(), "this server has not been admitted"),
            (view.voters.contains(&self.roll.me), "this server has no vote yet"),
            (self.site.lone_streams().next().is_none(), "streams are waiting to be adopted"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, why)| Err((*why).to_owned()))
    }

    pub(super) fn troubles(&self) -> Vec<Trouble> {
        let mut all = Vec::new();
        for (entry, _) in self.catalog.streams().filter(|it| lists(&it.1.wanted, &self.roll.me)) {
            let why = match self.replicas.running.get(&entry.id) {
                None if self.site.account_info(&entry.account, &Default::default()).is_none() => {
                    continue;
                }
                None => "has not started".to_owned(),
                Some(running) => match (running.replica.trouble(), running.handle.view()) {
                    (Some(why), _) => format!("has stopped: {why}"),
                    (_, view) if view.leader.is_none() => "has no leader".to_owned(),
                    (_, view) if !view.is_current => "is not up to date".to_owned(),
                    _ => continue,
                },
            };
            all.push(Trouble::new(&entry.account, &entry.config.name, why));
        }
        all
    }

    pub(crate) fn shared_groups(&self) -> usize {
        let streams = self
            .catalog
            .streams()
            .filter(|(_, it)| it.wanted.len() > 1 && lists(&it.wanted, &self.roll.me));
        streams.count() + usize::from(self.seat.is_some())
    }

    pub(crate) fn has_handed_over(&self) -> bool {
        let could_hand_over = |handle: &GroupHandle| {
            let (view, me) = (handle.view(), &self.roll.me);
            let stays = |name: &String| self.roll.fellow(name).is_some_and(|it| !it.is_retiring);
            view.leader.as_ref().is_none_or(|leader| leader == me)
                && self.roll.alive(&view.voters).count() > view.voters.len() / 2
                && view.voters.iter().any(|name| name != me && stays(name))
        };
        let streams = self.replicas.running.values().map(|running| &running.handle);
        !streams.chain(self.seat.iter().map(|seat| &seat.ledger.handle)).any(could_hand_over)
    }

    pub(crate) fn meta_status(&self) -> Option<Status> {
        self.seat.as_ref()?.ledger.status(self.scheduler.now())
    }

    pub(crate) fn meta_leader(&self) -> Option<String> {
        self.leader.clone().filter(|leader| self.metadata_leader() == Some(leader))
    }

    pub(crate) fn meta_log(&self) -> Option<LogId> {
        self.seat.as_ref().map(|seat| metadata_log(seat.number))
    }

    pub(crate) fn stream_log(&self, account: &str, stream: &str) -> Option<LogId> {
        self.catalog.entries.get(account, stream).map(|entry| entry.id)
    }

    pub(crate) fn stream_leader(&self, account: &str, stream: &str) -> Option<String> {
        let running = self.replicas.running.get(&self.stream_log(account, stream)?)?;
        let leader = running.handle.view().leader;
        leader.filter(|leader| *leader != self.roll.me || running.replica.is_leading())
    }

    pub(crate) fn stream_servers(&self, account: &str, stream: &str) -> Option<Vec<String>> {
        self.catalog.stream(account, stream).map(|(_, siting)| siting.wanted.clone())
    }
}
