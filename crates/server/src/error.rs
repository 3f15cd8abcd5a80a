use gnatwire_core::OptionsError;
use gnatwire_transport::{AddressError, ListenError, TlsError, WebSocketError};

/// A server could not start. Nothing of it is left running.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// An option cannot work.
    #[error(transparent)]
    Options(#[from] OptionsError),
    /// An address is not `HOST:PORT`.
    #[error(transparent)]
    Address(#[from] AddressError),
    /// An address could not be listened on.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// The settings of TLS cannot work.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// The settings of the WebSocket listener cannot work.
    #[error(transparent)]
    WebSocket(#[from] WebSocketError),
    /// The settings of authentication cannot work.
    #[cfg(feature = "auth")]
    #[error(transparent)]
    Auth(#[from] crate::auth::Error),
    /// There are configured users as well as an authenticator of the program's own.
    #[error("a custom authenticator cannot be used together with users, a token or an operator")]
    TwoAuthenticators,
    /// Links to other servers cannot be set up.
    #[cfg(feature = "cluster")]
    #[error(transparent)]
    Links(#[from] crate::links::Error),
    /// JetStream's store could not be opened.
    #[cfg(feature = "jetstream")]
    #[error(transparent)]
    JetStream(#[from] crate::jetstream::StartError),
    /// JetStream is on in a server with routes or gateways, and this setting is missing.
    #[error("JetStream in a cluster requires `{0}` to be set")]
    ClusterNeeds(&'static str),
    /// An account has a name that servers use among themselves.
    #[error("the account name {0:?} is reserved for replication")]
    ReservedAccount(&'static str),
    /// The configuration needs this Cargo feature, which is off.
    #[error("the configuration needs gnatwire's Cargo feature {0:?}")]
    MissingFeature(&'static str),
}

/// A reload was refused. Nothing has changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReloadError {
    /// One of the layers cannot take its new settings.
    #[error(transparent)]
    Settings(#[from] StartError),
    /// JetStream cannot take its new settings.
    #[cfg(feature = "jetstream")]
    #[error(transparent)]
    JetStream(#[from] crate::jetstream::OptionsError),
    /// This setting cannot change while the server runs.
    #[error("{0} cannot change without a restart")]
    Fixed(&'static str),
    /// The server has shut down.
    #[error("the server has shut down")]
    Closed,
}
