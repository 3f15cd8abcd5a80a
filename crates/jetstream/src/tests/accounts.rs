//! Accounts kept apart, and accounts that come and go.

use std::collections::BTreeMap;
use std::path::Path;

use gnatwire_core::routing::Kind;
use serde_json::json;

use super::rig::{Machine, assert_ok, body, error_code};
use crate::api::Operation;
use crate::{Durability, OptionsError, Quota};

const CATALOG: &str = "/data/jetstream/00000000000000000000000000000000";

#[test]
fn like_names_in_different_accounts_stay_apart_even_without_the_catalog() {
    let names = ["shop", "SHOP", "../shop", "a/b\\c:", "CON", "é"];
    let machine = Machine::with_accounts(&names);
    let rig = machine.start();
    for name in names {
        rig.on(name).create("S", json!({}));
        assert_ok(&rig.consume("S", "c"));
        assert_eq!(rig.request("S.a", "Nats-Msg-Id: 1", name), json!({"stream": "S", "seq": 1}));
    }
    drop(rig);
    for loses_catalog in [false, true] {
        if loses_catalog {
            gnatwire_store::Disk::remove(&machine.disk, Path::new(CATALOG)).unwrap();
        }
        let rig = machine.start();
        for name in names {
            rig.on(name).send("$JS.API.STREAM.MSG.GET.S", "", br#"{"seq":1}"#);
            assert_ok(&body(&rig.settle()[0]));
            assert_eq!(rig.api("INFO", json!({}))["streams"], 1);
            if loses_catalog {
                assert_eq!(
                    rig.fetch("S", "c", 9).iter().map(|m| &m.payload).collect::<Vec<_>>(),
                    [name]
                );
            }
        }
        let stats = rig.jetstream.stats();
        assert_eq!((stats.accounts, stats.streams, stats.consumers), (6, 6, 6));
    }
}

#[test]
fn no_subject_of_another_account_reaches_a_stream() {
    let mut machine = Machine::with_accounts(&["A", "B", "none"]);
    machine.options.accounts.remove("none");
    let rig = machine.start();
    rig.on("A").create("S", json!({"allow_direct": true}));
    rig.publish("S.a", "secret");
    rig.consume("S", "c");
    let delivery = rig.fetch("S", "c", 1).remove(0);
    let state = || {
        (rig.on("A").state("S"), rig.api("CONSUMER.INFO.S.c", json!({}))["num_ack_pending"].take())
    };
    let before = state();

    for account in ["B", "none", "$G", "$SYS"] {
        for operation in Operation::ALL.iter().filter(|it| !it.is_for_system() && !it.is_internal())
        {
            let subject = operation.filter().replacen('*', "S", 1).replace(['*', '>'], "c");
            let answer = rig.on(account).api(&subject, json!({}));
            match (account, error_code(&answer)) {
                ("B", None) => assert!(!answer.to_string().contains("\"S\""), "{answer}"),
                ("B", Some(code)) => assert_ne!(code, 10039),
                (_, code) => assert_eq!(code, Some(10039), "{subject} in {account}"),
            }
        }
        let ack = delivery.reply.as_deref().unwrap();
        for subject in ["S.a", ack, "$JS.API.DIRECT.GET.S.S.a", "$JS.API.CONSUMER.MSG.NEXT.S.c"] {
            rig.send(subject, "", b"");
            assert_eq!(rig.settle(), [], "{subject} in {account}");
        }
    }
    assert_eq!(state(), before);
}

#[test]
fn a_body_that_names_another_stream_than_the_subject_is_refused() {
    let rig = Machine::new(1).start();
    rig.create("S", json!({}));
    rig.create("T", json!({}));
    let consumer = json!({"stream_name": "T", "config": {"durable_name": "c"}});
    for (subject, request) in [
        ("STREAM.CREATE.U", json!({"name": "V"})),
        ("STREAM.UPDATE.S", json!({"name": "T"})),
        ("CONSUMER.CREATE.S", consumer.clone()),
        ("CONSUMER.CREATE.S.c", consumer.clone()),
        ("CONSUMER.DURABLE.CREATE.S.c", consumer),
    ] {
        assert_eq!(error_code(&rig.api(subject, request)), Some(10056), "{subject}");
    }
}

#[test]
fn what_a_stream_sends_is_never_taken_for_a_request() {
    let rig = Machine::new(1).start();
    rig.create("VICTIM", json!({}));
    rig.publish("VICTIM.a", "kept");
    rig.consume("VICTIM", "c");
    let ack = rig.fetch("VICTIM", "c", 1).remove(0).reply.unwrap();
    for (n, to) in
        ["$JS.API.STREAM.PURGE.VICTIM", "$JS.API.STREAM.DELETE.VICTIM", &ack].iter().enumerate()
    {
        let name = format!("S{n}");
        rig.create(&name, json!({}));
        rig.publish(&format!("{name}.a"), "");
        rig.consume(&name, "c");
        rig.send_as(Kind::Client, &format!("$JS.API.CONSUMER.MSG.NEXT.{name}.c"), to, "", b"1");
        rig.settle();
    }
    assert_eq!(rig.state("VICTIM")["messages"], 1);
    assert_eq!(rig.api("CONSUMER.INFO.VICTIM.c", json!({}))["num_ack_pending"], 1);
}

#[test]
fn the_default_account_has_jetstream_only_while_there_is_no_other() {
    for (accounts, has_it) in [(&[][..], true), (&["sys"], true), (&["sys", "A"], false)] {
        let mut machine = Machine::with_accounts(accounts);
        machine.broker.system_account = accounts.first().map(|&name| name.to_owned());
        machine.options.accounts.clear();
        assert_eq!(machine.start().jetstream.serves("$G"), has_it, "{accounts:?}");
    }
}

#[test]
fn an_account_without_jetstream_keeps_its_files_untouched_until_it_returns() {
    let machine = Machine::with_accounts(&["A", "B"]);
    let rig = machine.start();
    rig.on("A").create("S", json!({"max_bytes": 1000, "max_age": 3_600_000_000_000_u64}));
    rig.create("M", json!({"storage": "memory", "max_bytes": 1000}));
    rig.publish("S.a", "precious");
    rig.consume("S", "c");

    let mut without = machine.clone();
    without.options.accounts.remove("A");
    rig.reload(&without).unwrap();
    assert_eq!(error_code(&rig.api("STREAM.INFO.S", json!({}))), Some(10039));
    let stats = rig.jetstream.stats();
    assert_eq!((stats.accounts, stats.streams, stats.consumers, stats.file), (1, 0, 0, 0));
    assert_eq!((stats.reserved_file, stats.reserved_memory), (0, 0));
    let dir = machine.find("precious")[0].0.parent().unwrap().to_owned();
    let files = || -> BTreeMap<_, _> {
        machine.disk.files().into_iter().filter(|(path, _)| path.starts_with(&dir)).collect()
    };
    let before = files();

    without.broker.accounts.remove("A");
    rig.reload(&without).unwrap();
    rig.on("B").create("S", json!({}));
    assert_ok(&rig.api("STREAM.DELETE.S", json!({})));
    drop(rig);
    let rig = without.start();
    assert_eq!((files(), rig.jetstream.health()), (before, Ok(())));

    rig.reload(&machine).unwrap();
    assert_eq!(rig.on("A").api("STREAM.NAMES", json!({}))["streams"], json!(["S"]));
    assert_eq!(rig.fetch("S", "c", 1)[0].payload, "precious");
    assert_eq!(rig.jetstream.stats().reserved_file, 1000);
}

#[test]
fn a_memory_stream_ends_with_its_accounts_jetstream_and_outlives_other_changes() {
    let mut machine = Machine::with_accounts(&["A"]);
    let rig = machine.start();
    rig.on("A").create("M", json!({"storage": "memory"}));
    machine.limit("A", |limits| limits.max_streams = Some(5));
    machine.broker.accounts.insert("B".into(), Default::default());
    rig.reload(&machine).unwrap();
    assert_ok(&rig.publish("M.a", ""));

    rig.reload(&Machine::with_accounts(&["B"])).unwrap();
    rig.reload(&machine).unwrap();
    assert_eq!(rig.on("A").api("STREAM.NAMES", json!({}))["total"], 0);
    rig.create("M", json!({}));
}

#[test]
fn a_provided_account_gets_its_quota_whichever_comes_first() {
    let machine = Machine::new(1);
    let rig = machine.start();
    rig.set_account("early", Some(Quota::default())).unwrap();
    assert!(!rig.jetstream.serves("early"));
    let provided = ["early", "late"].map(|name| (name.to_owned(), Default::default()));
    assert!(rig.broker.provide_accounts(provided.into()).is_empty());
    rig.set_account("late", Some(Quota::default())).unwrap();
    rig.on("late").create("S", json!({}));
    rig.reload(&machine).unwrap();
    assert!(rig.jetstream.serves("early") && rig.jetstream.serves("late"));

    rig.set_account("late", None).unwrap();
    assert_eq!(error_code(&rig.api("INFO", json!({}))), Some(10039));
    let refused = rig.set_account("$SYS", Some(Quota::default()));
    assert_eq!(refused, Err(OptionsError::SystemAccount("$SYS".into())));
}

#[test]
fn options_that_cannot_work_are_refused_by_name() {
    type Change = fn(&mut Machine);
    let machine = Machine::with_accounts(&["A", "B"]);
    let rig = machine.start();
    let cases: [(Change, &str); 6] = [
        (|it| it.limit("$SYS", |_| {}), "system account \"$SYS\""),
        (|it| it.limit("C", |_| {}), "\"C\", which does not exist"),
        (
            |it| {
                ["A", "B"]
                    .iter()
                    .for_each(|name| it.limit(name, |l| l.max_storage = Some(600 << 20)));
            },
            "1258291200 bytes, and max_file is 1073741824",
        ),
        (|it| it.options.strict = false, "strict cannot change"),
        (|it| it.options.storage = crate::Storage::Temporary, "store_dir cannot change"),
        (|it| it.options.durability = Durability::Interval(Default::default()), "sync_interval"),
    ];
    for (change, expected) in cases {
        let mut next = machine.clone();
        change(&mut next);
        let error = rig.reload(&next).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn one_accounts_flood_of_requests_neither_refuses_nor_delays_anothers() {
    let rig = Machine::with_accounts(&["A", "B", "C", "D"]).start();
    let large = vec![b' '; 1 << 20];
    for account in ["B", "C"] {
        (0..33).for_each(|_| drop(rig.on(account).send("$JS.API.STREAM.DELETE.S", "", &large)));
    }
    assert_eq!(rig.received().len(), 2);
    (0..2000).for_each(|_| drop(rig.on("A").send("$JS.API.STREAM.NAMES", "", b"")));
    assert!((1..2000).contains(&rig.received().len()), "the shared room is used up");

    rig.on("D").send("$JS.API.INFO", "", b"");
    assert_eq!(rig.received(), []);
    assert!(body(&rig.settle()[3])["limits"].is_object(), "it waits for one turn of each");
}

#[test]
fn one_account_cannot_fill_the_duplicate_windows_of_another() {
    let mut machine = Machine::with_accounts(&["A", "B"]);
    machine.options.max_duplicate_bytes = 4 * 19;
    let rig = machine.start();
    let stored = ["A", "B"].map(|account| {
        rig.on(account).create("S", json!({}));
        let publish = |id| rig.request("S.a", &format!("Nats-Msg-Id: {id}"), "");
        (0..9).filter(|&id| error_code(&publish(id)).is_none()).count()
    });
    assert_eq!(stored, [4, 2]);
}
