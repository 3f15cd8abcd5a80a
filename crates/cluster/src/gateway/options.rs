use gnatwire_transport::{Address, TlsOptions, Url};

use crate::options::check_name;
use crate::{Authorization, OptionsError, Tuning};

/// The settings of a server's gateways: the `gateway` block of a config file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GatewayOptions {
    /// The name of this server's cluster.
    pub name: String,
    /// Where gateways are accepted. The usual port is 7222.
    pub listen: Address,
    /// Where other clusters are told to reach this server, if not at `listen`. Port 0 stands for
    /// the port that is listened on.
    pub advertise: Option<Address>,
    /// Clusters to dial. One is enough, as the rest are learned from it, and this server's own may
    /// be among them.
    pub gateways: Vec<RemoteGateway>,
    /// Whether a cluster that is not among `gateways` is turned away.
    pub reject_unknown_cluster: bool,
    /// What a gateway must present.
    pub authorization: Option<Authorization>,
    /// TLS for every gateway, accepted or dialled. Both sides show a certificate.
    pub tls: Option<TlsOptions>,
    /// How many more times a cluster that was learned of by gossip is dialled after a failure. One
    /// that is in `gateways`, or has a link to this server, is dialled for ever.
    pub connect_retries: u32,
    /// Whether the pause between failed dials grows to 30 seconds, and not just to one.
    pub connect_backoff: bool,
    /// Pings and deadlines.
    pub tuning: Tuning,
}

/// Another cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemoteGateway {
    /// Its name.
    pub name: String,
    /// The gateway addresses of some of its servers. A URL may hold a user name and password.
    pub urls: Vec<Url>,
    /// TLS for dialling it, in place of [`GatewayOptions::tls`].
    pub tls: Option<TlsOptions>,
}

impl RemoteGateway {
    /// The cluster `name`, to be reached at `urls`.
    pub fn new(name: impl Into<String>, urls: impl IntoIterator<Item = Url>) -> Self {
        Self { name: name.into(), urls: urls.into_iter().collect(), tls: None }
    }
}

impl GatewayOptions {
    /// A server of the cluster `name` that accepts gateways at `listen`, and dials none.
    pub fn new(name: impl Into<String>, listen: Address) -> Self {
        Self {
            name: name.into(),
            listen,
            advertise: None,
            gateways: Vec::new(),
            reject_unknown_cluster: false,
            authorization: None,
            tls: None,
            connect_retries: 0,
            connect_backoff: false,
            tuning: Tuning::default(),
        }
    }

    /// Adds a cluster to dial.
    #[must_use]
    pub fn gateway(mut self, remote: RemoteGateway) -> Self {
        self.gateways.push(remote);
        self
    }

    /// Sets what a gateway must present.
    #[must_use]
    pub fn authorization(mut self, authorization: Authorization) -> Self {
        self.authorization = Some(authorization);
        self
    }

    /// Turns TLS on.
    #[must_use]
    pub fn tls(mut self, tls: TlsOptions) -> Self {
        self.tls = Some(tls);
        self
    }

    pub(crate) fn validate(&self) -> Result<(), OptionsError> {
        check_name("gateway.name", &self.name)?;
        self.tuning.validate("gateway")?;
        for remote in &self.gateways {
            check_name("gateway.gateways.name", &remote.name)?;
            if remote.urls.is_empty() {
                let problem = format!("has no URL for {:?}", remote.name);
                return Err(OptionsError::new("gateway.gateways", problem));
            } else if remote.urls.iter().any(Url::is_websocket) {
                let problem = format!("cannot have a WebSocket URL for {:?}", remote.name);
                return Err(OptionsError::new("gateway.gateways", problem));
            } else if remote.tls.is_none()
                && self.tls.is_none()
                && remote.urls.iter().any(Url::is_tls)
            {
                let problem = format!("has a TLS URL for {:?}, and no tls block", remote.name);
                return Err(OptionsError::new("gateway.gateways", problem));
            }
        }
        Ok(())
    }
}
