use std::num::NonZeroU32;
use std::sync::Arc;

use fastrand::Rng;
use gnatwire_proto::Token;
use smallvec::SmallVec;

use super::table::SubscriptionKey;

/// A subscription's place in a queue group.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Membership {
    name: Arc<str>,
    weight: NonZeroU32,
    rank: u8,
}

impl Membership {
    /// One member of the group `name`, unless the name is empty or has white space.
    pub fn new(name: &str) -> Option<Self> {
        Token::new(name.as_bytes())?;
        Some(Self { name: name.into(), weight: NonZeroU32::MIN, rank: 0 })
    }

    /// Makes it stand for `weight` members, as a link does for those behind it.
    #[must_use]
    pub fn with_weight(self, weight: NonZeroU32) -> Self {
        Self { weight, ..self }
    }

    /// Puts it behind members of a lower rank: it gets only what none of them can take. A new member
    /// has rank 0.
    #[must_use]
    pub fn with_rank(self, rank: u8) -> Self {
        Self { rank, ..self }
    }

    /// Its rank.
    pub fn rank(&self) -> u8 {
        self.rank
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
    members: Vec<Member>,
    /// Of the members of rank 0.
    total_weight: u64,
    /// How many members have another weight than 1, or another rank than 0.
    unusual: usize,
}

#[derive(Debug, Clone, Copy)]
struct Member {
    key: SubscriptionKey,
    weight: u32,
    rank: u8,
}

impl Member {
    fn first_weight(self) -> u64 {
        if self.rank == 0 { self.weight.into() } else { 0 }
    }
}

impl Group {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self { name, members: Vec::new(), total_weight: 0, unusual: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = SubscriptionKey> {
        self.members.iter().map(|member| member.key)
    }

    /// Adds a member, and returns its position.
    pub(super) fn add(&mut self, key: SubscriptionKey, membership: &Membership) -> usize {
        let member = Member { key, weight: membership.weight.get(), rank: membership.rank };
        self.total_weight += member.first_weight();
        self.unusual += usize::from(member.first_weight() != 1);
        self.members.push(member);
        self.members.len() - 1
    }

    /// Removes the member at `position`, and returns the one that now stands there.
    pub(super) fn remove(&mut self, position: usize) -> Option<SubscriptionKey> {
        let member = self.members.swap_remove(position);
        self.total_weight -= member.first_weight();
        self.unusual -= usize::from(member.first_weight() != 1);
        self.members.get(position).map(|member| member.key)
    }

    /// The member that holds `ticket`, when each of rank 0 holds as many as it weighs.
    fn holder(&self, ticket: u64) -> Option<SubscriptionKey> {
        match self.unusual {
            0 => self.members.get(usize::try_from(ticket).ok()?).map(|member| member.key),
            _ => draw(self.members.iter().filter(|member| member.rank == 0), ticket),
        }
    }
}

fn draw<'a>(
    mut members: impl Iterator<Item = &'a Member>,
    mut ticket: u64,
) -> Option<SubscriptionKey> {
    members.find_map(|member| match ticket.checked_sub(member.weight.into()) {
        Some(rest) => {
            ticket = rest;
            None
        }
        None => Some(member.key),
    })
}

/// Picks one of the `eligible` members of `groups` that have the lowest rank, each with a chance
/// that follows its weight.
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
    let rest = groups.flat_map(|group| &group.members).filter(|member| eligible(member.key));
    let rest: SmallVec<[&Member; 16]> = rest.collect();
    let rank = rest.iter().map(|member| member.rank).min()?;
    let rest = rest.iter().copied().filter(|member| member.rank == rank);
    let total: u64 = rest.clone().map(|member| u64::from(member.weight)).sum();
    draw(rest, rng.u64(..total))
}
