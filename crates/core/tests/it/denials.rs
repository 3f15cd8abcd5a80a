//! Every way of writing a deny rule, against every path that a message can take.

use std::sync::Arc;

use gnatwire_core::Broker;
use gnatwire_core::access::{Grant, Permissions, Responses, Rule, Screen};
use gnatwire_core::accounts::{Export, Import, Mapping};
use gnatwire_core::routing::{Delivery, Envelope, Handover, Kind, Origin, Receiver, Stage};
use gnatwire_proto::{MessageRef, Token};
use parking_lot::Mutex;

use crate::users::{account, accounts, filter, set_users, waiting};
use crate::wire::Wire;

const SECRET: &str = "x.secret.1";
const OPEN: &str = "x.open.1";
/// Each covers `SECRET` and not `OPEN`.
const DENIALS: [&str; 4] = [SECRET, "x.secret.*", "x.secret.>", "*.secret.*"];

/// How a message comes to be offered in account `A`.
#[derive(Debug, Clone, Copy)]
enum Path {
    Socket,
    InProcess,
    Mapping,
    StreamImport,
    ServiceImport,
    ImportedReply,
    Link(Kind),
    /// Routed to an inbox, and showing the subject that was stored.
    Consumer,
}

const PATHS: [Path; 11] = [
    Path::Socket,
    Path::InProcess,
    Path::Mapping,
    Path::StreamImport,
    Path::ServiceImport,
    Path::ImportedReply,
    Path::Link(Kind::Route),
    Path::Link(Kind::Gateway),
    Path::Link(Kind::Leaf),
    Path::Link(Kind::Hub),
    Path::Consumer,
];

fn broker(permissions: Permissions) -> Broker {
    let a = account()
        .mapping(Mapping::new(filter("mapped.>"), ">"))
        .export(Export::service(filter("x.>")))
        .import(Import::stream("B", filter("feed.x.>")).to("x.>"))
        .import(Import::service("B", filter("echo")));
    let b = account()
        .export(Export::stream(filter("feed.>")))
        .export(Export::service(filter("echo")))
        .import(Import::service("A", filter("x.>")).prefix("call"));
    let broker = Broker::new(accounts([("A", a), ("B", b)])).unwrap();
    set_users(
        &broker,
        [("free", Grant::new("A")), ("held", Grant::new("A").permissions(permissions))],
    );
    broker
}

/// Sends `OPEN`, `SECRET` and `OPEN` again, in one batch where the path has batches.
async fn send(broker: &Broker, path: Path) {
    let (a, b) = (broker.client_in("A").unwrap(), broker.client_in("B").unwrap());
    let subjects = [OPEN, SECRET, OPEN];
    let (client, prefix) = match path {
        Path::InProcess => (&a, ""),
        Path::Mapping => (&a, "mapped."),
        Path::StreamImport => (&b, "feed."),
        Path::ServiceImport => (&b, "call."),
        Path::Socket => {
            let frames = subjects.map(|subject| format!("PUB {subject} 0\r\n\r\n")).concat();
            return drop(Wire::login(broker, "free", &frames).await);
        }
        Path::ImportedReply => {
            let mut requests = b.subscribe("echo").await.unwrap();
            for subject in subjects {
                a.publish_with_reply("echo", subject, "").await.unwrap();
                b.respond(&requests.next().await.unwrap().unwrap(), "").await.unwrap();
            }
            return;
        }
        Path::Link(_) | Path::Consumer => {
            let kind = if let Path::Link(kind) = path { kind } else { Kind::Internal };
            let account = broker.account("A").unwrap();
            let mut batch = account.batch(Origin::new(kind));
            for subject in subjects.map(|subject| Token::new(subject.as_bytes()).unwrap()) {
                let route =
                    if kind.is_link() { subject } else { Token::new(b"x.inbox.1").unwrap() };
                batch.publish(&Envelope::borrowed(MessageRef::new(subject, b"")).routed_to(route));
            }
            return;
        }
    };
    for subject in subjects {
        client.publish(format!("{prefix}{subject}"), "").await.unwrap();
    }
}

/// A link to a leaf node.
#[derive(Default)]
struct Leaf(Mutex<Vec<String>>);

impl Receiver for Leaf {
    fn stage(&self, delivery: &Delivery<'_>, _: &mut Stage) {
        self.0.lock().push(delivery.envelope.shown().subject.to_string());
    }

    fn accept(&self, _: &mut Stage, _: bool) -> Handover {
        Handover::Done
    }

    fn close(&self) {}
}

#[tokio::test(start_paused = true)]
async fn no_receiver_is_given_a_denied_subject_on_any_path() {
    for (denial, path) in DENIALS.iter().flat_map(|denial| PATHS.map(|path| (denial, path))) {
        let rule = Rule::default().deny([denial]).unwrap();
        let permissions = Permissions::default().subscribe(rule.clone());
        let broker = broker(permissions.clone());
        let mut sockets = Vec::new();
        for subscribe in ["x.> 1", "*.*.1 1", "x.*.* q 1", "x.> 1\r\nUNSUB 1 9"] {
            sockets.push(Wire::login(&broker, "held", &format!("SUB {subscribe}\r\n")).await);
        }
        let mut free = Wire::login(&broker, "free", "SUB x.> 1\r\n").await;
        let client = broker.restricted_client("A", permissions).unwrap();
        let plain = client.subscribe("x.>").await.unwrap();
        let queued = client.queue_subscribe("x.>", "r").await.unwrap();
        assert!(client.subscribe(SECRET).await.is_err());
        let leaf = Arc::new(Leaf::default());
        let link = broker.account("A").unwrap().attach(leaf.clone(), Kind::Leaf);
        link.edit().screen(Some(Screen::new(&rule)));
        link.edit().subscribe(Token::new(b"1").unwrap(), filter("x.>"), None);

        send(&broker, path).await;
        assert_eq!(subjects(&mut free).await, [OPEN, SECRET, OPEN], "{denial} {path:?}");
        for socket in &mut sockets {
            assert_eq!(subjects(socket).await, [OPEN; 2], "{denial} {path:?}");
        }
        for mut subscription in [plain, queued] {
            assert_eq!(waiting(&mut subscription).await, [OPEN; 2], "{denial} {path:?}");
        }
        assert_eq!(*leaf.0.lock(), [OPEN; 2], "{denial} {path:?}");
    }
}

async fn subjects(wire: &mut Wire) -> Vec<String> {
    let lines = wire.ask("").await;
    let frames = lines.iter().filter(|line| line.starts_with("MSG") || line.starts_with("HMSG"));
    frames.map(|frame| frame.split(' ').nth(1).unwrap().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_queue_group_passes_over_a_member_that_is_denied() {
    for denial in ["x.secret.*", "x.secret.* q", "> q"] {
        let rule = Rule::default().deny([denial]).unwrap();
        let broker = broker(Permissions::default().subscribe(rule));
        let mut held = Wire::login(&broker, "held", "").await;
        held.ask("SUB x.> q 1\r\n").await;
        let mut free = Wire::login(&broker, "free", "SUB x.> q 1\r\n").await;
        assert_eq!(free.ask(format!("PUB {SECRET} 0\r\n\r\n").repeat(50)).await.len(), 50);
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_publishes_to_a_denied_subject_on_any_path() {
    for denial in DENIALS {
        let rule = Rule::default().allow([">"]).unwrap().deny([denial]).unwrap();
        let permissions = Permissions::default().publish(rule).responses(Responses::default());
        let broker = broker(permissions.clone());
        let free = broker.client_in("A").unwrap();
        let mut seen = free.subscribe("x.>").await.unwrap();
        let mut socket = Wire::login(&broker, "held", "SUB ask 1\r\n").await;
        let client = broker.restricted_client("A", permissions).unwrap();
        let _requests = client.subscribe("ask").await.unwrap();
        free.publish_with_reply("ask", SECRET, "").await.unwrap();
        socket.ask("").await;

        for subject in [SECRET, "mapped.x.secret.1", "x.*.1", "x.>"] {
            let frames = format!("PUB {OPEN} 0\r\n\r\nPUB {subject} 0\r\n\r\n");
            let answer = socket.ask(frames).await.concat();
            assert!(answer.contains("Permissions Violation for Publish"), "{denial} {subject}");
            assert!(client.publish(subject, "").await.is_err());
            assert_eq!(waiting(&mut seen).await, [OPEN], "{denial} {subject}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_subject_is_not_sent_on_by_a_mapping_or_an_import() {
    let rule = Rule::default().deny(["mapped.>", "echo"]).unwrap();
    let broker = broker(Permissions::default().publish(rule));
    let mut here = broker.client_in("A").unwrap().subscribe(">").await.unwrap();
    let mut there = broker.client_in("B").unwrap().subscribe(">").await.unwrap();
    let mut socket = Wire::login(&broker, "held", "").await;
    assert_eq!(socket.ask("PUB mapped.a 0\r\n\r\nPUB echo 0\r\n\r\n").await.len(), 2);
    assert!(waiting(&mut here).await.is_empty() && waiting(&mut there).await.is_empty());
}
