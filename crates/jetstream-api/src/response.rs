//! The envelope of an answer: its `type`, and a body or an `error`.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::json::read;
use crate::json::write::append;
use crate::{ApiError, ErrorCode};

/// The answer to a deletion.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Success {
    /// Whether it was done.
    pub success: bool,
}

impl Success {
    /// It was done.
    pub const DONE: Self = Self { success: true };
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident $type:literal $beside_error:literal)*) => {
        /// Which request an answer is to. Each names the body that it has.
        ///
        /// ```
        /// use gnatwire_jetstream_api::{ResponseKind, Success};
        ///
        /// assert_eq!(
        ///     ResponseKind::StreamDelete.ok(&Success::DONE),
        ///     br#"{"type":"io.nats.jetstream.api.v1.stream_delete_response","success":true}"#,
        /// );
        /// ```
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ResponseKind {
            $($(#[$doc])* $name,)*
        }

        impl ResponseKind {
            /// The answer's `type`.
            pub fn type_name(self) -> &'static str {
                match self {
                    $(Self::$name => concat!("io.nats.jetstream.api.v1.", $type, "_response"),)*
                }
            }

            /// The empty fields that nats-server sends with an error. Some clients require them.
            fn beside_error(self) -> &'static str {
                match self {
                    $(Self::$name => $beside_error,)*
                }
            }
        }
    };
}

kinds! {
    /// [`AccountInfo`](crate::AccountInfo)
    AccountInfo "account_info" ""
    /// [`StreamCreated`](crate::StreamCreated)
    StreamCreate "stream_create" ""
    /// [`StreamInfo`](crate::StreamInfo)
    StreamUpdate "stream_update" ""
    /// [`Success`]
    StreamDelete "stream_delete" ""
    /// [`StreamInfoPage`](crate::StreamInfoPage)
    StreamInfo "stream_info" r#","total":0,"offset":0,"limit":0"#
    /// [`StreamNames`](crate::StreamNames)
    StreamNames "stream_names" r#","total":0,"offset":0,"limit":0,"streams":null"#
    /// [`StreamList`](crate::StreamList)
    StreamList "stream_list" r#","total":0,"offset":0,"limit":0,"streams":[]"#
    /// [`Purged`](crate::Purged)
    StreamPurge "stream_purge" r#","purged":0"#
    /// [`MessageResponse`](crate::MessageResponse)
    MessageGet "stream_msg_get" ""
    /// [`Success`]
    MessageDelete "stream_msg_delete" ""
    /// [`Snapshot`](crate::Snapshot)
    StreamSnapshot "stream_snapshot" ""
    /// [`RestoreBegun`](crate::RestoreBegun)
    StreamRestore "stream_restore" r#","deliver_subject":"""#
    /// [`Success`]
    StreamRemovePeer "stream_remove_peer" ""
    /// [`Success`]
    StreamLeaderStepDown "stream_leader_stepdown" ""
    /// [`ConsumerInfo`](crate::ConsumerInfo)
    ConsumerCreate "consumer_create" ""
    /// [`Success`]
    ConsumerDelete "consumer_delete" ""
    /// [`ConsumerInfo`](crate::ConsumerInfo)
    ConsumerInfo "consumer_info" ""
    /// [`ConsumerNames`](crate::ConsumerNames)
    ConsumerNames "consumer_names" r#","total":0,"offset":0,"limit":0,"consumers":[]"#
    /// [`ConsumerList`](crate::ConsumerList)
    ConsumerList "consumer_list" r#","total":0,"offset":0,"limit":0,"consumers":[]"#
    /// [`Paused`](crate::Paused)
    ConsumerPause "consumer_pause" r#","paused":false,"pause_until":"0001-01-01T00:00:00Z""#
    /// No body: `()`.
    ConsumerUnpin "consumer_unpin" ""
    /// [`ConsumerReset`](crate::ConsumerReset)
    ConsumerReset "consumer_reset" r#","reset_seq":0"#
    /// [`Success`]
    ConsumerLeaderStepDown "consumer_leader_stepdown" ""
    /// [`Success`]
    MetaLeaderStepDown "meta_leader_stepdown" ""
    /// [`Success`]
    MetaServerRemove "meta_server_remove" ""
    /// [`AccountPurged`](crate::AccountPurged)
    AccountPurge "account_purge" ""
    /// An error that is not about any one kind of request.
    System "system" ""
}

impl ResponseKind {
    /// The answer that carries `body`, which is a struct.
    pub fn ok(self, body: &impl Serialize) -> Vec<u8> {
        #[derive(Serialize)]
        struct Envelope<'a, T> {
            r#type: &'static str,
            #[serde(flatten)]
            body: &'a T,
        }
        let mut out = Vec::new();
        append(&mut out, &Envelope { r#type: self.type_name(), body });
        out
    }

    /// The answer that carries `error`.
    pub fn error(self, error: &ApiError) -> Vec<u8> {
        let mut out = format!(r#"{{"type":"{}","error":"#, self.type_name()).into_bytes();
        append(&mut out, error);
        out.extend_from_slice(self.beside_error().as_bytes());
        out.push(b'}');
        out
    }

    /// The answer that carries either.
    pub fn write(self, result: &Result<impl Serialize, ApiError>) -> Vec<u8> {
        match result {
            Ok(body) => self.ok(body),
            Err(error) => self.error(error),
        }
    }
}

/// Reads an answer to an API request or a publish, ignoring fields that `T` does not have. What is
/// no answer at all gives [`ErrorCode::InvalidJson`].
pub fn read_response<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    let invalid = |error| ErrorCode::InvalidJson.with(error);
    let body = read::parse(body).map_err(invalid)?;
    match read::member(&body, "error") {
        Some(error) => Err(read::decode(error, false).map_err(invalid)?),
        None => read::decode(&body, false).map_err(invalid),
    }
}
