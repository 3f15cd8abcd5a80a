//! Routing between in-process clients on one thread, from `publish` to `next`.

use anyhow::{Context, Result};
use criterion::{BenchmarkId, Criterion, Throughput};
use gnatwire_core::{Broker, Bytes, Client, Options, Subject, Subscription};

const MESSAGES: usize = 1000;

async fn publish_and_read(client: &Client, readers: &mut [Subscription]) -> Result<()> {
    let (subject, payload) = (Subject::new("orders.eu.new")?, Bytes::from(vec![0; 128]));
    for _ in 0..MESSAGES {
        client.publish(&subject, payload.clone()).await?;
    }
    for reader in readers {
        for _ in 0..MESSAGES {
            reader.next().await.context("the subscription ended")??;
        }
    }
    Ok(())
}

pub(crate) fn run(criterion: &mut Criterion) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let client = Broker::new(Options::default())?.client();
    let mut group = criterion.benchmark_group("in process");

    for subscribers in [1, 10] {
        let readers = (0..subscribers).map(|_| runtime.block_on(client.subscribe("orders.*.new")));
        let mut readers = readers.collect::<Result<Vec<_>, _>>()?;
        group.throughput(Throughput::Elements((MESSAGES * subscribers) as u64));
        group.bench_function(BenchmarkId::new("deliveries", subscribers), |bencher| {
            bencher.iter(|| {
                assert!(runtime.block_on(publish_and_read(&client, &mut readers)).is_ok());
            });
        });
    }

    let (mut requests, service) = (runtime.block_on(client.subscribe("echo"))?, client.clone());
    runtime.spawn(async move {
        while let Some(Ok(request)) = requests.next().await
            && service.respond(&request, request.payload.clone()).await.is_ok()
        {}
    });
    group.throughput(Throughput::Elements(MESSAGES as u64));
    group.bench_function("request and reply", |bencher| {
        bencher.iter(|| {
            runtime.block_on(async {
                for _ in 0..MESSAGES {
                    assert!(client.request("echo", "ping").await.is_ok());
                }
            });
        });
    });
    group.finish();
    Ok(())
}
