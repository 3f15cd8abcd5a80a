//! What a request wants of the catalog, read and checked as far as that needs no other stream.

use gnatwire_jetstream_api::{
    AccountLimits, ApiError, ErrorCode, MoveRequest, Placement, RemovePeerRequest,
    RemoveServerRequest, Snapshot, StepDownRequest, StorageKind, StreamConfig, StreamListRequest,
    StreamRequest,
};

use super::operation::{Operation, Request};
use crate::stream::Context;
use crate::{Quota, rules};

/// A request for the catalog. Unless it names an account, it is about the one that it was made in.
#[derive(Debug, Clone)]
pub enum Ask {
    /// `INFO`.
    AccountInfo,
    /// `STREAM.NAMES`.
    Names(StreamListRequest),
    /// `STREAM.LIST`.
    List(StreamListRequest),
    /// `STREAM.CREATE`.
    Create(Box<Wanted>),
    /// `STREAM.UPDATE`.
    Update(Box<Wanted>),
    /// `STREAM.RESTORE`.
    Restore(Box<Wanted>),
    /// A restore has its whole archive. The text finds its draft.
    Restored(Box<Wanted>, String),
    /// `STREAM.DELETE`.
    Delete(String),
    /// `STREAM.PEER.REMOVE`.
    RemovePeer {
        /// The stream.
        stream: String,
        /// The server that it is to leave.
        server: String,
    },
    /// One of the requests that only a cluster's system account can make.
    System(SystemAsk),
}

/// A request of the system account.
#[derive(Debug, Clone)]
pub enum SystemAsk {
    /// `META.LEADER.STEPDOWN`.
    StepDown(Placement),
    /// `SERVER.REMOVE`.
    RemoveServer(RemoveServerRequest),
    /// `ACCOUNT.PURGE`.
    PurgeAccount(String),
    /// `ACCOUNT.STREAM.MOVE`, or without a request, `ACCOUNT.STREAM.CANCEL_MOVE`.
    Move {
        /// The stream's account.
        account: String,
        /// The stream.
        stream: String,
        /// Where from, and where to.
        request: Option<MoveRequest>,
    },
}

/// The config of a creation or an update, checked and with its defaults.
#[derive(Debug, Clone)]
pub struct Wanted {
    /// The config.
    pub config: StreamConfig,
    /// The limits of its tier.
    pub(crate) limits: AccountLimits,
    /// Whether the streams with other numbers of replicas have limits of their own.
    pub(crate) is_tiered: bool,
}

impl Ask {
    /// Reads a request of an account that has `quota`. One that a stream would answer has come here
    /// because there is no such stream.
    pub(super) fn read(
        request: &Request<'_>,
        quota: Option<&Quota>,
        in_cluster: bool,
        cx: &Context<'_>,
    ) -> Result<Self, ApiError> {
        if request.operation.is_for_system() {
            request.check_supported()?;
            return SystemAsk::read(request, cx).map(Self::System);
        }
        let quota = quota.ok_or(ErrorCode::NotEnabledForAccount)?;
        request.check_supported()?;
        if request.operation.needs_cluster() && !in_cluster {
            return Err(ErrorCode::ClusterRequired.into());
        }
        let admit = |asked| Wanted::admit(asked, request, quota, in_cluster, cx).map(Box::new);
        let wanted = || admit(request.body(cx)?);
        Ok(match request.operation {
            Operation::AccountInfo => Self::AccountInfo,
            Operation::StreamNames => Self::Names(request.body(cx)?),
            Operation::StreamList => Self::List(request.body(cx)?),
            Operation::StreamCreate => {
                let wanted = wanted()?;
                rules::stream::admit_create(&wanted.config)?;
                Self::Create(wanted)
            }
            Operation::StreamUpdate => Self::Update(wanted()?),
            Operation::StreamRestore => {
                request.check_no_body().err().ok_or(ErrorCode::BadRequest)?;
                let (Snapshot { config, .. }, mut asked) =
                    (request.body(cx)?, StreamRequest::default());
                if config.storage == StorageKind::Memory {
                    return Err(ErrorCode::StreamRestore.with("a memory stream has no backup"));
                }
                asked.config = config;
                Self::Restore(admit(asked)?)
            }
            Operation::StreamRestoreEnd => Self::Restored(wanted()?, request.consumer.to_owned()),
            Operation::StreamDelete => {
                request.check_no_body()?;
                Self::Delete(request.stream.to_owned())
            }
            Operation::StreamRemovePeer => match request.body(cx)? {
                RemovePeerRequest { peer, .. } if !peer.is_empty() => {
                    Self::RemovePeer { stream: request.stream.to_owned(), server: peer }
                }
                _ => return Err(ErrorCode::BadRequest.into()),
            },
            Operation::ConsumerCreate
            | Operation::NamedConsumerCreate
            | Operation::DurableCreate => {
                request.consumer_body(cx)?;
                return Err(ErrorCode::StreamNotFound.into());
            }
            _ => return Err(ErrorCode::StreamNotFound.into()),
        })
    }
}

impl SystemAsk {
    fn read(request: &Request<'_>, cx: &Context<'_>) -> Result<Self, ApiError> {
        // In these subjects the first name is an account's, and the second a stream's.
        let (account, stream) = (request.stream.to_owned(), request.consumer.to_owned());
        Ok(match request.operation {
            Operation::MetaStepDown => {
                let StepDownRequest { placement, .. } = request.body(cx)?;
                Self::StepDown(placement.unwrap_or_default())
            }
            Operation::ServerRemove => {
                request.check_no_body().err().ok_or(ErrorCode::BadRequest)?;
                Self::RemoveServer(request.body(cx)?)
            }
            Operation::AccountPurge => Self::PurgeAccount(account),
            Operation::StreamMove => {
                Self::Move { account, stream, request: Some(request.body(cx)?) }
            }
            Operation::StreamCancelMove => Self::Move { account, stream, request: None },
            _ => return Err(ErrorCode::BadRequest.into()),
        })
    }
}

impl Wanted {
    fn admit(
        StreamRequest { config, pedantic, .. }: StreamRequest,
        request: &Request<'_>,
        quota: &Quota,
        in_cluster: bool,
        cx: &Context<'_>,
    ) -> Result<Self, ApiError> {
        if config.name != request.stream {
            return Err(ErrorCode::StreamMismatch.into());
        }
        let admit = if in_cluster { rules::stream::admit_in_cluster } else { rules::stream::admit };
        let config = admit(config, &cx.options.limits, pedantic)?;
        let limits = quota.tier(config.num_replicas).cloned().ok_or(ErrorCode::NoLimits)?;
        rules::account::check_size(&config, &limits)?;
        Ok(Self { config, limits, is_tiered: matches!(quota, Quota::Tiered(_)) })
    }

    /// Checks that creating it again changes nothing of the stream that has the config `old`, but
    /// for the server's own metadata, which an upgrade changes.
    pub fn check_same(&self, old: &StreamConfig) -> Result<(), ApiError> {
        let [old, new] = [old, &self.config].map(|config| {
            let mut config = config.clone();
            config.metadata.retain(|key, _| !key.starts_with("_nats."));
            config
        });
        if old == new { Ok(()) } else { Err(ErrorCode::StreamNameExist.into()) }
    }

    /// Checks that a stream may go from the config `old` to this one.
    pub fn check_change(&self, old: &StreamConfig) -> Result<(), ApiError> {
        rules::stream::admit_update(old, &self.config)
    }
}
