//! Core NATS across the leaf link: a subscriber, a queue group and a service, all on its far side.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::{Client, Message, Subscriber};
use futures_util::stream::{Select, select};
use futures_util::{Stream, StreamExt};

use crate::load::connect;
use crate::rounds::{Round, Violation};

const MESSAGES: u64 = 10;

pub(crate) struct Crossing {
    prefix: &'static str,
    sender: Client,
    plain: Subscriber,
    group: Select<Subscriber, Subscriber>,
    /// The newest round that went well. Nothing more of it may come.
    complete: Option<u64>,
}

impl Crossing {
    pub(crate) async fn new(prefix: &'static str, from: &[String], to: &[String]) -> Result<Self> {
        let (one, other) = (connect(to, 1).await?.client(), connect(to, 2).await?.client());
        let subject = format!("{prefix}.news");
        let plain = one.subscribe(format!("{prefix}.news")).await?;
        let group = select(
            one.queue_subscribe(subject.clone(), "group".into()).await?,
            other.queue_subscribe(subject, "group".into()).await?,
        );
        let mut requests = other.subscribe(format!("{prefix}.echo")).await?;
        tokio::spawn(async move {
            while let Some(Message { reply: Some(reply), payload, .. }) = requests.next().await {
                // The round fails without it.
                let _ = other.publish(reply, payload).await;
            }
        });
        Ok(Self { prefix, sender: connect(from, 0).await?.client(), plain, group, complete: None })
    }
}

impl Round for Crossing {
    const REST: Duration = Duration::from_millis(250);

    async fn play(&mut self, round: u64) -> Result<()> {
        let (subject, question) = (format!("{}.echo", self.prefix), round.to_string());
        let request = async_nats::Request::new().payload(question.clone().into()).timeout(None);
        let answer = self.sender.send_request(subject, request).await?;
        ensure!(answer.payload == question, Violation(format!("{round} was answered {answer:?}")));

        let sent: Vec<_> = (round * MESSAGES..(round + 1) * MESSAGES).collect();
        for number in &sent {
            self.sender.publish(format!("{}.news", self.prefix), number.to_string().into()).await?;
        }
        let got = receive(&mut self.plain, round, self.complete).await?;
        ensure!(got == sent, "the subscriber got {got:?}");
        let mut got = receive(&mut self.group, round, self.complete).await?;
        got.sort_unstable();
        ensure!(got == sent, "the queue group got {got:?}");
        self.complete = Some(round);
        Ok(())
    }
}

/// One round's worth of numbers. What is left of a round that failed is passed over.
async fn receive(
    from: &mut (impl Stream<Item = Message> + Unpin),
    round: u64,
    complete: Option<u64>,
) -> Result<Vec<u64>> {
    let mut numbers = Vec::new();
    while (numbers.len() as u64) < MESSAGES {
        let message = from.next().await.context("the subscription has ended")?;
        let number: u64 = str::from_utf8(&message.payload)?.parse()?;
        let is_repeat = Some(number / MESSAGES) == complete || numbers.contains(&number);
        ensure!(!is_repeat, Violation(format!("message {number} came twice")));
        numbers.extend((number / MESSAGES == round).then_some(number));
    }
    Ok(numbers)
}
