use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use gnatwire_config::Config;
use gnatwire_transport::Address;

use crate::{assert_one_error, loader, read, refuse};

#[test]
fn no_keys_give_the_defaults() {
    assert_eq!(read(""), Config::default());
    assert_eq!(read("{}").listen.to_string(), "0.0.0.0:4222");
}

#[test]
fn every_broker_key_reaches_its_option() {
    let config = read(
        "server_name: 12, server_tags: [AZ:1, ' b ', az:1], server_metadata { Rack: r7 }
         max_payload: 2MB, max_control_line: 1Ki, max_pending: 1G, max_conn: 64K, max_subs: 5
         max_sub_tokens: 6, max_closed_clients: 7, ping_interval: 2m30s, ping_max: 8
         write_deadline: 9, max_stall: 50ms, lame_duck_duration: 1m, no_header_support: yes
         lame_duck_grace_period: \"1.5s\", max_traced_msg_len: 11, write_timeout: close",
    );
    let mut expected = Config::default();
    let broker = &mut expected.broker;
    broker.server_name = Some("12".into());
    broker.server_tags = vec!["az:1".into(), "b".into()];
    broker.server_metadata.insert("Rack".into(), "r7".into());
    broker.max_payload = 2 << 20;
    broker.max_control_line = 1024;
    broker.max_pending = 1_000_000_000;
    broker.max_connections = 64_000;
    broker.max_subscriptions = NonZeroUsize::new(5);
    broker.max_subscription_tokens = NonZeroUsize::new(6);
    broker.max_closed_clients = 7;
    broker.ping_interval = Duration::from_secs(150);
    broker.ping_max = 8;
    broker.write_deadline = Duration::from_secs(9);
    broker.max_stall = Duration::from_millis(50);
    broker.lame_duck_duration = Duration::from_secs(60);
    broker.lame_duck_grace_period = Duration::from_millis(1500);
    broker.headers = false;
    broker.max_traced_msg_len = NonZeroUsize::new(11);
    assert_eq!(config, expected);
}

#[test]
fn every_process_key_reaches_its_option() {
    let config = read(
        "debug: ON, trace_verbose: true, trace: false, logtime: off, logtime_utc: true
         logfile: a.log, logfile_size_limit: 1MB, logfile_max_num: 3, pidfile: b, ports_file_dir: c",
    );
    let mut expected = Config::default();
    let log = &mut expected.process.log;
    (log.debug, log.trace, log.time, log.utc) = (true, true, false, true);
    log.file = Some("a.log".into());
    log.size_limit = NonZeroU64::new(1 << 20);
    log.max_files = NonZeroUsize::new(3);
    expected.process.pid_file = Some("b".into());
    expected.process.ports_file_dir = Some("c".into());
    assert_eq!(config, expected);
}

#[test]
fn zero_and_minus_one_mean_what_they_do_to_nats_server() {
    let zeros = "port: 0, http_port: 0, max_payload: 0, max_pending: 0, max_control_line: 0
                 ping_max: 0, ping_interval: 0s, write_deadline: 0, lame_duck_grace_period: 0s";
    assert_eq!(read(zeros), Config::default());
    for value in ["0", "-1"] {
        let broker = read(&format!("max_subs: {value}, max_connections: {value}")).broker;
        assert_eq!((broker.max_subscriptions, broker.max_connections), (None, 0));
    }
    assert_eq!(read("no_fast_producer_stall: true, max_stall: 1s").broker.max_stall.as_secs(), 0);
}

#[test]
fn addresses_are_read_in_every_spelling() {
    for (text, listen, monitor, advertise) in [
        ("listen: 1, http: 2", "0.0.0.0:1", "0.0.0.0:2", ""),
        ("listen: 127.0.0.1:-1, monitor_port: -1", "127.0.0.1:0", "127.0.0.1:0", ""),
        ("http: :2, net: localhost, listen: ':1'", "localhost:1", "localhost:2", ""),
        ("listen: \"[::1]:1\", http: localhost:2", "[::1]:1", "localhost:2", ""),
        ("host: '::1', port: \"1\", client_advertise: a.test", "[::1]:1", "", "a.test:1"),
        ("client_advertise: a.test:9", "0.0.0.0:4222", "", "a.test:9"),
        ("client_advertise: '::1'", "0.0.0.0:4222", "", "[::1]:4222"),
    ] {
        let config = read(text);
        let shown = |address: Option<Address>| address.map(|a| a.to_string()).unwrap_or_default();
        let found = [Some(config.listen), config.monitor, config.client_advertise].map(shown);
        assert_eq!(found, [listen, monitor, advertise], "{text}");
    }
    for (written, path) in [("nats/", "/nats"), ("/a//b", "/a/b"), ("/", "")] {
        assert_eq!(read(&format!("http_base_path: {written}")).monitor_base_path, path);
    }
}

#[test]
fn flags_override_the_file_before_anything_is_derived_or_checked() {
    let loader = loader(&[]).flag("-a", "host", "127.0.0.1").flag("-n", "server_name", "$x;y");
    let config = loader.parse("listen: 0.0.0.0:1, http_port: 2, server_name: 'a b'").unwrap();
    assert_eq!(config.listen, Address::new("127.0.0.1", 1));
    assert_eq!(config.monitor, Some(Address::new("127.0.0.1", 2)));
    assert_eq!(config.broker.server_name.as_deref(), Some("$x;y"));
    assert_eq!(config.warnings, []);
    assert_one_error(&loader.flag("-p", "port", "x").parse("").unwrap_err(), "-p: port must be");
}

#[test]
fn the_last_of_a_repeated_key_counts_whatever_its_case_or_alias() {
    for text in ["max_conn: x\nmax_conn: 2", "max_conn: 1\nMAX_Connections: 2"] {
        let config = read(text);
        assert_eq!(config.broker.max_connections, 2);
        assert!(config.warnings[0].to_string().starts_with("<text>:2:1: "), "{text}");
    }
}

#[test]
fn a_key_that_is_not_served_is_refused_by_name() {
    for (key, value) in [
        ("mqtt", "{ port: 1883 }"),
        ("ocsp", "{}"),
        #[cfg(not(feature = "auth"))]
        ("authorization", "{ token: t }"),
        #[cfg(not(feature = "auth"))]
        ("root_operator", "a.jwt"),
        #[cfg(not(feature = "cluster"))]
        ("leaf", "{ port: 7422 }"),
        ("syslog", "true"),
    ] {
        assert_one_error(&refuse(&format!("{key}: {value}")), &format!("{key:?} is not supported"));
    }
}

#[test]
fn turning_a_missing_feature_off_is_accepted() {
    for text in [
        "jetstream: false",
        "jetstream: disabled",
        "jetstream { enabled: false, max_mem: 1G }",
        "cluster {}, accounts {}, https_port: 0, syslog: no, remote_syslog: ''",
        "websocket {}, gateway {}, leafnodes {}, authorization {}",
    ] {
        assert_eq!(read(text), Config::default(), "{text}");
    }
}

#[test]
fn a_key_without_effect_gets_a_warning() {
    let config = read("prof_port: 6060\nstore_dir: /data");
    let warnings: Vec<String> = config.warnings.iter().map(ToString::to_string).collect();
    let expected = [
        "<text>:1:1: \"prof_port\" has no effect: it tunes nats-server's Go internals",
        "<text>:2:12: \"store_dir\" has no effect: JetStream is off",
    ];
    assert_eq!(warnings, expected);
}
