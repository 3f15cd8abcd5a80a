use std::time::Duration;

use gnatwire_core::{Broker, Options};

use crate::broker;

#[test]
fn a_setting_that_cannot_work_is_refused_by_name() {
    type Change = fn(&mut Options);
    let cases: [(&str, Change); 8] = [
        ("server_name", |o| o.server_name = Some("two words".into())),
        ("max_payload", |o| o.max_payload = 0),
        ("max_payload", |o| o.max_pending = 1000),
        ("max_control_line", |o| o.max_control_line = usize::MAX),
        ("ping_interval", |o| o.ping_interval = Duration::ZERO),
        ("write_deadline", |o| o.write_deadline = Duration::MAX),
        ("ping_max", |o| o.ping_max = 0),
        ("lame_duck_grace_period", |o| o.lame_duck_duration = Duration::from_secs(10)),
    ];
    for (name, change) in cases {
        let mut options = Options::default();
        change(&mut options);
        assert_eq!(Broker::new(options).unwrap_err().option(), name);
    }
}

#[test]
fn a_refused_reload_changes_nothing() {
    let (broker, mut next) = (broker(|_| {}), Options::default());
    (next.max_payload, next.headers) = (10, false);
    assert_eq!(
        broker.reload(next).unwrap_err().to_string(),
        "headers cannot change without a restart"
    );
    assert_eq!(*broker.options(), Options::default());
}
