//! Writing results into the page of figures, between its two markers. A workload that was not chosen keeps
//! its rows.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::report::TABLE_HEAD;
use crate::{chart, workloads};

const BEGIN: &str = "<!-- `cargo xtask bench` writes from here -->\n";
const END: &str = "<!-- to here -->";

/// Also draws the chart, in a file beside it.
pub(crate) fn update(page: &Path, header: &str, rows: &str, keeps_others: bool) -> Result<()> {
    let text =
        fs::read_to_string(page).with_context(|| format!("cannot read {}", page.display()))?;
    let parts =
        text.split_once(BEGIN).and_then(|(before, rest)| Some((before, rest.split_once(END)?)));
    let (before, (old, after)) =
        parts.with_context(|| format!("{} lacks its markers", page.display()))?;
    let table = merge(if keeps_others { old } else { "" }, rows);
    fs::write(page, [before, BEGIN, "\n", header, TABLE_HEAD, &table, "\n", END, after].concat())?;
    Ok(fs::write(page.with_extension("svg"), chart::draw(&table))?)
}

fn merge(old: &str, new: &str) -> String {
    let rows_of = |table: &str, name: &str| {
        let mut lines = table
            .split_inclusive('\n')
            .skip_while(|line| !line.starts_with(&format!("| `{name}` |")));
        Some(
            lines.next().map(str::to_owned)?
                + &lines.take_while(|line| line.starts_with("| | |")).collect::<String>(),
        )
    };
    workloads::list()
        .filter_map(|(name, _)| rows_of(new, name).or_else(|| rows_of(old, name)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_rows_replace_their_workloads_and_the_others_stay_in_order() {
        let old = "| `pubsub-16b` | old |\n| | | old too |\n| `gone` | x |\n| `tls` | kept |\n| | | kept too |\n\n";
        assert_eq!(
            merge(old, "| `fan-out` | new |\n| `pubsub-16b` | new |\n"),
            "| `pubsub-16b` | new |\n| `fan-out` | new |\n| `tls` | kept |\n| | | kept too |\n"
        );
    }
}
