//! Priority groups (ADR-42): which of the waiting pulls may have the next message.
//!
//! A pin is not logged. After a restart or a change of leader its client is told that it has lost
//! it, and the next pull is pinned.

use gnatwire_jetstream_api::advisory::{GroupPinned, GroupUnpinned, UnpinReason};
use gnatwire_jetstream_api::{
    ApiError, ConsumerConfig, ErrorCode, PriorityGroupState, PriorityPolicy, PullRequest, Status,
};
use gnatwire_store::{StoreError, Time};

use super::advisories::publish;
use super::machine::{Consumer, Outlet};
use super::settings::Settings;
use super::{Consumers, clock};
use crate::turn::{Turn, random_name};

/// What a pull says about when it is to be served.
#[derive(Debug)]
pub(super) struct Claim {
    pub priority: i64,
    pub pin: Option<String>,
    min_pending: Option<u64>,
    min_ack_pending: Option<u64>,
}

impl Claim {
    pub(super) fn of(request: &PullRequest) -> Self {
        let PullRequest { priority, min_pending, min_ack_pending, .. } = *request;
        Self { priority, pin: request.id.clone(), min_pending, min_ack_pending }
    }

    fn overflows(&self, pending: u64, unacked: u64) -> bool {
        self.min_pending.or(self.min_ack_pending).is_none()
            || self.min_pending.is_some_and(|least| pending >= least)
            || self.min_ack_pending.is_some_and(|least| unacked >= least)
    }
}

#[derive(Debug)]
pub(super) struct Pin {
    pub id: String,
    since: Time,
    /// When its client last pulled.
    renewed_at: Time,
}

/// Checks that a pull suits the consumer's policy, or says why not.
pub(super) fn admit(pull: &mut PullRequest, config: &ConsumerConfig) -> Result<(), &'static str> {
    let policy = config.priority_policy;
    if policy != PriorityPolicy::Prioritized {
        pull.priority = 0;
    }
    if pull.min_pending.or(pull.min_ack_pending).is_some() && policy != PriorityPolicy::Overflow {
        return Err("Not a Overflow Priority consumer");
    } else if pull.id.is_some() && policy != PriorityPolicy::PinnedClient {
        return Err("Not a Pinned Client Priority consumer");
    }
    match &pull.group {
        _ if policy == PriorityPolicy::None => Ok(()),
        None => Err("Priority Group missing"),
        Some(group) if config.priority_groups.contains(group) => Ok(()),
        Some(_) => Err("Invalid Priority Group"),
    }
}

/// Renews the pin that a pull gives. If that is not the one held, returns the refusal.
pub(super) fn renew(held: &mut Option<Pin>, pull: &PullRequest, now: Time) -> Option<Status> {
    match (held, pull.id.as_ref()?) {
        (Some(pin), id) if pin.id == *id => pin.renewed_at = now,
        (Some(_), _) => return Some(Status::PIN_MISMATCH),
        (None, _) => return Some(Status::WRONG_PIN),
    }
    None
}

impl Consumer {
    /// Gives the turn to a pull that may have a message now, and says whether there is one.
    #[inline]
    pub(super) fn choose_pull(&mut self, turn: &mut Turn<'_>) -> Result<bool, StoreError> {
        let Outlet::Pull(pulls) = &mut self.outlet else { return Ok(true) };
        match self.settings.config.priority_policy {
            PriorityPolicy::Overflow => {
                let waiting = &self.progress.pending;
                let pending = self.progress.cursor.count(&self.settings, turn.store)?
                    + (waiting.undelivered() + waiting.repeats()) as u64;
                let qualifies =
                    |claim: &Claim| claim.overflows(pending, waiting.in_flight() as u64);
                Ok(pulls.bring_forward(qualifies, turn).is_some())
            }
            PriorityPolicy::PinnedClient => Ok(self.choose_pinned(turn)),
            _ => Ok(true),
        }
    }

    /// Every waiting pull that gives a pin gives the one that is held.
    fn choose_pinned(&mut self, turn: &mut Turn<'_>) -> bool {
        let Outlet::Pull(pulls) = &mut self.outlet else { return true };
        if pulls.pin.is_some() {
            return pulls.bring_forward(|claim| claim.pin.is_some(), turn).is_some();
        }
        let Some(claim) = pulls.bring_forward(|_| true, turn) else { return false };
        let id = claim.pin.insert(random_name(22, turn.env)).clone();
        pulls.pin = Some(Pin { id: id.clone(), since: turn.now, renewed_at: turn.now });
        let mut event = GroupPinned::default();
        (event.stream, event.consumer) = self.names(turn);
        (event.account, event.pinned_id) = (turn.env.address().account.clone(), id);
        event.group = self.settings.config.priority_groups.first().cloned().unwrap_or_default();
        publish(event, turn);
        true
    }

    fn pin(&self) -> Option<&Pin> {
        if let Outlet::Pull(pulls) = &self.outlet { pulls.pin.as_ref() } else { None }
    }

    pub(super) fn pin_deadline(&self) -> Option<Time> {
        Some(self.pin()?.renewed_at + self.settings.config.priority_timeout?)
    }

    pub(super) fn unpin(&mut self, reason: UnpinReason, turn: &mut Turn<'_>) {
        let Outlet::Pull(pulls) = &mut self.outlet else { return };
        if pulls.pin.take().is_some() {
            pulls.end_pinned(turn.out);
            let mut event = GroupUnpinned::default();
            (event.stream, event.consumer) = self.names(turn);
            (event.account, event.reason) = (turn.env.address().account.clone(), reason);
            event.group = self.settings.config.priority_groups.first().cloned().unwrap_or_default();
            publish(event, turn);
        }
    }

    /// After an update from `old`. Pulls that were made under another policy are made again.
    pub(super) fn follow_policy(&mut self, old: &Settings, turn: &mut Turn<'_>) {
        let (old, new) = (&old.config, &self.settings.config);
        if (old.priority_policy, &old.priority_groups)
            != (new.priority_policy, &new.priority_groups)
        {
            self.unpin(UnpinReason::Admin, turn);
            if let Outlet::Pull(pulls) = &mut self.outlet {
                pulls.end_all(Status::LEADERSHIP_CHANGE, turn.out);
            }
        }
    }

    pub(super) fn group_states(&self) -> Vec<PriorityGroupState> {
        let state = |group: &String| {
            let mut state = PriorityGroupState::default();
            state.group.clone_from(group);
            state.pinned_client_id = self.pin().map(|pin| pin.id.clone());
            state.pinned_ts = self.pin().map(|pin| clock::timestamp(pin.since));
            state
        };
        self.settings.config.priority_groups.iter().map(state).collect()
    }
}

impl Consumers {
    pub(crate) fn unpin(
        &mut self,
        name: &str,
        group: &str,
        turn: &mut Turn<'_>,
    ) -> Result<(), ApiError> {
        if group.is_empty() {
            return Err(ErrorCode::InvalidJson.with("consumer group not specified"));
        }
        let id = self.id_of(name)?;
        let consumer = self.roster.get_mut(id).ok_or(ErrorCode::ConsumerNotFound)?;
        if !consumer.settings.config.priority_groups.iter().any(|own| own == group) {
            return Err(ErrorCode::ConsumerInvalidPriorityGroup.into());
        }
        consumer.unpin(UnpinReason::Admin, turn);
        self.agenda.wake(id);
        Ok(())
    }
}
