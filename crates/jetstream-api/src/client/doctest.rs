// Included by the doctests: runs `$body` with a context on a server of its own.
macro_rules! with_jetstream {
    ($context:ident, $body:block) => {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let broker = gnatwire_core::Broker::new(Default::default())?;
            let options = gnatwire_jetstream::Options::temporary();
            let engine = gnatwire_jetstream::JetStream::start(&broker, options).await?;
            let $context = gnatwire_jetstream_api::client::Context::new(broker.client());
            $body
            engine.shutdown().await;
            Ok::<(), Box<dyn std::error::Error>>(())
        }).unwrap()
    };
}
