//! Receives an account's API requests, and passes each to its stream or to the account's queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use gnatwire_core::routing::{
    Account, Attachment, Delivery, Follower, Handover, Interest, Kind, Receiver, Stage, Stall,
};
use gnatwire_jetstream_api::ErrorCode;
use gnatwire_proto::Token;
use gnatwire_subject::Filter;
use parking_lot::Mutex;

use super::call::Call;
use super::desk::Desk;
use super::operation::{Operation, PREFIX, Request};
use super::service::Service;
use crate::packet::{Packet, Packets};
use crate::{requester, shell};

/// The bits of a request's tag: it came over a link, and that link is a route or a gateway.
pub(super) const FROM_LINK: u8 = 1;
pub(super) const FROM_PEER: u8 = 2;

pub(super) struct Door {
    service: Arc<Service>,
    desk: Arc<Desk>,
    account: Arc<Account>,
}

impl Door {
    pub(super) fn open(
        service: &Arc<Service>,
        desk: &Arc<Desk>,
        account: &Arc<Account>,
        is_system: bool,
    ) -> Attachment {
        let door = Self {
            service: Arc::clone(service),
            desk: Arc::clone(desk),
            account: Arc::clone(account),
        };
        let attachment = account.attach(Arc::new(door), Kind::Internal);
        let mut edit = attachment.edit();
        let has_all = is_system && service.directory.is_some();
        let public = Operation::ALL.iter().filter(|it| !it.is_internal());
        for operation in public.filter(|it| has_all || !it.is_for_system()) {
            let filter = Filter::new(&format!("{PREFIX}{}", operation.filter()));
            if let (Some(sid), Ok(filter)) = (Token::new(&operation.sid()), filter) {
                edit.subscribe(sid, filter, None);
            }
        }
        drop(edit);
        attachment
    }

    fn receive(&self, packet: &Packet<'_>) -> Option<Stall> {
        let request = Request::new(packet)?;
        let directory = self.service.directory.as_ref();
        // A stream that is not there may be about to be: its creation is then ahead in the queue.
        if request.operation.is_for_stream(directory.is_some())
            && let Some(host) = self.desk.host(request.stream)
            && directory.is_none_or(|directory| {
                host.is_leading() && (directory.is_steady() || !request.operation.only_reads())
            })
            && let Ok(stall) = host.request(packet, packet.tag & FROM_LINK != 0)
        {
            return stall;
        }
        let tenant = directory.and_then(|_| self.desk.tenant());
        let refusal = match directory {
            Some(directory) if tenant.is_some() || request.operation.is_for_system() => {
                let call = Call::new(&self.service.engine, &self.account, tenant, packet)?;
                // Every server has the request, and one refusal is enough.
                directory.receive(call).err().filter(|call| !call.is_from_peer())?;
                ErrorCode::StreamTooManyRequests
            }
            _ => self.service.enqueue(&self.desk.name, packet).err()?,
        };
        let mut answer = Packets::default();
        let payload = &request.operation.response().error(&refusal.into());
        answer.push(&Packet { payload, ..Packet::to(packet.reply()?) });
        shell::send_unattached(&self.account, &answer);
        None
    }
}

impl Receiver for Door {
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        // Clients choose where answers, deliveries and republished messages go. If those counted as
        // requests, they would get round permissions and the bounds of an export.
        if delivery.origin == Kind::Internal {
            return;
        }
        let message = delivery.envelope.shown();
        let is_from_peer = matches!(delivery.origin, Kind::Route | Kind::Gateway);
        let is_vouched = is_from_peer || delivery.origin == Kind::Service;
        let stripped = if is_vouched { None } else { requester::strip(message.headers) };
        let packet = Packet {
            tag: (u8::from(delivery.over_link) * FROM_LINK) | (u8::from(is_from_peer) * FROM_PEER),
            route: delivery.sid.as_bytes(),
            subject: delivery.envelope.route().as_bytes(),
            reply: message.reply.map_or(&[], |reply| reply.as_bytes()),
            headers: stripped.as_deref().unwrap_or(message.headers),
            payload: message.payload,
        };
        packet.encode(stage.bytes());
    }

    /// A request is queued only after the streams have accepted the rest of its batch, so it sees
    /// the publishes and acks that its client sent before it.
    fn accept(&self, _stage: &mut Stage, _may_write: bool) -> Handover {
        Handover::Reserved
    }

    fn complete(&self, stage: &mut Stage) -> Handover {
        let stalls = Packet::all(stage.bytes()).filter_map(|packet| self.receive(&packet));
        stalls.last().map_or(Handover::Done, Handover::Behind)
    }

    fn close(&self) {}
}

/// The imports and leaf links through which an account without JetStream reaches another's API,
/// counted by their filters. A refusal from here would overtake the real answer.
#[derive(Default)]
pub(super) struct Elsewhere(Mutex<BTreeMap<String, (Filter, usize)>>);

impl Elsewhere {
    /// Whether somebody else may answer. A link's own side may have done so.
    pub(super) fn answers(&self, request: &Packet<'_>) -> bool {
        request.tag & FROM_LINK != 0
            || self.0.lock().values().any(|(filter, _)| filter.matches(request.subject))
    }

    fn counts(interest: &Interest<'_>) -> bool {
        matches!(interest.kind, Kind::Service | Kind::Leaf | Kind::Hub)
            && interest
                .filter
                .tokens()
                .zip(["$JS", "API"])
                .all(|(token, api)| token == api || token == "*" || token == ">")
    }
}

impl Follower for Elsewhere {
    fn added(&self, interest: Interest<'_>) {
        if Self::counts(&interest) {
            let (key, filter) = (interest.filter.as_str().to_owned(), interest.filter.clone());
            self.0.lock().entry(key).or_insert((filter, 0)).1 += 1;
        }
    }

    fn removed(&self, interest: Interest<'_>) {
        if !Self::counts(&interest) {
            return;
        }
        let mut filters = self.0.lock();
        match filters.get_mut(interest.filter.as_str()) {
            Some((_, count @ 2..)) => *count -= 1,
            _ => drop(filters.remove(interest.filter.as_str())),
        }
    }
}
