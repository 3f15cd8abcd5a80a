//! What an operator asks of a cluster. Any of it may be refused, or go unanswered.

use serde_json::{Value, json};

use super::Stream;
use crate::client::{Refusal, Request};
use crate::script::Sim;
use crate::trace::say;
use crate::world::name;

/// Each server has a tag of its own, and one for each other server that says it is not that one.
pub(crate) fn tags(server: usize, servers: usize) -> Vec<String> {
    let others = (0..servers).filter(|&other| other != server);
    others.map(|other| format!("not-{}", name(other))).chain([name(server)]).collect()
}

async fn order(sim: &Sim, what: String, request: Request) -> Result<Value, Refusal> {
    say!(Story, "the operator asks for {what}");
    let answer = sim.call(request).await;
    say!(Story, "{what}: {}", answer.as_ref().map_or_else(Refusal::to_string, |_| "done".into()));
    answer
}

/// Sets the number of replicas. With a `tag`, they move to servers that have it.
pub(crate) async fn place(
    stream: &Stream,
    replicas: usize,
    tag: Option<&str>,
) -> Result<Value, Refusal> {
    let what = format!("{replicas} replicas of {} on {}", stream.name(), tag.unwrap_or("any"));
    let request = stream.api("STREAM.UPDATE", &stream.config(replicas, tag));
    stream.exists(order(&stream.sim, what, request).await)
}

pub(crate) async fn step_down(stream: &Stream, preferred: Option<usize>) -> Result<Value, Refusal> {
    let body = preferred.map_or(Value::Null, |it| json!({"placement": {"preferred": name(it)}}));
    let what = format!("a new leader of {}, {:?}", stream.name(), preferred.map(name));
    stream.exists(order(&stream.sim, what, stream.api("STREAM.LEADER.STEPDOWN", &body)).await)
}

pub(crate) async fn step_down_metadata(
    sim: &Sim,
    preferred: Option<usize>,
) -> Result<Value, Refusal> {
    let body = preferred.map_or(Value::Null, |it| json!({"placement": {"preferred": name(it)}}));
    let request = Request::api("META.LEADER.STEPDOWN", &body).in_system_account();
    order(sim, format!("a new metadata leader, {:?}", preferred.map(name)), request).await
}

pub(crate) async fn remove_peer(stream: &Stream, server: usize) -> Result<Value, Refusal> {
    let request = stream.api("STREAM.PEER.REMOVE", &json!({"peer": name(server)}));
    let what = format!("the removal of {} from {}", name(server), stream.name());
    stream.exists(order(&stream.sim, what, request).await)
}

pub(crate) async fn remove_server(sim: &Sim, server: usize) -> Result<Value, Refusal> {
    let request = Request::api("SERVER.REMOVE", &json!({"peer": name(server)}));
    order(sim, format!("the removal of {}", name(server)), request.in_system_account()).await
}
