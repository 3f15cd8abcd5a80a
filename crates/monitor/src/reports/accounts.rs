//! `/accountz` and `/accstatz`: how accounts are set up, and what they carry.

use std::collections::BTreeMap;

use gnatwire_core::accounts::{Destination, Export, Import, Mapping, ResponseType, Sharing};
use gnatwire_core::stats::{Stats, Traffic};
use jiff::Timestamp;
use serde::Serialize;

use super::Error;
use crate::{Monitor, format};

/// The names of all accounts, or the detail of one.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accountz {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// The system account.
    #[serde(skip_serializing_if = "format::is_default")]
    pub system_account: Option<String>,
    /// All names, unless one account was asked for.
    #[serde(skip_serializing_if = "format::is_default")]
    pub accounts: Vec<String>,
    /// That account.
    #[serde(skip_serializing_if = "format::is_default")]
    pub account_detail: Option<AccountDetail>,
}

/// How an account is set up.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountDetail {
    /// Its name, or its public key.
    pub account_name: String,
    /// Whether it is the system account.
    #[serde(skip_serializing_if = "format::is_default")]
    pub is_system: bool,
    /// Whether it has been loaded whole, as each that is shown has.
    pub complete: bool,
    /// Whether it has JetStream.
    pub jetstream_enabled: bool,
    /// Its leaf links on this server.
    pub leafnode_connections: usize,
    /// Its connections to this server.
    pub client_connections: usize,
    /// Its subscriptions.
    pub subscriptions: usize,
    /// Where each mapped subject goes.
    #[serde(skip_serializing_if = "format::is_default")]
    pub mappings: BTreeMap<String, Vec<DestinationDetail>>,
    /// What others may import.
    #[serde(skip_serializing_if = "format::is_default")]
    pub exports: Vec<ExportDetail>,
    /// What it takes from others.
    #[serde(skip_serializing_if = "format::is_default")]
    pub imports: Vec<ImportDetail>,
}

/// One outcome of a mapping.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DestinationDetail {
    /// The new subject.
    pub subject: String,
    /// Its share, in percent.
    pub weight: u8,
    /// The cluster in which it applies.
    #[serde(skip_serializing_if = "format::is_default")]
    pub cluster: Option<String>,
}

/// An export.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ExportDetail {
    /// Its subjects.
    pub subject: String,
    /// `stream` or `service`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Whether it is private.
    #[serde(skip_serializing_if = "format::is_default")]
    pub token_req: bool,
    /// Who may import it then.
    #[serde(skip_serializing_if = "format::is_default")]
    pub approved_accounts: Vec<String>,
    /// For a service: `Singleton`, `Stream` or `Chunked`.
    #[serde(skip_serializing_if = "format::is_default")]
    pub response_type: Option<&'static str>,
}

/// An import.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ImportDetail {
    /// Its subjects in the exporter's account.
    pub subject: String,
    /// The exporter.
    pub account: String,
    /// Its subjects here.
    pub local_subject: String,
    /// `stream` or `service`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Whether a service is told who asks.
    pub share: bool,
}

/// What accounts carry on this server.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accstatz {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// Each account, by name.
    pub account_statz: Vec<AccountStat>,
}

/// What one account carries on this server. Traffic is that of its clients.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountStat {
    /// Its name, or its public key.
    pub acc: String,
    /// The same.
    pub name: String,
    /// Its connections.
    pub conns: usize,
    /// Its leaf links.
    pub leafnodes: usize,
    /// The sum of those two.
    pub total_conns: usize,
    /// Its subscriptions.
    pub num_subscriptions: usize,
    /// What was delivered.
    pub sent: Flow,
    /// What was published.
    pub received: Flow,
    /// How many were dropped for being slow.
    pub slow_consumers: u64,
}

/// Traffic in one direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Flow {
    /// Messages.
    pub msgs: u64,
    /// Their headers and payloads.
    pub bytes: u64,
}

impl Flow {
    pub(crate) fn sent(traffic: &Traffic) -> Self {
        Self { msgs: traffic.out_msgs, bytes: traffic.out_bytes }
    }

    pub(crate) fn received(traffic: &Traffic) -> Self {
        Self { msgs: traffic.in_msgs, bytes: traffic.in_bytes }
    }
}

impl Monitor {
    /// The names of all accounts, or the detail of `account`.
    pub fn accountz(&self, account: Option<&str>) -> Result<Accountz, Error> {
        let broker = self.broker();
        let names = broker.accounts().into_iter().filter(|_| account.is_none());
        Ok(Accountz {
            server_id: broker.id().to_owned(),
            now: Timestamp::now(),
            system_account: broker.options().system_account.clone(),
            accounts: names.map(|it| it.name().to_owned()).collect(),
            account_detail: account.map(|name| self.account_detail(name)).transpose()?,
        })
    }

    pub(crate) fn account_detail(&self, name: &str) -> Result<AccountDetail, Error> {
        let found = self.broker().account_options(name).zip(self.account_stats().remove(name));
        let (options, stat) = found.ok_or_else(|| Error::UnknownAccount(name.to_owned()))?;
        let destination = |Destination { subject, weight, cluster, .. }| DestinationDetail {
            subject,
            weight,
            cluster,
        };
        let mapping = |it: Mapping| {
            (it.source.to_string(), it.destinations.into_iter().map(destination).collect())
        };
        #[cfg(feature = "jetstream")]
        let jetstream_enabled = self.jetstream().is_some_and(|it| it.serves(name));
        #[cfg(not(feature = "jetstream"))]
        let jetstream_enabled = false;
        Ok(AccountDetail {
            account_name: stat.acc,
            is_system: self.broker().options().system_account.as_deref() == Some(name),
            complete: true,
            jetstream_enabled,
            leafnode_connections: stat.leafnodes,
            client_connections: stat.conns,
            subscriptions: stat.num_subscriptions,
            mappings: options.mappings.into_iter().map(mapping).collect(),
            exports: options.exports.into_iter().map(export).collect(),
            imports: options.imports.into_iter().map(import).collect(),
        })
    }

    /// What each account carries. Those with no connection or leaf link are left out, unless `unused`.
    pub fn accstatz(&self, unused: bool) -> Accstatz {
        let account_statz =
            self.account_stats().into_values().filter(|it| unused || it.total_conns > 0).collect();
        Accstatz { server_id: self.broker().id().to_owned(), now: Timestamp::now(), account_statz }
    }

    pub(crate) fn account_stats(&self) -> BTreeMap<String, AccountStat> {
        let stat = |(name, stats): (String, Stats)| {
            (
                name.clone(),
                AccountStat {
                    acc: name.clone(),
                    name,
                    conns: stats.connections,
                    leafnodes: 0,
                    total_conns: stats.connections,
                    num_subscriptions: stats.subscriptions,
                    sent: Flow::sent(&stats.traffic),
                    received: Flow::received(&stats.traffic),
                    slow_consumers: stats.slow_consumers,
                },
            )
        };
        #[allow(unused_mut, reason = "leaf links add to it")]
        let mut all: BTreeMap<_, _> = self.broker().account_stats().into_iter().map(stat).collect();
        #[cfg(feature = "cluster")]
        for link in self.links_of(gnatwire_cluster::LinkKind::Leaf) {
            if let Some(stat) = link.peer.account.as_ref().and_then(|name| all.get_mut(name)) {
                (stat.leafnodes, stat.total_conns) = (stat.leafnodes + 1, stat.total_conns + 1);
            }
        }
        all
    }
}

fn kind(sharing: Sharing) -> &'static str {
    match sharing {
        Sharing::Stream => "stream",
        Sharing::Service => "service",
    }
}

fn export(export: Export) -> ExportDetail {
    let response_type = match export.response_type {
        ResponseType::Stream => "Stream",
        ResponseType::Chunked => "Chunked",
        _ => "Singleton",
    };
    ExportDetail {
        subject: export.subject.to_string(),
        kind: kind(export.kind),
        token_req: export.accounts.is_some(),
        approved_accounts: export.accounts.unwrap_or_default(),
        response_type: (export.kind == Sharing::Service).then_some(response_type),
    }
}

fn import(import: Import) -> ImportDetail {
    let subject = import.subject.to_string();
    ImportDetail {
        local_subject: import.to.unwrap_or_else(|| subject.clone()),
        subject,
        account: import.account,
        kind: kind(import.kind),
        share: import.share,
    }
}
