//! The requests that one stream answers by itself.

use gnatwire_jetstream_api::{
    ApiError, ConsumerList, ConsumerListRequest, ConsumerNames, DeleteMessageRequest, ErrorCode,
    MessageResponse, Page, PauseRequest, Paused, Purged, Success,
};

use super::operation::{Operation, Request};
use crate::consumer::{Consumers, CreateConsumer};
use crate::packet::Packet;
use crate::stream::{Context, Stream};
use crate::turn::Turn;

pub(crate) fn answer_on_stream(stream: &mut Stream, packet: &Packet<'_>, cx: &mut Context<'_>) {
    let Some(request) = Request::new(packet) else { return };
    let result = request.check_supported().and_then(|()| serve(stream, &request, cx));
    request.answer(result, &mut stream.out, &mut stream.answered, cx);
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
            let create = CreateConsumer {
                name: Some(name).filter(|name| !name.is_empty()),
                filter: Some(request.filter).filter(|filter| !filter.is_empty()),
                durable_subject: request.operation == Operation::DurableCreate,
                body: &request.consumer_body(cx)?,
                limits: cx.owner.limits.ok_or(ErrorCode::NoLimits)?,
            };
            request.ok(&stream.with_consumers(cx, |all, turn| all.create(create, turn))?)
        }
        Operation::ConsumerInfo => {
            request.check_no_body()?;
            request.ok(&stream.with_consumers(cx, |all, turn| all.info(name, turn))?)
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
        Operation::ConsumerNames => {
            let ConsumerListRequest { offset, .. } = request.body(cx)?;
            request.ok(&stream.with_consumers(cx, |all, _| names(all, offset)))
        }
        Operation::ConsumerList => {
            let ConsumerListRequest { offset, .. } = request.body(cx)?;
            request.ok(&stream.with_consumers(cx, |all, turn| list(all, offset, turn))?)
        }
        _ => Err(ErrorCode::BadRequest.into()),
    }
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
