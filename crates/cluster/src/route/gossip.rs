//! Telling servers of each other. An `INFO` that bears another server's id means "dial this one".

use std::sync::Arc;
use std::time::Duration;

use gnatwire_proto::LinkInfo;

use super::Routes;
use super::mesh::{Member, Mesh, advertised, is_text};

/// How often every server is told of every other again.
const PERIOD: Duration = Duration::from_secs(10);

/// Tells the other servers of the server `id`.
pub(super) fn introduce(mesh: &Mesh, id: &str) {
    let Some(subject) = mesh.members.get(id).filter(|member| !member.info.ldm) else { return };
    let mut info = card(mesh, subject);
    let for_pool = info.to_frame();
    // nats-server dials a pinned account's route only when it is told of that one.
    let mut for_pins = Vec::new();
    for slot in subject.layout.slots().filter(|slot| slot.account().is_some()) {
        slot.request(&mut info);
        for_pins.extend(info.to_frame());
    }
    for listener in mesh.joined().filter(|member| member.info.server_id != id) {
        let Some(link) = listener.links().next() else { continue };
        link.send(&for_pool);
        if listener.info.gnatwire_version.is_empty() && listener.layout.pool.is_some() {
            link.send(&for_pins);
        }
    }
}

/// What it takes to dial `member`.
fn card(mesh: &Mesh, member: &Member) -> LinkInfo {
    let (theirs, mut info) = (&member.info, LinkInfo::default());
    info.server_id.clone_from(&theirs.server_id);
    info.server_name.clone_from(&theirs.server_name);
    (info.host, info.port) = (member.address.host.clone(), member.address.port);
    info.ip = format!("nats-route://{}/", member.address);
    (info.auth_required, info.tls_required) = (theirs.auth_required, theirs.tls_required);
    (info.cluster, info.cluster_dynamic) = (mesh.name.to_string(), theirs.cluster_dynamic);
    info.route_pool_size = theirs.route_pool_size;
    info
}

/// A peer has told of another server.
pub(super) fn hear(routes: &Arc<Routes>, info: &LinkInfo) {
    let id = &info.server_id;
    if id == routes.shared.broker.id() || !is_text(id) || routes.mesh.lock().is_full(id) {
        return;
    }
    if let Some(address) = advertised(info) {
        routes.dial_discovered(id, address);
    }
}

/// Mends the mesh now and then. Two servers that have lost each other hear of each other again, and
/// a connection that nobody is dialling gets dialled.
pub(super) async fn repeat(routes: Arc<Routes>) {
    loop {
        tokio::time::sleep(PERIOD.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        let mesh = routes.mesh.lock();
        for member in mesh.joined() {
            introduce(&mesh, &member.info.server_id);
            if member.vacancy().is_some() {
                routes.dial_discovered(&member.info.server_id, member.address.clone());
            }
        }
    }
}
