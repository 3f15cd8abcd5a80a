//! Mirrors and sources (ADR-59, ADR-60), which are both *feeds* here.
//!
//! The leader reads each origin through a push consumer, as nats-server does, so either can be at
//! either end. A feed's position is a [mark](super::marks) in the batch that holds its copies: no
//! crash or election can part the two, and nothing is searched for at a start.

mod copy;
mod feed;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

use gnatwire_jetstream_api::StreamInfo;
use gnatwire_store::Time;

use self::feed::{Feed, LOOK_EVERY, Position, REPLY_PREFIX};
use self::plan::Plan;
use super::marks::Kind;
use super::{Context, Stream};
use crate::outbox::{After, Purpose};
use crate::packet::Packet;
use crate::rules::feeds::{MAX_SOURCES, all_of};
use crate::turn::random_name;

/// What a leader listens to beside what its config and its consumers call for.
#[derive(Debug, Default)]
pub(crate) struct Listening {
    pub feeds: Vec<String>,
    /// The stream whose direct gets it answers, as its mirror.
    pub gets_of: Option<String>,
    /// Whether a mirror answers its own. Only then does it join their queue group, in which a
    /// leader that is cut off would take requests away from its successor.
    pub shares_gets: bool,
}

#[derive(Default)]
pub(super) struct Feeds {
    all: Vec<Feed>,
    by_subject: BTreeMap<Vec<u8>, usize>,
    /// Those that have had input in this step. One may come twice.
    touched: Vec<usize>,
    /// Where to have the consumers of former feeds deleted, once somebody listens, and when to look.
    dismissed: BTreeSet<String>,
    look_at: Option<Time>,
    /// None is due before this.
    due: Option<Time>,
    /// Whether the shell has the [`Listening`] as it is, and what that said of direct gets.
    is_told: bool,
    told_gets: (bool, bool),
    /// What the server's log last heard of each one's trouble, by its key.
    reported: BTreeMap<String, u16>,
    subject: Vec<u8>,
    trail: Vec<u8>,
    headers: Vec<u8>,
}

impl Feeds {
    pub(super) fn deadline(&self) -> Option<Time> {
        self.due.into_iter().chain(self.look_at).min()
    }

    /// Has the shell told again what to listen to.
    pub(super) fn announce(&mut self) {
        self.is_told = false;
    }

    pub(super) fn describe(&self, info: &mut StreamInfo, now: Time) {
        let mut all = self.all.iter().map(|feed| feed.info(now));
        match info.config.mirror {
            Some(_) => info.mirror = all.next(),
            None => info.sources = all.collect(),
        }
    }
}

impl Stream {
    /// Starts and stops feeds as the config says.
    pub(super) fn configure_feeds(&mut self, cx: &mut Context<'_>) {
        let keyed = |feed: Feed| (feed.plan.key.clone(), feed);
        let mut old: BTreeMap<_, _> = self.feeds.all.drain(..).map(keyed).collect();
        for source in all_of(&self.config) {
            let plan = Plan::new(source, &self.config, cx.env.address());
            self.feeds.all.push(match old.remove(&plan.key) {
                Some(feed) if feed.plan.is_like(&plan) => feed,
                Some(feed) => Feed::new(plan, feed.position),
                None => {
                    let position = match *self.marks.get(Kind::Feed, plan.key.as_bytes()) {
                        [seq, time, up] => {
                            Position { seq, time: Time(time), has_caught_up: up != 0 }
                        }
                        _ => Position::default(),
                    };
                    Feed::new(plan, position)
                }
            });
        }
        let feeds = &mut self.feeds;
        let room = MAX_SOURCES.saturating_sub(feeds.dismissed.len());
        feeds.dismissed.extend(old.values().filter_map(|it| it.plan.delete_subject()).take(room));
        for subject in feeds.all.iter().filter_map(|feed| feed.plan.delete_subject()) {
            feeds.dismissed.remove(&subject);
        }
        feeds.look_at = (!feeds.dismissed.is_empty()).then_some(Time(0));
        feeds.due = (!feeds.all.is_empty() && !self.config.sealed).then_some(Time(0));
        (feeds.by_subject, feeds.reported, feeds.is_told) = Default::default();
    }

    /// A source that is taken away and given back carries on where it was, unless the stream has
    /// been emptied in between. Call it before the config changes.
    pub(super) fn forget_former_feeds(&mut self) {
        let is_former =
            |key: &&[u8]| self.feeds.all.iter().all(|it| it.plan.key.as_bytes() != *key);
        let former: Vec<_> = self
            .marks
            .of(Kind::Feed)
            .map(|it| it.0)
            .filter(is_former)
            .map(<[u8]>::to_vec)
            .collect();
        let kept = if self.store.state().messages == 0 { 0 } else { MAX_SOURCES };
        former
            .iter()
            .skip(kept)
            .for_each(|key| self.marks.set(Kind::Feed, key, &[], &mut self.store));
    }

    /// Stops every feed for good, as the stream is being deleted.
    pub(super) fn end_feeds(&mut self, cx: &mut Context<'_>) {
        let Feeds { all, dismissed, .. } = std::mem::take(&mut self.feeds);
        let subjects = all.iter().filter_map(|feed| feed.plan.delete_subject());
        self.delete_consumers(subjects.chain(dismissed), cx);
    }

    /// Asks each origin, once, to delete a consumer that would keep messages for nobody.
    fn delete_consumers(
        &mut self,
        subjects: impl IntoIterator<Item = String>,
        cx: &mut Context<'_>,
    ) {
        for subject in subjects {
            let reply = format!("{REPLY_PREFIX}{}", random_name(12, cx.env));
            let request = Packet { reply: reply.as_bytes(), ..Packet::to(subject.as_bytes()) };
            self.out.push(After::Everything, Purpose::Feed, request);
        }
    }

    /// Logs the positions, and does what is due. It comes after the inputs, which may show that an
    /// origin has not been silent after all.
    #[inline]
    pub(super) fn run_feeds(&mut self, cx: &mut Context<'_>) {
        if self.feeds.look_at.is_some_and(|at| at <= cx.now) {
            let dismissed = &mut self.feeds.dismissed;
            let heard: Vec<_> =
                dismissed.extract_if(.., |it| cx.env.has_interest(it.as_bytes())).collect();
            self.feeds.look_at = (!dismissed.is_empty()).then(|| cx.now + LOOK_EVERY);
            self.delete_consumers(heard, cx);
        }
        if self.feeds.all.is_empty() {
            return;
        }
        let mut touched = std::mem::take(&mut self.feeds.touched);
        let feeds = &mut self.feeds;
        for feed in touched.iter().filter_map(|&at| feeds.all.get(at)) {
            let Position { seq, time, has_caught_up } = feed.position;
            let value = [seq, time.0, has_caught_up.into()];
            self.marks.set(Kind::Feed, feed.plan.key.as_bytes(), &value, &mut self.store);
            feeds.due = feeds.due.map(|due| due.min(feed.due));
            feeds.is_told &= feed.subjects().next().is_some();
        }
        if feeds.due.is_some_and(|due| due <= cx.now) {
            for (at, feed) in feeds.all.iter_mut().enumerate().filter(|it| it.1.due <= cx.now) {
                feeds.is_told &= !feed.tick(cx.now, &mut self.out, cx.env);
                touched.push(at);
            }
            feeds.due = feeds.all.iter().map(|feed| feed.due).min();
        }
        touched.drain(..).for_each(|at| self.report_feed(at));
        self.feeds.touched = touched;
    }

    /// Logs that a feed has stalled, for a new kind of reason, or runs again.
    fn report_feed(&mut self, at: usize) {
        let Some(feed) = self.feeds.all.get(at) else { return };
        let (key, origin, code) =
            (&feed.plan.key, &feed.plan.source.name, feed.trouble().map(|it| it.err_code));
        if self.feeds.reported.get(key).copied() == code {
            return;
        }
        match feed.trouble() {
            Some(why) => {
                tracing::warn!("Stream {} is not copying from {origin:?}: {why}", self.label());
                self.feeds.reported.insert(key.clone(), why.err_code);
            }
            None => {
                tracing::info!("Stream {} is copying from {origin:?} again", self.label());
                self.feeds.reported.remove(key);
            }
        }
    }

    /// What to listen to, if that has changed since the last call.
    #[inline]
    pub(crate) fn take_listening(&mut self) -> Option<Listening> {
        let Feeds { all, by_subject, is_told, told_gets, .. } = &mut self.feeds;
        let answers = self.config.mirror_direct && all.first().is_some_and(Feed::is_usable);
        let gets = (answers, self.consumers.has_direct_mirror());
        if std::mem::replace(is_told, true) & (std::mem::replace(told_gets, gets) == gets) {
            return None;
        }
        let subjects = || {
            all.iter().enumerate().flat_map(|(at, feed)| feed.subjects().map(move |it| (it, at)))
        };
        *by_subject = subjects().map(|(subject, at)| (subject.clone().into_bytes(), at)).collect();
        Some(Listening {
            feeds: subjects().map(|(subject, _)| subject.clone()).collect(),
            gets_of: all.first().filter(|_| answers).map(|feed| feed.plan.source.name.clone()),
            shares_gets: gets.1,
        })
    }
}
