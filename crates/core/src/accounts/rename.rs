//! The two names that an import's subjects have. Unlike a mapping, it can be undone.

use gnatwire_subject::{Filter, Subject};

/// Turns subjects and filters under `from` into those under `to`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Rename {
    pub(super) from: Filter,
    pub(super) to: Filter,
    /// For each token of `to` that is a wildcard, the place of that wildcard in `from`.
    places: Vec<Option<usize>>,
}

impl Rename {
    /// Reads `to` as [`Import::to`](super::Import::to) describes it.
    pub(super) fn new(from: &Filter, to: &str) -> Result<Self, String> {
        let place_of = |wanted: &'static str| {
            from.tokens().enumerate().filter(move |(_, token)| *token == wanted).map(|(at, _)| at)
        };
        let (mut stars, mut tokens, mut places) = (place_of("*"), Vec::new(), Vec::new());
        for token in to.split('.') {
            let (place, token) = match (token, reference(token)) {
                ("*", _) => (stars.next(), "*"),
                (">", _) => (place_of(">").next(), ">"),
                (_, Some(number)) => {
                    (number.checked_sub(1).and_then(|n| place_of("*").nth(n)), "*")
                }
                _ if token.starts_with("{{") => {
                    return Err(format!("{token:?} cannot be undone: only wildcard() may be used"));
                }
                _ => (None, token),
            };
            if matches!(token, "*" | ">") && (place.is_none() || places.contains(&place)) {
                return Err(format!("{to:?} has a wildcard that {:?} lacks", from.as_str()));
            }
            tokens.push(token);
            places.push(place);
        }
        if !place_of("*").chain(place_of(">")).all(|place| places.contains(&Some(place))) {
            return Err(format!("{to:?} must use each wildcard of {:?}", from.as_str()));
        }
        let to = Filter::new(&tokens.join(".")).map_err(|error| error.to_string())?;
        Ok(Self { from: from.clone(), to, places })
    }

    /// Turns all of `from` into the one subject `to`. That cannot be undone, which a service needs not.
    pub(super) fn funnel(from: Filter, to: &Filter) -> Self {
        Self { from, ..Self::same(to) }
    }

    pub(super) fn same(filter: &Filter) -> Self {
        let wild = |(at, token)| matches!(token, "*" | ">").then_some(at);
        let places = filter.tokens().enumerate().map(wild).collect();
        Self { from: filter.clone(), to: filter.clone(), places }
    }

    pub(super) fn reversed(&self) -> Self {
        let back = |at| self.places.iter().position(|&place| place == Some(at));
        let places = (0..self.from.tokens().count()).map(back).collect();
        Self { from: self.to.clone(), to: self.from.clone(), places }
    }

    /// The other name of a subject that matches `from`.
    pub(super) fn subject(&self, subject: &Subject) -> Subject {
        if self.from == self.to && self.places.iter().flatten().is_sorted() {
            return subject.clone();
        }
        Subject::from_wire(self.fill(subject, |_| "*").as_bytes())
    }

    /// The other name of what `filter` and `from` have in common, if that is anything.
    pub(super) fn filter(&self, filter: &Filter) -> Option<Filter> {
        if !filter.overlaps(&self.from) {
            return None;
        }
        let tail = filter.tokens().position(|token| token == ">");
        let before_tail = filter.strip_suffix('>').filter(|_| tail.is_some());
        // Under the filter's `>`, each of our wildcards stays what it is.
        let known = before_tail.map_or(filter.as_str(), |text| text.trim_end_matches('.'));
        let has_own_tail = self.from.tokens().last() == Some(">");
        let reaches_ours = has_own_tail && tail.is_some_and(|at| at >= self.from.tokens().count());
        let text = if reaches_ours { filter.as_str() } else { known };
        Filter::new(&self.fill(text, |wildcard| wildcard)).ok()
    }

    /// `to`, with its wildcards replaced by what stands in their places in `text`.
    fn fill<'a>(&'a self, text: &'a str, missing: impl Fn(&'a str) -> &'a str) -> String {
        let pieces: Vec<_> = text.splitn(self.from.tokens().count(), '.').collect();
        let mut filled = String::with_capacity(self.to.len() + text.len());
        for (token, place) in self.to.tokens().zip(&self.places) {
            let piece = place.map(|at| pieces.get(at).copied().filter(|piece| !piece.is_empty()));
            filled += piece.map_or(token, |piece| piece.unwrap_or_else(|| missing(token)));
            filled.push('.');
        }
        filled.pop();
        filled
    }
}

/// The number in `$1` or `{{wildcard(1)}}`.
fn reference(token: &str) -> Option<usize> {
    let call = || {
        let call = token.strip_prefix("{{")?.strip_suffix("}}")?.trim().strip_prefix(['w', 'W'])?;
        call.strip_prefix("ildcard")?.trim_start().strip_prefix('(')?.strip_suffix(')')
    };
    token.strip_prefix('$').or_else(call)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rename(from: &str, to: &str) -> Result<Rename, String> {
        Rename::new(&Filter::new(from).unwrap(), to)
    }

    /// Every text of one to `len` of `tokens`.
    fn texts(tokens: &[&str], len: usize) -> Vec<String> {
        let shorter = if len > 1 { texts(tokens, len - 1) } else { Vec::new() };
        let longer = shorter.iter().flat_map(|s| tokens.iter().map(move |t| format!("{s}.{t}")));
        longer.chain(tokens.iter().map(ToString::to_string)).collect()
    }

    #[test]
    fn a_renamed_filter_matches_just_the_renamed_subjects() {
        let subjects = texts(&["a", "b"], 5);
        let filters = texts(&["a", "b", "*", ">"], 4);
        for (from, to) in [
            ("a", "b.b"),
            (">", "b.>"),
            ("a.>", "a.>"),
            ("*.*", "$2.$1"),
            ("a.*.>", "*.>"),
            ("*.a.*", "b.{{ wildcard(2) }}.$1"),
        ] {
            let rename = rename(from, to).unwrap();
            for filter in filters.iter().filter_map(|text| Filter::new(text).ok()) {
                let renamed = rename.filter(&filter);
                for subject in subjects.iter().filter(|subject| rename.from.matches(subject)) {
                    let other = rename.subject(&Subject::new(subject).unwrap());
                    assert_eq!(rename.reversed().subject(&other), subject.as_str());
                    let matches = renamed.as_ref().is_some_and(|f| f.matches(other.as_bytes()));
                    assert_eq!(matches, filter.matches(subject), "{from} {to} {filter} {subject}");
                }
                assert!(renamed.is_none_or(|renamed| renamed.is_subset_of(&rename.to)));
            }
        }
    }

    #[test]
    fn a_name_that_loses_or_invents_a_token_is_refused() {
        for (from, to) in [
            ("a.*", "b"),
            ("a", "b.*"),
            ("a.>", "b.*"),
            ("*.*", "$1.$1"),
            ("*", "$0"),
            ("*", "{{left(1,2)}}"),
            ("a", "b..c"),
        ] {
            assert!(rename(from, to).is_err(), "{from} {to}");
        }
    }
}
