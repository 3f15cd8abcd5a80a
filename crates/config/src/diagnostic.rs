//! Errors and warnings: collecting them while reading, and showing them afterwards.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::source::{Excerpt, Sources, Span, printable};

/// The most errors reported at once, and the most warnings.
const MOST_REPORTED: usize = 50;

/// Why a configuration cannot be used: every mistake that was found, in the order of the files.
///
/// It displays each with its source line. Values that could be secrets are masked.
#[derive(Clone, PartialEq, Eq)]
pub struct ConfigError {
    diagnostics: Vec<Diagnostic>,
    left_out: usize,
}

/// One error or warning. It displays as one line: `file:line:column: message; advice`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    origin: String,
    place: Option<(Location, Excerpt)>,
    message: String,
    help: Option<String>,
}

/// A place in a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
}

impl ConfigError {
    /// The mistakes: at least one, and at most 50.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }
}

impl Diagnostic {
    /// The path of the file at fault, or the name of the flag.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Where in the file, unless it is about a flag or the file as a whole.
    pub fn location(&self) -> Option<Location> {
        self.place.as_ref().map(|(location, _)| *location)
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What to do about it, where that is not plain from the message.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    fn headline(&self) -> String {
        let Self { origin, message, .. } = self;
        let line = match self.location() {
            Some(Location { line, column }) => format!("{origin}:{line}:{column}: {message}"),
            None => format!("{origin}: {message}"),
        };
        line.chars().map(printable).collect()
    }

    fn render(&self) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(self.headline()));
        if let Some((location, excerpt)) = &self.place {
            let mark = AnnotationKind::Primary.span(excerpt.mark.clone());
            let line = Snippet::source(&excerpt.text).line_start(location.line);
            group = group.element(line.annotation(mark));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        // The excerpt is clipped already, so the renderer is given room for all of it.
        Renderer::plain().term_width(1000).render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline())?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<String> = self.diagnostics.iter().map(Diagnostic::render).collect();
        if self.left_out > 0 {
            parts.push(format!("and {} more", self.left_out));
        }
        f.write_str(&parts.join("\n\n"))
    }
}

// `unwrap`, and a `main` that returns this error, print this form.
impl fmt::Debug for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ConfigError {}

/// A diagnostic in the making. Its texts never quote a value that could be a secret.
#[derive(Debug, PartialEq)]
pub(crate) struct Problem {
    pub(crate) span: Span,
    message: String,
    help: Option<String>,
}

impl Problem {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// The sources read so far, and the problems found in them.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) sources: Sources,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
    left_out: usize,
}

impl Report {
    /// A mistake in a variable counts once, however often that is used.
    pub(crate) fn error(&mut self, problem: Problem) {
        if self.errors.contains(&problem) {
            return;
        }
        if self.errors.len() < MOST_REPORTED {
            self.errors.push(problem);
        } else {
            self.left_out += 1;
        }
    }

    pub(crate) fn warn(&mut self, problem: Problem) {
        if self.warnings.len() < MOST_REPORTED && !self.warnings.contains(&problem) {
            self.warnings.push(problem);
        }
    }

    /// Whether a further error would only be counted.
    pub(crate) fn is_full(&self) -> bool {
        self.errors.len() == MOST_REPORTED
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Whether a part of this value is wrong, in which case what it lacks needs no second error.
    pub(crate) fn has_error_within(&self, outer: Span) -> bool {
        self.errors.iter().map(|error| error.span).any(|span| {
            span.source == outer.source && outer.start <= span.start && span.end <= outer.end
        })
    }

    /// The warnings, if there was no error.
    pub(crate) fn finish(self) -> Result<Vec<Diagnostic>, ConfigError> {
        let place = |mut problems: Vec<Problem>| -> Vec<Diagnostic> {
            problems.sort_by_key(|problem| problem.span);
            let diagnostics = problems.into_iter().map(|problem| Diagnostic {
                origin: self.sources.name(problem.span).to_owned(),
                place: self.sources.locate(problem.span),
                message: problem.message,
                help: problem.help,
            });
            diagnostics.collect()
        };
        if self.errors.is_empty() {
            Ok(place(self.warnings))
        } else {
            Err(ConfigError { diagnostics: place(self.errors), left_out: self.left_out })
        }
    }
}
