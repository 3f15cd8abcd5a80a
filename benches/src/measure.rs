//! The quantities that workloads measure, and how they are shown.

use std::fmt;

/// A named quantity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Measure {
    pub(crate) name: &'static str,
    pub(crate) unit: Unit,
}

impl Measure {
    pub(crate) const fn time(name: &'static str) -> Self {
        Self { name, unit: Unit::Nanoseconds }
    }
}

/// What a reading counts, which also decides whether more is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Nanoseconds,
    Bytes,
    PerSecond,
    /// Of something that should not happen.
    Count,
}

impl Unit {
    /// How many times better `ours` is than `theirs`.
    pub(crate) fn advantage(self, ours: f64, theirs: f64) -> f64 {
        match self {
            Self::Nanoseconds | Self::Bytes | Self::Count => theirs / ours,
            Self::PerSecond => ours / theirs,
        }
    }

    /// The divisor and symbol that suit `value`.
    pub(crate) fn scale(self, value: f64) -> (f64, &'static str) {
        let [smallest, larger @ ..] = match self {
            Self::Nanoseconds => [(1.0, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s")],
            Self::Bytes => [(1.0, "B"), (1e3, "kB"), (1e6, "MB"), (1e9, "GB")],
            Self::PerSecond => [(1.0, "/s"), (1e3, "k/s"), (1e6, "M/s"), (1e9, "G/s")],

            Self::Count => [(1.0, "times"); 4],
        };
        larger.into_iter().rfind(|(divisor, _)| value >= *divisor).unwrap_or(smallest)
    }
}

/// `value` to three significant digits, with at most two decimals.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

/// What one run measured.
#[derive(Debug)]
pub(crate) struct Readings(pub(crate) Vec<(Measure, f64)>);

impl Readings {
    pub(crate) fn get(&self, wanted: Measure) -> Option<f64> {
        self.0.iter().find(|(measure, _)| *measure == wanted).map(|(_, value)| *value)
    }
}

impl fmt::Display for Readings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (measure, value)) in self.0.iter().enumerate() {
            let (divisor, symbol) = measure.unit.scale(*value);
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{} {} {symbol}", measure.name, rounded(value / divisor))?;
        }
        Ok(())
    }
}
