use std::num::NonZeroU8;
use std::time::Duration;

use gnatwire_auth::User;
use gnatwire_cluster::leaf::{Credentials, Remote};
use gnatwire_cluster::{
    Authorization, Compression, GatewayOptions, LeafOptions, RemoteGateway, RouteOptions,
};
use gnatwire_transport::{Address, ClientCertificates, Url};

use crate::listeners::Files;
use crate::{assert_one_error, assert_one_warning, loader, read, refuse};

fn url(text: &str) -> Url {
    text.parse().unwrap()
}

#[test]
fn every_cluster_key_reaches_its_option() {
    let files = Files::new();
    let config = read(&files.fill(
        "accounts: [A]
         cluster {
            name: east, listen: 127.0.0.1:1, advertise: a.test:2, no_advertise: true
            routes: [nats-route://u:p@b.test:3], authorization { user: u, password: p, timeout: 0.5 }
            tls { PAIR, ca_file: <CA> }, permissions { import: a, export { deny: b } }
            connect_retries: 4, connect_backoff: true, pool_size: 5, accounts: [A], compression: on
            ping_interval: 6s, ping_max: 7, write_deadline: 8s
         }",
    ));
    let mut expected = RouteOptions::new(Address::new("127.0.0.1", 1))
        .name("east")
        .route(url("nats-route://u:p@b.test:3"))
        .authorization(Authorization::new("u", "p"))
        .tls(files.options().client_certificates(ClientCertificates::Required));
    (expected.advertise, expected.no_advertise) = (Some(Address::new("a.test", 2)), true);
    expected.import.allow = Some(vec!["a".parse().unwrap()]);
    expected.export.deny = vec!["b".parse().unwrap()];
    (expected.connect_retries, expected.connect_backoff) = (4, true);
    (expected.pool_size, expected.accounts) = (NonZeroU8::new(5), vec!["A".into()]);
    expected.compression = Compression::Fast;
    let tuning = &mut expected.tuning;
    (tuning.handshake_timeout, tuning.ping_max) = (Duration::from_millis(500), Some(7));
    [tuning.ping_interval, tuning.write_deadline] = [6, 8].map(|n| Some(Duration::from_secs(n)));
    assert_eq!(config.features(), ["cluster"]);
    assert_eq!((config.links.cluster, config.warnings), (Some(expected), Vec::new()));
}

#[test]
fn pool_size_and_compression_mean_what_they_do_to_nats_server() {
    let cluster =
        |keys: &str| read(&format!("cluster {{ port: 1, {keys} }}")).links.cluster.unwrap();
    assert_eq!(cluster("pool_size: 0"), cluster(""));
    assert_eq!(cluster("pool_size: -1").pool_size, None);
    assert_eq!(cluster("compression { mode: better }").compression, Compression::Better);
    assert_eq!(cluster("compression: false").compression, Compression::Off);
    assert_eq!(read("leaf { port: 1, compression: on }").links.leaf.compression, Compression::Auto);
}

#[test]
fn a_cluster_without_a_port_still_has_its_name() {
    let config = read("cluster { name: edge }");
    assert_eq!((config.links.cluster_name(), &config.links.cluster), (Some("edge"), &None));
    assert_eq!(config.warnings, []);
}

#[test]
fn every_gateway_key_reaches_its_option() {
    let files = Files::new();
    let config = read(&files.fill(
        "gateway {
            name: east, port: 1, advertise: a.test, authorization { user: u, password: p }
            reject_unknown: true, connect_retries: 2, connect_backoff: true, write_deadline: 3s
            gateways: [{ name: west, url: nats://a:1, urls: [nats://b:1], tls { PAIR, ca_file: <CA> } }]
         }",
    ));
    let mut remote = RemoteGateway::new("west", [url("nats://a:1"), url("nats://b:1")]);
    remote.tls = Some(files.options());
    let mut expected = GatewayOptions::new("east", Address::new("0.0.0.0", 1)).gateway(remote);
    expected.advertise = Some(Address::new("a.test", 0));
    expected.authorization = Some(Authorization::new("u", "p"));
    (expected.reject_unknown_cluster, expected.connect_backoff) = (true, true);
    (expected.connect_retries, expected.tuning.write_deadline) = (2, Some(Duration::from_secs(3)));
    assert_eq!(config.links.gateway, Some(expected));
}

#[test]
fn every_key_of_a_hub_reaches_its_option() {
    let files = Files::new();
    let config = read(&files.fill(
        "accounts: [A]
         leafnodes {
            port: 1, advertise: a.test:2, no_advertise: true, tls { PAIR, ca_file: <CA> }
            authorization { timeout: 3, users: [{ user: a, pass: x, account: A }, { user: b, pass: y }] }
            min_version: 2.10.0, isolate: true, compression: s2_best
         }",
    ));
    let mut expected = LeafOptions::default()
        .listen(Address::new("0.0.0.0", 1))
        .user(User::password("a", "x").in_account("A"))
        .user(User::password("b", "y"))
        .tls(files.options());
    (expected.advertise, expected.no_advertise) = (Some(Address::new("a.test", 2)), true);
    (expected.min_version, expected.isolate) = (Some("2.10.0".into()), true);
    expected.compression = Compression::Best;
    expected.tuning.handshake_timeout = Duration::from_secs(3);
    assert_eq!(config.links.leaf, expected);

    let hub = |keys: &str| {
        read(&format!("accounts: [A], leaf {{ port: 1, authorization {{ {keys} }} }}"))
    };
    assert_eq!(hub("account: A").links.leaf.account, "A");
    let single = hub("user: a, password: x, account: A").links.leaf;
    assert_eq!(single.users, [User::password("a", "x").in_account("A")]);
}

#[test]
fn every_key_of_a_remote_reaches_its_option() {
    let (files, seed) = (Files::new(), nkeys::KeyPair::new_user().seed().unwrap());
    let config = read(&files.fill(&format!(
        "accounts: [A]
         leafnodes {{ reconnect: 2, remotes: [{{
            urls: [ws://a, 'wss://b/p'], account: A, nkey: {seed}, tls {{ PAIR, ca_file: <CA> }}
            deny_imports: a.>, deny_exports: [b], hub: on, no_randomize: on, disabled: on
            ignore_discovered_servers: on, isolate: on, request_isolation: on, ws_no_masking: on
            first_info_timeout: 3s, compression: off
         }}] }}"
    )));
    let mut remote = Remote::new(url("ws://a"))
        .url(url("wss://b/p"))
        .account("A")
        .credentials(Credentials::memory(seed))
        .tls(files.options())
        .deny_import("a.>".parse().unwrap())
        .deny_export("b".parse().unwrap());
    [remote.hub, remote.no_randomize, remote.disabled, remote.isolate] = [true; 4];
    [remote.ignore_discovered_servers, remote.request_isolation, remote.websocket.no_masking] =
        [true; 3];
    (remote.first_info_timeout, remote.compression) = (Duration::from_secs(3), Compression::Off);
    let expected = LeafOptions::default().remote(remote).reconnect(Duration::from_secs(2));
    assert_eq!((config.links.leaf, config.warnings), (expected, Vec::new()));
}

#[test]
fn what_cannot_work_yet_gets_a_warning() {
    for (text, part) in [
        ("cluster { name: a, routes: [nats://a:1] }", "cluster has no port, so it is off"),
        ("leaf { authorization { user: a, password: b } }", "has no port, so it is off"),
    ] {
        assert_one_warning(text, part);
    }
    let routes = loader(&[]).list_flag("--routes", "cluster.routes", ["nats://a:1"]);
    assert_one_error(&routes.parse("").unwrap_err(), "--routes: routes need a cluster port");
}

#[test]
fn each_mistake_in_a_link_is_named_where_it_is() {
    for (text, part) in [
        ("cluster { port: 1, name: 'a b' }", "1:26: cluster.name"),
        ("cluster { port: 1, routes: ['nats://a:b'] }", "1:29: each value in routes must be a URL"),
        ("cluster { port: 1, authorization { token: t } }", "token cannot be used here"),
        ("cluster { port: 1, authorization { password: t } }", "this password has no user"),
        ("cluster { port: 1, permissions { allow_responses: on } }", "take no allow_responses"),
        ("cluster { port: 1, accounts: [A, A] }", "1:30: cluster.accounts"),
        ("cluster { port: 1, tls {} }", "TLS needs a cert_file"),
        ("cluster { port: 1, tls { verify_and_map: on } }", "not supported between servers"),
        ("cluster { port: 1, compression: zip }", "must be on, off"),
        ("gateway { port: 1 }", "needs a name and a port"),
        ("gateway { name: a }", "needs a name and a port"),
        (
            "gateway { name: a, port: 1, gateways: [{ name: b }] }",
            "1:40: this needs a name and a url",
        ),
        ("cluster { name: a, port: 1 }\ngateway { name: b, port: 2 }", "2:17: gateway.name"),
        ("leaf { port: 1, authorization { user: a, users: [{ user: b }] } }", "beside a list"),
        ("leaf { port: 1, authorization { users: [{ user: b }, { user: b }] } }", "defined twice"),
        ("leaf { port: 1, authorization { account: A } }", "no such account"),
        ("leaf { remotes: [{ url: nats://a, creds: no/a }] }", "1:42: cannot read no/a"),
        ("cluster { name: a }\ngateway { name: b, port: 2 }", "2:17: gateway.name"),
        ("cluster { name: 'a b' }", "1:17: cluster.name"),
        ("leaf { remotes: [{ hub: true }] }", "this needs a url"),
        ("leaf { remotes: [{ url: nats://a, account: A }] }", "no such account"),
        ("leaf { remotes: [{ url: nats://a, nkey: x }] }", "nkey seed"),
        ("leaf { remotes: [{ url: nats://a, proxy { url: b } }] }", "\"proxy\" is not supported"),
        (
            "leaf { remotes: [{ url: nats://a }\n{ urls: [ws://a, nats://b] }] }",
            "2:1: leafnodes.remotes[1]",
        ),
    ] {
        assert_one_error(&refuse(text), part);
    }
}

#[cfg(feature = "jetstream")]
#[test]
fn jetstream_with_routes_or_gateways_needs_names() {
    for link in ["cluster { name: a, port: 1 }", "gateway { name: a, port: 1 }"] {
        let error = refuse(&format!("jetstream {{}}, {link}"));
        assert_one_error(&error, "1:11: JetStream in a cluster requires `server_name`");
        let config = read(&format!("jetstream {{ unique_tag: \"AZ:\" }}, server_name: n, {link}"));
        assert_eq!(config.unique_tag.as_deref(), Some("az:"));
    }
    let error = refuse("jetstream {}, server_name: n, cluster { port: 1 }");
    assert_one_error(&error, "requires `cluster.name`");
    assert!(
        read("jetstream {}, leaf { port: 1, remotes: [{ url: nats://a }] }").jetstream.is_some()
    );
}
