use std::io::{self, Write};
use std::net::{Shutdown, TcpListener};
use std::path::Path;
use std::thread;

use gnatwire_testkit::transcript::{self, Transcript};

fn parse(source: &str) -> Result<Vec<Transcript>, String> {
    Transcript::parse(Path::new("dir/file.txt"), source).map_err(|error| error.to_string())
}

/// Replays `steps`, which start on line 3, on a server that sends an INFO and `script` and closes.
fn replay(steps: &str, script: &str) -> Result<(), String> {
    let transcript = parse(&format!("== title\na open\n{steps}"))?.remove(0);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut socket, _) = listener.accept()?;
            socket.write_all(format!("INFO {{}}\r\n{script}").as_bytes())?;
            socket.shutdown(Shutdown::Write)?;
            io::copy(&mut socket, &mut io::sink())
        });
        transcript.replay(listener.local_addr().unwrap()).map_err(|error| error.to_string())
    })
}

#[test]
fn the_projects_transcripts_are_well_formed() {
    assert!(transcript::all().unwrap().iter().any(|t| t.name().starts_with("pubsub/")));
    let needs_a_store = |t: &Transcript| t.config_with_store(Path::new("here")).contains("'here'");
    assert!(transcript::jetstream().unwrap().iter().all(needs_a_store));
    assert!(!transcript::all().unwrap().iter().any(needs_a_store));
}

#[test]
fn a_transcript_has_its_title_and_its_own_config() {
    let all = parse("# note\n== one\nconfig a: 1\nconfig b: 2\nx open\n\n== two\nx open").unwrap();
    let seen: Vec<_> = all.iter().map(|t| (t.name(), t.config())).collect();
    assert_eq!(seen, [("file/one", "a: 1\nb: 2\n"), ("file/two", "")]);
}

#[test]
fn a_format_error_names_the_file_and_line() {
    for (source, expected) in [
        ("a open", "1: a transcript starts with `== title`"),
        ("== t\n\na opne", "3: unknown step `a opne`"),
        ("== t\na > \\q", r"2: unknown escape \q"),
        ("== t\nrepeat 2\na open", "2: no `end` follows"),
        ("== t\nrepeat 0\nend", "2: `repeat` takes a count from 1 to 10000"),
        ("== t\n== u\na open", "1: the transcript has no steps"),
        ("== t\na open\n== t\na open", "3: the title is taken"),
    ] {
        assert_eq!(parse(source).unwrap_err(), format!("dir/file.txt:{expected}"));
    }
}

#[test]
fn a_server_that_does_as_written_passes() {
    for (steps, script) in [
        ("a < MSG x 1 4\na < PING", "PING\r\nMSG x 1 4\r\nPING\r\n"),
        ("a < PING\na sync", "PING\r\nPING\r\nPONG\r\n"),
        ("a <* one\na <* two", "two\r\none\r\n"),
        ("a <? one\na <? two", "two\r\nPONG\r\nPONG\r\n"),
        (r#"a info {"n": 1, "any": "*", "no": null}"#, "INFO {\"n\":1,\"any\":2,\"more\":3}\r\n"),
        (
            r#"a ask x => {"a": [1, {"b": "x*z"}], "no": null}"#,
            "MSG i 0 23\r\n{\"a\":[1,{\"b\":\"xyyyz\"}]}\r\n",
        ),
        ("a msg {\"text\": \"hi\"} as one\na pub @one", "MSG x 1 reply 2\r\nhi\r\n"),
        (
            r#"a msg {"status": "404 *", "headers": {"A": "b"}}"#,
            "HMSG x 1 25 25\r\nNATS/1.0 404 No\r\nA: b\r\n\r\n\r\n",
        ),
        ("repeat 2\na < n\\i\nend", "n0000\r\nn0001\r\n"),
        ("eventually\na < yes\nend", "no\r\nno\r\nyes\r\n"),
    ] {
        assert_eq!(replay(&format!("{steps}\na closed"), script), Ok(()), "{steps}");
    }
}

#[test]
fn every_kind_of_difference_fails_at_its_line() {
    for (steps, script, expected) in [
        ("a < +OK\na < one", "+OK\r\nonce\r\n", r"4: a: expected `one\r\n`, got `once\r\n`"),
        ("a < one", "on", r"3: a: expected `e\r\n`: the server closed"),
        ("a sync", "extra\r\nPONG\r\n", "3: a: expected nothing more, got `extra"),
        ("a < MSG x 1 0\na sync", "MSG x 1 0\r\n\r\nPONG\r\n", "4: a: expected nothing more"),
        ("a sync", "", "3: a: expected an open connection"),
        ("", "PONG\r\nlate\r\nPONG\r\n", "1: a, at the end: expected nothing more"),
        ("a closed", "-ERR 'why'\r\n", "3: a: expected the server to close, got `-ERR 'why'"),
        ("a <* one\na <* two", "one\r\none\r\n", r"3: a: expected any frame of `two\r\n`"),
        ("a <? one\na <? two", "PONG\r\nPONG\r\n", "3: expected exactly one of"),
        ("a <? one\na <? two", "one\r\ntwo\r\nPONG\r\nPONG\r\n", "3: expected exactly one of"),
        (r#"a info {"n": 1}"#, "INFO {\"n\":2}\r\n", r#"3: a: expected INFO with "n": 1, got 2"#),
        (r#"a info {"n": "*"}"#, "INFO {}\r\n", "3: a: expected INFO with"),
        (r#"a info {"n": null}"#, "INFO {\"n\":0}\r\n", "3: a: expected INFO with"),
        (
            r#"a ask x => {"a": 1}"#,
            "MSG i 0 7\r\n{\"a\":2}\r\n",
            "3: a: expected .json.a to be 1, got 2",
        ),
        (
            r#"a ask x => {"a": []}"#,
            "MSG i 0 9\r\n{\"a\":[2]}\r\n",
            "3: a: expected .json.a to be []",
        ),
        (
            "a ask x => {}",
            "MSG i 0 11\r\n{\"error\":1}\r\n",
            "3: a: expected .json.error to be null",
        ),
        ("a ask x => 10059", "MSG i 0 2\r\n{}\r\n", "3: a: expected .json.error to be {"),
        (
            "a msg {}",
            "HMSG i 0 16 16\r\nNATS/1.0 503\r\n\r\n\r\n",
            "3: a: expected .status to be null",
        ),
        (r#"a msg {"text": "a*c"}"#, "MSG i 0 4\r\nabcd\r\n", "3: a: expected .text to be"),
        ("a pub @one", "", "3: a: no such reply was kept"),
        ("b sync", "", "3: b: b is not open"),
    ] {
        let error = replay(steps, script).unwrap_err();
        assert!(error.starts_with(&format!("dir/file.txt:{expected}")), "{steps}: {error}");
    }
}
