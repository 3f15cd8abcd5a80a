//! Why a link ended, or never came up.

use gnatwire_core::CloseReason;

/// The most characters of a peer's own words that are kept.
const LONGEST_QUOTE: usize = 256;

/// Why a link ended, or never came up. What a peer said has its control characters escaped.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// The peer closed the connection.
    #[error("closed by the peer")]
    PeerClosed,
    /// The peer sent `-ERR` with this text.
    #[error("the peer says: {0}")]
    PeerError(String),
    /// The connection failed, went stale, fell too far behind, or broke a limit.
    #[error("{0}")]
    Connection(CloseReason),
    /// The name did not resolve, or nobody took the connection.
    #[error("{0}")]
    Unreachable(String),
    /// The TLS or WebSocket handshake failed.
    #[error("{0}")]
    Transport(String),
    /// The handshake took too long.
    #[error("the handshake timed out")]
    Timeout,
    /// The peer's credentials are wrong, or no longer right.
    #[error("authentication failed")]
    Authentication,
    /// The peer does not speak this protocol, or broke it.
    #[error("{0}")]
    Protocol(String),
    /// A setting or limit of this server keeps the peer out.
    #[error("{0}")]
    Refused(String),
    /// There is another link for the same purpose.
    #[error("duplicate link")]
    Duplicate,
    /// The peer is this very server.
    #[error("the peer is this server itself")]
    Itself,
    /// Another server of the cluster has the peer's name.
    #[error("another server is named {0:?}")]
    DuplicateName(String),
    /// The peer belongs to a cluster of this other name.
    #[error("the peer's cluster is {0:?}, which is not the one expected")]
    WrongCluster(String),
    /// The link would close a loop of leaf nodes.
    #[error("the link would close a loop")]
    Loop,
    /// The peer has more subscriptions than a link may hold.
    #[error("the peer has too many subscriptions")]
    TooMuchInterest,
    /// The link's account is gone.
    #[error("its account was removed")]
    AccountRemoved,
    /// A reload took the link out of the settings.
    #[error("removed from the settings")]
    Removed,
    /// A change here needs a new link, which follows.
    #[error("the settings changed")]
    Reconfigured,
    /// This server is stopping.
    #[error("the server is stopping")]
    Shutdown,
}

impl Reason {
    /// Whether it is part of ordinary running, and so no error for the log.
    pub(crate) fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::PeerClosed
                | Self::Connection(CloseReason::ReadError | CloseReason::WriteError)
                | Self::Duplicate
                | Self::Itself
                | Self::Removed
                | Self::Reconfigured
                | Self::Shutdown
        )
    }
}

impl From<CloseReason> for Reason {
    fn from(reason: CloseReason) -> Self {
        match reason {
            CloseReason::ClientClosed => Self::PeerClosed,
            CloseReason::ServerShutdown => Self::Shutdown,
            reason => Self::Connection(reason),
        }
    }
}

/// A peer's words, made fit for a log line.
pub(crate) fn quote(text: &[u8]) -> String {
    let mut quoted = String::new();
    for c in String::from_utf8_lossy(text).chars().take(LONGEST_QUOTE) {
        if c.is_control() { quoted.extend(c.escape_default()) } else { quoted.push(c) }
    }
    quoted
}
