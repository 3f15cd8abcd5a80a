//! Reading a transform's destination.

use super::{Cut, Step, Transform};
use crate::Filter;
use crate::syntax::is_whitespace;

/// Why a destination cannot be used. The wording is nats-server's, since clients show and compare
/// it. Each `String` is the token at fault.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TransformError {
    /// It has a `*`, or only one of source and destination ends in `>`.
    #[error("invalid subject")]
    Wildcards,
    /// It has an empty token, white space outside a function, or a token after `>`.
    #[error("invalid mapping destination: invalid transform")]
    Syntax,
    /// It is longer than [`Transform::MAX_BYTES`].
    #[error("invalid mapping destination: longer than {} bytes", Transform::MAX_BYTES)]
    TooLong,
    /// There is no such function.
    #[error("invalid mapping destination: unknown function in {0}")]
    UnknownFunction(String),
    /// A function lacks an argument.
    #[error("invalid mapping destination: not enough arguments passed to the function in {0}")]
    TooFewArguments(String),
    /// A function has an argument too many.
    #[error("invalid mapping destination: too many arguments passed to the function in {0}")]
    TooManyArguments(String),
    /// An argument is not the number or the separator that it should be.
    #[error(
        "invalid mapping destination: function argument is invalid or in the wrong format in {0}"
    )]
    BadArgument(String),
    /// The source does not have that many `*` tokens.
    #[error("invalid mapping destination: wildcard index out of range in {0}: [{1}]")]
    NoSuchWildcard(String, i32),
}

const CUTS: [(&[&str], Cut); 6] = [
    (&["split", "from", "left"], Cut::SplitFromLeft),
    (&["split", "from", "right"], Cut::SplitFromRight),
    (&["slice", "from", "left"], Cut::SliceFromLeft),
    (&["slice", "from", "right"], Cut::SliceFromRight),
    (&["left"], Cut::Left),
    (&["right"], Cut::Right),
];

pub(super) fn steps(source: &Filter, destination: &str) -> Result<Vec<Step>, TransformError> {
    if destination.is_empty() {
        return Ok(vec![Step::Subject]);
    }
    if destination.len() > Transform::MAX_BYTES {
        return Err(TransformError::TooLong);
    }
    let place_of =
        |wildcard| source.tokens().enumerate().filter(move |(_, token)| *token == wildcard);
    let wildcards: Vec<usize> = place_of("*").map(|(at, _)| at).collect();
    let tail = place_of(">").map(|(at, _)| at).next();

    let mut steps = Vec::new();
    let mut has_tail = false;
    for token in destination.split('.') {
        if has_tail || token.is_empty() {
            return Err(TransformError::Syntax);
        }
        has_tail = token == ">";
        steps.push(match token {
            "*" => return Err(TransformError::Wildcards),
            ">" => Step::Token(tail.ok_or(TransformError::Wildcards)?),
            _ => Token { text: token, wildcards: &wildcards }.step()?,
        });
    }
    if has_tail == tail.is_some() { Ok(steps) } else { Err(TransformError::Wildcards) }
}

/// Whether `name` is `words` run together, each with or without a capital.
fn is_named(name: &str, words: &[&str]) -> bool {
    let rest = words.iter().try_fold(name, |rest, word| {
        let (start, rest) = rest.split_at_checked(word.len())?;
        (start.eq_ignore_ascii_case(word) && start.get(1..) == word.get(1..)).then_some(rest)
    });
    rest == Some("")
}

/// A token of the destination, and the places of the source's `*` tokens.
struct Token<'a> {
    text: &'a str,
    wildcards: &'a [usize],
}

impl Token<'_> {
    fn step(&self) -> Result<Step, TransformError> {
        let call = self.text.strip_prefix("{{").and_then(|text| text.strip_suffix("}}"));
        if let Some(call) = call.filter(|call| !call.is_empty()) {
            let parts = call.trim_ascii().strip_suffix(')').and_then(|call| call.split_once('('));
            let (name, arguments) =
                parts.ok_or_else(|| self.error(TransformError::UnknownFunction))?;
            return self.function(name.trim_ascii(), &arguments.split(',').collect::<Vec<_>>());
        }
        if self.text.bytes().any(is_whitespace) {
            return Err(TransformError::Syntax);
        }
        match self.text.strip_prefix('$').filter(|index| index.parse::<i32>().is_ok()) {
            Some(index) => Ok(Step::Token(self.wildcard(index)?)),
            None => Ok(Step::Literal(self.text.into())),
        }
    }

    fn function(&self, name: &str, arguments: &[&str]) -> Result<Step, TransformError> {
        if is_named(name, &["wildcard"]) {
            if arguments == [""] {
                return Err(self.error(TransformError::TooFewArguments));
            }
            let [index] = self.exactly(arguments)?;
            Ok(Step::Token(self.wildcard(index)?))
        } else if is_named(name, &["partition"]) {
            let count = self.count(arguments.first().unwrap_or(&""))?;
            let tokens = arguments.iter().skip(1).map(|index| self.wildcard(index));
            Ok(Step::Partition { count, tokens: tokens.collect::<Result<_, _>>()? })
        } else if is_named(name, &["random"]) {
            let [count] = self.exactly(arguments)?;
            Ok(Step::Random(self.count(count)?))
        } else if is_named(name, &["split"]) {
            let [index, separator] = self.exactly(arguments)?;
            if separator.bytes().any(is_whitespace) {
                return Err(self.error(TransformError::BadArgument));
            }
            Ok(Step::Split { token: self.wildcard(index)?, separator: separator.into() })
        } else if let Some(&(_, cut)) = CUTS.iter().find(|(words, _)| is_named(name, words)) {
            let [index, size] = self.exactly(arguments)?;
            // A size that is not positive leaves the token whole.
            let size = usize::try_from(self.number(size)?).unwrap_or(0);
            Ok(Step::Cut { token: self.wildcard(index)?, cut, size })
        } else {
            Err(self.error(TransformError::UnknownFunction))
        }
    }

    fn exactly<'a, const N: usize>(
        &self,
        arguments: &[&'a str],
    ) -> Result<[&'a str; N], TransformError> {
        arguments.try_into().map_err(|_| {
            if arguments.len() < N {
                self.error(TransformError::TooFewArguments)
            } else {
                self.error(TransformError::TooManyArguments)
            }
        })
    }

    fn number(&self, argument: &str) -> Result<i32, TransformError> {
        argument.trim_ascii().parse().map_err(|_| self.error(TransformError::BadArgument))
    }

    fn count(&self, argument: &str) -> Result<u32, TransformError> {
        self.number(argument)?.try_into().map_err(|_| self.error(TransformError::BadArgument))
    }

    /// The place in the subject of the wildcard that `argument` counts to.
    fn wildcard(&self, argument: &str) -> Result<usize, TransformError> {
        let index = self.number(argument)?;
        let place = match usize::try_from(index) {
            Ok(index @ 1..) => self.wildcards.get(index - 1).copied(),
            // nats-server takes any lower index for the subject's first token, wildcard or not.
            _ => self.wildcards.first().map(|_| 0),
        };
        place.ok_or_else(|| TransformError::NoSuchWildcard(self.text.to_owned(), index))
    }

    fn error(&self, kind: fn(String) -> TransformError) -> TransformError {
        kind(self.text.to_owned())
    }
}
