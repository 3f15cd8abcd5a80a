//! The names in a client's certificate. The TLS layer has verified its chain.

mod distinguished_name;

use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

pub(crate) use self::distinguished_name::DistinguishedName;

pub(crate) struct Names {
    /// Email addresses, then DNS names, then URIs: the order in which users are looked for.
    pub(crate) alternative: Vec<String>,
    pub(crate) subject: Option<DistinguishedName>,
}

impl Names {
    pub(crate) fn read(der: &[u8]) -> Option<Self> {
        let certificate = Certificate::from_der(der).ok()?;
        let certificate = certificate.tbs_certificate();
        let extension = certificate.get_extension::<SubjectAltName>().ok()?;
        let mut ranked: Vec<_> = extension
            .iter()
            .flat_map(|(_, names)| &names.0)
            .filter_map(|name| match name {
                GeneralName::Rfc822Name(text) => Some((0, text.to_string())),
                GeneralName::DnsName(text) => Some((1, text.to_string())),
                GeneralName::UniformResourceIdentifier(text) => Some((2, text.to_string())),
                _ => None,
            })
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Some(Self {
            alternative: ranked.into_iter().map(|(_, name)| name).collect(),
            subject: DistinguishedName::of(certificate.subject()),
        })
    }
}
