use gnatwire_subject::SubjectError;

use crate::Violation;

/// The server has shut down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the server has shut down")]
#[non_exhaustive]
pub struct ClosedError;

/// A message was not sent.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PublishError {
    /// The subject or reply subject is not valid.
    #[error(transparent)]
    InvalidSubject(#[from] SubjectError),
    /// The subject and reply subject together are above `max_control_line`.
    #[error("the subjects have {len} bytes, and max_control_line is {max}")]
    #[non_exhaustive]
    SubjectTooLong {
        /// Their length.
        len: usize,
        /// The limit.
        max: usize,
    },
    /// The headers and payload together are above `max_payload`.
    #[error("the message has {size} bytes, and max_payload is {max}")]
    #[non_exhaustive]
    TooLarge {
        /// Their size.
        size: usize,
        /// The limit.
        max: usize,
    },
    /// The client may not use the subject or reply subject.
    #[error(transparent)]
    Denied(#[from] Violation),
    /// The message to be answered has no reply subject.
    #[error("the message is no request: it has no reply subject")]
    NoReplySubject,
    /// The server has shut down.
    #[error("the server has shut down")]
    Closed,
}

/// A subscription was not made.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SubscribeError {
    /// The filter is not valid.
    #[error(transparent)]
    InvalidFilter(#[from] SubjectError),
    /// This name of a queue group is empty, or has white space.
    #[error("invalid queue group {0:?}: it must be one word")]
    InvalidQueue(String),
    /// The client may not use the filter or queue group.
    #[error(transparent)]
    Denied(#[from] Violation),
    /// The client has been drained.
    #[error("the client has been drained")]
    Drained,
    /// The server has shut down.
    #[error("the server has shut down")]
    Closed,
}

/// A subscription ended against its reader's will.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SubscriptionError {
    /// Messages came faster than they were read, until the pending limit was reached. All that came
    /// before that point have been delivered, and none after it.
    #[error("slow consumer: the subscription reached its pending limit, and has ended")]
    SlowConsumer,
}

/// A request got no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The request was refused.
    #[error(transparent)]
    Publish(PublishError),
    /// Nobody subscribes to its subject.
    #[error("no responders")]
    NoResponders,
    /// Somebody has it, but did not answer in time.
    #[error("the request timed out")]
    TimedOut,
    /// Answers came faster than they were read, until the pending limit was reached.
    #[error("slow consumer: the answers reached their pending limit")]
    SlowConsumer,
    /// The server shut down, before or after the request was sent.
    #[error("the server has shut down")]
    Closed,
}

impl From<PublishError> for RequestError {
    fn from(error: PublishError) -> Self {
        match error {
            PublishError::Closed => Self::Closed,
            error => Self::Publish(error),
        }
    }
}
