//! The `gateway` block.

use gnatwire_cluster::{GatewayOptions, RemoteGateway, Tuning};
use gnatwire_transport::Url;

use super::{PEER_LOGIN, authorization, tuning, url};
use crate::diagnostic::{Problem, Report};
use crate::schema::address::Listener;
use crate::schema::authorization::Login;
use crate::schema::field::{Field, nonzero};
use crate::schema::table::{Key, Places, add, set};
use crate::schema::tls::{self, Owner};
use crate::schema::top_level::write_timeout;
use crate::source::Span;

#[derive(Default)]
pub(in crate::schema) struct Draft {
    name: Option<String>,
    listener: Listener,
    login: Login,
    tls: tls::Draft,
    gateways: Vec<RemoteGateway>,
    reject_unknown: bool,
    connect_retries: u32,
    connect_backoff: bool,
    tuning: Tuning,
    pub(super) places: Places,
}

#[derive(Default)]
struct Remote {
    name: String,
    urls: Vec<Url>,
    tls: tls::Draft,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["name"], |d, f| set(&mut d.name, f.text()?)),
    Key::served(&["listen"], |d, f| f.listen(&mut d.listener.own)),
    Key::served(&["host", "net"], |d, f| set(&mut d.listener.own.host, f.host()?)),
    Key::served(&["port"], |d, f| set(&mut d.listener.own.port, f.port()?)),
    Key::served(&["advertise"], |d, f| set(&mut d.listener.advertised, f.advertise()?)),
    Key::served(&["authorization"], |d, f| f.block(PEER_LOGIN, &mut d.login).map(drop)),
    Key::served(&["tls"], |d, f| d.tls.read(f)),
    Key::served(&["gateways"], |d, f| set(&mut d.gateways, f.each(remote))),
    Key::served(&["reject_unknown_cluster", "reject_unknown"],
        |d, f| set(&mut d.reject_unknown, f.switch()?)),
    Key::served(&["connect_retries"], |d, f| set(&mut d.connect_retries, f.limit()?)),
    Key::served(&["connect_backoff"], |d, f| set(&mut d.connect_backoff, f.switch()?)),
    Key::served(&["write_deadline"], |d, f| set(&mut d.tuning.write_deadline, nonzero(f.duration()?))),
    Key::served(&["write_timeout"], |_, f| write_timeout(f)),
];

// `url` and `urls` add up.
const REMOTE: &[Key<Remote>] = &[
    Key::served(&["name"], |r, f| set(&mut r.name, f.name()?)),
    Key::served(&["url"], |r, f| add(&mut r.urls, f.each(url))),
    Key::served(&["urls"], |r, f| add(&mut r.urls, f.each(url))),
    Key::served(&["tls"], |r, f| r.tls.read(f)),
];

impl Draft {
    pub(in crate::schema) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let places = field.block(KEYS, self)?;
        set(&mut self.places, places)
    }

    pub(super) fn finish(&self, span: Span, report: &mut Report) -> Option<GatewayOptions> {
        if self.name.is_some() != self.listener.own.port.is_some() {
            if !report.has_error_within(span) {
                report.error(Problem::new(span, "a gateway needs a name and a port"));
            }
            return None;
        }
        let (listen, advertise) = self.listener.finish("gateway", &self.places, span, report)?;
        let mut options = GatewayOptions::new(self.name.clone()?, listen);
        options.advertise = advertise;
        options.gateways.clone_from(&self.gateways);
        options.reject_unknown_cluster = self.reject_unknown;
        options.authorization = authorization(&self.login, report);
        options.tls = self.tls.finish(Owner::Mesh, report);
        options.connect_retries = self.connect_retries;
        options.connect_backoff = self.connect_backoff;
        options.tuning = tuning(self.tuning.clone(), &self.login);
        Some(options)
    }
}

fn remote(field: &mut Field<'_>) -> Result<RemoteGateway, Problem> {
    let (draft, _) = field.fresh(REMOTE)?;
    if (draft.name.is_empty() || draft.urls.is_empty())
        && !field.report.has_error_within(field.span())
    {
        return Err(field.problem("this needs a name and a url"));
    }
    let mut remote = RemoteGateway::new(draft.name, draft.urls);
    remote.tls = draft.tls.finish(Owner::RemoteGateway, field.report);
    Ok(remote)
}
