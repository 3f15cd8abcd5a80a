use std::fmt;

use gnatwire_proto::DecodeError;

/// Why a connection ended. It is shown in nats-server's words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CloseReason {
    /// The client closed it.
    ClientClosed,
    /// Reading from it failed.
    ReadError,
    /// Writing to it failed.
    WriteError,
    /// It answered no ping.
    Stale,
    /// More than `max_pending` bytes waited for it.
    SlowConsumerPending,
    /// It took no bytes for `write_deadline`.
    SlowConsumerDeadline,
    /// It sent something that is no frame.
    UnknownOperation,
    /// It sent a frame with bad arguments, or one that it had not agreed on.
    ProtocolViolation,
    /// It sent `-ERR`.
    ClientError,
    /// It asked for a protocol level that does not exist.
    BadProtocolVersion,
    /// It asked for the no-responders status without headers.
    NoRespondersRequiresHeaders,
    /// It was not allowed in.
    AuthorizationViolation,
    /// It was not let in within its time.
    AuthenticationTimeout,
    /// Its credentials expired.
    AuthenticationExpired,
    /// Its credentials were revoked.
    Revoked,
    /// Its account expired.
    AccountExpired,
    /// Its TLS handshake failed.
    TlsHandshake,
    /// It did not start TLS where that is required.
    TlsRequired,
    /// Its account had all the connections that it may.
    MaxAccountConnections,
    /// It had more subscriptions than a new limit allows.
    MaxSubscriptions,
    /// Another link to the same server takes its place.
    DuplicateLink,
    /// The leaf nodes form a loop.
    LeafLoop,
    /// The other server is older than is required.
    MinimumVersion,
    /// A leaf node's cluster has the name of its hub's.
    SameClusterName,
    /// The link is no longer configured.
    RemoteRemoved,
    /// It announced more than `max_payload`.
    MaxPayload,
    /// It sent a line above `max_control_line`.
    MaxControlLine,
    /// There were `max_connections` already.
    MaxConnections,
    /// An operator closed it.
    Kicked,
    /// The server is stopping.
    ServerShutdown,
}

impl CloseReason {
    /// What monitoring calls it, and the `-ERR` that the client gets, if any.
    fn texts(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::ClientClosed => ("Client Closed", None),
            Self::ReadError => ("Read Error", None),
            Self::WriteError => ("Write Error", None),
            Self::Stale => ("Stale Connection", Some("Stale Connection")),
            Self::SlowConsumerPending => ("Slow Consumer (Pending Bytes)", None),
            Self::SlowConsumerDeadline => ("Slow Consumer (Write Deadline)", None),
            Self::UnknownOperation => ("Protocol Violation", Some("Unknown Protocol Operation")),
            Self::ProtocolViolation => ("Protocol Violation", None),
            Self::ClientError => ("Parse Error", None),
            Self::BadProtocolVersion => {
                ("Bad Client Protocol Version", Some("invalid client protocol"))
            }
            Self::NoRespondersRequiresHeaders => {
                ("No Responders Requires Headers", Some("no responders requires headers support"))
            }
            Self::AuthorizationViolation => {
                ("Authentication Failure", Some("Authorization Violation"))
            }
            Self::AuthenticationTimeout => {
                ("Authentication Timeout", Some("Authentication Timeout"))
            }
            Self::AuthenticationExpired => {
                ("Authentication Expired", Some("User Authentication Expired"))
            }
            Self::Revoked => ("Credentials Revoked", Some("User Authentication Revoked")),
            Self::AccountExpired => {
                ("Authentication Expired", Some("Account Authentication Expired"))
            }
            Self::TlsHandshake => ("TLS Handshake Failure", None),
            Self::TlsRequired => {
                ("TLS Handshake Failure", Some("Secure Connection - TLS Required"))
            }
            Self::MaxAccountConnections => (
                "Maximum Account Connections Exceeded",
                Some("maximum account active connections exceeded"),
            ),
            Self::MaxSubscriptions => {
                ("Maximum Subscriptions Exceeded", Some("maximum subscriptions exceeded"))
            }
            Self::DuplicateLink => ("Duplicate Route", None),
            Self::LeafLoop => ("Leafnode Loop Detected", None),
            Self::MinimumVersion => ("Minimum Version Required", None),
            Self::SameClusterName => ("Cluster Names Identical", None),
            Self::RemoteRemoved => ("Route Removed", None),
            Self::MaxPayload => {
                ("Maximum Message Payload Exceeded", Some("Maximum Payload Violation"))
            }
            Self::MaxControlLine => {
                ("Maximum Control Line Exceeded", Some("maximum control line exceeded"))
            }
            Self::MaxConnections => {
                ("Maximum Connections Exceeded", Some("maximum connections exceeded"))
            }
            Self::Kicked => ("Kicked", None),
            Self::ServerShutdown => ("Server Shutdown", None),
        }
    }

    /// The text of the `-ERR` that the peer gets, if any.
    #[doc(hidden)]
    pub fn error_text(self) -> Option<&'static str> {
        self.texts().1
    }

    pub(crate) fn is_slow_consumer(self) -> bool {
        matches!(self, Self::SlowConsumerPending | Self::SlowConsumerDeadline)
    }

    /// Whether it was turned away for who it is, or for not saying so.
    pub(crate) fn is_authentication_failure(self) -> bool {
        matches!(
            self,
            Self::AuthorizationViolation
                | Self::AuthenticationTimeout
                | Self::AuthenticationExpired
                | Self::Revoked
                | Self::AccountExpired
        )
    }

    /// Whether there is no use in writing what is still queued.
    pub(crate) fn abandons_output(self) -> bool {
        self.is_slow_consumer() || matches!(self, Self::ReadError | Self::WriteError)
    }

    /// The reason for input that is no frame.
    pub(crate) fn of_decode_error(error: DecodeError) -> Self {
        match error {
            DecodeError::UnknownOperation | DecodeError::BadPayloadEnd => Self::UnknownOperation,
            DecodeError::ControlLineTooLong => Self::MaxControlLine,
            DecodeError::PayloadTooLarge { .. } => Self::MaxPayload,
            _ => Self::ProtocolViolation,
        }
    }
}

impl fmt::Display for CloseReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.texts().0)
    }
}
