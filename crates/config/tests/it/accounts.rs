use std::num::NonZeroUsize;
use std::time::Duration;

use gnatwire_core::accounts::{AccountOptions, Destination, Export, Import, Mapping, ResponseType};
use gnatwire_subject::Filter;

use crate::{assert_one_error, assert_one_warning, read, refuse};

fn filter(text: &str) -> Filter {
    text.parse().unwrap()
}

#[test]
fn exports_and_imports_reach_their_options() {
    let config = read(
        "accounts {
            A { exports: [
                { stream: news.> }
                { service: 'ask.*', accounts: [B], response: chunk, threshold: 3s }
                { service: 'own.*', account_token_position: 2 }
            ] }
            B { imports: [
                { stream: { account: A, subject: news.> }, prefix: 'from.a.' }
                { service: { account: A, subject: ask.b }, to: q, share: true }
            ] }
        }",
    );
    let mut private = Export::service(filter("ask.*"));
    private.accounts = Some(vec!["B".into()]);
    private.response_type = ResponseType::Chunked;
    private.response_threshold = Duration::from_secs(3);
    let mut own = Export::service(filter("own.*"));
    own.account_token_position = NonZeroUsize::new(2);
    assert_eq!(
        config.broker.accounts["A"].exports,
        [Export::stream(filter("news.>")), private, own]
    );

    let mut service = Import::service("A", filter("ask.b")).to("q");
    service.share = true;
    let stream = Import::stream("A", filter("news.>")).to("from.a.news.>");
    assert_eq!(config.broker.accounts["B"].imports, [stream, service]);
    assert_eq!(config.warnings, []);
}

#[test]
fn a_subject_exported_twice_is_open_only_to_the_accounts_named() {
    let config = read(
        "accounts { B {}, C {}
            A { exports: [{ stream: a, accounts: [B] }, { stream: a, accounts: [C] }, { stream: a }] }
        }",
    );
    let [export] = &config.broker.accounts["A"].exports[..] else { unreachable!() };
    assert_eq!(export.accounts, Some(vec!["B".into(), "C".into()]));
    assert_one_warning("accounts { A { exports: [{ stream: a, accounts: [] }] } }", "public");
}

#[test]
fn a_limit_of_zero_allows_nothing_and_a_negative_one_anything() {
    let config =
        read("accounts { A { limits { max_conn: 0, max_subs: -1, max_pay: 1K, max_leafs: 2 } } }");
    let mut expected = AccountOptions::default();
    (expected.max_connections, expected.max_payload) = (Some(0), Some(1000));
    expected.max_leafnodes = Some(2);
    assert_eq!(config.broker.accounts["A"], expected);
}

#[test]
fn accounts_can_be_a_list_of_names_and_can_hold_variables() {
    for text in ["accounts: [A, B]", "accounts { L: { max_conn: -1 }, A { limits: $L }, B {} }"] {
        assert_eq!(read(text).broker, read("accounts { A {}, B {} }").broker, "{text}");
    }
}

#[test]
fn mappings_take_a_subject_or_weighted_destinations() {
    let text = "{ a.*: 'b.$1', c: { dest: d, weight: 50% }, none: []
                  e: [{ destination: f, weight: 90 }, { destination: g, weight: 100%, cluster: w }] }";
    let weighted = |source: &str, destinations: &[Destination]| {
        let mut mapping = Mapping::new(filter(source), "");
        mapping.destinations = destinations.to_vec();
        mapping
    };
    let mut scoped = Destination::new("g", 100);
    scoped.cluster = Some("w".into());
    let expected = [
        Mapping::new(filter("a.*"), "b.$1"),
        weighted("c", &[Destination::new("d", 50)]),
        weighted("e", &[Destination::new("f", 90), scoped]),
    ];
    assert_eq!(read(&format!("mappings {text}")).broker.mappings, expected);
    assert_eq!(
        read(&format!("accounts {{ A {{ maps {text} }} }}")).broker.accounts["A"].mappings,
        expected
    );
}

#[test]
fn the_system_account_is_the_one_named_or_else_sys() {
    for (text, system) in [
        ("", Some("$SYS")),
        ("no_system_account: true", None),
        ("accounts: [S], system_account: S, no_system_account: true", Some("S")),
        ("accounts { $SYS {} }, no_system_account: true", Some("$SYS")),
    ] {
        assert_eq!(read(text).broker.system_account.as_deref(), system, "{text}");
    }
}

#[test]
fn each_mistake_in_an_account_is_named_where_it_is() {
    let import = "{ stream: { account: A, subject: a } ";
    for (account, part) in [
        ("x", "2:5: \"B\" must be a block"),
        ("{ exports: [{ stream: a..b }] }", "2:27: stream must be a subject"),
        ("{ exports: [{ accounts: [A] }] }", "needs either a stream or a service"),
        ("{ exports: [{ stream: a, service: b }] }", "needs either a stream or a service"),
        ("{ exports: [{ stream: a, response: stream }] }", "response_type is only for a service"),
        ("{ exports: [{ stream: b, accounts: [a] }] }", "2:41: there is no such account"),
        ("{ exports: [{ service: a, latency: l }] }", "\"latency\" is not supported"),
        ("{ exports: [a] }", "each value in exports must be a block"),
        ("{ imports: [{ stream: { account: A } }] }", "with an account and a subject"),
        ("{ imports: [{ stream: { account: C, subject: a } }] }", "2:38: there is no such account"),
        ("{ imports: [@, prefix: p, to: t }] }", "prefix or to, not both"),
        ("{ imports: [@, prefix: 'p.*' }] }", "without wildcards"),
        ("{ imports: [{ service: { account: A, subject: a }, prefix: p }] }", "only for a stream"),
        ("{ imports: [@}\n{ stream: { account: A, subject: b } }] }", "<text>:3:1: "),
        ("{ mappings { a: b\nc: 'd.$1' } }", "<text>:3:4: "),
        ("{ mappings { a: { dest: b } } }", "this needs a weight"),
        ("{ mappings { a: { dest: b, weight: 101% } } }", "from 0 to 100%"),
        ("{ mappings { a..b: c } }", "2:18: the source of a mapping"),
        ("{ msg_trace: { dest: a } }", "\"msg_trace\" is not supported"),
    ] {
        let account = account.replace('@', import);
        let text = format!("accounts {{ A {{ exports: [{{ stream: a }}] }}\n B: {account} }}");
        assert_one_error(&refuse(&text), part);
    }
    assert_one_error(&refuse("mappings { a.*: b.{{wildcard(1)}} }"), "quote a subject");
    assert_one_error(&refuse("accounts { $G {} }"), "reserved");
    assert_one_error(&refuse("accounts: [A, A]"), "1:15: the account \"A\" is listed twice");
    assert_one_error(&refuse("accounts { A {}\n'a b' {} }"), "<text>:2:1: ");
    assert_one_error(&refuse("accounts: [SYS], system_account: sys"), "did you mean \"SYS\"?");
}
