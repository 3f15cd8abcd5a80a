//! Receives the API's requests, and passes each to its stream or to the [`Admin`].

use std::path::Path;
use std::sync::Arc;

use gnatwire_core::routing::{
    Attachment, Delivery, Following, Handover, Kind, Receiver, Stage, Stall,
};
use gnatwire_jetstream_api::ErrorCode;
use gnatwire_proto::Token;
use gnatwire_store::{Disk, Folder};
use gnatwire_subject::Filter;
use parking_lot::Mutex;

use super::admin::Admin;
use super::operation::{Operation, PREFIX, Request};
use crate::StartError;
use crate::catalog::LocalCatalog;
use crate::packet::{Packet, Packets};
use crate::shell::{self, Engine};

/// Requests for the catalog that may wait. More are refused.
const MAX_QUEUED: usize = 10_000;
const MAX_QUEUED_BYTES: usize = 32 << 20;

pub(crate) struct Service {
    engine: Arc<Engine>,
    queue: Mutex<Queue>,
    /// Locked by the one task that serves the queue. Absent once it has stopped.
    running: Mutex<Option<Running>>,
}

#[derive(Default)]
struct Queue {
    requests: Packets,
    count: usize,
    /// Requests refused since the queue was last taken.
    refused: u64,
    is_served: bool,
    is_closed: bool,
}

struct Running {
    admin: Admin,
    attachment: Attachment,
    following: Following,
    on_stopped: Box<dyn FnOnce() + Send>,
}

impl Service {
    /// Opens the store and its streams, which blocks, and then listens.
    pub(crate) fn start(
        engine: &Arc<Engine>,
        disk: Arc<dyn Disk>,
        path: &Path,
        on_stopped: impl FnOnce() + Send + 'static,
    ) -> Result<Arc<Self>, StartError> {
        let folder = Folder::open(disk, path, engine.platform.folder)?;
        let catalog = Box::new(LocalCatalog::open(folder.clone())?);
        let following = engine.account.follow(engine.watches.clone());
        let admin = Admin::start(engine, folder, catalog)?;

        let (queue, running) = Default::default();
        let service = Arc::new(Self { engine: Arc::clone(engine), queue, running });
        let attachment =
            engine.account.attach(Arc::new(Door(Arc::clone(&service))), Kind::Internal);
        let mut running = service.running.lock();
        let mut edit = attachment.edit();
        for operation in Operation::ALL {
            let filter = Filter::new(&format!("{PREFIX}{}", operation.filter()));
            if let (Some(sid), Ok(filter)) = (Token::new(&operation.sid()), filter) {
                edit.subscribe(sid, filter, None);
            }
        }
        drop(edit);
        *running = Some(Running { admin, attachment, following, on_stopped: Box::new(on_stopped) });
        drop(running);
        Ok(service)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.queue.lock().is_closed
    }

    /// Has it answer what it has received, and then stop everything.
    pub(crate) fn close(self: &Arc<Self>) {
        let mut queue = self.queue.lock();
        if !std::mem::replace(&mut queue.is_closed, true) {
            self.wake(&mut queue);
        }
    }

    fn receive(self: &Arc<Self>, packet: &Packet<'_>) -> Option<Stall> {
        let request = Request::new(packet)?;
        // A stream that is not there may be about to be: its creation is then ahead in the queue.
        if request.operation.is_for_stream()
            && let Some(host) = self.engine.host(request.stream)
            && let Ok(stall) = host.request(packet)
        {
            return stall;
        }
        let mut queue = self.queue.lock();
        let refusal = if queue.is_closed {
            ErrorCode::ClusterNotAvail
        } else if queue.count >= MAX_QUEUED || queue.requests.len() >= MAX_QUEUED_BYTES {
            queue.refused += 1;
            ErrorCode::StreamTooManyRequests
        } else {
            queue.requests.push(packet);
            queue.count += 1;
            self.wake(&mut queue);
            return None;
        };
        drop(queue);
        let mut answer = Packets::default();
        let payload = &request.operation.response().error(&refusal.into());
        answer.push(&Packet { payload, ..Packet::to(packet.reply()?) });
        shell::send_unattached(&self.engine.account, &answer);
        None
    }

    fn wake(self: &Arc<Self>, queue: &mut Queue) {
        if !std::mem::replace(&mut queue.is_served, true) {
            let service = Arc::clone(self);
            self.engine.pool.spawn(move || service.serve());
        }
    }

    /// This is the only task that waits for others, so the pool cannot deadlock.
    fn serve(&self) {
        let mut running = self.running.lock();
        while let Some(Running { admin, attachment, .. }) = &mut *running {
            let mut queue = self.queue.lock();
            let requests = std::mem::take(&mut queue.requests);
            queue.count = 0;
            let refused = std::mem::take(&mut queue.refused);
            if requests.is_empty() && queue.is_closed {
                break;
            } else if requests.is_empty() {
                queue.is_served = false;
                return;
            }
            drop(queue);
            if refused > 0 {
                admin.report_overload(refused);
            }
            for request in requests.iter().filter_map(|packet| Request::new(&packet)) {
                for answers in admin.answer(&request) {
                    shell::send(attachment, &answers);
                }
            }
        }
        if let Some(Running { admin, attachment, following, on_stopped }) = running.take() {
            drop((attachment, following));
            admin.stop();
            self.engine.timer.close();
            self.engine.pool.close();
            on_stopped();
        }
    }
}

struct Door(Arc<Service>);

impl Receiver for Door {
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        let message = delivery.envelope.shown();
        let packet = Packet {
            tag: 0,
            route: delivery.sid.as_bytes(),
            subject: delivery.envelope.route().as_bytes(),
            reply: message.reply.map_or(&[], |reply| reply.as_bytes()),
            headers: message.headers,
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
        let stalls = Packet::all(stage.bytes()).filter_map(|packet| self.0.receive(&packet));
        stalls.last().map_or(Handover::Done, Handover::Behind)
    }

    fn close(&self) {}
}
