//! The API's subjects, as one table.

use gnatwire_jetstream_api::{ApiError, ErrorCode, ResponseKind};

use crate::packet::Packet;
use crate::stream::requires_newer_api;

pub(crate) const PREFIX: &str = "$JS.API.";

macro_rules! operations {
    ($($name:ident $subject:literal $response:ident)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[repr(u8)]
        pub(crate) enum Operation { $($name,)* }

        impl Operation {
            pub(crate) const ALL: &[Self] = &[$(Self::$name,)*];

            /// Its subjects, after the prefix.
            pub(crate) fn filter(self) -> &'static str {
                match self { $(Self::$name => $subject,)* }
            }

            pub(crate) fn response(self) -> ResponseKind {
                match self { $(Self::$name => ResponseKind::$response,)* }
            }
        }
    };
}

operations! {
    AccountInfo "INFO" AccountInfo
    StreamNames "STREAM.NAMES" StreamNames
    StreamList "STREAM.LIST" StreamList
    StreamCreate "STREAM.CREATE.*" StreamCreate
    StreamUpdate "STREAM.UPDATE.*" StreamUpdate
    StreamDelete "STREAM.DELETE.*" StreamDelete
    StreamInfo "STREAM.INFO.*" StreamInfo
    StreamPurge "STREAM.PURGE.*" StreamPurge
    MessageGet "STREAM.MSG.GET.*" MessageGet
    MessageDelete "STREAM.MSG.DELETE.*" MessageDelete
    StreamSnapshot "STREAM.SNAPSHOT.*" StreamSnapshot
    StreamRestore "STREAM.RESTORE.*" StreamRestore
    StreamRemovePeer "STREAM.PEER.REMOVE.*" StreamRemovePeer
    StreamStepDown "STREAM.LEADER.STEPDOWN.*" StreamLeaderStepDown
    ConsumerCreate "CONSUMER.CREATE.*" ConsumerCreate
    NamedConsumerCreate "CONSUMER.CREATE.*.>" ConsumerCreate
    DurableCreate "CONSUMER.DURABLE.CREATE.*.*" ConsumerCreate
    ConsumerNames "CONSUMER.NAMES.*" ConsumerNames
    ConsumerList "CONSUMER.LIST.*" ConsumerList
    ConsumerInfo "CONSUMER.INFO.*.*" ConsumerInfo
    ConsumerDelete "CONSUMER.DELETE.*.*" ConsumerDelete
    ConsumerPause "CONSUMER.PAUSE.*.*" ConsumerPause
    ConsumerUnpin "CONSUMER.UNPIN.*.*" ConsumerUnpin
    ConsumerReset "CONSUMER.RESET.*.*" ConsumerReset
    ConsumerStepDown "CONSUMER.LEADER.STEPDOWN.*.*" ConsumerLeaderStepDown
    MetaStepDown "META.LEADER.STEPDOWN" MetaLeaderStepDown
    ServerRemove "SERVER.REMOVE" MetaServerRemove
    AccountPurge "ACCOUNT.PURGE.*" AccountPurge
    StreamMove "ACCOUNT.STREAM.MOVE.*.*" StreamUpdate
    StreamCancelMove "ACCOUNT.STREAM.CANCEL_MOVE.*.*" StreamUpdate
    StreamRestoreEnd "STREAM.RESTORE.*.*" StreamCreate
}

impl Operation {
    /// The sid of its subscription, which a queued request keeps in its [`Packet::route`].
    pub(crate) fn sid(self) -> [u8; 1] {
        [b'A' + self as u8]
    }

    pub(crate) fn of(request: &Packet<'_>) -> Option<Self> {
        Self::ALL.get(usize::from(request.route.first()?.checked_sub(b'A')?)).copied()
    }

    /// The kind of a written answer, which starts with its type.
    pub(crate) fn response_in(answer: &[u8]) -> Option<ResponseKind> {
        let name = answer.split(|&byte| byte == b'"').nth(3)?;
        Self::ALL.iter().map(|op| op.response()).find(|kind| kind.type_name().as_bytes() == name)
    }

    /// Whether the stream that it names answers it.
    pub(super) fn is_for_stream(self, in_cluster: bool) -> bool {
        let is_for_catalog = matches!(
            self,
            Self::AccountInfo
                | Self::StreamNames
                | Self::StreamList
                | Self::StreamCreate
                | Self::StreamUpdate
                | Self::StreamDelete
                | Self::StreamRemovePeer
                | Self::StreamRestore
                | Self::StreamRestoreEnd
        );
        !(is_for_catalog || self.is_for_system()) && (in_cluster || !self.needs_cluster())
    }

    /// Whether only the system account of a cluster has it.
    pub(crate) fn is_for_system(self) -> bool {
        matches!(
            self,
            Self::MetaStepDown
                | Self::ServerRemove
                | Self::AccountPurge
                | Self::StreamMove
                | Self::StreamCancelMove
        )
    }

    pub(super) fn needs_cluster(self) -> bool {
        matches!(self, Self::StreamRemovePeer | Self::StreamStepDown | Self::ConsumerStepDown)
    }

    pub(super) fn only_reads(self) -> bool {
        matches!(
            self,
            Self::AccountInfo
                | Self::StreamNames
                | Self::StreamList
                | Self::StreamInfo
                | Self::MessageGet
                | Self::ConsumerNames
                | Self::ConsumerList
                | Self::ConsumerInfo
        )
    }

    /// Whether a second go could remove what came after the first.
    pub(super) fn removes(self) -> bool {
        matches!(
            self,
            Self::StreamDelete
                | Self::StreamPurge
                | Self::ConsumerDelete
                | Self::ConsumerReset
                | Self::AccountPurge
        )
    }

    /// Whether only the server itself makes it, so that it has no subscription.
    pub(crate) fn is_internal(self) -> bool {
        self == Self::StreamRestoreEnd
    }
}

/// A request, with the names that its subject holds. A name that it does not hold is empty.
#[derive(Debug, Clone, Copy)]
pub(super) struct Request<'a> {
    pub operation: Operation,
    pub packet: Packet<'a>,
    pub stream: &'a str,
    pub consumer: &'a str,
    pub filter: &'a str,
}

impl<'a> Request<'a> {
    pub(super) fn new(packet: &Packet<'a>) -> Option<Self> {
        Some(Self::named(Operation::of(packet)?, packet))
    }

    pub(super) fn named(operation: Operation, packet: &Packet<'a>) -> Self {
        let fixed = PREFIX.len() + operation.filter().find('*').unwrap_or(usize::MAX / 2);
        // What is not UTF-8 names nothing.
        let names = packet.subject.get(fixed..).and_then(|names| str::from_utf8(names).ok());
        let mut names = names.unwrap_or_default().splitn(3, '.');
        let mut next = || names.next().unwrap_or_default();
        Self { operation, packet: *packet, stream: next(), consumer: next(), filter: next() }
    }

    /// Whether this server can do what it asks for.
    pub(super) fn check_supported(&self) -> Result<(), ApiError> {
        if requires_newer_api(self.packet.headers) {
            return Err(ErrorCode::RequiredApiLevel.into());
        }
        Ok(())
    }
}
