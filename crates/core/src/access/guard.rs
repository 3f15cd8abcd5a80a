//! The one check on what a client publishes and subscribes to, on a socket or in the process.

use std::sync::Arc;

use gnatwire_proto::MessageRef;
use gnatwire_subject::Filter;

use super::{Gate, Permissions, Permits, Rule, Screen, Violation};
use crate::Options;

/// Subjects that only servers send to: replies that cross gateways, and replication.
const RESERVED_SUBJECTS: [&[u8]; 3] = [b"_GR_.", b"$GR.", b"$NRG."];
/// Replies that only servers make up: of imported services, across gateways, and of JetStream.
const RESERVED_REPLIES: [&[u8]; 4] = [b"_R_.", b"_GR_.", b"$GR.", b"$JS."];
/// The queue group in which servers answer requests themselves.
const RESERVED_QUEUE: &str = "_sys_";
/// Where replies usually go. Leave to answer a request lifts any `deny` on these.
const INBOXES: [&[u8]; 2] = [b"_INBOX.", b"_R_."];

/// One client's permissions. The default has none to enforce.
#[derive(Debug, Default)]
pub(crate) struct Guard {
    publish: Option<Box<Gate>>,
    subscribe: Option<Screen>,
    permits: Option<Arc<Permits>>,
}

impl Guard {
    pub(crate) fn new(permissions: Option<&Permissions>) -> Self {
        let Some(Permissions { publish, subscribe, responses }) = permissions else {
            return Self::default();
        };
        let allow = publish.allow.clone().or(responses.map(|_| Vec::new()));
        let publish = Rule { allow, deny: publish.deny.clone() };
        Self {
            publish: (!publish.is_open()).then(|| Box::new(Gate::new(&publish))),
            subscribe: (!subscribe.is_open()).then(|| Screen::new(subscribe)),
            permits: responses.map(|terms| Arc::new(Permits::new(terms))),
        }
    }

    /// Takes over from `old`. Requests that were given under it can still be answered.
    pub(crate) fn succeed(&mut self, old: &Self) {
        if let (Some(ours), Some(theirs)) = (&self.permits, &old.permits) {
            ours.take_over(theirs);
        }
    }

    /// What the client may be given.
    pub(crate) fn screen(&self) -> Option<Screen> {
        self.subscribe.clone()
    }

    /// Where the requests that it is given are to be noted.
    pub(crate) fn permits(&self) -> Option<Arc<Permits>> {
        self.permits.clone()
    }

    /// Whether [`check_reserved`] is all that a publish needs.
    pub(crate) fn publishes_freely(&self) -> bool {
        self.publish.is_none()
    }

    /// Judges a message that was sent to `sent_to`, which a mapping may have changed. As in
    /// nats-server the mapped subject is the one that must be allowed; neither may be denied.
    pub(crate) fn check_publish(
        &self,
        sent_to: &[u8],
        message: &MessageRef<'_>,
    ) -> Result<(), Violation> {
        let screen = self.publish.as_deref().map(Gate::screen);
        self.conclude(screen.is_none_or(|s| s.admits(&message.subject).0), sent_to, *message)
    }

    /// The same, and quicker for a run of messages.
    #[inline(always)]
    pub(crate) fn check_next_publish(
        &mut self,
        sent_to: &[u8],
        message: &MessageRef<'_>,
    ) -> Result<(), Violation> {
        let allowed = self.publish.as_mut().is_none_or(|gate| gate.allows(&message.subject));
        match allowed && std::ptr::eq(sent_to, message.subject.as_bytes()) {
            true => check_reserved(message),
            false => self.conclude(allowed, sent_to, *message),
        }
    }

    #[inline(never)]
    fn conclude(
        &self,
        allowed: bool,
        sent_to: &[u8],
        message: MessageRef<'_>,
    ) -> Result<(), Violation> {
        check_reserved(&message)?;
        let Some(screen) = self.publish.as_deref().map(Gate::screen) else { return Ok(()) };
        let subject = message.subject.as_bytes();
        let is_answer = || {
            self.permits.as_ref().is_some_and(|permits| {
                (has_prefix(subject, &INBOXES) || !screen.singles_out(subject))
                    && permits.spend(subject)
            })
        };
        if sent_to != subject && screen.singles_out(sent_to) {
            Err(Violation::publish(sent_to))
        } else if allowed || is_answer() {
            Ok(())
        } else {
            Err(Violation::publish(subject))
        }
    }

    pub(crate) fn check_subscribe(
        &self,
        filter: &Filter,
        queue: Option<&str>,
        options: &Options,
    ) -> Result<(), Violation> {
        if queue == Some(RESERVED_QUEUE) || !self.allows_filter(filter, queue) {
            Err(Violation::subscription(filter, queue))
        } else if options.max_subscription_tokens.is_some_and(|n| filter.tokens().count() > n.get())
        {
            Err(Violation::too_many_tokens(filter))
        } else {
            Ok(())
        }
    }

    pub(crate) fn allows_filter(&self, filter: &Filter, queue: Option<&str>) -> bool {
        self.subscribe.as_ref().is_none_or(|screen| screen.allows_filter(filter, queue))
    }
}

/// Refuses what no client may send, whatever its permissions.
#[inline(always)]
pub(crate) fn check_reserved(message: &MessageRef<'_>) -> Result<(), Violation> {
    if has_prefix(&message.subject, &RESERVED_SUBJECTS) {
        return Err(Violation::publish(&message.subject));
    }
    match message.reply {
        Some(reply) if has_prefix(&reply, &RESERVED_REPLIES) => Err(Violation::reply(&reply)),
        _ => Ok(()),
    }
}

#[inline]
fn has_prefix(subject: &[u8], prefixes: &[&[u8]]) -> bool {
    matches!(subject, [b'_' | b'$', ..])
        && prefixes.iter().any(|prefix| subject.starts_with(prefix))
}
