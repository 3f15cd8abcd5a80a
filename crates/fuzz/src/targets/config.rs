//! The input is a configuration file. Under `cfg(fuzzing)` the loader opens none that it names.

use gnatwire_config::Loader;

use crate::{Target, samples};

pub(super) const TARGET: Target =
    Target { name: "config", run, seeds, vocabulary: &["config/src", "subject/src"] };

fn run(input: &[u8]) {
    let environment = [("SIZE", "2MB"), ("BLOCK", "{ port: 1, a: [$SIZE] }"), ("LOOP", "$LOOP")];
    let _ = match Loader::new().environment(environment).parse(&String::from_utf8_lossy(input)) {
        Ok(config) => config.warnings.iter().map(ToString::to_string).collect(),
        Err(error) => error.to_string(),
    };
}

fn seeds() -> Vec<Vec<u8>> {
    let pages = samples::files("../docs", "md");
    let blocks = pages.iter().flat_map(|page| page.split("```conf\n").skip(1));
    let blocks = blocks.filter_map(|rest| Some(rest.split_once("```")?.0.to_owned()));
    let literals = samples::literals(&["config/tests", "config/src/syntax"]);
    let texts = literals.into_iter().filter(|text| text.contains([':', '=', '{']));
    let variables = "max_payload: $SIZE, cluster: $BLOCK, port: $LOOP".to_owned();
    samples::seeds(blocks.chain(texts).chain([variables]).map(|text| text + "\n"))
}
