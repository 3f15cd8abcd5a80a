//! A link's task: it reads frames, tells interest and keeps time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};
use std::time::Duration;

use gnatwire_core::CloseReason;
use gnatwire_core::link::{Input, Parsed, Protocol, Rest};
use gnatwire_core::routing::Site;
use gnatwire_proto::{DecodeError, Decoded, Limits, LinkFrame, LinkInfo, LinkInterest, Token};
use gnatwire_subject::Filter;
use tokio::time::Instant;

use super::patience::Patience;
use super::pings::{Due, Pings};
use super::{Errands, LONGEST_LINE, Link, Role, detour, outlet_limits, run};
use crate::Reason;
use crate::reason::quote;
use crate::shared::Shared;

/// A dead link loses messages until it is noticed, so it is pinged sooner than a client.
const LONGEST_PING_INTERVAL: Duration = Duration::from_secs(30);
/// How many runs and other frames one turn takes, before other tasks get the thread.
const STEPS_PER_TURN: usize = 1024;
/// How soon the task looks again for room to tell interest.
const ROOM_PAUSE: Duration = Duration::from_millis(2);
/// Any client can publish what is too large for the peer, so that is logged at most this often.
const REPORT_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Session<R: Role> {
    shared: Arc<Shared>,
    link: Arc<Link>,
    role: R,
    pings: Pings,
    /// The peer's pings that wait for the backlog of interest.
    pongs_owed: usize,
    patience: Patience,
    last_report: Option<Instant>,
    limits: Limits,
    /// The site that a frame last named.
    site: Option<Site>,
}

impl<R: Role> Session<R> {
    pub(super) fn new(shared: Arc<Shared>, link: Arc<Link>, role: R, pings: u64) -> Self {
        let pings = Pings::new(Instant::now(), pings);
        let (pongs_owed, patience, last_report, limits, site) = Default::default();
        Self { shared, link, role, pings, pongs_owed, patience, last_report, limits, site }
    }

    fn refresh(&mut self, now: Instant) -> Result<(), Reason> {
        let Self { link, role, .. } = self;
        if link.broker.is_closed() {
            return Err(Reason::Shutdown);
        }
        role.refresh(link)?;
        let (options, tuning) = (link.broker.options(), link.tuning.lock().clone());
        let interval = options.ping_interval.min(LONGEST_PING_INTERVAL);
        let most_unanswered = tuning.ping_max.unwrap_or(options.ping_max);
        self.pings.configure(now, tuning.ping_interval.unwrap_or(interval), most_unanswered);
        // The peer has held its own clients to its own `max_payload`.
        self.limits = Limits::new(LONGEST_LINE.max(options.max_control_line), options.max_pending);
        link.outlet.configure(outlet_limits(&link.broker, &tuning));
        link.announcer.set_max_pending(options.max_pending);
        link.lanes.lock().review(link, |account| role.tells_of(account))
    }

    fn run_errands(&mut self, now: Instant) {
        let link = &self.link;
        link.asked.store(false, Ordering::Release);
        let mut errands = link.errands.lock();
        let Errands { probe, mut flushes } = std::mem::take(&mut *errands);
        // A poke may bring accounts, and so interest, that a flush must cover.
        if !flushes.is_empty() && (link.announcer.is_due() || link.poked.load(Ordering::Acquire)) {
            errands.flushes = std::mem::take(&mut flushes);
            link.asked.store(true, Ordering::Release);
        }
        drop(errands);
        if (probe && self.pings.probe(now)) || !flushes.is_empty() {
            self.pings.pinged(now, flushes);
            link.outlet.send(b"PING\r\n");
        }
    }

    /// gnatwire takes a pong to mean that it has been told all interest. nats-server is not kept
    /// waiting, as it would take the link for dead.
    fn answer_pings(&mut self) {
        let link = &self.link;
        if self.pongs_owed > 0 && !(link.spec.is_gnatwire && link.announcer.has_backlog()) {
            let pongs = self.pongs_owed.min(STEPS_PER_TURN);
            link.send(&b"PONG\r\n".repeat(pongs));
            self.pongs_owed -= pongs;
        }
    }

    #[cold]
    fn report_oversize(&mut self, now: Instant) {
        let link = &self.link;
        link.has_oversize.store(false, Ordering::Relaxed);
        if self.last_report.is_none_or(|last| now - last >= REPORT_PAUSE) {
            self.last_report = Some(now);
            tracing::warn!(
                "{link} - A message was kept from the peer, or from some of its queue groups: it \
                 exceeds the peer's max_payload, or its line exceeds {} bytes",
                link.spec.longest_line
            );
        }
    }

    fn parse(&mut self, input: Input<'_>, now: Instant) -> Result<Parsed, Reason> {
        let (mut len, mut is_active) = (0, false);
        let (mut steps, mut prepared) = (0..STEPS_PER_TURN, 0);
        let rest = loop {
            let bytes = &input.bytes[len..];
            let decoded = LinkFrame::decode(bytes, self.link.spec.dialect, self.limits);
            let (frame, size) = match decoded.map_err(|error| self.blame(error, bytes))? {
                Decoded::Incomplete(size) => break size.map_or(Rest::Unsized, Rest::Sized),
                Decoded::Frame(..) if steps.next().is_none() => break Rest::Postponed,
                Decoded::Frame(frame, size) => (frame, size),
            };
            is_active |= !matches!(frame, LinkFrame::Ping | LinkFrame::Pong);
            if tracing::level_enabled!(tracing::Level::TRACE) {
                let is_secret = matches!(frame, LinkFrame::Connect(_));
                trace(&self.link, "<<-", if is_secret { b"CONNECT" } else { bytes });
            }
            let LinkFrame::Message(message) = frame else {
                self.handle(frame, now)?;
                len += size;
                continue;
            };
            let site = self.site(message.origin).or_else(|| self.link.spec.site.clone());
            let mut input = input;
            input.bytes = bytes;
            let Self { shared, link, role, limits, .. } = self;
            if len >= prepared && detour::is_request(&message.message) {
                prepared = len + detour::prepare(shared, link, bytes, *limits, now);
            }
            let run = if detour::is_reply(&message.message) {
                detour::deliver(shared, link, input, (message, size))
            } else {
                let prepared = prepared.saturating_sub(len);
                run::route(link, role, input, (message, size), site, *limits, prepared)
            };
            len += run.len;
            self.patience.routed(run.len, run.stall);
            if run.is_spent || self.patience.is_pausing() {
                steps = 0..0;
            }
        };
        if is_active {
            self.link.vitals.lock().active = now;
        }
        Ok(Parsed { len, rest, stall: None })
    }

    #[inline(never)]
    fn handle(&mut self, frame: LinkFrame<'_>, now: Instant) -> Result<(), Reason> {
        let link = &self.link;
        match frame {
            LinkFrame::Subscribe { interest, weight } => {
                if self.role.wanted(link, &interest)? {
                    self.note(&interest, weight)?;
                }
            }
            LinkFrame::Unsubscribe(interest) => self.note(&interest, 0)?,
            LinkFrame::Ping => {
                self.pongs_owed = self.pongs_owed.saturating_add(1);
                self.answer_pings();
            }
            LinkFrame::Pong => {
                if let Some(rtt) = self.pings.ponged(now) {
                    link.vitals.lock().rtt = Some(rtt);
                    link.level.iter().for_each(|level| level.observe(rtt));
                    self.role.measured(link, rtt);
                }
            }
            LinkFrame::Ok => {}
            LinkFrame::Error(text) => self.role.error(link, quote(&text))?,
            LinkFrame::Info(json) => {
                let unreadable =
                    |e| Reason::Protocol(format!("the peer's INFO cannot be read: {e}"));
                self.role.info(link, LinkInfo::from_json(&json).map_err(unreadable)?)?;
            }
            frame => self.role.other(link, frame)?,
        }
        Ok(())
    }

    /// Notes the peer's `weight` for `interest`. What no client of ours could subscribe to is passed
    /// over: a client of the peer must not be able to break the link.
    fn note(&mut self, interest: &LinkInterest<'_>, weight: u32) -> Result<(), Reason> {
        fn text(token: Token<'_>) -> Option<&str> {
            str::from_utf8(token.as_bytes()).ok().filter(|_| super::sender::is_printable(&token))
        }
        let (site, link) = (self.site(interest.origin), &self.link);
        let filter = text(interest.filter).and_then(|filter| Filter::new(filter).ok());
        let queue = interest.queue.map_or(Some(None), |queue| text(queue).map(Some));
        match (run::account_name(link, interest.account), filter, queue) {
            (Some(account), Some(filter), Some(queue)) => {
                let added = link.lanes.lock().add(link, account, filter, queue, site, weight);
                match added {
                    Err(Reason::TooMuchInterest) => self.role.wants_too_much(interest),
                    added => added,
                }
            }
            _ => {
                tracing::debug!("{link} - Ignored a subscription to {:?}", interest.filter);
                Ok(())
            }
        }
    }

    fn site(&mut self, origin: Option<Token<'_>>) -> Option<Site> {
        let origin = origin?;
        if self.site.as_ref().is_none_or(|site| site.name().as_bytes() != &*origin) {
            self.site = Some(Site::new(quote(&origin)));
        }
        self.site.clone()
    }

    #[cold]
    fn blame(&self, error: DecodeError, bytes: &[u8]) -> Reason {
        let (text, reason) = match error {
            DecodeError::PayloadTooLarge { .. } => {
                ("Maximum Payload Violation", CloseReason::MaxPayload.into())
            }
            DecodeError::ControlLineTooLong => {
                ("maximum control line exceeded", CloseReason::MaxControlLine.into())
            }
            _ => {
                let operation = bytes.split(u8::is_ascii_whitespace).next().unwrap_or_default();
                let operation = quote(&operation[..operation.len().min(8)]);
                (
                    "Unknown Protocol Operation",
                    Reason::Protocol(format!("{error} at {operation:?}")),
                )
            }
        };
        self.link.send_error(text);
        reason
    }
}

impl<R: Role> Protocol for Session<R> {
    fn poll_ready(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        let mut ready = Poll::Ready(Ok(()));
        if self.link.poked.load(Ordering::Acquire) {
            self.link.poked.swap(false, Ordering::AcqRel);
            ready = Poll::Ready(self.refresh(now));
        }
        if ready == Poll::Ready(Ok(())) {
            ready = self.role.poll_ready(&self.link, cx);
        }
        if let Poll::Ready(Err(reason)) = ready {
            self.link.close(reason);
            return Poll::Pending;
        }
        self.link.announcer.tell_some(&self.link.outlet);
        if self.link.asked.load(Ordering::Acquire) {
            self.run_errands(now);
        }
        self.answer_pings();
        if self.link.has_oversize.load(Ordering::Relaxed) {
            self.report_oversize(now);
        }
        if ready.is_ready() { self.patience.poll(cx) } else { Poll::Pending }
    }

    fn receive(&mut self, input: Input<'_>, now: Instant) -> Result<Parsed, CloseReason> {
        self.pings.heard();
        self.parse(input, now).map_err(|reason| {
            self.link.close(reason);
            CloseReason::ServerShutdown
        })
    }

    fn keep_alive(&mut self, now: Instant) -> Instant {
        match self.pings.poll(now) {
            Due::Nothing => {}
            Due::Ping => self.link.outlet.send(b"PING\r\n"),
            Due::Stale => self.link.refuse("Stale Connection", CloseReason::Stale.into()),
        }
        let is_due = self.link.announcer.is_due()
            || self.pongs_owed > 0
            || self.link.asked.load(Ordering::Acquire);
        let sooner = [is_due.then(|| now + ROOM_PAUSE), self.link.sweep_returns(now)];
        sooner.into_iter().flatten().fold(self.pings.deadline(), Instant::min)
    }

    fn held_back(&mut self, _now: Instant) {
        self.pings.heard();
    }

    fn closed(&mut self, cause: CloseReason) {
        let Self { shared, link, role, .. } = self;
        link.close(cause.into());
        link.lanes.lock().close();
        let (peer, reason) = (&link.peer, link.reason.get_or_init(|| cause.into()));
        if reason.is_routine() {
            tracing::info!("{link} - {} connection closed: {reason}", peer.kind);
        } else {
            tracing::warn!("{link} - {} connection closed: {reason}", peer.kind);
        }
        shared.retire(link, reason);
        role.closed(link, reason);
        link.ended.cancel();
    }
}

/// Logs the first line of `frame`.
#[cold]
pub(super) fn trace(link: &Link, arrow: &str, frame: &[u8]) {
    let line = frame.split(|&byte| matches!(byte, b'\r' | b'\n')).next().unwrap_or_default();
    tracing::trace!("{link} - {arrow} [{}]", quote(line));
}
