//! Whether an accepted leaf is let in, and whether it may stay.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, SystemTime};

use gnatwire_core::Broker;
use gnatwire_core::access::{Authenticator, Challenge, ConnectionType, Denial, Grant, Login};
use gnatwire_core::accounts;
use gnatwire_core::routing::{Account, Kind, Seat};
use tokio::time::{Sleep, sleep, timeout};

use super::settings::Settings;
use crate::Reason;
use crate::link::Link;

pub(super) const TOO_MANY: &str = "maximum account active connections exceeded";
/// A distant expiry is looked at this often, as the wall clock may be set meanwhile.
const LONGEST_NAP: Duration = Duration::from_secs(60);
/// The headers that a server adds to a message that was already of the greatest size.
const ADDED_HEADERS: usize = 8 << 10;

/// Whoever decides about leaves at one moment.
#[derive(Clone)]
pub(super) struct Judge {
    settings: Arc<Settings>,
    authenticator: Option<Arc<dyn Authenticator>>,
    generation: u64,
}

impl Judge {
    pub(super) fn new(broker: &Broker, settings: &Arc<Settings>) -> Self {
        // Read first: a change between the two lines then costs a review, and is not missed.
        let generation = broker.access_generation();
        let authenticator = settings.users.clone().or_else(|| broker.authenticator());
        Self { settings: Arc::clone(settings), authenticator, generation }
    }

    /// What a leaf is asked for, and how long it has.
    pub(super) fn challenge(&self, kind: ConnectionType) -> Challenge {
        let asked = self.authenticator.as_ref().map(|authenticator| authenticator.challenge(kind));
        let mut challenge = asked.clone().unwrap_or_default();
        challenge.required &= asked.is_some();
        let own = self.settings.options.tuning.handshake_timeout;
        let theirs = asked.filter(|_| self.settings.users.is_none()).map(|asked| asked.timeout);
        challenge.timeout = own.max(theirs.unwrap_or_default());
        challenge
    }

    /// `held` is what the leaf was granted before, by the same kind of authenticator.
    pub(super) async fn judge(&self, login: &Login, held: Option<&Grant>) -> Result<Grant, Denial> {
        let mut grant = match (&self.authenticator, held) {
            (None, _) => Grant::default(),
            (Some(authenticator), None) => authenticator.authenticate(login).await?,
            (Some(authenticator), Some(held)) => authenticator.review(login, held).await?,
        };
        let is_anonymous = grant.user.is_empty() && grant.account == accounts::DEFAULT;
        if is_anonymous && !self.challenge(login.connection_type).required {
            grant.account.clone_from(&self.settings.options.account);
        }
        match grant.expires {
            Some(expires) if expires <= SystemTime::now() => Err(Denial::Expired),
            _ => Ok(grant),
        }
    }
}

/// The `-ERR` for a denial.
pub(super) fn refusal(denial: &Denial) -> &'static str {
    match denial {
        Denial::Expired => "User Authentication Expired",
        Denial::Revoked => "User Authentication Revoked",
        Denial::AccountExpired => "Account Authentication Expired",
        _ => "Authorization Violation",
    }
}

type Review = Pin<Box<dyn Future<Output = Result<Grant, Denial>> + Send>>;

/// The terms on which an accepted leaf is here.
pub(super) struct Admission {
    judge: Judge,
    login: Arc<Login>,
    pub(super) grant: Grant,
    account: Arc<Account>,
    _seat: Seat,
    review: Option<Review>,
    nap: Option<Pin<Box<Sleep>>>,
    /// What the link was made with, and keeps.
    pub(super) max_subscriptions: Option<usize>,
    pub(super) max_payload: usize,
}

impl Admission {
    /// `None` if the account has all the leaves that it may.
    pub(super) fn new(
        broker: &Broker,
        judge: Judge,
        login: Login,
        grant: Grant,
        account: Arc<Account>,
    ) -> Option<Self> {
        let (max_subscriptions, max_payload) = limits(broker, &account, &grant);
        Some(Self {
            _seat: account.seat(Kind::Leaf)?,
            nap: nap(&grant),
            login: Arc::new(login),
            review: None,
            judge,
            grant,
            account,
            max_subscriptions,
            max_payload,
        })
    }

    /// Starts a review if whoever let the leaf in may now think otherwise.
    pub(super) fn refresh(
        &mut self,
        broker: &Broker,
        settings: &Arc<Settings>,
        link: &Link,
    ) -> Result<(), Reason> {
        let most = self.account.limits().max_leafnodes;
        if most.is_some_and(|most| self.account.seated(Kind::Leaf) > most) {
            link.send_error(TOO_MANY);
            return Err(Reason::Refused("its account has too many leaf nodes".to_owned()));
        }
        let judge = Judge::new(broker, settings);
        if judge.generation == self.judge.generation && Arc::ptr_eq(settings, &self.judge.settings)
        {
            return self.follow_limits(broker);
        }
        let source =
            |judge: &Judge| (judge.settings.users.is_some(), judge.authenticator.is_some());
        let held = (source(&judge) == source(&self.judge)).then(|| self.grant.clone());
        let login = Arc::clone(&self.login);
        self.judge = judge.clone();
        self.review = Some(Box::pin(async move {
            let time = judge.challenge(login.connection_type).timeout;
            let verdict = timeout(time, judge.judge(&login, held.as_ref())).await;
            verdict.unwrap_or_else(|_| Err(Denial::Refused("its review timed out".to_owned())))
        }));
        Ok(())
    }

    /// Pending during a review.
    pub(super) fn poll(
        &mut self,
        broker: &Broker,
        link: &Link,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Reason>> {
        if let Some(review) = &mut self.review {
            let verdict = ready!(review.as_mut().poll(cx));
            self.review = None;
            let grant = verdict.map_err(|denial| dismiss(link, &denial))?;
            // Interest that the old terms kept out is only said again on a new link.
            if (&grant.account, &grant.permissions)
                != (&self.grant.account, &self.grant.permissions)
            {
                return Poll::Ready(Err(Reason::Reconfigured));
            }
            (self.nap, self.grant) = (nap(&grant), grant);
            self.follow_limits(broker)?;
        }
        while self.nap.as_mut().is_some_and(|nap| nap.as_mut().poll(cx).is_ready()) {
            if self.grant.expires.is_some_and(|expires| expires <= SystemTime::now()) {
                return Poll::Ready(Err(dismiss(link, &Denial::Expired)));
            }
            self.nap = nap(&self.grant);
        }
        Poll::Ready(Ok(()))
    }

    fn follow_limits(&mut self, broker: &Broker) -> Result<(), Reason> {
        let (max_subscriptions, max_payload) = limits(broker, &self.account, &self.grant);
        self.max_payload = max_payload;
        if max_subscriptions == self.max_subscriptions { Ok(()) } else { Err(Reason::Reconfigured) }
    }
}

fn dismiss(link: &Link, denial: &Denial) -> Reason {
    tracing::warn!("{link} - The leaf node may not stay: {denial}");
    link.send_error(refusal(denial));
    Reason::Authentication
}

fn nap(grant: &Grant) -> Option<Pin<Box<Sleep>>> {
    let left = grant.expires?.duration_since(SystemTime::now()).unwrap_or_default();
    Some(Box::pin(sleep(left.min(LONGEST_NAP))))
}

/// The most subscriptions, and the most bytes in a message.
fn limits(broker: &Broker, account: &Account, grant: &Grant) -> (Option<usize>, usize) {
    let (server, account) = (broker.options(), account.limits());
    let subscriptions = [
        server.max_subscriptions.map(usize::from),
        account.max_subscriptions,
        grant.max_subscriptions,
    ];
    let payloads = [account.max_payload, grant.max_payload].into_iter().flatten();
    let payload = payloads.fold(server.max_payload.saturating_add(ADDED_HEADERS), usize::min);
    (subscriptions.into_iter().flatten().min(), payload)
}
