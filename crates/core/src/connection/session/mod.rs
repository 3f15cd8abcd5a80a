//! What each frame from a client does. Bytes and the time go in; there is no I/O here but the
//! writes that a finished batch makes.
//!
//! Frames are taken in runs of one sort, so that the index is locked once for all the publishes of a
//! read, and once for a burst of subscriptions. Each run ends before the next frame is looked at,
//! which is why staging never shows.

mod admission;
mod handshake;
mod publish;
mod subscribe;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use gnatwire_proto::{ClientFrame, DecodeError, Decoded, Limits, Line, ServerFrame};
use tokio::time::Instant;

use self::admission::{Admission, Standing};
use self::handshake::Terms;
use super::feed::Feed;
use super::greeting::Hello;
use super::{Peer, trace};
use crate::access::Guard;
use crate::link::{Due, Input, Keepalive, Outlet, OutletLimits, Parsed, Protocol, Rest};
use crate::options::LONGEST_TIME;
use crate::routing::{Attachment, Stall};
use crate::stats::ConnectionInfo;
use crate::{Broker, CloseReason, Options};

/// The most that is read at once from a connection that has not been let in.
const STRANGER_READ: usize = 4 << 10;
/// The most runs in one turn. Each may have written to many sockets.
const MOST_RUNS: usize = 64;
/// A connection's refusals that come closer together are debug lines, so it cannot flood the log.
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Session {
    broker: Broker,
    peer: Arc<Peer>,
    feed: Arc<Feed>,
    options: Arc<Options>,
    /// The broker's generation when the options were last taken.
    generation: u64,
    hello: Hello,
    terms: Terms,
    admission: Admission,
    guard: Guard,
    keepalive: Keepalive,
    /// Set when a receiver of our messages is falling behind.
    stall: Option<Stall>,
    last_logged_refusal: Option<Instant>,
}

/// The frames of one turn.
struct Frames<'a> {
    input: Input<'a>,
    unread: &'a [u8],
    limits: Limits,
}

impl<'a> Frames<'a> {
    /// The next frame, if it is whole and `wanted` makes something of it.
    #[inline(always)]
    fn next_if<T>(&mut self, wanted: impl FnOnce(ClientFrame<'a>) -> Option<T>) -> Option<T> {
        let Ok(Decoded::Frame(frame, len)) = ClientFrame::decode(self.unread, self.limits) else {
            return None;
        };
        let made = wanted(frame)?;
        self.unread = &self.unread[len..];
        Some(made)
    }
}

/// Whether a turn may go on after a run.
#[derive(PartialEq, Eq)]
enum Turn {
    GoesOn,
    Spent,
}

impl Protocol for Session {
    fn poll_ready(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        let generation = self.broker.shared().generation.load(Ordering::Acquire);
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.take_options();
            self.take_limits();
        }
        ready!(self.poll_admission(cx, now));
        self.settle();
        Poll::Ready(())
    }

    fn receive(&mut self, input: Input<'_>, now: Instant) -> Result<Parsed, CloseReason> {
        self.keepalive.heard(now);
        let limits = Limits::new(self.options.max_control_line, self.admission.max_payload);
        let mut frames = Frames { input, unread: input.bytes, limits };
        let peer = Arc::clone(&self.peer);
        let rest = match peer.attachment.get() {
            Some(attachment) => self.take_runs(attachment, &mut frames, now)?,
            None => self.hear_stranger(&mut frames, now)?,
        };
        Ok(Parsed { len: input.bytes.len() - frames.unread.len(), rest, stall: self.stall.take() })
    }

    fn held_back(&mut self, now: Instant) {
        self.keepalive.heard(now);
    }

    fn keep_alive(&mut self, now: Instant) -> Instant {
        self.check_deadline(now);
        match self.keepalive.poll(now) {
            Due::Stale => self.peer.outlet.request_close(CloseReason::Stale),
            // Clients that are still in their handshake would take a ping for its answer.
            Due::Ping if self.terms.connected && self.admission.is_admitted() => {
                self.feed.send(ServerFrame::Ping);
            }
            Due::Ping | Due::Nothing => {}
        }
        let due = self.keepalive.deadline();
        self.admission.deadline.map_or(due, |deadline| deadline.min(due))
    }

    fn read_limit(&self) -> usize {
        if self.admission.is_admitted() { usize::MAX } else { STRANGER_READ }
    }

    /// Takes the connection out of routing and out of the count.
    fn closed(&mut self, reason: CloseReason) {
        let Self { broker, peer, options, .. } = &*self;
        let last = peer.info();
        peer.attachment.get().inspect(|attachment| attachment.clear());
        match reason {
            CloseReason::SlowConsumerPending => tracing::warn!(
                "{peer} - Slow Consumer Detected: MaxPending of {} Exceeded",
                options.max_pending
            ),
            CloseReason::SlowConsumerDeadline => tracing::warn!(
                "{peer} - Slow Consumer Detected: WriteDeadline of {:?} exceeded with {} bytes",
                options.write_deadline,
                last.pending_bytes
            ),
            CloseReason::MaxConnections | CloseReason::MaxAccountConnections
                if broker.may_log_refusal() =>
            {
                tracing::error!("{peer} - {}", reason.error_text().unwrap_or_default());
            }
            _ => {}
        }
        tracing::debug!("{peer} - Client connection closed: {reason}");
        broker.shared().registry.retire(last, reason, options.max_closed_clients);
        reason.error_text().inspect(|text| self.send_error(text));
        self.admission.leave();
        self.generation = u64::MAX;
        self.settle();
    }
}

impl Session {
    /// Registers a connection, if it `has_room`, and greets it unless it `is_told` already.
    pub(super) fn open(
        broker: Broker,
        outlet: Arc<Outlet>,
        hello: Hello,
        has_room: bool,
        is_told: bool,
    ) -> Self {
        let (now, options) = (Instant::now(), broker.options());
        let info = ConnectionInfo::new(hello.id, &hello.arrival);
        let peer = Arc::new(Peer::new(Arc::clone(&outlet), info, now));
        tracing::debug!("{peer} - Client connection created");
        match has_room {
            true => broker.shared().registry.admit(&peer),
            false => outlet.request_close(CloseReason::MaxConnections),
        }
        if broker.is_closed() {
            outlet.request_close(CloseReason::ServerShutdown);
        }
        let timeout = hello.challenge.as_deref().map(|(challenge, _)| challenge.timeout);
        let mut session = Self {
            generation: broker.shared().generation.load(Ordering::Acquire),
            keepalive: Keepalive::new(now, options.ping_interval, options.ping_max),
            broker,
            peer,
            feed: Arc::new(Feed::new(outlet)),
            options,
            hello,
            terms: Terms::default(),
            admission: Admission::new(timeout.map(|timeout| now + timeout.min(LONGEST_TIME))),
            guard: Guard::default(),
            stall: None,
            last_logged_refusal: None,
        };
        session.take_options();
        if !is_told {
            session.send_info(false);
        }
        if timeout.is_none() {
            session.begin_judging(now);
        }
        session
    }

    fn take_options(&mut self) {
        self.options = self.broker.options();
        self.peer.outlet.configure(OutletLimits::from(&*self.options));
        let interval = self.hello.arrival.ping_interval.unwrap_or(self.options.ping_interval);
        self.keepalive.configure(interval, self.options.ping_max);
    }

    /// Takes a `CONNECT`. Any other frame is left for later, and is a login with no credentials.
    fn hear_stranger(
        &mut self,
        frames: &mut Frames<'_>,
        now: Instant,
    ) -> Result<Rest, CloseReason> {
        match ClientFrame::decode(frames.unread, frames.limits) {
            Ok(Decoded::Frame(ClientFrame::Connect(json), len)) => {
                frames.unread = &frames.unread[len..];
                self.connect(json, now)?;
            }
            Ok(Decoded::Incomplete(None)) => return Ok(Rest::Unsized),
            Err(DecodeError::ControlLineTooLong) => return Err(CloseReason::MaxControlLine),
            _ => {}
        }
        if matches!(self.admission.standing, Standing::Stranger) {
            self.begin_judging(now);
        }
        Ok(if frames.unread.is_empty() { Rest::Unsized } else { Rest::Postponed })
    }

    fn take_runs(
        &mut self,
        attachment: &Attachment,
        frames: &mut Frames<'_>,
        now: Instant,
    ) -> Result<Rest, CloseReason> {
        for _ in 0..MOST_RUNS {
            if frames.unread.is_empty() {
                break;
            }
            let (frame, len) = match ClientFrame::decode(frames.unread, frames.limits) {
                Ok(Decoded::Frame(frame, len)) => (frame, len),
                Ok(Decoded::Incomplete(len)) => return Ok(len.map_or(Rest::Unsized, Rest::Sized)),
                Err(error) => {
                    tracing::error!("{} - Cannot read from the client: {error}", self.peer);
                    return Err(CloseReason::of_decode_error(error));
                }
            };
            if !matches!(frame, ClientFrame::Ping | ClientFrame::Pong) {
                self.peer.profile.lock().last_activity = now;
            }
            let turn = match frame {
                ClientFrame::Publish(_) => self.publish_run(attachment, frames, now)?,
                ClientFrame::Subscribe { .. } | ClientFrame::Unsubscribe { .. } => {
                    self.subscribe_run(attachment, frames, now)
                }
                _ => {
                    frames.unread = &frames.unread[len..];
                    self.control(frame, now)?;
                    Turn::GoesOn
                }
            };
            if turn == Turn::Spent {
                break;
            }
        }
        Ok(if frames.unread.is_empty() { Rest::Unsized } else { Rest::Postponed })
    }

    fn control(&mut self, frame: ClientFrame<'_>, now: Instant) -> Result<(), CloseReason> {
        match frame {
            ClientFrame::Connect(json) => return self.connect(json, now),
            ClientFrame::Ping => {
                self.trace(frame);
                self.feed.send(ServerFrame::Pong);
                self.finish_handshake();
            }
            ClientFrame::Pong => {
                self.trace(frame);
                if let Some(rtt) = self.keepalive.ponged(now) {
                    self.peer.profile.lock().info.rtt = Some(rtt);
                }
            }
            ClientFrame::Error(text) => {
                tracing::error!("{} - Client Error {text:?}", self.peer);
                return Err(CloseReason::ClientError);
            }
            _ => {}
        }
        Ok(())
    }

    /// Answers a frame with an error that leaves the connection open.
    #[cold]
    fn refuse(&mut self, error: &dyn std::error::Error, now: Instant) {
        self.send_error(&error.to_string());
        if self.last_logged_refusal.is_none_or(|last| now - last >= REFUSAL_LOG_INTERVAL) {
            self.last_logged_refusal = Some(now);
            tracing::error!("{} - {error}", self.peer);
        } else {
            tracing::debug!("{} - {error}", self.peer);
        }
    }

    fn send_error(&self, text: &str) {
        self.feed.send(ServerFrame::Error(Line::first_of(text)));
    }

    fn acknowledge(&self) {
        if self.terms.verbose {
            self.feed.send(ServerFrame::Ok);
        }
    }

    #[inline(always)]
    fn trace(&self, frame: ClientFrame<'_>) {
        if tracing::level_enabled!(tracing::Level::TRACE) {
            trace::inbound(&self.peer, frame, &self.options);
        }
    }
}
