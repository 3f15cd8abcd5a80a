//! The list of filters that a stream or consumer has.

use gnatwire_jetstream_api::{ApiError, ErrorCode};
use gnatwire_subject::{Filter, FilterMap};

/// The most filters with wildcards in one list. They are compared in pairs, which takes time.
const MAX_WILDCARD_FILTERS: usize = 2048;

/// The most tokens in one list. Each may take a node in an index, of some 128 bytes.
const MAX_TOKENS: usize = 128 << 10;

/// The longest filter: the size of a default control line.
const MAX_FILTER_BYTES: usize = 4096;

pub(super) fn parse(text: &str) -> Option<Filter> {
    // A form feed does not end a subject on the wire, yet nats-server refuses it in settings.
    Filter::new(text).ok().filter(|_| text.len() <= MAX_FILTER_BYTES && !text.contains('\x0c'))
}

pub(super) fn parse_all<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Vec<Filter>, ApiError> {
    let invalid = ErrorCode::StreamInvalidConfig;
    let filters: Vec<Filter> =
        texts.map(parse).collect::<Option<_>>().ok_or_else(|| invalid.with("invalid subject"))?;
    if filters.iter().filter(|filter| !filter.is_literal()).count() > MAX_WILDCARD_FILTERS {
        return Err(invalid.with(format_args!(
            "too many subjects with wildcards, maximum allowed is {MAX_WILDCARD_FILTERS}"
        )));
    }
    if filters.iter().map(|filter| filter.tokens().count()).sum::<usize>() > MAX_TOKENS {
        return Err(invalid.with(format_args!(
            "too many tokens in all subjects, maximum allowed is {MAX_TOKENS}"
        )));
    }
    Ok(filters)
}

/// Two filters that clash, the earlier first. A literal clashes with whatever matches
/// it, and `clash` decides for two that have wildcards.
pub(super) fn find_clash(
    filters: &[Filter],
    clash: impl Fn(&Filter, &Filter) -> bool,
) -> Option<(&Filter, &Filter)> {
    let mut places = FilterMap::new();
    for (at, filter) in filters.iter().enumerate() {
        if places.insert(filter, at).is_some() {
            return Some((filter, filter));
        }
    }
    let (literals, wild): (Vec<_>, Vec<_>) =
        filters.iter().enumerate().partition(|(_, filter)| filter.is_literal());
    for (at, literal) in literals {
        if let Some(&other) = places.matches(literal).filter(|&&other| other != at).min() {
            return filters.get(at.min(other)).zip(filters.get(at.max(other)));
        }
    }
    wild.iter().enumerate().find_map(|(done, &(_, first))| {
        let second = wild.iter().skip(done + 1).find(|(_, second)| clash(first, second))?;
        Some((first, second.1))
    })
}

/// Whether `filter` overlaps one of `spaces`.
pub(super) fn touches(filter: &Filter, spaces: &[&str]) -> bool {
    spaces.iter().any(|space| Filter::new(space).is_ok_and(|space| filter.overlaps(&space)))
}

/// Whether `filter` lies within `space`.
pub(super) fn is_within(filter: &Filter, space: &str) -> bool {
    Filter::new(space).is_ok_and(|space| filter.is_subset_of(&space))
}
