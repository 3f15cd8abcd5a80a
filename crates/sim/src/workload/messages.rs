//! Clients that publish, read, delete, erase and purge messages.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use gnatwire_core::Message;
use serde_json::{Value, json};

use super::Stream;
use crate::check::ledger::{Removal, SUBJECTS};
use crate::client::{Refusal, Request};
use crate::plan::Usage;
use crate::script::Verdict;
use crate::world::name;

/// How a payload begins. No other bytes on a disk look like it.
pub(crate) fn label(stream: &Stream, number: u64) -> String {
    format!("<{}:{number}>", stream.name())
}

/// Most are small. A few span disk sectors, segments and fragments.
fn payload(stream: &Stream, number: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(number);
    let longest = if rng.u8(..16) == 0 { 5000 } else { 200 };
    label(stream, number) + &".".repeat(rng.usize(..longest))
}

/// The number of a message that has come back, which must be whole.
pub(super) fn number_of(stream: &Stream, message: &Message) -> Verdict<u64> {
    let text = String::from_utf8_lossy(&message.payload);
    let number = text.split([':', '>']).nth(1).and_then(|number| number.parse().ok());
    let number = number.filter(|&number| payload(stream, number) == text);
    number.ok_or_else(|| format!("damaged message: {message:?}"))
}

fn publication(stream: &Stream, with_id: bool) -> (u64, Request) {
    let number = stream.ledger.borrow_mut().next_number();
    let subject = format!("{}.{}", stream.name(), number % SUBJECTS);
    let id = with_id.then(|| ("Nats-Msg-Id", number.to_string()));
    (number, Request::new(&subject, payload(stream, number)).headers(id.as_slice()))
}

fn note_ack(stream: &Stream, ack: &Value, number: u64) -> Verdict {
    let sequence = ack["seq"].as_u64().ok_or_else(|| format!("{ack} has no sequence"))?;
    stream.judge(|ledger| ledger.published(sequence, number))
}

/// Publishes in bursts. A message with an id is sent until it is acknowledged, and sometimes once
/// more; one without is sent once.
pub(super) async fn publisher(stream: Rc<Stream>, with_id: bool, until: Duration) -> Verdict {
    let sim = &stream.sim;
    while sim.now() < until {
        let burst = if sim.chance(20) { sim.number(2..8) } else { 1 };
        let all = (0..burst).map(|_| sim.spawn(publish(Rc::clone(&stream), with_id, until)));
        sim.join(all.collect()).await;
        sim.linger(0..stream.plan.rest).await;
    }
    Ok(())
}

async fn publish(stream: Rc<Stream>, with_id: bool, until: Duration) -> Verdict {
    let (sim, (number, request)) = (&stream.sim, publication(&stream, with_id));
    loop {
        let answer = sim.call(request.clone()).await;
        if let Ok(ack) = &answer {
            note_ack(&stream, ack, number)?;
        }
        if !with_id || sim.now() >= until || (answer.is_ok() && sim.chance(90)) {
            return Ok(());
        }
        sim.linger(10..200).await;
    }
}

/// Publishes one message until it is acknowledged, and returns its number.
pub(crate) async fn publish_surely(stream: &Stream) -> Verdict<u64> {
    let (number, request) = publication(stream, true);
    note_ack(stream, &stream.sim.insist(request).await?, number).map(|()| number)
}

/// The newest message as often as not, as that is the one which a stale server lacks.
fn pick_acknowledged(stream: &Stream) -> Option<u64> {
    let (sim, ledger) = (&stream.sim, stream.ledger.borrow());
    let last = ledger.last_acknowledged();
    let from = if sim.chance(50) { last } else { sim.number(0..=last) };
    ledger.acknowledged().range(from..).next().copied()
}

pub(super) async fn reader(stream: Rc<Stream>, until: Duration) -> Verdict {
    let sim = &stream.sim;
    while sim.now() < until {
        sim.linger(0..4 * stream.plan.rest).await;
        let Some(sequence) = pick_acknowledged(&stream) else { continue };
        let began = sim.moment();
        match sim.ask(stream.api("DIRECT.GET", &json!({"seq": sequence}))).await {
            Ok(message) => {
                let number = number_of(&stream, &message)?;
                stream.judge(|ledger| ledger.found(sequence, number, began))?;
            }
            Err(Refusal::Status(404)) => stream.judge(|ledger| ledger.missed(sequence))?,
            Err(_) => {}
        }
    }
    Ok(())
}

pub(super) async fn remover(stream: Rc<Stream>, until: Duration) -> Verdict {
    let sim = &stream.sim;
    while sim.now() < until {
        sim.linger(0..800).await;
        let Some(sequence) = pick_acknowledged(&stream) else { continue };
        let (purges, erases) = (sim.chance(25), sim.chance(50));
        let (removal, request) = if purges {
            let subject = sim.chance(60).then(|| sim.number(..SUBJECTS));
            let below = sim.number(2..=sequence.max(2));
            let mut body = json!({"seq": below});
            subject.inspect(|it| body["filter"] = format!("{}.{it}", stream.name()).into());
            (Removal { sequences: 0..below, subject }, stream.api("STREAM.PURGE", &body))
        } else {
            let body = json!({"seq": sequence, "no_erase": !erases});
            (Removal::of(sequence), stream.api("STREAM.MSG.DELETE", &body))
        };
        stream.ledger.borrow_mut().asks_to_remove(removal.clone());
        if stream.exists(sim.call(request).await).is_ok() {
            let mut ledger = stream.ledger.borrow_mut();
            ledger.has_removed(removal, sim.moment());
            stream
                .erased
                .borrow_mut()
                .extend(ledger.number_at(sequence).filter(|_| erases && !purges));
        }
    }
    Ok(())
}

/// Reads the whole stream, through one server or any, and has the ledger judge it.
pub(crate) async fn verify(stream: &Stream, server: Option<usize>) -> Verdict {
    let sim = &stream.sim;
    let read = async || {
        let mut request = stream.api("DIRECT.GET", &json!({"seq": 1, "batch": 100_000}));
        server.inspect(|&server| request = request.clone().through(server));
        let (inbox, mut messages) = (sim.send(request), Vec::new());
        loop {
            match inbox.next().await {
                Ok(message) => messages.push(message),
                Err(Refusal::Status(204 | 404)) => return Ok(messages),
                Err(why) => return Err(why),
            }
        }
    };
    let mut contents = BTreeMap::new();
    for message in sim.persist(&format!("reading {}", stream.name()), read).await? {
        contents.insert(header(&message, "Nats-Sequence")?, number_of(stream, &message)?);
    }
    if let (Usage::WorkQueue, Some(left)) = (stream.plan.usage, contents.keys().next()) {
        return Err(format!("sequence {left} stays in the work queue {}", stream.name()));
    }
    stream.judge(|ledger| ledger.holds(&contents))
}

pub(super) fn header(message: &Message, name: &str) -> Verdict<u64> {
    let number = message.headers.get(name).and_then(|text| text.parse().ok());
    number.ok_or_else(|| format!("{message:?} lacks {name}"))
}

/// Waits until no disk holds a message that was erased. Logs that were set aside do not count:
/// they are the operator's to delete.
pub(super) async fn verify_erasure(stream: &Stream) -> Verdict {
    let (sim, erased) = (&stream.sim, stream.erased.borrow().clone());
    let search = async || {
        for server in sim.all().filter(|&server| !erased.is_empty() && sim.world().is_up(server)) {
            let files = sim.world().disk(server).files();
            for (path, bytes) in files.iter().filter(|it| !it.0.to_string_lossy().contains("aside"))
            {
                let mut labels = erased.iter().map(|&number| label(stream, number));
                if let Some(it) =
                    labels.find(|it| memchr::memmem::find(bytes, it.as_bytes()).is_some())
                {
                    return Err(format!("{it} is in {} on {}", path.display(), name(server)));
                }
            }
        }
        Ok(())
    };
    sim.persist("erasure", search).await
}
