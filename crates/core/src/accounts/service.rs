//! A service import. A request crosses into the exporter's account with a reply subject of the
//! server's making, and only what is sent to that subject crosses back.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use fastrand::Rng;
use gnatwire_proto::{Token, TokenBuf};
use gnatwire_subject::{Filter, Subject};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::blueprint::Terms;
use super::ingress::without_request_info;
use super::rename::Rename;
use super::{REQUEST_INFO, ResponseType, Scratch};
use crate::expiring::Expiring;
use crate::routing::{Account, Attachment, Batch, Bridge, Caller, Envelope, Kind, Parcel};
use crate::{Message, random};

/// The memory for one importer's open requests to one exporter: some 350,000 usual ones. Beyond
/// it, those nearest to expiry are forgotten.
const MOST_BYTES: usize = 64 << 20;
/// The reply of a consumer's delivery says which message it is for, so it crosses back as it is.
const JETSTREAM_PREFIX: &str = "$JS.";

pub(super) struct ServiceImport {
    _entry: Attachment,
    _answers: Arc<Answers>,
}

impl ServiceImport {
    /// `rename` goes from the importer's subjects to the exporter's.
    pub(super) fn start(
        importer: &Arc<Account>,
        answers: Arc<Answers>,
        rename: Rename,
        terms: &Terms,
    ) -> Self {
        let filter = rename.from.clone();
        let outward = Outward { rename, back: Arc::clone(&answers.back), terms: terms.clone() };
        let entry = importer.attach_bridge(Arc::new(outward), Kind::Service);
        entry.edit().subscribe(TokenBuf::from(1).as_token(), filter, None);
        Self { _entry: entry, _answers: answers }
    }
}

/// The way back from one exporter to one importer, and its opposite. Each is a single wildcard
/// subscription, which links know of before any request is made.
pub(super) struct Answers {
    back: Arc<Back>,
    _attachments: [Attachment; 2],
}

impl Answers {
    pub(super) fn start(importer: &Arc<Account>, exporter: &Arc<Account>) -> Self {
        let [(back, one), (forth, other)] =
            [(importer, exporter), (exporter, importer)].map(Back::start);
        back.opposite.get_or_init(|| Arc::downgrade(&forth));
        forth.opposite.get_or_init(|| Arc::downgrade(&back));
        Self { back, _attachments: [one, other] }
    }
}

struct Outward {
    rename: Rename,
    back: Arc<Back>,
    terms: Terms,
}

impl Bridge for Outward {
    fn target(&self) -> (&Arc<Account>, Kind) {
        (&self.back.exporter, Kind::Service)
    }

    fn carry(&self, parcel: Parcel, caller: &Caller<'_>, batch: &mut Batch<'_>) -> bool {
        let Parcel { message: Message { subject, reply, headers, payload }, route, .. } = parcel;
        let mut to = self.rename.subject(route.as_ref().unwrap_or(&subject));
        if let Some(ingress) = batch.ingress() {
            match ingress.mapped(Token::from(&to), &mut Scratch::default()) {
                Some(mapped) if *mapped == *to.as_bytes() => {}
                Some(mapped) => to = Subject::from_wire(&mapped),
                None => return true,
            }
        }
        let mut headers = without_request_info(headers.as_wire());
        if headers.append(REQUEST_INFO, caller.info(self.terms.import.share)).is_err() {
            return false;
        }
        // Even if a consumer sends it, the importer chooses no subject in the exporter's account
        // but the one that is exported.
        let Terms { response_type, response_threshold, .. } = self.terms;
        let reply = reply.map(|reply| self.back.open(reply, response_type, response_threshold));
        let message = Message { subject: to, reply, headers, payload };
        let heard = batch.publish(&Envelope::owned(&message));
        if let Some(reply) = message.reply.filter(|_| !heard) {
            self.back.open.lock().0.remove(reply.as_bytes());
        }
        heard
    }
}

struct Back {
    importer: Arc<Account>,
    exporter: Arc<Account>,
    prefix: String,
    /// The same the other way, for an answer that asks for an answer.
    opposite: OnceLock<Weak<Back>>,
    /// The requests that may still be answered, by the reply subject that the exporter saw.
    open: Mutex<(Expiring<Request>, Rng)>,
}

struct Request {
    reply: Subject,
    response_type: ResponseType,
    threshold: Duration,
}

impl Back {
    fn start((importer, exporter): (&Arc<Account>, &Arc<Account>)) -> (Arc<Self>, Attachment) {
        let back = Arc::new(Self {
            importer: Arc::clone(importer),
            exporter: Arc::clone(exporter),
            prefix: format!("_R_.{}.", random::name(12)),
            opposite: OnceLock::new(),
            open: Mutex::new((Expiring::new(MOST_BYTES), random::generator())),
        });
        let attachment = exporter.attach_bridge(Arc::clone(&back) as _, Kind::Internal);
        if let Ok(filter) = Filter::new(&format!("{}>", back.prefix)) {
            attachment.edit().subscribe(TokenBuf::from(1).as_token(), filter, None);
        }
        (back, attachment)
    }

    /// Notes a request, and returns the reply subject that stands for `reply`.
    fn open(&self, reply: Subject, response_type: ResponseType, threshold: Duration) -> Subject {
        let (open, rng) = &mut *self.open.lock();
        let alias = Subject::from_wire(format!("{}{:016x}", self.prefix, rng.u64(..)).as_bytes());
        let (len, request) = (reply.len(), Request { reply, response_type, threshold });
        open.insert(alias.as_bytes(), request, len, Instant::now(), threshold);
        alias
    }

    /// Where an answer that was sent to `alias` goes, and its threshold, if its request is open.
    fn answer(&self, alias: &[u8], is_empty: bool) -> Option<(Subject, Duration)> {
        let (now, open) = (Instant::now(), &mut self.open.lock().0);
        open.get_mut(alias, now)?;
        let request = open.remove(alias)?;
        let (reply, threshold) = (request.reply.clone(), request.threshold);
        match request.response_type {
            ResponseType::Singleton => {}
            ResponseType::Chunked if is_empty => {}
            _ => open.insert(alias, request, reply.len(), now, threshold),
        }
        Some((reply, threshold))
    }
}

impl Bridge for Back {
    fn target(&self) -> (&Arc<Account>, Kind) {
        (&self.importer, Kind::Service)
    }

    /// Each request's reply is older than its alias, so asking on from account to account ends.
    fn leads_anywhere(&self, alias: &[u8]) -> bool {
        let reply = self.open.lock().0.get_mut(alias, Instant::now()).map(|r| r.reply.clone());
        reply.is_some_and(|reply| self.importer.has_interest(reply))
    }

    fn carry(&self, parcel: Parcel, _caller: &Caller<'_>, batch: &mut Batch<'_>) -> bool {
        let Parcel { mut message, route, .. } = parcel;
        let alias = route.as_ref().unwrap_or(&message.subject);
        let Some((to, threshold)) = self.answer(alias.as_bytes(), message.size() == 0) else {
            return false;
        };
        if let Some(reply) = message.reply.take_if(|reply| !reply.starts_with(JETSTREAM_PREFIX)) {
            let opposite = self.opposite.get().and_then(Weak::upgrade);
            message.reply = opposite.map(|way| way.open(reply, ResponseType::Singleton, threshold));
        }
        batch.ingress().inspect(|ingress| ingress.disarm(&mut message.headers));
        let message = Message { subject: route.map_or(to.clone(), |_| message.subject), ..message };
        batch.publish(&Envelope::owned(&message).routed_to(Token::from(&to)))
    }
}
