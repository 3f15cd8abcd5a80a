//! A configuration while its keys are being applied, and the rules that span several keys.

use std::path::PathBuf;
use std::time::Duration;

use gnatwire_core::{Options, OptionsError};
use gnatwire_transport::Address;

use super::address::Endpoint;
use super::table::Places;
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
    pub(super) monitor_base_path: String,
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
        if let Err(error) = self.broker.validate() {
            blame(&error, places, report);
        }
        self.check_store_dir(places, report);
        let host = self.listen.host.unwrap_or_else(|| DEFAULT_HOST.to_owned());
        let port = self.listen.port.unwrap_or(DEFAULT_PORT);
        let Endpoint { host: advertised_host, port: advertised_port } = self.advertise;
        let client_advertise =
            (advertised_host.is_some() || advertised_port.is_some()).then(|| {
                Address::new(
                    advertised_host.as_ref().unwrap_or(&host),
                    advertised_port.unwrap_or(port),
                )
            });
        let monitor_host = self.monitor.host.as_ref().unwrap_or(&host);
        let log = LogOptions { trace: self.log.trace || self.trace_verbose, ..self.log };
        Config {
            broker: self.broker,
            client_advertise,
            monitor: self.monitor.port.map(|port| Address::new(monitor_host, port)),
            listen: Address::new(host, port),
            monitor_base_path: self.monitor_base_path,
            #[cfg(feature = "jetstream")]
            jetstream: self.jetstream.finish(self.store_dir),
            process: Process { log, ..self.process },
            warnings: Vec::new(),
        }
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

/// Reports `error` at the option at fault or, if that has its default, at the one it clashes with.
fn blame(error: &OptionsError, places: &Places, report: &mut Report) {
    let message = error.to_string();
    let other = || message.split(' ').find_map(|word| places.get(word));
    let span = match places.get(error.option()).or_else(other) {
        Some(span) => *span,
        None => report.sources.add_name("configuration"),
    };
    report.error(Problem::new(span, message));
}
