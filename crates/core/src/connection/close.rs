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
    /// It announced more than `max_payload`.
    MaxPayload,
    /// It sent a line above `max_control_line`.
    MaxControlLine,
    /// There were `max_connections` already.
    MaxConnections,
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
            Self::MaxPayload => {
                ("Maximum Message Payload Exceeded", Some("Maximum Payload Violation"))
            }
            Self::MaxControlLine => {
                ("Maximum Control Line Exceeded", Some("maximum control line exceeded"))
            }
            Self::MaxConnections => {
                ("Maximum Connections Exceeded", Some("maximum connections exceeded"))
            }
            Self::ServerShutdown => ("Server Shutdown", None),
        }
    }

    pub(super) fn error_text(self) -> Option<&'static str> {
        self.texts().1
    }

    pub(crate) fn is_slow_consumer(self) -> bool {
        matches!(self, Self::SlowConsumerPending | Self::SlowConsumerDeadline)
    }

    /// Whether there is no use in writing what is still queued.
    pub(super) fn abandons_output(self) -> bool {
        self.is_slow_consumer() || matches!(self, Self::ReadError | Self::WriteError)
    }

    pub(super) fn of_decode_error(error: DecodeError) -> Self {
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
