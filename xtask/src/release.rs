//! `cargo xtask release`: uses the project as a stranger would, from its packages and from a git URL.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::job;
use crate::workspace::{Workspace, cargo, executable};

const LARGEST_BINARY: u64 = 15_000_000;
const PROGRAM: &str = "gnatwire-cli";

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Both by default. The git URL gives what is committed.
    sources: Vec<Source>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Source {
    Packages,
    Git,
}

/// A folder outside the checkout, and where it gets the project from.
struct Stranger<'a> {
    workspace: &'a Workspace,
    source: Source,
    home: &'a Path,
    /// Keeps the builds and the installed programs from run to run.
    kept: PathBuf,
}

pub(crate) fn run(workspace: &Workspace, options: &Options) -> Result<bool> {
    let both = [Source::Packages, Source::Git];
    for &source in if options.sources.is_empty() { &both[..] } else { &options.sources } {
        let (home, kept) = (tempfile::tempdir()?, workspace.target.join("stranger"));
        let stranger = Stranger { workspace, source, home: home.path(), kept };
        if let Source::Packages = source {
            stranger.unpack()?;
        }
        let program = stranger.install()?;
        let tokio = r#"tokio = { version = "1", features = ["macros", "rt-multi-thread"] }"#;
        stranger.run_example("embedded", "gnatwire", tokio)?;
        let locked = stranger.run_example("matcher", "gnatwire-subject", "")?;
        ensure!(!locked.contains("tokio"), "the matcher pulls in tokio");
        let size = fs::metadata(&program)?.len();
        println!("{source:?}: {} has {size} bytes", program.display());
        ensure!(size <= LARGEST_BINARY, "that is over {LARGEST_BINARY}");
    }
    Ok(true)
}

impl Stranger<'_> {
    /// Makes the packages, and lets them stand in for the registry's.
    fn unpack(&self) -> Result<()> {
        // Cargo's own verification builds against cached earlier packages of the same version.
        // Installing compiles them all.
        self.workspace
            .cargo("package", &["--workspace", "--locked", "--allow-dirty", "--no-verify"])?;
        let mut patches = "[patch.crates-io]\n".to_owned();
        for package in &self.workspace.packages {
            let folder = format!("{}-{}", package.name, package.version);
            let archive = self.workspace.target.join(format!("package/{folder}.crate"));
            // With `m`, cargo does not take the files for older than its last build.
            job::run(Command::new("tar").arg("xzmf").arg(archive).current_dir(self.home))?;
            fs::rename(self.home.join(folder), self.home.join(&package.name))?;
            patches += &format!("{0} = {{ path = \"{0}\" }}\n", package.name);
        }
        fs::create_dir(self.home.join(".cargo"))?;
        Ok(fs::write(self.home.join(".cargo/config.toml"), patches)?)
    }

    fn install(&self) -> Result<PathBuf> {
        let root = self.kept.join(format!("{:?}", self.source).to_lowercase());
        let mut install = self.cargo(self.home);
        install.args(["install", "--force", "--root"]).arg(&root);
        job::run(match self.source {
            Source::Packages => install.args(["--path", PROGRAM]),
            Source::Git => install.args(["--locked", "--git", &self.url(), PROGRAM]),
        })?;
        ensure!(fs::read_dir(root.join("bin"))?.count() == 1, "more than one program is installed");
        Ok(root.join("bin").join(executable("gnatwire")))
    }

    /// Runs an example as a project of its own, which depends on `ours`. Returns what that pulls in.
    fn run_example(&self, name: &str, ours: &str, others: &str) -> Result<String> {
        let project = self.home.join(name);
        fs::create_dir_all(project.join("src"))?;
        let example = self.workspace.root.join(format!("examples/{name}.rs"));
        fs::copy(example, project.join("src/main.rs"))?;
        let origin = match self.source {
            Source::Packages => r#""*""#.to_owned(),
            Source::Git => format!("{{ git = {:?} }}", self.url()),
        };
        let manifest = format!(
            "[package]\nname = {name:?}\nedition = \"2024\"\n\n\
             [dependencies]\nanyhow = \"1\"\n{ours} = {origin}\n{others}\n"
        );
        fs::write(project.join("Cargo.toml"), manifest)?;
        job::run(self.cargo(&project).args(["run", "--quiet"]))?;
        job::stdout(self.cargo(&project).args(["tree", "--quiet", "--prefix=none"]))
    }

    fn url(&self) -> String {
        format!("file://{}", self.workspace.root.display())
    }

    fn cargo(&self, dir: &Path) -> Command {
        let mut cargo = cargo();
        cargo.current_dir(dir).env("CARGO_TARGET_DIR", self.kept.join("target"));
        cargo
    }
}
