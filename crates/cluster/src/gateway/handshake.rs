//! How a connection becomes a gateway.
//!
//! After any TLS, the side that accepted sends `INFO`. The side that dialled sends `CONNECT` and its
//! own `INFO`.

use std::sync::Arc;

use gnatwire_core::routing::Kind;
use gnatwire_proto::{Dialect, LinkConnect, LinkInfo};
use gnatwire_transport::{Address, ClientCertificates, Stream};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Gateways;
use super::directory::{addresses, is_text};
use super::inbound::Inbound;
use super::outbound::{Outbound, rank};
use super::settings::Settings;
use crate::link::{Link, Opened, Spec};
use crate::reason::quote;
use crate::wire::Wire;
use crate::{LinkKind, Reason};

pub(super) async fn accept(gateways: Arc<Gateways>, stream: Stream) -> Result<(), Reason> {
    let settings = gateways.settings.load_full();
    let (options, shared) = (&settings.options, &gateways.shared);
    let mut wire = Wire::accepted(stream, options.tuning.handshake_timeout);
    if let Some(tls) = &settings.tls {
        wire = wire.accept_tls(&tls.acceptor).await?;
    }
    let local = wire.local_ip();
    let said = gateways.info(local);
    wire.send(&said.to_frame()).await?;

    let connect = wire.connect().await?;
    if connect.gateway.is_empty() || !connect.lang.is_empty() {
        let reason = Reason::Protocol("a client or route has come to the gateway port".to_owned());
        return Err(wire.refuse("attempted to connect to gateway port", reason).await);
    }
    let is_admitted =
        wire.admits(options.authorization.as_ref(), &shared.verifier, &connect).await?;
    if !is_admitted || !has_known_certificate(&settings, &wire) {
        return Err(wire.refuse("Authorization Violation", Reason::Authentication).await);
    }
    wire.trust();
    let name = &connect.gateway;
    if !is_text(name) || !settings.admits(name) {
        let name = quote(name.as_bytes());
        let text = format!("Connection to gateway {:?} rejected", options.name);
        return Err(wire.refuse(&text, Reason::WrongCluster(name)).await);
    }
    let info = wire.info().await?;
    let spec = spec(&settings, &wire, name, &info)?;

    let opened = Opened::new(shared, wire, spec);
    gateways.add_inbound(opened.link())?;
    let presented = (connect.user, connect.pass);
    opened.start(Inbound::new(gateways.clone(), settings.clone(), local, said, &info, presented));
    Ok(())
}

fn has_known_certificate(settings: &Settings, wire: &Wire) -> bool {
    let asked = settings.options.tls.as_ref().map(|tls| tls.client_certificates);
    let mut urls = settings.options.gateways.iter().flat_map(|remote| &remote.urls);
    asked != Some(ClientCertificates::KnownUrls)
        || wire.tls().is_some_and(|tls| urls.any(|url| tls.is_valid_for(&url.host)))
}

/// Makes a link of `wire`, which leads to `address` and should find the cluster `name` there.
pub(super) async fn dial(
    gateways: &Arc<Gateways>,
    settings: &Settings,
    mut wire: Wire,
    (name, address): (&str, &Address),
    alarm: &Arc<Notify>,
) -> Result<Arc<Link>, Reason> {
    let info = wire.info().await.map_err(|reason| match reason {
        Reason::Timeout if wire.tls().is_none() => {
            Reason::Protocol("no INFO came: the peer may be waiting for TLS".to_owned())
        }
        reason => reason,
    })?;
    // This comes first, so that no credentials go to another place than was meant.
    let mut spec = spec(settings, &wire, name, &info)?;

    let (said, mut connect) = (gateways.info(wire.local_ip()), LinkConnect::default());
    if info.auth_required {
        (connect.user, connect.pass) = settings.credentials(name, address).unwrap_or_default();
    }
    (connect.name, connect.gateway) = (said.server_id.clone(), said.gateway.clone());
    (connect.headers, connect.tls_required) = (said.headers, wire.tls().is_some());
    wire.send(&[connect.to_frame(), said.to_frame()].concat()).await?;
    let sent = Instant::now();
    wire.confirm().await?;

    spec.rank = rank(sent.elapsed());
    spec.peer.configured = settings.remote(name).is_some();
    spec.reply_prefix = info.gateway_nrp.then(|| gateways.prefix.to_bytes());
    let role = Outbound::new(Arc::clone(gateways), &info);
    let opened = Opened::new(&gateways.shared, wire, spec);
    let link = Arc::clone(opened.link());
    gateways.add_outbound(&link, address, alarm)?;
    gateways.relocate(&link, addresses(&info));
    opened.start(role);
    Ok(link)
}

/// The terms of a link to the server that says `info`, if it is one of the cluster `name`.
fn spec(settings: &Settings, wire: &Wire, name: &str, info: &LinkInfo) -> Result<Spec, Reason> {
    if info.gateway.is_empty() {
        return Err(Reason::Protocol("that is not a port for gateways".to_owned()));
    } else if info.gateway != name {
        return Err(Reason::WrongCluster(quote(info.gateway.as_bytes())));
    } else if !is_text(&info.server_id) {
        return Err(Reason::Protocol("the peer's id is not usable".to_owned()));
    }
    let mut peer = wire.peer(LinkKind::Gateway, info);
    name.clone_into(&mut peer.cluster);
    let mut spec = Spec::new(peer, Dialect::Gateway, info);
    spec.tuning = settings.options.tuning.clone();
    spec.tells = |kind| Kind::Gateway.passes_to(kind);
    Ok(spec)
}
