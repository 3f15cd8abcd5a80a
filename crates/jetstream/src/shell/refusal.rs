//! What a stream says when it cannot do its work. Whoever waits for an answer gets one.

use std::collections::BTreeSet;

use gnatwire_jetstream_api::{ApiError, ErrorCode, PubAckWriter, Status};

use crate::api::Operation;
use crate::outbox::Purpose;
use crate::packet::{Packet, Packets};
use crate::stream::Input;

/// One reason, in the form that each kind of request expects.
pub(super) struct Refusal {
    for_publish: ApiError,
    pub for_request: ApiError,
    /// A header block, for pulls and direct gets.
    status: Vec<u8>,
}

impl Refusal {
    pub(super) fn overloaded() -> Self {
        let error = ApiError::from(ErrorCode::StreamTooManyRequests);
        Self::new(error.clone(), error, Status::TOO_MANY_REQUESTS)
    }

    /// It does not say that nothing was done: another leader may have got the same message, or may
    /// commit what this one decided.
    pub(super) fn not_led_here() -> Self {
        Self::new(interrupted(), interrupted(), Status::LEADERSHIP_CHANGE)
    }

    pub(super) fn stopped(why: &str) -> Self {
        let for_publish = ErrorCode::StreamStoreFailed.with(why);
        Self::new(for_publish, ErrorCode::StreamOfflineReason.with(why), Status::LEADERSHIP_CHANGE)
    }

    fn new(for_publish: ApiError, for_request: ApiError, status: Status) -> Self {
        let mut block = Vec::new();
        status.write(&[], &mut block);
        Self { for_publish, for_request, status: block }
    }

    fn pub_ack(&self, stream: &str) -> Vec<u8> {
        let mut json = Vec::new();
        PubAckWriter::new(stream).refused(&self.for_publish, &mut json);
        json
    }
}

#[derive(Default)]
pub(super) struct Answers {
    pub for_pulls: Packets,
    pub others: Packets,
}

/// For a request whose stream stopped, or closed, before it was done.
pub(super) fn interrupted() -> ApiError {
    ErrorCode::ClusterNotAvail.into()
}

/// The answers to encoded `inputs` that will not be acted on. An ack gets none, because any answer
/// would confirm it.
pub(super) fn refuse_inputs(stream: &str, no_ack: bool, inputs: &[u8], why: &Refusal) -> Answers {
    let pub_ack = why.pub_ack(stream);
    let (mut answers, mut for_pulls) = (Packets::default(), Packets::default());
    for input in Packet::all(inputs) {
        let Some(to) = input.reply().map(Packet::to) else { continue };
        match Input::of(&input) {
            Input::Publish | Input::Letter if !no_ack => {
                answers.push(&Packet { payload: &pub_ack, ..to });
            }
            Input::Pull => for_pulls.push(&Packet { headers: &why.status, ..to }),
            Input::Direct => answers.push(&Packet { headers: &why.status, ..to }),
            Input::Request => {
                if let Some(operation) = Operation::of(&input) {
                    let payload = &operation.response().error(&why.for_request);
                    answers.push(&Packet { payload, ..to });
                }
            }
            Input::Publish
            | Input::Letter
            | Input::LetterAnswer
            | Input::Ack
            | Input::Feed
            | Input::FlowControl => {}
        }
    }
    Answers { for_pulls, others: answers }
}

/// What to send in place of outputs whose batch was lost.
pub(super) fn replace_outputs(stream: &str, lost: &[Packets], why: &Refusal) -> Answers {
    let pub_ack = why.pub_ack(stream);
    let (mut answers, mut for_pulls) = (Packets::default(), Packets::default());
    let mut pulls = BTreeSet::new();
    for output in lost.iter().flat_map(Packets::iter) {
        let to = Packet::to(output.subject);
        match Purpose::of(&output) {
            Purpose::PubAck => answers.push(&Packet { payload: &pub_ack, ..to }),
            Purpose::DirectReply => answers.push(&Packet { headers: &why.status, ..to }),
            Purpose::PullReply => {
                let inbox = if output.route.is_empty() { output.subject } else { output.route };
                if pulls.insert(inbox) {
                    for_pulls.push(&Packet { headers: &why.status, ..Packet::to(inbox) });
                }
            }
            Purpose::ApiReply => {
                if let Some(kind) = Operation::response_in(output.payload) {
                    answers.push(&Packet { payload: &kind.error(&why.for_request), ..to });
                }
            }
            Purpose::Notice | Purpose::Letter | Purpose::Feed => {}
        }
    }
    Answers { for_pulls, others: answers }
}
