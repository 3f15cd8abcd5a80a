//! A log file that is set aside when it is full.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

/// What is added to the name of a full file. It is in UTC, so that names sort by age.
const STAMP: &str = ".%Y.%m.%d.%H.%M.%S%.9f";
const STAMP_SHAPE: &str = ".0000.00.00.00.00.00.000000000";

pub(super) struct LogFile {
    path: PathBuf,
    file: File,
    size: u64,
    size_limit: Option<NonZeroU64>,
    max_files: Option<NonZeroUsize>,
}

impl LogFile {
    pub(super) fn open(
        path: &Path,
        size_limit: Option<NonZeroU64>,
        max_files: Option<NonZeroUsize>,
    ) -> io::Result<Self> {
        let file = open_to_append(path)?;
        let metadata = file.metadata()?;
        Ok(Self {
            // Behind a link, it is the file that must be renamed.
            path: path.canonicalize().unwrap_or_else(|_| path.to_owned()),
            file,
            size: metadata.len(),
            // A device or a pipe is never renamed.
            size_limit: size_limit.filter(|_| metadata.is_file()),
            max_files,
        })
    }

    pub(super) fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let length = line.len() as u64;
        if self.size > 0 && self.size_limit.is_some_and(|limit| self.size + length > limit.get()) {
            // After a failure the same file goes on, until it has grown by the limit again.
            self.size = 0;
            if let Err(error) = self.rotate() {
                let path = self.path.display();
                let _ = writeln!(io::stderr(), "gnatwire: cannot rotate the log {path}: {error}");
            }
        }
        self.file.write_all(line)?;
        self.size += length;
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        let mut full = self.path.clone().into_os_string();
        full.push(Timestamp::now().strftime(STAMP).to_string());
        match fs::rename(&self.path, full) {
            // Someone has moved it away already.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            renamed => renamed?,
        }
        self.file = open_to_append(&self.path)?;
        self.remove_oldest()
    }

    fn remove_oldest(&self) -> io::Result<()> {
        let (Some(max_files), Some(folder), Some(name)) =
            (self.max_files, self.path.parent(), self.path.file_name())
        else {
            return Ok(());
        };
        let mut full: Vec<_> = fs::read_dir(folder)?.flatten().map(|e| e.file_name()).collect();
        full.retain(|file| {
            file.as_encoded_bytes().strip_prefix(name.as_encoded_bytes()).is_some_and(is_stamp)
        });
        full.sort_unstable();
        let mut surplus = full.iter().rev().skip(max_files.get() - 1);
        surplus.try_for_each(|file| fs::remove_file(folder.join(file)))
    }
}

fn is_stamp(suffix: &[u8]) -> bool {
    suffix
        .iter()
        .map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte })
        .eq(STAMP_SHAPE.bytes())
}

fn open_to_append(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    // A trace holds payloads, which are not for every user of the machine.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o640);
    options.append(true).create(true).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Logs seven lines of two bytes with a limit of five, and gives each file's text by name.
    fn rotated(max_files: usize) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("log"), "0\n").unwrap();
        fs::write(folder.path().join("log.1.gz"), "other").unwrap();
        let (limit, max_files) = (NonZeroU64::new(5), NonZeroUsize::new(max_files));
        let mut log = LogFile::open(&folder.path().join("log"), limit, max_files).unwrap();
        for number in 1..7 {
            log.append(format!("{number}\n").as_bytes()).unwrap();
        }
        let mut paths: Vec<_> = fs::read_dir(&folder).unwrap().map(|e| e.unwrap().path()).collect();
        paths.sort();
        paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
    }

    #[test]
    fn a_full_file_is_set_aside_with_no_line_lost() {
        assert_eq!(rotated(0), ["6\n", "other", "0\n1\n", "2\n3\n", "4\n5\n"]);
    }

    #[test]
    fn only_the_oldest_of_its_own_files_are_removed() {
        assert_eq!(rotated(2), ["6\n", "other", "4\n5\n"]);
        assert_eq!(rotated(1), ["6\n", "other"]);
    }
}
