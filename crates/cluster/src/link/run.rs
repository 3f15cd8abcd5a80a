//! Routing the messages that come over a link: the hot path.
//!
//! Messages that follow each other in one account and from one site are a run. The lookups and the
//! locks are paid once per run.

use std::sync::Arc;

use gnatwire_core::link::Input;
use gnatwire_core::routing::{Site, Stall};
use gnatwire_proto::{Decoded, Limits, LinkFrame, LinkMessage, Token};
use smallvec::SmallVec;

use super::{Arrived, Link, Role, detour};

/// How a run went.
#[derive(Default)]
pub(super) struct Run {
    /// The bytes that it took.
    pub(super) len: usize,
    /// Whether it has had the turn's share of time.
    pub(super) is_spent: bool,
    pub(super) stall: Option<Stall>,
}

/// Routes `first`, which is the `len` bytes at the start of `input`, and the rest of its run. The
/// requests in the first `prepared` bytes can be [answered](detour::prepare).
#[inline(never)]
pub(super) fn route<'a>(
    link: &Arc<Link>,
    role: &mut impl Role,
    input: Input<'a>,
    (first, len): (LinkMessage<'a>, usize),
    site: Option<Site>,
    limits: Limits,
    prepared: usize,
) -> Run {
    let mut run = Run { len, ..Run::default() };
    let mut lanes = link.lanes.lock();
    let Some(account) = account_name(link, first.account) else { return run };
    let Some((attachment, mut gate)) = lanes.entrance(link, account) else { return run };
    let origin = attachment.origin(false).may_write();
    let mut batch = attachment.account().batch(match site {
        Some(site) => origin.from_site(site),
        None => origin,
    });
    let (dialect, is_traced) = (link.spec.dialect, tracing::enabled!(tracing::Level::TRACE));
    let (mut next, mut queues) = (first, SmallVec::<[Token<'_>; 8]>::new());
    let (mut messages, mut bytes) = (0, 0);
    loop {
        let message = next.message;
        messages += 1;
        bytes += message.size() as u64;
        queues.clear();
        if !next.queues.is_empty() {
            queues.extend(next.queues.iter());
        }
        let arrived = Arrived::new(message, &queues, input.frame);
        if gate.as_mut().is_none_or(|gate| gate.allows(&message.subject)) {
            role.publish(&mut batch, arrived);
        } else {
            role.refused(link, &mut batch, arrived);
        }
        run.is_spent = batch.is_full();
        // A log can block, so traces are written between runs.
        if run.is_spent || is_traced {
            break;
        }
        match LinkFrame::decode(&input.bytes[run.len..], dialect, limits) {
            Ok(Decoded::Frame(LinkFrame::Message(message), len))
                if same(message.account, first.account)
                    && same(message.origin, first.origin)
                    && !detour::is_reply(&message.message)
                    && (!detour::is_request(&message.message) || run.len < prepared) =>
            {
                (next, run.len) = (message, run.len + len);
            }
            _ => break,
        }
    }
    // Counted first, so that whoever has a message also finds it in the statistics.
    link.outlet.published(messages, bytes);
    run.stall = batch.finish();
    run
}

/// The account of a frame that names `named`.
pub(super) fn account_name<'a>(link: &'a Link, named: Option<Token<'a>>) -> Option<&'a str> {
    match named {
        Some(name) => str::from_utf8(name.as_bytes()).ok(),
        None => link.peer.account.as_deref(),
    }
}

/// `a == b`. Most names are too short to be worth a call to `memcmp`.
#[inline(always)]
fn same(a: Option<Token<'_>>, b: Option<Token<'_>>) -> bool {
    match (a, b) {
        (Some(a), Some(b)) if a.len() <= 8 => a.len() == b.len() && a.iter().eq(b.iter()),
        _ => a == b,
    }
}
