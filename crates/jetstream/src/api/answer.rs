//! Reading a request's body, and sending its answer and the advisories about it.

use std::sync::Arc;

use gnatwire_core::routing::Account;
use gnatwire_jetstream_api::advisory::{Advisory, ApiAudit, ClientInfo, Event};
use gnatwire_jetstream_api::{self as api, ApiError, ConsumerRequest, ErrorCode};
use serde::Serialize;

use super::operation::Request;
use crate::outbox::{Outbox, Purpose};
use crate::requester;
use crate::shell::{Engine, send_unattached};
use crate::stream::{Context, Owner, timestamp};

const AUDIT_SUBJECT: &[u8] = b"$JS.EVENT.ADVISORY.API";

/// How many requests have been answered.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Answered {
    pub total: u64,
    pub errors: u64,
}

impl Request<'_> {
    /// The body, or the default if there is none.
    pub(super) fn body<T: api::Request + Default>(&self, cx: &Context<'_>) -> Result<T, ApiError> {
        match api::is_empty_request(self.packet.payload) {
            true => Ok(T::default()),
            false => api::read_request(self.packet.payload, cx.options.strict),
        }
    }

    pub(super) fn check_no_body(&self) -> Result<(), ApiError> {
        let is_empty = api::is_empty_request(self.packet.payload);
        if is_empty { Ok(()) } else { Err(ErrorCode::NotEmptyRequest.into()) }
    }

    pub(super) fn consumer_body(&self, cx: &Context<'_>) -> Result<ConsumerRequest, ApiError> {
        let body: ConsumerRequest = self.body(cx)?;
        if body.stream_name == self.stream {
            Ok(body)
        } else {
            Err(ErrorCode::StreamMismatch.into())
        }
    }

    /// Who has made it in `account`, as far as that is known.
    pub(super) fn client(&self, account: &str) -> ClientInfo {
        let mut client = requester::read(self.packet.headers).unwrap_or_default();
        client.account.get_or_insert_with(|| account.to_owned());
        client
    }

    /// The answer that carries `body`.
    pub(super) fn ok(&self, body: &impl Serialize) -> Result<Vec<u8>, ApiError> {
        Ok(self.operation.response().ok(body))
    }

    /// Queues the answer, and an audit of it if anybody listens.
    pub(super) fn answer(
        &self,
        result: Result<Vec<u8>, ApiError>,
        out: &mut Outbox,
        answered: &mut Answered,
        cx: &mut Context<'_>,
    ) {
        answered.total += 1;
        answered.errors += u64::from(result.is_err());
        let is_audited = result.is_err() || self.operation != super::Operation::MessageGet;
        let json = result.unwrap_or_else(|error| self.operation.response().error(&error));
        if let Some(reply) = self.packet.reply() {
            out.answer(Purpose::ApiReply, reply, &[], &json);
        }
        if is_audited && cx.env.has_interest(AUDIT_SUBJECT) {
            let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
            let mut audit = ApiAudit::default();
            audit.server.clone_from(&cx.options.server_name);
            audit.client = self.client(cx.owner.name);
            (audit.subject, audit.response) = (text(self.packet.subject), text(&json));
            audit.request = Some(text(self.packet.payload)).filter(|body| !body.is_empty());
            advise(audit, out, cx);
        }
    }
}

pub(crate) fn advise(event: impl Event, out: &mut Outbox, cx: &mut Context<'_>) {
    let id = format!("{:016X}{:06X}", cx.env.random(), cx.env.random() >> 40);
    let (subject, mut advisory) = (event.subject(), Advisory::new(id, timestamp(cx.now), event));
    advisory.domain.clone_from(&cx.options.domain);
    out.advise(&subject, &advisory);
}

/// Runs `work` outside any stream, and publishes in `account` what it has queued.
pub(crate) fn speak<T>(
    engine: &Engine,
    account: &Arc<Account>,
    work: impl FnOnce(&mut Outbox, &mut Context<'_>) -> T,
) -> T {
    let (env, out) = (&mut engine.surroundings(account), &mut Outbox::default());
    let owner = Owner { name: account.name(), limits: None, room: 0 };
    let cx = &mut Context { now: engine.now(), room: 0, options: &engine.options, owner, env };
    let result = work(out, cx);
    out.end_step(0);
    while let Some(answers) = out.release(0) {
        send_unattached(account, &answers);
    }
    result
}
