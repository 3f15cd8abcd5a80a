//! The routing seam, as the layers above use it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use gnatwire_core::Filter;
use gnatwire_core::access::{Rule, Screen};
use gnatwire_core::routing::{
    Account, Attachment, Delivery, Encoding, Envelope, Follower, Handover, Interest, Kind,
    Membership, Origin, Receiver, Stage,
};
use gnatwire_proto::{MessageRef, Token};
use parking_lot::Mutex;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Notes each delivery as `subject/sid/queues`, and each change of interest.
#[derive(Default)]
struct Probe {
    seen: Mutex<Vec<String>>,
}

impl Receiver for Probe {
    fn encoding(&self) -> Option<Encoding> {
        Some(Encoding::new("probe", |message| message.subject.len() + 1))
    }

    fn stage(&self, delivery: &Delivery<'_>, stage: &mut Stage) {
        let mut queues = delivery.queues.to_vec();
        queues.sort_unstable();
        let subject = delivery.envelope.shown().subject;
        stage.bytes().extend(format!("{subject}/{}/{}\n", delivery.sid, queues.join("+")).bytes());
    }

    fn accept(&self, stage: &mut Stage, _: bool) -> Handover {
        let bytes = stage.pieces().flat_map(|piece| piece.as_slice()).copied().collect();
        self.seen.lock().extend(String::from_utf8(bytes).unwrap().lines().map(String::from));
        Handover::Done
    }

    fn close(&self) {}
}

impl Follower for Probe {
    fn added(&self, interest: Interest<'_>) {
        let weight = interest.queue.map_or(0, |queue| queue.weight().get());
        self.seen.lock().push(format!("+{} {weight} {:?}", interest.filter, interest.kind));
    }

    fn removed(&self, interest: Interest<'_>) {
        self.seen.lock().push(format!("-{}", interest.filter));
    }
}

struct Member(Arc<Probe>, Attachment);

impl Member {
    fn new(account: &Arc<Account>, kind: Kind, denied: Option<&'static str>) -> Self {
        let probe = Arc::new(Probe::default());
        let attachment = account.attach(Arc::clone(&probe) as _, kind);
        let rule = denied.map(|denied| Rule::default().deny([denied]).unwrap());
        attachment.edit().screen(rule.as_ref().map(Screen::new));
        Self(probe, attachment)
    }

    fn subscribe(&self, sid: &str, filter: &str, queue: Option<(&str, u32)>) -> bool {
        let queue = queue.map(|(name, weight)| {
            Membership::new(name).unwrap().with_weight(NonZeroU32::new(weight).unwrap())
        });
        self.1.edit().subscribe(token(sid), Filter::new(filter).unwrap(), queue)
    }

    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.seen.lock())
    }
}

fn token(text: &str) -> Token<'_> {
    Token::new(text.as_bytes()).unwrap()
}

fn envelope(subject: &str) -> Envelope<'_> {
    Envelope::borrowed(MessageRef::new(token(subject), b""))
}

fn send(account: &Account, envelope: &Envelope<'_>) -> bool {
    account.batch(Origin::new(Kind::Internal)).publish(envelope)
}

#[test]
fn accounts_do_not_share_subjects() {
    let (a, b) = (Account::new("A"), Account::new("B"));
    let member = Member::new(&a, Kind::Client, None);
    member.subscribe("1", ">", None);
    assert!(!send(&b, &envelope("x")) && !b.has_interest("x"));
    assert!(send(&a, &envelope("y")) && a.has_interest("y"));
    assert_eq!(member.take(), ["y/1/"]);
}

#[test]
fn a_message_can_be_routed_by_one_subject_and_show_another() {
    let account = Account::new("A");
    let member = Member::new(&account, Kind::Client, None);
    member.subscribe("1", "inbox", None);
    send(&account, &envelope("stored").routed_to(token("inbox")));
    assert_eq!(member.take(), ["stored/1/"]);
}

#[test]
fn a_link_gets_one_delivery_with_the_queues_that_it_serves() {
    let account = Account::new("A");
    let link = Member::new(&account, Kind::Route, None);
    for (sid, filter, queue) in
        [("1", "a", None), ("2", "*", None), ("3", "a", Some("p")), ("4", ">", Some("q"))]
    {
        link.subscribe(sid, filter, queue.map(|name| (name, 1)));
    }
    send(&account, &envelope("a"));
    send(&account, &envelope("a").only_queues(&[token("q")]));
    assert!(!account.batch(link.1.origin(false)).publish(&envelope("a")));
    assert_eq!(link.take(), ["a/1/p+q", "a/1/q"]);
    assert!(account.has_exact_interest("a", Some("p")) && account.has_exact_interest("a", None));
    assert!(!account.has_exact_interest("a", Some("q")) && !account.has_exact_interest("b", None));
}

#[test]
fn a_queue_group_spans_filters_follows_weights_and_passes_over_who_may_not() {
    let account = Account::new("A");
    let members = [("a", 1, None), ("a", 8, Some("a")), ("a", 3, None), ("*", 6, None)].map(
        |(filter, weight, denied)| {
            let member = Member::new(&account, Kind::Client, denied);
            member.subscribe("1", filter, Some(("q", weight)));
            member
        },
    );
    (0..20_000).for_each(|_| assert!(send(&account, &envelope("a"))));
    let counts = members.map(|member| member.take().len());
    assert_eq!((counts.iter().sum::<usize>(), counts[1]), (20_000, 0));
    // Each bound is over eight standard deviations away.
    for (count, share) in counts.into_iter().zip([2000, 0, 6000, 12_000]) {
        assert!(count.abs_diff(share) < 600, "{counts:?}");
    }
}

#[test]
fn a_follower_hears_of_what_exists_and_of_each_change_until_it_stops() {
    let (account, follower) = (Account::new("A"), Arc::new(Probe::default()));
    let member = Member::new(&account, Kind::Leaf, None);
    member.subscribe("1", "old", None);
    let following = account.follow(Arc::clone(&follower) as _);
    member.subscribe("2", "once", Some(("q", 5)));
    member.1.edit().unsubscribe(token("2"), 1);
    send(&account, &envelope("once"));
    drop(member);
    drop(following);
    Member::new(&account, Kind::Client, None).subscribe("1", "unheard", None);
    assert_eq!(*follower.seen.lock(), ["+old 0 Leaf", "+once 5 Leaf", "-once", "-old"]);
}

#[test]
fn looking_at_subscriptions_fills_a_batch_even_if_none_is_served() {
    for queue in [None, Some(("q", 1))] {
        let account = Account::new("A");
        let member = Member::new(&account, Kind::Client, None);
        (0..5000).for_each(|sid| assert!(member.subscribe(&sid.to_string(), "a", queue)));
        let mut batch = account.batch(member.1.origin(false));
        for subject in ["a", "b"].repeat(10) {
            assert!(!batch.publish(&envelope(subject)));
        }
        assert!(batch.is_full());
    }
}

#[derive(Debug, Clone)]
enum Step {
    Subscribe(usize, &'static str, &'static str),
    Unsubscribe(usize, &'static str, u64),
    Publish(usize, bool, Vec<&'static str>),
}

fn step() -> impl Strategy<Value = Step> {
    let sid = || select(&["1", "1", "1", "2", "3", "10", "21"][..]);
    let runs = vec((select(&["a.x", "a.y", "b.x", "c"][..]), select(&[1, 2, 200][..])), 1..5);
    let subjects = runs.prop_map(|runs| runs.into_iter().flat_map(|(s, n)| vec![s; n]).collect());
    prop_oneof![
        3 => (0..5usize, sid(), select(&["a.x", "a.*", "*.x", ">"][..])).prop_map(|(m, s, f)| Step::Subscribe(m, s, f)),
        1 => (0..5usize, sid(), select(&[0, 1, 3, 300][..])).prop_map(|(m, s, n)| Step::Unsubscribe(m, s, n)),
        2 => (0..5usize, any::<bool>(), subjects).prop_map(|(m, echo, s)| Step::Publish(m, echo, s)),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(150))]

    /// Plans, crowds and counting by runs are invisible beside matching each message afresh.
    #[test]
    fn batches_deliver_what_a_naive_router_would(steps in vec(step(), 1..30)) {
        let account = Account::new("A");
        let denied = |member| (member == 4).then_some("a.y");
        let members: Vec<_> = (0..5).map(|n| Member::new(&account, Kind::Client, denied(n))).collect();
        let mut model = BTreeMap::<(usize, &str), (Filter, u64, u64)>::new();
        for step in steps {
            let mut wanted = vec![Vec::new(); members.len()];
            match step {
                Step::Subscribe(member, sid, filter) => {
                    prop_assert_eq!(members[member].subscribe(sid, filter, None), !model.contains_key(&(member, sid)));
                    model.entry((member, sid)).or_insert((Filter::new(filter).unwrap(), 0, u64::MAX));
                }
                Step::Unsubscribe(member, sid, after) => {
                    members[member].1.edit().unsubscribe(token(sid), after);
                    model.entry((member, sid)).and_modify(|entry| entry.2 = after);
                }
                Step::Publish(sender, echo, subjects) => {
                    let mut batch = account.batch(members[sender].1.origin(echo));
                    for subject in subjects {
                        let mut heard = false;
                        for (&(member, sid), (filter, count, limit)) in &mut model {
                            if filter.matches(subject) && count < limit && (echo || member != sender) && denied(member) != Some(subject) {
                                wanted[member].push(format!("{subject}/{sid}/"));
                                (*count, heard) = (*count + 1, true);
                            }
                        }
                        prop_assert_eq!(batch.publish(&envelope(subject)), heard);
                    }
                }
            }
            model.retain(|_, (_, count, limit)| count < limit);
            prop_assert_eq!(account.subscription_count(), model.len());
            // Only the order of one message's deliveries to one receiver is left open.
            let settled = |mut lines: Vec<String>| {
                let subject = |line: &String| line.split('/').next().map(String::from);
                lines.chunk_by_mut(|a, b| subject(a) == subject(b)).for_each(<[_]>::sort);
                lines
            };
            for (member, wanted) in members.iter().zip(wanted) {
                prop_assert_eq!(settled(member.take()), settled(wanted));
            }
        }
    }
}
