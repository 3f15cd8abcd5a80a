//! Reading the body of an API request.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::read::{self, ReadError};
use crate::{
    ApiError, ConsumerListRequest, ConsumerRequest, DeleteMessageRequest, ErrorCode,
    GetMessageRequest, MoveRequest, PauseRequest, PurgeRequest, RemovePeerRequest,
    RemoveServerRequest, ResetRequest, Snapshot, SnapshotRequest, StepDownRequest,
    StreamInfoRequest, StreamListRequest, StreamRequest, UnpinRequest, negative,
};

/// The largest body that is read.
pub const MAX_REQUEST_BYTES: usize = 2 << 20;

/// A body that [`read_request`] reads.
pub trait Request: sealed::Decode {}

mod sealed {
    use super::{ApiError, DeserializeOwned, Value, invalid, read};

    pub trait Decode: DeserializeOwned {
        fn decode(body: Value, strict: bool) -> Result<Self, ApiError> {
            read::decode(&body, strict).map_err(invalid)
        }
    }
}

/// Whether a body says nothing: it is blank, or an object with no fields.
pub fn is_empty_request(body: &[u8]) -> bool {
    match body.trim_ascii() {
        [] => true,
        [b'{', inside @ .., b'}'] => inside.trim_ascii().is_empty(),
        _ => false,
    }
}

/// Reads a request as nats-server does: field names may be in any case, and `null` leaves a field
/// unset. With `strict`, an unknown field is an error. An empty body is one too, so where the body
/// is optional, ask [`is_empty_request`] first.
///
/// The types have no room for a negative number. One that nats-server refuses is refused here, with
/// its error, and any other reads as "none".
pub fn read_request<T: Request>(body: &[u8], strict: bool) -> Result<T, ApiError> {
    T::decode(read::parse_bounded(body).map_err(invalid)?, strict)
}

fn invalid(error: ReadError) -> ApiError {
    ErrorCode::InvalidJson.with(error)
}

impl Request for StreamRequest {}

impl sealed::Decode for StreamRequest {
    /// By hand, because serde cannot tell which fields of a flattened struct are unknown.
    fn decode(mut body: Value, strict: bool) -> Result<Self, ApiError> {
        let pedantic = read::member(&body, "pedantic").unwrap_or(&Value::Null);
        let pedantic = read::decode(pedantic, strict).map_err(invalid)?;
        if let Some(members) = body.as_object_mut() {
            members.retain(|key, _| !key.eq_ignore_ascii_case("pedantic"));
        }
        let config = read::decode(&body, strict).map_err(invalid)?;
        negative::check_stream(&body, pedantic)?;
        Ok(Self { config, pedantic })
    }
}

impl Request for Snapshot {}

impl sealed::Decode for Snapshot {
    /// The state only informs, so a field in it that is not known does no harm.
    fn decode(body: Value, strict: bool) -> Result<Self, ApiError> {
        let member = |name| read::member(&body, name).unwrap_or(&Value::Null);
        let config = read::decode(member("config"), strict).map_err(invalid)?;
        negative::check_stream(member("config"), false)?;
        Ok(Self { config, state: read::decode(member("state"), false).map_err(invalid)? })
    }
}

impl Request for ConsumerRequest {}

impl sealed::Decode for ConsumerRequest {
    fn decode(body: Value, strict: bool) -> Result<Self, ApiError> {
        let request: Self = read::decode(&body, strict).map_err(invalid)?;
        let config = read::member(&body, "config").unwrap_or(&Value::Null);
        negative::check_consumer(config, request.pedantic)?;
        Ok(request)
    }
}

macro_rules! plain_requests {
    ($($type:ty),*) => {$(
        impl Request for $type {}
        impl sealed::Decode for $type {}
    )*};
}

plain_requests!(
    ConsumerListRequest,
    DeleteMessageRequest,
    GetMessageRequest,
    MoveRequest,
    PauseRequest,
    RemovePeerRequest,
    RemoveServerRequest,
    StepDownRequest,
    PurgeRequest,
    ResetRequest,
    SnapshotRequest,
    StreamInfoRequest,
    StreamListRequest,
    UnpinRequest
);
