//! A configuration while its keys are being applied, and the rules that span several keys.

use std::path::PathBuf;
use std::time::Duration;

use gnatwire_core::Options;
use gnatwire_transport::Address;

use super::address::Endpoint;
use super::table::Places;
use super::tls::Owner;
use super::{accounts, tls, validation, websocket};
use crate::config::{DEFAULT_HOST, DEFAULT_PORT};
use crate::diagnostic::{Problem, Report};
use crate::{Config, LogOptions, Process};

#[derive(Default)]
pub(super) struct Draft {
    pub(super) broker: Options,
    pub(super) never_stall: bool,
    pub(super) listen: Endpoint,
    pub(super) advertise: Endpoint,
    pub(super) monitor: Endpoint,
    pub(super) secure_monitor: Endpoint,
    pub(super) monitor_base_path: String,
    pub(super) accounts: accounts::Draft,
    #[cfg(feature = "auth")]
    pub(super) auth: super::authorization::Draft,
    pub(super) tls: tls::Draft,
    pub(super) allow_non_tls: bool,
    pub(super) websocket: websocket::Draft,
    #[cfg(feature = "cluster")]
    pub(super) links: super::links::Draft,
    #[cfg(feature = "jetstream")]
    pub(super) jetstream: super::jetstream::Draft,
    pub(super) store_dir: Option<PathBuf>,
    pub(super) log: LogOptions,
    pub(super) trace_verbose: bool,
    pub(super) process: Process,
}

impl Draft {
    pub(super) fn finish(mut self, places: &Places, report: &mut Report) -> Config {
        self.default_the_zeros();
        if self.never_stall {
            self.broker.max_stall = Duration::ZERO;
        }
        let log = LogOptions { trace: self.log.trace || self.trace_verbose, ..self.log.clone() };
        let mut config = Config {
            broker: self.broker.clone(),
            tls: match self.allow_non_tls && self.tls.is_blank() {
                true => None,
                false => self.tls.finish(Owner::Listener, report),
            },
            allow_non_tls: self.allow_non_tls,
            websocket: self.websocket.finish(places, report),
            #[cfg(feature = "cluster")]
            links: self.links.finish(places, report),
            monitor_base_path: self.monitor_base_path.clone(),
            process: Process { log, ..self.process.clone() },
            ..Config::default()
        };
        self.finish_addresses(&mut config);
        self.finish_secure_monitor(&mut config, places, report);
        validation::check_limits(&config.broker, places, report);
        #[cfg(feature = "auth")]
        self.finish_auth(&mut config, places, report);
        self.finish_accounts(&mut config, report);
        self.check_store_dir(places, report);
        #[cfg(feature = "jetstream")]
        self.finish_jetstream(&mut config, report);
        #[cfg(all(feature = "cluster", feature = "jetstream"))]
        validation::check_replication(&config, places, report);
        // What a mistake has left out would only give rise to more.
        if !report.has_errors() {
            validation::check_layers(&self, &config, places, report);
        }
        config
    }

    fn finish_addresses(&self, config: &mut Config) {
        let host = self.listen.host.as_deref().unwrap_or(DEFAULT_HOST);
        let port = self.listen.port.unwrap_or(DEFAULT_PORT);
        config.listen = Address::new(host, port);
        let Endpoint { host: other_host, port: other_port } = &self.advertise;
        config.client_advertise = (other_host.is_some() || other_port.is_some()).then(|| {
            Address::new(other_host.as_deref().unwrap_or(host), other_port.unwrap_or(port))
        });
        let monitor_host = self.monitor.host.as_deref().unwrap_or(host);
        config.monitor = self.monitor.port.map(|port| Address::new(monitor_host, port));
    }

    fn finish_secure_monitor(&self, config: &mut Config, places: &Places, report: &mut Report) {
        let Some(port) = self.secure_monitor.port else { return };
        let mistake = match &config.tls {
            _ if config.monitor.is_some() => {
                "monitoring has one port: give \"http\" or \"https\", not both"
            }
            None => "monitoring over TLS takes its certificate from \"tls\", which is not set",
            Some(tls) => {
                let mut tls = tls.clone().client_certificates(Default::default());
                (tls.pinned_certs, tls.connection_rate_limit) = (Vec::new(), 0);
                let host = self.secure_monitor.host.as_deref().unwrap_or(&config.listen.host);
                (config.monitor, config.monitor_tls) = (Some(Address::new(host, port)), Some(tls));
                return;
            }
        };
        let spans = ["https", "https_port"].into_iter().filter_map(|key| places.get(key));
        spans.take(1).for_each(|&span| report.error(Problem::new(span, mistake)));
    }

    #[cfg(feature = "auth")]
    fn finish_auth(&mut self, config: &mut Config, places: &Places, report: &mut Report) {
        config.auth = self.auth.finish(&mut self.accounts, &self.websocket, places, report);
        let websocket = config.websocket.iter().flat_map(|websocket| &websocket.tls);
        let listeners = config.tls.iter().chain(websocket);
        #[cfg(feature = "cluster")]
        let listeners = listeners.chain(&config.links.leaf.tls);
        let mut asked = listeners.map(|tls| tls.client_certificates);
        if asked.any(|asked| asked == gnatwire_transport::ClientCertificates::NameUser) {
            let auth = &mut config.auth;
            let defaults = [&auth.no_auth_user, &auth.websocket.no_auth_user];
            let users = auth.users.iter_mut();
            users
                .filter(|user| defaults.iter().all(|name| name.as_deref() != Some(user.name())))
                .for_each(super::users::require_certificate);
            #[cfg(feature = "cluster")]
            config.links.leaf.users.iter_mut().for_each(super::users::require_certificate);
        }
    }

    fn finish_accounts(&self, config: &mut Config, report: &mut Report) {
        self.accounts.finish(&mut config.broker, report);
        #[cfg(feature = "auth")]
        if config.auth.operator.is_some() {
            config.broker.system_account =
                self.accounts.system_account(config.auth.system_account());
            return self.check_operator_mode(report);
        }
        config.broker.system_account = self.accounts.system_account(None);
        let named = self.accounts.system.iter();
        #[cfg(feature = "cluster")]
        let named = named.chain(self.links.accounts());
        named.for_each(|name| self.accounts.expect(name, report));
    }

    /// Accounts come from JWTs, and so are known by their public keys.
    #[cfg(feature = "auth")]
    fn check_operator_mode(&self, report: &mut Report) {
        if let Some(span) = self.accounts.list.values().map(|account| account.span).min() {
            report.error(Problem::new(span, "in operator mode, accounts come from JWTs"));
        }
        let named = self.accounts.system.iter();
        #[cfg(feature = "cluster")]
        let named = named.chain(self.links.accounts());
        for name in named.filter(|name| !super::nkey::Role::Account.owns(&name.value)) {
            let message = "in operator mode, an account is named by its public key";
            report.error(Problem::new(name.span, message));
        }
        #[cfg(feature = "cluster")]
        self.links.leaf.check_for_operator(report);
    }

    #[cfg(feature = "jetstream")]
    fn finish_jetstream(&mut self, config: &mut Config, report: &mut Report) {
        let mut quotas = std::collections::BTreeMap::new();
        for (name, account) in &self.accounts.list {
            let Some(quota) = &account.value.jetstream else { continue };
            if !self.jetstream.is_enabled() {
                let message = "\"jetstream\" has no effect: JetStream is off";
                report.warn(Problem::new(quota.span, message));
            } else if config.broker.system_account.as_ref() == Some(name) {
                report.error(Problem::new(quota.span, "the system account cannot have JetStream"));
            }
            quotas.insert(name.clone(), quota.value.clone());
        }
        config.unique_tag = self.jetstream.unique_tag.take();
        config.jetstream =
            std::mem::take(&mut self.jetstream).finish(self.store_dir.take(), quotas);
    }

    fn check_store_dir(&self, places: &Places, report: &mut Report) {
        #[cfg(feature = "jetstream")]
        if self.jetstream.is_enabled() {
            let has_dir = self.store_dir.is_some() || self.jetstream.has_store_dir();
            if let Some(&span) = places.get("jetstream").filter(|_| !has_dir) {
                let message = "no store_dir is set, so streams are kept in the temporary \
                               directory, which a reboot may empty";
                report.warn(Problem::new(span, message));
            }
            return;
        }
        if let Some(&span) = places.get("store_dir").filter(|_| self.store_dir.is_some()) {
            report.warn(Problem::new(span, "\"store_dir\" has no effect: JetStream is off"));
        }
    }

    /// For these keys, nats-server takes zero to mean the default.
    fn default_the_zeros(&mut self) {
        fn fill<T: Default + PartialEq>(setting: &mut T, default: T) {
            if *setting == T::default() {
                *setting = default;
            }
        }
        let (broker, default) = (&mut self.broker, Options::default());
        fill(&mut broker.max_payload, default.max_payload);
        fill(&mut broker.max_control_line, default.max_control_line);
        fill(&mut broker.max_pending, default.max_pending);
        fill(&mut broker.max_closed_clients, default.max_closed_clients);
        fill(&mut broker.ping_interval, default.ping_interval);
        fill(&mut broker.ping_max, default.ping_max);
        fill(&mut broker.write_deadline, default.write_deadline);
        fill(&mut broker.lame_duck_duration, default.lame_duck_duration);
        fill(&mut broker.lame_duck_grace_period, default.lame_duck_grace_period);
    }
}
