use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use gnatwire_auth::{FullResolver, Operator};
use nkeys::KeyPair;

use crate::{assert_one_error, read, refuse};

fn jwt(issuer: &KeyPair, subject: &str, claims: &str) -> String {
    let issued_by = issuer.public_key();
    let claims =
        format!(r#"{{"iss":"{issued_by}","sub":"{subject}","nats":{{{claims},"version":2}}}}"#);
    let parts = [r#"{"typ":"JWT","alg":"ed25519-nkey"}"#, &claims];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part)).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

/// An operator's JWT, and the key and JWT of its system account.
fn setup() -> (String, String, String) {
    let (operator, system) = (KeyPair::new_operator(), KeyPair::new_account().public_key());
    let claims = format!(r#""type":"operator","system_account":"{system}""#);
    let account = jwt(&operator, &system, r#""type":"account""#);
    (jwt(&operator, &operator.public_key(), &claims), system, account)
}

#[test]
fn the_operator_is_a_jwt_or_a_file_and_names_the_system_account() {
    let (operator, system, account) = setup();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &operator).unwrap();
    for source in [operator.clone(), format!("['{}']", file.path().display())] {
        let config = read(&format!(
            "operator: {source}, resolver: MEMORY, resolver_preload {{ {system}: {account} }}
             resolver_pinned_accounts: {system}"
        ));
        let mut expected = Operator::new(&operator).account(&system, &account);
        expected.pinned_accounts = vec![system.clone()];
        assert_eq!(config.auth.operator, Some(expected));
        assert_eq!(config.broker.system_account, Some(system.clone()));
    }
}

#[test]
fn the_full_resolver_reaches_its_options_and_its_folder_is_not_made() {
    let (operator, ..) = setup();
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path().join("jwt");
    let config = read(&format!(
        "operator: {operator}
         resolver {{ type: FULL, dir: '{}', allow_delete: on, hard_delete: on, sync: 2m, timeout: 3s, limit: 9 }}",
        dir.display()
    ));
    let mut full = FullResolver::new(&dir);
    (full.allow_delete, full.hard_delete, full.limit) = (true, true, Some(9));
    (full.interval, full.timeout) = (Duration::from_secs(120), Duration::from_secs(3));
    assert_eq!(config.auth.operator, Some(Operator::new(operator).full_resolver(full)));
    assert!(!dir.exists());
}

#[test]
fn each_mistake_in_operator_mode_is_named_where_it_is() {
    let (operator, system, _) = setup();
    for (rest, part) in [
        ("", "1:11: operator mode needs a resolver"),
        ("resolver: URL(http://localhost/jwt)", "no URL resolver"),
        ("resolver { type: cache, dir: d }", "no cache resolver"),
        ("resolver { dir: d }", "needs a type"),
        ("resolver { type: full }", "needs a dir"),
        ("resolver { type: full, dir: d, hard_delete: true }", "hard_delete needs allow_delete"),
        ("resolver: MEM, accounts { A {} }", "accounts come from JWTs"),
        ("resolver: MEM, system_account: SYS", "named by its public key"),
        ("resolver: MEM, resolver_preload { A: x }", "2:35: each key in resolver_preload"),
        ("resolver: MEM, resolver_preload { a: 1, a: 1 }", "each key"),
        ("resolver: MEM, resolver_preload {\n@: x }", "<text>:3:59: "),
        ("resolver: MEM, default_sentinel: x", "<text>:2:34: "),
        ("resolver: MEM, authorization { token: t }", "<text>:2:"),
    ] {
        assert_one_error(
            &refuse(&format!("operator: {operator}\n{}", rest.replace('@', &system))),
            part,
        );
    }
    assert_one_error(&refuse("resolver: MEM, operator: no/op.jwt"), "1:26: cannot read no/op.jwt");
    assert_one_error(&refuse(&format!("resolver: MEM, operator: {operator}x")), "<text>:1:26: ");
    assert_one_error(&refuse("resolver: MEM"), "resolver needs an operator");
}
