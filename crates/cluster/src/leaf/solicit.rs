//! The handshake of a leaf link that this server dials.

use std::sync::Arc;

use gnatwire_auth::Creds;
use gnatwire_core::access::Entry;
use gnatwire_proto::{Dialect, LinkConnect, LinkInfo, Secret};
use gnatwire_transport::{HandshakeFirst, TlsConnector, TlsOptions, Url};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::dialler::{Dialler, Place};
use super::policy::Policy;
use super::role::{LeafRole, Side};
use super::settings::{Target, signer};
use super::{Credentials, Leaves, Remote};
use crate::dial::dial;
use crate::link::{Link, Opened, Spec, rules};
use crate::wire::Wire;
use crate::{LinkKind, Reason, s2};

/// Makes the link of `dialler` to `place`, and starts it.
pub(super) async fn solicit(
    leaves: &Arc<Leaves>,
    dialler: &Arc<Dialler>,
    place: &Place,
) -> Result<Arc<Link>, Reason> {
    let target = dialler.target();
    let remote = &target.remote;
    if leaves.shared.broker.account(&remote.account).is_none() {
        return Err(Reason::Refused(format!("this server has no account {:?}", remote.account)));
    }
    let credentials = remote.credentials.clone();
    let creds = off_thread(move || signer(credentials.as_ref())).await?;
    let creds = creds.map_err(|problem| Reason::Refused(format!("its credentials {problem}")))?;

    let (mut wire, mut info) = reach(leaves, &target, place).await?;
    let theirs =
        if place.url.is_websocket() { &info.framed_compression } else { &info.compression };
    let level = s2::negotiate(remote.compression, theirs);
    let mut connect = connect(leaves, remote);
    level
        .as_ref()
        .map_or("off", |level| level.mode().as_str())
        .clone_into(&mut connect.compress_mode);
    if let Some(level) = level {
        let mut ours = LinkInfo::default();
        remote.compression.as_str().clone_into(&mut ours.compression);
        wire.send(&ours.to_frame()).await?;
        wire = wire.compress(level);
        info = wire.info().await?;
    }
    present(&mut connect, &place.url, remote.credentials.as_ref(), creds, &info.nonce);
    wire.send(&connect.to_frame()).await?;
    if info.info_on_connect {
        info.connect_info = false;
        while !info.connect_info {
            info = wire.info().await?;
        }
    } else {
        wire.confirm().await?;
    }
    dialler.learn(&info, wire.remote());

    let mut policy = Policy {
        give: rules::from_wire(info.export.as_ref()),
        take: rules::from_wire(info.import.as_ref()),
        dialled: true,
        to_hub: !remote.hub,
        is_system: info.acc_is_sys || leaves.is_system(&remote.account),
        is_strict: info.gnatwire_version.is_empty(),
    };
    policy.give.deny.extend(remote.deny_exports.iter().cloned().map(Entry::from));
    policy.take.deny.extend(remote.deny_imports.iter().cloned().map(Entry::from));
    let mut spec = Spec::new(wire.peer(LinkKind::Leaf, &info), Dialect::Leaf, &info);
    spec.peer.account = Some(remote.account.clone());
    spec.peer.configured = remote.urls.contains(&place.url);
    if !spec.is_gnatwire && info.max_payload > 0 {
        spec.largest_message = info.max_payload;
    }
    spec.is_isolated = remote.isolate || (remote.hub && leaves.settings().options.isolate);
    let side = Side::Dialled(Arc::clone(dialler), connect.cluster);
    let role = LeafRole::new(leaves, &mut spec, policy, side);
    let opened = Opened::new(&leaves.shared, wire, spec);
    let link = Arc::clone(opened.link());
    opened.start(role);
    Ok(link)
}

/// Connects, with TLS and WebSocket as needed, and reads the first `INFO`.
async fn reach(
    leaves: &Leaves,
    target: &Target,
    place: &Place,
) -> Result<(Wire, LinkInfo), Reason> {
    let (Target { remote, .. }, url) = (target, &place.url);
    let time = remote.first_info_timeout + leaves.settings().options.tuning.handshake_timeout;
    let mut wire = Wire::dialled(dial(&place.address(), &[]).await?, time);
    let wants_tls = url.is_tls() || remote.tls.is_some();
    let is_first =
        remote.tls.as_ref().is_some_and(|tls| tls.handshake_first != HandshakeFirst::Never);
    if wants_tls && (is_first || url.is_websocket()) {
        wire = secure(wire, target, place).await?;
    }
    if url.is_websocket() {
        let upgrade = wire.upgrade(|stream| stream.request_leaf_websocket(url, &remote.websocket));
        wire = timeout(time, upgrade).await.map_err(|_| Reason::Timeout)??;
    }

    let info =
        timeout(remote.first_info_timeout, wire.info()).await.map_err(|_| Reason::Timeout)??;
    if info.client_id == 0 || info.leafnode_urls.is_empty() {
        return Err(Reason::Protocol("that is not a port for leaf nodes".to_owned()));
    }
    if wire.tls().is_none() && !url.is_websocket() {
        if info.tls_required || (wants_tls && info.tls_available) {
            wire = secure(wire, target, place).await?;
        } else if wants_tls {
            return Err(Reason::Transport("the hub does not offer TLS".to_owned()));
        }
    }
    Ok((wire, info))
}

async fn secure(wire: Wire, target: &Target, place: &Place) -> Result<Wire, Reason> {
    let connector = match &target.tls {
        Some(connector) => connector.clone(),
        None => off_thread(|| TlsConnector::new(&TlsOptions::default()))
            .await?
            .map_err(|error| Reason::Transport(error.to_string()))?,
    };
    wire.connect_tls(&connector, &place.tls_name).await
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Reason> {
    spawn_blocking(work).await.map_err(|_| Reason::Shutdown)
}

fn connect(leaves: &Leaves, remote: &Remote) -> LinkConnect {
    let (ours, mut connect) = (leaves.shared.info(), LinkConnect::default());
    (connect.server_id, connect.name) = (ours.server_id, ours.server_name);
    (connect.version, connect.protocol, connect.headers) = (ours.version, ours.proto, ours.headers);
    (connect.gnatwire_version, connect.cluster) = (ours.gnatwire_version, leaves.site());
    connect.domain = ours.domain;
    connect.remote_account.clone_from(&remote.account);
    connect.jetstream = leaves.has_jetstream(&remote.account);
    connect.deny_pub = remote.deny_imports.iter().map(ToString::to_string).collect();
    (connect.is_hub, connect.isolate) = (remote.hub, remote.request_isolation);
    connect
}

/// Puts the credentials in. Those of the settings come before those of the URL.
fn present(
    connect: &mut LinkConnect,
    url: &Url,
    credentials: Option<&Credentials>,
    creds: Option<Creds>,
    nonce: &str,
) {
    match credentials {
        Some(Credentials::Password { user, password }) => {
            (connect.user, connect.pass) = (user.clone(), password.clone());
        }
        Some(Credentials::Token(token)) => connect.auth_token = token.clone(),
        _ => {
            (connect.user, connect.pass) = (url.user.clone(), Secret::new(&url.password));
            // A URL does not say whether a lone word is a token or a user without a password.
            if url.password.is_empty() {
                connect.auth_token = Secret::new(&url.user);
            }
        }
    }
    if let Some(creds) = creds {
        connect.sig = creds.sign(nonce);
        match creds.jwt() {
            Some(jwt) => connect.jwt = jwt.clone(),
            None => creds.public_key().clone_into(&mut connect.nkey),
        }
    }
}
