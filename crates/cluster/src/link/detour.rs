//! Replies that cannot wait for interest.
//!
//! Between clusters, a request and the subscription for its reply take different connections, so the
//! request may come first. Its reply subject therefore bears a [`Prefix`], which clients never see.
//! A reply that is sent to the prefixed subject has been published nowhere yet: the requester's
//! server publishes it, for all clusters. nats-server sends most replies so. This server does only
//! while it knows of no subscriber at all, as any other would get the reply twice.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gnatwire_core::link::Input;
use gnatwire_core::routing::{Kind, Origin};
use gnatwire_proto::{Decoded, Limits, LinkFrame, LinkMessage, MessageRef, Token};
use tokio::time::Instant;

use super::prefix::{Mark, Prefix};
use super::role::ACK;
use super::run::{Run, account_name};
use super::{Arrived, GATEWAY_REPLY, Link};
use crate::shared::Shared;

/// How many messages are looked at ahead of their routing.
const LOOKAHEAD: usize = 256;

/// Whether `message` is a reply on its way to the requester's server.
#[inline(always)]
pub(super) fn is_reply(message: &MessageRef<'_>) -> bool {
    message.subject.starts_with(GATEWAY_REPLY)
}

/// Whether `message` is a request that has crossed a gateway.
#[inline(always)]
pub(super) fn is_request(message: &MessageRef<'_>) -> bool {
    message.reply.is_some_and(|reply| reply.starts_with(GATEWAY_REPLY))
}

/// Sees to it that the requests among the messages at the start of `bytes` can be answered, and
/// returns how many bytes it has covered. That changes the index, and so comes before their run.
pub(super) fn prepare(
    shared: &Shared,
    link: &Arc<Link>,
    bytes: &[u8],
    limits: Limits,
    now: Instant,
) -> usize {
    let (gateways, mut len) = (shared.gateways(), 0);
    for _ in 0..LOOKAHEAD {
        let decoded = LinkFrame::decode(&bytes[len..], link.spec.dialect, limits);
        let Ok(Decoded::Frame(LinkFrame::Message(frame), size)) = decoded else { break };
        len += size;
        let Some(whole) = frame.message.reply else { continue };
        let Some((prefix, reply)) = Prefix::split(whole) else { continue };
        let way = match link.spec.kind {
            _ if reply.starts_with(ACK) => None,
            Kind::Leaf | Kind::Hub => Some(Arc::clone(link)),
            _ => gateways.as_ref().and_then(|gateways| gateways.link_to(prefix.cluster)),
        };
        if let Some((way, account)) = way.zip(account_name(link, frame.account)) {
            way.expect_reply(account, reply, whole, now);
        }
    }
    len
}

/// Publishes a reply, which is the `len` bytes at the start of `input`, or passes it on to the
/// requester's server if that one's interest has not come yet.
pub(super) fn deliver<'a>(
    shared: &Shared,
    link: &Link,
    input: Input<'a>,
    (frame, len): (LinkMessage<'a>, usize),
) -> Run {
    link.outlet.published(1, frame.message.size() as u64);
    let account = account_name(link, frame.account).and_then(|name| shared.broker.account(name));
    let mut run = Run { len, ..Run::default() };
    let (Some(account), Some((prefix, subject)), Some(gateways)) =
        (account, Prefix::split(frame.message.subject), shared.gateways())
    else {
        return run;
    };
    let is_ours = match link.spec.kind {
        Kind::Gateway => !link.peer.dialled && prefix.cluster == gateways.prefix().cluster,
        Kind::Route => prefix == gateways.prefix(),
        // A leaf is never shown a prefix, and must not get round its permissions with one.
        _ => false,
    };
    if !is_ours || subject.starts_with(GATEWAY_REPLY) || !link.lanes.lock().takes(subject) {
        return run;
    }
    if prefix != gateways.prefix()
        && let Some(route) = route_to(shared, prefix.server, account.name())
        && !route.lanes.lock().covers(account.name(), subject)
    {
        route.send_message(account.name(), &frame.message);
        return run;
    }
    let message = MessageRef { subject, ..frame.message };
    let envelope = Arrived::new(message, &[], input.frame).for_all();
    let mut batch = account.batch(Origin::new(Kind::Client));
    batch.publish(&envelope);
    (run.is_spent, run.stall) = (batch.is_full(), batch.finish());
    run
}

fn route_to(shared: &Shared, server: Mark, account: &str) -> Option<Arc<Link>> {
    let id = shared.gateways()?.server_with(server)?;
    shared.routes()?.link_to(&id, account)
}

impl Link {
    /// Lets a message on `reply` cross in the next moments, even if the peer has not asked for it.
    fn expect_reply(
        self: &Arc<Self>,
        account: &str,
        reply: Token<'_>,
        whole: Token<'_>,
        now: Instant,
    ) {
        let mut lanes = self.lanes.lock();
        if lanes.open_return(self, account, reply, whole, now)
            && !self.has_returns.swap(true, Relaxed)
        {
            self.outlet.wake();
        }
    }

    /// Ends the ways back that have had their time, and says when to call again.
    pub(super) fn sweep_returns(&self, now: Instant) -> Option<Instant> {
        let mut lanes = self.has_returns.load(Relaxed).then(|| self.lanes.lock())?;
        let next = lanes.sweep_returns(now);
        self.has_returns.store(next.is_some(), Relaxed);
        next
    }
}
