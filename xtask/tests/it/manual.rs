//! The README and `docs/`: their links, and the one snippet that `examples/build.rs` leaves out.

use std::fs;
use std::path::{Path, PathBuf};

use crate::packages::root;

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|kind| kind == "md"));
    docs.chain([root().join("README.md")]).collect()
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    let headings = text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    headings.map(|(_, title)| title.to_lowercase().replace(' ', "-")).any(|title| {
        title.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "") == anchor
    })
}

#[test]
fn every_link_leads_somewhere() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !file.exists() || !(anchor.is_empty() || has_heading(&file, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
            count += 1;
        }
    }
    assert!(count > 100 && broken.is_empty(), "of {count} links: {broken:#?}");
}

#[test]
fn the_snippet_of_the_test_cluster_is_its_doctest() {
    let page = fs::read_to_string(root().join("docs/embedding.md")).unwrap();
    let snippet = page.split("```").find(|block| block.starts_with("rust\nlet mut cluster"));
    let snippet = snippet.unwrap().strip_prefix("rust\n").unwrap();
    let source = fs::read_to_string(root().join("crates/server/src/testing/mod.rs")).unwrap();
    assert!(source.replace("//! ", "").replace("//!", "").contains(snippet));
}
