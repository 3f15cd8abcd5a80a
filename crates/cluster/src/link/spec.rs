use std::sync::Arc;

use gnatwire_core::routing::{Kind, Site};
use gnatwire_proto::{Dialect, LinkInfo};

use super::{LONGEST_LINE, Rules};
use crate::leaf::Answers;
use crate::{LinkKind, Peer, Tuning};

/// The most subscriptions that a peer may have on one link, unless its kind says less.
const MOST_INTEREST: usize = 1 << 24;
/// The longest line that nats-server takes from a server, with its default `max_control_line`.
const LONGEST_FOREIGN_LINE: usize = 64 << 10;

/// What is fixed for the life of a link.
pub(crate) struct Spec {
    /// Its `account` is that of every frame, in a dialect that names none.
    pub(crate) peer: Peer,
    pub(crate) dialect: Dialect,
    /// What it is to the core.
    pub(crate) kind: Kind,
    /// To begin with: see [`Link::set_tuning`](super::Link::set_tuning).
    pub(crate) tuning: Tuning,
    /// To begin with: see [`Link::set_rules`](super::Link::set_rules).
    pub(crate) rules: Rules,
    /// Whether the peer takes headers. If not, they are left out.
    pub(crate) headers: bool,
    /// Whether it is gnatwire, which takes any bytes for a sign of life.
    pub(crate) is_gnatwire: bool,
    /// The most bytes that it reads in a line, and in a message. It would hang up on more.
    pub(crate) longest_line: usize,
    pub(crate) largest_message: usize,
    /// Where all that comes over the link is from. Interest from there is not told back.
    pub(crate) site: Option<Site>,
    /// Whether the peer is told the sites of interest and of messages.
    pub(crate) names_sites: bool,
    /// The first rank of the peer's queue members. Those that name a site have at least a leaf's.
    pub(crate) rank: u8,
    /// Whose interest the peer is told. It is never told its own.
    pub(crate) tells: fn(Kind) -> bool,
    /// Whether it is kept from the interest of other leaves, here or elsewhere in the cluster.
    pub(crate) is_isolated: bool,
    /// Where the requests that it is given are noted, if it may only answer those.
    pub(crate) answers: Option<Arc<Answers>>,
    /// Whose messages it is given, beyond what the core rules out.
    pub(crate) admits: fn(Kind) -> bool,
    /// Goes before each reply subject that is not an acknowledgement's, and has no such prefix yet.
    pub(crate) reply_prefix: Option<Vec<u8>>,
    /// The most subscriptions that the peer may have.
    pub(crate) max_interest: usize,
}

impl Spec {
    /// A link that lets everything cross, and tells all interest, to a peer that has said `info`.
    pub(crate) fn new(peer: Peer, dialect: Dialect, info: &LinkInfo) -> Self {
        let is_gnatwire = !info.gnatwire_version.is_empty();
        let (kind, rank) = match peer.kind {
            LinkKind::Route => (Kind::Route, 0),
            LinkKind::Leaf => (Kind::Leaf, 1),
            LinkKind::Gateway => (Kind::Gateway, 2),
        };
        Self {
            kind,
            rank,
            peer,
            dialect,
            tuning: Tuning::default(),
            rules: Rules::default(),
            headers: info.headers,
            is_gnatwire,
            longest_line: if is_gnatwire { LONGEST_LINE } else { LONGEST_FOREIGN_LINE },
            largest_message: usize::MAX,
            site: None,
            names_sites: false,
            tells: |_| true,
            is_isolated: false,
            answers: None,
            admits: |_| true,
            reply_prefix: None,
            max_interest: MOST_INTEREST,
        }
    }
}
