use crate::{assert_one_error, loader, read, refuse};

#[test]
fn the_innermost_earlier_definition_wins_and_the_environment_comes_last() {
    let text = "A: outer, B: $A, A: later
                server_metadata { a: $A, A: inner, b: $B, c: $A, d: $C }";
    let config = loader(&[("A", "no"), ("C", "environment")]).parse(text).unwrap();
    let values: Vec<&String> = config.broker.server_metadata.values().collect();
    assert_eq!(values, ["inner", "later", "outer", "inner", "environment"]);
    assert_eq!(config.warnings, []);
}

#[test]
fn a_variable_must_be_defined_earlier_in_scope_and_in_the_same_case() {
    assert_one_error(&refuse("port: $P"), "1:7: variable $P is not set");
    assert_one_error(&refuse("server_metadata { P: 1 }, port: $P"), "$P is not set");
    assert_one_error(&refuse("max_conn: 1, port: $MAX_CONN"), "$MAX_CONN is not set");
    assert_one_error(&refuse("port: $max_conn, max_conn: 1"), "$max_conn is not set");
    assert_one_error(&refuse("UNUSED: 1"), "nothing uses it");
}

#[test]
fn an_environment_variable_is_read_as_a_value() {
    for (value, tags) in [
        ("[a, b]", &["a", "b"][..]),
        ("\"a b\"", &["a b"]),
        ("a b", &["a b"]),
        ("a\n", &["a"]),
        ("$OTHER", &["c"]),
        ("", &[]),
    ] {
        let config = loader(&[("T", value), ("OTHER", "c")]).parse("server_tags: $T").unwrap();
        assert_eq!(config.broker.server_tags, tags, "{value}");
    }
    let circle = loader(&[("A", "$B"), ("B", "[$A]")]).parse("server_tags: $A");
    assert_one_error(&circle.unwrap_err(), "1:14: environment variables refer to each other");
}

#[test]
fn quoted_text_and_bcrypt_hashes_are_not_variables() {
    for (written, name) in [("\"$A\"", "$A"), ("a$A", "a$A"), ("$2a$11$x", "$2a$11$x")] {
        assert_eq!(read(&format!("server_name: {written}")).broker.server_name.unwrap(), name);
    }
}
