//! `/subsz`: the subscriptions that were made on this server.

use gnatwire_core::Subject;
use gnatwire_core::stats::SubscriptionInfo;
use jiff::Timestamp;
use serde::Serialize;

use super::PAGE;
use crate::params::Params;
use crate::{Monitor, format};

/// Which subscriptions [`Monitor::subsz`] shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubszOptions {
    /// Whether they are listed, and not only counted.
    pub subscriptions: bool,
    /// Only those of this account.
    pub account: Option<String>,
    /// Only those that would get a message on this subject.
    pub test: Option<Subject>,
    /// How many to pass over.
    pub offset: usize,
    /// The size of a page. 1,024.
    pub limit: Option<usize>,
}

/// A page of subscriptions.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Subsz {
    /// The server's id.
    pub server_id: String,
    /// When the report was made.
    pub now: Timestamp,
    /// How many the accounts have, with those of other servers and of imports.
    pub num_subscriptions: usize,
    /// How many there are on all pages.
    pub total: usize,
    /// How many come before this page.
    pub offset: usize,
    /// The size of a page.
    pub limit: usize,
    /// The page.
    #[serde(skip_serializing_if = "format::is_default")]
    pub subscriptions_list: Vec<Subscription>,
}

/// One subscription.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Subscription {
    /// Its account, where that is not plain.
    #[serde(skip_serializing_if = "format::is_default")]
    pub account: String,
    /// What it wants.
    pub subject: String,
    /// Its queue group.
    #[serde(skip_serializing_if = "format::is_default")]
    pub qgroup: Option<String>,
    /// The client's name for it.
    pub sid: String,
    /// How many messages it has had, unless it is another server's.
    #[serde(skip_serializing_if = "format::is_default")]
    pub msgs: Option<u64>,
    /// How many it ends after.
    #[serde(skip_serializing_if = "format::is_default")]
    pub max: Option<u64>,
    /// Its connection, unless it is in the server's process.
    #[serde(skip_serializing_if = "format::is_default")]
    pub cid: Option<u64>,
}

impl Subscription {
    pub(super) fn new(account: &str, info: SubscriptionInfo) -> Self {
        Self {
            account: account.to_owned(),
            subject: info.filter.to_string(),
            qgroup: info.queue,
            sid: info.sid,
            msgs: Some(info.delivered),
            max: info.limit,
            cid: info.connection,
        }
    }
}

impl SubszOptions {
    pub(crate) fn parse(params: &Params) -> Result<Self, String> {
        let test = params.get(&["test"]).filter(|it| *it != ">").map(|text| {
            let subject = Subject::new(text)
                .ok()
                .filter(|_| !text.split('.').any(|it| matches!(it, "*" | ">")));
            subject.ok_or_else(|| {
                format!("invalid test subject, must be valid publish subject: {text:?}")
            })
        });
        Ok(Self {
            subscriptions: params.switch(&["subs", "subscriptions"])?,
            account: params.text(&["acc", "account"]),
            test: test.transpose()?,
            offset: params.count("offset")?.unwrap_or(0),
            limit: params.count("limit")?,
        })
    }
}

impl Monitor {
    /// A page of subscriptions, account by account.
    pub fn subsz(&self, options: &SubszOptions) -> Subsz {
        let (broker, offset, limit) =
            (self.broker(), options.offset, options.limit.unwrap_or(PAGE));
        let (num_subscriptions, total, subscriptions_list) = Default::default();
        let mut report = Subsz {
            server_id: broker.id().to_owned(),
            now: Timestamp::now(),
            num_subscriptions,
            total,
            offset,
            limit,
            subscriptions_list,
        };
        for account in broker
            .accounts()
            .iter()
            .filter(|it| options.account.as_ref().is_none_or(|name| name == it.name()))
        {
            let start = offset.saturating_sub(report.total);
            let room =
                if options.subscriptions { limit - report.subscriptions_list.len() } else { 0 };
            let (count, page) = broker.subscriptions_in(
                account.name(),
                options.test.as_deref(),
                start..start.saturating_add(room),
            );
            report.num_subscriptions += account.subscription_count();
            report.total += count;
            report
                .subscriptions_list
                .extend(page.into_iter().map(|it| Subscription::new(account.name(), it)));
        }
        report
    }
}
