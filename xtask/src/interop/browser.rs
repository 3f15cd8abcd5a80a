//! The official JavaScript client in headless Chromium, over WebSocket.
//!
//! The program is like those in [`clients`](super::clients), but it also serves a page, and so is
//! told the page's origin: `run NAME URL ORIGIN`.

use std::cell::Cell;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use gnatwire_testkit::certificates::Authority;

use super::Case;
use crate::install::Tool;
use crate::job::{self, Job};
use crate::workspace::Workspace;

const LISTENING: &str = "Listening for websocket clients on ";

pub(super) fn cases(workspace: &Workspace) -> Result<Vec<Case>> {
    let main = Tool::Node.install(workspace)?.join("dist/browser/main.js");
    let list = job::stdout(Command::new("node").arg(&main).arg("list"))?;
    list.lines()
        .map(|line| {
            let (name, config) =
                line.split_once('\t').with_context(|| format!("bad scenario line {line:?}"))?;
            let (main, scenario, config) = (main.clone(), name.to_owned(), config.to_owned());
            let run = Box::new(move |server: &Path| run(server, &main, &scenario, &config));
            Ok(Case { name: name.into(), run })
        })
        .collect()
}

fn run(server: &Path, main: &Path, scenario: &str, config: &str) -> Result<()> {
    // The config names the page's port, so it is held until the server has taken its own.
    let reserved = TcpListener::bind("127.0.0.1:0")?;
    let origin = format!("http://{}", reserved.local_addr()?);
    let reserved = Cell::new(Some(reserved));
    let folder = tempfile::tempdir()?;
    let (certificate, key) = Authority::new().issue(&["127.0.0.1"]).write(folder.path(), "server");
    let config = config
        .replace("ORIGIN", &format!("'{origin}'"))
        .replace("CERT_FILE", &format!("'{}'", certificate.display()))
        .replace("KEY_FILE", &format!("'{}'", key.display()));

    Case::serve(server, &config, |server| {
        let log = server.log();
        let (_, url) = (log.lines().find_map(|line| line.split_once(LISTENING)))
            .context("the server logged no WebSocket address")?;
        drop(reserved.take());
        let job = Job::start(Command::new("node").arg(main).args(["run", scenario, url, &origin]))?;
        job.finish().map(drop)
    })
}
