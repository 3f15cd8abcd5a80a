//! A `tls` block, wherever it stands.

use std::path::PathBuf;
use std::str::FromStr;

use gnatwire_transport::{
    ClientCertificates, HandshakeFirst, Identity, NameError, Pem, PemRole, TlsAcceptor,
    TlsConnector, TlsOptions,
};

use super::field::{Field, Placed, switch};
use super::quantity;
use super::table::{Key, Places, set, set_given};
use super::top_level::{OCSP, is_empty};
use crate::diagnostic::{Problem, Report};
use crate::source::Span;

const STORE: &str = "Windows certificate store";

/// Whose block it is.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub(super) enum Owner {
    /// The listener for clients, or for leaves.
    Listener,
    WebSocket,
    /// Routes or gateways, which are both accepted and dialled.
    Mesh,
    RemoteGateway,
    LeafRemote,
}

#[derive(Default)]
pub(super) struct Draft {
    /// Where TLS was asked for.
    span: Option<Span>,
    is_off: bool,
    own: Pair,
    certs: Vec<Pair>,
    ca: Option<Placed<PathBuf>>,
    verify: ClientCertificates,
    map: bool,
    known_urls: bool,
    options: TlsOptions,
    places: Places,
}

#[derive(Default)]
struct Pair {
    certificate: Option<Placed<PathBuf>>,
    key: Option<Placed<PathBuf>>,
}

#[rustfmt::skip]
const KEYS: &[Key<Draft>] = &[
    Key::served(&["cert_file"], |d, f| set(&mut d.own.certificate, file(f)?)),
    Key::served(&["key_file"], |d, f| set(&mut d.own.key, file(f)?)),
    Key::served(&["certs", "certificates"], |d, f| set(&mut d.certs, f.each(|f| Ok(f.fresh(PAIR)?.0)))),
    Key::served(&["ca_file"], |d, f| set(&mut d.ca, file(f)?)),
    Key::served(&["verify"], |d, f| set(&mut d.verify, verify(f)?)),
    Key::served(&["verify_and_map"], |d, f| set(&mut d.map, f.switch()?)),
    Key::served(&["verify_cert_and_check_known_urls"], |d, f| set(&mut d.known_urls, f.switch()?)),
    Key::served(&["insecure"], |d, f| set(&mut d.options.insecure, f.switch()?)),
    Key::served(&["timeout"], |d, f| set_given(&mut d.options.timeout, f.timeout()?)),
    Key::served(&["handshake_first", "first", "immediate"],
        |d, f| set(&mut d.options.handshake_first, handshake_first(f)?)),
    Key::served(&["min_version"],
        |d, f| set(&mut d.options.min_version, f.read("\"1.2\" or \"1.3\"", |t| t.parse().ok())?)),
    Key::served(&["cipher_suites"], |d, f| set(&mut d.options.cipher_suites, supported(f)?)),
    Key::served(&["curve_preferences"], |d, f| set(&mut d.options.curve_preferences, supported(f)?)),
    Key::served(&["pinned_certs"], |d, f| {
        let what = "the SHA-256 of a public key, as 64 hex digits";
        set(&mut d.options.pinned_certs, f.each(|f| f.read(what, |text| text.parse().ok())))
    }),
    Key::served(&["connection_rate_limit"],
        |d, f| set(&mut d.options.connection_rate_limit, f.limit()?)),
    Key::ignored(&["allow_insecure_cipher_suites"], "gnatwire has no insecure suite"),
    Key::refused(&["ocsp_peer"], OCSP, super::top_level::is_false),
    Key::refused(&["cert_store"], STORE, is_empty),
    Key::refused(&["cert_match_by"], STORE, is_empty),
    Key::refused(&["cert_match"], STORE, is_empty),
    Key::refused(&["cert_match_skip_invalid"], STORE, is_empty),
    Key::refused(&["ca_certs_match"], STORE, is_empty),
];

const PAIR: &[Key<Pair>] = &[
    Key::served(&["cert_file"], |p, f| set(&mut p.certificate, file(f)?)),
    Key::served(&["key_file"], |p, f| set(&mut p.key, file(f)?)),
];

impl Draft {
    /// A block, or the switch that the `--tls` flag gives.
    pub(super) fn read(&mut self, field: &mut Field<'_>) -> Result<(), Problem> {
        if !field.is_block() && field.report.sources.is_name(field.span()) {
            self.is_off = !field.switch()?;
        } else {
            let places = field.block(KEYS, self)?;
            self.places.extend(places);
        }
        self.span.get_or_insert(field.span());
        Ok(())
    }

    pub(super) fn is_given(&self) -> bool {
        self.span.is_some() && !self.is_off
    }

    /// The options, with their files read as a start would read them.
    pub(super) fn finish(&self, owner: Owner, report: &mut Report) -> Option<TlsOptions> {
        let span = self.span.filter(|_| !self.is_off)?;
        let accepts = matches!(owner, Owner::Listener | Owner::WebSocket | Owner::Mesh);
        let dials = !matches!(owner, Owner::Listener | Owner::WebSocket);
        let mut options = self.options.clone();
        options.ca = self.ca.as_ref().map(|ca| ca.value.clone().into());
        if accepts {
            options.client_certificates = self.client_certificates(owner);
        }
        self.check_verification(owner, span, report);
        let mut idle = |key: &str, is_set: bool, reason: &str| {
            if is_set {
                let message = format!("{key:?} has no effect: {reason}");
                report.warn(Problem::new(self.place(key, span), message));
            }
        };
        if !dials {
            idle("insecure", std::mem::take(&mut options.insecure), "it is for dialling");
        }
        if !accepts {
            let limit = std::mem::take(&mut options.connection_rate_limit);
            idle("connection_rate_limit", limit > 0, "it is for listeners");
            idle("verify_and_map", self.map, "it is for listeners");
        }
        if !matches!(owner, Owner::Listener | Owner::LeafRemote) {
            let first = std::mem::take(&mut options.handshake_first);
            idle("handshake_first", first != HandshakeFirst::Never, "it is for clients and leaves");
        }
        let checked = self.identities(span, accepts).and_then(|identities| {
            options.identities = identities;
            self.load(&options, accepts, dials, span)
        });
        // An earlier mistake may be what has left a file out.
        if let Err(problem) = checked
            && !report.has_error_within(span)
        {
            report.error(problem);
        }
        Some(options)
    }

    /// Whether it is `tls {}`, or absent.
    pub(super) fn is_blank(&self) -> bool {
        self.pairs().all(|pair| pair.certificate.is_none() && pair.key.is_none())
            && (self.ca.is_none() && self.verify == ClientCertificates::default())
            && !(self.map || self.known_urls)
            && self.options == TlsOptions::default()
    }

    fn check_verification(&self, owner: Owner, span: Span, report: &mut Report) {
        if self.known_urls && owner != Owner::Mesh {
            let message = "verify_cert_and_check_known_urls is only for cluster and gateway";
            report
                .error(Problem::new(self.place("verify_cert_and_check_known_urls", span), message));
        }
        if self.map && owner == Owner::Mesh {
            let problem = Problem::new(
                self.place("verify_and_map", span),
                "\"verify_and_map\" is not supported between servers",
            );
            report.error(problem.help("use verify_cert_and_check_known_urls"));
        }
        if self.map && self.verify == ClientCertificates::Optional {
            let message = "verify cannot be optional beside verify_and_map";
            report.error(Problem::new(self.place("verify", span), message));
        }
    }

    fn client_certificates(&self, owner: Owner) -> ClientCertificates {
        if self.map {
            ClientCertificates::NameUser
        } else if self.known_urls {
            ClientCertificates::KnownUrls
        } else if owner == Owner::Mesh {
            ClientCertificates::Required
        } else {
            self.verify
        }
    }

    fn identities(&self, span: Span, is_needed: bool) -> Result<Vec<Identity>, Problem> {
        if let Some(own) = self.own.certificate.as_ref().filter(|_| !self.certs.is_empty()) {
            return Err(Problem::new(own.span, "cert_file cannot be used beside certs"));
        }
        let identities = self.pairs().filter_map(|pair| match (&pair.certificate, &pair.key) {
            (Some(certificate), Some(key)) => {
                Some(Ok(Identity::new(&certificate.value, &key.value)))
            }
            (Some(alone), None) => {
                Some(Err(Problem::new(alone.span, "cert_file needs a key_file")))
            }
            (None, Some(alone)) => {
                Some(Err(Problem::new(alone.span, "key_file needs a cert_file")))
            }
            (None, None) => None,
        });
        let identities = identities.collect::<Result<Vec<_>, _>>()?;
        if identities.is_empty() && is_needed {
            return Err(Problem::new(span, "TLS needs a cert_file and a key_file"));
        }
        Ok(identities)
    }

    /// An error is placed at the file at fault.
    fn load(
        &self,
        options: &TlsOptions,
        accepts: bool,
        dials: bool,
        span: Span,
    ) -> Result<(), Problem> {
        let accepting = accepts.then(|| TlsAcceptor::new(options).err()).flatten();
        let error = accepting.or_else(|| dials.then(|| TlsConnector::new(options).err()).flatten());
        let Some(error) = error else { return Ok(()) };
        let file = error.culprit().and_then(|(role, pem)| {
            let mut files = self.pairs().filter_map(|pair| match role {
                PemRole::Certificate => pair.certificate.as_ref(),
                PemRole::Key => pair.key.as_ref(),
                PemRole::Ca => self.ca.as_ref(),
                _ => None,
            });
            files.find(|file| Pem::from(&file.value) == *pem)
        });
        Err(Problem::new(file.map_or(span, |file| file.span), error.to_string()))
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        std::iter::once(&self.own).chain(&self.certs)
    }

    fn place(&self, key: &str, block: Span) -> Span {
        self.places.get(key).copied().unwrap_or(block)
    }
}

fn file(field: &mut Field<'_>) -> Result<Option<Placed<PathBuf>>, Problem> {
    Ok(field.placed(Field::path)?.transpose())
}

fn verify(field: &mut Field<'_>) -> Result<ClientCertificates, Problem> {
    field.read("true, false or \"optional\"", |text| match switch(text) {
        Some(true) => Some(ClientCertificates::Required),
        Some(false) => Some(ClientCertificates::NotAsked),
        None => text.eq_ignore_ascii_case("optional").then_some(ClientCertificates::Optional),
    })
}

fn handshake_first(field: &mut Field<'_>) -> Result<HandshakeFirst, Problem> {
    field.read("true, false, \"auto\" or a duration", |text| match switch(text) {
        Some(true) => Some(HandshakeFirst::Always),
        Some(false) => Some(HandshakeFirst::Never),
        None if matches!(&*text.to_lowercase(), "auto" | "auto_fallback") => {
            Some(HandshakeFirst::AUTO)
        }
        None => quantity::duration(text).map(|wait| {
            if wait.is_zero() { HandshakeFirst::Always } else { HandshakeFirst::Fallback(wait) }
        }),
    })
}

/// A list of suites or curves. It does without those that Go has and rustls has not, if any remain.
fn supported<T: FromStr<Err = NameError>>(field: &mut Field<'_>) -> Result<Vec<T>, Problem> {
    let names = field.each(|field| match field.name()?.parse::<T>() {
        Ok(name) => Ok(Some(name)),
        Err(error) if error.is_unsupported() => {
            field.warn("this is left out: gnatwire does not offer it");
            Ok(None)
        }
        Err(error) => Err(field.problem(error.to_string())),
    });
    let names: Vec<T> = names.into_iter().flatten().collect();
    if names.is_empty() && !field.report.has_error_within(field.span()) {
        return Err(field.problem(format!("{} has none that gnatwire offers", field.name)));
    }
    Ok(names)
}
