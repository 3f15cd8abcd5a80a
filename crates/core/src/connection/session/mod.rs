//! What each frame from a client does. Bytes and the time go in; there is no I/O here but the
//! writes that a finished batch makes.
//!
//! Frames are taken in runs of one sort, so that the index is locked once for all the publishes of a
//! read, and once for a burst of subscriptions. Each run ends before the next frame is looked at,
//! which is why staging never shows.

mod handshake;
mod publish;
mod subscribe;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gnatwire_proto::{ClientFrame, Decoded, Limits, Line, ServerFrame};
use tokio::time::Instant;

use self::handshake::Terms;
use super::inbound::{Input, Parsed, Rest};
use super::keepalive::{Due, Keepalive};
use super::{Arrival, CloseReason, Peer, trace};
use crate::Options;
use crate::broker::Shared;
use crate::routing::Stall;

/// The most runs in one turn. Each may have written to many sockets.
const MOST_RUNS: usize = 64;
/// A connection's refusals that come closer together are debug lines, so it cannot flood the log.
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Session {
    pub(super) shared: Arc<Shared>,
    pub(super) peer: Arc<Peer>,
    pub(super) options: Arc<Options>,
    /// The broker's generation when the options were last taken.
    generation: u64,
    arrival: Arrival,
    terms: Terms,
    pub(super) keepalive: Keepalive,
    /// Set when a receiver of our messages is falling behind.
    pub(super) stall: Option<Stall>,
    /// The stream has ended, or has had a frame after which nothing can be trusted.
    pub(super) input_ended: bool,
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

impl Session {
    /// Greets the client.
    pub(super) fn new(
        shared: Arc<Shared>,
        peer: Arc<Peer>,
        arrival: Arrival,
        now: Instant,
    ) -> Self {
        let generation = shared.generation.load(Ordering::Acquire);
        let options = shared.options.load_full();
        peer.outlet.configure(&options);
        let (terms, keepalive) = (Terms::default(), Keepalive::new(now));
        let mut session = Self {
            shared,
            peer,
            options,
            generation,
            arrival,
            terms,
            keepalive,
            stall: None,
            input_ended: false,
            last_logged_refusal: None,
        };
        session.send_info(false);
        session
    }

    /// Catches up with a reload or with lame duck mode.
    pub(super) fn refresh(&mut self) {
        let generation = self.shared.generation.load(Ordering::Acquire);
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.options = self.shared.options.load_full();
            self.peer.outlet.configure(&self.options);
            self.update_info();
        }
    }

    /// Sends a ping if one is due, and returns when to call again.
    pub(super) fn keep_alive(&mut self, now: Instant) -> Instant {
        match self.keepalive.poll(now, &self.options) {
            Due::Stale => self.peer.outlet.request_close(CloseReason::Stale),
            // Clients that are still in their handshake would take a ping for its answer.
            Due::Ping if self.terms.connected => self.peer.outlet.send(ServerFrame::Ping),
            Due::Ping | Due::Nothing => {}
        }
        self.keepalive.deadline(&self.options)
    }

    /// Acts on as many frames as one turn has time for. A fatal one closes the outlet.
    pub(super) fn receive(&mut self, input: Input<'_>, now: Instant) -> Parsed {
        self.keepalive.heard(now);
        let limits = Limits::new(self.options.max_control_line, self.options.max_payload);
        let mut frames = Frames { input, unread: input.bytes, limits };
        match self.take_runs(&mut frames, now) {
            Ok(rest) => Parsed { len: input.bytes.len() - frames.unread.len(), rest },
            Err(reason) => {
                self.end_input(reason);
                Parsed { len: input.bytes.len(), rest: Rest::Unsized }
            }
        }
    }

    fn take_runs(&mut self, frames: &mut Frames<'_>, now: Instant) -> Result<Rest, CloseReason> {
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
                ClientFrame::Publish(_) => self.publish_run(frames, now)?,
                ClientFrame::Subscribe { .. } | ClientFrame::Unsubscribe { .. } => {
                    self.subscribe_run(frames, now)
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
                self.peer.outlet.send(ServerFrame::Pong);
                self.finish_handshake();
            }
            ClientFrame::Pong => {
                self.trace(frame);
                if let Some(rtt) = self.keepalive.ponged(now) {
                    self.peer.profile.lock().rtt = Some(rtt);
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

    pub(super) fn end_input(&mut self, reason: CloseReason) {
        self.input_ended = true;
        self.peer.outlet.request_close(reason);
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

    pub(super) fn send_error(&self, text: &str) {
        self.peer.outlet.send(ServerFrame::Error(Line::first_of(text)));
    }

    fn acknowledge(&self) {
        if self.terms.verbose {
            self.peer.outlet.send(ServerFrame::Ok);
        }
    }

    #[inline(always)]
    fn trace(&self, frame: ClientFrame<'_>) {
        if tracing::level_enabled!(tracing::Level::TRACE) {
            trace::inbound(&self.peer, frame, &self.options);
        }
    }
}
