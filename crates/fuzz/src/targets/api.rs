//! The input is a script of requests, publishes and acks: see `server`.

use crate::server::{self, Server};
use crate::{Target, samples};

pub(super) const TARGET: Target =
    Target { name: "api", run, seeds, vocabulary: &["jetstream-api/src", "jetstream/src/api"] };

fn run(input: &[u8]) {
    let mut server = Server::new();
    server.play(input);
    server.check_restart();
}

/// What the clients of each JetStream transcript send.
pub(super) fn transcripts() -> Vec<Vec<u8>> {
    let step = |[_, verb, text]: &[String; 3]| {
        let request = text.split(" => ").next()?.split(" -> ").next()?;
        match &verb[..] {
            "api" => Some(format!("$JS.API.{request}\n")),
            "ask" | "pub" => Some(format!("{request}\n")),
            _ => None,
        }
    };
    let all = samples::transcripts("testkit/transcripts/jetstream");
    samples::seeds(all.iter().map(|steps| steps.iter().filter_map(step).collect::<String>()))
}

/// The requests in the tables of the rules, some to a script.
fn rules() -> Vec<Vec<u8>> {
    let mut steps = Vec::new();
    for table in samples::files("jetstream/src/rules/tests", "txt") {
        let is_of_consumers = table.contains("ack_policy");
        let requests =
            table.lines().filter_map(|row| row.split_once(" => ")?.0.strip_prefix("{\""));
        steps.extend(requests.map(|fields| match is_of_consumers {
            true => format!(r#"CONSUMER.CREATE.S {{"stream_name":"S","config":{{"{fields}}}"#),
            false => format!(r#"STREAM.UPDATE.S {{"name":"S","{fields}"#),
        }));
    }
    let script = |steps: &[String]| {
        let steps = steps.join("\n$JS.API.");
        format!("$JS.API.STREAM.CREATE.S {{\"name\":\"S\"}}\n$JS.API.{steps}\nS one\n")
    };
    samples::seeds(steps.chunks(8).map(script))
}

fn seeds() -> Vec<Vec<u8>> {
    [transcripts(), rules(), server::scripts()].concat()
}
