//! Letting links in: the accept loop, and the checks that routes and gateways share.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use gnatwire_auth::{Password, Verifier};
use gnatwire_proto::Secret;
use gnatwire_transport::{
    ClientCertificates, Listener, Stream, TlsAcceptor, TlsConnector, TlsOptions,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::shared::Shared;
use crate::{Authorization, Error, Event, LinkKind, OptionsError, Reason};

/// The most connections of one listener that are in their handshakes at once. More wait in the
/// system's backlog.
const MOST_PENDING: usize = 512;
/// Refusals are logged at most this often, as anybody can cause them.
const REPORT_PAUSE: Duration = Duration::from_secs(1);

/// What the listeners have in common.
#[derive(Default)]
pub(crate) struct Doorway {
    last_report: Mutex<Option<Instant>>,
    /// Each handshake that [has a place](Self::place) holds a clone.
    places: Arc<()>,
}

/// Accepts connections until `listener` closes, and gives each to `handshake` in a task of its own.
/// That must return once the link has started.
pub(crate) fn serve<F>(
    shared: &Arc<Shared>,
    kind: LinkKind,
    listener: Listener,
    handshake: impl Fn(Stream, SocketAddr) -> F + Send + 'static,
) where
    F: Future<Output = Result<(), Reason>> + Send + 'static,
{
    let (places, owner) = (Arc::new(Semaphore::new(MOST_PENDING)), Arc::clone(shared));
    shared.spawn(async move {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await
            && let Some((stream, address)) = listener.accept().await
        {
            let handshake = handshake(stream.into(), address);
            admit(&owner, kind, address, async move {
                let _place = place;
                handshake.await
            });
        }
    });
}

/// Runs the handshake of one connection that came in, and reports its failure.
pub(crate) fn admit(
    shared: &Arc<Shared>,
    kind: LinkKind,
    address: SocketAddr,
    handshake: impl Future<Output = Result<(), Reason>> + Send + 'static,
) {
    let owner = Arc::clone(shared);
    shared.spawn(async move {
        let Err(reason) = handshake.await else { return };
        if !reason.is_routine() && owner.doorway.may_report() {
            tracing::error!("{address} - {kind} connection refused: {reason}");
        } else {
            tracing::debug!("{address} - {kind} connection not established: {reason}");
        }
        if !reason.is_routine() {
            owner.emit(Event::Refused { kind, address, reason });
        }
    });
}

impl Doorway {
    /// A place for the handshake of a connection from some other listener, unless too many are pending.
    pub(crate) fn place(&self) -> Option<Arc<()>> {
        Some(Arc::clone(&self.places)).filter(|place| Arc::strong_count(place) <= MOST_PENDING)
    }

    fn may_report(&self) -> bool {
        let (mut last, now) = (self.last_report.lock(), Instant::now());
        let is_due = last.is_none_or(|last| now - last >= REPORT_PAUSE);
        if is_due {
            *last = Some(now);
        }
        is_due
    }
}

/// TLS between equals: whoever dials, both show a certificate.
#[derive(Clone)]
pub(crate) struct MutualTls {
    pub(crate) acceptor: TlsAcceptor,
    pub(crate) connector: TlsConnector,
}

impl MutualTls {
    /// Reads the files of the block `option`, such as `cluster.tls`.
    pub(crate) fn new(option: &str, options: &TlsOptions) -> Result<Self, Error> {
        let mut options = options.clone();
        if options.client_certificates == ClientCertificates::NameUser {
            let problem = "is not supported between servers: use verify_cert_and_check_known_urls";
            return Err(OptionsError::new(format!("{option}.verify_and_map"), problem).into());
        } else if !options.client_certificates.are_required() {
            options.client_certificates = ClientCertificates::Required;
        }
        Ok(Self {
            acceptor: TlsAcceptor::new(&options).map_err(Error::tls(option))?,
            connector: TlsConnector::new(&options).map_err(Error::tls(option))?,
        })
    }
}

impl Authorization {
    /// Whether these are its credentials. A wrong user takes as long as a wrong password.
    pub(crate) async fn admits(
        &self,
        verifier: &Verifier,
        (user, password): (&str, &Secret),
        from: IpAddr,
    ) -> bool {
        let expected = Password::from(self.password.clone());
        verifier.verify(&expected, password, Some(from)).await && user == self.user
    }

    /// The user and password to present to others, unless only the password's hash is known.
    pub(crate) fn to_present(&self) -> Option<(String, Secret)> {
        let is_hashed = Password::from(self.password.clone()).is_hashed();
        (!is_hashed).then(|| (self.user.clone(), self.password.clone()))
    }
}
