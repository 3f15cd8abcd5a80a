use std::time::Duration;

use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{
    Address, CipherSuite, ClientCertificates, Curve, HandshakeFirst, TlsOptions, TlsVersion,
    WebSocketOptions,
};
use tempfile::TempDir;

use crate::{assert_one_error, assert_one_warning, loader, read, refuse};

/// A certificate, its key and its authority, in files.
pub(crate) struct Files {
    _folder: TempDir,
    paths: [String; 3],
}

impl Files {
    pub(crate) fn new() -> Self {
        let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::new());
        let (certificate, key) = authority.issue(&["localhost"]).write(folder.path(), "server");
        let paths = [certificate, key, authority.write(folder.path())];
        Self { _folder: folder, paths: paths.map(|path| path.display().to_string()) }
    }

    /// Puts the paths in place of `CERT`, `KEY` and `CA`. `PAIR` is the first two, with their keys.
    pub(crate) fn fill(&self, text: &str) -> String {
        let text = text.replace("PAIR", "cert_file: <CERT>, key_file: <KEY>");
        let names = ["<CERT>", "<KEY>", "<CA>"].into_iter().zip(&self.paths);
        names.fold(text, |text, (name, path)| text.replace(name, &format!("'{path}'")))
    }

    pub(crate) fn options(&self) -> TlsOptions {
        let [certificate, key, authority] = &self.paths;
        TlsOptions::new().identity(certificate, key).ca(authority)
    }
}

#[test]
fn every_tls_key_reaches_its_option() {
    let (files, pin) = (Files::new(), "ab".repeat(32));
    let config = read(&files.fill(&format!(
        "allow_non_tls: true
         tls {{
            PAIR, ca_file: <CA>, verify: true, timeout: 0.25, handshake_first: auto
            min_version: '1.3', cipher_suites: [TLS_AES_128_GCM_SHA256], curve_preferences: [X25519]
            pinned_certs: [{pin}], connection_rate_limit: 5
         }}"
    )));
    let mut expected = files.options().client_certificates(ClientCertificates::Required);
    (expected.timeout, expected.handshake_first) =
        (Duration::from_millis(250), HandshakeFirst::AUTO);
    (expected.min_version, expected.connection_rate_limit) = (TlsVersion::Tls13, 5);
    expected.cipher_suites = vec![CipherSuite::Aes128Gcm];
    expected.curve_preferences = vec![Curve::X25519];
    expected.pinned_certs = vec![pin.parse().unwrap()];
    assert_eq!((config.tls, config.allow_non_tls), (Some(expected), true));
    assert_eq!(config.warnings, []);
}

#[test]
fn flags_add_to_the_tls_block_or_turn_it_off() {
    let files = Files::new();
    let text = files.fill("tls { certs: [{ PAIR }], ca_file: <CA> }");
    let verified = loader(&[]).flag("--tlsverify", "tls.verify", "true").parse(&text).unwrap();
    assert_eq!(
        verified.tls,
        Some(files.options().client_certificates(ClientCertificates::Required))
    );
    assert_eq!(loader(&[]).flag("--tls", "tls", "false").parse(&text).unwrap().tls, None);
    let bare = loader(&[]).flag("--tls", "tls", "true").parse("").unwrap_err();
    assert_one_error(&bare, "--tls: TLS needs a cert_file and a key_file");
}

#[test]
fn each_mistake_in_a_tls_block_is_named_where_it_is() {
    let files = Files::new();
    for (block, part) in [
        ("", "1:5: TLS needs a cert_file and a key_file"),
        ("cert_file: <CERT>", "1:18: cert_file needs a key_file"),
        ("cert_file: <CERT>\nkey_file: no/key.pem", "<text>:2:11: "),
        ("cert_file: <CERT>\nkey_file: <CA>", "<text>:2:11: "),
        ("PAIR\nca_file: no/ca.pem", "<text>:2:10: "),
        ("PAIR, certs: [{ PAIR }]", "cert_file cannot be used beside certs"),
        ("PAIR, min_version: '1.1'", "must be \"1.2\" or \"1.3\""),
        ("PAIR, cipher_suites: [TLS_AES]", "is not a supported cipher suite"),
        ("PAIR, cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]", "has none that gnatwire offers"),
        ("PAIR, pinned_certs: [abc]", "64 hex digits"),
        ("PAIR, verify_cert_and_check_known_urls: true", "only for cluster and gateway"),
        ("PAIR, ocsp_peer {}", "\"ocsp_peer\" is not supported"),
        ("cert_store: WindowsCurrentUser", "\"cert_store\" is not supported"),
    ] {
        assert_one_error(&refuse(&files.fill(&format!("tls {{ {block} }}"))), part);
    }
    assert_one_warning(&files.fill("tls { PAIR, insecure: true }"), "\"insecure\" has no effect");
    assert_one_warning(
        &files.fill("tls { PAIR, curve_preferences: [CurveP521, X25519] }"),
        "left out",
    );
}

#[cfg(feature = "auth")]
#[test]
fn where_certificates_name_users_a_name_alone_logs_nobody_in() {
    use gnatwire_auth::User;

    let config = read(&Files::new().fill(
        "tls { PAIR, ca_file: <CA>, verify_and_map: true }, no_auth_user: guest
         authorization { users: [{ user: 'CN=a' }, { user: b, password: x }, { user: guest }] }",
    ));
    let expected =
        [User::certificate("CN=a"), User::password("b", "x"), User::password("guest", "")];
    assert_eq!(config.auth.users, expected);
    assert_eq!(config.tls.unwrap().client_certificates, ClientCertificates::NameUser);
}

#[test]
fn every_websocket_key_reaches_its_option() {
    let files = Files::new();
    let config = read(&files.fill(
        "host: 127.0.0.1
         ws {
            port: -1, advertise: a.test, tls { PAIR, ca_file: <CA> }, same_origin: true
            origins: ['https://a.test'], handshake_timeout: 3, compress: true, ping_interval: 4s
            user_cookie: u, pass_cookie: p, token_cookie: t, headers { X-Name: value }
         }",
    ));
    let mut expected = WebSocketOptions::new(Address::new("0.0.0.0", 0))
        .tls(files.options())
        .allow_origin("https://a.test".parse().unwrap());
    expected.advertise = Some(Address::new("a.test", 0));
    (expected.same_origin, expected.compression) = (true, true);
    expected.handshake_timeout = Duration::from_secs(3);
    expected.ping_interval = Some(Duration::from_secs(4));
    let cookies = &mut expected.cookies;
    [cookies.user, cookies.password, cookies.token] = ["u", "p", "t"].map(|name| Some(name.into()));
    expected.headers = vec![("X-Name".into(), "value".into())];
    assert_eq!(config.websocket, Some(expected));
}

#[test]
fn a_websocket_listener_needs_a_port_and_a_choice_about_tls() {
    assert_one_warning("websocket { no_tls: true }", "websocket has no port, so it is off");
    for (block, part) in [
        ("", "needs a tls block, or else no_tls: true"),
        ("no_tls: true, allowed_origins: [a.test]", "must be an origin"),
        ("no_tls: true, jwt_cookie: a", "jwt_cookie needs an operator"),
        ("no_tls: true\nheaders { Upgrade: a }", "<text>:2:9: "),
    ] {
        assert_one_error(&refuse(&format!("websocket {{ port: 1, {block} }}")), part);
    }
}

#[cfg(feature = "auth")]
#[test]
fn a_websocket_listener_has_its_own_authorization() {
    let text = "websocket { port: 1, no_tls: true, authorization { token: t, timeout: 3 } }";
    let own = read(text).auth.websocket;
    assert_eq!((own.token, own.timeout), (Some("t".into()), Some(Duration::from_secs(3))));
    let users = "authorization { users: [{ user: a, password: x }] }";
    assert_one_error(&refuse(&format!("{text}, {users}")), "beside a list of users");
    let guest = read(&format!("websocket {{ port: 1, no_tls: true, no_auth_user: a }}, {users}"));
    assert_eq!(guest.auth.websocket.no_auth_user.as_deref(), Some("a"));
}

#[test]
fn an_empty_tls_block_stands_for_a_proxy_only_beside_allow_non_tls() {
    let config = read("tls {}\nallow_non_tls: true");
    assert_eq!((config.tls, config.allow_non_tls), (None, true));
    assert_one_error(&refuse("tls {}"), "needs a cert_file");
    assert_one_error(&refuse("tls { verify: true }\nallow_non_tls: true"), "needs a cert_file");
}
