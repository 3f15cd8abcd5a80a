//! What follows from the config of one mirror or source: its names, and what it asks its origin.

use std::time::Duration;

use gnatwire_jetstream_api::{
    ConsumerConfig, ConsumerRequest, DeliverPolicy, SourceConsumer, StreamConfig, StreamSource,
};
use gnatwire_store::Time;
use gnatwire_subject::{Filter, Transform};

use crate::address::{Address, short_hash};
use crate::consumer::MIRROR_DIRECT;
use crate::rules::feeds::{api_prefix, renamings};
use crate::stream::timestamp;

const HEARTBEAT: Duration = Duration::from_secs(1);
/// The origin drops a consumer that nobody has listened to for this long.
const LINGER: Duration = Duration::from_secs(10);

/// Where a consumer is asked to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Configured,
    Time(Time),
    Sequence(u64),
}

#[derive(Debug)]
pub(super) struct Plan {
    pub source: StreamSource,
    pub is_mirror: bool,
    /// What stands before and after the sequence in `Nats-Stream-Source`.
    pub label: String,
    pub trail: String,
    /// The name of its mark. It stays the same for as long as the same messages are meant.
    pub key: String,
    pub transforms: Vec<Transform>,
    api: String,
    /// What is asked for, but for the start and the deliver subject.
    consumer: ConsumerConfig,
}

impl Plan {
    /// The config has been admitted, so its filters and transforms are valid.
    pub(super) fn new(source: &StreamSource, stream: &StreamConfig, own: &Address) -> Self {
        let (is_mirror, prefix) = (stream.mirror.is_some(), api_prefix(source));
        let label = match prefix {
            Some(api) => format!("{}:{}", source.name, short_hash(api, 8)),
            None => source.name.clone(),
        };
        let (filters, destinations): (Vec<_>, Vec<_>) = renamings(source).into_iter().unzip();
        let trail = format!("{} {}", filters.join("\x0c"), destinations.join("\x0c"));
        let given = source.consumer.as_ref().and_then(|it| it.name.as_deref()).unwrap_or_default();
        let key = short_hash(&format!("{is_mirror} {label} {trail} {given}"), 15);
        let compile = |(src, dest)| Transform::new(&Filter::new(src).ok()?, dest).ok();
        let transforms = renamings(source).into_iter().filter(|it| it.1 != ">").filter_map(compile);

        let mut consumer = ConsumerConfig::default();
        let (kind, metadata) = if is_mirror { ("MIRROR", "mirror") } else { ("SRC", "src") };
        // A stream that is made again takes over the durable consumer that the last one has left.
        let whose = format!("{} {} {key}", own.tokens(), stream.name);
        consumer.name = Some(format!("JS_{kind}_{}", short_hash(&whose, 12)));
        match filters[..] {
            [">"] => {}
            [filter] => consumer.filter_subject = Some(filter.to_owned()),
            _ => consumer.filter_subjects = filters.into_iter().map(str::to_owned).collect(),
        }
        (consumer.direct, consumer.flow_control, consumer.max_deliver) = (true, true, Some(1));
        (consumer.idle_heartbeat, consumer.inactive_threshold) = (Some(HEARTBEAT), Some(LINGER));
        let about = [
            ("stream", Some(&stream.name)),
            ("acc", Some(&own.account)),
            ("domain", own.domain.as_ref()),
        ];
        for (name, value) in about {
            consumer
                .metadata
                .extend(value.map(|value| (format!("_nats.{metadata}.{name}"), value.clone())));
        }
        let own_prefix = own.domain.as_ref().map(|domain| format!("$JS.{domain}.API"));
        let prefix = prefix.filter(|&prefix| Some(prefix) != own_prefix.as_deref());
        if stream.mirror_direct && prefix.is_none() {
            consumer.metadata.insert(MIRROR_DIRECT.to_owned(), "true".to_owned());
        }
        let (api, transforms) = (prefix.unwrap_or("$JS.API").to_owned(), transforms.collect());
        Self { source: source.clone(), is_mirror, label, trail, key, transforms, api, consumer }
    }

    /// Whether a feed that follows this plan can carry on under `other`.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.source, &self.consumer) == (&other.source, &other.consumer)
    }

    /// A subject for the deliveries of one consumer, so that no earlier one's are taken for them.
    pub(super) fn deliver_subject(&self, unique: &str) -> String {
        if let Some(SourceConsumer { deliver_subject: Some(subject), .. }) = &self.source.consumer {
            return subject.clone();
        }
        let prefix =
            self.source.external.as_ref().map(|it| &*it.deliver).filter(|it| !it.is_empty());
        format!("{}.{}.{unique}", prefix.unwrap_or("$JS"), if self.is_mirror { 'M' } else { 'S' })
    }

    fn name(&self) -> &str {
        self.consumer.name.as_deref().unwrap_or_default()
    }

    /// Where to ask for deliveries. A filter is part of it, as permissions and exports may need that.
    pub(super) fn request_subject(&self, name: &str, only_looks: bool) -> String {
        let (api, stream) = (&self.api, &self.source.name);
        match (&self.source.consumer, &self.consumer.filter_subject) {
            (Some(given), _) => {
                let verb = if only_looks { "INFO" } else { "RESET" };
                format!(
                    "{api}.CONSUMER.{verb}.{stream}.{}",
                    given.name.as_deref().unwrap_or_default()
                )
            }
            (None, Some(filter)) => format!("{api}.CONSUMER.CREATE.{stream}.{name}.{filter}"),
            (None, None) => format!("{api}.CONSUMER.CREATE.{stream}"),
        }
    }

    /// The consumer's name. An origin that knows nothing of `sourcing` needs a `unique` one.
    pub(super) fn consumer_name(&self, unique: Option<&str>) -> String {
        unique.map_or_else(|| self.name().to_owned(), |unique| format!("{}-{unique}", self.name()))
    }

    /// The request's body: none for a consumer that is only reset.
    pub(super) fn request(&self, name: &str, deliver: &str, start: Start) -> Vec<u8> {
        if self.source.consumer.is_some() {
            return Vec::new();
        }
        let mut request = ConsumerRequest::default();
        (request.stream_name, request.config) = (self.source.name.clone(), self.consumer.clone());
        let config = &mut request.config;
        (config.sourcing, config.name) = (name == self.name(), Some(name.to_owned()));
        config.deliver_subject = Some(deliver.to_owned());
        (config.opt_start_seq, config.opt_start_time) = match start {
            Start::Configured => (self.source.opt_start_seq, self.source.opt_start_time),
            Start::Time(time) => (None, Some(timestamp(time))),
            Start::Sequence(seq) => (Some(seq), None),
        };
        config.deliver_policy = match (config.opt_start_seq, config.opt_start_time) {
            (Some(_), _) => DeliverPolicy::ByStartSequence,
            (None, Some(_)) => DeliverPolicy::ByStartTime,
            (None, None) => DeliverPolicy::All,
        };
        // A config is strings, numbers and a map with string keys, which cannot fail.
        serde_json::to_vec(&request).unwrap_or_default()
    }

    /// Where to have the durable consumer deleted that the origin may have made.
    pub(super) fn delete_subject(&self) -> Option<String> {
        let subject = format!("{}.CONSUMER.DELETE.{}.{}", self.api, self.source.name, self.name());
        self.source.consumer.is_none().then_some(subject)
    }
}
