//! Seeds and words from the repository's own files, so that they follow its tests.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// A longer seed would slow every run.
const LONGEST: usize = 4096;

/// The text of each file with this extension, in or under a folder of `crates`.
pub(crate) fn files(folder: &str, extension: &str) -> Vec<String> {
    let mut ahead = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)];
    let mut paths = BTreeSet::new();
    while let Some(path) = ahead.pop() {
        if path.is_dir() {
            ahead.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == extension) {
            paths.insert(path);
        }
    }
    paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

/// The lines of each transcript under a folder, each split into its first two words and the rest.
pub(crate) fn transcripts(folder: &str) -> Vec<Vec<[String; 3]>> {
    let words = |line: &str| {
        let mut words = line.trim().splitn(3, ' ');
        [(); 3].map(|()| words.next().unwrap_or_default().to_owned())
    };
    let files = files(folder, "txt");
    let transcripts = files.iter().flat_map(|file| file.split("\n== "));
    transcripts.map(|text| text.lines().map(words).collect()).collect()
}

/// Roughly the string literals of the Rust files under some folders.
pub(crate) fn literals(folders: &[&str]) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for source in folders.iter().flat_map(|folder| files(folder, "rs")) {
        let source = source.replace("'\"'", "");
        let mut rest = &source[..];
        while let Some((before, after)) = rest.split_once('"') {
            let is_raw = before.ends_with("r#");
            let is_end = |&at: &usize| match is_raw {
                true => after[at..].starts_with("\"#"),
                false => after[..at].bytes().rev().take_while(|&it| it == b'\\').count() % 2 == 0,
            };
            let Some(end) = after.match_indices('"').map(|it| it.0).find(is_end) else { break };
            found.insert(if is_raw { after[..end].to_owned() } else { unescape(&after[..end]) });
            rest = &after[end + 1..];
        }
    }
    found
}

/// The escapes that Rust and transcripts have in common, and `\s`. Any other is left as its letter.
pub(crate) fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\\' => characters.next().map(|letter| match letter {
            'r' => '\r',
            'n' => '\n',
            't' => '\t',
            's' => ' ',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}

/// The literals that could be keywords.
pub(crate) fn words(folders: &[&str]) -> Vec<String> {
    let is_word = |text: &String| (2..48).contains(&text.len()) && !text.trim_end().contains(' ');
    literals(folders).into_iter().filter(is_word).collect()
}

/// Without repeats, and without those that are empty or long.
pub(crate) fn seeds(all: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Vec<Vec<u8>> {
    let all: BTreeSet<Vec<u8>> = all.into_iter().map(Into::into).collect();
    all.into_iter().filter(|seed| (1..=LONGEST).contains(&seed.len())).collect()
}
