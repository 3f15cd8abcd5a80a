//! Reading one key's value as the type that the key calls for.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use gnatwire_subject::Filter;

use super::quantity;
use super::secrecy::{is_key_material, looks_secret};
use super::table::{self, Key, Places};
use crate::diagnostic::{Problem, Report};
use crate::source::{Span, clip};
use crate::syntax::{Entry, Kind, Value};

/// A value, and where it was written.
#[derive(Clone)]
pub(super) struct Placed<T> {
    pub(super) value: T,
    pub(super) span: Span,
}

impl<T> Placed<Option<T>> {
    pub(super) fn transpose(self) -> Option<Placed<T>> {
        Some(Placed { value: self.value?, span: self.span })
    }
}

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

    pub(super) fn span(&self) -> Span {
        self.value.span
    }

    /// A mistake in this value.
    pub(super) fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.span(), message)
    }

    pub(super) fn warn(&mut self, message: impl Into<String>) {
        self.report.warn(self.problem(message));
    }

    pub(super) fn is_block(&self) -> bool {
        matches!(self.value.kind, Kind::Block(_))
    }

    /// Reads a single value with `parse`, or says that it must be `what`. Errors may show it.
    pub(super) fn read<T>(
        &mut self,
        what: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, Problem> {
        if matches!(&self.value.kind, Kind::Text(text) if !looks_secret(text)) {
            self.report.sources.reveal(self.span());
        }
        self.read_secret(what, parse)
    }

    /// As [`Self::read`], for a value that errors must not show.
    pub(super) fn read_secret<T>(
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

    /// As [`Self::text`], for a value that errors must not show.
    #[cfg(feature = "auth")]
    pub(super) fn secret(&self) -> Result<Option<String>, Problem> {
        self.read_secret("text", |text| Some((!text.is_empty()).then(|| text.to_owned())))
    }

    /// Text that is not empty.
    pub(super) fn name(&mut self) -> Result<String, Problem> {
        self.read("a name", |text| (!text.is_empty()).then(|| text.to_owned()))
    }

    /// A subject, which may have wildcards.
    pub(super) fn filter(&mut self) -> Result<Filter, Problem> {
        self.read("a subject, such as \"orders.*\"", |text| text.parse().ok())
    }

    /// What `read` gives, with its place, for a check that has to wait for other keys.
    pub(super) fn placed<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Problem>,
    ) -> Result<Placed<T>, Problem> {
        Ok(Placed { value: read(self)?, span: self.span() })
    }

    /// Text, where empty text is the same as leaving the key out.
    pub(super) fn text(&mut self) -> Result<Option<String>, Problem> {
        self.read("text", |text| Some((!text.is_empty()).then(|| text.to_owned())))
    }

    pub(super) fn path(&mut self) -> Result<Option<PathBuf>, Problem> {
        let path = self.text()?;
        if path.as_deref().is_some_and(is_key_material) {
            return Err(self.must_be("the path of a file, and not what the file holds"));
        }
        if path.as_ref().is_some_and(|path| path.contains(char::is_control)) {
            let problem = self.must_be("a path without control characters");
            return Err(problem.help(r"\n, \r and \t are escapes, except in 'single quotes'"));
        }
        Ok(path.map(PathBuf::from))
    }

    pub(super) fn switch(&mut self) -> Result<bool, Problem> {
        self.read("true or false", switch)
    }

    /// A size or a count that cannot be negative.
    pub(super) fn number<T: TryFrom<i64>>(&mut self) -> Result<T, Problem> {
        let number = self.integer()?;
        T::try_from(number)
            .map_err(|_| self.must_be(if number < 0 { "zero or more" } else { "smaller" }))
    }

    /// A size or a count, where a negative one means the same as zero.
    pub(super) fn limit<T: TryFrom<i64>>(&mut self) -> Result<T, Problem> {
        T::try_from(self.integer()?.max(0)).map_err(|_| self.must_be("smaller"))
    }

    /// A size or a count, where a negative one means no limit and zero allows nothing.
    pub(super) fn capacity<T: TryFrom<i64>>(&mut self) -> Result<Option<T>, Problem> {
        if self.integer()? < 0 { Ok(None) } else { self.number().map(Some) }
    }

    fn integer(&mut self) -> Result<i64, Problem> {
        self.read("a whole number, such as 500, 64K or 8MB", quantity::integer)
    }

    pub(super) fn duration(&mut self) -> Result<Duration, Problem> {
        self.read("a duration, such as \"500ms\", \"30s\" or \"1h30m\"", quantity::duration)
    }

    /// A duration or a number of seconds, which may have a fraction. Zero is the default.
    pub(super) fn timeout(&mut self) -> Result<Option<Duration>, Problem> {
        let time = self.read("a number of seconds, or a duration such as \"500ms\"", |text| {
            let is_number = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            quantity::duration(&format!("{text}{}", if is_number { "s" } else { "" }))
        })?;
        Ok(nonzero(time))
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
        let pairs = self
            .entries()?
            .iter()
            .filter_map(|entry| Some((entry.key.clone(), self.element(&entry.value)?.to_owned())));
        Ok(pairs.collect())
    }

    /// A block of the keys in `table`.
    pub(super) fn block<T>(&mut self, table: &[Key<T>], target: &mut T) -> Result<Places, Problem> {
        Ok(table::read_block(table, self.entries()?, target, self.report))
    }

    /// A block of the keys in `table`, read over the defaults.
    pub(super) fn fresh<T: Default>(&mut self, table: &[Key<T>]) -> Result<(T, Places), Problem> {
        let mut target = T::default();
        let places = self.block(table, &mut target)?;
        Ok((target, places))
    }

    /// Reads each value of a list, or a single one. Those that are wrong are reported and left out.
    pub(super) fn each<T>(
        &mut self,
        mut read: impl FnMut(&mut Field<'_>) -> Result<T, Problem>,
    ) -> Vec<T> {
        let (name, values) = match &self.value.kind {
            Kind::List(values) => (format!("each value in {}", self.name), values.as_slice()),
            _ => (self.name.to_owned(), std::slice::from_ref(self.value)),
        };
        values.iter().filter_map(|value| self.inner(&name, value, &mut read)).collect()
    }

    /// As [`Self::each`], for a block whose keys are of the user's choosing.
    pub(super) fn each_entry<T>(
        &mut self,
        mut read: impl FnMut(&Entry, &mut Field<'_>) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        let read = self.entries()?.iter().filter_map(|entry| {
            self.inner(&format!("{:?}", clip(&entry.key)), &entry.value, |field| read(entry, field))
        });
        Ok(read.collect())
    }

    fn inner<T>(
        &mut self,
        name: &str,
        value: &Value,
        read: impl FnOnce(&mut Field<'_>) -> Result<T, Problem>,
    ) -> Option<T> {
        if matches!(value.kind, Kind::Invalid) {
            return None;
        }
        let result = read(&mut Field { name, value, report: self.report });
        result.map_err(|problem| self.report.error(problem)).ok()
    }

    fn entries(&self) -> Result<&'a [Entry], Problem> {
        match &self.value.kind {
            Kind::Block(entries) => Ok(entries),
            _ => Err(self.must_be("a block, such as { key: value }")),
        }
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

/// For the keys of which zero means no limit, or the default.
pub(super) fn nonzero<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}
