//! The checks that need an answer. Each runs between every two servers, in both directions.

use anyhow::{Context, Result, ensure};

use super::audience::connect_all;
use super::connection::{Connection, Message};
use super::deployment::Deployment;
use super::eventually;

pub(super) fn request_reply(deployment: &Deployment) -> Result<()> {
    calls(deployment, ("A", "echo"), "echo")
}

pub(super) fn service_import(deployment: &Deployment) -> Result<()> {
    calls(deployment, ("B", "ask"), "quote")
}

/// Calls, from an account and under a prefix, a service that account A offers under `served`.
fn calls(deployment: &Deployment, (account, asked): (&str, &str), served: &str) -> Result<()> {
    let mut callers = connect_all(deployment, account)?;
    for (to, service) in connect_all(deployment, "A")?.iter_mut().enumerate() {
        for (from, caller) in callers.iter_mut().enumerate() {
            let (asked, served) = (format!("{asked}.{from}.{to}"), format!("{served}.{from}.{to}"));
            service.send(&format!("SUB {served} {from}\r\n"))?;
            await_arrival(caller, &asked, service)
                .and_then(|()| (0..3).try_for_each(|n| call(caller, &asked, service, &served, n)))
                .with_context(|| format!("from server {from} to {to}"))?;
        }
    }
    Ok(())
}

fn await_arrival(caller: &mut Connection, subject: &str, service: &mut Connection) -> Result<()> {
    eventually(|| {
        caller.send(&Message::new(subject, subject).frame())?;
        let came = service.sync()?.iter().any(|(_, message)| message.body == subject);
        ensure!(came, "nothing arrives on {subject}");
        Ok(())
    })
}

/// The inbox is made in the same write as the request, so the answer cannot count on interest in
/// it having got anywhere first. A second copy of a request or an answer fails the next call.
fn call(
    caller: &mut Connection,
    asked: &str,
    service: &mut Connection,
    served: &str,
    number: usize,
) -> Result<()> {
    let (inbox, text) = (format!("_INBOX.{asked}.{number}"), format!("question {number}"));
    let request = Message { reply: inbox.clone(), ..Message::new(asked, &text) };
    caller.send(&format!("SUB {inbox} {inbox}\r\n{}", request.frame()))?;
    let arrived = loop {
        let (_, message) = service.receive().context("the request is lost")?;
        // Probes have no reply subject.
        if !message.reply.is_empty() {
            break message;
        }
    };
    ensure!(arrived.subject == served && arrived.body == text, "{request:?} became {arrived:?}");

    let headers = "NATS/1.0\r\nX-Answer: yes\r\n\r\n".into();
    let answer = Message { headers, ..Message::new(arrived.reply, format!("answer {number}")) };
    service.send(&answer.frame())?;
    let (_, got) = caller.receive().with_context(|| format!("{answer:?} is lost"))?;
    ensure!(got == Message { subject: inbox, ..answer }, "the answer came as {got:?}");
    Ok(())
}

/// A server answers "no responders" only once it knows of no interest anywhere.
pub(super) fn interest_ends(deployment: &Deployment) -> Result<()> {
    let mut callers = connect_all(deployment, "A")?;
    callers.iter_mut().try_for_each(|caller| caller.send("SUB _INBOX.nobody 1\r\n"))?;
    for (at, node) in deployment.nodes.iter().enumerate() {
        for (number, (queue, hangs_up)) in
            [("", false), ("workers", false), ("", true), ("workers", true)].into_iter().enumerate()
        {
            let subject = format!("brief.{at}.{number}");
            let mut subscriber = Connection::open(node.process.addr(), "A")?;
            subscriber.send(&format!("SUB {subject} {queue} 1\r\nSUB {subject} {queue} 2\r\n"))?;
            let request = Message { reply: "_INBOX.nobody".into(), ..Message::new(&subject, "") };
            let mut await_all = |is_wanted: bool| {
                callers.iter_mut().enumerate().try_for_each(|(from, caller)| {
                    eventually(|| {
                        caller.send(&request.frame())?;
                        let refused = caller.sync()?.iter().any(|(_, got)| got.is_no_responders());
                        let state = if refused { "knows of no" } else { "still has" };
                        ensure!(
                            refused != is_wanted,
                            "server {from} {state} interest in {subject}"
                        );
                        Ok(())
                    })
                })
            };
            await_all(true)?;
            if hangs_up {
                drop(subscriber);
            } else {
                subscriber.send("UNSUB 1\r\nUNSUB 2\r\n")?;
            }
            await_all(false)?;
        }
    }
    Ok(())
}
