//! `/jsz`, and JetStream's part of `/varz`.

use std::time::Duration;

use gnatwire_jetstream::{AccountInfo, JetStream, StreamReport};
use gnatwire_jetstream_api::{
    API_LEVEL, ApiStats, ClusterInfo, ConsumerInfo, PeerInfo, SourceInfo, StreamConfig, StreamState,
};
use jiff::Timestamp;
use serde::Serialize;

use super::PAGE;
use crate::params::Params;
use crate::{Monitor, format};

/// What [`Monitor::jsz`] shows. Asking for consumers asks for streams, and that for accounts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct JszOptions {
    /// Lists only this account.
    pub account: Option<String>,
    /// Whether accounts are listed.
    pub accounts: bool,
    /// Whether their streams are.
    pub streams: bool,
    /// Whether the consumers of those are. Only the leader of a stream lists them.
    pub consumers: bool,
    /// Whether streams have their configurations. Consumers always do.
    pub config: bool,
    /// Whether streams have the names of their Raft groups.
    pub raft: bool,
    /// Lists nothing, unless this server leads the metadata.
    pub leader_only: bool,
    /// Lists only the streams that it leads.
    pub stream_leader_only: bool,
    /// How many accounts to pass over.
    pub offset: usize,
    /// The size of a page. 1,024.
    pub limit: Option<usize>,
}

/// What JetStream holds on this server.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Jsz {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// Whether JetStream is off.
    #[serde(skip_serializing_if = "format::is_default")]
    pub disabled: bool,
    /// Its settings.
    #[serde(skip_serializing_if = "format::is_default")]
    pub config: Option<JetStreamConfig>,
    /// Its use.
    #[serde(flatten)]
    pub stats: JetStreamStats,
    /// How many streams have a replica here.
    pub streams: u64,
    /// How many consumers those have.
    pub consumers: u64,
    /// How many messages.
    pub messages: u64,
    /// Their size.
    pub bytes: u64,
    /// The metadata group.
    #[serde(skip_serializing_if = "format::is_default")]
    pub meta_cluster: Option<Meta>,
    /// A page of accounts.
    #[serde(skip_serializing_if = "format::is_default")]
    pub account_details: Vec<AccountUse>,
    /// How many accounts there are on all pages.
    pub total: usize,
}

/// JetStream's part of [`Varz`](super::Varz).
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JetStreamSummary {
    /// Its settings.
    pub config: JetStreamConfig,
    /// Its use.
    pub stats: JetStreamStats,
    /// The metadata group.
    #[serde(skip_serializing_if = "format::is_default")]
    pub meta: Option<Meta>,
}

/// JetStream's settings.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JetStreamConfig {
    /// The limit for all memory streams.
    pub max_memory: u64,
    /// The limit for all file streams.
    pub max_storage: u64,
    /// Where those are kept.
    pub store_dir: String,
    /// Whether each acknowledgement waits for a sync.
    #[serde(skip_serializing_if = "format::is_default")]
    pub sync_always: bool,
    /// If not, the time between syncs.
    #[serde(skip_serializing_if = "format::is_default", serialize_with = "format::as_some_nanos")]
    pub sync_interval: Option<Duration>,
    /// Its domain.
    #[serde(skip_serializing_if = "format::is_default")]
    pub domain: Option<String>,
    /// Whether requests with unknown fields are refused.
    #[serde(skip_serializing_if = "format::is_default")]
    pub strict: bool,
}

/// JetStream's use of this server.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JetStreamStats {
    /// Bytes in memory streams.
    pub memory: u64,
    /// Bytes in file streams.
    pub storage: u64,
    /// The sum of the memory streams' `max_bytes`.
    pub reserved_memory: u64,
    /// The sum of the file streams' `max_bytes`.
    pub reserved_storage: u64,
    /// The requests that this server has answered.
    pub api: ApiStats,
    /// How many accounts have JetStream.
    pub accounts: u64,
    /// The Raft groups that it shares with other servers.
    pub ha_assets: usize,
}

/// The metadata group, as one server sees it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Meta {
    /// The server's cluster.
    pub name: String,
    /// The leader's name.
    #[serde(skip_serializing_if = "format::is_default")]
    pub leader: Option<String>,
    /// Its id among its peers.
    #[serde(skip_serializing_if = "format::is_default")]
    pub peer: Option<String>,
    /// The others. Only the leader knows how they stand.
    #[serde(skip_serializing_if = "format::is_default")]
    pub replicas: Vec<PeerInfo>,
    /// How many members it has.
    pub cluster_size: usize,
}

/// One account's use of this server.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountUse {
    /// Its name, or its public key.
    pub name: String,
    /// The same.
    pub id: String,
    /// Bytes in memory streams.
    pub memory: u64,
    /// Bytes in file streams.
    pub storage: u64,
    /// The sum of the memory streams' `max_bytes`.
    pub reserved_memory: u64,
    /// The sum of the file streams' `max_bytes`.
    pub reserved_storage: u64,
    /// The requests that this server has answered.
    pub api: ApiStats,
    /// Its streams that have a replica here.
    #[serde(skip_serializing_if = "format::is_default")]
    pub stream_detail: Vec<StreamDetail>,
}

/// This server's replica of a stream.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StreamDetail {
    /// Its name.
    pub name: String,
    /// When it was made.
    pub created: Timestamp,
    /// Its leader and replicas.
    #[serde(skip_serializing_if = "format::is_default")]
    pub cluster: Option<ClusterInfo>,
    /// Its configuration.
    #[serde(skip_serializing_if = "format::is_default")]
    pub config: Option<StreamConfig>,
    /// What it holds.
    pub state: StreamState,
    /// Its consumers.
    #[serde(skip_serializing_if = "format::is_default")]
    pub consumer_detail: Vec<ConsumerInfo>,
    /// What it mirrors.
    #[serde(skip_serializing_if = "format::is_default")]
    pub mirror: Option<SourceInfo>,
    /// What it copies from.
    #[serde(skip_serializing_if = "format::is_default")]
    pub sources: Vec<SourceInfo>,
    /// The name of its Raft group, which its consumers share.
    #[serde(skip_serializing_if = "format::is_default")]
    pub stream_raft_group: Option<String>,
    /// Why it has stopped.
    #[serde(skip_serializing_if = "format::is_default")]
    pub error: Option<String>,
}

impl JszOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        Ok(Self {
            account: params.text(&["acc", "account"]),
            accounts: params.switch(&["accounts"])?,
            streams: params.switch(&["streams"])?,
            consumers: params.switch(&["consumers", "consumer"])?,
            config: params.switch(&["config"])?,
            raft: params.switch(&["raft"])?,
            leader_only: params.switch(&["leader-only", "leader_only"])?,
            stream_leader_only: params.switch(&["stream-leader-only", "stream_leader_only"])?,
            offset: params.count("offset")?.unwrap_or(0),
            limit: params.count("limit")?,
        })
    }
}

impl Monitor {
    /// What JetStream holds on this server.
    pub fn jsz(&self, options: &JszOptions) -> Jsz {
        let heading = Jsz {
            server_id: self.broker().id().to_owned(),
            now: Timestamp::now(),
            ..Jsz::default()
        };
        let Some((jetstream, JetStreamSummary { config, stats, meta })) =
            self.jetstream().zip(self.jetstream_summary())
        else {
            return Jsz { disabled: true, ..heading };
        };
        let is_listed =
            (options.accounts || options.streams || options.consumers || options.account.is_some())
                && (!options.leader_only || self.leads(meta.as_ref()));
        let mut accounts = jetstream.accounts();
        accounts.retain(|(name, _)| options.account.as_ref().is_none_or(|wanted| wanted == name));
        let (total, counts) = (accounts.len(), jetstream.stats());
        let page = accounts
            .into_iter()
            .filter(|_| is_listed)
            .skip(options.offset)
            .take(options.limit.unwrap_or(PAGE));
        Jsz {
            config: Some(config),
            stats,
            streams: counts.streams,
            consumers: counts.consumers,
            messages: counts.messages,
            bytes: counts.memory + counts.file,
            meta_cluster: meta,
            account_details: page
                .map(|(name, info)| account_use(jetstream, name, info, options))
                .collect(),
            total,
            ..heading
        }
    }

    /// Each stream that has a replica here, with its consumers.
    pub(crate) fn all_streams(&self) -> impl Iterator<Item = StreamReport> {
        let of = |jetstream: &JetStream, account: &str| jetstream.streams(account, None, true);
        self.jetstream().into_iter().flat_map(move |it| {
            self.broker().accounts().into_iter().flat_map(move |account| of(it, account.name()))
        })
    }

    /// Whether this server leads the metadata, as a single one does.
    pub(crate) fn leads(&self, meta: Option<&Meta>) -> bool {
        meta.is_none_or(|meta| meta.leader.as_deref() == Some(self.broker().name()))
    }

    pub(crate) fn jetstream_summary(&self) -> Option<JetStreamSummary> {
        let jetstream = self.jetstream()?;
        let (options, stats, (meta, ha_assets)) =
            (jetstream.options(), jetstream.stats(), self.groups());
        let mut api = ApiStats::default();
        (api.level, api.total, api.errors) = (API_LEVEL, stats.api_total, stats.api_errors);
        let sync_interval = match options.durability {
            gnatwire_jetstream::Durability::Interval(time) => Some(time),
            _ => None,
        };
        Some(JetStreamSummary {
            config: JetStreamConfig {
                max_memory: stats.max_memory,
                max_storage: stats.max_file,
                store_dir: jetstream.store_dir().display().to_string(),
                sync_always: sync_interval.is_none(),
                sync_interval,
                domain: options.domain.clone(),
                strict: options.strict,
            },
            stats: JetStreamStats {
                memory: stats.memory,
                storage: stats.file,
                reserved_memory: stats.reserved_memory,
                reserved_storage: stats.reserved_file,
                api,
                accounts: stats.accounts,
                ha_assets,
            },
            meta,
        })
    }

    /// The metadata group, and how many groups this server shares with others.
    #[cfg(feature = "replication")]
    pub(crate) fn groups(&self) -> (Option<Meta>, usize) {
        let Some(node) = &self.0.sources.node else { return (None, 0) };
        let status = node.meta_status().unwrap_or_default();
        let leads = status.leader.as_deref() == Some(self.broker().name());
        let meta = Meta {
            name: self.broker().topology().cluster.clone(),
            peer: status
                .leader
                .as_deref()
                .map(|name| format!("{:016x}", gnatwire_replication::server_id(name))),
            leader: status.leader,
            replicas: status.replicas.iter().filter(|_| leads).map(PeerInfo::from).collect(),
            cluster_size: status.replicas.len() + 1,
        };
        (Some(meta), node.shared_groups())
    }

    #[cfg(not(feature = "replication"))]
    pub(crate) fn groups(&self) -> (Option<Meta>, usize) {
        (None, 0)
    }
}

fn account_use(
    jetstream: &JetStream,
    name: String,
    info: AccountInfo,
    options: &JszOptions,
) -> AccountUse {
    let streams = (options.streams || options.consumers)
        .then(|| jetstream.streams(&name, None, options.consumers));
    let streams =
        streams.into_iter().flatten().filter(|it| it.is_leader || !options.stream_leader_only);
    AccountUse {
        id: name.clone(),
        name,
        memory: info.memory,
        storage: info.storage,
        reserved_memory: info.reserved_memory,
        reserved_storage: info.reserved_storage,
        api: info.api,
        stream_detail: streams.map(|it| stream_detail(it, options)).collect(),
    }
}

fn stream_detail(
    StreamReport { info, consumers, trouble, group, .. }: StreamReport,
    options: &JszOptions,
) -> StreamDetail {
    StreamDetail {
        name: info.config.name.clone(),
        created: info.created,
        stream_raft_group: group.filter(|_| options.raft),
        cluster: info.cluster,
        config: options.config.then_some(info.config),
        state: info.state,
        consumer_detail: consumers.into_iter().filter_map(|it| it.info).collect(),
        mirror: info.mirror,
        sources: info.sources,
        error: trouble,
    }
}
