//! The input is all that a client sends. It is also read as all that a server does.

use std::io::Cursor;

use gnatwire_core::{Arrival, Broker};
use gnatwire_proto::{ClientFrame, Connect, Decoded, Info, ServerFrame};

use super::frames::{self, LIMITS, NO_LIMITS, check_json, encoded, is_indented, outline};
use crate::{Target, samples};

pub(super) const TARGET: Target = Target { name: "client", run, seeds, vocabulary: &["proto"] };

fn run(input: &[u8]) {
    let mut frames_taken = 0;
    for limits in LIMITS {
        frames::each(
            input,
            |bytes| ClientFrame::decode(bytes, limits),
            |bytes| outline(ClientFrame::decode(bytes, limits), |it, out| it.encode(out)),
            |frame| {
                frames_taken += 1;
                check_client_frame(frame);
            },
        );
        frames::each(
            input,
            |bytes| ServerFrame::decode(bytes, limits),
            |bytes| outline(ServerFrame::decode(bytes, limits), |it, out| it.encode(out)),
            check_server_frame,
        );
    }
    if frames_taken > 0 {
        super::block_on(serve(input.to_vec()));
    }
}

fn check_client_frame(frame: ClientFrame<'_>) {
    match frame {
        ClientFrame::Connect(json) | ClientFrame::Info(json) if is_indented(&json) => return,
        ClientFrame::Connect(json) => check_json!(Connect, json),
        _ => {}
    }
    let bytes = encoded(|out| frame.encode(out));
    assert_eq!(ClientFrame::decode(&bytes, NO_LIMITS), Ok(Decoded::Frame(frame, bytes.len())));
}

fn check_server_frame(frame: ServerFrame<'_>) {
    match frame {
        ServerFrame::Info(json) if is_indented(&json) => return,
        ServerFrame::Info(json) => check_json!(Info, json),
        _ => {}
    }
    let bytes = encoded(|out| frame.encode(out));
    assert_eq!(ServerFrame::decode(&bytes, NO_LIMITS), Ok(Decoded::Frame(frame, bytes.len())));
}

async fn serve(input: Vec<u8>) {
    let broker = Broker::with_id(Default::default(), "FUZZ").unwrap();
    broker.serve(Cursor::new(input), tokio::io::sink(), Arrival::default());
    for _ in 0..4 {
        tokio::task::yield_now().await;
    }
    broker.shutdown().await;
}

fn seeds() -> Vec<Vec<u8>> {
    let transcripts = samples::transcripts("testkit/transcripts");
    let side = |steps: &[[String; 3]], verbs: [&str; 2]| -> String {
        let line = |[_, verb, text]: &[String; 3]| match &verb[..] {
            "connect" if verbs[0] == ">" => Some(format!("CONNECT {text}\r\n")),
            "info" if verbs[0] == "<" => Some(format!("INFO {text}\r\n")),
            verb if verbs.contains(&verb) => Some(samples::unescape(&format!("{text}\r\n"))),
            _ => None,
        };
        steps.iter().filter_map(line).collect()
    };
    let sides = transcripts.iter().flat_map(|it| [side(it, [">", ">>"]), side(it, ["<", "<*"])]);
    samples::seeds(sides)
}
