//! A server that agrees to every request, and leaves the pulls to the test.

use gnatwire_core::routing::{Envelope, Kind, Origin};
use gnatwire_core::{Broker, Client, Headers, Message, Subject, Subscription};
use gnatwire_jetstream_api::client::{Context, Stream};
use gnatwire_jetstream_api::{ConsumerInfo, ConsumerRequest, read_request};

pub(super) struct Script {
    pub broker: Broker,
    pub stream: Stream,
    client: Client,
    pulls: Subscription,
    creations: Subscription,
}

impl Script {
    pub(super) async fn start() -> Self {
        let broker = Broker::new(Default::default()).unwrap();
        let client = broker.client();
        let pulls = client.subscribe("API.CONSUMER.MSG.NEXT.>").await.unwrap();
        let creations = client.subscribe("API.CONSUMER.CREATE.>").await.unwrap();
        tokio::spawn(agree(client.clone(), client.subscribe("API.>").await.unwrap()));
        let js = Context::new(broker.client()).with_prefix("API").unwrap();
        Self { stream: js.get_stream("S").await.unwrap(), broker, client, pulls, creations }
    }

    /// The reply subject of the next pull.
    pub(super) async fn pull(&mut self) -> Subject {
        self.pulls.next().await.unwrap().unwrap().reply.unwrap()
    }

    pub(super) fn waiting_pulls(&self) -> usize {
        self.pulls.pending()
    }

    /// Where the next consumer was asked to start.
    pub(super) async fn creation(&mut self) -> Option<u64> {
        let request = self.creations.next().await.unwrap().unwrap();
        read_request::<ConsumerRequest>(&request.payload, true).unwrap().config.opt_start_seq
    }

    /// Goes through the routing seam as the engine does, since no client may send an ack subject.
    pub(super) fn deliver(&self, to: &Subject, stream_seq: u64, consumer_seq: u64) {
        let mut message = Message::new(to.clone(), "");
        message.reply = format!("$JS.ACK.S.C.1.{stream_seq}.{consumer_seq}.1.0").parse().ok();
        let mut batch = self.broker.default_account().batch(Origin::new(Kind::Client));
        batch.publish(&Envelope::owned(&message));
        assert!(batch.finish().is_none());
    }

    pub(super) async fn status(&self, to: &Subject, line: &str) {
        let mut message = Message::new(to.clone(), "");
        message.headers = Headers::from_wire(format!("NATS/1.0 {line}\r\n\r\n").into());
        self.client.publish_message(message).await.unwrap();
    }
}

async fn agree(client: Client, mut requests: Subscription) {
    while let Some(Ok(request)) = requests.next().await {
        let mut info = ConsumerInfo::default();
        (info.stream_name, info.name) = ("S".into(), "C".into());
        let answer = match request.subject.tokens().skip(1).take(2).collect::<Vec<_>>()[..] {
            ["CONSUMER", "MSG"] => continue,
            ["STREAM", "INFO"] => br#"{"config":{"name":"S"}}"#.to_vec(),
            _ => serde_json::to_vec(&info).unwrap(),
        };
        let _ = client.respond(&request, answer).await;
    }
}
