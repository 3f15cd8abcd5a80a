use std::num::NonZeroU32;
use std::time::Duration;

use gnatwire_auth::{Callout, Options, User};
use gnatwire_core::access::{ConnectionType, Entry, Permissions, Responses};
use nkeys::{KeyPair, XKey};

use crate::{assert_one_error, assert_one_warning, loader, read, refuse};

fn entries(texts: &[&str]) -> Vec<Entry> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

fn permissions(text: &str) -> Permissions {
    let mut auth =
        read(&format!("authorization {{ users: [{{ user: a, permissions {text} }}] }}")).auth;
    auth.users.remove(0).permissions.unwrap()
}

#[test]
fn one_user_or_token_guards_the_default_account() {
    let hash = format!("$2a$11${}", ".".repeat(53));
    let user = Options::default().user(User::password("a", &*hash));
    let expected = user.timeout(Duration::from_millis(500));
    for timeout in ["0.5", "500ms"] {
        let text = format!("authorization {{ username: a, pass: {hash}, timeout: {timeout} }}");
        assert_eq!(read(&text).auth, expected);
    }
    let config = read("authorization { token: 007 }");
    assert_eq!(config.auth, Options::default().token("007"));
    assert_eq!(config.features(), ["auth"]);
}

#[test]
fn flags_replace_their_keys_and_leave_the_rest_of_the_block() {
    let loader = loader(&[]).flag("--pass", "authorization.password", "new");
    let config = loader.parse("authorization { user: a, password: old }").unwrap();
    assert_eq!(config.auth, Options::default().user(User::password("a", "new")));
    assert_one_error(&loader.parse("").unwrap_err(), "--pass: this password has no user");
}

#[test]
fn users_get_their_account_and_its_default_permissions() {
    let nkey = KeyPair::new_user().public_key();
    let config = read(&format!(
        "authorization {{
            users: [{{ user: a, password: x }}, {{ user: b, password: x, permissions {{}} }}]
            default_permissions {{ pub: top }}
        }}
        accounts {{
            A {{ users: [{{ nkey: {nkey}, clients: [websocket, LEAFNODE] }}], default_permissions {{ pub: own }} }}
            B {{ users: [{{ user: c, password: x, allowed_connection_types: [MQTT] }}] }}
        }}
        no_auth_user: a"
    ));
    let expected = [
        User::password("a", "x").permissions(permissions("{ pub: top }")),
        User::password("b", "x").permissions(Permissions::default()),
        User::nkey(nkey)
            .in_account("A")
            .permissions(permissions("{ pub: own }"))
            .connection_types([ConnectionType::WebSocket, ConnectionType::Leaf]),
        User::password("c", "x").in_account("B").connection_types([]),
    ];
    assert_eq!(config.auth.users, expected);
    assert_eq!((config.auth.no_auth_user.as_deref(), config.warnings), (Some("a"), Vec::new()));
}

#[test]
fn permissions_are_read_in_every_shape() {
    let mut expected = Permissions::default();
    expected.publish.allow = Some(entries(&["a.*"]));
    expected.subscribe.allow = Some(entries(&["b", "c q.*"]));
    for text in [
        "{ publish: a.*, subscribe: [b, 'c q.*'] }",
        "{ pub { allow: [a.*] }, sub { allow: [b, 'c  q.*'], deny: [] }, allow_responses: no }",
        "{ import { allow: a.* }, export: [b, 'c q.*'] }",
    ] {
        assert_eq!(permissions(text), expected, "{text}");
    }
    let denying = permissions("{ pub { deny: a }, sub { deny: ['> prod'] } }");
    assert_eq!((denying.publish.allow, denying.publish.deny), (None, entries(&["a"])));
    assert_eq!(denying.subscribe.deny, entries(&["> prod"]));
    assert_eq!(permissions("{ pub: [], sub { allow: [] } }"), Permissions::default());
}

#[test]
fn responses_take_zero_for_the_default_and_less_for_no_limit() {
    let Responses { max, expires, .. } = Responses::default();
    for (text, expected) in [
        ("true", (max, expires)),
        ("{ max: 0, expires: 0s }", (max, expires)),
        ("{ max_msgs: 5, ttl: 1m }", (NonZeroU32::new(5), Some(Duration::from_secs(60)))),
        ("{ max: -1, expires: -1s }", (None, None)),
    ] {
        let found = permissions(&format!("{{ allow_responses: {text} }}")).responses.unwrap();
        assert_eq!((found.max, found.expires), expected, "{text}");
    }
}

#[test]
fn a_callout_reaches_its_options() {
    let (issuer, xkey) = (KeyPair::new_account().public_key(), XKey::new().public_key());
    let config = read(&format!(
        "accounts {{ AUTH {{ users: [{{ user: a, password: x }}] }}, APP {{}} }}
         authorization {{ auth_callout {{
             issuer: {issuer}, auth_users: [a], account: AUTH, xkey: {xkey}, allowed_accounts: [APP]
         }} }}"
    ));
    let mut expected = Callout::new(issuer, "a").in_account("AUTH").xkey(xkey);
    expected.allowed_accounts = vec!["APP".into()];
    assert_eq!(config.auth.callout, Some(expected));
}

#[test]
fn the_default_account_stays_open_only_where_just_the_system_has_users() {
    let system = "S { users: [{ user: a, password: x }] }";
    for (text, is_open) in [
        (format!("accounts {{ {system} }}, system_account: S"), true),
        (format!("accounts {{ $SY{system} }}"), true),
        (format!("accounts {{ {system} }}"), false),
        (format!("accounts {{ {system}, B {{}} }}, system_account: S"), false),
        (format!("accounts {{ {system} }}, system_account: S, authorization {{}}"), false),
    ] {
        let config = read(&text);
        assert_eq!(
            (config.auth.anonymous, config.warnings.len() == 1),
            (is_open, is_open),
            "{text}"
        );
    }
}

#[test]
fn what_protects_less_than_it_seems_to_gets_a_warning() {
    for (text, part) in [
        ("authorization { token: '' }", "token is empty"),
        ("authorization { users: [{ user: a, password: '' }] }", "password is empty"),
        ("authorization { users: [{ user: a, permissions { pub: [] } }] }", "allows every subject"),
        (
            "authorization { default_permissions { pub: a } }, accounts { A { users: [{ user: a }] } }",
            "no effect",
        ),
    ] {
        assert_one_warning(text, part);
    }
}

#[test]
fn each_mistake_in_authorization_is_named_where_it_is() {
    let account = KeyPair::new_account().public_key();
    for (block, part) in [
        ("password: x", "1:27: this password has no user"),
        ("user: a, token: t", "a token cannot be used beside a user"),
        ("token: t, users: [{ user: a }]", "1:24: a single user or token cannot be used beside"),
        ("user: a, password: x, permissions { pub: a }", "takes no permissions"),
        ("users: [{ user: a }, { user: a }]", "1:46: this user is defined twice"),
        ("users: [{ password: x }]", "needs a user or an nkey"),
        ("users: [{ nkey: @ }]", "must be a public user nkey"),
        ("users: [{ user: a, clients: [tcp] }]", "must be STANDARD"),
        ("users: [{ user: a, permissions { pub: 'a q' } }]", "pub must be a subject"),
        ("users: [{ user: a, permissions { sub: 'a q r' } }]", "sub must be a subject"),
        ("users: [{ user: a, permissions { pub { deni: a } } }]", "did you mean \"deny\"?"),
        ("users: [{ user: a, permissions: a }]", "permissions must be a block"),
        ("users: [{ user: a, proxy_required: true }]", "\"proxy_required\" is not supported"),
        ("timeout: -1", "must be a number of seconds"),
        ("auth_callout { issuer: @ }", "an issuer and some auth_users"),
        ("user: a, auth_callout { issuer: @, users: [a], account: X }", "no such account"),
    ] {
        assert_one_error(
            &refuse(&format!("authorization {{ {} }}", block.replace('@', &account))),
            part,
        );
    }
    assert_one_error(&refuse("no_auth_user: a"), "1:15: no_auth_user must be in a list of users");
    let twice = "accounts { B { users: [{ user: a }] }\nA { users: [{ user: a }] } }";
    assert_one_error(&refuse(twice), "2:21: this user is defined twice");
}

#[test]
fn a_mistake_in_a_variable_is_reported_once() {
    let text = "P: { pub: a..b }
                authorization { users: [{ user: a, permissions: $P }, { user: b, permissions: $P }] }";
    assert_one_error(&refuse(text), "1:11: pub must be a subject");
}

#[test]
fn a_line_shows_what_is_harmless_and_masks_the_rest() {
    let shown =
        refuse("authorization { users: [{ user: ann, pass: yes, permissions { pub: a..b } }] }");
    assert!(
        shown.to_string().contains("user: ann, pass: ***, permissions { pub: a..b }"),
        "{shown}"
    );
}

#[test]
fn a_seed_or_password_in_the_wrong_place_is_never_shown() {
    let seed = KeyPair::new_user().seed().unwrap();
    for text in [
        "authorization: hunter2",
        "authorization { users: [hunter2] }",
        "authorization { user: a, password: $hunter2 }",
        "authorization { user: 'a, password: hunter2', nope: 1 }",
        "authorization { users: [{ nkey: @ }] }",
        "authorization { users: [{ user: @, nope: 1 }] }",
        "authorization { auth_callout { issuer: @, xkey: @, auth_users: [@] } }",
        "no_auth_user: @",
        "system_account: @",
        "operator: @, resolver: MEMORY",
        "trusted_keys: [@], resolver: MEMORY",
        "resolver_preload { @: hunter2 }",
        "resolver: 'URL(http://localhost/hunter2)'",
        "default_sentinel: hunter2",
        "tls { cert_file: a, key_file: '-----BEGIN hunter2' }",
        "websocket { port: 1, headers { Secret: hunter2 }, authorization { token: hunter2 } }",
        "cluster { port: 1, routes: ['nats://u:hunter2/x@h:1', nats://u:hunter2,x@h:1] }",
        "cluster { port: 1, authorization { token: hunter2 } }",
        "leaf { remotes: [{ url: nats://hunter2@h, credentials: @ }] }",
        "leaf { remotes: [{ url: nats://hunter2@h, nkey: @x }] }",
        "leaf { remotes: [{ url: nats://u:hunter2@h }, { url: nats://u:hunter2@h }] }",
    ] {
        let error = refuse(
            &text
                .replace(": @", &format!(": {seed}"))
                .replace("[@", &format!("[{seed}"))
                .replace("{ @", &format!("{{ {seed}")),
        );
        let shown = format!("{error} {:?}", error.diagnostics());
        assert!(!shown.contains("hunter") && !shown.contains(&seed[..12]), "{text}\n{shown}");
    }
}

#[test]
fn a_config_can_be_printed_without_its_secrets() {
    let config = read(
        "authorization { user: a, password: hunter2 }
         websocket { port: 1, no_tls: true, authorization { token: hunter2 } }",
    );
    assert!(!format!("{config:?}").contains("hunter2"));
}
