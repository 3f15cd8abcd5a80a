//! What crosses between accounts.

use std::num::NonZeroUsize;
use std::time::Duration;

use gnatwire_core::access::Grant;
use gnatwire_core::accounts::{Export, Import, Mapping, REQUEST_INFO, ResponseType};
use gnatwire_core::routing::{Envelope, Kind, Origin};
use gnatwire_core::{Broker, Client, Options, RequestError};
use gnatwire_proto::{MessageRef, Token};

use crate::users::{account, accounts, filter, set_users, waiting};
use crate::wire::Wire;

/// `A` exports and `B` imports.
fn sharing(export: Export, import: Import) -> Options {
    accounts([("A", account().export(export)), ("B", account().import(import))])
}

fn start(options: Options) -> (Broker, Client, Client) {
    let broker = Broker::new(options).unwrap();
    set_users(&broker, [("a", Grant::new("A")), ("b", Grant::new("B"))]);
    let (a, b) = (broker.client_in("A").unwrap(), broker.client_in("B").unwrap());
    (broker, a, b)
}

fn service(export: impl FnOnce(Export) -> Export) -> Options {
    let import = Import::service("A", filter("svc.*")).to("ask.*");
    sharing(export(Export::service(filter("svc.>"))), import)
}

#[tokio::test]
async fn a_stream_arrives_renamed_and_is_wanted_only_while_somebody_subscribes() {
    let import = Import::stream("A", filter("t.*.*")).to("from.$2.$1");
    let (broker, a, b) = start(sharing(Export::stream(filter("t.>")), import));
    let exporter = broker.account("A").unwrap();
    assert!(!exporter.has_interest("t.x.y"));
    let mut some = b.subscribe("from.y.*").await.unwrap();
    assert!(exporter.has_interest("t.x.y") && !exporter.has_interest("t.x.z"));
    let mut all = b.subscribe(">").await.unwrap();

    for subject in ["t.x.y", "t.x.z", "t.x", "u"] {
        a.publish(subject, "").await.unwrap();
    }
    assert_eq!(waiting(&mut some).await, ["from.y.x"]);
    assert_eq!(waiting(&mut all).await, ["from.y.x", "from.z.x"]);
    drop((some, all));
    assert_eq!(exporter.subscription_count(), 0);
}

#[tokio::test]
async fn a_stream_passes_down_a_chain_and_reaches_a_queue_group_once() {
    let stream = |subject| Export::stream(filter(subject));
    let (broker, a, _) = start(accounts([
        ("A", account().export(stream("t"))),
        ("B", account().import(Import::stream("A", filter("t")).prefix("a")).export(stream("a.>"))),
        ("C", account().import(Import::stream("B", filter("a.>")).prefix("b"))),
    ]));
    let c = broker.client_in("C").unwrap();
    let one = c.queue_subscribe("b.a.t", "q").await.unwrap();
    let other = c.queue_subscribe("b.>", "q").await.unwrap();
    for _ in 0..100 {
        a.publish("t", "").await.unwrap();
    }
    assert_eq!(one.pending() + other.pending(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_service_gets_as_many_answers_back_as_its_type_allows() {
    for (response_type, answers) in
        [(ResponseType::Singleton, 1), (ResponseType::Chunked, 3), (ResponseType::Stream, 4)]
    {
        let (_broker, a, b) = start(service(|export| export.response_type(response_type)));
        let mut requests = a.subscribe("svc.>").await.unwrap();
        let mut all = b.subscribe("reply").await.unwrap();
        b.publish_with_reply("ask.x", "reply", "").await.unwrap();
        let request = requests.next().await.unwrap().unwrap();
        assert!(request.subject == "svc.x" && request.reply.as_ref().unwrap().starts_with("_R_."));
        a.publish("reply", "not an answer").await.unwrap();
        for payload in ["1", "2", "", "3"] {
            a.respond(&request, payload).await.unwrap();
        }
        assert_eq!(waiting(&mut all).await, vec!["reply"; answers]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_request_expires_and_an_open_one_survives_a_reload() {
    let (broker, a, b) = start(service(|export| export));
    let mut requests = a.subscribe("svc.>").await.unwrap();
    let mut replies = b.subscribe("reply.*").await.unwrap();
    b.publish_with_reply("ask.x", "reply.late", "").await.unwrap();
    tokio::time::advance(Duration::from_secs(120)).await;
    b.publish_with_reply("ask.x", "reply.prompt", "").await.unwrap();
    broker.reload(service(|export| export.response_type(ResponseType::Stream))).unwrap();
    for _ in 0..2 {
        a.respond(&requests.next().await.unwrap().unwrap(), "").await.unwrap();
    }
    assert_eq!(waiting(&mut replies).await, ["reply.prompt"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_nobody_serves_at_the_end_of_a_chain_has_no_responders() {
    let relay = |from| {
        account().export(Export::service(filter("s"))).import(Import::service(from, filter("s")))
    };
    let last = account().export(Export::service(filter("s")));
    let (broker, a, b) = start(accounts([("A", last), ("B", relay("C")), ("C", relay("A"))]));
    assert_eq!(b.request("s", "").await.unwrap_err(), RequestError::NoResponders);
    let mut socket = Wire::login(&broker, "b", "SUB r 1\r\n").await;
    assert_eq!(socket.ask("PUB s r 0\r\n\r\n").await[1..], ["NATS/1.0 503", "Nats-Subject: s"]);

    let mut requests = a.subscribe("s").await.unwrap();
    assert_eq!(socket.ask("PUB s r 0\r\n\r\n").await, [""; 0]);
    a.respond(&requests.next().await.unwrap().unwrap(), "hi").await.unwrap();
    assert_eq!(socket.ask("").await, ["MSG r 1 2", "hi"]);
}

#[tokio::test(start_paused = true)]
async fn every_forged_copy_of_the_callers_header_is_replaced() {
    let mut options = service(|export| export);
    options.accounts.get_mut("B").unwrap().imports[0].share = true;
    let (broker, a, _) = start(options);
    let mut requests = a.subscribe("svc.>").await.unwrap();
    let block = "NATS/1.0\r\nNats-Request-Info: evil\r\nKept: 1\r\nnats-request-info : evil\r\n\
                 X: 1\rNats-Request-Info: evil\r\nNats-Request-Info:evil\r\n\r\n";
    let forged = |to| format!("HPUB {to} {0} {0}\r\n{block}\r\n", block.len());

    Wire::login(&broker, "b", &forged("ask.x")).await;
    let headers = requests.next().await.unwrap().unwrap().headers;
    assert_eq!(headers.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["Kept", REQUEST_INFO]);
    assert!(headers.get(REQUEST_INFO).unwrap().contains(r#""acc":"B","user":"b""#));

    Wire::login(&broker, "a", &forged("svc.x")).await;
    let headers = requests.next().await.unwrap().unwrap().headers;
    assert_eq!(headers.as_wire(), b"NATS/1.0\r\nKept: 1\r\n\r\n");
}

#[tokio::test]
async fn an_answer_can_be_answered_and_many_subjects_can_lead_to_one_service() {
    let import = Import::service("A", filter("svc")).to("ask.>");
    let (_broker, a, b) = start(sharing(Export::service(filter("svc")), import));
    let (mut asked, mut thanked) =
        (a.subscribe("svc").await.unwrap(), a.subscribe("t").await.unwrap());
    let (mut answers, stray) = (b.subscribe("r").await.unwrap(), b.subscribe("t").await.unwrap());
    b.publish_with_reply("ask.any.thing", "r", "").await.unwrap();
    let reply = asked.next().await.unwrap().unwrap().reply.unwrap();
    a.publish_with_reply(reply, "t", "").await.unwrap();
    b.respond(&answers.next().await.unwrap().unwrap(), "").await.unwrap();
    assert_eq!((waiting(&mut thanked).await.len(), stray.pending()), (1, 0));
}

#[tokio::test]
async fn a_consumers_delivery_into_a_service_names_no_subject_of_its_own() {
    let (broker, a, _) = start(service(|export| export));
    let mut requests = a.subscribe("svc.>").await.unwrap();
    let token = |text: &'static str| Token::new(text.as_bytes()).unwrap();
    let mut stored = MessageRef::new(token("svc.other"), b"");
    stored.reply = Some(token("$JS.ACK.S.c.1.1.1.1.0"));
    let delivery = Envelope::borrowed(stored).routed_to(token("ask.x"));
    broker.account("B").unwrap().batch(Origin::new(Kind::Internal)).publish(&delivery);
    let request = requests.next().await.unwrap().unwrap();
    assert!(request.subject == "svc.x" && request.reply.unwrap().starts_with("_R_."));
}

#[tokio::test]
async fn a_cycle_that_only_mappings_make_ends() {
    let side = |other| {
        account()
            .export(Export::service(filter("in")))
            .import(Import::service(other, filter("in")).to("out"))
            .mapping(Mapping::new(filter("in"), "out"))
    };
    let (_broker, a, b) = start(accounts([("A", side("B")), ("B", side("A"))]));
    let seen = b.subscribe("out").await.unwrap();
    a.publish("out", "").await.unwrap();
    assert_eq!(seen.pending(), 1);
}

#[tokio::test]
async fn a_withdrawn_import_stops_at_once() {
    let options = sharing(Export::stream(filter("t")), Import::stream("A", filter("t")));
    let (broker, a, b) = start(accounts([("A", account()), ("B", account())]));
    let mut seen = b.subscribe("t").await.unwrap();
    for (next, expected) in [(options, 1), (accounts([("A", account()), ("B", account())]), 0)] {
        broker.reload(next).unwrap();
        a.publish("t", "").await.unwrap();
        assert_eq!(waiting(&mut seen).await.len(), expected);
    }
}

#[tokio::test]
async fn a_provided_import_starts_when_its_exporter_appears() {
    let broker = Broker::new(Options::default()).unwrap();
    let mut all = sharing(Export::stream(filter("t")), Import::stream("A", filter("t"))).accounts;
    let exporter = all.remove_entry("A").unwrap();
    assert_eq!(broker.provide_accounts(all.clone()).len(), 1);
    let seen = broker.client_in("B").unwrap().subscribe("t").await.unwrap();
    all.extend([exporter]);
    assert_eq!(broker.provide_accounts(all), []);
    broker.client_in("A").unwrap().publish("t", "").await.unwrap();
    assert_eq!(seen.pending(), 1);
}

#[test]
fn an_import_that_is_not_granted_or_would_loop_is_refused() {
    let (stream, import) = (|s| Export::stream(filter(s)), |s| Import::stream("A", filter(s)));
    let mut by_token = stream("t.*");
    by_token.account_token_position = NonZeroUsize::new(2);
    assert!(sharing(by_token.clone(), import("t.B")).validate().is_ok());
    assert!(sharing(stream("t").only_for(["B"]), import("t")).validate().is_ok());
    let ring = |from| account().export(stream("t")).import(Import::stream(from, filter("t")));
    let mut beside_public = sharing(stream(">"), import("t"));
    beside_public.accounts.get_mut("A").unwrap().exports.push(stream("t").only_for(["C"]));
    let mut crosswise = sharing(stream("t.b.*"), import("t.b.x"));
    crosswise.accounts.get_mut("A").unwrap().exports.push(stream("t.*.x").only_for(["C"]));
    let mut reversed = crosswise.clone();
    reversed.accounts.get_mut("A").unwrap().exports.reverse();

    for (options, why) in [
        (crosswise, "not exported to this account"),
        (reversed, "not exported to this account"),
        (sharing(stream("t.*"), import("t.>")), "not exported"),
        (sharing(Export::service(filter("t")), import("t")), "not exported"),
        (sharing(stream("t").only_for(["C"]), import("t")), "not exported to this account"),
        (beside_public, "not exported to this account"),
        (sharing(by_token.clone(), import("t.C")), "not exported to this account"),
        (sharing(by_token, import("t.*")), "not exported to this account"),
        (sharing(stream("t"), Import::stream("Z", filter("t"))), "no such account"),
        (sharing(stream("t.*"), import("t.*").to("u")), "must use each wildcard"),
        (accounts([("A", ring("B")), ("B", ring("C")), ("C", ring("A"))]), "cycle"),
        (accounts([("A", ring("A"))]), "cycle"),
        (accounts([("$G", account())]), "taken"),
        (accounts([("a\r\nb", account())]), "one word"),
    ] {
        let error = options.validate().unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
