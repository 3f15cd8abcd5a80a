//! `INFO` and `CONNECT`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering;

use gnatwire_proto::{Connect, Line, ServerFrame};
use tokio::time::Instant;

use super::Session;
use crate::access::Credentials;
use crate::{CloseReason, Topology};

/// What has been agreed with the client.
#[derive(Debug, Clone, Copy)]
pub(super) struct Terms {
    pub(super) connected: bool,
    pub(super) verbose: bool,
    pub(super) pedantic: bool,
    pub(super) echo: bool,
    pub(super) headers: bool,
    pub(super) no_responders: bool,
    /// The client can take an `INFO` at any time, once its handshake is over.
    takes_info: bool,
    /// Clients end their handshake with a ping, and expect nothing before its pong.
    handshake_over: bool,
    /// A hash of what the last `INFO` said that can change.
    told: u64,
}

impl Default for Terms {
    fn default() -> Self {
        let Connect { verbose, pedantic, echo, headers, no_responders, .. } = Connect::default();
        let (connected, takes_info, handshake_over, told) = Default::default();
        Self {
            connected,
            verbose,
            pedantic,
            echo,
            headers,
            no_responders,
            takes_info,
            handshake_over,
            told,
        }
    }
}

impl Session {
    pub(super) fn connect(&mut self, json: Line<'_>, now: Instant) -> Result<(), CloseReason> {
        let connect = match self.terms.connected {
            false => Connect::from_json(&json),
            true => self.last_connect().updated(&json),
        };
        let connect = connect.map_err(|error| {
            match self.broker.may_log_refusal() {
                true => tracing::error!("{} - Cannot read CONNECT: {error}", self.peer),
                false => tracing::debug!("{} - Cannot read CONNECT: {error}", self.peer),
            }
            CloseReason::ProtocolViolation
        })?;
        tracing::trace!("{} - <<- [CONNECT {connect:?}]", self.peer);

        let headers = connect.headers && self.options.headers;
        if !connect.account.is_empty() {
            return Err(CloseReason::AuthorizationViolation);
        } else if !(0..=1).contains(&connect.protocol) {
            return Err(CloseReason::BadProtocolVersion);
        } else if connect.no_responders && !headers {
            return Err(CloseReason::NoRespondersRequiresHeaders);
        }
        let credentials = Some(Box::new(Credentials::from(&connect))).filter(|c| !c.is_empty());
        if self.admission.is_admitted() && self.broker.authenticator().is_some() {
            // A connection is judged once, and keeps that identity.
            if credentials.is_some() && credentials != self.admission.credentials {
                return Err(CloseReason::AuthorizationViolation);
            }
        } else {
            self.admission.credentials = credentials;
        }
        match self.peer.attachment.get() {
            // As in nats-server, a second `CONNECT` starts afresh.
            Some(attachment) if self.terms.connected => attachment.clear(),
            _ => self.keepalive.connected(now),
        }

        let Connect { verbose, pedantic, echo, no_responders, .. } = connect;
        let (connected, takes_info) = (true, connect.protocol == 1);
        self.terms = Terms {
            connected,
            verbose,
            pedantic,
            echo,
            headers,
            no_responders,
            takes_info,
            ..self.terms
        };
        // A batch counts on a receiver's encoding staying as it was.
        let index = self.peer.attachment.get().map(|it| it.edit());
        self.feed.headers.store(headers, Ordering::Relaxed);
        drop(index);
        let mut profile = self.peer.profile.lock();
        (profile.info.name, profile.info.lang) = (connect.name, connect.lang);
        profile.info.version = connect.version;
        drop(profile);
        if self.admission.is_admitted() {
            self.welcome();
        }
        Ok(())
    }

    /// It has both sent `CONNECT` and been let in.
    pub(super) fn welcome(&self) {
        self.acknowledge();
        self.broker.shared().registry.announce(&self.peer);
    }

    fn is_to_move(&self) -> bool {
        self.broker.is_lame_duck() || self.peer.is_asked_to_move.load(Ordering::Acquire)
    }

    /// As much of the last `CONNECT` as has been kept.
    fn last_connect(&self) -> Connect {
        let (mut connect, terms) = (Connect::default(), self.terms);
        (connect.verbose, connect.pedantic) = (terms.verbose, terms.pedantic);
        (connect.echo, connect.protocol) = (terms.echo, terms.takes_info.into());
        (connect.headers, connect.no_responders) = (terms.headers, terms.no_responders);
        let info = &self.peer.profile.lock().info;
        (connect.name, connect.lang) = (info.name.clone(), info.lang.clone());
        connect.version.clone_from(&info.version);
        connect
    }

    /// After the first pong, tells the client its account and whatever it has missed.
    pub(super) fn finish_handshake(&mut self) {
        if self.terms.connected
            && !std::mem::replace(&mut self.terms.handshake_over, true)
            && self.terms.takes_info
        {
            self.send_info(true);
        }
    }

    /// Sends `INFO` again if it would now differ.
    pub(super) fn update_info(&mut self) {
        if self.terms.takes_info && self.terms.handshake_over && self.terms.told != self.news() {
            self.send_info(false);
        }
    }

    fn news(&self) -> u64 {
        let Topology { cluster, connect_urls, ws_connect_urls, .. } = &*self.broker.topology();
        let own = (self.admission.max_payload, self.is_to_move());
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        hasher.hash_one((own, cluster, connect_urls, ws_connect_urls))
    }

    pub(super) fn send_info(&mut self, answers_connect: bool) {
        self.terms.told = self.news();
        let mut info = self.hello.info(&self.broker);
        info.ldm = self.is_to_move();
        if let Some(account) = self.peer.attachment.get().map(|held| held.account().name()) {
            info.max_payload = self.admission.max_payload;
            if answers_connect {
                (info.connect_info, info.remote_account) = (true, account.to_owned());
                info.acc_is_sys = self.options.system_account.as_deref() == Some(account);
            }
        }
        self.feed.send(ServerFrame::Info(Line::first_of(&info.to_json())));
    }
}
