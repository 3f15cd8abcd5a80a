//! Restoring a stream. The metadata leader takes the archive, and founds the stream's group alone with the
//! log that it has made. The group then moves to its servers as any other would.

use gnatwire_jetstream::seam::{Entry, Wanted};
use gnatwire_jetstream_api::advisory::Action;
use gnatwire_jetstream_api::{ApiError, ErrorCode};
use gnatwire_store::Time;

use super::streams::put;
use super::{Decision, Sequel};
use crate::meta::council::Council;
use crate::meta::dispatch::Job;
use crate::meta::placement::{Needs, choose, leader_among};
use crate::meta::record::Siting;
use crate::meta::survey::{Goal, Shape};

impl Council {
    pub(super) fn begin_restore(
        &self,
        account: &str,
        wanted: Wanted,
    ) -> Result<Decision, ApiError> {
        self.place_restored(account, &wanted)?;
        Ok(Sequel::Reply(Box::new(move |call| call.begin_restore(wanted))).into())
    }

    pub(super) fn end_restore(
        &self,
        job: &Job,
        wanted: &Wanted,
        token: &str,
        index: u64,
        now: Time,
    ) -> Result<Decision, ApiError> {
        let (draft, account) = (job.call.take_draft(token)?, job.call.account().to_owned());
        let (servers, preferred) = self.place_restored(&account, wanted)?;
        let siting =
            Siting { preferred, ..Siting::new(index, vec![self.roll.me.clone()], servers) };
        let entry = Entry {
            id: draft.id(),
            account,
            created: now,
            revision: index,
            config: wanted.config.clone(),
        };
        draft.publish().map_err(|error| ErrorCode::StreamRestore.with(error))?;
        Ok(put(&entry, siting, Some(Action::Create), Goal::running(&entry, Shape::Created, true)))
    }

    /// The servers for it, and the one that should lead. This one is among them if it may be.
    fn place_restored(
        &self,
        account: &str,
        wanted: &Wanted,
    ) -> Result<(Vec<String>, Option<String>), ApiError> {
        let (config, me) = (&wanted.config, &self.roll.me);
        if self.catalog.entries.get(account, &config.name).is_some() {
            return Err(ErrorCode::StreamNameExistRestoreFailed.into());
        }
        self.catalog.entries.admit(account, wanted)?;
        let mut all = self.candidates(config.storage);
        all.iter_mut()
            .for_each(|it| it.replicas = if it.name == *me { 0 } else { it.replicas + 1 });
        let servers =
            choose(&all, &Needs { takes_offline: true, ..self.needs(config, Vec::new()) })?;
        let preferred =
            if servers.contains(me) { Some(me.clone()) } else { leader_among(&all, &servers) };
        Ok((servers, preferred))
    }
}
