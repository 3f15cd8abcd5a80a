//! The input is a header block. One that could instruct a stream is also published to some.

use std::time::Duration;

use gnatwire_core::Bytes;
use gnatwire_proto::{Headers, RequestInfo};

use super::frames::check_json;
use crate::server::{self, Server};
use crate::{Target, samples};

pub(super) const TARGET: Target =
    Target { name: "headers", run, seeds, vocabulary: &["jetstream-api/src/header.rs"] };

const STREAMS: &[u8] = br#"$JS.API.STREAM.CREATE.S {"name":"S","subjects":["s.>"],"storage":"memory","allow_msg_ttl":true,"allow_rollup_hdrs":true,"allow_atomic":true,"allow_msg_schedules":true,"allow_direct":true,"republish":{"src":">","dest":"out"}}
$JS.API.STREAM.CREATE.N {"name":"N","subjects":["n"],"storage":"memory","allow_msg_counter":true}"#;

fn run(input: &[u8]) {
    let headers = Headers::from_wire(Bytes::copy_from_slice(input));
    let _ = format!("{headers:?}");
    let name = headers.iter().next().map_or("Name", |(name, _)| name);
    let mut expected: Vec<_> = headers.iter().filter(|field| field.0 != name).collect();

    let mut changed = headers.clone();
    changed.remove(name);
    assert_eq!(Vec::from_iter(changed.iter()), expected);
    if changed.insert(name, "value").is_ok() {
        expected.push((name, "value"));
        assert_eq!(Vec::from_iter(changed.iter()), expected);
    }
    assert_eq!(changed.status(), headers.status());
    assert_eq!(changed.description(), headers.description());
    if let Some(json) = headers.get("Nats-Request-Info") {
        check_json!(RequestInfo, json.as_bytes());
    }

    if memchr::memmem::find(input, b"\nNats-").is_some() {
        let mut server = Server::new();
        server.play(STREAMS);
        for subject in ["s.a", "s.a", "n", "n", "$JS.API.INFO"] {
            server.send(subject.as_bytes(), input, b"");
        }
        server.play(b"$JS.API.DIRECT.GET.S.s.a");
        server.pass(Duration::from_secs(100));
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let scripts = server::scripts().into_iter().chain(super::api::transcripts());
    let scripts: Vec<_> = scripts.map(|script| String::from_utf8(script).unwrap()).collect();
    let blocks = scripts.iter().flat_map(|script| script.lines()).filter_map(|line| {
        let fields = line.split_once(' ')?.1.strip_prefix('[')?.rsplit_once(']')?.0;
        Some(format!("NATS/1.0\r\n{}\r\n\r\n", fields.replace("] [", "\r\n")))
    });
    let literals = samples::literals(&["proto", "core/tests"]);
    let info = "NATS/1.0\r\nNats-Request-Info: {\"acc\":\"A\",\"rtt\":5}\r\n\r\n".to_owned();
    let literals = literals.into_iter().filter(|it| it.starts_with("NATS/"));
    samples::seeds(blocks.chain(literals).chain([info]))
}
