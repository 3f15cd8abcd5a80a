use std::fs;

use gnatwire_config::{Config, ConfigError};

use crate::{assert_one_error, loader, read};

/// Writes the files, and loads the first.
pub(crate) fn load(files: &[(&str, impl AsRef<[u8]>)]) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    loader(&[]).load(folder.path().join(files[0].0))
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "port: 1\nserver_metadata { note: (\né\n)\n}\n";
    let marked = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(bytes).collect()
    };
    for bytes in [
        marked.clone().into_bytes(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(text, u16::to_le_bytes),
        [b"# caf\xe9\n", text.as_bytes()].concat(),
        b"{\n \"PORT\":\n 1,\n \"Server_Metadata\" : {\"note\":\"\\n\\u00e9\\n\"}\n}".to_vec(),
    ] {
        assert_eq!(load(&[("a", bytes)]).unwrap(), read(text));
    }
}

#[test]
fn what_is_not_text_is_refused() {
    assert_one_error(&load(&[("a", b"server_name: caf\xe9")]).unwrap_err(), "1:14: this text is");
    assert_one_error(&load(&[("a", b"\x7fELF\0\0")]).unwrap_err(), "not text in UTF-8 or UTF-16");
    assert_one_error(&Config::load("no/such.conf").unwrap_err(), "no/such.conf: cannot be read");
}

#[test]
fn an_empty_file_gets_a_warning() {
    assert_eq!(load(&[("a", "# none")]).unwrap().warnings[0].message(), "the file has no settings");
}

#[test]
fn an_include_is_relative_to_its_file_and_lends_its_variables() {
    let config = load(&[
        ("main", "include sub/a\nport: $P\nmax_conn: 3\nserver_metadata { include 'sub/c d' }"),
        ("sub/a", "INCLUDE \"b\"; max_conn: 1, max_subs: 4"),
        ("sub/b", "P = 2"),
        ("sub/c d", "k: v"),
    ]);
    assert_eq!(config.unwrap(), read("port: 2, max_conn: 3, max_subs: 4, server_metadata {k: v}"));
}

#[test]
fn an_error_in_an_include_names_that_file() {
    let error = load(&[("main", "max_conn: 1\ninclude other"), ("other", "\nport: $max_conn")]);
    assert_one_error(&error.unwrap_err(), "other:2:7: variable $max_conn is not set");
    assert_one_error(&load(&[("a", "\ninclude b")]).unwrap_err(), "a:2:9: cannot include");
    let circle = load(&[("a", "include b"), ("b", "include ./a")]);
    assert_one_error(&circle.unwrap_err(), "it includes itself");
}
