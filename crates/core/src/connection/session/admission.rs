//! Letting a connection in, and judging it again when the rules change.
//!
//! Until it is in, a connection may send one protocol line, is read a few kilobytes at a time, and
//! has its authenticator's timeout for all of it. While it is being judged, nothing is read.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use gnatwire_proto::TokenBuf;
use tokio::time::Instant;

use super::Session;
use crate::access::{Authenticator, Credentials, Denial, Grant, Guard, Login};
use crate::options::LONGEST_TIME;
use crate::routing::{Attachment, Kind, Seat};
use crate::{CloseReason, Violation};

/// All connections are reviewed at once, and may have to queue for their authenticator.
const REVIEW_TIME: Duration = Duration::from_secs(60);

type Verdict = Pin<Box<dyn Future<Output = Result<Grant, Denial>> + Send>>;

pub(super) enum Standing {
    /// It has yet to say who it is.
    Stranger,
    Judging(Verdict),
    Admitted,
    Refused,
}

/// Who a connection is, and what follows from that.
pub(super) struct Admission {
    pub(super) standing: Standing,
    /// When a stranger or a verdict is out of time, or else when the grant expires.
    pub(super) deadline: Option<Instant>,
    /// Kept even where nobody asks for them, as a reload may start to.
    pub(super) credentials: Option<Box<Credentials>>,
    /// None is the default grant.
    grant: Option<Arc<Grant>>,
    seat: Option<Seat>,
    /// The broker's access generation under which it was last judged.
    generation: u64,
    pub(super) max_payload: usize,
    pub(super) max_subscriptions: usize,
}

impl Admission {
    pub(super) fn new(deadline: Option<Instant>) -> Self {
        Self {
            standing: Standing::Stranger,
            deadline,
            credentials: None,
            grant: None,
            seat: None,
            generation: 0,
            max_payload: 0,
            max_subscriptions: 0,
        }
    }

    pub(super) fn is_admitted(&self) -> bool {
        matches!(self.standing, Standing::Admitted)
    }

    pub(super) fn leave(&mut self) {
        (self.standing, self.seat) = (Standing::Refused, None);
    }
}

impl Session {
    /// Starts judging the connection by its credentials, for the first time or again.
    pub(super) fn begin_judging(&mut self, now: Instant) {
        self.admission.generation = self.broker.access_generation();
        let Some(authenticator) = self.broker.authenticator() else {
            return self.conclude(Ok(Grant::default()), now);
        };
        let is_review = self.peer.attachment.get().is_some();
        let held = is_review.then(|| self.admission.grant.as_deref().cloned().unwrap_or_default());
        if is_review || self.admission.deadline.is_none() {
            let timeout = authenticator.challenge(self.hello.arrival.connection_type).timeout;
            let least = if is_review { REVIEW_TIME } else { Duration::ZERO };
            self.admission.deadline = Some(now + timeout.clamp(least, LONGEST_TIME));
        }
        self.admission.standing = Standing::Judging(judge(authenticator, self.login(), held));
    }

    fn login(&self) -> Login {
        let (arrival, info) = (&self.hello.arrival, &self.peer.profile.lock().info);
        let mut credentials = self.admission.credentials.as_deref().cloned().unwrap_or_default();
        arrival.cookies.as_deref().inspect(|cookies| credentials.fill_from(cookies));
        let nonce = self.hello.challenge.as_deref().map(|(_, nonce)| nonce.clone());
        let nonce = nonce.unwrap_or_default();
        if nonce.is_empty() {
            // It was given nothing to sign, so a signature proves nothing.
            credentials.signature = Default::default();
        }
        Login {
            credentials,
            nonce,
            connection_type: arrival.connection_type,
            address: arrival.peer,
            tls: arrival.tls.clone(),
            client_id: self.peer.id,
            name: info.name.clone(),
            lang: info.lang.clone(),
            version: info.version.clone(),
        }
    }

    /// Ready once the connection may be read: it is a stranger, or is in under the rules in force.
    pub(super) fn poll_admission(&mut self, cx: &mut Context<'_>, now: Instant) -> Poll<()> {
        loop {
            self.check_deadline(now);
            match &mut self.admission.standing {
                Standing::Refused => return Poll::Pending,
                Standing::Stranger => return Poll::Ready(()),
                Standing::Judging(verdict) => {
                    let verdict = ready!(verdict.as_mut().poll(cx));
                    self.keepalive.heard(now);
                    self.conclude(verdict, now);
                }
                Standing::Admitted => {
                    if self.admission.generation == self.broker.access_generation() {
                        return Poll::Ready(());
                    }
                    self.begin_judging(now);
                }
            }
        }
    }

    pub(super) fn check_deadline(&mut self, now: Instant) {
        if self.admission.deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.turn_away(match self.admission.is_admitted() {
                true => CloseReason::AuthenticationExpired,
                false => CloseReason::AuthenticationTimeout,
            });
        }
    }

    fn conclude(&mut self, verdict: Result<Grant, Denial>, now: Instant) {
        let is_first = self.peer.attachment.get().is_none();
        let admitted = verdict.map_err(|denial| self.explain(&denial, is_first));
        match admitted.and_then(|grant| self.admit(grant, now)) {
            Ok(()) if is_first && self.terms.connected => self.welcome(),
            Ok(()) => {}
            Err(reason) => self.turn_away(reason),
        }
    }

    /// Logs a denial. A newcomer is not told which of its credentials' faults was found.
    fn explain(&self, denial: &Denial, is_first: bool) -> CloseReason {
        let why = denial.to_string();
        match self.broker.may_log_refusal() {
            true => tracing::error!("{} - authentication error: {why:?}", self.peer),
            false => tracing::debug!("{} - authentication error: {why:?}", self.peer),
        }
        match denial {
            Denial::Expired if !is_first => CloseReason::AuthenticationExpired,
            Denial::Revoked if !is_first => CloseReason::Revoked,
            Denial::AccountExpired if !is_first => CloseReason::AccountExpired,
            _ => CloseReason::AuthorizationViolation,
        }
    }

    fn turn_away(&mut self, reason: CloseReason) {
        self.admission.standing = Standing::Refused;
        self.peer.outlet.request_close(reason);
    }

    fn admit(&mut self, grant: Grant, now: Instant) -> Result<(), CloseReason> {
        let peer = Arc::clone(&self.peer);
        let refuse = |why: &str| self.explain(&Denial::Refused(why.to_owned()), true);
        let left = grant.expires.map(|at| at.duration_since(SystemTime::now()));
        let left = left
            .transpose()
            .map_err(|_| self.explain(&Denial::Expired, peer.attachment.get().is_none()))?;
        let attachment = match peer.attachment.get() {
            Some(held) if held.account().name() == grant.account => held,
            Some(_) => return Err(refuse("its account has changed")),
            None => {
                let account = self.broker.account(&grant.account);
                let account = account.ok_or_else(|| refuse("its account does not exist"))?;
                let seat = account.seat(Kind::Client).ok_or(CloseReason::MaxAccountConnections)?;
                self.admission.seat = Some(seat);
                peer.attachment.get_or_init(|| account.attach(self.feed.clone(), Kind::Client))
            }
        };
        let held = self.admission.grant.as_ref().and_then(|held| held.permissions.as_ref());
        if held != grant.permissions.as_ref() {
            self.restrict(attachment, Guard::new(grant.permissions.as_ref()), now);
        }
        let mut profile = peer.profile.lock();
        (profile.info.account, profile.info.user) = (grant.account.clone(), grant.user.clone());
        self.admission.grant = (grant != Grant::default()).then(|| Arc::new(grant));
        profile.grant.clone_from(&self.admission.grant);
        drop(profile);
        self.admission.deadline = left.map(|left| now + left.min(LONGEST_TIME));
        self.admission.standing = Standing::Admitted;
        self.take_limits();
        Ok(())
    }

    /// Puts new permissions in force, and ends the subscriptions that they do not allow.
    fn restrict(&mut self, attachment: &Attachment, mut guard: Guard, now: Instant) {
        let mut edit = attachment.edit();
        guard.succeed(&self.guard);
        edit.screen(guard.screen());
        self.feed.set_permits(guard.permits());
        let withdrawn = edit.withdraw(|filter, queue| !guard.allows_filter(filter, queue));
        drop(edit);
        self.guard = guard;
        for (sid, filter) in withdrawn {
            let sid = TokenBuf::as_token(&sid);
            self.refuse(&Violation::withdrawn(&filter, &String::from_utf8_lossy(&sid)), now);
        }
    }

    /// Works out the tightest of the server's, the account's and the user's limits.
    pub(super) fn take_limits(&mut self) {
        let Some(attachment) = self.peer.attachment.get() else { return };
        let (account, grant) = (attachment.account().limits(), self.admission.grant.as_deref());
        let least = |limits: [Option<usize>; 2]| limits.into_iter().flatten().min();
        let payload = least([account.max_payload, grant.and_then(|grant| grant.max_payload)]);
        let most = least([account.max_subscriptions, grant.and_then(|g| g.max_subscriptions)]);
        self.admission.max_payload = self.options.max_payload.min(payload.unwrap_or(usize::MAX));
        self.admission.max_subscriptions =
            least([most, self.options.max_subscriptions.map(usize::from)]).unwrap_or(usize::MAX);
        if most.is_some_and(|most| attachment.subscription_count() > most) {
            self.turn_away(CloseReason::MaxSubscriptions);
        }
        self.update_info();
    }

    /// Lets whoever waits for a reload to take hold know that it has, here.
    pub(super) fn settle(&self) {
        if !self.peer.has_settled(self.generation) {
            self.peer.settled.store(self.generation, Ordering::Release);
            self.broker.shared().settling.notify_waiters();
        }
    }
}

fn judge(authenticator: Arc<dyn Authenticator>, login: Login, held: Option<Grant>) -> Verdict {
    Box::pin(async move {
        match held {
            Some(grant) => authenticator.review(&login, &grant).await,
            None => authenticator.authenticate(&login).await,
        }
    })
}
