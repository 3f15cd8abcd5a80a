use crate::{assert_one_error, lines, loader, read, refuse};

#[test]
fn an_error_shows_its_place_its_line_and_the_near_key() {
    let expected = r#"error: <text>:2:3: unknown key "max_paylod"
  |
2 |   max_paylod: 1MB
  |   ^^^^^^^^^^
  |
  = help: did you mean "max_payload"?"#;
    assert_eq!(refuse("port: 1\r\n  max_paylod: 1MB\r\n").to_string(), expected);
}

#[test]
fn slips_of_every_sort_get_a_suggestion() {
    for (typed, meant) in [
        ("prot", "port"),
        ("maxPayload", "max_payload"),
        ("ping-interval", "ping_interval"),
        ("jetstrem", "jetstream"),
        ("tags", "server_tags"),
        ("auth", "authorization"),
    ] {
        assert_one_error(&refuse(&format!("{typed}: 1")), &format!("did you mean {meant:?}?"));
    }
    assert_eq!(refuse("banana: 1").diagnostics()[0].help(), None);
}

#[test]
fn all_errors_are_reported_together_in_order() {
    let error = refuse(
        "port: x\nserver_name: a b\nlog_file: \"\\q\"\ntls {}\nhost: $H\ndebug:\nnope: 1\nmax_pending: 1",
    );
    let at: Vec<usize> = error.diagnostics().iter().map(|d| d.location().unwrap().line).collect();
    assert_eq!(at, [1, 2, 3, 4, 5, 6, 7, 8], "{error}");
}

#[test]
fn each_mistake_is_named_where_it_is() {
    for (text, part) in [
        ("port: 70000", "1:7: port must be a port"),
        ("server_name: é, port: []", "1:23: port must be"),
        ("port: 1#one", "put a space before a comment"),
        ("listen: localhost", "must be HOST:PORT"),
        ("listen: nats://localhost:1", "must be HOST:PORT"),
        ("listen: [::1]:1", "quote a value"),
        ("listen: \"$HOST:1\"", "only if it is the whole value"),
        ("host: localhost:1", "without a port"),
        ("http_base_path: '/{a}'", "must be a path"),
        ("max_payload: 1.5MB", "must be a whole number"),
        ("max_payload: 1 MB", "1:16: expected a new line"),
        ("max_payload: -1", "must be zero or more"),
        ("max_payload: 65MB", "1:14: max_payload (68157440) cannot be higher than max_pending"),
        ("lame_duck_duration: 5s", "1:21: lame_duck_grace_period (10s) must be shorter"),
        ("ping_max: 5G", "must be smaller"),
        ("ping_interval: 1d", "must be a duration"),
        ("write_timeout: retry", "does not retry"),
        ("debug: 1", "must be true or false"),
        ("debug # why", "1:1: this key has no value"),
        ("server_tags: [a, [b]]", "1:18: each value in server_tags must be text"),
        (r#"log_file: "C:\logs""#, "1:14: unknown escape"),
        (r#"log_file: "C:\temp\nats""#, "without control characters"),
        (r#"server_name: "\xff""#, "do not spell UTF-8"),
        (r#"server_name: "\ud800""#, "unknown escape"),
        ("server_name: “a”", "typographic"),
        ("server_name: \"a\nhost: \"b\"", "1:14: this string has no closing quote"),
        ("server_name: (a)", "block string has no end"),
        ("server_metadata {\n a: b\n", "1:17: this has no closing `}`"),
        ("server_tags: [a}", "1:14: this has no closing `]`"),
        ("/* a */", "does not start a comment"),
        ("include: a.conf", "without `:` or `=`"),
        ("port: ${P}", "write $NAME"),
    ] {
        assert_one_error(&refuse(text), part);
    }
}

#[test]
fn a_stray_closing_brace_is_only_a_warning() {
    let config = read("port: 1\n}\n");
    assert_eq!((config.listen.port, config.warnings.len()), (1, 1));
}

#[test]
fn secrets_are_never_shown() {
    for text in [
        "authorization { user: a, password: hunter2, nope: 1 }",
        r#"{"port": "x", "authorization": {"users": [{"password": "hunter2"}]}}"#,
        "pasword: hunter2",
        "X: hunter2",
        "X: hunter2, port: $X",
        "port: $SECRET",
        "port: $NESTED",
        "port: $MALFORMED",
        "authorization { token: $hunter2! }",
        "authorization { token: $2b$11$hunter2 }",
        "authorization { token: a hunter2 }",
        "authorization { token: a,hunter2 }",
        "authorization { token: \"hunter2\\q\" }",
        "authorization { token: \"hunter2 }",
        "authorization { token: “hunter2” }",
        "authorization { token: ['hunter2', 'hunter2'] }",
        "port: 1 token: hunter2",
        "port: 1 token=hunter2",
        "server_name: \"a, token: \"hunter2\"",
        "server_name: \"a, token: hunter2\nhost: \"b\"",
        "port: x # token: hunter2",
        "client_advertise: nats://me:hunter2@host:1",
        "cluster { routes: [nats://me:hunter2@host:1], nope: 1 }",
    ] {
        let environment =
            [("SECRET", "hunter2"), ("NESTED", "$hunter2"), ("MALFORMED", "[hunter2")];
        let error = loader(&environment).parse(text).unwrap_err();
        let shown = format!("{error} {:?}", error.diagnostics());
        assert!(!shown.contains("hunter"), "{text}\n{shown}");
    }
}

#[test]
fn a_message_is_short_and_printable_whatever_the_file() {
    let long = format!("{}'\x1b[2J{}': 1", "debug: on,".repeat(999), "k".repeat(9999));
    let shown = refuse(&long).to_string();
    assert!(shown.len() < 500 && !shown.contains('\x1b'), "{shown}");

    let error = refuse(&(0..70).map(|n| format!("k{n}: 1\n")).collect::<String>());
    assert_eq!(lines(&error).len(), 50);
    assert!(error.to_string().ends_with("and 20 more"));
}
