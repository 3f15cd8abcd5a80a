//! The smallest parts of the syntax. Each returns a slice of its input, with escapes untouched.

use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take_till, take_till1, take_while};
use nom::character::complete::{anychar, char, one_of};
use nom::combinator::{eof, peek, recognize};
use nom::multi::many0_count;
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

pub(super) type Token<'a> = IResult<&'a str, &'a str, ()>;

/// A byte-order mark counts, since joining two files leaves one in the middle.
fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{FEFF}'
}

fn ends_value(c: char) -> bool {
    is_space(c) || matches!(c, ',' | ';' | ']' | '}')
}

/// Any space within a line.
pub(super) fn blanks(input: &str) -> Token<'_> {
    take_while(|c| is_space(c) && c != '\n').parse(input)
}

/// Any space, line ends too.
pub(super) fn spaces(input: &str) -> Token<'_> {
    take_while(is_space).parse(input)
}

pub(super) fn rest_of_line(input: &str) -> Token<'_> {
    take_till(|c| c == '\n').parse(input)
}

/// Gives the text after the comment's mark.
pub(super) fn comment(input: &str) -> Token<'_> {
    preceded(alt((tag("#"), tag("//"))), rest_of_line).parse(input)
}

/// What stands between a key and its value, if not just space.
pub(super) fn assignment(input: &str) -> Token<'_> {
    recognize(one_of(":=")).parse(input)
}

/// What stands between entries, if not just a line end.
pub(super) fn separator(input: &str) -> Token<'_> {
    recognize(one_of(",;")).parse(input)
}

pub(super) fn bare_key(input: &str) -> Token<'_> {
    take_till1(|c| ends_value(c) || matches!(c, ':' | '=' | '{' | '[')).parse(input)
}

/// Comment marks are part of it, as in `nats://host`.
pub(super) fn bare_value(input: &str) -> Token<'_> {
    take_till1(ends_value).parse(input)
}

pub(super) fn double_quoted(input: &str) -> Token<'_> {
    let part = alt((is_not("\\\""), recognize((char('\\'), anychar))));
    delimited(char('"'), recognize(many0_count(part)), char('"')).parse(input)
}

pub(super) fn single_quoted(input: &str) -> Token<'_> {
    delimited(char('\''), take_till(|c| c == '\''), char('\'')).parse(input)
}

/// From `(` to a `)` that is alone on its line. The line ends belong to the text.
pub(super) fn block_string(input: &str) -> Token<'_> {
    let (body, _) = char('(').parse(input)?;
    let mut rest = body;
    loop {
        (rest, _) = (rest_of_line, char('\n')).parse(rest)?;
        let mut closing = terminated(char(')'), (blanks, peek(alt((tag("\n"), eof)))));
        if let Ok((after, _)) = closing.parse(rest) {
            return Ok((after, &body[..body.len() - rest.len()]));
        }
    }
}
