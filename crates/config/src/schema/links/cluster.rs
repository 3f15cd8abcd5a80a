//! The `cluster` block.

use std::num::NonZeroU8;

use gnatwire_cluster::{Compression, RouteOptions};

use super::{PEER_LOGIN, authorization, compression, tuning, url};
use crate::diagnostic::{Problem, Report};
use crate::schema::address::Listener;
use crate::schema::authorization::Login;
use crate::schema::field::{Field, nonzero};
use crate::schema::permissions;
use crate::schema::table::{Key, Places, set};
use crate::schema::tls::{self, Owner};
use crate::schema::top_level::write_timeout;
use crate::source::Span;

#[derive(Default)]
pub(in crate::schema) struct Draft {
    listener: Listener,
    login: Login,
    tls: tls::Draft,
    options: RouteOptions,
    pub(super) places: Places,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["name"], |d, f| set(&mut d.options.name, f.text()?)),
    Key::served(&["listen"], |d, f| f.listen(&mut d.listener.own)),
    Key::served(&["host", "net"], |d, f| set(&mut d.listener.own.host, f.host()?)),
    Key::served(&["port"], |d, f| set(&mut d.listener.own.port, f.port()?)),
    Key::served(&["advertise", "cluster_advertise"],
        |d, f| set(&mut d.listener.advertised, f.advertise()?)),
    Key::served(&["no_advertise"], |d, f| set(&mut d.options.no_advertise, f.switch()?)),
    Key::served(&["routes"], |d, f| set(&mut d.options.routes, f.each(url))),
    Key::served(&["authorization"], |d, f| f.block(PEER_LOGIN, &mut d.login).map(drop)),
    Key::served(&["tls"], |d, f| d.tls.read(f)),
    Key::served(&["permissions"], |d, f| d.read_permissions(f)),
    Key::served(&["connect_retries"], |d, f| set(&mut d.options.connect_retries, f.limit()?)),
    Key::served(&["connect_backoff"], |d, f| set(&mut d.options.connect_backoff, f.switch()?)),
    // Zero is the default, and a negative size turns pooling off.
    Key::served(&["pool_size"], |d, f| match f.capacity()? {
        Some(0) => Ok(()),
        size => set(&mut d.options.pool_size, size.and_then(NonZeroU8::new)),
    }),
    Key::served(&["accounts"], |d, f| set(&mut d.options.accounts, f.each(|f| f.name()))),
    Key::served(&["compression"],
        |d, f| set(&mut d.options.compression, compression(f, Compression::Accept, Compression::Fast)?)),
    Key::served(&["ping_interval"],
        |d, f| set(&mut d.options.tuning.ping_interval, nonzero(f.duration()?))),
    Key::served(&["ping_max"], |d, f| set(&mut d.options.tuning.ping_max, nonzero(f.number()?))),
    Key::served(&["write_deadline"],
        |d, f| set(&mut d.options.tuning.write_deadline, nonzero(f.duration()?))),
    Key::served(&["write_timeout"], |_, f| write_timeout(f)),
];

impl Draft {
    pub(in crate::schema) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let places = field.block(KEYS, self)?;
        self.places.extend(places);
        Ok(())
    }

    fn read_permissions(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        let permissions = permissions::read(field)?;
        if permissions.responses.is_some() {
            return Err(field.problem("a cluster's permissions take no allow_responses"));
        }
        (self.options.import, self.options.export) = (permissions.publish, permissions.subscribe);
        Ok(())
    }

    /// It counts even without a port: for mappings, and as a leaf's origin.
    pub(super) fn name(&self) -> Option<String> {
        self.options.name.clone()
    }

    pub(super) fn finish(&self, span: Span, report: &mut Report) -> Option<RouteOptions> {
        let mut options = self.options.clone();
        if let Some(&routes) = self.places.get("routes")
            && report.sources.is_name(routes)
            && !options.routes.is_empty()
            && self.listener.own.port.is_none()
        {
            let problem = Problem::new(routes, "routes need a cluster port");
            report.error(problem.help("give one with --cluster"));
        }
        let mut places = self.places.clone();
        places.remove("name");
        (options.listen, options.advertise) =
            self.listener.finish("cluster", &places, span, report)?;
        options.authorization = authorization(&self.login, report);
        options.tuning = tuning(options.tuning, &self.login);
        options.tls = self.tls.finish(Owner::Mesh, report);
        Some(options)
    }
}
