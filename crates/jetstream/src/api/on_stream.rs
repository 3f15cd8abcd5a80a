//! The requests that one stream answers by itself.

use gnatwire_jetstream_api::{
    ApiError, ConsumerInfo, ConsumerList, ConsumerListRequest, ConsumerNames, DeleteMessageRequest,
    ErrorCode, MessageResponse, Page, PauseRequest, Paused, Placement, Purged, ResetRequest,
    StepDownRequest, Success, UnpinRequest, read_request,
};

use super::operation::{Operation, Request};
use crate::consumer::{Consumers, CreateConsumer};
use crate::packet::Packet;
use crate::seam::{Log, StepDownError};
use crate::stream::{Context, Stream, requires_newer_api};
use crate::turn::Turn;

/// Says whether `log` has been asked to step down.
pub(crate) fn answer_on_stream(
    stream: &mut Stream,
    packet: &Packet<'_>,
    log: &mut dyn Log,
    cx: &mut Context<'_>,
) -> bool {
    let Some(request) = Request::new(packet) else { return false };
    let steps_down =
        matches!(request.operation, Operation::StreamStepDown | Operation::ConsumerStepDown);
    let result = match steps_down && !requires_newer_api(packet.headers) {
        true => serve_step_down(stream, &request, log, cx),
        false => request.check_supported().and_then(|()| serve(stream, &request, cx)),
    };
    if stream.has_postponed() {
        return false;
    }
    let (Stream { out, answered, .. }, has_stepped_down) = (stream, steps_down && result.is_ok());
    if has_stepped_down {
        // A barrier that is asked for now may never be passed.
        out.without_barrier(|out| request.answer(result, out, answered, cx));
    } else {
        request.answer(result, out, answered, cx);
    }
    has_stepped_down
}

fn serve_step_down(
    stream: &mut Stream,
    request: &Request<'_>,
    log: &mut dyn Log,
    cx: &mut Context<'_>,
) -> Result<Vec<u8>, ApiError> {
    let is_there = |all: &mut Consumers| all.names().any(|name| name == request.consumer);
    if request.operation == Operation::ConsumerStepDown
        && !stream.with_consumers(cx, |all, _| is_there(all))
    {
        return Err(ErrorCode::ConsumerNotFound.into());
    }
    step_down(stream, &request.body(cx)?, log)?;
    request.ok(&Success::DONE)
}

fn serve(
    stream: &mut Stream,
    request: &Request<'_>,
    cx: &mut Context<'_>,
) -> Result<Vec<u8>, ApiError> {
    let name = request.consumer;
    match request.operation {
        Operation::StreamInfo => request.ok(&stream.detailed_info(&request.body(cx)?, cx)?),
        Operation::StreamPurge => request.ok(&Purged::new(stream.purge(&request.body(cx)?, cx)?)),
        Operation::StreamSnapshot => {
            request.check_no_body().err().ok_or(ErrorCode::BadRequest)?;
            request.ok(&stream.begin_backup(
                request.body(cx)?,
                request.client(cx.owner.name),
                cx,
            )?)
        }
        Operation::MessageGet => {
            let mut response = MessageResponse::default();
            response.message = stream.get_message(&request.body(cx)?)?;
            request.ok(&response)
        }
        Operation::MessageDelete => {
            let body: DeleteMessageRequest = request.body(cx)?;
            request.check_no_body().err().ok_or(ErrorCode::BadRequest)?;
            stream.delete_message(&body, cx)?;
            request.ok(&Success::DONE)
        }
        Operation::ConsumerCreate | Operation::NamedConsumerCreate | Operation::DurableCreate => {
            request.ok(&create_consumer(stream, request, cx)?)
        }
        Operation::ConsumerInfo => {
            request.check_no_body()?;
            let mut info = stream.with_consumers(cx, |all, turn| all.info(name, turn))?;
            info.cluster = stream.cluster();
            request.ok(&info)
        }
        Operation::ConsumerDelete => {
            request.check_no_body()?;
            stream.with_consumers(cx, |all, turn| all.delete(name, turn))?;
            request.ok(&Success::DONE)
        }
        Operation::ConsumerPause => {
            let PauseRequest { pause_until, .. } = request.body(cx)?;
            let left = stream.with_consumers(cx, |all, turn| all.pause(name, pause_until, turn))?;
            let mut paused = Paused::default();
            (paused.paused, paused.pause_until, paused.pause_remaining) =
                (left.is_some(), pause_until, left);
            request.ok(&paused)
        }
        Operation::ConsumerUnpin => {
            let body: UnpinRequest = read_request(request.packet.payload, cx.options.strict)?;
            stream.with_consumers(cx, |all, turn| all.unpin(name, &body.group, turn))?;
            request.ok(&serde_json::Map::new())
        }
        Operation::ConsumerReset => {
            let ResetRequest { seq, .. } = request.body(cx)?;
            let mut reset = stream.with_consumers(cx, |all, turn| all.reset(name, seq, turn))?;
            reset.info.cluster = stream.cluster();
            request.ok(&reset)
        }
        Operation::ConsumerNames => {
            let ConsumerListRequest { offset, .. } = request.body(cx)?;
            request.ok(&stream.with_consumers(cx, |all, _| names(all, offset)))
        }
        Operation::ConsumerList => {
            let ConsumerListRequest { offset, .. } = request.body(cx)?;
            let mut list = stream.with_consumers(cx, |all, turn| list(all, offset, turn))?;
            let cluster = stream.cluster();
            list.consumers.iter_mut().for_each(|info| info.cluster.clone_from(&cluster));
            request.ok(&list)
        }
        _ => Err(ErrorCode::BadRequest.into()),
    }
}

/// Starts handing the stream over, and with it every consumer.
fn step_down(
    stream: &Stream,
    request: &StepDownRequest,
    log: &mut dyn Log,
) -> Result<(), ApiError> {
    let group = stream.group.as_ref().ok_or(ErrorCode::ClusterRequired)?;
    let refuse = |why: String| Err(ErrorCode::ClusterNoPeers.with(why));
    let no_peer = || refuse("no replacement peer connected".to_owned());
    let Placement { cluster, tags, preferred, .. } = request.placement.clone().unwrap_or_default();
    if !tags.is_empty() {
        return refuse(
            "choosing a leader by tags is not supported: name a preferred server".into(),
        );
    } else if cluster.is_some_and(|cluster| cluster != group.cluster) {
        return no_peer();
    } else if let Some(name) = preferred.as_ref().filter(|_| preferred == group.leader) {
        return refuse(format!("preferred server {name:?} is already leader"));
    } else if preferred.is_none() && group.replicas.is_empty() {
        return Ok(());
    }
    match log.step_down(preferred.as_deref()) {
        Ok(()) => Ok(()),
        Err(StepDownError::NotLeader) => Err(ErrorCode::ClusterNotAvail.into()),
        Err(StepDownError::NoSuccessor) => no_peer(),
        Err(StepDownError::NotAMember) => {
            refuse(format!("preferred server {:?} not known", preferred.unwrap_or_default()))
        }
    }
}

fn create_consumer(
    stream: &mut Stream,
    request: &Request<'_>,
    cx: &mut Context<'_>,
) -> Result<ConsumerInfo, ApiError> {
    let body = &request.consumer_body(cx)?;
    let create = CreateConsumer {
        name: Some(request.consumer).filter(|name| !name.is_empty()),
        filter: Some(request.filter).filter(|filter| !filter.is_empty()),
        durable_subject: request.operation == Operation::DurableCreate,
        body,
        limits: cx.owner.limits.ok_or(ErrorCode::NoLimits)?,
    };
    let before = stream.consumer_count();
    let created = stream.with_consumers(cx, |all, turn| all.create(create, turn));
    let mut info = created.map_err(|error| match error.kind() {
        Some(ErrorCode::StreamReplicasNotSupported) if stream.group.is_some() => {
            ErrorCode::ConsumerReplicasExceedsStream.into()
        }
        _ => error,
    })?;
    if stream.consumer_count() > before {
        stream.advise_consumer_leader(info.name.clone(), cx);
    }
    info.cluster = stream.cluster();
    Ok(info)
}

fn names(all: &Consumers, offset: usize) -> ConsumerNames {
    let mut names = ConsumerNames::default();
    names.page = Page::new(all.count(), offset, Page::NAMES);
    names.consumers = names.page.select(all.names()).map(str::to_owned).collect();
    names
}

fn list(all: &mut Consumers, offset: usize, turn: &mut Turn<'_>) -> Result<ConsumerList, ApiError> {
    let mut list = ConsumerList::default();
    list.page = Page::new(all.count(), offset, Page::INFOS);
    list.consumers = all.list(list.page.offset, list.page.limit, turn)?;
    Ok(list)
}
