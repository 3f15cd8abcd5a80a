//! Whether a stream's subjects overlap those of the others, without comparing every pair.

use gnatwire_subject::{Filter, FilterMap};

/// With no more subjects than this, pairs are quicker than an index.
const FEW: usize = 8;

/// Only filters that both have wildcards are compared in pairs.
pub(super) fn any_overlap<'a>(
    ours: &[Filter],
    mut theirs: impl Iterator<Item = &'a Filter>,
) -> bool {
    if ours.len() <= FEW {
        return theirs.any(|other| ours.iter().any(|own| own.overlaps(other)));
    }
    let (literal, wild): (Vec<_>, Vec<_>) = ours.iter().partition(|own| own.is_literal());
    let (their_literal, their_wild): (Vec<_>, Vec<_>) =
        theirs.partition(|other| other.is_literal());
    any_match(ours, &their_literal)
        || any_match(their_wild.iter().copied(), &literal)
        || their_wild.iter().any(|other| wild.iter().any(|own| own.overlaps(other)))
}

fn any_match<'a>(filters: impl IntoIterator<Item = &'a Filter>, literals: &[&Filter]) -> bool {
    let mut index = FilterMap::new();
    for filter in filters {
        index.insert(filter, ());
    }
    literals.iter().any(|literal| index.matches(*literal).next().is_some())
}

#[cfg(test)]
mod tests {
    #![allow(clippy::unwrap_used)]
    use super::*;

    #[test]
    fn the_answer_is_that_of_comparing_every_pair() {
        let mut rng = fastrand::Rng::with_seed(65);
        let mut filter = || {
            let (depth, has_tail) = (rng.usize(2..5), rng.u8(..12) == 0);
            let token = |_| match rng.u8(..12) {
                0 => "*".to_owned(),
                _ => rng.u8(..12).to_string(),
            };
            let text = Vec::from_iter((0..depth).map(token)).join(".");
            Filter::new(&(text + if has_tail { ".>" } else { "" })).unwrap()
        };
        let mut overlapping = 0;
        for round in 0..2000 {
            let ours = Vec::from_iter((0..round % 20).map(|_| filter()));
            let theirs = Vec::from_iter((0..12).map(|_| filter()));
            let expected = ours.iter().any(|own| theirs.iter().any(|other| own.overlaps(other)));
            assert_eq!(any_overlap(&ours, theirs.iter()), expected, "{ours:?} {theirs:?}");
            overlapping += usize::from(expected);
        }
        assert!((300..1700).contains(&overlapping), "{overlapping}");
    }
}
