//! The Markdown report.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::measure::{Measure, Readings, rounded};
use crate::statistics::Summary;
use crate::workloads::{Trial, Workload};

/// One run of each server, taken back to back.
#[derive(Debug)]
pub(crate) struct Pair {
    pub(crate) rival: Readings,
    pub(crate) gnatwire: Readings,
}

/// What a reader needs in order to repeat the measurement.
#[derive(Debug)]
pub(crate) struct Setting<'a> {
    pub(crate) rival: &'a str,
    pub(crate) gnatwire: &'a str,
    pub(crate) machine: &'a str,
    pub(crate) sync_time: Duration,
    pub(crate) pairs: u16,
    pub(crate) duration: Duration,
}

/// The setting, and the head of the table.
pub(crate) fn header(setting: &Setting<'_>) -> String {
    let Setting { rival, gnatwire, machine, sync_time, pairs, duration } = setting;
    let caveat = if *pairs < 5 { " (too few to publish)" } else { "" };
    format!(
        "- Servers: `{gnatwire}` against `{rival}`\n\
         - Machine: {machine}\n\
         - Disk: writing and syncing 4 KiB takes {sync_time:.0?} (median)\n\
         - Pairs: {pairs}{caveat}, each run measured for {duration:?}\n\
         - Cells: median (lowest–highest); ratios are per pair, and above 1 favour gnatwire\n\
         \n\
         | Workload | Measure | nats-server | gnatwire | Ratio | Target | Met |\n\
         |---|---|---|---|---|---|---|\n"
    )
}

/// A workload's rows: the measure that has the target, then those shown beside it.
pub(crate) fn rows(workload: &Workload, pairs: &[Pair]) -> Result<String> {
    let Workload { title, measure, target, beside, .. } = workload;
    let mut text = String::new();
    let (cells, ratio) = compare(*measure, pairs)?;
    let met = if ratio >= *target { "yes" } else { "**no**" };
    writeln!(text, "| {title} | {cells} | {target}× | {met} |")?;
    for measure in *beside {
        writeln!(text, "| | {} | | |", compare(*measure, pairs)?.0)?;
    }
    Ok(text)
}

/// A trial's rows, one for each limit.
pub(crate) fn trial_rows(trial: &Trial, readings: &Readings) -> Result<String> {
    let mut text = String::new();
    let mut title = trial.title;
    for &(measure, limit) in trial.limits {
        let Measure { name, unit } = measure;
        let value = readings.get(measure).with_context(|| format!("{name} was not measured"))?;
        let met = if value < limit { "yes" } else { "**no**" };
        let [value, limit] = [value, limit].map(|quantity| {
            let (divisor, symbol) = unit.scale(quantity);
            format!("{} {symbol}", rounded(quantity / divisor))
        });
        writeln!(text, "| {title} | {name} | | {value} | | under {limit} | {met} |")?;
        title = "";
    }
    Ok(text)
}

/// The cells from the measure to the ratio, and the median ratio.
fn compare(measure: Measure, pairs: &[Pair]) -> Result<(String, f64)> {
    let Measure { name, unit } = measure;
    let values: Vec<(f64, f64)> = pairs
        .iter()
        .map(|pair| pair.gnatwire.get(measure).zip(pair.rival.get(measure)))
        .collect::<Option<_>>()
        .with_context(|| format!("the workload did not measure {name}"))?;
    let summarise = |pick: &dyn Fn(f64, f64) -> f64| {
        Summary::of(values.iter().map(|&(ours, theirs)| pick(ours, theirs))).context("no pairs")
    };
    let quantity = |summary: Summary| {
        let (divisor, symbol) = unit.scale(summary.median);
        cell(summary, divisor, &format!(" {symbol}"))
    };
    let rival = quantity(summarise(&|_, theirs| theirs)?);
    let gnatwire = quantity(summarise(&|ours, _| ours)?);
    let ratio = summarise(&|ours, theirs| unit.advantage(ours, theirs))?;
    Ok((format!("{name} | {rival} | {gnatwire} | {}", cell(ratio, 1.0, "×")), ratio.median))
}

fn cell(summary: Summary, divisor: f64, suffix: &str) -> String {
    let [median, min, max] =
        [summary.median, summary.min, summary.max].map(|value| rounded(value / divisor));
    format!("{median}{suffix} ({min}–{max})")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::measure::Unit;

    const COST: Measure = Measure { name: "cost", unit: Unit::Nanoseconds };
    const RATE: Measure = Measure { name: "rate", unit: Unit::PerSecond };

    fn table(target: f64) -> String {
        let workload = Workload {
            name: "w",
            title: "W",
            measure: COST,
            target,
            beside: &[RATE],
            run: |_, _| unreachable!(),
        };
        let readings = |cost: f64| Readings(vec![(COST, cost), (RATE, 1e9 / cost)]);
        let pairs = [(1000.0, 50.0), (800.0, 100.0), (2000.0, 400.0)]
            .map(|(rival, ours)| Pair { rival: readings(rival), gnatwire: readings(ours) });
        rows(&workload, &pairs).unwrap()
    }

    #[test]
    fn the_ratio_is_the_median_of_the_pairs_in_the_direction_of_better() {
        // The ratio of the medians would be 10.
        assert_eq!(
            table(8.0),
            "| W | cost | 1.00 µs (0.80–2.00) | 100 ns (50.0–400) | 8.00× (5.00–20.0) | 8× | yes |\n\
             | | rate | 1.00 M/s (0.50–1.25) | 10.0 M/s (2.50–20.0) | 8.00× (5.00–20.0) | | |\n"
        );
    }

    #[test]
    fn a_ratio_just_below_the_target_misses_it() {
        assert!(table(8.001).contains("| 8.001× | **no** |"));
    }
}
