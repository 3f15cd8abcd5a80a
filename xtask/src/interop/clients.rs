//! The scenarios written with the Go, Python and Node clients.
//!
//! Each language has one program. `list` prints a line for each scenario: its name, a tab, and the
//! server config that it needs. `run NAME URL` runs one, and fails by its exit status.
//! `cross URL` is its part in the `crossing` suite.

use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::Case;
use crate::install::{self, Tool};
use crate::job::{self, Job};
use crate::workspace::Workspace;

/// Makes the command that runs a language's program.
pub(super) type Program = Rc<dyn Fn() -> Command>;

pub(super) fn go(workspace: &Workspace) -> Result<Program> {
    let program = Tool::Go.install(workspace)?;
    Ok(Rc::new(move || Command::new(&program)))
}

pub(super) fn python(workspace: &Workspace) -> Result<Program> {
    let python = Tool::Python.install(workspace)?;
    let main = install::sources(workspace, "python").join("main.py");
    Ok(Rc::new(move || {
        let mut command = Command::new(&python);
        // -E ignores the user's PYTHON* variables; -B leaves no bytecode among the sources.
        command.arg("-EB").arg(&main);
        command
    }))
}

pub(super) fn node(workspace: &Workspace) -> Result<Program> {
    let main = Tool::Node.install(workspace)?.join("dist/main.js");
    Ok(Rc::new(move || {
        let mut command = Command::new("node");
        command.arg(&main);
        command
    }))
}

pub(super) fn cases(program: &Program) -> Result<Vec<Case>> {
    let list = job::stdout(program().arg("list"))?;
    list.lines()
        .map(|line| {
            let (name, config) =
                line.split_once('\t').with_context(|| format!("bad scenario line {line:?}"))?;
            let (program, scenario) = (Rc::clone(program), name.to_owned());
            Ok(Case::on_server(name, config, move |server| {
                let job = Job::start(program().args(["run", &scenario, &server.url()]))?;
                job.finish().map(drop)
            }))
        })
        .collect()
}
