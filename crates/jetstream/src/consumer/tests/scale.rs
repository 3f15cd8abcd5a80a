//! Sizes at which work that is not in proportion would not end.

use gnatwire_store::{Sequence, Time};
use serde_json::json;

use super::rig::Rig;
use crate::consumer::Id;
use crate::consumer::pending::Pending;
use crate::consumer::settings::Settings;

#[test]
fn a_message_wakes_only_the_consumers_that_match() {
    let mut rig = Rig::new();
    for number in 0..1000 {
        let name = number.to_string();
        rig.try_create(&name, json!({"filter_subject": format!("s.{number}")})).unwrap();
        rig.ask(&name, "inbox", "1");
    }
    rig.input(|consumers, turn| {
        consumers.stored(turn.store.append(turn.now, b"s.7", b"", b"").unwrap(), b"s.7");
        let woken: Vec<_> = std::iter::from_fn(|| consumers.agenda.next_woken()).collect();
        assert_eq!(woken, [Id(7)]);
    });
}

#[test]
fn one_stuck_message_does_not_slow_a_million_others() {
    let config = serde_json::from_value(json!({"ack_wait": 1})).unwrap();
    let (settings, mut pending) = (Settings::new(config).unwrap(), Pending::default());
    (1..=1_000_000).for_each(|n| pending.push(Sequence(n), n, Time(n)));
    for n in 2..1_000_000 {
        assert_eq!(pending.remove(Sequence(n)).map(|entry| entry.first_delivery), Some(n));
    }
    pending.stop_timer(Sequence(1));
    assert_eq!(pending.len(), 2);
    assert_eq!(pending.next_due(&settings), Some((Time(1_000_001), Sequence(1_000_000))));
}
