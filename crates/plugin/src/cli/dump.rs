//! Saves what `valkey-cli --rdb FILE` fetches on this machine. In the pod, the file would be of no use to anyone.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// It ends a transfer of unknown length, and `valkey-cli` cannot cut it off a stream.
const END_MARK_LENGTH: usize = 40;

pub struct Dump {
    draft: NamedTempFile,
    path: PathBuf,
}

impl Dump {
    /// Has `valkey-cli` print the file that these arguments name, if they name one.
    pub fn take_from(arguments: &mut [String]) -> Result<Option<Self>> {
        let flag = arguments.iter().position(|word| word == "--rdb" || word == "--functions-rdb");
        let Some(name) = flag.and_then(|flag| arguments.get_mut(flag + 1)).filter(|it| *it != "-")
        else {
            return Ok(None);
        };
        let path = PathBuf::from(std::mem::replace(name, "-".to_owned()));
        let draft = NamedTempFile::new_in(Path::new(".").join(&path).with_file_name(""))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Some(Self { draft, path }))
    }

    pub fn writer(&self) -> io::Result<tokio::fs::File> {
        Ok(self.draft.reopen()?.into())
    }

    /// Only now is an earlier file of that name replaced.
    pub fn finish(self) -> Result<()> {
        let (file, mut tail) = (self.draft.as_file(), [0; END_MARK_LENGTH]);
        if let Some(end) = file.metadata()?.len().checked_sub(END_MARK_LENGTH as u64) {
            file.read_exact_at(&mut tail, end)?;
            if tail.iter().all(u8::is_ascii_hexdigit) {
                file.set_len(end)?;
            }
        }
        self.draft.persist(&self.path)?;
        eprintln!("Wrote {}.", self.path.display());
        Ok(())
    }
}
