//! Users, accounts and certificates, from the file and the flags, and across reloads.

use std::fs;

use gnatwire_testkit::certificates::Authority;
use gnatwire_transport::{Pem, Stream, TlsConnector, TlsOptions};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::harness::{Client, Folder, Process};

const VIOLATION: &str = "Authorization Violation";

fn user(name: &str, password: &str) -> String {
    format!(r#""user":"{name}","pass":"{password}""#)
}

fn log_in(server: &Process, name: &str, password: &str) -> Client {
    let mut client = Client::present(&server.address(), &user(name, password));
    client.exchange("");
    client
}

#[track_caller]
fn assert_refused(server: &Process, credentials: &str, error: &str) {
    let line = Client::present(&server.address(), credentials).await_line("-ERR");
    assert!(line.contains(error), "{line}");
}

#[track_caller]
fn reload(folder: &Folder, server: &mut Process, conf: &str) {
    let outcome = folder.reload(server, conf);
    assert!(outcome.contains("Reloaded"), "{outcome}");
}

/// Whether the server's certificate is one of `authority`'s.
fn is_vouched_for(server: &Process, authority: &Authority) -> bool {
    let connector = TlsConnector::new(&TlsOptions::new().ca(Pem::memory(authority.pem()))).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let stream = Stream::dial(&server.address().parse().unwrap()).await.unwrap();
        let mut stream = BufReader::new(stream);
        stream.read_line(&mut String::new()).await.unwrap();
        connector.connect(stream.into_inner(), "localhost").await.is_ok()
    })
}

#[test]
fn the_flags_ask_for_a_user_or_a_token() {
    let folder = Folder::with("authorization { user: a, password: file }");
    let server = folder.start("-c conf --pass flag");
    log_in(&server, "a", "flag");
    assert_refused(&server, &user("a", "file"), VIOLATION);

    let server = folder.start("--auth t");
    Client::present(&server.address(), r#""auth_token":"t""#).exchange("");
    assert_refused(&server, r#""auth_token":"u""#, VIOLATION);
}

#[test]
fn a_reload_admits_new_users_and_drops_those_that_are_gone_or_changed() {
    let users =
        |list: &str| format!("authorization {{ users: [{{ user: stays, pass: x }}, {list}] }}");
    let folder = Folder::with(&users("{ user: gone, pass: x }, { user: changed, pass: x }"));
    let mut server = folder.start("-c conf");
    let [mut stays, gone, changed] = ["stays", "gone", "changed"].map(|n| log_in(&server, n, "x"));
    reload(&folder, &mut server, &users("{ user: new, pass: x }, { user: changed, pass: y }"));
    for mut dropped in [gone, changed] {
        dropped.await_line(VIOLATION);
    }
    stays.exchange("");
    log_in(&server, "new", "x");
    log_in(&server, "changed", "y");
}

#[test]
fn a_reload_changes_the_permissions_of_a_connected_client() {
    let conf = |rules: &str| {
        format!("authorization {{ users: [{{ user: a, pass: x, permissions {{ {rules} }} }}] }}")
    };
    let folder = Folder::with(&conf("pub { deny: kept }"));
    let mut server = folder.start("-c conf");
    let mut client = log_in(&server, "a", "x");
    client.send("SUB lost 1\r\nSUB kept 2\r\nPUB kept 0\r\n\r\n");
    client.await_line("Permissions Violation for Publish to \"kept\"");
    reload(&folder, &mut server, &conf("sub { deny: lost }"));
    client.await_line("Permissions Violation for Subscription to \"lost\"");
    client.send("PUB lost 0\r\n\r\nPUB kept 0\r\n\r\n");
    assert_eq!(client.await_line("MSG"), "MSG kept 2 0");
}

#[test]
fn a_reload_changes_imports_mappings_and_limits() {
    let conf = |exporter: &str, importer: &str| {
        format!(
            "accounts {{
                A {{ users: [{{ user: a, pass: x }}], exports: [{{ stream: '>' }}], {exporter} }}
                B {{ users: [{{ user: b, pass: x }}], {importer} }}
            }}"
        )
    };
    let folder = Folder::with(&conf("", ""));
    let mut server = folder.start("-c conf");
    let (mut a, mut b) = (log_in(&server, "a", "x"), log_in(&server, "b", "x"));
    b.exchange("SUB > 1\r\n");
    a.exchange("PUB early 0\r\n\r\n");
    let import = "imports: [{ stream: { account: A, subject: '>' }, prefix: from }]";
    reload(&folder, &mut server, &conf("mappings { old: new }, limits { max_conn: 1 }", import));
    a.exchange("PUB old 0\r\n\r\n");
    assert_eq!(b.await_line("MSG"), "MSG from.new 1 0");
    assert_refused(&server, &user("a", "x"), "maximum account active connections exceeded");
}

#[test]
fn a_reload_reads_the_certificate_again_and_keeps_the_old_one_if_it_cannot() {
    let (folder, old, new) = (Folder::with(""), Authority::new(), Authority::new());
    let install = |authority: &Authority| {
        let issued = authority.issue(&["localhost"]);
        fs::write(folder.path("cert"), issued.certificate).unwrap();
        fs::write(folder.path("key"), issued.key).unwrap();
    };
    install(&old);
    let mut server = folder.start("-c conf --tls --tlscert cert --tlskey key");
    assert!(is_vouched_for(&server, &old) && !is_vouched_for(&server, &new));

    fs::write(folder.path("key"), new.issue(&["localhost"]).key).unwrap();
    let outcome = folder.reload(&mut server, "");
    assert!(outcome.contains("Failed to reload") && outcome.contains("\"key\""), "{outcome}");
    assert!(is_vouched_for(&server, &old));

    install(&new);
    reload(&folder, &mut server, "");
    assert!(is_vouched_for(&server, &new));
}

#[test]
fn a_reload_that_fails_leaves_the_users_as_they_were() {
    let folder = Folder::with("authorization { user: a, password: old }");
    let mut server = folder.start("-c conf");
    let mut client = log_in(&server, "a", "old");
    for (change, reason) in [
        ("accounts { A { imports: [{ stream: { account: A, subject: a } }] } }", "conf:2:26: "),
        ("tls { cert_file: none, key_file: none }", "conf:2:18: "),
        ("websocket { listen: 127.0.0.1:-1, no_tls: true }", "restart"),
        ("cluster { listen: 127.0.0.1:-1 }", "restart"),
        ("jetstream { store_dir: data }", "restart"),
    ] {
        let conf = format!("authorization {{ user: a, password: new }}\n{change}");
        let outcome = folder.reload(&mut server, &conf);
        assert!(outcome.contains("Failed to reload") && outcome.contains(reason), "{outcome}");
        client.exchange("");
        log_in(&server, "a", "old");
    }
}

#[test]
fn no_secret_reaches_the_log_at_any_level() {
    let hub = "accounts { A { users: [{ user: a, password: hunter1 }] } }
               cluster { listen: 127.0.0.1:-1, authorization { user: r, password: hunter2 } }
               leafnodes { listen: 127.0.0.1:-1, authorization { user: l, password: hunter3 } }
               ports_file_dir: .";
    let folder = Folder::with(hub);
    let mut hub_server = folder.start("-c conf -DV");
    let ports = folder.ports(&hub_server);
    let url = |service: &str, login: &str| {
        ports[service][0].as_str().unwrap().replace("://", &format!("://{login}@"))
    };
    let mut others = [
        format!("--cluster nats://r:hunter2@127.0.0.1:-1 --routes {}", url("cluster", "r:hunter2")),
        format!("--cluster nats://r:hunter4@127.0.0.1:-1 --routes {}", url("cluster", "r:hunter4")),
        "-c leaf --auth hunter5".to_owned(),
    ]
    .map(|flags| {
        let remotes =
            ["l:hunter3", "hunter6"].map(|login| format!("{{ url: {} }}", url("leafnodes", login)));
        fs::write(folder.path("leaf"), format!("leaf {{ remotes: [{}] }}", remotes.join(",")))
            .unwrap();
        folder.start(&format!("-DV {flags}"))
    });
    let [route, refused_route, leaf] = &mut others;
    route.await_logged("connection created");
    refused_route.await_logged(VIOLATION);
    leaf.await_logged("connection created");
    leaf.await_logged(VIOLATION);
    log_in(&hub_server, "a", "hunter1");
    for credentials in
        [&user("a", "hunter7"), r#""auth_token":"hunter8","jwt":"hunter9","sig":"hunter0""#]
    {
        assert_refused(&hub_server, credentials, VIOLATION);
    }
    folder.reload(&mut hub_server, &hub.replace("hunter1", "hunter10"));
    folder.reload(&mut hub_server, &hub.replace("password: hunter1", "pasword: hunter11"));
    for server in others.iter_mut().chain([&mut hub_server]) {
        server.signal(Signal::TERM);
        server.await_exit();
        let leak = server.log.iter().find(|line| line.contains("hunter"));
        assert_eq!(leak, None);
    }
    assert!(hub_server.has_logged("[TRC]") && hub_server.has_logged("unknown key \"pasword\""));
}
