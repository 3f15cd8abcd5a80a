//! Why a call failed.

use gnatwire_core::{
    HeaderError, Headers, PublishError, RequestError, SubjectError, SubscribeError,
};

use crate::{ApiError, ErrorCode};

/// Why a call failed, or a stream of messages ended.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server refused.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The server refused a pull or a direct get.
    #[error("the server answered {code} {description}")]
    #[non_exhaustive]
    Status {
        /// The number, as in HTTP.
        code: u16,
        /// The text after it.
        description: String,
    },
    /// This cannot name a stream or consumer.
    #[error(
        "invalid name {0:?}: use 1 to 255 bytes, without '.', '*', '>', '/', '\\', spaces or control characters"
    )]
    InvalidName(String),
    /// A subject or filter is not valid.
    #[error(transparent)]
    InvalidSubject(#[from] SubjectError),
    /// A header is not valid.
    #[error(transparent)]
    InvalidHeader(#[from] HeaderError),
    /// The call cannot work as it was asked for, for this reason.
    #[error("{0}")]
    InvalidRequest(&'static str),
    /// A message was not sent.
    #[error(transparent)]
    Publish(PublishError),
    /// The client cannot subscribe to its inbox.
    #[error(transparent)]
    Subscribe(SubscribeError),
    /// No stream captures the subject that was published to.
    #[error("no stream captures the subject")]
    NoStream,
    /// Nobody serves the JetStream API: it is off, or has stopped.
    #[error("JetStream is not available")]
    Unavailable,
    /// The consumer has been deleted, or its stream has.
    #[error("the consumer has been deleted")]
    ConsumerDeleted,
    /// A message of a fast batch did not reach the stream, which has ended the batch.
    #[error("message {from} of the batch was lost")]
    #[non_exhaustive]
    BatchGap {
        /// Its place in the batch, from 1. Those before it are stored.
        from: u64,
    },
    /// No answer came in time. The request may yet have taken effect.
    #[error("the request timed out")]
    TimedOut,
    /// What came back is not what JetStream sends.
    #[error("unexpected answer: {0}")]
    BadAnswer(&'static str),
    /// The server has shut down.
    #[error("the server has shut down")]
    Closed,
}

impl Error {
    /// The server's refusal, if that is what this is.
    pub fn api(&self) -> Option<&ApiError> {
        match self {
            Self::Api(error) => Some(error),
            _ => None,
        }
    }

    /// The kind of the server's refusal.
    pub fn code(&self) -> Option<ErrorCode> {
        self.api()?.kind()
    }

    pub(super) fn status(headers: &Headers) -> Self {
        let description = headers.description().unwrap_or_default().to_owned();
        Self::Status { code: headers.status().unwrap_or_default(), description }
    }

    /// Whether the same request may work a little later.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            Self::Api(error) => error.code == 429 || error.code >= 500,
            Self::TimedOut => true,
            _ => false,
        }
    }

    /// `unheard` is what it means that nobody listened to this request.
    pub(super) fn of_request(error: RequestError, unheard: Self) -> Self {
        match error {
            RequestError::Publish(error) => error.into(),
            RequestError::NoResponders => unheard,
            RequestError::TimedOut => Self::TimedOut,
            RequestError::Closed => Self::Closed,
            _ => Self::BadAnswer("more answers than were asked for"),
        }
    }
}

impl From<PublishError> for Error {
    fn from(error: PublishError) -> Self {
        match error {
            PublishError::Closed => Self::Closed,
            PublishError::InvalidSubject(error) => Self::InvalidSubject(error),
            error => Self::Publish(error),
        }
    }
}

impl From<SubscribeError> for Error {
    fn from(error: SubscribeError) -> Self {
        match error {
            SubscribeError::Closed => Self::Closed,
            error => Self::Subscribe(error),
        }
    }
}
