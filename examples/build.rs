//! Makes a doctest of each `rust` block in `docs/`, by putting it into `snippet_setting.txt`.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../docs\ncargo::rerun-if-changed=snippet_setting.txt");
    let (setting, mut tests) = (fs::read_to_string("snippet_setting.txt")?, String::new());
    // A package of this folder has no docs beside it.
    for page in fs::read_dir("../docs").into_iter().flatten() {
        let text = fs::read_to_string(page?.path()).unwrap_or_default();
        for (code, _) in text.split("```rust\n").skip(1).filter_map(|it| it.split_once("```")) {
            // A test cluster would bring Raft into the README's first command. Its own docs run that code.
            if !code.contains("Cluster::") {
                tests += &format!(
                    "```rust,standalone_crate\n{}```\n\n",
                    setting.replace("SNIPPET", code)
                );
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("snippets.md"), tests)?)
}
