//! A socket client, as a receiver of messages.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwapOption;
use gnatwire_proto::{MessageRef, ServerFrame};

use super::trace::FirstLine;
use crate::CloseReason;
use crate::access::Permits;
use crate::link::Outlet;
use crate::routing::{Delivery, Encoding, Handover, Receiver, Stage};

const PLAIN: Encoding = Encoding::new("MSG", |message| "MSG  ".len() + message.subject.len());
const WITH_HEADERS: Encoding = Encoding::new("HMSG", |message| {
    usize::from(!message.headers.is_empty()) + "MSG  ".len() + message.subject.len()
});

pub(super) struct Feed {
    pub(super) outlet: Arc<Outlet>,
    /// Whether the client understands headers.
    pub(super) headers: AtomicBool,
    /// Whether there are `permits`. It is quicker to ask.
    answers: AtomicBool,
    permits: ArcSwapOption<Permits>,
}

impl Feed {
    pub(super) fn new(outlet: Arc<Outlet>) -> Self {
        let (headers, answers, permits) = Default::default();
        Self { outlet, headers, answers, permits }
    }

    /// Says where to note the requests that it is given. The caller holds the account's index.
    pub(super) fn set_permits(&self, permits: Option<Arc<Permits>>) {
        self.answers.store(permits.is_some(), Relaxed);
        self.permits.store(permits);
    }

    /// Queues a frame from the connection's own task, which flushes before it sleeps.
    pub(super) fn send(&self, frame: ServerFrame<'_>) {
        let mut bytes = Vec::new();
        self.encode(frame, &mut bytes);
        self.outlet.queue(&bytes);
    }

    pub(super) fn encode(&self, frame: ServerFrame<'_>, out: &mut Vec<u8>) {
        let start = out.len();
        frame.encode(out);
        self.trace(&out[start..]);
    }

    fn trace(&self, frame: &[u8]) {
        tracing::trace!("{} - ->> [{}]", self.outlet.label(), FirstLine(frame));
    }

    #[cold]
    fn permit(&self, reply: &[u8]) {
        self.permits.load().as_ref().inspect(|permits| permits.grant(reply));
    }
}

impl Receiver for Feed {
    fn encoding(&self) -> Option<Encoding> {
        let encoding = if self.headers.load(Relaxed) { WITH_HEADERS } else { PLAIN };
        // Each connection traces its own deliveries, and notes its own requests.
        (!tracing::enabled!(tracing::Level::TRACE) && !self.answers.load(Relaxed))
            .then_some(encoding)
    }

    #[inline]
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        if !self.outlet.has_room(stage) {
            return;
        }
        let (mut message, start) = (delivery.envelope.shown(), stage.bytes().len());
        let stripped;
        if !message.headers.is_empty() && !self.headers.load(Relaxed) {
            stripped = MessageRef { headers: &[], ..*message };
            message = &stripped;
        }
        if let Some(reply) = message.reply
            && self.answers.load(Relaxed)
        {
            self.permit(&reply);
        }
        message.encode_delivery_head(delivery.sid, stage.bytes());
        if tracing::level_enabled!(tracing::Level::TRACE) {
            self.trace(&stage.bytes()[start..]);
        }
        stage.put_payload(delivery.envelope);
        stage.bytes().extend_from_slice(b"\r\n");
    }

    fn accept(&self, stage: &mut Stage, may_write: bool) -> Handover {
        self.outlet.accept(stage, may_write)
    }

    fn complete(&self, stage: &mut Stage) -> Handover {
        self.outlet.complete(stage)
    }

    fn is_behind(&self) -> bool {
        self.outlet.is_behind()
    }

    fn close(&self) {
        self.outlet.request_close(CloseReason::ServerShutdown);
    }
}
