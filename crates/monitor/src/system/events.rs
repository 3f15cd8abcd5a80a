//! What a server says unasked: its heartbeats, and who comes and goes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use gnatwire_core::Message;
use gnatwire_core::stats::{ConnectionEvent, ConnectionInfo};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::voice::{Server, Voice};
use crate::format;
use crate::reports::{Flow, transport};

const HEARTBEAT: Duration = Duration::from_secs(10);
/// Every so many heartbeats, each account in use is told of.
const BEATS_PER_COUNT: u64 = 3;
/// How soon a change is told. Changes that come meanwhile share the telling.
const SOON: Duration = Duration::from_millis(250);

/// A connection, as events show it.
#[derive(Default, Serialize)]
struct Client {
    #[serde(skip_serializing_if = "format::is_default")]
    start: Option<Timestamp>,
    #[serde(skip_serializing_if = "format::is_default")]
    stop: Option<Timestamp>,
    #[serde(skip_serializing_if = "format::is_default")]
    host: String,
    id: u64,
    #[serde(skip_serializing_if = "format::is_default")]
    acc: String,
    #[serde(skip_serializing_if = "format::is_default")]
    user: String,
    #[serde(skip_serializing_if = "format::is_default")]
    name: String,
    #[serde(skip_serializing_if = "format::is_default")]
    lang: String,
    #[serde(skip_serializing_if = "format::is_default")]
    ver: String,
    #[serde(skip_serializing_if = "format::is_default", serialize_with = "format::as_some_nanos")]
    rtt: Option<Duration>,
    kind: &'static str,
    #[serde(skip_serializing_if = "format::is_default")]
    client_type: &'static str,
}

/// The body of an event about a connection. `sent` is what the client sent.
#[derive(Default, Serialize)]
struct Visit {
    client: Client,
    #[serde(skip_serializing_if = "format::is_default")]
    sent: Option<Flow>,
    #[serde(skip_serializing_if = "format::is_default")]
    received: Option<Flow>,
    #[serde(skip_serializing_if = "format::is_default")]
    reason: Option<String>,
}

#[derive(Deserialize)]
struct Heard {
    server: Server,
}

struct Herald {
    voice: Arc<Voice>,
    /// The accounts whose number of connections has changed, and when that is to be told.
    changed: BTreeSet<String>,
    count_due: Instant,
    beat_due: Instant,
    beats: u64,
}

/// Follows the server from now on. The future does the telling.
pub(super) fn run(
    voice: Arc<Voice>,
    mut news: mpsc::Receiver<Message>,
) -> impl Future<Output = ()> {
    let mut connections = voice.monitor.broker().follow_connections();
    #[cfg(feature = "cluster")]
    let mut links = voice.monitor.links().map(gnatwire_cluster::Links::events);
    async move {
        let now = Instant::now();
        let mut herald = Herald {
            voice,
            changed: BTreeSet::new(),
            count_due: now,
            beat_due: now + HEARTBEAT,
            beats: 0,
        };
        loop {
            #[cfg(feature = "cluster")]
            let link = async { links.as_mut()?.next().await };
            #[cfg(not(feature = "cluster"))]
            let link = async { None::<std::convert::Infallible> };
            tokio::select! {
                Some(event) = connections.recv() => herald.connection(event),
                Some(message) = news.recv() => herald.news(&message),
                Some(event) = link => herald.link(&event),
                () = sleep_until(herald.count_due), if !herald.changed.is_empty() => herald.count(),
                () = sleep_until(herald.beat_due) => herald.beat(),
            }
        }
    }
}

impl Herald {
    fn own_subject(&self, rest: &str) -> String {
        format!("$SYS.SERVER.{}.{rest}", self.voice.monitor.broker().id())
    }

    fn beat(&mut self) {
        (self.beat_due, self.beats) = (Instant::now() + HEARTBEAT, self.beats + 1);
        let voice = &self.voice;
        voice.monitor.0.roll.lock().prune();
        voice.tell(&self.own_subject("STATSZ"), || voice.heartbeat());
        if self.beats.is_multiple_of(BEATS_PER_COUNT) {
            self.tell_counts(voice.monitor.broker().accounts().iter().map(|it| it.name()), false);
        }
    }

    fn beat_soon(&mut self) {
        self.beat_due = self.beat_due.min(Instant::now() + SOON);
    }

    fn note_change(&mut self, account: &str) {
        if self.changed.is_empty() {
            self.count_due = Instant::now() + SOON;
        }
        self.changed.insert(account.to_owned());
    }

    fn count(&mut self) {
        let changed = std::mem::take(&mut self.changed);
        self.tell_counts(changed.iter().map(String::as_str), true);
    }

    fn tell_counts<'a>(&self, accounts: impl Iterator<Item = &'a str>, even_unused: bool) {
        let (voice, mut stats) = (&self.voice, None);
        for account in accounts {
            let subject = format!("$SYS.ACCOUNT.{account}.SERVER.CONNS");
            if voice.account.has_interest(&subject)
                && let Some(stat) =
                    stats.get_or_insert_with(|| voice.monitor.account_stats()).remove(account)
                && (even_unused || stat.total_conns > 0)
            {
                voice.tell(&subject, || voice.advisory("account_connections", stat));
            }
        }
    }

    fn news(&mut self, message: &Message) {
        let mut roll = self.voice.monitor.0.roll.lock();
        if let Some(id) =
            message.subject.strip_prefix("$SYS.SERVER.").and_then(|it| it.strip_suffix(".SHUTDOWN"))
        {
            roll.forget(id);
        } else if serde_json::from_slice(&message.payload)
            .is_ok_and(|Heard { server }| roll.heard(server))
        {
            drop(roll);
            self.beat_soon();
        }
    }

    fn connection(&mut self, event: ConnectionEvent) {
        match event {
            ConnectionEvent::Connected(info) => self.visit(&info.account, true, || visit(&info)),
            ConnectionEvent::Disconnected(info) => {
                self.visit(&info.account, false, || visit(&info));
            }
            ConnectionEvent::Refused(info) => {
                let advisory = || self.voice.advisory("client_disconnect", visit(&info));
                self.voice.tell(&self.own_subject("CLIENT.AUTH.ERR"), advisory);
            }
            _ => {}
        }
    }

    fn visit(&mut self, account: &str, has_come: bool, body: impl FnOnce() -> Visit) {
        let (last, kind) = if has_come {
            ("CONNECT", "client_connect")
        } else {
            ("DISCONNECT", "client_disconnect")
        };
        self.voice
            .tell(&format!("$SYS.ACCOUNT.{account}.{last}"), || self.voice.advisory(kind, body()));
        self.note_change(account);
    }

    #[cfg(feature = "cluster")]
    fn link(&mut self, event: &gnatwire_cluster::Event) {
        use gnatwire_cluster::{Event, LinkKind};
        let (peer, reason) = match event {
            Event::LinkUp(peer) => (peer, None),
            Event::LinkDown { peer, reason, .. } => (peer, Some(reason.to_string())),
            _ => return,
        };
        match reason {
            None => self.beat_soon(),
            // If it is still there, its links or its next heartbeat say so.
            Some(_) => self.voice.monitor.0.roll.lock().forget(&peer.server_id),
        }
        let Some(account) = peer.account.as_ref().filter(|_| peer.kind == LinkKind::Leaf) else {
            return;
        };
        if reason.is_none() {
            let body = || serde_json::json!({ "server": self.voice.server(), "acc": account });
            self.voice.tell(&format!("$SYS.ACCOUNT.{account}.LEAFNODE.CONNECT"), body);
        }
        let client = Client {
            host: peer.address.ip().to_string(),
            id: peer.link,
            acc: account.clone(),
            name: peer.server_name.clone(),
            ver: peer.version.clone(),
            kind: "Leafnode",
            ..Client::default()
        };
        self.visit(account, reason.is_none(), || Visit { client, reason, ..Visit::default() });
    }

    #[cfg(not(feature = "cluster"))]
    fn link(&self, never: &std::convert::Infallible) {
        match *never {}
    }
}

fn visit(info: &ConnectionInfo) -> Visit {
    let client = Client {
        start: Some(format::timestamp(info.started)),
        stop: info.closed.map(|(stop, _)| format::timestamp(stop)),
        host: info.address.map(|at| at.ip().to_string()).unwrap_or_default(),
        id: info.id,
        acc: info.account.clone(),
        user: info.user.clone(),
        name: info.name.clone(),
        lang: info.lang.clone(),
        ver: info.version.clone(),
        rtt: info.rtt,
        kind: "Client",
        client_type: transport(info),
    };
    Visit {
        client,
        sent: info.closed.map(|_| Flow::received(&info.traffic)),
        received: info.closed.map(|_| Flow::sent(&info.traffic)),
        reason: info.closed.map(|(_, why)| why.to_string()),
    }
}
