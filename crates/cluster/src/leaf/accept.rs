//! The handshake of a leaf link that comes in: INFO, TLS, S2, CONNECT, and INFO again.

use std::sync::Arc;

use gnatwire_core::access::{self, ConnectionType, Denial, Grant, Login, Permissions};
use gnatwire_proto::{Dialect, LinkConnect, LinkInfo};
use gnatwire_transport::{ClientCertificates, HandshakeFirst, Stream};
use tokio::time::timeout;

use super::admission::{Admission, Judge, TOO_MANY, refusal};
use super::answers::Answers;
use super::policy::{Policy, entries};
use super::role::{Guest, LeafRole, Side};
use super::roster::Identity;
use super::settings::Settings;
use super::{Leaves, options};
use crate::link::{Opened, Spec, rules};
use crate::options::is_name;
use crate::reason::quote;
use crate::wire::{Greeting, Wire};
use crate::{LinkKind, Reason, s2};

/// `names_user` says that the TLS which a WebSocket already has came from a listener that maps
/// certificates to users.
pub(super) async fn accept(
    leaves: Arc<Leaves>,
    stream: Stream,
    mut names_user: bool,
) -> Result<(), Reason> {
    let (shared, settings) = (&leaves.shared, leaves.settings());
    if shared.is_lame_duck() {
        return Err(Reason::Shutdown);
    }
    let (judge, mut login) = (Judge::new(&shared.broker, &settings), Login::default());
    if stream.is_websocket() {
        login.connection_type = ConnectionType::LeafWebSocket;
    } else {
        login.connection_type = ConnectionType::Leaf;
        let asked = settings.options.tls.as_ref().map(|tls| tls.client_certificates);
        names_user = asked == Some(ClientCertificates::NameUser);
    }
    let challenge = judge.challenge(login.connection_type);
    let mut info = shared.info();
    info.client_id = shared.next_link_id();
    info.auth_required = challenge.required;
    info.info_on_connect = true;
    info.nonce = access::nonce().ok_or(Reason::Refused("there is no randomness".to_owned()))?;
    settings.options.compression.as_str().clone_into(&mut info.compression);
    if stream.is_websocket() {
        info.framed_compression = std::mem::replace(&mut info.compression, "off".to_owned());
    }

    let (mut wire, connect) =
        greet(&leaves, &settings, stream, challenge.timeout, &mut info).await?;
    if !connect.lang.is_empty() {
        let reason = Reason::Protocol("a client connected to the port for leaf nodes".to_owned());
        return Err(wire.refuse("attempted to connect to leaf node port", reason).await);
    }
    login.nonce = std::mem::take(&mut info.nonce);
    login.client_id = info.client_id;
    describe(&mut login, &connect, &wire, names_user);
    let grant = match wire.within(judge.judge(&login, None)).await {
        Ok(Ok(grant)) => grant,
        Ok(Err(denial)) => return Err(deny(wire, &denial).await),
        Err(reason) => return Err(wire.refuse("Authentication Timeout", reason).await),
    };
    let Some(account) = shared.broker.account(&grant.account) else {
        let denial = Denial::Refused(format!("there is no account {:?}", grant.account));
        return Err(deny(wire, &denial).await);
    };
    wire.trust();
    if let Err((text, reason)) = check(&connect, &settings, &info) {
        return Err(wire.refuse(&text, reason).await);
    }

    // The link that this one replaces gives up its seat and its interest first.
    let identity = Identity::of(&connect, account.name());
    if let Some(old) = leaves.roster.evict(identity.as_ref()) {
        wire.within(old.closed()).await?;
    }
    let Some(admission) = Admission::new(&shared.broker, judge, login, grant, account) else {
        let reason = Reason::Refused("its account has too many leaf nodes".to_owned());
        return Err(wire.refuse(TOO_MANY, reason).await);
    };
    let guest = Guest { admission, identity, local_ip: wire.local_ip(), info, answers: None };
    open(&leaves, &settings, wire, &connect, guest);
    Ok(())
}

/// Everything up to the peer's `CONNECT`.
async fn greet(
    leaves: &Leaves,
    settings: &Settings,
    stream: Stream,
    time: std::time::Duration,
    info: &mut LinkInfo,
) -> Result<(Wire, LinkConnect), Reason> {
    let tls = settings.tls.as_ref().filter(|_| !stream.is_websocket());
    let options = tls.map(|tls| tls.options());
    let is_first = match options.as_ref().map(|options| options.handshake_first) {
        None | Some(HandshakeFirst::Never) => false,
        Some(HandshakeFirst::Always) => true,
        Some(HandshakeFirst::Fallback(wait)) => {
            matches!(timeout(wait, stream.starts_tls()).await, Ok(Ok(true)))
        }
    };
    let mut wire = Wire::accepted(stream, time);
    info.tls_required = tls.is_some();
    info.tls_verify = options.is_some_and(|options| options.client_certificates.are_required());
    info.leafnode_urls = leaves.urls(settings, wire.local_ip());
    if let Some(tls) = tls.filter(|_| is_first) {
        wire = wire.accept_tls(tls).await?;
    }
    wire.send(&info.to_frame()).await?;
    if let Some(tls) = tls.filter(|_| !is_first) {
        wire = wire.accept_tls(tls).await?;
    }

    let connect = match wire.greeting().await? {
        Greeting::Connect(connect) => *connect,
        Greeting::Info(theirs) => {
            if let Some(level) = s2::negotiate(settings.options.compression, &theirs.compression) {
                wire = wire.compress(level);
                wire.send(&info.to_frame()).await?;
            }
            wire.connect().await?
        }
    };
    Ok((wire, connect))
}

fn describe(login: &mut Login, connect: &LinkConnect, wire: &Wire, names_user: bool) {
    let credentials = &mut login.credentials;
    (credentials.user, credentials.password) = (connect.user.clone(), connect.pass.clone());
    (credentials.nkey, credentials.signature) = (connect.nkey.clone(), connect.sig.clone());
    (credentials.token, credentials.jwt) = (connect.auth_token.clone(), connect.jwt.clone());
    (login.name, login.version) = (connect.name.clone(), connect.version.clone());
    login.address = Some(wire.remote());
    login.tls = wire.tls().map(|tls| {
        let mut session = access::TlsSession::default();
        (session.version, session.cipher) = (tls.version.to_string(), tls.cipher.to_string());
        (session.certificates, session.names_user) = (tls.certificates.clone(), names_user);
        session
    });
}

async fn deny(wire: Wire, denial: &Denial) -> Reason {
    tracing::debug!("{} - A leaf node was denied: {denial}", wire.remote());
    wire.refuse(refusal(denial), Reason::Authentication).await
}

/// The error is what the peer is told, and why.
fn check(
    connect: &LinkConnect,
    settings: &Settings,
    ours: &LinkInfo,
) -> Result<(), (String, Reason)> {
    let refuse = |text: &str, why: String| Err((text.to_owned(), Reason::Refused(why)));
    if let Some(least) = &settings.options.min_version
        && options::version(&connect.version) < options::version(least)
    {
        let text = format!("connection rejected since minimum version required is {least:?}");
        let theirs = quote(connect.version.as_bytes());
        return refuse(&text, format!("its version {theirs:?} is below min_version {least:?}"));
    }
    match &connect.cluster {
        name if name.is_empty() => Ok(()),
        name if !is_name(name) => {
            refuse("cluster name cannot contain spaces", "its cluster's name has spaces".to_owned())
        }
        name if *name == ours.cluster => {
            let why = format!("its cluster has the name of this one, {name:?}");
            refuse("remote leafnode has same cluster name", why)
        }
        _ => Ok(()),
    }
}

/// Answers the `CONNECT`, and starts the link.
fn open(
    leaves: &Arc<Leaves>,
    settings: &Settings,
    wire: Wire,
    connect: &LinkConnect,
    mut guest: Guest,
) {
    let Grant { account, permissions, .. } = guest.admission.grant.clone();
    let Permissions { mut publish, subscribe, responses, .. } = permissions.unwrap_or_default();
    let is_system = leaves.is_system(&account);
    (guest.info.compression, guest.info.framed_compression) = Default::default();
    guest.info.jetstream = leaves.has_jetstream(&account);
    let mut answer = guest.info.clone();
    (answer.connect_info, answer.acc_is_sys) = (true, is_system);
    answer.remote_account.clone_from(&account);
    answer.import = rules::to_wire(&subscribe);
    match responses {
        None => answer.export = rules::to_wire(&publish),
        // The leaf cannot know which subjects are answers, so it is held to the rule here only.
        Some(terms) => {
            publish.allow.get_or_insert_default();
            guest.answers = Some(Arc::new(Answers::new(terms, &publish)));
        }
    }
    // In a rule for publishing, an entry that names a queue matches nothing.
    publish.allow.iter_mut().for_each(|allow| allow.retain(|entry| entry.queue.is_none()));
    let mut policy = Policy { give: subscribe, take: publish, is_system, ..Policy::default() };
    policy.give.deny.extend(entries(&connect.deny_pub));
    policy.to_hub = connect.is_hub;

    let mut theirs = LinkInfo::default();
    (theirs.server_id, theirs.server_name) = (connect.server_id.clone(), connect.name.clone());
    (theirs.cluster, theirs.version) = (connect.cluster.clone(), connect.version.clone());
    (theirs.headers, theirs.gnatwire_version) = (connect.headers, connect.gnatwire_version.clone());
    let mut spec = Spec::new(wire.peer(LinkKind::Leaf, &theirs), Dialect::Leaf, &theirs);
    spec.peer.account = Some(account);
    spec.is_isolated = connect.isolate || (settings.options.isolate && !connect.is_hub);
    spec.max_interest = guest.admission.max_subscriptions.unwrap_or(spec.max_interest);
    spec.answers.clone_from(&guest.answers);

    let identity = guest.identity.clone();
    let role = LeafRole::new(leaves, &mut spec, policy, Side::Accepted(Box::new(guest)));
    let opened = Opened::new(&leaves.shared, wire, spec);
    opened.link().send(&answer.to_frame());
    leaves.roster.enter(identity, opened.link());
    opened.start(role);
}
