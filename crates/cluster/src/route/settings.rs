//! The settings in force, what is said of them to peers, and changing them.

use std::net::IpAddr;
use std::sync::Arc;

use gnatwire_proto::{LinkInfo, Secret};
use gnatwire_transport::{Address, Url};

use super::slot::Layout;
use super::{DEFAULT_PORT, RouteOptions, Routes};
use crate::door::MutualTls;
use crate::link::rules;
use crate::shared::reachable;
use crate::{Error, OptionsError, Reason};

pub(super) struct Settings {
    pub(super) options: RouteOptions,
    pub(super) tls: Option<MutualTls>,
}

impl Settings {
    pub(super) fn new(options: RouteOptions) -> Result<Self, Error> {
        let tls = options.tls.as_ref().map(|tls| MutualTls::new("cluster.tls", tls)).transpose()?;
        Ok(Self { options, tls })
    }

    /// The configured route to `address`.
    pub(super) fn url_of(&self, address: &Address) -> Option<&Url> {
        self.options.routes.iter().find(|url| url.address(DEFAULT_PORT) == *address)
    }

    /// What to present at `address`: what its URL has, or else what this server itself asks for, or
    /// else what any other URL has.
    pub(super) fn credentials(&self, address: &Address) -> Option<(String, Secret)> {
        let of = |url: &Url| {
            (!url.user.is_empty()).then(|| (url.user.clone(), Secret::new(&url.password)))
        };
        let own = || self.options.authorization.as_ref()?.to_present();
        let any = || self.options.routes.iter().find_map(of);
        self.url_of(address).and_then(of).or_else(own).or_else(any)
    }
}

/// New settings that have been checked.
pub(crate) struct Prepared {
    routes: Arc<Routes>,
    settings: Settings,
}

impl Routes {
    pub(crate) fn prepare(self: &Arc<Self>, options: RouteOptions) -> Result<Prepared, Error> {
        let old = &self.settings.load().options;
        OptionsError::unless_same("cluster.listen", &old.listen, &options.listen)?;
        Ok(Prepared { routes: Arc::clone(self), settings: Settings::new(options)? })
    }

    /// The slots between this server and the one that says `info`.
    pub(super) fn layout(&self, info: &LinkInfo) -> Result<Layout, Reason> {
        let options = &self.settings.load().options;
        let system = self.shared.broker.system_account().map(|account| account.name().to_owned());
        let mut pins: Vec<_> = system.into_iter().collect();
        pins.extend(options.accounts.iter().cloned());
        Layout::new(options.pool_size, pins, info)
    }

    /// What this server says of itself to a peer that reaches it at `local`.
    pub(super) fn info(&self, local: IpAddr) -> LinkInfo {
        let (settings, mut info) = (self.settings.load(), self.shared.info());
        let (options, bound) = (&settings.options, self.listener.address());
        let own = match &options.advertise {
            Some(Address { host, port: 0, .. }) => Address::new(host, bound.port),
            Some(advertised) => advertised.clone(),
            None => bound.clone(),
        };
        if options.advertise.is_some() {
            info.ip = format!("nats-route://{}/", reachable(&own, local));
        }
        (info.host, info.port) = (own.host, own.port);
        info.auth_required = options.authorization.is_some();
        (info.tls_required, info.tls_verify) = (settings.tls.is_some(), settings.tls.is_some());
        (info.import, info.export) =
            (rules::to_wire(&options.import), rules::to_wire(&options.export));
        (info.lnoc, info.lnocu) = (true, true);
        info.route_pool_size = options.pool_size.map_or(0, |size| size.get().into());
        info.ldm = self.shared.is_lame_duck();

        let advertised = self.shared.advertised();
        let text = |address: &Address| reachable(address, local).to_string();
        if !options.no_advertise {
            info.connect_urls = advertised.clients.tcp.iter().map(text).collect();
            info.ws_connect_urls = advertised.clients.websocket.iter().map(text).collect();
        }
        info.gateway_url = advertised.gateway.as_ref().map(text).unwrap_or_default();
        info.leafnode_urls = advertised.leaf.iter().map(text).collect();
        info
    }
}

impl Prepared {
    /// Routes that are up take on the rest when they are poked.
    pub(crate) fn apply(self) {
        let Self { routes, settings } = self;
        let new = Arc::new(settings);
        let old = routes.settings.swap(Arc::clone(&new));
        // These are agreed on in the handshake.
        let terms = |Settings { options, tls }: &Settings| {
            (options.pool_size, options.accounts.clone(), options.compression, tls.is_some())
        };
        let is_remade = terms(&old) != terms(&new);
        routes.dial_configured();
        routes.drop_routes(|via| match via {
            Some(address) if new.url_of(address).is_none() => Some(Reason::Removed),
            _ => is_remade.then_some(Reason::Reconfigured),
        });
    }
}
