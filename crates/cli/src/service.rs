//! The life of the process: start the server, answer signals, stop.

use std::io::Write;
use std::num::NonZeroUsize;
use std::pin::pin;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use gnatwire::monitor::ReloadRequests;
use gnatwire::{NATS_VERSION, Server, VERSION};
use gnatwire_config::Config;
use tracing::{debug, error, info, warn};

use crate::descriptors;
use crate::log::{Log, Output};
use crate::run_files::RunFiles;
use crate::settings::Settings;
use crate::signals::{Signal, Signals};

/// An `Err` is a failure from before there was a log.
pub(crate) fn run(settings: Settings, threads: Option<NonZeroUsize>) -> Result<ExitCode> {
    let config = settings.load_or_explain()?;
    let log = Log::install(Output::open(&config.process.log)?)?;
    let logs_to_file = config.process.log.file.is_some();
    let service = Service { settings, config, log: &log, files: RunFiles::default() };
    let Err(error) = service.run(threads) else { return Ok(ExitCode::SUCCESS) };
    let reason = describe(&error);
    log.fatal(&reason);
    if logs_to_file {
        let _ = writeln!(std::io::stderr(), "gnatwire: {reason}");
    }
    Ok(ExitCode::FAILURE)
}

struct Service<'a> {
    settings: Settings,
    /// What is in force.
    config: Config,
    log: &'a Log,
    files: RunFiles,
}

impl Service<'_> {
    /// Signals are answered on the main thread, which is not a worker. So a slow disk under the
    /// configuration file holds up no client.
    fn run(mut self, threads: Option<NonZeroUsize>) -> Result<()> {
        let threads = threads.or_else(|| std::thread::available_parallelism().ok());
        let threads = threads.map_or(1, NonZeroUsize::get);
        info!("Starting gnatwire");
        info!("  Version:  {VERSION} (serves the NATS {NATS_VERSION} API)");
        debug!("  Threads:  {threads}");
        if let Some(file) = &self.settings.file {
            info!("Using configuration file: {}", file.display());
        }
        self.log_warnings();
        descriptors::raise_limit();
        descriptors::fit_connections(&mut self.config.broker);
        tokio::runtime::Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("gnatwire")
            .enable_all()
            .build()
            .context("cannot start the worker threads")?
            .block_on(self.serve())?;
        drop(self);
        info!("Server Exiting..");
        Ok(())
    }

    async fn serve(&mut self) -> Result<()> {
        // Trapped first, so that one sent as soon as the port opens does not kill the process.
        let mut signals = Signals::trap().context("cannot trap signals")?;
        let server = Server::builder().config(&self.config).start().await?;
        let requests = server.reload_requests();
        info!("  Name:     {}", server.name());
        info!("  ID:       {}", server.id());
        // Written only now, so that a server that finds its port taken leaves the owner's alone.
        let written = self.files.stage(&self.config, &server).map(|files| self.files.keep(files));
        if written.is_ok() {
            info!("Server is ready");
            self.answer(&mut signals, requests, &server).await;
        }
        server.shutdown().await;
        written
    }

    /// Returns when it is time to stop.
    async fn answer(
        &mut self,
        signals: &mut Signals,
        mut requests: ReloadRequests,
        server: &Server,
    ) {
        let mut lame_duck = pin!(async { server.lame_duck().await });
        let mut is_lame_duck = false;
        loop {
            let signal = tokio::select! {
                biased;
                () = &mut lame_duck, if is_lame_duck => return,
                signal = signals.next() => signal,
                Some(request) = requests.next() => {
                    request.answer(self.reload_and_log(server).await);
                    continue;
                }
            };
            info!("Trapped {:?} signal", signal.name());
            match signal {
                // Kubernetes sends SIGTERM right after the hook that starts lame duck mode.
                Signal::Terminate if is_lame_duck => {
                    info!("Lame duck mode goes on; SIGINT stops the server at once");
                }
                Signal::Interrupt | Signal::Terminate => return,
                Signal::LameDuck => is_lame_duck = true,
                Signal::Reload => drop(self.reload_and_log(server).await),
                Signal::ReopenLog => self.reopen_log(),
            }
        }
    }

    async fn reload_and_log(&mut self, server: &Server) -> Result<(), String> {
        let outcome = self.reload(server).await.map_err(|why| describe(&why));
        match &outcome {
            Ok(()) => info!("Reloaded server configuration"),
            Err(why) => error!("Failed to reload server configuration: {why}"),
        }
        outcome
    }

    /// Changes everything or nothing: whatever can fail comes before the first change.
    async fn reload(&mut self, server: &Server) -> Result<()> {
        if self.settings.file.is_none() {
            bail!("the server was started without a file (-c)");
        }
        let mut next = self.settings.load().map_err(|error| {
            let mistakes: Vec<String> = error.diagnostics().iter().map(|d| d.to_string()).collect();
            anyhow!(mistakes.join(" | "))
        })?;
        descriptors::fit_connections(&mut next.broker);
        let output = Output::open(&next.process.log)?;
        let files = self.files.stage(&next, server)?;
        if let Err(error) = server.reload(Server::builder().config(&next)).await {
            self.files.discard(files);
            return Err(error.into());
        }
        self.files.keep(files);
        self.log.switch_to(output);
        self.config = next;
        self.log_warnings();
        Ok(())
    }

    fn reopen_log(&self) {
        if self.config.process.log.file.is_none() {
            return info!("File log re-open ignored, not a file logger");
        }
        match Output::open(&self.config.process.log) {
            Ok(output) => {
                self.log.switch_to(output);
                info!("File log re-opened");
            }
            Err(why) => error!("Failed to re-open the log: {}", describe(&why)),
        }
    }

    fn log_warnings(&self) {
        for warning in &self.config.warnings {
            warn!("{warning}");
        }
    }
}

/// An error and its causes on one line. Some errors quote their cause already.
fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |line, cause| {
        if line.contains(&cause) { line } else { format!("{line}: {cause}") }
    })
}
