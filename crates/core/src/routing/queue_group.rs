use std::num::NonZeroU32;
use std::sync::Arc;

use fastrand::Rng;
use gnatwire_proto::Token;

use super::table::SubscriptionKey;

/// A subscription's place in a queue group.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Membership {
    name: Arc<str>,
    weight: NonZeroU32,
}

impl Membership {
    /// One member of the group `name`, unless the name is empty or has white space.
    pub fn new(name: &str) -> Option<Self> {
        Token::new(name.as_bytes()).map(|_| Self { name: name.into(), weight: NonZeroU32::MIN })
    }

    /// Makes it stand for `weight` members, as a link does for those behind it.
    #[must_use]
    pub fn with_weight(self, weight: NonZeroU32) -> Self {
        Self { weight, ..self }
    }

    /// The group's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many members it stands for.
    pub fn weight(&self) -> NonZeroU32 {
        self.weight
    }

    pub(super) fn shared_name(&self) -> &Arc<str> {
        &self.name
    }
}

/// The members that share a queue name and a filter. Groups of one name on different filters act
/// as one for a subject that they all match.
#[derive(Debug)]
pub(super) struct Group {
    pub(super) name: Arc<str>,
    members: Vec<(SubscriptionKey, NonZeroU32)>,
    total_weight: u64,
}

impl Group {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self { name, members: Vec::new(), total_weight: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = SubscriptionKey> {
        self.members.iter().map(|&(key, _)| key)
    }

    /// Adds a member, and returns its position.
    pub(super) fn add(&mut self, key: SubscriptionKey, weight: NonZeroU32) -> usize {
        self.total_weight += u64::from(weight.get());
        self.members.push((key, weight));
        self.members.len() - 1
    }

    /// Removes the member at `position`, and returns the one that now stands there.
    pub(super) fn remove(&mut self, position: usize) -> Option<SubscriptionKey> {
        let (_, weight) = self.members.swap_remove(position);
        self.total_weight -= u64::from(weight.get());
        self.members.get(position).map(|&(key, _)| key)
    }

    /// The member that holds `ticket`, when each holds as many as it weighs.
    fn holder(&self, mut ticket: u64) -> Option<SubscriptionKey> {
        if self.total_weight == self.members.len() as u64 {
            return self.members.get(usize::try_from(ticket).ok()?).map(|&(key, _)| key);
        }
        draw(self.members.iter().copied(), &mut ticket)
    }
}

fn draw(
    mut members: impl Iterator<Item = (SubscriptionKey, NonZeroU32)>,
    ticket: &mut u64,
) -> Option<SubscriptionKey> {
    members.find_map(|(key, weight)| match ticket.checked_sub(u64::from(weight.get())) {
        Some(rest) => {
            *ticket = rest;
            None
        }
        None => Some(key),
    })
}

/// Picks one of the `eligible` members of `groups`, each with a chance that follows its weight.
#[inline]
pub(super) fn pick<'a>(
    groups: impl Iterator<Item = &'a Group> + Clone,
    rng: &mut Rng,
    eligible: impl Fn(SubscriptionKey) -> bool,
) -> Option<SubscriptionKey> {
    let total: u64 = groups.clone().map(|group| group.total_weight).sum();
    let mut ticket = rng.u64(..total.max(1));
    for group in groups.clone() {
        if ticket < group.total_weight {
            match group.holder(ticket) {
                Some(key) if eligible(key) => return Some(key),
                _ => break,
            }
        }
        ticket -= group.total_weight;
    }

    // Drawing again among the rest keeps their chances even; taking the next in line would not.
    let rest = groups.flat_map(|group| &group.members).copied().filter(|&(key, _)| eligible(key));
    let total: u64 = rest.clone().map(|(_, weight)| u64::from(weight.get())).sum();
    let drawn = draw(rest.clone(), &mut rng.u64(..total.max(1)));
    // Another publisher may have used up a member's limit between the two passes.
    drawn.or_else(|| rest.map(|(key, _)| key).next())
}
