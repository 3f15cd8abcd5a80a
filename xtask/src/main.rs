//! Repository tasks: `cargo xtask --help`.

mod bench;
mod chaos;
mod features;
mod fuzz;
mod install;
mod interop;
mod job;
mod release;
mod sim;
mod soak;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::install::Tool;
use crate::workspace::Workspace;

/// Repository tasks.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Check gnatwire with real clients, and the transcripts with nats-server.
    ///
    /// Needs Go, Python and Node. Pinned versions of the rest are installed under target/tools.
    Interop(interop::Options),
    /// Measure gnatwire and nats-server side by side. Needs Go.
    #[command(disable_help_flag = true)]
    Bench {
        /// Passed to gnatwire-bench; try --help.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run replicated JetStream on a simulated clock, network and disk, under random faults.
    #[command(disable_help_flag = true)]
    Sim {
        /// Passed to gnatwire-sim; try --help.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run clusters of real processes under load, while they are killed, paused and cut off.
    #[command(disable_help_flag = true)]
    Chaos {
        /// Passed to the driver; try --help.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run a cluster and a leaf for half an hour, and check that memory, descriptors and disk level off.
    #[command(disable_help_flag = true)]
    Soak {
        /// Passed to the driver; try --help.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Fuzz the parsers with libFuzzer. Needs a C++ compiler.
    Fuzz(fuzz::Options),
    /// Lint each package with each of its features alone.
    Features {
        /// All by default.
        package: Option<String>,
    },

    /// Package the crates, then install and use them from outside, and from a git URL too.
    Release(release::Options),
    /// Install pinned tools under target/tools, and print where each is.
    Install {
        #[arg(required = true)]
        tools: Vec<Tool>,
    },
}

fn main() -> Result<ExitCode> {
    let task = Task::parse();
    let workspace = Workspace::locate()?;
    let succeeded = match task {
        Task::Interop(options) => interop::run(&workspace, &options)?,
        Task::Bench { args } => bench::run(&workspace, &args)?,
        Task::Sim { args } => sim::run(&workspace, &args)?,
        Task::Chaos { args } => chaos::run(&workspace, &args)?,
        Task::Soak { args } => soak::run(&workspace, &args)?,
        Task::Fuzz(options) => fuzz::run(&workspace, &options)?,
        Task::Features { package } => features::run(&workspace, package.as_deref())?,
        Task::Release(options) => release::run(&workspace, &options)?,
        Task::Install { tools } => {
            for tool in tools {
                println!("{}", tool.install(&workspace)?.display());
            }
            true
        }
    };
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
