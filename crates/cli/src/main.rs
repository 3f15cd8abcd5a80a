//! The `gnatwire` program: a server, and what a process needs around it.
//!
//! `flags` reads the command line, and `service` runs the server until a signal stops it.

mod control;
mod descriptors;
mod flags;
mod log;
mod run_files;
mod service;
mod settings;
mod signals;
mod store;

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use gnatwire::{NATS_VERSION, VERSION};

use crate::flags::Command;
use crate::settings::Settings;

// `println!` is avoided throughout, since it panics when the reader has gone.
fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        let mut causes: Vec<_> = error.chain().map(ToString::to_string).collect();
        causes.dedup_by(|cause, told| told.contains(&**cause));
        let _ = writeln!(stderr(), "gnatwire: {}", causes.join(": "));
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    match flags::parse(std::env::args_os().skip(1))? {
        Command::Help(text) => {
            let _ = stdout().write_all(text.as_bytes());
        }
        Command::Version => {
            let _ =
                writeln!(stdout(), "gnatwire: v{VERSION} (serves the NATS v{NATS_VERSION} API)");
        }
        Command::Signal(request) => control::send(&request)?,
        Command::Check(settings) => check(&settings)?,
        Command::Store(arguments) => return store::run(&arguments),
        Command::Serve { settings, threads } => return service::run(settings, threads),
    }
    Ok(ExitCode::SUCCESS)
}

fn check(settings: &Settings) -> Result<()> {
    let file = settings.file.as_ref().context("-t needs a file to test: give it with -c")?;
    for warning in settings.load_or_explain()?.warnings {
        let _ = writeln!(stderr(), "warning: {warning}");
    }
    let _ = writeln!(stderr(), "gnatwire: configuration file {} is valid", file.display());
    Ok(())
}
