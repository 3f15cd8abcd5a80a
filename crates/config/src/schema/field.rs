//! Reading one key's value as the type that the key calls for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::quantity;
use crate::diagnostic::{Problem, Report};
use crate::syntax::{Kind, Value};

pub(super) struct Field<'a> {
    /// The key as it was written.
    pub(super) name: &'a str,
    pub(super) value: &'a Value,
    /// For a list or a block, which may have several mistakes.
    pub(super) report: &'a mut Report,
}

impl<'a> Field<'a> {
    pub(super) fn must_be(&self, what: &str) -> Problem {
        let problem = Problem::new(self.value.span, format!("{} must be {what}", self.name));
        match &self.value.kind {
            Kind::Text(text) if text.contains('#') => problem.help("put a space before a comment"),
            Kind::Text(text) if text.contains('$') => {
                problem.help("a variable is replaced only if it is the whole value, unquoted")
            }
            _ => problem,
        }
    }

    /// Reads a single value with `parse`, or says that it must be `what`.
    pub(super) fn read<T>(
        &self,
        what: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, Problem> {
        match &self.value.kind {
            Kind::Text(text) => parse(text),
            _ => None,
        }
        .ok_or_else(|| self.must_be(what))
    }

    /// Text, where empty text is the same as leaving the key out.
    pub(super) fn text(&self) -> Result<Option<String>, Problem> {
        self.read("text", |text| Some((!text.is_empty()).then(|| text.to_owned())))
    }

    pub(super) fn path(&self) -> Result<Option<PathBuf>, Problem> {
        let path = self.text()?;
        if path.as_ref().is_some_and(|path| path.contains(char::is_control)) {
            let problem = self.must_be("a path without control characters");
            return Err(problem.help(r"\n, \r and \t are escapes, except in 'single quotes'"));
        }
        Ok(path.map(PathBuf::from))
    }

    pub(super) fn switch(&self) -> Result<bool, Problem> {
        self.read("true or false", switch)
    }

    /// A size or a count that cannot be negative.
    pub(super) fn number<T: TryFrom<i64>>(&self) -> Result<T, Problem> {
        let number = self.integer()?;
        T::try_from(number)
            .map_err(|_| self.must_be(if number < 0 { "zero or more" } else { "smaller" }))
    }

    /// A size or a count, where a negative one means the same as zero.
    pub(super) fn limit<T: TryFrom<i64>>(&self) -> Result<T, Problem> {
        T::try_from(self.integer()?.max(0)).map_err(|_| self.must_be("smaller"))
    }

    fn integer(&self) -> Result<i64, Problem> {
        self.read("a whole number, such as 500, 64K or 8MB", quantity::integer)
    }

    pub(super) fn duration(&self) -> Result<Duration, Problem> {
        self.read("a duration, such as \"500ms\", \"30s\" or \"1h30m\"", quantity::duration)
    }

    /// A list of texts, or a single one.
    pub(super) fn texts(&mut self) -> Vec<&'a str> {
        let values = match &self.value.kind {
            Kind::List(values) => values.as_slice(),
            _ => std::slice::from_ref(self.value),
        };
        values.iter().filter_map(|value| self.element(value)).collect()
    }

    /// A block of texts, under keys of the user's choosing.
    pub(super) fn pairs(&mut self) -> Result<BTreeMap<String, String>, Problem> {
        let Kind::Block(entries) = &self.value.kind else {
            return Err(self.must_be("a block, such as { key: value }"));
        };
        let pairs = entries
            .iter()
            .filter_map(|entry| Some((entry.key.clone(), self.element(&entry.value)?.to_owned())));
        Ok(pairs.collect())
    }

    /// A block of the keys in `table`.
    #[cfg(feature = "jetstream")]
    pub(super) fn block<T>(
        &mut self,
        table: &[super::table::Key<T>],
        target: &mut T,
    ) -> Result<(), Problem> {
        let Kind::Block(entries) = &self.value.kind else {
            return Err(self.must_be("a block, such as { key: value }"));
        };
        super::table::read_block(table, entries, target, self.report);
        Ok(())
    }

    fn element(&mut self, value: &'a Value) -> Option<&'a str> {
        match &value.kind {
            Kind::Text(text) => return Some(text),
            Kind::Invalid => {}
            Kind::List(_) | Kind::Block(_) => {
                let message = format!("each value in {} must be text", self.name);
                self.report.error(Problem::new(value.span, message));
            }
        }
        None
    }
}

pub(super) fn switch(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["true", "yes", "on", "enabled", "enable"]) {
        Some(true)
    } else {
        among(["false", "no", "off", "disabled", "disable"]).then_some(false)
    }
}
