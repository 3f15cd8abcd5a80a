//! A gateway that another cluster has dialled: its messages come in, and our interest goes out.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gnatwire_proto::{LinkFrame, LinkInfo, LinkInterest, Secret};
use gnatwire_transport::Address;

use super::directory::addresses;
use super::settings::Settings;
use super::{Gateways, command};
use crate::Reason;
use crate::link::{Link, Role};

pub(super) struct Inbound {
    gateways: Arc<Gateways>,
    /// The settings that it last went by.
    settings: Arc<Settings>,
    /// The address of this server that the peer talks to.
    local: IpAddr,
    /// What the peer was last told of this server.
    said: LinkInfo,
    /// Where the peer's cluster is to be dialled back.
    addresses: Vec<Address>,
    presented: (String, Secret),
    /// The accounts of which the peer knows that it is told all interest.
    declared: HashSet<String>,
}

impl Inbound {
    pub(super) fn new(
        gateways: Arc<Gateways>,
        settings: Arc<Settings>,
        local: IpAddr,
        said: LinkInfo,
        theirs: &LinkInfo,
        presented: (String, Secret),
    ) -> Self {
        let (addresses, declared) = (addresses(theirs), HashSet::new());
        Self { gateways, settings, local, said, addresses, presented, declared }
    }

    /// Follows a reload.
    fn adopt_settings(&mut self, link: &Arc<Link>) -> Result<(), Reason> {
        let old = std::mem::replace(&mut self.settings, self.gateways.settings.load_full());
        let new = &self.settings;
        if !new.admits(&link.peer().cluster) {
            return Err(Reason::Removed);
        } else if new.tls.is_some() != link.peer().tls.is_some() {
            return Err(Reason::Reconfigured);
        }
        link.set_tuning(&new.options.tuning);
        if old.options.authorization != new.options.authorization
            && let Some(wanted) = new.options.authorization.clone()
        {
            let (shared, link) = (&self.gateways.shared, Arc::clone(link));
            let (verifier, (user, password)) = (shared.verifier.clone(), self.presented.clone());
            shared.spawn(async move {
                if !wanted.admits(&verifier, (&user, &password), link.peer().address.ip()).await {
                    link.refuse("Authorization Violation", Reason::Authentication);
                }
            });
        }
        Ok(())
    }

    /// nats-server passes over the plain subscriptions of an account that has not been declared.
    fn declare_accounts(&mut self, link: &Link) {
        let accounts = self.gateways.shared.broker.accounts();
        let names: HashSet<_> = accounts.iter().map(|account| account.name().to_owned()).collect();
        let (mut info, mut frames) = (LinkInfo::default(), Vec::new());
        info.gateway.clone_from(&self.said.gateway);
        for name in names.difference(&self.declared) {
            info.gateway_cmd_payload = STANDARD.encode(name);
            for command in [command::INTEREST_BEGINS, command::INTEREST_IS_WHOLE] {
                info.gateway_cmd = command;
                frames.extend(info.to_frame());
            }
        }
        if !frames.is_empty() {
            link.send(&frames);
        }
        self.declared = names;
    }
}

impl Role for Inbound {
    fn tells_of(&self, account: &str) -> bool {
        self.declared.contains(account)
    }

    fn refresh(&mut self, link: &Arc<Link>) -> Result<(), Reason> {
        self.adopt_settings(link)?;
        self.gateways.learn(&link.peer().cluster, self.addresses.clone());
        let info = self.gateways.info(self.local);
        if info != self.said {
            link.send(&info.to_frame());
            self.said = info;
        }
        self.declare_accounts(link);
        Ok(())
    }

    fn info(&mut self, link: &Arc<Link>, info: LinkInfo) -> Result<(), Reason> {
        if info.gateway_cmd == command::NONE && info.gateway == link.peer().cluster {
            self.addresses = addresses(&info);
            self.gateways.learn(&info.gateway, self.addresses.clone());
        }
        Ok(())
    }

    /// Messages go out on the link that this server has dialled, and on no other.
    fn wanted(&mut self, _link: &Arc<Link>, _interest: &LinkInterest<'_>) -> Result<bool, Reason> {
        Ok(false)
    }

    fn other(&mut self, _link: &Arc<Link>, frame: LinkFrame<'_>) -> Result<(), Reason> {
        match frame {
            LinkFrame::Connect(_) => Err(Reason::Protocol("a second CONNECT".to_owned())),
            _ => Ok(()),
        }
    }

    fn closed(&mut self, link: &Arc<Link>, _reason: &Reason) {
        self.gateways.remove_inbound(link);
    }
}
