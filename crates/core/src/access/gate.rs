use gnatwire_subject::Likeness;

use super::{Rule, Screen};

/// A [`Rule`] for what one peer sends. It remembers the last subject that passed, so a run of
/// messages on that subject, or on others that differ only where no entry looks, costs a comparison.
#[derive(Debug, Clone)]
pub struct Gate {
    screen: Screen,
    passed: Vec<u8>,
    likeness: Option<Likeness>,
}

impl Gate {
    /// Compiles `rule`.
    pub fn new(rule: &Rule) -> Self {
        Self { screen: Screen::new(rule), passed: Vec::new(), likeness: None }
    }

    /// Whether `subject` may be published to. One with wildcards may if all that it stands for may.
    #[inline(always)]
    pub fn allows(&mut self, subject: &[u8]) -> bool {
        // A wildcard where no entry looks is like any other token, but for the last one.
        let is_like =
            matches!(&self.likeness, Some(likeness) if likeness.holds(&self.passed, subject));
        (is_like && !matches!(subject.last(), Some(b'*' | b'>'))) || self.look_up(subject)
    }

    pub(super) fn screen(&self) -> &Screen {
        &self.screen
    }

    #[inline(never)]
    fn look_up(&mut self, subject: &[u8]) -> bool {
        let (allowed, likeness) = self.screen.admits(subject);
        if allowed {
            subject.clone_into(&mut self.passed);
            self.likeness = likeness;
        }
        allowed
    }
}
