//! Workers that share a durable pull consumer, and have their acks confirmed.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Stream, messages};
use crate::check::ledger::Removal;
use crate::client::{Refusal, Request};
use crate::plan::Usage;
use crate::script::Verdict;

const NAME: &str = "workers";
const CONSUMER_NOT_FOUND: u64 = 10014;

fn api(stream: &Stream, operation: &str, body: &Value) -> Request {
    Request::api(&format!("CONSUMER.{operation}.{}.{NAME}", stream.name()), body)
}

pub(super) fn creation(stream: &Stream) -> Request {
    let config = json!({"durable_name": NAME, "ack_policy": "explicit", "ack_wait": 600_000_000});
    api(stream, "CREATE", &json!({"stream_name": stream.name(), "config": config}))
}

pub(super) async fn worker(stream: Rc<Stream>, until: Duration) -> Verdict {
    let sim = &stream.sim;
    while sim.now() < until {
        work(&stream, sim.number(1..8), 10).await?;
        sim.linger(0..2 * stream.plan.rest).await;
    }
    Ok(())
}

/// Pulls once. It `neglects` so many percent of the messages, which must then come again.
async fn work(stream: &Rc<Stream>, batch: u64, neglects: u64) -> Verdict {
    let (sim, mut acks) = (&stream.sim, Vec::new());
    let mut pull = json!({"batch": batch, "expires": 200_000_000});
    if sim.chance(30) {
        pull = json!({"batch": batch, "no_wait": true});
    }
    let (began, inbox) = (sim.moment(), sim.send(api(stream, "MSG.NEXT", &pull)));
    for _ in 0..batch {
        let Ok(message) = inbox.next().await else { break };
        let reply = message.reply.as_deref().unwrap_or_default().to_owned();
        let sequence = reply.split('.').nth(5).and_then(|token| token.parse().ok());
        let sequence = sequence.ok_or_else(|| format!("{message:?} cannot be acked"))?;
        let number = messages::number_of(stream, &message)?;
        stream.judge(|ledger| ledger.delivered(sequence, number, began))?;
        if !sim.chance(neglects) {
            acks.push(sim.spawn(ack(Rc::clone(stream), reply, sequence, neglects > 0)));
        } else if sim.chance(50) {
            sim.send(Request::new(&reply, "-NAK"));
        }
    }
    sim.join(acks).await;
    Ok(())
}

/// An ack that comes late may find another leader than the one that delivered.
async fn ack(stream: Rc<Stream>, subject: String, sequence: u64, may_dawdle: bool) -> Verdict {
    let (sim, removes) = (&stream.sim, stream.plan.usage == Usage::WorkQueue);
    if may_dawdle && sim.chance(10) {
        sim.linger(0..400).await;
    }
    if removes {
        stream.ledger.borrow_mut().asks_to_remove(Removal::of(sequence));
    }
    for _ in 0..3 {
        if sim.ask(Request::new(&subject, "+ACK")).await.is_ok() {
            let mut ledger = stream.ledger.borrow_mut();
            ledger.confirmed(sequence, sim.moment());
            if removes {
                ledger.has_removed(Removal::of(sequence), sim.moment());
            }
            break;
        }
        sim.linger(10..300).await;
    }
    Ok(())
}

/// Works until the consumer has nothing left.
pub(super) async fn drain(stream: &Rc<Stream>) -> Verdict {
    let sim = &stream.sim;
    let attempt = async || {
        if let Err(why) = work(stream, 500, 0).await {
            return Ok(Err(why));
        }
        let info = match sim.call(api(stream, "INFO", &Value::Null)).await {
            Err(why @ Refusal::Api { code: CONSUMER_NOT_FOUND, .. }) => {
                if stream.plan.usage != Usage::Window {
                    return Ok(Err(format!("lost consumer: {why}")));
                }
                sim.call(creation(stream)).await
            }
            info => stream.exists(info),
        };
        let info = info.map_err(|why| why.to_string())?;
        match (&info["num_pending"], &info["num_ack_pending"]) {
            (pending, unacked) if pending == 0 && unacked == 0 => Ok(Ok(())),
            (pending, unacked) => Err(format!("{pending} are pending, and {unacked} await an ack")),
        }
    };
    sim.persist(&format!("the consumer of {}", stream.name()), attempt).await??;
    stream.judge(|ledger| ledger.is_consumed())
}
