//! What a stream does and says as one of several replicas.

use gnatwire_jetstream_api::advisory::{
    ConsumerLeaderElected, ConsumerQuorumLost, Event, StreamLeaderElected, StreamQuorumLost,
};
use gnatwire_jetstream_api::{ClusterInfo, PeerInfo, PubAckWriter};
use gnatwire_store::Time;

use super::{Context, FastBatches, Input, Schedules, Stream, timestamp};
use crate::api;
use crate::outbox::Purpose;
use crate::packet::Packet;
use crate::seam::Status;

const NO_RESPONDERS: &[u8] = b"NATS/1.0 503\r\n\r\n";

/// `cluster`, as infos show it.
pub(crate) fn cluster_info(status: &Status) -> ClusterInfo {
    let mut info = ClusterInfo::default();
    info.name = Some(status.cluster.clone()).filter(|name| !name.is_empty());
    info.leader.clone_from(&status.leader);
    // As in nats-server, a single replica shows no group.
    if !status.replicas.is_empty() {
        info.raft_group = Some(status.group.clone());
        (info.in_system_account, info.traffic_account) = (true, Some(status.account.clone()));
        info.leader_since = status.leader_since.map(timestamp);
    }
    info.replicas = status.replicas.iter().map(PeerInfo::from).collect();
    info
}

impl Stream {
    /// The latest time that the log shows.
    pub(super) fn latest_time(&self) -> Time {
        self.store.state().last_time.max(self.consumers.latest_time()).max(self.dedupe.horizon())
    }

    pub(super) fn begin_leading(&mut self, term: u64, cx: &mut Context<'_>) {
        self.store.set_term(term);
        self.consumers.set_term(term);
        self.with_consumers(cx, |consumers, turn| consumers.recovered(turn));
        self.pub_acks = PubAckWriter::in_domain(&self.config.name, cx.options.domain.as_deref());
        self.fast = FastBatches::recover(&self.marks, cx.now + cx.options.limits.batch.timeout);
        self.schedules = Schedules::recover(&self.marks);
        self.configure_feeds(cx);
        let Some(replicas) = self.replicas(cx) else { return };
        tracing::info!("JetStream cluster new stream leader for {}", self.label());
        let mut event = StreamLeaderElected::default();
        event.stream.clone_from(&self.config.name);
        (event.leader, event.replicas) = (cx.options.server_name.clone(), replicas);
        self.advise_if_heard(event, cx);
        for consumer in self.consumer_names() {
            self.advise_consumer_leader(consumer, cx);
        }
    }

    pub(crate) fn advise_consumer_leader(&mut self, consumer: String, cx: &mut Context<'_>) {
        let Some(replicas) = self.replicas(cx) else { return };
        let mut event = ConsumerLeaderElected::default();
        (event.stream, event.consumer) = (self.config.name.clone(), consumer);
        (event.leader, event.replicas) = (cx.options.server_name.clone(), replicas);
        self.advise_if_heard(event, cx);
    }

    /// These wait for nothing, as nothing can be committed.
    pub(super) fn advise_quorum_lost(&mut self, cx: &mut Context<'_>) {
        let Some(replicas) = self.replicas(cx) else { return };
        tracing::warn!("Stream {} has no quorum", self.label());
        let held = std::mem::take(&mut self.out);
        for consumer in self.consumer_names() {
            let mut event = ConsumerQuorumLost::default();
            (event.stream, event.consumer) = (self.config.name.clone(), consumer);
            event.replicas.clone_from(&replicas);
            self.advise_if_heard(event, cx);
        }
        let mut event = StreamQuorumLost::default();
        (event.stream, event.replicas) = (self.config.name.clone(), replicas);
        self.advise_if_heard(event, cx);
        let advisories = std::mem::replace(&mut self.out, held).abandon();
        self.out.send_at_once(advisories);
    }

    fn advise_if_heard(&mut self, event: impl Event, cx: &mut Context<'_>) {
        if cx.env.has_interest(event.subject().as_bytes()) {
            api::advise(event, &mut self.out, cx);
        }
    }

    /// Every member, this one too, if there are several.
    fn replicas(&self, cx: &Context<'_>) -> Option<Vec<PeerInfo>> {
        let status = self.group.as_ref().filter(|status| !status.replicas.is_empty())?;
        let mut replicas = cluster_info(status).replicas;
        let own = replicas.push_mut(PeerInfo::default());
        (own.name, own.current) = (cx.options.server_name.clone(), true);
        Some(replicas)
    }

    fn consumer_names(&self) -> Vec<String> {
        self.consumers.names().map(str::to_owned).collect()
    }

    /// The last of the subjects for pulls that the next leader will subscribe to.
    pub(crate) fn last_pull_subject(&self) -> Option<String> {
        let consumer = self.consumers.last_logged()?;
        Some(format!("$JS.API.CONSUMER.MSG.NEXT.{}.{consumer}", self.config.name))
    }

    /// Answers a publish as if it had come a moment later, when nobody listens, which clients try
    /// again by themselves. That passes a read barrier, so no other leader can have stored it.
    /// Says whether the input is done with: its sender tries again.
    pub(super) fn decline(&mut self, input: &Packet<'_>) -> bool {
        let kind = Input::of(input);
        if let Some(reply) = input.reply().filter(|_| kind == Input::Publish && !self.config.no_ack)
        {
            self.out.answer(Purpose::PubAck, reply, NO_RESPONDERS, &[]);
        }
        matches!(kind, Input::Publish | Input::Letter | Input::Feed)
    }

    /// Keeps a follower's tables as small as its leader's. It goes by the log's time alone: by its
    /// own clock, it could forget an id whose window the log is about to make longer.
    pub(super) fn forget_what_has_gone(&mut self, now: Time) {
        let state = self.store.state();
        self.dedupe.forget_until(state.last_time - self.duplicate_window());
        if self.deadlines.wants_sweep(state.messages, now) {
            self.deadlines.sweep(now, |seq| self.store.contains(seq));
        }
        self.store.add_replay_cost(self.consumers.take_replay_cost());
    }
}
