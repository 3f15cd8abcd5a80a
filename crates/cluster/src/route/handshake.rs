//! How a connection becomes a route.
//!
//! After any TLS, the side that accepted sends `INFO`. The side that dialled sends `CONNECT`, and
//! its own `INFO`, which names the slot. If the two agree on compression, both switch to it there and
//! repeat their `INFO`.

use std::sync::Arc;

use gnatwire_proto::{Dialect, LinkConnect, LinkInfo, Secret};
use gnatwire_transport::{Address, ClientCertificates, Stream};

use super::Routes;
use super::mesh::{Claim, Origin};
use super::role::{self, Route};
use super::settings::Settings;
use super::slot::Slot;
use crate::link::{Opened, Spec};
use crate::wire::Wire;
use crate::{Compression, LinkKind, Reason, s2};

/// How nats-server refuses a pinned route for an account that it does not pin.
const NO_SUCH_PIN: &str = "No route for account";

pub(super) async fn accept(routes: Arc<Routes>, stream: Stream) -> Result<(), Reason> {
    let settings = routes.settings.load_full();
    let (options, shared) = (&settings.options, &routes.shared);
    let mut wire = Wire::accepted(stream, options.tuning.handshake_timeout);
    if let Some(tls) = &settings.tls {
        wire = wire.accept_tls(&tls.acceptor).await?;
    }
    let said = routes.info(wire.local_ip());
    wire.send(&with_compression(&said, options.compression).to_frame()).await?;

    let connect = wire.connect().await?;
    if !connect.lang.is_empty() || !connect.gateway.is_empty() {
        let reason = Reason::Protocol("a client or gateway has come to the route port".to_owned());
        return Err(wire.refuse("attempted to connect to route port", reason).await);
    }
    let is_admitted =
        wire.admits(options.authorization.as_ref(), &shared.verifier, &connect).await?;
    if !is_admitted || !has_known_certificate(&settings, &wire) {
        return Err(wire.refuse("Authorization Violation", Reason::Authentication).await);
    }
    wire.trust();
    if let Err(reason) = routes.meet(&connect.cluster, connect.cluster_dynamic) {
        return Err(refuse(&routes, wire, reason).await);
    }

    let mut info = wire.info().await?;
    if let Some(level) = s2::negotiate(options.compression, &info.compression) {
        let again = with_compression(&routes.info(wire.local_ip()), level.mode());
        wire = wire.compress(level);
        wire.send(&again.to_frame()).await?;
        // nats-server names the slot only this time.
        info = wire.info().await?;
    }
    let origin =
        Origin { dialled: false, via: None, local: wire.local_ip(), remote: wire.remote() };
    match routes.claim(&info, origin) {
        Ok(claim) => {
            let presented = Some((connect.user, connect.pass));
            start(wire, Terms { claim, settings, info, said, presented, is_configured: false })
        }
        Err(reason) => Err(refuse(&routes, wire, reason).await),
    }
}

fn has_known_certificate(settings: &Settings, wire: &Wire) -> bool {
    let asked = settings.options.tls.as_ref().map(|tls| tls.client_certificates);
    let mut hosts = settings.options.routes.iter().map(|url| &url.host);
    asked != Some(ClientCertificates::KnownUrls)
        || wire.tls().is_some_and(|tls| hosts.any(|host| tls.is_valid_for(host)))
}

/// Reads the `INFO` of a server that was dialled. Nothing is sent before, so no credentials go to a
/// port that is not for routes.
pub(super) async fn greeting(wire: &mut Wire) -> Result<LinkInfo, Reason> {
    let info = wire.info().await.map_err(|reason| match reason {
        Reason::Timeout if wire.tls().is_none() => {
            Reason::Protocol("no INFO came: the peer may be waiting for TLS".to_owned())
        }
        reason => reason,
    })?;
    let port = match () {
        () if !info.gateway.is_empty() => "gateways",
        () if info.client_id == 0 => return Ok(info),
        () if info.leafnode_urls.is_empty() => "clients",
        () => "leaf nodes",
    };
    Err(Reason::Protocol(format!("that is a port for {port}, and not for routes")))
}

/// Goes on from the [`greeting`], and returns the slot that was settled.
pub(super) async fn dial(
    routes: &Arc<Routes>,
    mut wire: Wire,
    info: LinkInfo,
    address: &Address,
    is_configured: bool,
) -> Result<Slot, Reason> {
    let settings = routes.settings.load_full();
    let via = is_configured.then(|| address.clone());
    let origin = Origin { dialled: true, via, local: wire.local_ip(), remote: wire.remote() };
    let met = routes.meet(&info.cluster, info.cluster_dynamic);
    let claim = match met.and_then(|()| routes.claim(&info, origin)) {
        Ok(claim) => claim,
        Err(reason) => return Err(refuse(routes, wire, reason).await),
    };
    let (said, slot) = (routes.info(wire.local_ip()), claim.slot.clone());
    let mut connect = LinkConnect::default();
    if info.auth_required {
        (connect.user, connect.pass) = settings.credentials(address).unwrap_or_default();
    }
    (connect.name, connect.cluster) = (said.server_id.clone(), said.cluster.clone());
    (connect.cluster_dynamic, connect.tls_required) = (said.cluster_dynamic, said.tls_required);
    (connect.echo, connect.headers, connect.lnoc, connect.lnocu) = (true, said.headers, true, true);

    let level = s2::negotiate(settings.options.compression, &info.compression);
    let mut ours =
        with_compression(&said, level.as_ref().map_or(Compression::Off, s2::Level::mode));
    slot.request(&mut ours);
    let mut frames = connect.to_frame();
    if let Some(level) = level {
        // A refusal of CONNECT is not compressed, so it must be ruled out first.
        wire.send(&std::mem::take(&mut frames)).await?;
        wire.round_trip().await?;
        wire.send(&ours.to_frame()).await?;
        wire = wire.compress(level);
        wire.info().await?;
    }
    frames.extend(ours.to_frame());
    wire.send(&frames).await?;
    match wire.confirm().await {
        Ok(()) => {
            start(wire, Terms { claim, settings, info, said, presented: None, is_configured })?;
        }
        Err(Reason::PeerError(text))
            if text.starts_with(NO_SUCH_PIN) && slot.account().is_some() =>
        {
            claim.unpin();
        }
        Err(reason) => return Err(reason),
    }
    Ok(slot)
}

fn with_compression(info: &LinkInfo, mode: Compression) -> LinkInfo {
    let mut info = info.clone();
    mode.as_str().clone_into(&mut info.compression);
    info
}

/// Tells the peer why it is turned away, unless that is part of ordinary running.
async fn refuse(routes: &Routes, wire: Wire, reason: Reason) -> Reason {
    let text = match &reason {
        Reason::WrongCluster(theirs) => {
            let ours = routes.shared.cluster.borrow().name.clone();
            format!("Rejecting connection, cluster name {theirs:?} does not match {ours:?}")
        }
        Reason::DuplicateName(name) => format!("Duplicate server name {name:?}"),
        reason if reason.is_routine() => return reason.clone(),
        reason => reason.to_string(),
    };
    wire.refuse(&text, reason).await
}

/// What a handshake has settled.
pub(super) struct Terms {
    pub(super) claim: Claim,
    /// The settings that it went by.
    pub(super) settings: Arc<Settings>,
    /// What the peer said of itself, and what this server did.
    pub(super) info: LinkInfo,
    pub(super) said: LinkInfo,
    /// The user and password of a peer that dialled.
    pub(super) presented: Option<(String, Secret)>,
    is_configured: bool,
}

fn start(wire: Wire, terms: Terms) -> Result<(), Reason> {
    let Terms { claim, settings, info, .. } = &terms;
    let mut peer = wire.peer(LinkKind::Route, info);
    peer.configured = terms.is_configured;
    peer.account = claim.slot.account().map(str::to_owned);
    peer.cluster.clone_from(&claim.routes.shared.cluster.borrow().name);
    let dialect = if peer.account.is_some() { Dialect::PinnedRoute } else { Dialect::Route };
    let mut spec = Spec::new(peer, dialect, info);
    spec.tuning = settings.options.tuning.clone();
    spec.rules = role::rules(&settings.options, info);
    spec.names_sites = info.lnoc && info.lnocu;
    spec.tells = role::is_told;

    let local = wire.local_ip();
    let opened = Opened::new(&claim.routes.shared, wire, spec);
    claim.fill(opened.link())?;
    opened.start(Route::new(terms, local));
    Ok(())
}
