//! Receiving an archive: each chunk is a request, and an empty one ends it. The log that it makes is a
//! draft until the catalog takes it, which answers that last request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::Message;
use gnatwire_jetstream_api::advisory::{ClientInfo, RestoreComplete, RestoreCreate};
use gnatwire_jetstream_api::{ApiError, ErrorCode, ResponseKind, RestoreBegun};
use gnatwire_store::{Draft, StoreError, Time};
use gnatwire_subject::Filter;
use parking_lot::Mutex;

use super::PATIENCE;
use super::claim::Claim;
use super::rebuild::Rebuild;
use super::transfer::{self, Work};
use crate::api::{Operation, PREFIX, Wanted, advise, speak};
use crate::catalog::{Label, stream_log};
use crate::packet::{Packet, Packets};
use crate::shell::{Tenant, send_unattached};
use crate::stream::timestamp;

/// The most restores in one account at once.
const MAX_RESTORES: usize = 4;
/// How often it looks whether the catalog has taken the draft.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// In a cluster, the other servers have this long to hear of the subject before the client does.
const HEAD_START: Duration = Duration::from_millis(100);

/// An account's restores by their tokens, each with its draft once that is whole.
#[derive(Default)]
pub(crate) struct Restores(Mutex<BTreeMap<String, Option<Draft>>>);

impl Restores {
    pub(crate) fn take(&self, token: &str) -> Result<Draft, ApiError> {
        let draft = self.0.lock().get_mut(token).and_then(Option::take);
        draft.ok_or_else(|| ErrorCode::ClusterNotAvail.into())
    }
}

/// Tells the client where to send the archive.
pub(crate) type Invite = Box<dyn FnOnce(RestoreBegun) + Send>;

struct Receiving {
    tenant: Arc<Tenant>,
    token: String,
    wanted: Wanted,
    event: RestoreComplete,
    invitation: Option<(RestoreBegun, Invite)>,
    /// Made when the first chunk comes.
    rebuild: Option<(Draft, Rebuild)>,
    claim: Claim,

    /// Once the draft is with the catalog: who waits for its answer.
    ended_by: Option<String>,
    heard_at: Time,
}

/// Begins to listen for an archive, unless the account has too many restores. `invite` is told which,
/// and may return a way to tell the client a moment later.
pub(crate) fn begin_restore(
    tenant: &Arc<Tenant>,
    wanted: Wanted,
    client: ClientInfo,
    invite: impl FnOnce(Result<RestoreBegun, ApiError>) -> Option<Invite>,
) {
    let (engine, stream) = (&tenant.engine, wanted.config.name.clone());
    let (token, mut begun) =
        (format!("{:016x}", engine.scheduler.random()), RestoreBegun::default());
    begun.deliver_subject = format!("$JS.SNAPSHOT.RESTORE.{stream}.{token}");
    let mut restores = tenant.restores.0.lock();
    let (true, Ok(filter)) = (restores.len() < MAX_RESTORES, Filter::new(&begun.deliver_subject))
    else {
        drop(restores);
        invite(Err(failed(format_args!("the account has {MAX_RESTORES} restores under way"))));
        return;
    };
    restores.insert(token.clone(), None);
    drop(restores);
    let (mut created, mut event) = (RestoreCreate::default(), RestoreComplete::default());
    (created.stream, created.client) = (stream.clone(), client.clone());
    speak(engine, &tenant.account, |out, cx| advise(created, out, cx));
    (event.stream, event.client, event.start) = (stream, client, timestamp(engine.now()));
    let invitation = invite(Ok(begun.clone())).map(|invite| (begun, invite));
    let receiving = Receiving {
        tenant: Arc::clone(tenant),
        token,
        claim: Claim::new(tenant, wanted.limits.max_storage),
        wanted,
        event,
        invitation,
        rebuild: None,
        ended_by: None,
        heard_at: engine.now(),
    };
    transfer::start(engine, &tenant.account, filter, receiving);
}

fn failed(why: impl std::fmt::Display) -> ApiError {
    ErrorCode::StreamRestore.with(why)
}

impl Work for Receiving {
    fn step(&mut self, mail: Option<Vec<Message>>, now: Time) -> Option<Time> {
        if self.invitation.is_some() && now < self.heard_at + HEAD_START {
            return Some(self.heard_at + HEAD_START);
        } else if let Some((begun, invite)) = self.invitation.take() {
            invite(begun);
        }
        if let Some(reply) = &self.ended_by {
            self.tenant.restores.0.lock().get(&self.token)?.as_ref()?;
            if now < self.heard_at + PATIENCE {
                return Some(now + LOOK_EVERY);
            }
            // The catalog has another leader by now.
            let is_left = self.tenant.restores.take(&self.token).is_ok();
            is_left.then(|| self.refuse(reply, true, ErrorCode::ClusterNotAvail.into()));
            return None;
        }
        let Some(mail) = mail else {
            return self.give_up("its chunks came without waiting for answers");
        };
        for Message { reply, payload, .. } in mail {
            let (reply, is_last) = (reply.as_deref().unwrap_or_default(), payload.is_empty());
            let outcome = if is_last { self.finish(reply) } else { self.take(&payload) };
            self.heard_at = self.tenant.engine.now();
            match outcome {
                Err(why) => {
                    self.rebuild = None;
                    self.refuse(reply, is_last, failed(&why));
                    return self.give_up(&why);
                }
                Ok(()) if is_last => return Some(self.heard_at + LOOK_EVERY),
                Ok(()) => self.answer(reply, &[]),
            }
        }
        let until = self.heard_at + PATIENCE;
        if now < until { Some(until) } else { self.give_up("its client has fallen silent") }
    }
}

impl Receiving {
    fn take(&mut self, chunk: &[u8]) -> Result<(), String> {
        self.event.bytes += chunk.len() as u64;
        let (_, rebuild) = match &mut self.rebuild {
            Some(begun) => begun,
            none => none.insert(begin(&self.tenant, &self.wanted).map_err(|it| it.to_string())?),
        };
        rebuild.take(chunk, &mut self.claim)
    }

    /// Has the catalog make a stream of the draft, and answer to `reply`.
    fn finish(&mut self, reply: &str) -> Result<(), String> {
        let Tenant { engine, account, restores, .. } = &*self.tenant;
        let (draft, rebuild) = self.rebuild.take().ok_or("the archive is empty")?;
        drop(rebuild.finish((&engine.options.limits, &self.wanted.limits))?);
        restores.0.lock().insert(self.token.clone(), Some(draft));
        self.event.end = timestamp(engine.now());
        speak(engine, account, |out, cx| advise(self.event.clone(), out, cx));
        let subject = format!("{PREFIX}STREAM.RESTORE.{}.{}", self.event.stream, self.token);
        let payload = &serde_json::to_vec(&self.wanted.config).unwrap_or_default();
        let route = &Operation::StreamRestoreEnd.sid();
        let request =
            Packet { route, reply: reply.as_bytes(), payload, ..Packet::to(subject.as_bytes()) };
        let service = engine.service.get().and_then(std::sync::Weak::upgrade);
        let queued = service
            .map_or(Err(ErrorCode::ClusterNotAvail), |it| it.enqueue(account.name(), &request));
        self.ended_by = Some(reply.to_owned());
        queued.map_err(|code| ApiError::from(code).description)
    }

    fn refuse(&self, reply: &str, is_last: bool, error: ApiError) {
        match is_last {
            true => self.answer(reply, &ResponseKind::StreamCreate.error(&error)),
            false => self.answer(reply, format!("-ERR '{}'", error.description).as_bytes()),
        }
    }

    fn answer(&self, reply: &str, payload: &[u8]) {
        let mut answer = Packets::default();
        answer.push(&Packet { payload, ..Packet::to(reply.as_bytes()) });
        send_unattached(&self.tenant.account, &answer);
    }

    fn give_up(&self, why: &str) -> Option<Time> {
        let label = Label(self.tenant.name(), &self.event.stream);
        tracing::warn!("Stream {label} has not been restored: {why:?}");
        None
    }
}

impl Drop for Receiving {
    fn drop(&mut self) {
        let _draft = self.tenant.restores.0.lock().remove(&self.token);
    }
}

fn begin(tenant: &Tenant, wanted: &Wanted) -> Result<(Draft, Rebuild), StoreError> {
    let engine = &tenant.engine;
    let folder = engine.folder.lock().clone().ok_or(StoreError::Stopped)?;
    let (draft, store) =
        folder.draft(stream_log([engine.scheduler.random(), engine.scheduler.random()]))?;
    Ok((draft, Rebuild::new(store, wanted.config.clone())))
}
