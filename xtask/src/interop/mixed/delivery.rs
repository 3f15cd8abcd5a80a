//! The checks of publishing and subscribing. Each publishes from every server in turn.

use anyhow::{Context, Result, ensure};

use super::audience::Audience;
use super::connection::{Delivery, Message};
use super::deployment::Deployment;
use super::eventually;

/// Enough that a fair choice among a few members never leaves one out.
const BATCH: usize = 200;

fn numbered(subject: &str) -> Vec<Message> {
    (0..BATCH).map(|number| Message::new(subject, number)).collect()
}

/// Expects that on every server, the subscription `id` got just `wanted`, in order.
fn expect(got: &[Vec<Delivery>], from: usize, id: &str, wanted: &[Message]) -> Result<()> {
    for (at, got) in got.iter().enumerate() {
        let got: Vec<_> = got.iter().filter(|(sid, _)| sid == id).map(|(_, got)| got).collect();
        let same = got.iter().zip(wanted).take_while(|(got, wanted)| **got == *wanted).count();
        ensure!(
            same == got.len().max(wanted.len()),
            "from server {from} to {at}, {id} got {} of {}; number {same} is {:.200}, not {:.200}",
            got.len(),
            wanted.len(),
            format!("{:?}", got.get(same)),
            format!("{:?}", wanted.get(same)),
        );
    }
    Ok(())
}

pub(super) fn once_and_in_order(deployment: &Deployment) -> Result<()> {
    let (mut audience, servers) =
        (Audience::gather(deployment, "A", "order")?, deployment.nodes.len());
    audience.tell_all("SUB plain.a.b literal\r\nSUB plain.*.b star\r\nSUB plain.> tail\r\n")?;
    let subjects = ["plain.a.b", "plain.x.b", "plain.y", "elsewhere"];
    for (subject, matches) in subjects.into_iter().zip([3, 2, 1, 0]) {
        audience.await_interest(subject, matches * servers)?;
    }
    let sent: Vec<_> = (0..BATCH).map(|n| Message::new(subjects[n % subjects.len()], n)).collect();
    for from in 0..servers {
        let got = audience.round(from, &sent)?;
        for (id, matches) in [("literal", 1), ("star", 2), ("tail", 3)] {
            let mut wanted = sent.clone();
            wanted.retain(|message| subjects[..matches].contains(&message.subject.as_str()));
            expect(&got, from, id, &wanted)?;
        }
    }
    Ok(())
}

pub(super) fn headers_and_sizes(deployment: &Deployment) -> Result<()> {
    let (mut audience, servers) =
        (Audience::gather(deployment, "A", "forms")?, deployment.nodes.len());
    audience.tell_all("SUB form any\r\n")?;
    audience.await_interest("form", servers)?;
    let headers = "NATS/1.0\r\nX-Tag: a\r\nX-Tag: b\r\nlower-case: résumé\r\n\r\n";
    let with_headers =
        |body: &str| Message { headers: headers.into(), ..Message::new("form", body) };
    let large: String = (0..30_000).map(|number| format!("{number},")).collect();
    let sent = [
        with_headers("PING\r\nRMSG A form 0\r\n"),
        with_headers(""),
        with_headers(&large),
        Message::new("form", ""),
        Message::new("form", &large),
    ];
    (0..servers).try_for_each(|from| expect(&audience.round(from, &sent)?, from, "any", &sent))
}

/// Whatever passes through a relay must be much smaller than what was sent, each way.
pub(super) fn compression(deployment: &Deployment) -> Result<()> {
    for relay in &deployment.relays {
        let mut audience = Audience::gather(deployment, "A", "squeeze")?;
        audience.tell_all("SUB text any\r\n")?;
        audience.await_interest("text", deployment.nodes.len())?;
        let sent = [Message::new("text", "the same words again, ".repeat(10_000))];
        for from in 0..deployment.nodes.len() {
            let before = relay.bytes();
            expect(&audience.round(from, &sent)?, from, "any", &sent)?;
            let (size, passed) = (sent[0].body.len(), relay.bytes() - before);
            ensure!((1..size / 4).contains(&passed), "{size} bytes from {from} took {passed}");
        }
    }
    Ok(())
}

pub(super) fn accounts_apart(deployment: &Deployment) -> Result<()> {
    let servers = deployment.nodes.len();
    let mut audiences = Vec::new();
    for account in ["A", "B"] {
        let mut audience = Audience::gather(deployment, account, &format!("apart{account}"))?;
        audience.tell_all("SUB private any\r\n")?;
        audience.await_interest("private", servers)?;
        audiences.push((account, audience));
    }
    // What leaked from one round would show in the other account's next.
    for from in (0..servers).chain([0]) {
        for (account, audience) in &mut audiences {
            let sent = [Message::new("private", account)];
            expect(&audience.round(from, &sent)?, from, "any", &sent)?;
        }
    }
    Ok(())
}

pub(super) fn stream_import(deployment: &Deployment) -> Result<()> {
    let servers = deployment.nodes.len();
    let mut audience = Audience::across(deployment, ("A", "news"), ("B", "from.news"))?;
    audience.tell_all("SUB from.news.*.today any\r\n")?;
    audience.await_interest("news.sport.today", servers)?;
    (0..servers).try_for_each(|from| {
        let got = audience.round(from, &numbered("news.sport.today"))?;
        expect(&got, from, "any", &numbered("from.news.sport.today"))
    })
}

/// Publishes a batch to a queue group, and returns each server's share. Each message must arrive
/// once, and each share in order.
fn shares(audience: &mut Audience<'_>, from: usize, subject: &str) -> Result<Vec<usize>> {
    let got = audience.round(from, &numbered(subject))?;
    let shares: Vec<_> = got.iter().map(Vec::len).collect();
    let mut all = Vec::new();
    for share in got {
        let numbers = share.iter().map(|(_, message)| message.body.parse::<usize>());
        let numbers = numbers.collect::<Result<Vec<_>, _>>()?;
        ensure!(numbers.is_sorted(), "from server {from}, a member got {numbers:?}");
        all.extend(numbers);
    }
    all.sort_unstable();
    ensure!(all.into_iter().eq(0..BATCH), "from server {from}, {BATCH} were shared as {shares:?}");
    Ok(shares)
}

/// With a member on every server, the publisher's own cluster shares the work.
pub(super) fn queue_own_cluster_first(deployment: &Deployment) -> Result<()> {
    let mut audience = Audience::gather(deployment, "A", "near")?;
    audience.tell_all("SUB jobs.near workers member\r\n")?;
    for from in 0..deployment.nodes.len() {
        let mut is_spread = || {
            let shares = shares(&mut audience, from, "jobs.near")?;
            let busy: Vec<_> = (0..shares.len()).filter(|&at| shares[at] > 0).collect();
            ensure!(busy == deployment.site(from), "from server {from}, the shares are {shares:?}");
            Ok(())
        };
        eventually(&mut is_spread)?;
        is_spread().context("after it had settled")?;
    }
    Ok(())
}

/// With members anywhere else, the work goes there, and still only once.
pub(super) fn queue_elsewhere(deployment: &Deployment) -> Result<()> {
    let (mut audience, servers) =
        (Audience::gather(deployment, "A", "far")?, deployment.nodes.len());
    let only = (0..servers).map(|one| vec![one]);
    let all_but = (0..servers).map(|one| (0..servers).filter(|&at| at != one).collect());
    for (number, members) in only.chain(all_but).enumerate() {
        let subject = format!("jobs.{number}");
        for &at in &members {
            audience.tell(at, &format!("SUB {subject} workers {number}\r\n"))?;
        }
        let check = |audience: &mut Audience<'_>| {
            audience.await_interest(&subject, 1)?;
            (0..servers).try_for_each(|from| shares(audience, from, &subject).map(drop))
        };
        check(&mut audience).with_context(|| format!("with members on servers {members:?}"))?;
    }
    Ok(())
}
