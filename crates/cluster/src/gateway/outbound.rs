//! A gateway that this server has dialled: our messages go out, and the peer's interest comes in.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gnatwire_core::routing::Batch;
use gnatwire_proto::{LinkFrame, LinkInfo, LinkInterest};

use super::directory::addresses;
use super::{Gateways, command};
use crate::Reason;
use crate::link::{Arrived, Link, Role};

/// The most accounts that an optimistic peer may speak of, and the most bytes in their names.
const MOST_ACCOUNTS: usize = 1 << 16;
const LONGEST_ACCOUNT: usize = 1024;
/// The rank of the nearest clusters' queue members, which is behind those of leaves.
const FIRST_RANK: u8 = 2;

/// The rank of the queue members of a cluster that is `rtt` away. It rises by one each time that the
/// distance has grown by about 40%, from 4 ms on.
pub(super) fn rank(rtt: Duration) -> u8 {
    let steps = (rtt.as_millis().saturating_pow(2) / 8).checked_ilog2().unwrap_or(0);
    FIRST_RANK.saturating_add(u8::try_from(steps).unwrap_or(u8::MAX))
}

pub(super) struct Outbound {
    gateways: Arc<Gateways>,
    /// Absent if the peer tells all its interest from the start, as nats-server has since 2.9.
    /// Otherwise it is optimistic, and an account that is not in here is [`Mode::Everything`].
    modes: Option<HashMap<String, Mode>>,
}

/// What an optimistic peer gets of an account.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Mode {
    Everything,
    /// What its queue groups have subscribed to.
    Nothing,
    /// Everything, while it lists its interest.
    Listing,
    /// What it has subscribed to.
    Interest,
}

impl Outbound {
    pub(super) fn new(gateways: Arc<Gateways>, info: &LinkInfo) -> Self {
        Self { gateways, modes: (!info.gateway_iom).then(HashMap::new) }
    }

    fn mode(&self, account: &str) -> Mode {
        let Some(modes) = &self.modes else { return Mode::Interest };
        modes.get(account).copied().unwrap_or(Mode::Everything)
    }

    fn switch(&mut self, link: &Arc<Link>, account: &[u8], mode: Mode) -> Result<(), Reason> {
        let account = str::from_utf8(account).ok().filter(|name| name.len() <= LONGEST_ACCOUNT);
        let Some(account) = account else { return Ok(()) };
        let is_final = self.mode(account) == Mode::Interest;
        let Some(modes) = self.modes.as_mut().filter(|_| !is_final) else { return Ok(()) };
        modes.insert(account.to_owned(), mode);
        if modes.len() > MOST_ACCOUNTS {
            return Err(Reason::TooMuchInterest);
        }
        self.follow_mode(link, account)
    }

    fn follow_mode(&self, link: &Arc<Link>, account: &str) -> Result<(), Reason> {
        link.assume_interest(
            account,
            matches!(self.mode(account), Mode::Everything | Mode::Listing),
        )
    }
}

impl Role for Outbound {
    fn tells_of(&self, _account: &str) -> bool {
        false
    }

    fn refresh(&mut self, link: &Arc<Link>) -> Result<(), Reason> {
        let (settings, peer) = (self.gateways.settings.load(), link.peer());
        if !settings.admits(&peer.cluster) {
            return Err(Reason::Removed);
        } else if settings.connector(&peer.cluster).is_some() != peer.tls.is_some() {
            return Err(Reason::Reconfigured);
        }
        link.set_tuning(&settings.options.tuning);
        if self.modes.is_some() {
            for account in self.gateways.shared.broker.accounts() {
                self.follow_mode(link, account.name())?;
            }
        }
        Ok(())
    }

    fn info(&mut self, link: &Arc<Link>, info: LinkInfo) -> Result<(), Reason> {
        let account = || STANDARD.decode(&info.gateway_cmd_payload).unwrap_or_default();
        match info.gateway_cmd {
            command::NONE if info.gateway == link.peer().cluster => {
                self.gateways.relocate(link, addresses(&info));
            }
            command::GOSSIP => self.gateways.learn(&info.gateway, addresses(&info)),
            command::INTEREST_BEGINS => self.switch(link, &account(), Mode::Listing)?,
            command::INTEREST_IS_WHOLE => self.switch(link, &account(), Mode::Interest)?,
            _ => {}
        }
        Ok(())
    }

    /// Until it lists its interest, an optimistic peer's plain `RS+` only takes back an objection.
    fn wanted(&mut self, _link: &Arc<Link>, interest: &LinkInterest<'_>) -> Result<bool, Reason> {
        let account = interest.account.and_then(|name| str::from_utf8(name.as_bytes()).ok());
        let is_listed = |account| matches!(self.mode(account), Mode::Listing | Mode::Interest);
        Ok(interest.queue.is_some() || account.is_some_and(is_listed))
    }

    fn other(&mut self, link: &Arc<Link>, frame: LinkFrame<'_>) -> Result<(), Reason> {
        match frame {
            LinkFrame::AccountWanted(account) => self.switch(link, &account, Mode::Everything),
            LinkFrame::AccountUnwanted(account) => self.switch(link, &account, Mode::Nothing),
            _ => Err(Reason::Protocol("CONNECT from the side that was dialled".to_owned())),
        }
    }

    /// The least round trip is the distance; the rest is queueing.
    fn measured(&mut self, link: &Arc<Link>, rtt: Duration) {
        link.improve_rank(rank(rtt));
    }

    /// The peer has shown no credentials on this connection, so it cannot publish over it.
    fn publish(&mut self, _batch: &mut Batch<'_>, _arrived: Arrived<'_>) {}

    fn closed(&mut self, link: &Arc<Link>, _reason: &Reason) {
        self.gateways.remove_outbound(link);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nearer_cluster_ranks_first_and_jitter_on_a_local_network_does_not_count() {
        let ranks = [0, 3, 4, 10, 20, 80, 120].map(|ms| rank(Duration::from_millis(ms)));
        assert_eq!(ranks, [2, 2, 3, 5, 7, 11, 12]);
        assert!(rank(Duration::MAX) > 12);
    }
}
