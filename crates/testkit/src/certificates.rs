//! Certificates made on the spot, so that none in the repository can expire.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    PublicKeyData, SanType, date_time_ymd,
};

/// A certificate authority with a new P-256 key. Its methods panic where they would fail.
#[derive(Debug)]
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pem: String,
    /// The certificates between one that it issues and the root.
    intermediates: String,
}

/// What a certificate says of its holder.
#[derive(Debug, Clone, Default)]
pub struct Names<'a> {
    /// DNS names and IP addresses.
    pub hosts: &'a [&'a str],
    /// Mail addresses.
    pub emails: &'a [&'a str],
    /// URIs, such as SPIFFE ids.
    pub uris: &'a [&'a str],
    /// The subject in order, with each of `C`, `ST`, `L`, `O`, `OU` and `CN` at most once.
    pub subject: &'a [(&'a str, &'a str)],
    /// Its time has run out.
    pub expired: bool,
}

/// A certificate that servers and clients can both use, with its key.
#[derive(Debug, Clone)]
pub struct Issued {
    /// The certificate and any intermediates, in PEM.
    pub certificate: String,
    /// The certificate alone, in DER.
    pub der: Vec<u8>,
    /// The key, in PKCS#8 PEM.
    pub key: String,
    /// The DER `SubjectPublicKeyInfo`, whose hash is a pin.
    pub public_key: Vec<u8>,
}

#[expect(clippy::expect_used, reason = "a test cannot go on without its certificates")]
fn sure<T>(result: Result<T, impl std::fmt::Debug>) -> T {
    result.expect("cannot make a test certificate")
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

impl Authority {
    /// A new root.
    pub fn new() -> Self {
        let (params, key) = (authority_params(), sure(KeyPair::generate()));
        let pem = sure(params.self_signed(&key)).pem();
        Self { issuer: Issuer::new(params, key), pem, intermediates: String::new() }
    }

    /// An authority under this one.
    #[must_use]
    pub fn intermediate(&self) -> Self {
        let (params, key) = (authority_params(), sure(KeyPair::generate()));
        let pem = sure(params.signed_by(&key, &self.issuer)).pem();
        let intermediates = format!("{pem}{}", self.intermediates);
        Self { issuer: Issuer::new(params, key), pem, intermediates }
    }

    /// Its own certificate.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// Writes its own certificate to `ca.pem` in `folder`.
    pub fn write(&self, folder: &Path) -> PathBuf {
        write(folder.join("ca.pem"), &self.pem)
    }

    /// A certificate for these DNS names and IP addresses.
    pub fn issue(&self, hosts: &[&str]) -> Issued {
        self.issue_to(Names { hosts, ..Names::default() })
    }

    /// A certificate with these names.
    pub fn issue_to(&self, names: Names<'_>) -> Issued {
        let key = sure(KeyPair::generate());
        let certificate = sure(names.params().signed_by(&key, &self.issuer));
        Issued::new(&certificate, &self.intermediates, &key)
    }
}

impl Issued {
    fn new(certificate: &rcgen::Certificate, intermediates: &str, key: &KeyPair) -> Self {
        Self {
            certificate: certificate.pem() + intermediates,
            der: certificate.der().to_vec(),
            key: key.serialize_pem(),
            public_key: key.subject_public_key_info(),
        }
    }

    /// A certificate that is its own authority, as `openssl req -x509` makes.
    pub fn self_signed(names: Names<'_>) -> Self {
        let (mut params, key) = (names.params(), sure(KeyPair::generate()));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self::new(&sure(params.self_signed(&key)), "", &key)
    }

    /// Writes `NAME.pem` and `NAME-key.pem` in `folder`, and returns their paths.
    pub fn write(&self, folder: &Path, name: &str) -> (PathBuf, PathBuf) {
        let certificate = write(folder.join(format!("{name}.pem")), &self.certificate);
        (certificate, write(folder.join(format!("{name}-key.pem")), &self.key))
    }
}

impl Names<'_> {
    fn params(&self) -> CertificateParams {
        let hosts: Vec<_> = self.hosts.iter().map(|host| (*host).to_owned()).collect();
        let mut params = sure(CertificateParams::new(hosts));
        let emails = self.emails.iter().map(|email| SanType::Rfc822Name(sure(email.parse())));
        let uris = self.uris.iter().map(|uri| SanType::URI(sure(uri.parse())));
        params.subject_alt_names.extend(emails.chain(uris));
        params.is_ca = IsCa::ExplicitNoCa;
        if !self.subject.is_empty() {
            params.distinguished_name = DistinguishedName::new();
        }
        for (kind, value) in self.subject {
            let kind = match *kind {
                "C" => Ok(DnType::CountryName),
                "ST" => Ok(DnType::StateOrProvinceName),
                "L" => Ok(DnType::LocalityName),
                "O" => Ok(DnType::OrganizationName),
                "OU" => Ok(DnType::OrganizationalUnitName),
                "CN" => Ok(DnType::CommonName),
                unknown => Err(unknown),
            };
            params.distinguished_name.push(sure(kind), *value);
        }
        if self.expired {
            params.not_after = date_time_ymd(2000, 1, 1);
        }
        params
    }
}

fn authority_params() -> CertificateParams {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let mut params = CertificateParams::default();
    let name = format!("Test authority {}", COUNT.fetch_add(1, Relaxed));
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn write(path: PathBuf, text: &str) -> PathBuf {
    sure(fs::write(&path, text));
    path
}
