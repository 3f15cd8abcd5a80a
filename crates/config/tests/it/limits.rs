use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::files::load;
use crate::{assert_one_error, loader, refuse};

/// Lines that each define a variable by `value`, in which `@` is the one before.
fn chain(length: usize, value: &str) -> String {
    let line = |n: usize| format!("V{}: {}\n", n + 1, value.replace('@', &format!("$V{n}")));
    format!("V0: {}\n{}", "x".repeat(1000), (0..length).map(line).collect::<String>())
}

#[test]
fn nesting_is_bounded_directly_and_through_variables() {
    for text in [format!("a: {}", "[".repeat(100_000)), "a {".repeat(100_000), chain(100, "[@]")] {
        assert_one_error(&refuse(&text), "nest more than 64 deep");
    }
}

#[test]
fn variables_cannot_multiply_without_end() {
    assert_one_error(&refuse(&chain(40, "[@, @, @]")), "variables expand to more than 64 MiB");
}

#[test]
fn size_is_bounded() {
    let error = load(&[("a", vec![b' '; (16 << 20) + 1])]).unwrap_err();
    assert_one_error(&error, "at most 16 MiB");
}

#[test]
fn the_number_of_values_is_bounded() {
    assert_one_error(&refuse(&"{}".repeat((1 << 20) + 1)), "at most 1048576 values");
}

#[test]
fn includes_are_bounded_in_depth_and_number() {
    let names: Vec<String> = (0..20).map(|n| n.to_string()).collect();
    let deep: Vec<_> = names.windows(2).map(|n| (&*n[0], format!("include {}", n[1]))).collect();
    assert_one_error(&load(&deep).unwrap_err(), "includes nest more than 16 deep");

    let wide = [("a", "include b\n".repeat(99)), ("b", "include c\n".repeat(99)), ("c", "".into())];
    assert_one_error(&load(&wide).unwrap_err(), "at most 4096 files");
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "port", "listen", "server_tags", "server_metadata", "max_payload", "ping_interval", "jetstream",
    "accounts", "mappings", "authorization", "users", "user", "cluster", "leaf", "remotes", "ws",
    "A", "$A", "$E", "$", "${", "1", "-1", "8EB", "1.5h", "true", ":", ": ", "=", " ", " ", "\t", "\n",
    "\n", "\r", ",", ";", "{", "}", "[", "]", "(", "\n)\n", "\"", "'", "\\", "\\x", "\\u", "#", "//",
    "é", "😀", "“", "\u{FEFF}", "\u{FFFD}", "\u{200D}", "\u{301}", "\u{2028}", "\x1b",
];

fn soup() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(PIECES), 0..24).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(4000)
    })]

    #[test]
    fn any_text_gives_valid_options_or_errors_with_places(text in soup(), variable in soup()) {
        match loader(&[("E", &variable)]).parse(&text) {
            Ok(config) => prop_assert!(config.broker.validate().is_ok()),
            Err(error) => {
                prop_assert!(error.to_string().starts_with("error: <text>:"));
                prop_assert!(error.diagnostics().iter().all(|d| d.location().is_some()));
            }
        }
    }
}
