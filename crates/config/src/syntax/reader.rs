//! Opens files, and replaces includes and variables by what they stand for.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::encoding::decode;
use super::parser::{Expression, Form, Item, MayShow, Parser, too_deep};
use super::{DEEPEST, Entry, Kind, Value};
use crate::diagnostic::{Problem, Report};
use crate::source::{Span, clip};

/// The most bytes in a file and all that it includes.
const MOST_BYTES: usize = 16 << 20;
const MOST_FILES: usize = 4096;
/// How long a chain of includes may be, or of environment variables that name each other.
const LONGEST_CHAIN: usize = 16;
/// The most memory that copies of variables may take. Ten short lines can ask for terabytes.
const MOST_EXPANSION: usize = 64 << 20;

/// An `Err` is a mistake, already reported, that leaves the tree incomplete.
type Resolved<T> = Result<T, Incomplete>;
struct Incomplete;

/// A block being read. Its entries so far are the variables in it.
#[derive(Default)]
struct Scope {
    entries: Vec<Option<Entry>>,
    positions: HashMap<String, usize>,
}

struct OpenFile {
    /// As it was named: includes are relative to that, and not to the target of a link.
    path: PathBuf,
    identity: PathBuf,
}

pub(crate) struct Reader<'a> {
    report: &'a mut Report,
    environment: &'a dyn Fn(&str) -> Option<String>,
    may_show: MayShow,
    scopes: Vec<Scope>,
    open_files: Vec<OpenFile>,
    /// The environment variables being expanded, each with where the file refers to it.
    expanding: Vec<(String, Span)>,
    depth: usize,
    files: usize,
    bytes: usize,
    expansion: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(
        report: &'a mut Report,
        environment: &'a dyn Fn(&str) -> Option<String>,
        may_show: MayShow,
    ) -> Self {
        Self {
            report,
            environment,
            may_show,
            scopes: Vec::new(),
            open_files: Vec::new(),
            expanding: Vec::new(),
            depth: 0,
            files: 0,
            bytes: 0,
            expansion: 0,
        }
    }

    /// The entries of a file. `None` means that a reported error kept part of it from being read.
    pub(crate) fn file(mut self, path: &Path) -> Option<Vec<Entry>> {
        let name = path.display().to_string();
        let whole = self.report.sources.add_name(&name);
        let entries = match self.open(path) {
            Ok(text) => self.document(&name, text),
            Err(why) => self.fail(Problem::new(whole, format!("cannot be read: {why}"))),
        };
        if entries.as_ref().is_ok_and(Vec::is_empty) {
            self.report.warn(Problem::new(whole, "the file has no settings"));
        }
        entries.ok()
    }

    /// The entries of a text, as for [`Self::file`].
    pub(crate) fn text(mut self, text: &str) -> Option<Vec<Entry>> {
        const NAME: &str = "<text>";
        match self.admit(text.as_bytes()) {
            Ok(text) => self.document(NAME, text).ok(),
            Err(why) => {
                let whole = self.report.sources.add_name(NAME);
                self.fail(Problem::new(whole, format!("cannot be read: {why}"))).ok()
            }
        }
    }

    fn open(&mut self, path: &Path) -> Result<Arc<str>, String> {
        if cfg!(fuzzing) {
            return Err("no file is read while fuzzing".to_owned());
        }
        // A pipe has no canonical path.
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.open_files.iter().any(|file| file.identity == identity) {
            return Err("it includes itself".to_owned());
        }
        if self.open_files.len() > LONGEST_CHAIN {
            return Err(format!("includes nest more than {LONGEST_CHAIN} deep"));
        }
        if self.files == MOST_FILES {
            return Err(format!("a configuration may have at most {MOST_FILES} files"));
        }
        self.files += 1;
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        let text = self.admit(&bytes)?;
        self.open_files.push(OpenFile { path: path.to_owned(), identity });
        Ok(text)
    }

    fn admit(&mut self, bytes: &[u8]) -> Result<Arc<str>, String> {
        self.bytes += bytes.len();
        if self.bytes > MOST_BYTES {
            return Err(format!("a configuration may have at most {} MiB", MOST_BYTES >> 20));
        }
        Ok(decode(bytes)?.into())
    }

    fn document(&mut self, name: &str, text: Arc<str>) -> Resolved<Vec<Entry>> {
        let source = self.report.sources.add(name, Arc::clone(&text));
        let items = Parser::new(source, &text, self.may_show, self.report).file();
        self.block(items.ok_or(Incomplete)?)
    }

    fn include(&mut self, path: &str, span: Span) -> Resolved<Vec<Entry>> {
        let folder = self.open_files.last().and_then(|file| file.path.parent());
        let path = folder.unwrap_or(Path::new("")).join(path);
        let name = path.display().to_string();
        let text = match self.open(&path) {
            Ok(text) => text,
            Err(why) => {
                return self.fail(Problem::new(span, format!("cannot include {name}: {why}")));
            }
        };
        // As in nats-server, an included file does not see the variables of the including one.
        let scopes = std::mem::take(&mut self.scopes);
        let expanding = std::mem::take(&mut self.expanding);
        let entries = self.document(&name, text);
        (self.scopes, self.expanding) = (scopes, expanding);
        self.open_files.pop();
        entries
    }

    fn block(&mut self, items: Vec<Item>) -> Resolved<Vec<Entry>> {
        self.scopes.push(Scope::default());
        for item in items {
            match item {
                Item::Pair { key, span, value } => {
                    let value = self.value(value)?;
                    self.define(Entry { key, span: self.place(span), value, referenced: false });
                }
                Item::Include { path, span } => {
                    for entry in self.include(&path, self.place(span))? {
                        self.define(entry);
                    }
                }
            }
        }
        let entries = self.scopes.pop().unwrap_or_default().entries;
        let mut entries = Vec::from_iter(entries.into_iter().flatten());
        entries.shrink_to_fit();
        Ok(entries)
    }

    /// Adds an entry to the innermost block, in place of any earlier one with its key.
    fn define(&mut self, mut entry: Entry) {
        let Some(scope) = self.scopes.last_mut() else { return };
        let position = scope.positions.insert(entry.key.clone(), scope.entries.len());
        if let Some(earlier) = position.and_then(|position| scope.entries[position].take()) {
            entry.referenced |= earlier.referenced;
            if let Some(problem) = entry.repeats(&earlier) {
                self.report.warn(problem);
            }
        }
        scope.entries.push(Some(entry));
    }

    fn value(&mut self, expression: Expression) -> Resolved<Value> {
        let span = self.place(expression.span);
        let kind = match expression.form {
            Form::Text(text) => Kind::Text(text),
            Form::Invalid => Kind::Invalid,
            Form::Variable { name, may_show } => self.variable(name, may_show, span)?,
            Form::Block(items) => Kind::Block(self.nested(span, |reader| reader.block(items))?),
            Form::List(values) => Kind::List(self.nested(span, |reader| {
                values.into_iter().map(|value| reader.value(value)).collect()
            })?),
        };
        Ok(Value { span, kind })
    }

    fn nested<T>(
        &mut self,
        span: Span,
        read: impl FnOnce(&mut Self) -> Resolved<T>,
    ) -> Resolved<T> {
        if self.depth == DEEPEST {
            return self.fail(too_deep(span));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn variable(&mut self, name: String, may_show: bool, span: Span) -> Resolved<Kind> {
        let defined = self.scopes.iter_mut().rev().find_map(|scope| {
            let position = *scope.positions.get(&name)?;
            scope.entries[position].as_mut()
        });
        if let Some(entry) = defined {
            entry.referenced = true;
            let kind = entry.value.kind.clone();
            let (bytes, depth) = measure(&kind);
            if self.depth + depth > DEEPEST {
                return self.fail(too_deep(span));
            }
            self.spend(bytes, span)?;
            return Ok(kind);
        }
        // A name from the environment may be a piece of a secret, as one with odd characters may.
        let shown = may_show && self.expanding.is_empty();
        let problem = match (self.environment)(&name) {
            Some(text) => return self.expand_environment(name, &text, span),
            None if shown => Problem::new(span, format!("variable ${} is not set", clip(&name)))
                .help("define it earlier in this file, or in the environment"),
            None => Problem::new(span, "this refers to a variable that is not set")
                .help("quote a value that starts with `$`"),
        };
        self.report.error(problem);
        Ok(Kind::Invalid)
    }

    /// The text of an environment variable is read as a value in a file is. Plain text that is
    /// not one value, such as two words, stands as it is.
    fn expand_environment(&mut self, name: String, text: &str, span: Span) -> Resolved<Kind> {
        if self.expanding.len() == LONGEST_CHAIN || self.expanding.iter().any(|(n, _)| *n == name) {
            let message = "environment variables refer to each other in a circle, or too deeply";
            return self.fail(Problem::new(span, message));
        }
        self.spend(text.len() + size_of::<Value>(), span)?;
        let mut unshown = Report::default();
        match Parser::new(span.source, text, |_, _| true, &mut unshown).lone_value() {
            Some(expression) => {
                self.expanding.push((name, span));
                let value = self.value(expression);
                self.expanding.pop();
                Ok(value?.kind)
            }
            None if text.trim_start().starts_with(['{', '[', '"', '\'']) => {
                let message = "this environment variable holds a malformed string, list or block";
                self.report.error(Problem::new(span, message));
                Ok(Kind::Invalid)
            }
            None => Ok(Kind::Text(text.to_owned())),
        }
    }

    /// Whatever comes from the environment is placed at the reference to it, and so never shown.
    fn place(&self, span: Span) -> Span {
        self.expanding.first().map_or(span, |(_, reference)| *reference)
    }

    fn spend(&mut self, bytes: usize, span: Span) -> Resolved<()> {
        self.expansion += bytes;
        if self.expansion > MOST_EXPANSION {
            let message = format!("variables expand to more than {} MiB", MOST_EXPANSION >> 20);
            return self.fail(Problem::new(span, message));
        }
        Ok(())
    }

    fn fail<T>(&mut self, problem: Problem) -> Resolved<T> {
        self.report.error(problem);
        Err(Incomplete)
    }
}

impl Entry {
    /// The warning for setting a key twice. Overriding an included file is usual, and so is giving
    /// a variable a new value.
    pub(crate) fn repeats(&self, earlier: &Self) -> Option<Problem> {
        let meant =
            self.span.source != earlier.span.source || self.referenced || earlier.referenced;
        let message =
            || format!("{:?} is set again; the earlier value is dropped", clip(&self.key));
        (!meant).then(|| Problem::new(self.span, message()))
    }
}

/// The memory that a value takes, and how deep it nests.
fn measure(kind: &Kind) -> (usize, usize) {
    let add = |(bytes, depth): (usize, usize), (more, inner): (usize, usize)| {
        (bytes + more, depth.max(inner + 1))
    };
    let own = size_of::<Entry>();
    match kind {
        Kind::Invalid => (own, 0),
        Kind::Text(text) => (own + text.len(), 0),
        Kind::List(values) => values.iter().map(|value| measure(&value.kind)).fold((own, 1), add),
        Kind::Block(entries) => {
            let keys: usize = entries.iter().map(|entry| entry.key.len()).sum();
            entries.iter().map(|entry| measure(&entry.value.kind)).fold((own + keys, 1), add)
        }
    }
}
