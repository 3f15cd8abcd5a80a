//! From a transcript file to steps.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{Action, Object, Step, Transcript, messages, text};

const MAX_ROUNDS: usize = 10_000;

/// A line's number and its trimmed text.
type Line<'a> = (usize, &'a str);

pub(super) fn file(path: &Path, source: &str) -> Result<Vec<Transcript>> {
    let file = path.display().to_string();
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let lines: Vec<Line> = (1..)
        .zip(source.lines().map(str::trim))
        .filter(|(_, text)| !text.is_empty() && !text.starts_with('#'))
        .collect();

    let mut transcripts: Vec<Transcript> = Vec::new();
    for section in lines.chunk_by(|_, (_, next)| !next.starts_with("== ")) {
        let Some((&(line, heading), mut body)) = section.split_first() else { continue };
        let title = heading
            .strip_prefix("== ")
            .with_context(|| format!("{file}:{line}: a transcript starts with `== title`"))?;
        let name = format!("{stem}/{title}");
        ensure!(transcripts.iter().all(|t| t.name != name), "{file}:{line}: the title is taken");

        let mut config = String::new();
        let mut jetstream: Option<String> = None;
        while let Some(((_, text), rest)) = body.split_first() {
            match word(text) {
                ("config", setting) => config.extend([setting, "\n"]),
                ("jetstream", setting) => jetstream.get_or_insert_default().extend([setting, "\n"]),
                _ => break,
            }
            body = rest;
        }
        let mut steps = Vec::new();
        block(&file, body, None, &mut steps)?;
        ensure!(!steps.is_empty(), "{file}:{line}: the transcript has no steps");
        transcripts.push(Transcript { name, file: file.clone(), line, config, jetstream, steps });
    }
    Ok(transcripts)
}

fn block(file: &str, mut lines: &[Line], round: Option<usize>, out: &mut Vec<Step>) -> Result<()> {
    while let Some((&(line, text), rest)) = lines.split_first() {
        lines = rest;
        let locate = |error: anyhow::Error| anyhow!("{file}:{line}: {error:#}");
        match word(text) {
            ("repeat", count) => {
                let count = rounds(count).map_err(locate)?;
                let body = take_block(&mut lines).map_err(locate)?;
                (0..count).try_for_each(|round| block(file, body, Some(round), out))?;
            }
            ("eventually", "") => {
                let mut steps = Vec::new();
                block(file, take_block(&mut lines).map_err(locate)?, round, &mut steps)?;
                out.push(Step::Eventually(steps));
            }
            (connection, rest) => step(line, connection, rest, round, out).map_err(locate)?,
        }
    }
    Ok(())
}

fn rounds(count: &str) -> Result<usize> {
    let count = count.parse().ok().filter(|count| (1..=MAX_ROUNDS).contains(count));
    count.with_context(|| format!("`repeat` takes a count from 1 to {MAX_ROUNDS}"))
}

/// Takes the lines up to `end` off the front. Blocks do not nest.
fn take_block<'a, 'b>(lines: &mut &'a [Line<'b>]) -> Result<&'a [Line<'b>]> {
    let end = lines.iter().position(|&(_, text)| text == "end").context("no `end` follows")?;
    let body = &lines[..end];
    *lines = &lines[end + 1..];
    Ok(body)
}

/// Adds one line's steps, joining it to the step before where the format says so.
fn step(
    line: usize,
    name: &str,
    text: &str,
    round: Option<usize>,
    out: &mut Vec<Step>,
) -> Result<()> {
    let (verb, argument) = word(text);
    let bytes = || text::decode(argument, round);
    let previous = match out.last_mut() {
        Some(Step::OneOf { choices, .. }) if verb == "<?" => {
            choices.push((name.into(), bytes()?));
            return Ok(());
        }
        Some(Step::On { connection, action, .. }) if connection == name => Some(action),
        _ => None,
    };
    let actions = match (verb, previous) {
        (">", Some(Action::Send(write))) => {
            write.extend(bytes()?);
            vec![]
        }
        ("<*", Some(Action::AnyOrder(frames))) => {
            frames.push(bytes()?);
            vec![]
        }
        ("<?", _) => {
            out.push(Step::OneOf { line, choices: vec![(name.into(), bytes()?)] });
            vec![]
        }
        (">", _) => vec![Action::Send(bytes()?)],
        (">>", _) => vec![Action::Drip(bytes()?)],
        ("<", _) => vec![Action::Expect(bytes()?)],
        ("<*", _) => vec![Action::AnyOrder(vec![bytes()?])],
        ("info", _) => vec![Action::Info(object(argument)?)],
        ("open", _) => vec![Action::Open, Action::Info(object(argument)?)],
        ("connect", _) => {
            let connect = Action::Send(connect_line(object(argument)?));
            vec![Action::Open, Action::Info(Object::new()), connect, Action::Sync]
        }
        ("client", _) if argument.is_empty() => {
            let options = object(r#"{"headers": true, "no_responders": true}"#)?;
            let subscribe = format!("SUB {} 0\r\n", messages::inbox(name));
            let hello = Action::Send([connect_line(options), subscribe.into_bytes()].concat());
            vec![Action::Open, Action::Info(Object::new()), hello, Action::Sync]
        }
        ("pub", _) => messages::publish(argument, None, round)?,
        ("ask", _) => messages::publish(argument, Some(messages::inbox(name)), round)?,
        ("api", _) => {
            messages::publish(&format!("$JS.API.{argument}"), Some(messages::inbox(name)), round)?
        }
        ("msg", _) => vec![messages::message(argument, round)?],
        ("sync", _) if argument.is_empty() => vec![Action::Sync],
        ("close", _) if argument.is_empty() => vec![Action::Close],
        ("closed", _) if argument.is_empty() => vec![Action::Closed],
        _ => bail!("unknown step `{name} {text}`"),
    };
    out.extend(actions.into_iter().map(|action| Step::On {
        line,
        connection: name.into(),
        action,
    }));
    Ok(())
}

/// The CONNECT that a client library sends: not verbose and not pedantic, unless asked.
fn connect_line(mut options: Object) -> Vec<u8> {
    for key in ["verbose", "pedantic"] {
        options.entry(key).or_insert(false.into());
    }
    format!("CONNECT {}\r\n", Value::Object(options)).into_bytes()
}

fn object(json: &str) -> Result<Object> {
    if json.is_empty() { Ok(Object::new()) } else { serde_json::from_str(json).context("bad JSON") }
}

fn word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(first, rest)| (first, rest.trim_start()))
}
