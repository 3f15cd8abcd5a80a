//! The `error` of an answer.

use std::fmt::{Display, Write};

use serde::{Deserialize, Serialize};

use crate::ErrorCode;
use crate::json::field::is_default;

/// A detail may quote a request, and an answer should not grow with it.
const MAX_DETAIL_BYTES: usize = 1024;

/// Why a request or a publish was refused.
///
/// ```
/// use gnatwire_jetstream_api::{ApiError, ErrorCode};
///
/// assert_eq!(ApiError::from(ErrorCode::StreamNotFound).code, 404);
/// assert_eq!(ErrorCode::StreamWrongLastSequence.with(7).description, "wrong last sequence: 7");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{description} ({err_code})")]
#[serde(default)]
#[non_exhaustive]
pub struct ApiError {
    /// The class of error, as in HTTP.
    pub code: u16,
    /// The number of its [`ErrorCode`].
    #[serde(skip_serializing_if = "is_default")]
    pub err_code: u16,
    /// What went wrong, for people.
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
}

impl ApiError {
    /// Its kind, unless a newer server has sent one that is unknown here.
    pub fn kind(&self) -> Option<ErrorCode> {
        ErrorCode::from_number(self.err_code)
    }

    /// Whether it is of this kind.
    pub fn is(&self, kind: ErrorCode) -> bool {
        self.err_code == kind as u16
    }
}

impl ErrorCode {
    /// The error, with `detail` in its place in the description, or after a description that has
    /// no place for one. A detail is cut at 1 KiB.
    pub fn with(self, detail: impl Display) -> ApiError {
        let mut detail = detail.to_string();
        if detail.len() > MAX_DETAIL_BYTES {
            detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
            detail.push_str("...");
        }
        let mut error = ApiError::from(self);
        if error.description.contains("{}") {
            error.description = error.description.replacen("{}", &detail, 1);
        } else {
            let _ = write!(error.description, ": {detail}");
        }
        error
    }
}

impl From<ErrorCode> for ApiError {
    fn from(kind: ErrorCode) -> Self {
        let (code, description) = kind.status_and_description();
        Self { code, err_code: kind as u16, description: description.to_owned() }
    }
}
