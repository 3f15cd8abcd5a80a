//! The pid file and the ports file, by which scripts find a running server.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gnatwire::Server;
use gnatwire_config::Process;

/// The files that have been written. They are removed when this is dropped.
#[derive(Debug, Default)]
pub(crate) struct RunFiles(Vec<RunFile>);

#[derive(Debug, Clone)]
struct RunFile {
    path: PathBuf,
    content: String,
}

impl RunFiles {
    /// Writes the files that `process` asks for, and then removes those that it no longer does.
    /// After an error, the files are the same as before.
    pub(crate) fn update(&mut self, process: &Process, server: &Server) -> Result<()> {
        let mut wanted = Vec::new();
        let mut write = || -> Result<()> {
            if let Some(path) = &process.pid_file {
                wanted.push(self.kept(path).map_or_else(|| RunFile::pid(path), Ok)?);
            }
            if let Some(folder) = &process.ports_file_dir {
                wanted.push(RunFile::ports(folder, server)?);
            }
            Ok(())
        };
        let result = write();
        if result.is_ok() {
            std::mem::swap(&mut self.0, &mut wanted);
        }
        wanted.iter().filter(|file| self.kept(&file.path).is_none()).for_each(RunFile::remove);
        result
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
    fn ports(folder: &Path, server: &Server) -> Result<Self> {
        let urls: serde_json::Map<String, serde_json::Value> =
            [("nats", server.url()), ("monitoring", server.monitor_url())]
                .into_iter()
                .filter_map(|(service, url)| Some((service.to_owned(), vec![url?].into())))
                .collect();
        let content = serde_json::Value::Object(urls).to_string();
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

/// The name that the program was started by, which may be a link named nats-server.
fn program_name() -> String {
    let started_as = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    started_as.file_name().map_or("gnatwire".into(), |name| name.to_string_lossy().into_owned())
}
