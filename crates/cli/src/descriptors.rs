//! The limit on open files, which is also the limit on connections.

use gnatwire::Options;

/// Kept from clients: the stores' 132, and some for ports, links and monitoring.
const RESERVED: usize = 192;

/// Lowers the default `max_connections` to what the limit can hold. A client too many is then told
/// so, where it would otherwise wait, and starve the stores and the health probe.
pub(crate) fn fit_connections(options: &mut Options) {
    let Some(limit) = limit() else { return };
    let room = limit - RESERVED.min(limit / 2);
    let asked = options.max_connections;
    if asked > room && asked == Options::default().max_connections {
        tracing::info!("With a limit of {limit} open files, max_connections is {room}");
        options.max_connections = room;
    } else if asked > room {
        tracing::warn!(
            "With a limit of {limit} open files, {asked} connections may leave none for JetStream or monitoring"
        );
    }
}

#[cfg(unix)]
fn limit() -> Option<usize> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current?.try_into().ok()
}

#[cfg(not(unix))]
fn limit() -> Option<usize> {
    None
}

/// Raises the soft limit, often 1,024, to the hard one. Go's runtime does this for nats-server.
#[cfg(unix)]
pub(crate) fn raise_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    /// macOS reports no hard limit, and yet may refuse more than this.
    const OPEN_MAX: u64 = 10_240;

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let set = |current: Option<u64>| setrlimit(Resource::Nofile, Rlimit { current, maximum });
    if let Err(error) = set(maximum)
        && let Some(limit) = current.filter(|&limit| limit < OPEN_MAX)
        && set(Some(OPEN_MAX)).is_err()
    {
        tracing::warn!("The limit on open files stays at {limit}: {error}");
    }
}

#[cfg(not(unix))]
pub(crate) fn raise_limit() {}
