//! The input is all that a peer sends on a link. It is read in each dialect.

use gnatwire_proto::{Decoded, Dialect, LinkConnect, LinkFrame, LinkInfo};

use super::frames::{self, LIMITS, NO_LIMITS, check_json, encoded, is_indented, outline};
use crate::{Target, samples};

pub(super) const TARGET: Target = Target { name: "link", run, seeds, vocabulary: &["proto"] };

fn run(input: &[u8]) {
    for dialect in [Dialect::Route, Dialect::PinnedRoute, Dialect::Gateway, Dialect::Leaf] {
        for limits in LIMITS {
            frames::each(
                input,
                |bytes| LinkFrame::decode(bytes, dialect, limits),
                |bytes| {
                    let decoded = LinkFrame::decode(bytes, dialect, limits);
                    outline(decoded, |frame, out| frame.encode(dialect, out))
                },
                |frame| check(frame, dialect),
            );
        }
    }
}

fn check(frame: LinkFrame<'_>, dialect: Dialect) {
    match (frame, dialect) {
        (LinkFrame::Info(json) | LinkFrame::Connect(json), _) if is_indented(&json) => return,
        (LinkFrame::Info(json), Dialect::Route) => check_json!(LinkInfo, json),
        (LinkFrame::Connect(json), Dialect::Route) => check_json!(LinkConnect, json),
        _ => {}
    }
    let bytes = encoded(|out| frame.encode(dialect, out));
    let decoded = LinkFrame::decode(&bytes, dialect, NO_LIMITS);
    assert_eq!(decoded, Ok(Decoded::Frame(frame, bytes.len())));
}

fn seeds() -> Vec<Vec<u8>> {
    const STARTS: [&str; 10] =
        ["RMSG", "LMSG", "HMSG", "RS", "LS", "A+", "A-", "-ERR", "INFO", "CONNECT"];
    let literals = samples::literals(&["proto/tests", "cluster/tests"]);
    let frames = literals.iter().flat_map(|text| match text.starts_with("{\"") {
        true => vec![format!("INFO {text}\r\n"), format!("CONNECT {text}\r\n")],
        false if STARTS.iter().any(|start| text.starts_with(start)) => vec![format!("{text}\r\n")],
        false => Vec::new(),
    });
    samples::seeds(frames)
}
