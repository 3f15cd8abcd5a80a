//! How this server introduces itself in the system account, and sends there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gnatwire_core::routing::{Account, Envelope, Kind, Origin};
use gnatwire_core::{Message, NATS_VERSION, Subject};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Monitor, format};

#[derive(Debug)]
pub(super) struct Voice {
    pub monitor: Monitor,
    pub account: Arc<Account>,
    sent: AtomicU64,
}

/// The `server` of each answer and event.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Server {
    pub(super) name: String,
    pub(super) host: String,
    pub(super) id: String,
    #[serde(skip_serializing_if = "format::is_default")]
    pub(super) cluster: String,
    #[serde(skip_serializing_if = "format::is_default")]
    pub(super) domain: String,
    pub(super) ver: String,
    #[serde(skip_serializing_if = "format::is_default")]
    pub(super) tags: Vec<String>,
    #[serde(skip_serializing_if = "format::is_default")]
    pub(super) metadata: BTreeMap<String, String>,
    pub(super) jetstream: bool,
    /// Bit 0 says again that it has JetStream. The others are about nats-server's Raft.
    pub(super) flags: u64,
    pub(super) seq: u64,
    pub(super) time: Timestamp,
}

/// An event with the heading that they all have.
#[derive(Serialize)]
pub(super) struct Advisory<T> {
    r#type: String,
    id: String,
    timestamp: Timestamp,
    server: Server,
    #[serde(flatten)]
    body: T,
}

impl Voice {
    pub(super) fn new(monitor: Monitor, account: Arc<Account>) -> Self {
        Self { monitor, account, sent: AtomicU64::new(0) }
    }

    pub(super) fn server(&self) -> Server {
        let broker = self.monitor.broker();
        let options = broker.options();
        #[cfg(feature = "jetstream")]
        let jetstream = self.monitor.jetstream().is_some();
        #[cfg(not(feature = "jetstream"))]
        let jetstream = false;
        Server {
            name: broker.name().to_owned(),
            host: self.monitor.ports().clients.map(|at| at.host).unwrap_or_default(),
            id: broker.id().to_owned(),
            cluster: broker.topology().cluster.clone(),
            domain: options.jetstream_domain.clone().unwrap_or_default(),
            ver: NATS_VERSION.to_owned(),
            tags: options.server_tags.clone(),
            metadata: options.server_metadata.clone(),
            jetstream,
            flags: jetstream.into(),
            seq: self.sent.fetch_add(1, Relaxed) + 1,
            time: Timestamp::now(),
        }
    }

    pub(super) fn advisory<T>(&self, kind: &str, body: T) -> Advisory<T> {
        let id = std::iter::repeat_with(fastrand::alphanumeric).take(22).collect();
        Advisory {
            r#type: format!("io.nats.server.advisory.v1.{kind}"),
            id,
            timestamp: Timestamp::now(),
            server: self.server(),
            body,
        }
    }

    /// Sends what `make` gives, if anybody listens. An account's name need not be fit for a subject,
    /// and then nothing is said of it.
    pub(super) fn tell<T: Serialize>(&self, subject: &str, make: impl FnOnce() -> T) {
        if self.account.has_interest(subject)
            && let Ok(subject) = Subject::new(subject)
            && let Ok(body) = serde_json::to_vec(&make())
        {
            self.send(subject, body);
        }
    }

    pub(super) fn send(&self, subject: Subject, body: Vec<u8>) {
        let (message, mut batch) =
            (Message::new(subject, body), self.account.batch(Origin::new(Kind::Internal)));
        batch.publish(&Envelope::owned(&message));
        // The server does not wait for a listener that is behind.
        drop(batch.finish());
    }
}
