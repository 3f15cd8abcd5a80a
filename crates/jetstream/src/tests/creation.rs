//! What comes for a stream while its files are being made.

use gnatwire_store::{LogId, Store};
use serde_json::json;

use super::rig::{Machine, body, error_code};
use crate::AccountLimits;
use crate::catalog::Entry;
use crate::consumer::Closing;
use crate::shell::{Host, Tenant};

#[test]
fn a_publish_waits_for_the_outcome() {
    for is_made in [true, false] {
        let rig = Machine::new(1).start();
        let tenant =
            Tenant::new(&rig.engine, &rig.account(), AccountLimits::default().into(), false);
        let config =
            json!({"name": "S", "subjects": ["s"], "storage": "memory", "num_replicas": 1});
        let (config, created) = (serde_json::from_value(config).unwrap(), rig.engine.now());
        let entry = Entry { id: LogId(7), account: "$G".into(), created, revision: 0, config };
        let host = Host::start_new(&tenant, &entry, || {
            rig.send("s", "", b"early");
            assert!(rig.settle().is_empty());
            is_made.then(|| Some(Store::memory())).ok_or(())
        });
        let answer = body(&rig.settle().remove(0));
        assert_eq!(
            (answer["seq"] == 1, error_code(&answer).is_none()),
            (is_made, is_made),
            "{answer}"
        );
        assert_eq!(rig.account().has_interest(b"s"), is_made);
        host.iter().for_each(|host| drop(host.close(Closing::StreamDeleted)));
        rig.settle();
    }
}
