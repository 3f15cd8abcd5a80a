//! The Markdown report.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::measure::{Measure, Readings, rounded};
use crate::statistics::Summary;
use crate::workloads::{Contrast, Trial, Workload};

/// Two runs, back to back: nats-server's and gnatwire's, or the two ways of a contrast.
pub(crate) type Pair = [Readings; 2];

/// What a reader needs in order to repeat the measurement.
#[derive(Debug)]
pub(crate) struct Setting<'a> {
    pub(crate) rival: &'a str,
    pub(crate) gnatwire: &'a str,
    pub(crate) machine: &'a str,
    pub(crate) sync_time: (Duration, Duration),
    pub(crate) pairs: u16,
    pub(crate) duration: Duration,
}

pub(crate) const TABLE_HEAD: &str = "| Name | Workload | Measure | nats-server | gnatwire | Ratio | Target |\n|---|---|---|---|---|---|---|\n";

pub(crate) fn header(setting: &Setting<'_>) -> String {
    let Setting { rival, gnatwire, machine, sync_time: (median, slow), pairs, duration } = setting;
    let caveat = if *pairs < 5 { " (too few to publish)" } else { "" };
    format!(
        "- Servers: `{gnatwire}` against `{rival}`\n\
         - Machine: {machine}\n\
         - Disk: writing and syncing 4 KiB takes {median:.0?} (median); back to back, one in 1,000 takes {slow:.1?}\n\
         - Pairs: {pairs}{caveat}; timed runs measure for {duration:?}\n\n"
    )
}

/// A row's first two cells. Only the first row of a workload has them.
fn lead(index: usize, name: &str, title: &str) -> String {
    if index == 0 { format!("| `{name}` | {title} |") } else { "| | |".to_owned() }
}

fn verdict(target: &str, is_met: bool) -> String {
    if is_met { target.to_owned() } else { format!("{target}, **missed**") }
}

pub(crate) fn rows(workload: &Workload, pairs: &[Pair]) -> Result<String> {
    let mut text = String::new();
    for (index, &measure) in workload.measures.iter().enumerate() {
        let [rival, gnatwire, ratio] =
            summarise(measure, pairs, |theirs, ours| measure.unit.advantage(ours, theirs))?;
        let target = workload
            .target
            .filter(|_| index == 0)
            .map(|it| verdict(&format!("{it}×"), ratio.median >= it));
        let [rival, gnatwire] = [rival, gnatwire].map(|it| quantity(measure, it.median));
        let (lead, target) =
            (lead(index, workload.name, workload.title), target.unwrap_or_default());
        writeln!(
            text,
            "{lead} {} | {rival} | {gnatwire} | {} | {target} |",
            measure.name,
            factor(ratio)
        )?;
    }
    Ok(text)
}

pub(crate) fn contrast_rows(contrast: &Contrast, pairs: &[Pair]) -> Result<String> {
    let mut text = String::new();
    for (index, &(measure, limit)) in contrast.limits.iter().enumerate() {
        let [first, second, ratio] = summarise(measure, pairs, |first, second| second / first)?;
        let target =
            limit.map(|it| verdict(&format!("under {it}×"), ratio.median < it)).unwrap_or_default();
        let ([first, second], lead) = (
            [first, second].map(|it| quantity(measure, it.median)),
            lead(index, contrast.name, contrast.title),
        );
        writeln!(
            text,
            "{lead} {} | | {first} → {second} | {} | {target} |",
            measure.name,
            factor(ratio)
        )?;
    }
    Ok(text)
}

/// A trial's rows, one for each limit.
pub(crate) fn trial_rows(trial: &Trial, readings: &Readings) -> Result<String> {
    let mut text = String::new();
    for (index, &(measure, limit)) in trial.limits.iter().enumerate() {
        let (name, lead) = (measure.name, lead(index, trial.name, trial.title));
        let value = readings.get(measure).with_context(|| format!("{name} was not measured"))?;
        let target = verdict(&format!("under {}", quantity(measure, limit)), value < limit);
        writeln!(text, "{lead} {name} | | {} | | {target} |", quantity(measure, value))?;
    }
    Ok(text)
}

/// The first readings of the pairs, the second ones, and each pair's `ratio`.
fn summarise(
    measure: Measure,
    pairs: &[Pair],
    ratio: impl Fn(f64, f64) -> f64,
) -> Result<[Summary; 3]> {
    let values = pairs
        .iter()
        .map(|[first, second]| first.get(measure).zip(second.get(measure)))
        .collect::<Option<Vec<_>>>();
    let values = values.with_context(|| format!("{} was not measured", measure.name))?;
    let of = |pick: &dyn Fn(f64, f64) -> f64| {
        Summary::of(values.iter().map(|&(first, second)| pick(first, second))).context("no pairs")
    };
    Ok([of(&|first, _| first)?, of(&|_, second| second)?, of(&ratio)?])
}

fn quantity(measure: Measure, value: f64) -> String {
    let (divisor, symbol) = measure.unit.scale(value);
    format!("{} {symbol}", rounded(value / divisor))
}

fn factor(Summary { median, min, max }: Summary) -> String {
    let [median, min, max] = [median, min, max].map(rounded);
    if min == max { format!("{median}×") } else { format!("{median}× ({min}–{max})") }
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
            measures: &[COST, RATE],
            target: Some(target),
            run: |_, _| unreachable!(),
        };
        let readings = |cost: f64| Readings(vec![(COST, cost), (RATE, 1e9 / cost)]);
        let pairs = [(1000.0, 50.0), (800.0, 100.0), (2000.0, 400.0)]
            .map(|(rival, ours)| [readings(rival), readings(ours)]);
        rows(&workload, &pairs).unwrap()
    }

    #[test]
    fn the_ratio_is_the_median_of_the_pairs_in_the_direction_of_better() {
        // The ratio of the medians would be 10.
        assert_eq!(
            table(8.0),
            "| `w` | W | cost | 1.00 µs | 100 ns | 8.00× (5.00–20.0) | 8× |\n\
             | | | rate | 1.00 M/s | 10.0 M/s | 8.00× (5.00–20.0) |  |\n"
        );
    }

    #[test]
    fn a_ratio_just_below_the_target_misses_it() {
        assert!(table(8.001).contains("| 8.001×, **missed** |"));
    }
}
