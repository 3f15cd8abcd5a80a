//! Runs a backup or a restore on the pool: a step whenever a message has come, or its time.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use gnatwire_core::Message;
use gnatwire_core::routing::{Account, Attachment, Delivery, Handover, Kind, Receiver, Stage};
use gnatwire_proto::TokenBuf;
use gnatwire_store::Time;
use gnatwire_subject::Filter;
use parking_lot::Mutex;

use crate::seam::{Alarm, Scheduler, Waker};
use crate::shell::Engine;

/// What may wait for a step. A peer that sends more has ignored the flow control.
const MAX_WAITING: usize = 1 << 16;
const MAX_WAITING_BYTES: usize = 64 << 20;

pub(super) trait Work: Send + 'static {
    /// Says when it wants its next step at the latest; `None` once it has ended. `mail` is `None` if some
    /// has been dropped.
    fn step(&mut self, mail: Option<Vec<Message>>, now: Time) -> Option<Time>;
}

/// The transfers that are under way, so that they can be ended. `None` once they have been.
pub(crate) struct Transfers(Mutex<Option<BTreeMap<u64, Arc<Transfer>>>>);

type Running = (Box<dyn Work>, Alarm, Attachment);

struct Transfer {
    number: u64,
    engine: Weak<Engine>,
    scheduler: Scheduler,
    queue: Mutex<Queue>,
    running: Mutex<Option<Running>>,
}

#[derive(Default)]
struct Queue {
    mail: Vec<Message>,
    bytes: usize,
    has_overflowed: bool,
    is_woken: bool,
    is_running: bool,
}

struct Door(Weak<Transfer>);

impl Default for Transfers {
    fn default() -> Self {
        Self(Mutex::new(Some(BTreeMap::new())))
    }
}

impl Transfers {
    /// Ends them all without a word. It waits for the steps that are running.
    pub(crate) fn close(&self) {
        let all = self.0.lock().take();
        all.iter()
            .flat_map(BTreeMap::values)
            .for_each(|transfer| drop(transfer.running.lock().take()));
    }
}

/// Starts `work`, which gets the messages that are sent to `filter`.
pub(super) fn start(engine: &Arc<Engine>, account: &Arc<Account>, filter: Filter, work: impl Work) {
    let (scheduler, number) = (engine.scheduler.clone(), engine.timer.next_number());
    let (queue, running) = Default::default();
    let transfer =
        Arc::new(Transfer { number, engine: Arc::downgrade(engine), scheduler, queue, running });
    let attachment = account.attach(Arc::new(Door(Arc::downgrade(&transfer))), Kind::Internal);
    attachment.edit().subscribe(TokenBuf::from(1).as_token(), filter, None);
    let weak = Arc::downgrade(&transfer);
    let alarm =
        engine.scheduler.alarm(Waker::new(move || weak.upgrade().iter().for_each(Transfer::wake)));
    *transfer.running.lock() = Some((Box::new(work), alarm, attachment));
    if let Some(all) = &mut *engine.transfers.0.lock() {
        all.insert(number, Arc::clone(&transfer));
        transfer.wake();
    }
}

impl Transfer {
    fn wake(self: &Arc<Self>) {
        let mut queue = self.queue.lock();
        queue.is_woken = true;
        if !std::mem::replace(&mut queue.is_running, true) {
            drop(queue);
            let transfer = Arc::clone(self);
            self.scheduler.spawn(move || transfer.step());
        }
    }

    fn step(self: Arc<Self>) {
        let running = Queue { is_running: true, ..Queue::default() };
        let Queue { mail, has_overflowed, .. } =
            std::mem::replace(&mut *self.queue.lock(), running);
        let (mut running, now) = (self.running.lock(), self.scheduler.now());
        let Some((work, alarm, _)) = &mut *running else { return };
        let step =
            std::panic::AssertUnwindSafe(|| work.step((!has_overflowed).then_some(mail), now));
        let Ok(Some(next)) = std::panic::catch_unwind(step) else {
            *running = None;
            drop(running);
            let engine = self.engine.upgrade();
            engine.and_then(|it| it.transfers.0.lock().as_mut()?.remove(&self.number));
            return;
        };
        alarm.set((next > now).then_some(next));
        drop(running);
        let mut queue = self.queue.lock();
        queue.is_running = false;
        if queue.is_woken || next <= now {
            drop(queue);
            self.wake();
        }
    }
}

impl Receiver for Door {
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        stage.messages().push(delivery.envelope.message().clone());
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        let Some(transfer) = self.0.upgrade() else { return Handover::Done };
        let mut queue = transfer.queue.lock();
        for message in stage.messages().drain(..) {
            queue.has_overflowed |=
                queue.mail.len() >= MAX_WAITING || queue.bytes >= MAX_WAITING_BYTES;
            if !queue.has_overflowed {
                queue.bytes += message.size();
                queue.mail.push(message);
            }
        }
        drop(queue);
        transfer.wake();
        Handover::Done
    }

    fn close(&self) {}
}
