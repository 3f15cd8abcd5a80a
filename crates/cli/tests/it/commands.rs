use std::io::read_to_string;

use crate::harness::Folder;

#[test]
fn help_and_version_go_to_standard_output() {
    let version = concat!("gnatwire: v", env!("CARGO_PKG_VERSION"));
    for (flag, part) in [
        ("-h", "--port"),
        ("help", "--port"),
        ("--help_tls", "cert_file"),
        ("-v", version),
        ("--version", version),
    ] {
        let folder = Folder::with("");
        let mut process = folder.spawn(flag);
        assert!(process.await_exit().success());
        assert!(read_to_string(process.child.stdout.take().unwrap()).unwrap().contains(part));
    }
}

#[test]
fn a_wrong_flag_is_named_and_nothing_starts() {
    for (flags, message) in [
        ("--tls", "--tls: TLS needs a cert_file and a key_file"),
        ("--tlscert a", "--tlscert: cert_file needs a key_file"),
        ("--pass=hunter2", "--pass: this password has no user"),
        ("--user a --auth hunter2", "--auth: a token cannot be used beside a user"),
        ("--routes nats://a:1", "--routes: routes need a cluster port; give one with --cluster"),
        ("--cluster nats://a:hunter2@b", "--cluster: listen must be HOST:PORT or a port"),
        ("-s", "-s is not supported: gnatwire has no syslog output"),
        (
            "-ms 8443",
            "-ms: monitoring over TLS takes its certificate from \"tls\", which is not set",
        ),
        ("--http-port 1", "unknown flag --http-port; did you mean --http_port?"),
        ("-x=hunter2", "unknown flag -x; -h lists the flags"),
        ("-p 65536", "-p: port must be a port up to 65535, or -1 for any free one"),
        ("-p", "-p needs a value"),
        ("-D=maybe", "-D must be true or false"),
        ("-D false", "write a switch's value as -x=false"),
        ("--threads 0", "--threads must be from 1 to 1024"),
        ("a.conf", "unexpected argument \"a.conf\"; a configuration file is given with -c"),
        ("-t", "-t needs a file to test: give it with -c"),
    ] {
        assert_eq!(Folder::with("").run(flags), (1, format!("gnatwire: {message}")));
    }
}

#[test]
fn testing_a_good_file_shows_its_warnings_and_writes_nothing() {
    let folder = Folder::with("prof_port: 1, log_file: log, pid_file: pid");
    let (code, said) = folder.run("-t -c conf");
    assert_eq!(code, 0);
    assert!(said.starts_with("warning: conf:1:1: \"prof_port\" has no effect"), "{said}");
    assert!(said.ends_with("gnatwire: configuration file conf is valid"), "{said}");
    assert!(!folder.path("log").exists() && !folder.path("pid").exists());
}

#[test]
fn a_bad_file_fails_both_a_test_and_a_start() {
    for flags in ["-t -c conf", "-c conf"] {
        let (code, said) = Folder::with("\nmax_paylod: 1\nmqtt { port: 1 }").run(flags);
        assert_eq!(code, 1);
        for part in ["conf:2:1: unknown key", "2 | max_paylod: 1", "conf:3:1: \"mqtt\""] {
            assert!(said.contains(part), "{said}");
        }
    }
}
