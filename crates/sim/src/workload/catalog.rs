//! A client that creates and deletes streams. What has been answered holds through every server.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::STREAM_NOT_FOUND;
use crate::client::{Refusal, Request};
use crate::script::{Sim, Verdict};

/// Whether each stream exists, for those where that is certain.
pub(crate) type Known = Rc<RefCell<BTreeMap<String, bool>>>;

/// No request is repeated, so none that is held up can undo a later one.
pub(crate) async fn client(sim: Sim, known: Known, replicas: usize, until: Duration) -> Verdict {
    for number in 0.. {
        sim.linger(0..900).await;
        if sim.now() >= until {
            break;
        }
        let existing = sim.pick(known.borrow().iter().filter(|it| *it.1).map(|it| it.0.clone()));
        let (name, exists, request) = match existing.filter(|_| sim.chance(50)) {
            Some(name) => {
                known.borrow_mut().remove(&name);
                let request = Request::api(&format!("STREAM.DELETE.{name}"), &Value::Null);
                (name, false, request)
            }
            None => {
                let name = format!("T{number}");
                let config = json!({"name": name, "num_replicas": replicas});
                let request = Request::api(&format!("STREAM.CREATE.{name}"), &config);
                (name, true, request)
            }
        };
        if sim.call(request).await.is_ok() {
            known.borrow_mut().insert(name.clone(), exists);
            look(&sim, &name, exists).await.unwrap_or(Ok(()))?;
        }
    }
    Ok(())
}

async fn look(sim: &Sim, name: &str, exists: bool) -> Result<Verdict, Refusal> {
    let found = match sim.call(Request::api(&format!("STREAM.INFO.{name}"), &Value::Null)).await {
        Err(Refusal::Api { code: STREAM_NOT_FOUND, .. }) => false,
        answer => answer.map(|_| true)?,
    };
    Ok(match (exists, found) {
        (true, false) => Err(format!("lost stream: {name} is not found")),
        (false, true) => Err(format!("revived stream: {name} had been deleted")),
        _ => Ok(()),
    })
}

pub(crate) async fn verify(sim: &Sim, known: &Known) -> Verdict {
    let known = known.borrow().clone();
    let names = sim.insist(Request::api("STREAM.NAMES", &json!({}))).await?["streams"].take();
    for (name, exists) in known {
        if names.as_array().is_some_and(|names| names.contains(&name.as_str().into())) != exists {
            return Err(format!("wrong names: {name} in {names}"));
        }
        sim.persist(&name, async || look(sim, &name, exists).await).await??;
    }
    Ok(())
}
