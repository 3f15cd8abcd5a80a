//! Users that a client certificate names.

use gnatwire_auth::{Secret, User, UserTable, Verifier};
use gnatwire_core::access::{Authenticator, Login, TlsSession};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair, SanType};

fn presenting(der: Vec<u8>) -> Login {
    let (mut login, mut tls) = (Login::default(), TlsSession::default());
    tls.certificates.push(der.into());
    tls.names_user = true;
    login.tls = Some(tls);
    login
}

/// `subject` is in the certificate's order, the most general first.
fn certificate(subject: &[(DnType, &str)], alternative: &[SanType]) -> Login {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    for (kind, value) in subject {
        params.distinguished_name.push(kind.clone(), *value);
    }
    params.subject_alt_names = alternative.to_vec();
    presenting(params.self_signed(&KeyPair::generate().unwrap()).unwrap().der().to_vec())
}

async fn mapped(names: &[&str], login: &Login) -> Option<String> {
    let users: Vec<_> = names.iter().map(|name| User::certificate(*name)).collect();
    let table = UserTable::new(&users, Verifier::default()).unwrap();
    table.authenticate(login).await.ok().map(|grant| grant.user)
}

fn dns(name: &str) -> SanType {
    SanType::DnsName(name.try_into().unwrap())
}

#[tokio::test]
async fn email_comes_before_dns_then_uri_then_the_subject() {
    let names = ["a@example.com", "a.example.com", "spiffe://example.com/a", "CN=a"];
    let uri = SanType::URI(names[2].try_into().unwrap());
    let email = SanType::Rfc822Name(names[0].try_into().unwrap());
    let login = certificate(&[(DnType::CommonName, "a")], &[uri, dns(names[1]), email]);
    for first in 0..names.len() {
        assert_eq!(mapped(&names[first..], &login).await.as_deref(), Some(names[first]));
    }
}

#[tokio::test]
async fn a_subject_matches_in_any_order_of_its_types() {
    let subject = [
        (DnType::CountryName, "US"),
        (DnType::OrganizationName, "A, Inc"),
        (DnType::CommonName, "a"),
    ];
    let login = certificate(&subject, &[]);
    let spellings =
        ["CN=a,O=A\\, Inc,C=US", "C = US, O = A\\, Inc, CN = a", "o=A\\2c Inc,cn=a,c=US"];
    for name in spellings {
        assert_eq!(mapped(&[name], &login).await.as_deref(), Some(name));
    }
    assert_eq!(mapped(&spellings, &login).await.as_deref(), Some(spellings[0]));
    assert_eq!(mapped(&spellings[1..], &login).await, None, "neither is the better match");
}

#[tokio::test]
async fn near_misses_are_refused() {
    use DnType::{CommonName as Cn, OrganizationName as O, OrganizationalUnitName as Ou};
    let users = ["CN=a,O=b", "a.example.com"];
    for (index, login) in [
        certificate(&[(Cn, "a")], &[]),
        certificate(&[(O, "b"), (Cn, "A")], &[]),
        certificate(&[(O, "b"), (Cn, "a ")], &[]),
        certificate(&[(O, "b"), (Cn, "a\0")], &[]),
        certificate(&[(O, "a"), (Cn, "b")], &[]),
        certificate(&[(Ou, "b"), (Cn, "a")], &[]),
        certificate(&[(O, "b"), (Ou, "c"), (Cn, "a")], &[]),
        certificate(&[(Cn, "a,O=b")], &[]),
        certificate(&[(Cn, "a.example.com")], &[]),
        certificate(&[], &[dns("CN=a,O=b")]),
        certificate(
            &[],
            &[dns("*.example.com"), dns("a.example.com.evil"), dns("a.example.com\0")],
        ),
        presenting(Vec::new()),
        presenting(vec![0x30, 0x84, 0xff, 0xff, 0xff, 0xff]),
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(mapped(&users, login).await, None, "certificate {index}");
    }
}

#[tokio::test]
async fn a_name_and_a_certificate_do_not_stand_in_for_each_other() {
    let users = [User::certificate("a.example.com"), User::password("b", "two")];
    let table = UserTable::new(&users, Verifier::default()).unwrap();

    let mut unmapped = certificate(&[], &[dns("a.example.com")]);
    unmapped.tls.as_mut().unwrap().names_user = false;
    unmapped.credentials.user = "a.example.com".into();
    assert!(table.authenticate(&unmapped).await.is_err());

    let mut stranger = certificate(&[], &[dns("c.example.com")]);
    stranger.credentials.user = "b".into();
    stranger.credentials.password = Secret::new("two");
    assert!(table.authenticate(&stranger).await.is_err());
}
