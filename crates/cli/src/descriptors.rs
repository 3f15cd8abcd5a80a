//! The limit on open files, which is also the limit on connections.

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
