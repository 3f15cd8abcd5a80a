//! One stream as the rest of the server sees it: a receiver with a queue, run on the pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver as Answer, SyncSender};

use gnatwire_core::routing::{Delivery, Handover, Kind, Receiver, Stage, Stall};
use gnatwire_jetstream_api::ApiError;
use gnatwire_store::{Job, LogId, Store, Time, Written};
use parking_lot::{Mutex, MutexGuard};

use super::driver::Driver;
use super::inbox::{Contents, FROM_LINK, Inbox, Signals};
use super::refusal::{self, Refusal};
use super::{Engine, Surroundings, Tenant, send_unattached};
use crate::catalog::{Entry, Label};
use crate::consumer::{Closing, LETTER_PREFIX};
use crate::packet::Packet;
use crate::stream::{Context, Input, Owner, Stream};
use crate::{Quota, requester};

/// How many steps a busy stream takes before it lets others have its thread.
const STEPS_PER_TURN: u32 = 8;

/// Work for the stream from the API service. It gets the reason instead if the stream has stopped.
pub(super) struct Call {
    #[expect(clippy::type_complexity, reason = "it is written once")]
    pub work: Box<dyn FnOnce(Result<(&mut Stream, &mut Context<'_>), ApiError>) + Send>,
    /// Told once what the work saw is committed, and dropped if that is lost.
    pub committed: SyncSender<()>,
}

/// The result of a call, to come.
pub(crate) struct Ticket<T> {
    result: Answer<Result<T, ApiError>>,
    committed: Answer<()>,
}

impl<T> Ticket<T> {
    /// Blocks until the call has run, and everything that it saw is committed.
    pub(crate) fn wait(self, engine: &Engine) -> Result<T, ApiError> {
        let value = engine.pool.wait(&self.result).ok_or_else(refusal::interrupted)??;
        engine.pool.wait(&self.committed).ok_or_else(refusal::interrupted)?;
        Ok(value)
    }
}

pub(crate) struct Host {
    pub(super) id: LogId,
    pub(super) name: String,
    pub(super) engine: Arc<Engine>,
    pub(super) tenant: Arc<Tenant>,
    /// Never held while another lock is taken, but for the pool's.
    pub(super) inbox: Mutex<Inbox>,
    driver: Mutex<Driver>,
    /// Why the stream is not running.
    pub(super) trouble: Mutex<Option<String>>,
    /// Whether publishes go unanswered.
    pub(super) no_ack: AtomicBool,
    overflow_logged: AtomicBool,
}

impl Host {
    /// Starts a stream on its new `store`, or else on the log that it has in the folder.
    pub(crate) fn start(tenant: &Arc<Tenant>, entry: Entry, store: Option<Store>) -> Arc<Self> {
        let host = Arc::new(Self {
            id: entry.id,
            name: entry.config.name.clone(),
            engine: Arc::clone(&tenant.engine),
            tenant: Arc::clone(tenant),
            inbox: Mutex::default(),
            trouble: Mutex::default(),
            no_ack: AtomicBool::new(entry.config.no_ack),
            overflow_logged: AtomicBool::new(false),
            driver: Mutex::new(Driver::new(tenant, entry, store)),
        });
        host.driver.lock().attach(&host);
        host.signal(|_| {});
        host
    }

    pub(super) fn label(&self) -> Label<'_> {
        Label(self.tenant.name(), &self.name)
    }

    /// The context of a step in which nothing can be stored.
    pub(super) fn context<'a>(&'a self, now: Time, env: &'a mut Surroundings) -> Context<'a> {
        let owner = Owner { name: self.tenant.name(), limits: None, room: 0 };
        Context { now, room: 0, options: &self.engine.options, owner, env }
    }

    pub(super) fn set_quota(&self, quota: Arc<Quota>) {
        self.driver.lock().set_quota(quota);
    }

    pub(crate) fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Has the stream run `work`, after every input that it has received so far.
    pub(crate) fn call<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Stream, &mut Context<'_>) -> Result<T, ApiError> + Send + 'static,
    ) -> Ticket<T> {
        let ((answer, result), (tell, committed)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let call = Call {
            work: Box::new(move |stream| {
                // Nobody may be waiting any more.
                let _ = answer.send(stream.and_then(|(stream, cx)| work(stream, cx)));
            }),
            committed: tell,
        };
        let mut inbox = self.inbox.lock();
        if inbox.signals.closing.is_none() {
            inbox.put_call(call);
            self.wake(inbox);
        }
        Ticket { result, committed }
    }

    /// Gives it the entry that the catalog now has. It adopts that before its next input.
    pub(crate) fn reconfigure(self: &Arc<Self>, entry: Entry) {
        self.driver.lock().want(entry);
        self.signal(|_| {});
    }

    /// Tells it to answer what it has received, and stop. The ticket is for when it has.
    pub(crate) fn close(self: &Arc<Self>, why: Closing) -> Ticket<()> {
        let ((answer, result), (tell, committed)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
        self.driver.lock().on_closed(Box::new(move || {
            // Nobody may be waiting any more.
            let _ = (answer.send(Ok(())), tell.send(()));
        }));
        self.signal(|signals| signals.closing = Some(why));
        Ticket { result, committed }
    }

    /// Queues an API request, unless the stream is closing.
    pub(crate) fn request(
        self: &Arc<Self>,
        request: &Packet<'_>,
        from_link: bool,
    ) -> Result<Option<Stall>, ()> {
        let mut staged = Vec::new();
        Packet { tag: Input::Request as u8, ..*request }.encode(&mut staged);
        let contents = Contents { from_link, ..Contents::of(&staged) };
        let stall = self.enqueue(&mut staged, contents)?;
        self.refuse(&staged);
        Ok(stall)
    }

    pub(super) fn signal(self: &Arc<Self>, set: impl FnOnce(&mut Signals)) {
        let mut inbox = self.inbox.lock();
        set(&mut inbox.signals);
        inbox.note(true);
        self.wake(inbox);
    }

    /// Queues what has room, and leaves the rest in `staged`.
    fn enqueue(
        self: &Arc<Self>,
        staged: &mut Vec<u8>,
        contents: Contents,
    ) -> Result<Option<Stall>, ()> {
        let mut inbox = self.inbox.lock();
        if inbox.signals.closing.is_some() {
            return Err(());
        }
        let stall = inbox.put(staged, contents);
        self.wake(inbox);
        Ok(stall)
    }

    fn refuse(&self, staged: &[u8]) {
        if staged.is_empty() {
            return;
        }
        let closing = self.inbox.lock().signals.closing.is_some();
        if !closing && !self.overflow_logged.swap(true, Relaxed) {
            tracing::warn!("Stream {} is refusing messages: its queue is full", self.label());
        }
        let why = if closing { Refusal::closing() } else { Refusal::overloaded() };
        let answers = refusal::refuse_inputs(&self.name, self.no_ack.load(Relaxed), staged, &why);
        send_unattached(&self.tenant.account, &answers);
    }

    fn wake(self: &Arc<Self>, mut inbox: MutexGuard<'_, Inbox>) {
        let needed = inbox.claim();
        drop(inbox);
        if needed {
            let host = Arc::clone(self);
            self.engine.pool.spawn(move || host.run(None));
        }
    }

    /// Takes steps until there is nothing to do. A batch is whatever came during the last write.
    fn run(self: Arc<Self>, mut written: Option<Written>) {
        for steps in 1.. {
            let step = self.driver.lock().step(&self, written.take());
            let mut inbox = self.inbox.lock();
            if step.again {
                inbox.note(true);
            }
            match step.write {
                Some(sealed) if sealed.syncs => {
                    inbox.begin_sync();
                    self.wake(inbox);
                    written = Some(sealed.write.run());
                    self.inbox.lock().end_sync();
                }
                Some(sealed) => {
                    drop(inbox);
                    written = Some(sealed.write.run());
                }
                None if inbox.stay() => drop(inbox),
                None => return,
            }
            if steps % STEPS_PER_TURN == 0 && self.engine.pool.is_crowded() {
                let host = Arc::clone(&self);
                self.engine.pool.spawn(move || host.run(written));
                return;
            }
        }
    }

    /// Does upkeep on another thread, beside the stream's own work.
    pub(super) fn spawn_job(self: &Arc<Self>, job: Job) {
        let host = Arc::clone(self);
        self.engine.pool.spawn(move || {
            let done = job.run();
            host.driver.lock().job_ended(done);
            host.signal(|_| {});
        });
    }
}

/// A stream's presence in the account. The first byte of a subscription's sid is its [`Input`].
pub(super) struct Door(pub Arc<Host>);

impl Receiver for Door {
    #[inline]
    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        let message = delivery.envelope.shown();
        let mut tag = delivery.sid.first().copied().unwrap_or_default();
        let is_publish = tag == Input::Publish as u8;
        let reply = message.reply.map_or(&[][..], |reply| reply.as_bytes());
        // Only a stream of this account can send a dead letter, or say that one is stored. And what
        // a stream sends is no ack or request, whatever subject a client has chosen for it.
        let is_ours = delivery.origin == Kind::Internal;
        if is_publish && reply.starts_with(LETTER_PREFIX.as_bytes()) && is_ours {
            tag = Input::Letter as u8;
        } else if !is_publish && is_ours != (tag == Input::LetterAnswer as u8) {
            return;
        }
        // Permissions and exports bound only the subject that a message is routed by.
        let subject =
            if is_publish && is_ours { message.subject } else { delivery.envelope.route() };
        let stripped = requester::strip(message.headers);
        let packet = Packet {
            tag,
            route: if delivery.over_link { FROM_LINK } else { &[] },
            subject: subject.as_bytes(),
            reply,
            headers: stripped.as_deref().unwrap_or(message.headers),
            payload: message.payload,
        };
        packet.encode(stage.bytes());
    }

    fn accept(&self, stage: &mut Stage, _may_write: bool) -> Handover {
        let contents = Contents::of(stage.bytes());
        match self.0.enqueue(stage.bytes(), contents) {
            Ok(stall) if stage.bytes().is_empty() => stall.map_or(Handover::Done, Handover::Behind),
            // Refusals can be published only once the index has been released.
            _ => Handover::Reserved,
        }
    }

    fn complete(&self, stage: &mut Stage) -> Handover {
        self.0.refuse(stage.bytes());
        if Contents::of(stage.bytes()).from_link {
            return Handover::Done;
        }
        self.0.inbox.lock().stall().map_or(Handover::Done, Handover::Behind)
    }

    fn close(&self) {}
}
