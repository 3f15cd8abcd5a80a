//! [`LeafOptions`] with their files read.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use gnatwire_auth::{Creds, UserTable, Verifier};
use gnatwire_core::access::Authenticator;
use gnatwire_transport::{ClientCertificates, TlsAcceptor, TlsConnector};

use super::{Credentials, LeafOptions, Remote};
use crate::{Error, OptionsError};

/// A `.creds` file is a JWT and a seed. More than this is some other file.
const LARGEST_CREDS: u64 = 1 << 20;

pub(super) struct Settings {
    pub(super) options: LeafOptions,
    pub(super) tls: Option<TlsAcceptor>,
    pub(super) users: Option<Arc<dyn Authenticator>>,
    /// The remotes that are not disabled.
    pub(super) targets: Vec<Arc<Target>>,
}

pub(super) struct Target {
    pub(super) remote: Remote,
    pub(super) tls: Option<TlsConnector>,
}

impl Settings {
    pub(super) fn new(options: LeafOptions, verifier: &Verifier) -> Result<Self, Error> {
        let tls = options.tls.as_ref();
        if tls.is_some_and(|tls| tls.client_certificates == ClientCertificates::KnownUrls) {
            let option = "leafnodes.tls.verify_cert_and_check_known_urls";
            return Err(OptionsError::new(option, "is for routes and gateways only").into());
        }
        let users = match &options.users[..] {
            [] => None,
            users => Some(Arc::new(UserTable::new(users, verifier.clone()).map_err(|error| {
                OptionsError::new("leafnodes.authorization", format!("cannot be used: {error}"))
            })?) as _),
        };
        let remotes = options.remotes.iter().enumerate().filter(|(_, remote)| !remote.disabled);
        let targets = remotes.map(|(n, remote)| Target::new(n, remote).map(Arc::new));
        Ok(Self {
            tls: tls.map(TlsAcceptor::new).transpose().map_err(Error::tls("leafnodes.tls"))?,
            users,
            targets: targets.collect::<Result<_, _>>()?,
            options,
        })
    }
}

impl Target {
    fn new(n: usize, remote: &Remote) -> Result<Self, Error> {
        let block = format!("leafnodes.remotes[{n}]");
        signer(remote.credentials.as_ref())
            .map_err(|problem| OptionsError::new(format!("{block}.credentials"), problem))?;
        let tls = remote.tls.as_ref().map(TlsConnector::new).transpose();
        Ok(Self { remote: remote.clone(), tls: tls.map_err(Error::tls(&format!("{block}.tls")))? })
    }
}

/// The key among `credentials`, if there is one. It may read a file. The error completes a sentence
/// about the setting, and quotes no secret.
pub(super) fn signer(credentials: Option<&Credentials>) -> Result<Option<Creds>, String> {
    let creds = match credentials {
        Some(Credentials::Memory(text)) => Creds::parse(text.expose()),
        Some(Credentials::File(path)) => Creds::parse(&read(path)?),
        _ => return Ok(None),
    };
    creds.map(Some).map_err(|error| format!("cannot be used: {error}"))
}

fn read(path: &Path) -> Result<String, String> {
    if path.to_string_lossy().contains("-----BEGIN") {
        return Err("must be the path of a file, and not its text".to_owned());
    }
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_CREDS).read_to_string(&mut text));
    read.map(|_| text).map_err(|error| format!("({}) cannot be read: {error}", path.display()))
}
