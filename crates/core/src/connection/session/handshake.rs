//! `INFO` and `CONNECT`.

use std::sync::atomic::Ordering;

use gnatwire_proto::{Connect, Info, Line, ServerFrame};
use tokio::time::Instant;

use super::Session;
use crate::{CloseReason, NATS_VERSION, VERSION};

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
    /// What the last `INFO` said that can change: the payload limit, and lame duck mode.
    told: (usize, bool),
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
            tracing::error!("{} - Cannot read CONNECT: {error}", self.peer);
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
        if self.terms.connected {
            // Subscriptions were made under the earlier identity, and must not outlive it.
            self.peer.attachment.clear();
        } else {
            self.keepalive.connected(now, &self.options);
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
        self.peer.outlet.headers.store(headers, Ordering::Relaxed);
        let mut profile = self.peer.profile.lock();
        profile.name = connect.name.into();
        profile.lang = connect.lang.into();
        profile.version = connect.version.into();
        drop(profile);
        self.acknowledge();
        Ok(())
    }

    /// As much of the last `CONNECT` as has been kept.
    fn last_connect(&self) -> Connect {
        let (mut connect, terms) = (Connect::default(), self.terms);
        (connect.verbose, connect.pedantic) = (terms.verbose, terms.pedantic);
        (connect.echo, connect.protocol) = (terms.echo, terms.takes_info.into());
        (connect.headers, connect.no_responders) = (terms.headers, terms.no_responders);
        let profile = self.peer.profile.lock();
        connect.name = profile.name.to_string();
        connect.lang = profile.lang.to_string();
        connect.version = profile.version.to_string();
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

    fn news(&self) -> (usize, bool) {
        (self.options.max_payload, self.shared.lame_duck.load(Ordering::Acquire))
    }

    pub(super) fn send_info(&mut self, answers_connect: bool) {
        self.terms.told = self.news();
        let mut info = Info::default();
        (info.max_payload, info.ldm) = self.terms.told;
        info.server_id.clone_from(&self.shared.id);
        info.server_name.clone_from(&self.shared.name);
        info.version = NATS_VERSION.to_owned();
        info.gnatwire_version = VERSION.to_owned();
        info.proto = 1;
        info.go = "rust".to_owned();
        info.host = self.arrival.host.to_string();
        info.port = self.arrival.port;
        info.headers = self.options.headers;
        if let Some(&level) = self.shared.jetstream.get() {
            (info.jetstream, info.api_lvl) = (true, level);
        }
        info.client_id = self.peer.id();
        info.client_ip = self.arrival.peer.map(|peer| peer.ip().to_string()).unwrap_or_default();
        if answers_connect {
            info.connect_info = true;
            info.remote_account = self.peer.attachment.account().name().to_owned();
        }
        self.peer.outlet.send(ServerFrame::Info(Line::first_of(&info.to_json())));
    }
}
