//! One text's tree, with includes and variables still as written.
//!
//! After a mistake the parser goes on at the next line, if it can tell that it will be in the same
//! block there. It also notes which parts of the text could be secrets, since only it knows where
//! a value starts and ends.

use std::ops::Range;

use nom::Offset;

use super::DEEPEST;
use super::escape::{EscapeError, unescape};
use super::token::{self, Token};
use crate::diagnostic::{Problem, Report};
use crate::source::{SourceId, Span};

/// The most entries and list items in a file with its includes. Each takes some 200 bytes.
const MOST_ELEMENTS: usize = 1 << 20;
const QUOTE_IT: &str = "quote a value that holds a space or any of , ; ] }";

pub(super) struct Expression {
    pub(super) span: Span,
    pub(super) form: Form,
}

pub(super) enum Form {
    Text(String),
    Variable { name: String, may_show: bool },
    List(Vec<Expression>),
    Block(Vec<Item>),
    Invalid,
}

pub(super) enum Item {
    Pair { key: String, span: Span, value: Expression },
    Include { path: String, span: Span },
}

/// What stands after a key.
#[derive(Clone, Copy)]
pub(crate) enum Written<'a> {
    Text(&'a str),
    /// The name after a `$`. It may be an unquoted password.
    Variable(&'a str),
}

/// Whether messages may show what is written after this key.
pub(crate) type MayShow = fn(&str, Written<'_>) -> bool;

/// An `Err` is a mistake that cannot be read past.
type Parsed<T> = Result<T, Problem>;

pub(super) struct Parser<'a> {
    source: SourceId,
    text: &'a str,
    rest: &'a str,
    depth: usize,
    may_show: MayShow,
    hidden: Vec<Range<usize>>,
    report: &'a mut Report,
}

impl<'a> Parser<'a> {
    pub(super) fn new(
        source: SourceId,
        text: &'a str,
        may_show: MayShow,
        report: &'a mut Report,
    ) -> Self {
        Self { source, text, rest: text, depth: 0, may_show, hidden: Vec::new(), report }
    }

    /// Reads a whole file, or reports why not.
    pub(super) fn file(mut self) -> Option<Vec<Item>> {
        let items = self.top_level();
        self.hidden.push(self.offset()..self.text.len());
        self.report.sources.hide(self.source, self.hidden);
        items.map_err(|problem| self.report.error(problem)).ok()
    }

    /// Reads a text that is one value and nothing else.
    pub(super) fn lone_value(mut self) -> Option<Expression> {
        self.take(token::spaces);
        let value = self.value("").ok()?;
        self.skip_gap();
        (self.rest.is_empty() && !self.report.has_errors()).then_some(value)
    }

    fn top_level(&mut self) -> Parsed<Vec<Item>> {
        let mut items = Vec::new();
        loop {
            self.next_element()?;
            match self.peek() {
                None => return Ok(items),
                // JSON's outer braces.
                Some('{') => items.append(&mut self.block()?),
                // nats-server lets this pass, so working files have it.
                Some('}') => {
                    let brace = self.take_char();
                    self.report.warn(Problem::new(brace, "this `}` closes nothing"));
                }
                Some(_) => items.extend(self.item()?),
            }
        }
    }

    fn block(&mut self) -> Parsed<Vec<Item>> {
        self.bracketed('}', Self::item)
    }

    fn list(&mut self, key: &str) -> Parsed<Vec<Expression>> {
        self.bracketed(']', |parser| {
            let value = parser.value(key)?;
            parser.end_of_value(key, value).map(Some)
        })
    }

    fn bracketed<T>(
        &mut self,
        closer: char,
        mut element: impl FnMut(&mut Self) -> Parsed<Option<T>>,
    ) -> Parsed<Vec<T>> {
        let opener = self.take_char();
        if self.depth == DEEPEST {
            return Err(too_deep(opener));
        }
        self.depth += 1;
        let mut elements = Vec::new();
        loop {
            self.next_element()?;
            match self.peek() {
                Some(c) if c == closer => break,
                None | Some('}' | ']') => {
                    return Err(Problem::new(opener, format!("this has no closing `{closer}`")));
                }
                Some(_) => elements.extend(element(self)?),
            }
        }
        self.take_char();
        self.depth -= 1;
        elements.shrink_to_fit();
        Ok(elements)
    }

    fn item(&mut self) -> Parsed<Option<Item>> {
        let start = self.offset();
        let quoted = matches!(self.peek(), Some('"' | '\''));
        let key = if quoted {
            self.string()?
        } else if self.rest.starts_with("/*") {
            let problem = Problem::new(self.take_char(), "`/*` does not start a comment");
            return Err(problem.help("start each line of a comment with # or //"));
        } else if let Some(key) = self.take(token::bare_key) {
            self.checked(start, key.to_owned())
        } else {
            return Err(Problem::new(self.take_char(), "expected a key"));
        };
        let span = self.span_from(start);
        let name = key.as_deref().unwrap_or_default();
        let assigned = self.skip_to_value(quoted);
        if !self.at_value() {
            self.missing_value(span);
            let value = Expression { span, form: Form::Invalid };
            // Without `:` or `=` it may be no key at all, and so is not reported as an unknown one.
            return Ok(key.filter(|_| assigned).map(|key| Item::Pair { key, span, value }));
        }
        if !quoted && !assigned && name.eq_ignore_ascii_case("include") {
            return self.include();
        }
        let value = self.value(name)?;
        let value = self.end_of_value(name, value)?;
        Ok(key.map(|key| Item::Pair { key, span, value }))
    }

    /// Goes from a key to its value, and says whether there was a `:` or `=`. The value may be on
    /// a later line where it cannot be mistaken for the next key: in JSON, or if it is bracketed.
    fn skip_to_value(&mut self, quoted_key: bool) -> bool {
        let after_key = self.rest;
        self.take(token::spaces);
        let assigned = self.take(token::assignment).is_some();
        if !assigned {
            self.rest = after_key;
        }
        self.take(token::blanks);
        let same_line = self.rest;
        if !self.at_value() {
            self.skip_gap();
            if !(quoted_key && assigned || matches!(self.peek(), Some('{' | '['))) {
                self.rest = same_line;
            }
        }
        assigned
    }

    /// A comment mark with no space after it starts a value, as in `token: #a1`.
    fn at_value(&self) -> bool {
        let start = &self.rest[..self.rest.ceil_char_boundary(3)];
        token::bare_value(start).is_ok_and(|(_, word)| word != "#" && word != "//")
    }

    fn missing_value(&mut self, key: Span) {
        let before = &self.text[..key.start];
        let starts_line = before.trim_end_matches([' ', '\t']).ends_with('\n') || key.start == 0;
        let mut problem = Problem::new(key, "this key has no value");
        // It may be the rest of a secret, cut off by a comma or by a line end.
        if !starts_line || key.end - key.start > 32 {
            self.hidden.push(key.start..key.end);
            problem = problem.help(QUOTE_IT);
        }
        self.report.error(problem);
    }

    fn include(&mut self) -> Parsed<Option<Item>> {
        let start = self.offset();
        // A bare path has neither escapes nor variables.
        let path = match self.peek() {
            Some('"' | '\'') => self.string()?,
            _ => self.take(token::bare_value).map(str::to_owned),
        };
        let span = self.span_from(start);
        let path = Expression { span, form: path.map_or(Form::Invalid, Form::Text) };
        Ok(match self.end_of_value("include", path)?.form {
            Form::Text(path) => Some(Item::Include { path, span }),
            _ => None,
        })
    }

    fn value(&mut self, key: &str) -> Parsed<Expression> {
        let start = self.offset();
        let form = match self.peek() {
            Some('{') => Form::Block(self.block()?),
            Some('[') => Form::List(self.list(key)?),
            Some('"' | '\'' | '(') => self.string()?.map_or(Form::Invalid, Form::Text),
            _ => self.bare(key)?,
        };
        let span = self.span_from(start);
        let shown = match &form {
            Form::Text(text) => (self.may_show)(key, Written::Text(text)),
            Form::Invalid => (self.may_show)(key, Written::Text(&self.text[start..span.end])),
            Form::Variable { may_show, .. } => *may_show,
            Form::List(_) | Form::Block(_) => true,
        };
        if !shown {
            self.hidden.push(start..span.end);
        }
        Ok(Expression { span, form })
    }

    fn bare(&mut self, key: &str) -> Parsed<Form> {
        let start = self.offset();
        if self.rest.starts_with("${") {
            let problem = Problem::new(self.take_char(), "a variable takes no braces");
            return Err(problem.help("write $NAME"));
        }
        if self.rest.starts_with(['“', '”', '„', '‘', '’']) {
            let problem = Problem::new(self.take_char(), "this is a typographic quotation mark");
            return Err(problem.help("write \" or '"));
        }
        let Some(word) = self.take(token::bare_value) else {
            return Err(Problem::new(self.take_char(), "expected a value"));
        };
        Ok(match word.strip_prefix('$') {
            // `$2a$` starts a bcrypt hash.
            Some(name) if !name.starts_with("2a$") => Form::Variable {
                name: name.to_owned(),
                may_show: is_variable_name(name) && (self.may_show)(key, Written::Variable(name)),
            },
            _ => self.unescaped(start, word).map_or(Form::Invalid, Form::Text),
        })
    }

    /// Reads a quoted or block string. `None` is one whose mistake has been reported.
    fn string(&mut self) -> Parsed<Option<String>> {
        let start = self.offset();
        if let Some(raw) = self.take(token::double_quoted) {
            Ok(self.unescaped(start, raw))
        } else if let Some(raw) = self.take(token::single_quoted) {
            Ok(self.checked(start, raw.to_owned()))
        } else if let Some(raw) = self.take(token::block_string) {
            Ok(self.checked(start, raw.to_owned()))
        } else if self.peek() == Some('(') {
            let problem = Problem::new(self.take_char(), "this block string has no end");
            Err(problem.help("end it with a line that holds only `)`"))
        } else {
            Err(Problem::new(self.take_char(), "this string has no closing quote"))
        }
    }

    fn unescaped(&mut self, start: usize, raw: &str) -> Option<String> {
        let problem = match unescape(raw) {
            Ok(text) => return self.checked(start, text),
            Err(EscapeError::NotUtf8) => {
                Problem::new(self.span_from(start), "these escapes do not spell UTF-8")
            }
            Err(EscapeError::Unknown(offset)) => {
                let start = self.text.offset(raw) + offset;
                let span = Span { source: self.source, start, end: start + 1 };
                Problem::new(span, "unknown escape")
                    .help(r#"escapes are \t \n \r \" \\ \/ \xXX \uXXXX; 'single quotes' take none"#)
            }
        };
        self.report.error(problem);
        None
    }

    /// Refuses the string just read, if its bytes could not be decoded.
    fn checked(&mut self, start: usize, string: String) -> Option<String> {
        if self.text[start..self.offset()].contains(char::REPLACEMENT_CHARACTER) {
            let problem = Problem::new(self.span_from(start), "this text is not valid UTF-8");
            self.report.error(problem.help("save the file as UTF-8"));
            return None;
        }
        Some(string)
    }

    /// Checks that nothing follows `value` but what may end it.
    fn end_of_value(&mut self, key: &str, value: Expression) -> Parsed<Expression> {
        self.take(token::blanks);
        if token::comment(self.rest).is_ok() {
            return Ok(value);
        }
        let start = self.offset();
        let Some(word) = self.take(token::bare_value) else { return Ok(value) };
        let written = &self.text[value.span.start..value.span.end];
        let quoted = written.starts_with(['"', '\'']);
        if quoted && written.contains('\n') {
            self.hidden.push(value.span.start + 1..self.text.len());
            let quote = Span { end: value.span.start + 1, ..value.span };
            return Err(Problem::new(quote, "this string has no closing quote on its line"));
        }
        let span = self.span_from(start);
        if quoted || word.contains([':', '=']) || !(self.may_show)(key, Written::Text(word)) {
            self.hidden.push(start..span.end);
        }
        let problem = Problem::new(span, "expected a new line or a comma after the value");
        let problem = problem.help(QUOTE_IT);
        self.take(token::blanks);
        let skipped = self.offset();
        self.take(token::rest_of_line);
        self.hidden.push(skipped..self.offset());
        if self.text[start..self.offset()].contains(['{', '}', '[', ']', '(', '"', '\'']) {
            return Err(problem);
        }
        self.report.error(problem);
        Ok(Expression { form: Form::Invalid, ..value })
    }

    /// Skips space and comments. A comment may hold an old password.
    fn skip_gap(&mut self) {
        self.take(token::spaces);
        while let Some(comment) = self.take(token::comment) {
            self.hidden.push(self.offset() - comment.trim_start().len()..self.offset());
            self.take(token::spaces);
        }
    }

    /// Skips separators, and counts what follows them.
    fn next_element(&mut self) -> Parsed<()> {
        self.skip_gap();
        while self.take(token::separator).is_some() {
            self.skip_gap();
        }
        self.report.sources.elements += usize::from(!matches!(self.peek(), None | Some(']' | '}')));
        if self.report.sources.elements > MOST_ELEMENTS {
            let message = format!("a configuration may have at most {MOST_ELEMENTS} values");
            return Err(Problem::new(self.take_char(), message));
        }
        Ok(())
    }

    fn take(&mut self, token: fn(&'a str) -> Token<'a>) -> Option<&'a str> {
        let (rest, taken) = token(self.rest).ok()?;
        self.rest = rest;
        Some(taken)
    }

    fn take_char(&mut self) -> Span {
        let start = self.offset();
        let mut chars = self.rest.chars();
        chars.next();
        self.rest = chars.as_str();
        self.span_from(start)
    }

    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn span_from(&self, start: usize) -> Span {
        Span { source: self.source, start, end: self.offset() }
    }
}

/// Whether `$name` looks meant as a variable, and not like a hash or password that starts with `$`.
fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'))
}

pub(super) fn too_deep(span: Span) -> Problem {
    Problem::new(span, format!("blocks and lists nest more than {DEEPEST} deep"))
}
