//! How servers come to share one metadata group.
//!
//! A server without a group joins any that has begun. If it hears of none, it backs the first by name
//! of the servers like itself; and one that a majority of the expected servers back founds a group of
//! them. The group begins only when all its founders are in it, and a server is in one group at a
//! time, so two cannot begin from overlapping majorities. A group gives way to one that has come
//! further, but one that has had streams is never given up.

use std::time::Duration;

use super::beacon::{Mark, Roll, Stage};
use super::record::lists;

/// No group is founded until no server has come for this long, so that one which exists is heard of.
pub(super) const QUIET: Duration = Duration::from_millis(250);
/// A founding that takes longer has lost a founder.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Move {
    Stay,
    Back(Option<String>),
    /// Found a group of these servers.
    Found(Vec<String>),
    /// Join this group, whose voters are these.
    Join(u64, Vec<String>),
    Leave,
}

fn marks(roll: &Roll) -> impl Iterator<Item = (&String, &Mark)> {
    roll.others.iter().filter_map(|(name, beacon)| Some((name, beacon.group.as_ref()?)))
}

/// What a server without a group does. It has heard of no new server for `quiet`. One that
/// `has_replicas` was in a group once, and waits for that.
pub(super) fn without_group(
    roll: &Roll,
    expected: usize,
    quiet: Duration,
    has_replicas: bool,
) -> Move {
    let invites = |name: &String, mark: &Mark| {
        !has_replicas && mark.voters.first() == Some(name) && lists(&mark.voters, &roll.me)
    };
    let open = marks(roll).filter(|(name, mark)| mark.stage >= Stage::Begun || invites(name, mark));
    if let Some((_, mark)) = open.max_by_key(|(_, it)| (it.stage, !it.voters.is_empty(), it.number))
    {
        return Move::Join(mark.number, mark.voters.clone());
    } else if has_replicas || marks(roll).any(|(_, mark)| !mark.voters.is_empty()) {
        return Move::Back(None);
    }
    let willing = roll.others.iter().filter(|(_, beacon)| beacon.backs.is_some());
    let first = willing.clone().map(|(name, _)| name).fold(&roll.me, Ord::min);
    let backers = willing.filter(|(_, beacon)| beacon.backs.as_ref() == Some(&roll.me));
    let founders: Vec<_> =
        [&roll.me].into_iter().chain(backers.map(|(name, _)| name)).cloned().collect();
    if *first == roll.me && founders.len() > expected / 2 && quiet >= QUIET {
        Move::Found(founders)
    } else {
        Move::Back(Some(first.clone()))
    }
}

/// What a server does that has been in the group `mine` for `age`.
pub(super) fn within_group(roll: &Roll, mine: &Mark, age: Duration) -> Move {
    let best = |is_mine: bool| {
        let marks = marks(roll).filter(|(_, mark)| (mark.number == mine.number) == is_mine);
        marks.map(|(_, mark)| mark.stage).max()
    };
    let stage = best(true).map_or(mine.stage, |stage| stage.max(mine.stage));
    let has_left = |(place, name): (usize, &String)| {
        let theirs = roll.others.get(name).map(|beacon| beacon.group_number());
        // The others may not have joined yet, but the first had.
        theirs.is_some_and(|number| number.map_or(place == 0, |number| number != mine.number))
    };
    let has_failed = stage == Stage::Founding
        && (age >= PATIENCE || mine.voters.iter().enumerate().any(has_left));
    let loses_tie = stage == Stage::Settled
        && marks(roll).any(|(_, mark)| mark.stage == stage && mark.number > mine.number);
    if has_failed || loses_tie || best(false) > Some(stage) { Move::Leave } else { Move::Stay }
}

/// The voters of the group `number`, as one of them tells, whose log is not empty.
pub(super) fn voters(roll: &Roll, number: u64) -> Option<&[String]> {
    let tells = |mark: &&Mark| {
        mark.number == number && mark.stage >= Stage::Begun && !mark.voters.is_empty()
    };
    marks(roll).map(|(_, mark)| mark).find(tells).map(|mark| &mark.voters[..])
}
