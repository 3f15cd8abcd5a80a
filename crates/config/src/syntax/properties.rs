//! A tree, written out in any of the spellings that the syntax allows, reads back the same.

use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Entry, Kind, Reader};
use crate::diagnostic::Report;

#[derive(Debug, Clone, PartialEq)]
enum Tree {
    Text(String),
    List(Vec<Tree>),
    Block(BTreeMap<String, Tree>),
}

fn text() -> impl Strategy<Value = String> {
    prop_oneof!["[a-z0-9][a-z0-9./#]{0,6}", "[ -~\t\né😀]{0,8}", "[a-z \n]{0,8}\n"]
}

fn block() -> impl Strategy<Value = BTreeMap<String, Tree>> {
    let tree = text().prop_map(Tree::Text).prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Tree::List),
            btree_map(text(), inner, 0..4).prop_map(Tree::Block),
        ]
    });
    btree_map(text(), tree, 0..5)
}

struct Writer {
    out: String,
    choices: std::iter::Cycle<std::vec::IntoIter<usize>>,
}

impl Writer {
    fn one_of<T: AsRef<str>>(&mut self, spellings: &[T]) {
        self.out += spellings[self.choices.next().unwrap() % spellings.len()].as_ref();
    }

    fn text(&mut self, text: &str, is_key: bool) {
        let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
        let bytes: String = text.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        let units: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
        let short = escaped.replace('\n', "\\n").replace('\t', "\\t");
        let mut spellings = [escaped, short, bytes, units].map(|s| format!("\"{s}\"")).to_vec();
        if !text.contains('\'') {
            spellings.push(format!("'{text}'"));
        }
        if text.starts_with(char::is_alphanumeric)
            && text.chars().all(|c| c.is_alphanumeric() || "./#".contains(c))
        {
            spellings.extend([text.to_owned(), text.to_owned(), text.to_owned()]);
        }
        if !is_key && text.ends_with('\n') && !text.contains(')') {
            spellings.push(format!("({text})\n"));
        }
        self.one_of(&spellings);
    }

    fn end(&mut self) {
        self.one_of(&["\n", ",", ";", " ,\n", " # a \"note\" {\n", "\t// ]\n\n"]);
    }

    fn entries(&mut self, entries: &BTreeMap<String, Tree>) {
        for (key, value) in entries {
            self.one_of(&["", "  ", "\n\t"]);
            self.text(key, true);
            self.one_of(&[":", ": ", "=", " = ", " ", "\t:\t"]);
            self.tree(value);
            self.end();
        }
    }

    fn tree(&mut self, tree: &Tree) {
        match tree {
            Tree::Text(text) => self.text(text, false),
            Tree::List(values) => {
                self.one_of(&["[", "[ ", "[\n", "\n["]);
                for value in values {
                    self.tree(value);
                    self.end();
                }
                self.out.push(']');
            }
            Tree::Block(entries) => {
                self.one_of(&["{", "{ # note\n", "\n{"]);
                self.entries(entries);
                self.out.push('}');
            }
        }
    }
}

fn plain_entries(entries: Vec<Entry>) -> BTreeMap<String, Tree> {
    entries.into_iter().map(|entry| (entry.key, plain(entry.value.kind))).collect()
}

fn plain(kind: Kind) -> Tree {
    match kind {
        Kind::Text(text) => Tree::Text(text),
        Kind::List(values) => Tree::List(values.into_iter().map(|v| plain(v.kind)).collect()),
        Kind::Block(entries) => Tree::Block(plain_entries(entries)),
        Kind::Invalid => panic!("an invalid value without an error"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(512)
    })]

    #[test]
    fn a_tree_reads_back_equal_in_any_spelling(
        entries in block(),
        choices in vec(0..5040_usize, 1..40),
        braces: bool,
        mark in prop::sample::select(&["", "\u{FEFF}"][..]),
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
    ) {
        let mut writer = Writer { out: mark.to_owned(), choices: choices.into_iter().cycle() };
        if braces {
            writer.tree(&Tree::Block(entries.clone()));
        } else {
            writer.entries(&entries);
        }
        let text = writer.out.replace('\n', line_end);
        let mut report = Report::default();
        let read = Reader::new(&mut report, &|_| None, |_, _| true).text(&text);
        prop_assert_eq!(report.finish(), Ok(Vec::new()), "{}", text);
        prop_assert_eq!(plain_entries(read.unwrap()), entries, "{}", text);
    }
}
