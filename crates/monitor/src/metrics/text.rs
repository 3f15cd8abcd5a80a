//! Prometheus's text format.

use std::fmt::{Display, Write};

#[derive(Default)]
pub(super) struct Text(pub String);

/// The labels of a series, written out once for all of its metrics.
#[derive(Default, Clone)]
pub(super) struct Labels(String);

/// A metric's name after `gnatwire_`, its help, and its value for one `T`, if that has one. A name
/// that ends in `_total` is a counter's.
pub(super) type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

impl Labels {
    pub(super) fn with(mut self, name: &str, value: &str) -> Self {
        self.0.extend([if self.0.is_empty() { "" } else { "," }, name, "=\""]);
        for character in value.chars() {
            match character {
                '\\' | '"' => self.0.extend(['\\', character]),
                '\n' => self.0.push_str("\\n"),
                _ => self.0.push(character),
            }
        }
        self.0.push('"');
        self
    }
}

impl Text {
    fn heading(&mut self, name: &str, help: &str, kind: &str) {
        self.0.extend([
            "# HELP gnatwire_",
            name,
            " ",
            help,
            "\n# TYPE gnatwire_",
            name,
            " ",
            kind,
            "\n",
        ]);
    }

    fn sample(&mut self, name: &str, Labels(labels): &Labels, value: impl Display) {
        self.0.extend(["gnatwire_", name]);
        if !labels.is_empty() {
            self.0.extend(["{", labels, "}"]);
        }
        // A `String` takes all that is written to it.
        let _ = writeln!(self.0, " {value}");
    }

    /// Each of `metrics` for each of `rows`.
    pub(super) fn table<T>(&mut self, metrics: &[Metric<T>], rows: &[(Labels, T)]) {
        for (name, help, value) in metrics {
            let mut samples =
                rows.iter().filter_map(|(labels, row)| Some((labels, value(row)?))).peekable();
            if samples.peek().is_some() {
                self.heading(
                    name,
                    help,
                    if name.ends_with("_total") { "counter" } else { "gauge" },
                );
            }
            for (labels, value) in samples {
                // Most are whole, and those are quicker to write.
                match value as u64 {
                    whole if whole as f64 == value => self.sample(name, labels, whole),
                    _ => self.sample(name, labels, value),
                }
            }
        }
    }

    #[cfg(feature = "jetstream")]
    pub(super) fn histogram(
        &mut self,
        name: &str,
        help: &str,
        times: &gnatwire_jetstream::Latencies,
    ) {
        self.heading(name, help, "histogram");
        let bounds =
            times.within.iter().map(|(bound, count)| (bound.as_secs_f64().to_string(), *count));
        for (bound, count) in bounds.chain([("+Inf".to_owned(), times.count)]) {
            self.sample(&format!("{name}_bucket"), &Labels::default().with("le", &bound), count);
        }
        self.sample(&format!("{name}_sum"), &Labels::default(), times.total.as_secs_f64());
        self.sample(&format!("{name}_count"), &Labels::default(), times.count);
    }
}
