//! The full resolver's directory: one `<account>.jwt` for each account. Every call blocks.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use nkeys::KeyPairType;

use crate::key;

const LIVE: &str = ".jwt";
const DELETED: &str = ".jwt.deleted";
const PARTIAL: &str = ".jwt.partial";
/// More than any JWT that would be accepted.
const MAX_FILE: u64 = 2 << 20;

#[derive(Debug, Clone)]
pub(super) struct Store {
    dir: PathBuf,
}

pub(super) struct Stored {
    pub(super) account: String,
    pub(super) text: String,
    pub(super) deleted: bool,
}

impl Store {
    /// Makes the directory if need be, and reads what it holds.
    pub(super) fn open(dir: &Path) -> io::Result<(Self, Vec<Stored>)> {
        fs::create_dir_all(dir)?;
        let mut found = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let name = entry.file_name();
            let Some((account, suffix)) = name.to_str().and_then(|name| name.split_at_checked(56))
            else {
                continue;
            };
            if key::is_public(account, KeyPairType::Account) && [LIVE, DELETED].contains(&suffix) {
                let mut bytes = Vec::new();
                File::open(entry.path())?.take(MAX_FILE).read_to_end(&mut bytes)?;
                let text = String::from_utf8_lossy(&bytes).trim().to_owned();
                found.push(Stored {
                    account: account.to_owned(),
                    text,
                    deleted: suffix == DELETED,
                });
            }
        }
        Ok((Self { dir: dir.to_owned() }, found))
    }

    /// `account` is a verified public key, and so a safe name.
    fn path(&self, account: &str, suffix: &str) -> PathBuf {
        self.dir.join(format!("{account}{suffix}"))
    }

    /// After a crash the file holds the old JWT or the new one, whole.
    pub(super) fn write(&self, account: &str, jwt: &str) -> io::Result<()> {
        let partial = self.path(account, PARTIAL);
        let mut file = File::create(&partial)?;
        file.write_all(jwt.as_bytes())?;
        file.sync_all()?;
        fs::rename(partial, self.path(account, LIVE))?;
        self.sync()
    }

    pub(super) fn delete(&self, account: &str, hard: bool) -> io::Result<()> {
        let live = self.path(account, LIVE);
        let outcome = if hard {
            fs::remove_file(live)
        } else {
            fs::rename(live, self.path(account, DELETED))
        };
        match outcome {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => self.sync(),
        }
    }

    fn sync(&self) -> io::Result<()> {
        if cfg!(unix) { File::open(&self.dir)?.sync_all() } else { Ok(()) }
    }
}
