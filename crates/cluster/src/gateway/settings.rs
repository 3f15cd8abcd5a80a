//! The settings in force, what is said of them to peers, and changing them.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use gnatwire_proto::{LinkInfo, Secret};
use gnatwire_transport::{Address, TlsConnector, Url};

use super::directory::{Directory, MOST_ADDRESSES};
use super::{DEFAULT_PORT, GatewayOptions, Gateways, RemoteGateway};
use crate::door::MutualTls;
use crate::shared::reachable;
use crate::{Error, OptionsError, Reason};

pub(super) struct Settings {
    pub(super) options: GatewayOptions,
    pub(super) tls: Option<MutualTls>,
    /// For the clusters that have TLS settings of their own.
    connectors: HashMap<String, TlsConnector>,
}

impl Settings {
    pub(super) fn new(options: GatewayOptions) -> Result<Self, Error> {
        let tls = options.tls.as_ref().map(|tls| MutualTls::new("gateway.tls", tls)).transpose()?;
        let mut connectors = HashMap::new();
        for remote in &options.gateways {
            if let Some(tls) = &remote.tls {
                let connector =
                    TlsConnector::new(tls).map_err(Error::tls("gateway.gateways.tls"))?;
                connectors.insert(remote.name.clone(), connector);
            }
        }
        Ok(Self { options, tls, connectors })
    }

    /// The names of the clusters to dial.
    pub(super) fn remotes(&self) -> impl Iterator<Item = &str> {
        let names = self.options.gateways.iter().map(|remote| remote.name.as_str());
        names.filter(|name| *name != self.options.name)
    }

    pub(super) fn remote(&self, name: &str) -> Option<&RemoteGateway> {
        self.options.gateways.iter().find(|remote| remote.name == name)
    }

    /// Whether there may be links with the cluster `name`.
    pub(super) fn admits(&self, name: &str) -> bool {
        name != self.options.name
            && (!self.options.reject_unknown_cluster || self.remote(name).is_some())
    }

    /// The configured URLs of the cluster `name`, which may have several entries.
    pub(super) fn urls<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Url> {
        let entries = self.options.gateways.iter().filter(move |remote| remote.name == name);
        entries.flat_map(|remote| &remote.urls)
    }

    fn lists(&self, name: &str, address: &Address) -> bool {
        self.urls(name).any(|url| url.address(DEFAULT_PORT) == *address)
    }

    pub(super) fn connector(&self, name: &str) -> Option<&TlsConnector> {
        self.connectors.get(name).or(self.tls.as_ref().map(|tls| &tls.connector))
    }

    /// What to present at `address`: what its URL has, or else another of that cluster's, or else
    /// what this server itself asks for.
    pub(super) fn credentials(&self, name: &str, address: &Address) -> Option<(String, Secret)> {
        let urls = || self.urls(name).filter(|url| !url.user.is_empty());
        let url =
            urls().find(|url| url.address(DEFAULT_PORT) == *address).or_else(|| urls().next());
        let of_url = url.map(|url| (url.user.clone(), Secret::new(&url.password)));
        of_url.or_else(|| self.options.authorization.as_ref()?.to_present())
    }
}

/// New settings that have been checked.
pub(crate) struct Prepared {
    gateways: Arc<Gateways>,
    settings: Settings,
}

impl Gateways {
    pub(crate) fn prepare(self: &Arc<Self>, options: GatewayOptions) -> Result<Prepared, Error> {
        let old = &self.settings.load().options;
        OptionsError::unless_same("gateway.listen", &old.listen, &options.listen)?;
        OptionsError::unless_same("gateway.name", &old.name, &options.name)?;
        Ok(Prepared { gateways: Arc::clone(self), settings: Settings::new(options)? })
    }

    /// Where the cluster `name` can be dialled: by the settings, and by what has been heard.
    pub(super) fn addresses_of(&self, directory: &Directory, name: &str) -> Vec<Address> {
        let (settings, mut all) = (self.settings.load(), Vec::new());
        let learned = directory.remotes.get(name).into_iter().flat_map(|remote| &remote.learned);
        let configured = settings.urls(name).map(|url| url.address(DEFAULT_PORT));
        for address in configured.chain(learned.cloned()) {
            if !all.contains(&address) {
                all.push(address);
            }
        }
        all
    }

    /// Has routes pass on where this server accepts gateways.
    pub(super) fn advertise(&self) {
        let own = self.own_address();
        self.shared.advertise(|advertised| advertised.gateway = Some(own));
    }

    fn own_address(&self) -> Address {
        let bound = self.listener.address();
        match &self.settings.load().options.advertise {
            Some(Address { host, port: 0, .. }) => Address::new(host, bound.port),
            Some(advertised) => advertised.clone(),
            None => bound.clone(),
        }
    }

    /// What this server says of itself to a peer that reaches it at `local`. Servers in lame duck mode
    /// are not offered.
    pub(super) fn info(&self, local: IpAddr) -> LinkInfo {
        let (settings, mut info) = (self.settings.load(), self.shared.info());
        let own = reachable(&self.own_address(), local);
        info.gateway = std::mem::take(&mut info.cluster);
        info.gateway_url = own.to_string();
        (info.host, info.port) = (own.host, own.port);
        info.auth_required = settings.options.authorization.is_some();
        (info.tls_required, info.tls_verify) = (settings.tls.is_some(), settings.tls.is_some());
        (info.gateway_nrp, info.gateway_iom) = (true, true);

        let own = (!self.shared.is_lame_duck()).then_some(&info.gateway_url);
        let cluster = self.shared.cluster.borrow();
        let staying = cluster.servers.iter().filter(|server| !server.is_lame_duck);
        let urls = own.into_iter().chain(staying.flat_map(|server| &server.gateway_url));
        let urls: BTreeSet<_> = urls.take(MOST_ADDRESSES).cloned().collect();
        info.gateway_urls = urls.into_iter().collect();
        info
    }
}

impl Prepared {
    /// Gateways that are up take on the rest when they are poked.
    pub(crate) fn apply(self) {
        let Self { gateways, settings } = self;
        let new = Arc::new(settings);
        let old = gateways.settings.swap(Arc::clone(&new));
        gateways.directory.lock().remotes.retain(|name, remote| {
            let is_struck = old.remote(name).is_some() && new.remote(name).is_none();
            let stays = new.admits(name) && !is_struck;
            let has_moved =
                |address: &Address| old.lists(name, address) && !new.lists(name, address);
            match remote.link() {
                Some(link) if !stays => link.close(Reason::Removed),
                Some(link) if remote.dialled().is_some_and(has_moved) => {
                    link.close(Reason::Reconfigured);
                }
                _ => remote.alarm.notify_waiters(),
            }
            remote.learned.retain(|address| !has_moved(address));
            stays
        });
        gateways.dial_configured();
        gateways.advertise();
        gateways.changed.send_replace(());
    }
}
