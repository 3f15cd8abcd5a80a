//! Tables of keys, and reading a block by one.

use std::collections::BTreeMap;

use super::field::Field;
use crate::diagnostic::{Problem, Report};
use crate::source::{Span, clip};
use crate::syntax::{Entry, Kind, Value};

/// One key of a block that is read into a `T`.
pub(super) struct Key<T> {
    /// Its name, and then its aliases.
    pub(super) names: &'static [&'static str],
    pub(super) rule: Rule<T>,
    /// Whether text after this key could be a secret. Only the top level's table is asked.
    pub(super) masked: bool,
}

pub(super) type Setter<T> = fn(&mut T, &mut Field<'_>) -> Result<(), Problem>;

pub(super) enum Rule<T> {
    Served(Setter<T>),
    /// It asks for a feature that gnatwire lacks, unless the value says to do without.
    Refused {
        feature: &'static str,
        is_off: fn(&Value) -> bool,
    },
    /// It changes nothing that a client could see, for the reason given.
    Ignored(&'static str),
}

impl<T> Key<T> {
    pub(super) const fn served(names: &'static [&'static str], set: Setter<T>) -> Self {
        Self { names, rule: Rule::Served(set), masked: false }
    }

    pub(super) const fn refused(
        names: &'static [&'static str],
        feature: &'static str,
        is_off: fn(&Value) -> bool,
    ) -> Self {
        Self { names, rule: Rule::Refused { feature, is_off }, masked: true }
    }

    pub(super) const fn ignored(names: &'static [&'static str], reason: &'static str) -> Self {
        Self { names, rule: Rule::Ignored(reason), masked: true }
    }

    /// A served key whose value errors do not show, unless its setter reads it as a harmless one.
    pub(super) const fn masked(names: &'static [&'static str], set: Setter<T>) -> Self {
        Self { names, rule: Rule::Served(set), masked: true }
    }
}

/// An assignment that fits on a row of the table.
pub(super) fn set<T>(setting: &mut T, value: T) -> Result<(), Problem> {
    *setting = value;
    Ok(())
}

/// As [`set`], where `None` leaves the default.
pub(super) fn set_given<T>(setting: &mut T, value: Option<T>) -> Result<(), Problem> {
    value.map_or(Ok(()), |value| set(setting, value))
}

/// As [`set`], for a list that several keys add to.
#[cfg(feature = "cluster")]
pub(super) fn add<T>(setting: &mut Vec<T>, values: Vec<T>) -> Result<(), Problem> {
    setting.extend(values);
    Ok(())
}

/// Where each key that was given has its value, by the key's first name.
pub(super) type Places = BTreeMap<&'static str, Span>;

/// Applies `entries` to `target` in order, and reports each that is wrong. Of a key given twice,
/// in any case or by any alias, only the last counts.
pub(super) fn read_block<T>(
    keys: &[Key<T>],
    entries: &[Entry],
    target: &mut T,
    report: &mut Report,
) -> Places {
    let mut given: Vec<(&Key<T>, &Entry)> = Vec::new();
    for entry in entries {
        let Some(key) = find(keys, &entry.key) else {
            if !entry.referenced {
                // Advice takes time, which an error that is not shown does not need.
                let candidates = if report.is_full() { &[] } else { keys };
                report.error(unknown(candidates, entry));
            }
            continue;
        };
        if let Some(position) = given.iter().position(|(other, _)| other.names == key.names)
            && let Some(problem) = entry.repeats(given.remove(position).1)
        {
            report.warn(problem);
        }
        given.push((key, entry));
    }
    for (key, entry) in &given {
        apply(key, entry, target, report);
    }
    given.into_iter().map(|(key, entry)| (key.names[0], entry.value.span)).collect()
}

fn apply<T>(key: &Key<T>, entry: &Entry, target: &mut T, report: &mut Report) {
    let name = &entry.key;
    match key.rule {
        _ if matches!(entry.value.kind, Kind::Invalid) => {}
        Rule::Served(set) => {
            if let Err(problem) = set(target, &mut Field { name, value: &entry.value, report }) {
                report.error(problem);
            }
        }
        Rule::Refused { is_off, .. } if is_off(&entry.value) => {}
        Rule::Refused { feature, .. } => {
            let message = format!("{name:?} is not supported: gnatwire has no {feature}");
            report.error(Problem::new(entry.span, message));
        }
        Rule::Ignored(reason) => {
            report.warn(Problem::new(entry.span, format!("{name:?} has no effect: {reason}")));
        }
    }
}

fn unknown<T>(keys: &[Key<T>], entry: &Entry) -> Problem {
    let problem = Problem::new(entry.span, format!("unknown key {:?}", clip(&entry.key)));
    match nearest(keys, &entry.key) {
        Some((_, name)) => problem.help(format!("did you mean {name:?}?")),
        None if entry.key.eq_ignore_ascii_case("include") => {
            problem.help("write `include PATH`, without `:` or `=`")
        }
        None if !entry.key.contains(char::is_lowercase) => {
            problem.help("if it is a variable, nothing uses it")
        }
        None => problem,
    }
}

pub(super) fn find<'a, T>(keys: &'a [Key<T>], name: &str) -> Option<&'a Key<T>> {
    keys.iter().find(|key| key.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
}

/// The key that `typed` is most likely a slip for: a few letters off, or else cut short.
pub(super) fn nearest<'a, T>(
    keys: &'a [Key<T>],
    typed: &str,
) -> Option<(&'a Key<T>, &'static str)> {
    if typed.len() > 40 {
        return None;
    }
    let typed = typed.to_lowercase().replace(['-', ' '], "_");
    let names = || keys.iter().flat_map(|key| key.names.iter().map(move |name| (key, *name)));
    let tolerance = (typed.len() / 4).max(1);
    names()
        .filter(|(_, name)| name.len().abs_diff(typed.len()) <= tolerance)
        .map(|(key, name)| (strsim::osa_distance(&typed, name), key, name))
        .filter(|(distance, ..)| *distance <= tolerance)
        .min_by_key(|(distance, ..)| *distance)
        .map(|(_, key, name)| (key, name))
        .or_else(|| {
            let part = |name: &str| name.starts_with(&typed) || name.ends_with(&typed);
            names().find(|(_, name)| typed.len() >= 4 && part(name))
        })
}
