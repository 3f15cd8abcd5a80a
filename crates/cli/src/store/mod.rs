//! `gnatwire store`: checking and salvaging the data of a server that is not running.

mod progress;

use std::io::{Write, stdout};
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use gnatwire::jetstream::offline::{self, Finding, Salvage};

use self::progress::{Progress, size};

const USAGE: &str = include_str!("usage.txt");
const DAMAGED: u8 = 2;
/// Further runs of sequences are only counted.
const MOST_RUNS: usize = 100;

pub(crate) fn run(arguments: &[String]) -> Result<ExitCode> {
    let (mut words, mut account, mut accepts) = (Vec::new(), None, false);
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        match argument {
            "--" => words.extend(arguments.by_ref()),
            "-h" | "--help" => {
                USAGE.lines().for_each(say);
                return Ok(ExitCode::SUCCESS);
            }
            "--accept-loss" => accepts = true,
            "--account" => account = Some(arguments.next().context("--account needs a value")?),
            _ if argument.starts_with("--account=") => {
                account = argument.strip_prefix("--account=");
            }
            _ if argument.starts_with('-') => bail!("unknown flag {argument}\n\n{USAGE}"),
            word => words.push(word),
        }
    }
    match words[..] {
        ["check", dir] if account.is_none() && !accepts => check(dir.as_ref()),
        ["salvage", dir, name] => salvage(dir.as_ref(), name, account, accepts),
        _ => bail!("store takes one of these commands\n\n{USAGE}"),
    }
}

/// Clients have chosen the names in `line`, so whatever could steer a terminal is escaped.
fn say(line: impl AsRef<str>) {
    let escape = |it: char| {
        if crate::log::is_unsafe(it) { it.escape_default().to_string() } else { it.to_string() }
    };
    let _ = writeln!(stdout(), "{}", line.as_ref().chars().map(escape).collect::<String>());
}

fn check(dir: &Path) -> Result<ExitCode> {
    let mut progress = Progress::new();
    let findings = offline::check(dir, &mut |done, total| progress.show(done, total))?;
    drop(progress);
    findings.iter().for_each(tell);
    let damaged = findings.iter().filter(|it| !it.is_sound()).count();
    let (messages, bytes) =
        findings.iter().fold((0, 0), |sum, it| (sum.0 + it.messages, sum.1 + it.bytes));
    say(format!(
        "{damaged} of {} logs damaged; {messages} intact messages, {}",
        findings.len(),
        size(bytes)
    ));
    Ok(if damaged == 0 { ExitCode::SUCCESS } else { DAMAGED.into() })
}

fn tell(finding: &Finding) {
    let (log, note) = (&finding.log, |text: &str| say(format!("         {text}")));
    let holds =
        log.stream().map(|_| format!(": {} messages, {}", finding.messages, size(finding.bytes)));
    match &finding.failure {
        Some(why) => say(format!("DAMAGED  {log} does not open: {why}")),
        None if finding.is_sound() => say(format!("ok       {log}{}", holds.unwrap_or_default())),
        None if finding.is_gone => say(format!("DAMAGED  {log} is missing")),
        None => say(format!("DAMAGED  {log}: {} cannot be read", messages(&finding.damaged))),
    }
    match (finding.is_sound(), finding.has_peers, &finding.failure) {
        (true, ..) => {}
        _ if finding.is_gone => note("The server makes it again from the streams' own logs."),

        (_, true, _) => {
            note("It has replicas on other servers, and is repaired from them when this one runs.");
        }
        (_, _, Some(_)) => {
            note(&format!("To see what can be kept: gnatwire store salvage DIR {}", log.id()));
        }
        (_, _, None) => note(
            "The stream serves the rest, and lists a message as lost once it has tried to read it.",
        ),
    }
    if finding.lost_before > 0 {
        note(&format!("{} messages were lost to earlier damage.", finding.lost_before));
    }
    if finding.has_one_checkpoint && finding.failure.is_none() {
        note(
            "One of the two copies of its checkpoint is damaged or behind. The server writes it again.",
        );
    }
}

fn salvage(dir: &Path, name: &str, account: Option<&str>, accepts: bool) -> Result<ExitCode> {
    let mut progress = Progress::new();
    let plan = offline::salvage(dir, name, account, &mut |done, total| progress.show(done, total))?;
    drop(progress);
    say(format!("Salvaging {}:", plan.log));
    terms(&plan).iter().for_each(|term| say(format!("  {term}")));
    if !accepts {
        say("Nothing has changed. To go ahead, add --accept-loss.");
        return Ok(DAMAGED.into());
    }
    match plan.accept()? {
        Some(original) => say(format!("Salvaged. The original is kept in {}", original.display())),
        None => say("Salvaged."),
    }
    Ok(ExitCode::SUCCESS)
}

/// What is kept, and what is lost.
fn terms(plan: &Salvage) -> Vec<String> {
    if plan.is_stream_list() {
        return vec!["The server makes it again from the streams' own logs. A stream that was being deleted comes back.".to_owned()];
    }
    let mut terms = vec![match plan.messages {
        0 => "Kept: no messages.".to_owned(),
        kept => format!("Kept: {kept} messages, up to sequence {}.", plan.last),
    }];
    if !plan.consumers.is_empty() {
        terms.push(format!("Kept: the consumers {}.", plan.consumers.join(", ")));
    }
    if !plan.missing.is_empty() {
        terms.push(format!("Lost: {}.", messages(&plan.missing)));
    }
    if plan.has_lost_end {
        terms.push(format!(
            "Lost: any message after {}. Those sequences will be given out again.",
            plan.last
        ));
    }
    terms.push(match plan.sound_through.filter(|&seq| seq > 0) {
        Some(seq) => format!("Lost: some of what happened after message {seq} was stored. Messages removed since may be back, and those acknowledged since may be delivered again."),
        None => "Lost: some of its history. Removed messages may be back, and consumers may be gone or deliver again.".to_owned(),
    });
    terms
}

fn messages(all: &[RangeInclusive<u64>]) -> String {
    let run = |it: &RangeInclusive<u64>| {
        if it.start() == it.end() {
            it.start().to_string()
        } else {
            format!("{}-{}", it.start(), it.end())
        }
    };
    let more = all
        .len()
        .checked_sub(MOST_RUNS)
        .filter(|&more| more > 0)
        .map(|more| format!("and {more} more runs"));
    let noun =
        if matches!(all, [one] if one.start() == one.end()) { "message" } else { "messages" };
    format!(
        "{noun} {}",
        all.iter().take(MOST_RUNS).map(run).chain(more).collect::<Vec<_>>().join(", ")
    )
}
