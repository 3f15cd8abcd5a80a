//! The pid file and the ports file, by which scripts find a running server.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gnatwire::Server;
use gnatwire_config::Config;
use gnatwire_transport::Url;
use serde_json::Value;

/// The files that have been written. They are removed when this is dropped.
#[derive(Debug, Default)]
pub(crate) struct RunFiles(Vec<RunFile>);

/// Files that have been written for a configuration that may yet be refused.
#[must_use]
pub(crate) struct Staged(Vec<RunFile>);

#[derive(Debug, Clone)]
struct RunFile {
    path: PathBuf,
    content: String,
}

impl RunFiles {
    /// Writes the files that `config` asks for, beside those there are, until [`Self::keep`] or
    /// [`Self::discard`] chooses between them. After an error, the files are the same as before.
    pub(crate) fn stage(&self, config: &Config, server: &Server) -> Result<Staged> {
        let mut staged = Staged(Vec::new());
        let mut write = || -> Result<()> {
            if let Some(path) = &config.process.pid_file {
                staged.0.push(self.kept(path).map_or_else(|| RunFile::pid(path), Ok)?);
            }
            if let Some(folder) = &config.process.ports_file_dir {
                staged.0.push(RunFile::ports(folder, &urls(config, server))?);
            }
            Ok(())
        };
        match write() {
            Ok(()) => Ok(staged),
            Err(error) => {
                self.discard(staged);
                Err(error)
            }
        }
    }

    /// Removes the earlier files that are not among these.
    pub(crate) fn keep(&mut self, staged: Staged) {
        let earlier = std::mem::replace(&mut self.0, staged.0);
        self.discard(Staged(earlier));
    }

    /// Removes those of these files that were not there before.
    pub(crate) fn discard(&self, staged: Staged) {
        staged.0.iter().filter(|file| self.kept(&file.path).is_none()).for_each(RunFile::remove);
    }

    /// The file already written at `path`, however that is spelt.
    fn kept(&self, path: &Path) -> Option<RunFile> {
        let real = path.canonicalize().ok()?;
        self.0.iter().find(|file| file.path.canonicalize().is_ok_and(|p| p == real)).cloned()
    }
}

impl Drop for RunFiles {
    fn drop(&mut self) {
        self.0.iter().for_each(RunFile::remove);
    }
}

impl RunFile {
    /// Written in place, since the path may be a file that someone made for the purpose, in a
    /// folder that is not ours.
    fn pid(path: &Path) -> Result<Self> {
        let content = std::process::id().to_string();
        fs::write(path, &content)
            .with_context(|| format!("cannot write the pid file {}", path.display()))?;
        Ok(Self { path: path.to_owned(), content })
    }

    /// Appears whole, since scripts read it the moment that it exists.
    fn ports(folder: &Path, urls: &Value) -> Result<Self> {
        let content = urls.to_string();
        let name = format!("{}_{}", program_name(), std::process::id());
        let draft = folder.join(format!(".{name}.new"));
        let path = folder.join(format!("{name}.ports"));
        fs::write(&draft, &content)
            .and_then(|()| fs::rename(&draft, &path))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
            .with_context(|| format!("cannot write the ports file {}", path.display()))?;
        Ok(Self { path, content })
    }

    /// Leaves a file that a later server has taken over, and anything like `/dev/null`.
    fn remove(&self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|metadata| metadata.is_file())
            && fs::read(&self.path).is_ok_and(|bytes| bytes == self.content.as_bytes())
            && let Err(error) = fs::remove_file(&self.path)
        {
            tracing::warn!("Cannot remove {}: {error}", self.path.display());
        }
    }
}

/// A list of URLs for each kind of listener that the server has.
fn urls(config: &Config, server: &Server) -> Value {
    let link = |url: Option<Url>, has_tls: bool| {
        let mut url = url?;
        url.scheme = if has_tls { "tls" } else { "nats" }.to_owned();
        Some(url.to_string())
    };
    let (links, options) = (server.links(), &config.links);
    let routes_have_tls = options.cluster.as_ref().is_some_and(|cluster| cluster.tls.is_some());
    let urls = [
        ("nats", server.url().map(str::to_owned)),
        ("monitoring", server.monitor_url().map(str::to_owned)),
        ("websocket", server.websocket_url().map(str::to_owned)),
        ("cluster", link(links.route_url(), routes_have_tls)),
        ("leafnodes", link(links.leaf_url(), options.leaf.tls.is_some())),
    ];
    urls.into_iter().filter_map(|(service, url)| Some((service, vec![url?]))).collect()
}

/// The name that the program was started by, which may be a link named nats-server.
fn program_name() -> String {
    let started_as = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    started_as.file_name().map_or("gnatwire".into(), |name| name.to_string_lossy().into_owned())
}
