//! A running leaf link, whichever side dialled and whichever is the hub.

use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use gnatwire_core::access::{Rule, Screen};
use gnatwire_core::routing::{Batch, Kind, Site};
use gnatwire_proto::{LinkInfo, LinkInterest};
use gnatwire_subject::Filter;
use tokio::time::Instant;

use super::Leaves;
use super::admission::Admission;
use super::answers::Answers;
use super::dialler::Dialler;
use super::marks::Mark;
use super::policy::{LOOP_MARK, Policy};
use super::roster::{DUPLICATE, Identity};
use crate::Reason;
use crate::link::{Arrived, Link, Role, Spec};
use crate::reason::quote;

pub(super) const LOOP: &str = "Loop detected";
/// What a peer's errors start with if they are about one frame, and leave the link up.
const PASSING: [&str; 4] =
    ["Permissions Violation", "Invalid Subscription", TOO_LARGE, "maximum subscriptions"];
const TOO_LARGE: &str = "Maximum Payload Violation";
/// A peer can cause a complaint with every frame, so they are made at most this often.
const COMPLAINT_PAUSE: Duration = Duration::from_secs(1);
/// How much longer than a client's line a leaf's subjects may be, as in nats-server.
const LINE_FACTOR: usize = 16;

pub(super) enum Side {
    Accepted(Box<Guest>),
    /// With the cluster name that was given in `CONNECT`.
    Dialled(Arc<Dialler>, String),
    /// The link has ended.
    Gone,
}

/// A peer that has dialled this server.
pub(super) struct Guest {
    pub(super) admission: Admission,
    pub(super) identity: Option<Identity>,
    pub(super) local_ip: IpAddr,
    /// What it was last told.
    pub(super) info: LinkInfo,
    pub(super) answers: Option<Arc<Answers>>,
}

pub(super) struct LeafRole {
    leaves: Arc<Leaves>,
    account: String,
    policy: Policy,
    side: Side,
    /// Which of the peer's subscriptions count. Others must not draw messages from further away.
    wanted: Screen,
    /// What a consumer's delivery from the peer may show as its subject, if not anything.
    may_show: Option<Screen>,
    /// The link's mark, until it ends.
    mark: Option<Mark>,
    /// What the link's rules were made for, once it runs.
    has_jetstream: Option<bool>,
    max_payload: usize,
    /// The most bytes in the subjects of a message, or in a filter and its queue group.
    longest_subjects: usize,
    complaint: Option<String>,
    last_complaint: Option<Instant>,
}

impl LeafRole {
    /// Also completes `spec`, in which the peer's account must be set.
    pub(super) fn new(leaves: &Arc<Leaves>, spec: &mut Spec, policy: Policy, side: Side) -> Self {
        let account = spec.peer.account.clone().unwrap_or_default();
        spec.peer.is_hub = policy.to_hub;
        spec.tuning = leaves.settings().options.tuning.clone();
        spec.rules = policy.rules(leaves.has_jetstream(&account));
        if policy.to_hub {
            spec.kind = Kind::Hub;
            // Every server of a leaf cluster has its own link, and speaks for itself there.
            spec.tells = |kind| !matches!(kind, Kind::Route | Kind::Gateway | Kind::Hub);
        } else if crate::options::is_name(&spec.peer.cluster) {
            spec.site = Some(Site::new(&spec.peer.cluster));
        }
        let mut denied = Rule::default();
        denied.deny.clone_from(&policy.take.deny);
        Self {
            may_show: (!denied.is_open()).then(|| Screen::new(&denied)),
            leaves: Arc::clone(leaves),
            wanted: Screen::new(&policy.rules(false).give),
            mark: Some(leaves.marks.issue(&leaves.shared, &account)),
            has_jetstream: None,
            max_payload: usize::MAX,
            longest_subjects: usize::MAX,
            complaint: None,
            last_complaint: None,
            account,
            policy,
            side,
        }
    }

    /// The interest that a link starts with.
    fn begin(&self, link: &Arc<Link>) -> Result<(), Reason> {
        for mark in self.mark.iter().flat_map(|mark| Filter::new(mark.as_str())) {
            link.tell(&self.account, mark);
        }
        // nats-server serves its buckets to a leaf, but announces only the rest of its API.
        if self.policy.to_hub && self.policy.is_strict {
            if let Ok(buckets) = Filter::new("$KV.>") {
                link.want(&self.account, buckets)?;
            }
            if let Ok(gets) = Filter::new("$JS.API.DIRECT.GET.>") {
                link.want_in(&self.account, gets, Some("_sys_"))?;
            }
        }
        Ok(())
    }

    fn may_complain(&mut self) -> bool {
        let now = Instant::now();
        let is_due = self.last_complaint.is_none_or(|last| now - last >= COMPLAINT_PAUSE);
        self.last_complaint = if is_due { Some(now) } else { self.last_complaint };
        is_due
    }

    /// Has the next turn tell the peer and the log, as the index may be held now.
    #[cold]
    fn complain(&mut self, problem: &str, subject: &[u8]) {
        if self.may_complain() {
            self.complaint = Some(format!("{problem} \"{}\"", quote(subject)));
        }
    }

    fn is_restricted_guest(&self) -> bool {
        matches!(&self.side, Side::Accepted(guest) if guest.admission.grant.permissions.is_some())
    }
}

impl Role for LeafRole {
    fn tells_of(&self, _account: &str) -> bool {
        true
    }

    fn info(&mut self, link: &Arc<Link>, info: LinkInfo) -> Result<(), Reason> {
        if let Side::Dialled(dialler, _) = &self.side {
            dialler.learn(&info, link.peer().address);
        }
        Ok(())
    }

    fn refresh(&mut self, link: &Arc<Link>) -> Result<(), Reason> {
        let (leaves, settings) = (Arc::clone(&self.leaves), self.leaves.settings());
        let broker = &leaves.shared.broker;
        broker.account(&self.account).ok_or(Reason::AccountRemoved)?;
        link.set_tuning(&settings.options.tuning);
        match &mut self.side {
            Side::Accepted(guest) => {
                guest.admission.refresh(broker, &settings, link)?;
                self.longest_subjects =
                    broker.options().max_control_line.saturating_mul(LINE_FACTOR);
                link.level().iter().for_each(|level| level.set(settings.options.compression));
                let urls = leaves.urls(&settings, guest.local_ip);
                if urls != guest.info.leafnode_urls {
                    guest.info.leafnode_urls = urls;
                    link.send(&guest.info.to_frame());
                }
            }
            Side::Dialled(_, site) if *site != leaves.site() => return Err(Reason::Reconfigured),
            Side::Dialled(..) | Side::Gone => {}
        }
        let has_jetstream = leaves.has_jetstream(&self.account);
        let before = self.has_jetstream.replace(has_jetstream);
        if before != Some(has_jetstream) {
            link.set_rules(self.policy.rules(has_jetstream));
        }
        if before.is_none() { self.begin(link) } else { Ok(()) }
    }

    fn poll_ready(&mut self, link: &Arc<Link>, cx: &mut Context<'_>) -> Poll<Result<(), Reason>> {
        if let Some(complaint) = self.complaint.take() {
            tracing::warn!("{link} - {complaint}");
            link.send_error(&complaint);
        }
        let Side::Accepted(guest) = &mut self.side else { return Poll::Ready(Ok(())) };
        let polled = guest.admission.poll(&self.leaves.shared.broker, link, cx);
        self.max_payload = guest.admission.max_payload;
        polled
    }

    fn error(&mut self, link: &Arc<Link>, text: String) -> Result<(), Reason> {
        if !PASSING.iter().any(|start| text.starts_with(start)) {
            return Err(match text {
                text if text.starts_with(LOOP) => Reason::Loop,
                text if text == DUPLICATE => Reason::DuplicateName(self.leaves.name().to_owned()),
                text => Reason::PeerError(text),
            });
        }
        if self.may_complain() {
            tracing::warn!("{link} - The peer says: {text}");
        }
        Ok(())
    }

    fn wanted(&mut self, link: &Arc<Link>, interest: &LinkInterest<'_>) -> Result<bool, Reason> {
        let text = |token| str::from_utf8(token).ok();
        let filter = text(interest.filter.as_bytes()).and_then(|text| Filter::new(text).ok());
        let queue = interest.queue.and_then(|queue| text(queue.as_bytes()));
        let Some(filter) = filter else { return Ok(false) };
        if self.leaves.marks.has(&filter, &self.account) {
            let account = &self.account;
            let delay = "Delaying attempt to reconnect for 30s";
            link.send_error(&format!("{LOOP} for leafnode account={account:?}. {delay}"));
            return Err(Reason::Loop);
        } else if filter.len() + queue.map_or(0, str::len) > self.longest_subjects {
            self.complain("Invalid Subscription, too long:", &interest.filter);
            return Ok(false);
        }
        let counts = filter.starts_with(LOOP_MARK) || self.wanted.overlaps(&filter, queue);
        // nats-server announces wildcards whatever its permissions are.
        if !counts && filter.is_literal() && self.is_restricted_guest() {
            self.complain("Permissions Violation for Subscription to", &interest.filter);
        }
        Ok(counts)
    }

    /// One client of the peer must not be able to break the link. But without its marks, a loop would
    /// go unseen.
    fn wants_too_much(&mut self, interest: &LinkInterest<'_>) -> Result<(), Reason> {
        if interest.filter.starts_with(LOOP_MARK.as_bytes()) {
            return Err(Reason::TooMuchInterest);
        }
        self.complain("maximum subscriptions exceeded by", &interest.filter);
        Ok(())
    }

    #[inline(always)]
    fn publish(&mut self, batch: &mut Batch<'_>, arrived: Arrived<'_>) {
        let message = &arrived.message;
        let subjects = message.subject.len() + message.reply.map_or(0, |reply| reply.len());
        if message.size() > self.max_payload || subjects > self.longest_subjects {
            return self.complain(&format!("{TOO_LARGE} on"), &message.subject);
        }
        let envelope = arrived.envelope();
        let shown = envelope.shown().subject;
        if envelope.is_rerouted()
            && self.may_show.as_ref().is_some_and(|s| !s.allows(&*shown, None))
        {
            return self.complain("Permissions Violation for Publish to", &shown);
        }
        batch.publish_foreign(&envelope);
    }

    fn refused(&mut self, link: &Arc<Link>, batch: &mut Batch<'_>, arrived: Arrived<'_>) {
        let subject = arrived.message.subject;
        if let Side::Accepted(guest) = &self.side
            && guest.answers.as_ref().is_some_and(|answers| answers.spend(&subject, link))
        {
            self.publish(batch, arrived);
        } else if self.is_restricted_guest() {
            self.complain("Permissions Violation for Publish to", &subject);
        }
    }

    fn closed(&mut self, link: &Arc<Link>, _reason: &Reason) {
        self.mark = None;
        // This frees the seat, before anybody hears that the link has ended.
        if let Side::Accepted(guest) = std::mem::replace(&mut self.side, Side::Gone) {
            guest.identity.iter().for_each(|identity| self.leaves.roster.leave(identity, link));
        }
    }
}
