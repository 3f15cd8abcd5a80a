//! What a route does while it runs, beyond what every link does.

use std::net::IpAddr;
use std::sync::Arc;

use gnatwire_core::routing::Kind;
use gnatwire_proto::LinkInfo;

use super::handshake::Terms;
use super::slot::Layout;
use super::{RouteOptions, gossip};
use crate::Reason;
use crate::gateway::Gateways;
use crate::link::rules::{both, from_wire};
use crate::link::{Link, Role, Rules};

pub(super) struct Route {
    terms: Terms,
    /// The address of this server that the peer talks to.
    local: IpAddr,
    layout: Option<Layout>,
    gateways: Option<Arc<Gateways>>,
}

/// Whether routes are told of the interest of a `kind` of receiver. Every server has an account's
/// service imports itself.
pub(super) fn is_told(kind: Kind) -> bool {
    Kind::Route.passes_to(kind) && kind != Kind::Service
}

/// A message crosses if one side exports it and the other imports it. Each side applies both, so
/// that a queue group's message never goes where it would be dropped.
pub(super) fn rules(options: &RouteOptions, peer: &LinkInfo) -> Rules {
    let give = both(&options.export, &from_wire(peer.import.as_ref()));
    Rules::new(give, both(&options.import, &from_wire(peer.export.as_ref())))
}

impl Route {
    pub(super) fn new(terms: Terms, local: IpAddr) -> Self {
        let gateways = terms.claim.routes.shared.gateways();
        Self { terms, local, layout: None, gateways }
    }

    /// Follows a reload.
    fn adopt_settings(&mut self, link: &Arc<Link>) {
        let Terms { claim, settings, info, presented, .. } = &mut self.terms;
        let old = std::mem::replace(settings, claim.routes.settings.load_full());
        let (old, new) = (&old.options, &settings.options);
        link.set_tuning(&new.tuning);
        if (&old.import, &old.export) != (&new.import, &new.export) {
            link.set_rules(rules(new, info));
        }
        if old.authorization != new.authorization
            && let Some(wanted) = new.authorization.clone()
            && let Some((user, password)) = presented.clone()
        {
            let (shared, link) = (&claim.routes.shared, Arc::clone(link));
            let verifier = shared.verifier.clone();
            shared.spawn(async move {
                if !wanted.admits(&verifier, (&user, &password), link.peer().address.ip()).await {
                    link.refuse("Authorization Violation", Reason::Authentication);
                }
            });
        }
    }
}

impl Role for Route {
    fn tells_of(&self, account: &str) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.slot_of(account) == self.terms.claim.slot)
    }

    fn refresh(&mut self, link: &Arc<Link>) -> Result<(), Reason> {
        self.adopt_settings(link);
        let Terms { claim, said, .. } = &mut self.terms;
        self.layout = claim.routes.mesh.lock().members.get(&claim.id).map(|m| m.layout.clone());
        let info = claim.routes.info(self.local);
        if info != *said {
            link.send(&info.to_frame());
            *said = info;
        }
        Ok(())
    }

    fn info(&mut self, link: &Arc<Link>, info: LinkInfo) -> Result<(), Reason> {
        let Terms { claim, settings, info: known, .. } = &mut self.terms;
        let routes = &claim.routes;
        if !info.route_acc_add_reqid.is_empty() {
            // nats-server waits for this before it dials for an account that a reload has pinned.
            if !info.route_account.is_empty() {
                let mut answer = LinkInfo::default();
                answer.route_pool_size = info.route_pool_size;
                answer.route_acc_add_reqid = info.route_acc_add_reqid;
                link.send(&answer.to_frame());
                claim.repin();
            }
        } else if !info.gateway.is_empty() {
            self.gateways.iter().for_each(|gateways| gateways.heard_on_route(&info));
        } else if info.server_id != claim.id {
            gossip::hear(routes, &info);
        } else {
            routes.meet(&info.cluster, info.cluster_dynamic)?;
            if (&known.import, &known.export) != (&info.import, &info.export) {
                link.set_rules(rules(&settings.options, &info));
            }
            known.clone_from(&info);
            routes.update(info);
        }
        Ok(())
    }

    fn closed(&mut self, _link: &Arc<Link>, reason: &Reason) {
        self.terms.claim.release(reason);
    }
}
