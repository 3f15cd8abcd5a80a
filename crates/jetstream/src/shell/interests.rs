//! The deliver subjects whose subscriptions have changed since a stream last looked.

use std::collections::BTreeSet;

/// Past this many, the stream looks at every subject that it watches.
const MAX_SUBJECTS: usize = 1024;

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) enum Interests {
    #[default]
    Unchanged,
    Of(BTreeSet<String>),
    All,
}

impl Interests {
    pub(super) fn add(&mut self, subject: &str) {
        match self {
            Self::Unchanged => *self = Self::Of([subject.to_owned()].into()),
            Self::Of(subjects) if subjects.contains(subject) => {}
            Self::Of(subjects) if subjects.len() < MAX_SUBJECTS => {
                subjects.insert(subject.to_owned());
            }
            Self::Of(_) | Self::All => *self = Self::All,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Interests, MAX_SUBJECTS};

    #[test]
    fn too_many_subjects_stand_for_all() {
        let mut interests = Interests::default();
        (0..2 * MAX_SUBJECTS).for_each(|n| interests.add(&(n % MAX_SUBJECTS).to_string()));
        assert!(matches!(&interests, Interests::Of(subjects) if subjects.len() == MAX_SUBJECTS));
        interests.add("one.more");
        assert_eq!(interests, Interests::All);
    }
}
