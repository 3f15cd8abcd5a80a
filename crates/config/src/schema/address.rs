//! Hosts and ports, in nats-server's spellings.

use std::net::Ipv6Addr;

use gnatwire_transport::Address;

use super::field::Field;
use super::table::Places;
use crate::config::DEFAULT_HOST;
use crate::diagnostic::{Problem, Report};
use crate::source::Span;

/// A host and a port, either of which may be left to a default. Port `Some(0)` is any free one.
#[derive(Default)]
pub(super) struct Endpoint {
    pub(super) host: Option<String>,
    pub(super) port: Option<u16>,
}

/// The addresses of a block that listens only if it has a port.
#[derive(Default)]
pub(super) struct Listener {
    pub(super) own: Endpoint,
    pub(super) advertised: Endpoint,
}

impl Listener {
    /// Where it listens, and what it advertises. `places` are the keys that a port would give effect.
    pub(super) fn finish(
        &self,
        name: &str,
        places: &Places,
        block: Span,
        report: &mut Report,
    ) -> Option<(Address, Option<Address>)> {
        let Some(port) = self.own.port else {
            if !places.is_empty() && !places.contains_key("port") {
                report.warn(Problem::new(block, format!("{name} has no port, so it is off")));
            }
            return None;
        };
        let host = self.own.host.as_deref().unwrap_or(DEFAULT_HOST);
        let Endpoint { host: other_host, port: other_port } = &self.advertised;
        let advertised = (other_host.is_some() || other_port.is_some())
            .then(|| Address::new(other_host.as_deref().unwrap_or(host), other_port.unwrap_or(0)));
        Some((Address::new(host, port), advertised))
    }
}

impl Field<'_> {
    pub(super) fn host(&mut self) -> Result<Option<String>, Problem> {
        self.read("a host name or an IP address, without a port", host)
    }

    pub(super) fn port(&mut self) -> Result<Option<u16>, Problem> {
        self.read("a port up to 65535, or -1 for any free one", port)
    }

    /// Reads `HOST:PORT`, `:PORT` or `PORT` into `endpoint`. With no host, it keeps the one it has.
    pub(super) fn listen(&mut self, endpoint: &mut Endpoint) -> Result<(), Problem> {
        let Endpoint { host, port } = self.read("HOST:PORT or a port", |text| {
            host_and_port(text).or_else(|| Some(Endpoint { host: None, port: port(text)? }))
        })?;
        *endpoint = Endpoint { host: host.or(endpoint.host.take()), port };
        Ok(())
    }

    /// Reads `HOST:PORT` or `HOST`.
    pub(super) fn advertise(&mut self) -> Result<Endpoint, Problem> {
        self.read("HOST:PORT or a host, without a scheme", |text| {
            host_and_port(text).or_else(|| Some(Endpoint { host: host(text)?, port: None }))
        })
    }

    /// Reads a URL path, and gives it one slash in front and none behind.
    pub(super) fn base_path(&mut self) -> Result<String, Problem> {
        self.read("a path of letters, digits and - . _ ~ /", |text| {
            let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~/".contains(c));
            let segments = text.split('/').filter(|segment| !matches!(*segment, "" | "."));
            (plain && segments.clone().all(|segment| segment != ".."))
                .then(|| segments.flat_map(|segment| ["/", segment]).collect())
        })
    }
}

fn host_and_port(text: &str) -> Option<Endpoint> {
    let (name, number) = text.rsplit_once(':')?;
    if name.contains(':') && !name.starts_with('[') {
        return None;
    }
    Some(Endpoint { host: host(name)?, port: port(number)? })
}

/// The inner `None` is the default host.
fn host(text: &str) -> Option<Option<String>> {
    let host = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
    let name = host.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '.' | '_'));
    (name || without_zone.parse::<Ipv6Addr>().is_ok())
        .then(|| (!host.is_empty()).then(|| host.to_owned()))
}

/// To nats-server, 0 is the default (the inner `None`) and -1 is any free port.
fn port(text: &str) -> Option<Option<u16>> {
    match text.parse::<i32>().ok()? {
        0 => Some(None),
        -1 => Some(Some(0)),
        port => u16::try_from(port).ok().map(Some),
    }
}
