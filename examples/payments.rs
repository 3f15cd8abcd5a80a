//! A payment worker that books each payment once, however often it is delivered, and sets aside
//! those that it cannot book: `cargo run --example payments`.

use std::time::Duration;

use anyhow::{Context as _, Result};
use gnatwire::Server;
use gnatwire::jetstream::{
    Consumer, ConsumerConfig, Context, Error, ErrorCode, Options, Ordered, Publish, Retention,
    StreamConfig,
};

/// Why a payment was not booked.
enum Failure {
    /// It never will be.
    Malformed,
    /// It may be later.
    Ledger(Error),
}

/// Books `INVOICE CENTS`, and says whether the invoice was new.
///
/// The invoice is the business key. The check and the booking are one conditional write, as a unique
/// index gives in a database, so neither a crash nor a second worker can come between them.
async fn book(jetstream: &Context, payment: &[u8]) -> Result<bool, Failure> {
    let fields = str::from_utf8(payment).ok().and_then(|text| text.split_once(' '));
    let parsed = fields.and_then(|(invoice, cents)| invoice.parse().ok().zip(cents.parse().ok()));
    let (invoice, cents): (u64, u64) = parsed.ok_or(Failure::Malformed)?;

    let entry = Publish::new(cents.to_string()).expected_last_subject_sequence(0);
    match async { jetstream.send_publish(format!("ledger.{invoice}"), entry).await?.await }.await {
        Ok(_) => Ok(true),
        Err(error) if error.code() == Some(ErrorCode::StreamWrongLastSequence) => Ok(false),
        Err(error) => Err(Failure::Ledger(error)),
    }
}

/// Works until it has settled `count` payments. A service would go on for good.
async fn work(jetstream: &Context, consumer: &Consumer, count: usize) -> Result<()> {
    let (mut payments, mut settled) = (consumer.messages().await?, 0);
    while settled < count {
        let payment = payments.next().await.context("the client was drained")??;
        let (text, attempt) =
            (String::from_utf8_lossy(&payment.payload), payment.info().deliveries);
        match book(jetstream, &payment.payload).await {
            Ok(is_new) => {
                let outcome = if is_new { "booked" } else { "booked already" };
                println!("{text:?}, delivery {attempt}: {outcome}");
                payment.double_ack().await?;
            }
            Err(Failure::Malformed) => payment.term_with_reason("not INVOICE CENTS").await?,
            Err(Failure::Ledger(error)) => {
                // After `max_deliver` of these it becomes a dead letter too.
                println!("{text:?}, delivery {attempt}: {error}");
                payment.nak_after(Duration::from_secs(1)).await?;
                continue;
            }
        }
        settled += 1;
    }
    Ok(())
}

/// Returns how many payments were booked, and the dead letter's payload.
async fn run() -> Result<(u64, String)> {
    let server = Server::builder().jetstream(Options::temporary()).start().await?;
    let jetstream = server.jetstream().context("JetStream is off")?;
    let queue = StreamConfig::new("PAYMENTS").subjects(["pay.>"]).retention(Retention::WorkQueue);
    let queue = jetstream.create_stream(queue).await?;
    let ledger =
        jetstream.create_stream(StreamConfig::new("LEDGER").subjects(["ledger.*"])).await?;
    let dead = jetstream.create_stream(StreamConfig::new("DEAD").subjects(["dead.>"])).await?;
    let workers = ConsumerConfig::durable("workers")
        .ack_wait(Duration::from_secs(1))
        .max_deliver(5)
        .dead_letter("dead");
    let workers = queue.create_consumer(workers).await?;

    // A worker books the first payment, and dies before it can say so.
    jetstream.publish("pay.card", "1001 1250").await?.await?;
    let unacked = workers.messages().await?.next().await.context("no payment")??;
    anyhow::ensure!(matches!(book(&jetstream, &unacked.payload).await, Ok(true)));

    // A customer pays twice, and somebody sends nonsense.
    for payment in ["1002 800", "1002 800", "ten euros"] {
        jetstream.publish("pay.card", payment).await?.await?;
    }
    work(&jetstream, &workers, 4).await?;

    // Once the cause is mended, `dead.redrive("dead")` would send it back to `pay.card`.
    let letter = dead.ordered(Ordered::new()).await?.next().await.context("no dead letter")??;
    let origin = letter.dead_letter().context("not a dead letter")?;
    println!(
        "{}: message {} of {}: {}",
        letter.subject, origin.sequence, origin.stream, origin.reason
    );

    let booked = ledger.info().await?.state.messages;
    server.shutdown().await;
    Ok((booked, String::from_utf8_lossy(&letter.payload).into_owned()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (booked, poison) = run().await?;
    println!("{booked} payments booked, and {poison:?} set aside");
    Ok(())
}

#[tokio::test]
async fn each_invoice_is_booked_once_and_the_poison_is_set_aside() -> Result<()> {
    let outcome = tokio::time::timeout(Duration::from_secs(30), run()).await??;
    assert_eq!(outcome, (2, "ten euros".to_owned()));
    Ok(())
}
