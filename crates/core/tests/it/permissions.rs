//! What rules mean. `denials` has the paths that they hold on.

use std::num::NonZeroU32;
use std::time::Duration;

use gnatwire_core::access::{Gate, Grant, Permissions, Responses, Rule, Screen};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::broker;
use crate::users::{filter, set_users};
use crate::wire::Wire;

fn rule(allow: &[&str], deny: &[&str]) -> Rule {
    let rule = Rule::default().deny(deny).unwrap();
    if allow.is_empty() { rule } else { rule.allow(allow).unwrap() }
}

#[test]
fn a_subscription_needs_one_entry_that_allows_all_of_it() {
    let screen =
        Screen::new(&rule(&["a.*", "job", "job v1.>", "job *.dev", "q w"], &["a.x", "> *.prod"]));
    for (subject, queue, allowed) in [
        ("a.b", None, true),
        ("a.*", None, true),
        ("a.>", None, false),
        ("*.b", None, false),
        ("a.x", None, false),
        ("a.x", Some("any"), false),
        ("a.b", Some("any"), true),
        ("a.b", Some("eu.prod"), false),
        ("job", None, true),
        ("job", Some("v1.a"), true),
        ("job", Some("eu.dev"), true),
        ("job", Some("v1.prod"), false),
        ("job", Some("other"), false),
        ("q", None, false),
        ("q", Some("w"), true),
    ] {
        assert_eq!(screen.allows_filter(&filter(subject), queue), allowed, "{subject} {queue:?}");
    }
}

#[test]
fn a_published_wildcard_passes_only_if_all_that_it_stands_for_would() {
    let mut gate = Gate::new(&rule(&["a.*", "b.>"], &["b.secret"]));
    for (subject, allowed) in [
        ("a.b", true),
        ("a.>", false),
        ("a.*", true),
        ("b.c", true),
        ("b.*", false),
        ("b.>", false),
    ] {
        assert_eq!(gate.allows(subject.as_bytes()), allowed, "{subject}");
    }
}

fn text(tokens: &'static [&'static str]) -> impl Strategy<Value = String> {
    (vec(select(tokens), 1..4), any::<bool>())
        .prop_map(|(tokens, tail)| tokens.join(".") + if tail { ".>" } else { "" })
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_gates_memory_never_changes_its_answer(
        allow in vec(text(&["a", "b", "*"]), 0..4),
        deny in vec(text(&["a", "b", "*"]), 0..3),
        subjects in vec(text(&["a", "b", "c", "*"]), 1..30),
    ) {
        let rule = Rule::default().deny(&deny).unwrap();
        let rule = if allow.is_empty() { rule } else { rule.allow(&allow).unwrap() };
        let mut gate = Gate::new(&rule);
        for subject in subjects {
            let wanted = filter(&subject);
            let allowed = (allow.is_empty() || allow.iter().any(|a| wanted.is_subset_of(&filter(a))))
                && !deny.iter().any(|d| wanted.overlaps(&filter(d)));
            prop_assert_eq!(gate.allows(subject.as_bytes()), allowed, "{}", subject);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_responder_may_answer_what_it_was_given_so_often_and_for_so_long() {
    let (broker, mut responses) = (broker(|_| {}), Responses::default());
    (responses.max, responses.expires) = (NonZeroU32::new(2), Some(Duration::from_secs(1)));
    let permissions = Permissions::default().publish(rule(&[], &[">"])).responses(responses);
    set_users(&broker, [("service", Grant::default().permissions(permissions))]);
    let mut service = Wire::login(&broker, "service", "SUB ask 1\r\n").await;
    for reply in ["one", "two"] {
        broker.client().publish_with_reply("ask", reply, "").await.unwrap();
    }
    service.ask("").await;

    let refused = |to| [format!("-ERR 'Permissions Violation for Publish to \"{to}\"'")];
    assert_eq!(service.ask("PUB other 0\r\n\r\n").await, refused("other"));
    assert_eq!(service.ask("PUB one 0\r\n\r\n".repeat(3)).await, refused("one"));
    tokio::time::advance(Duration::from_secs(1)).await;
    assert_eq!(service.ask("PUB two 0\r\n\r\n").await, refused("two"));
}

#[tokio::test]
async fn an_in_process_responder_may_publish_only_its_answer() {
    let broker = broker(|_| {});
    let permissions = Permissions::default().responses(Responses::default());
    let service = broker.restricted_client("$G", permissions).unwrap();
    let mut requests = service.subscribe("ask").await.unwrap();
    broker.client().publish_with_reply("ask", "here", "").await.unwrap();
    let request = requests.next().await.unwrap().unwrap();
    assert!(service.publish("elsewhere", "").await.is_err());
    service.respond(&request, "").await.unwrap();
    assert!(service.respond(&request, "").await.is_err());
}
