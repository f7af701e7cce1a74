//! Keeps `nodes.conf` in memory while the volume is full.
//!
//! Valkey exits when it cannot rewrite that file, which it does at every change of roles. So it
//! reaches the file through a link, which leads to the volume for as long as that has room.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use valkey_operator_contract::DiskUsage;

use crate::data_dir::replace;

pub const FILE: &str = "nodes.conf";
const LEAST_ROOM: u64 = 2 << 20;
/// The server would exit if the link changed in the middle of a rewrite, and those come in bursts.
const QUIET: Duration = Duration::from_secs(5);

pub struct NodesFolder {
    link: PathBuf,
    volume: PathBuf,
    memory: PathBuf,
}

impl NodesFolder {
    /// An earlier container's link stays.
    pub fn open(volume: &Path, run: &Path) -> io::Result<Self> {
        let folder = Self {
            link: link(run),
            volume: volume.to_owned(),
            memory: run.join("nodes-in-memory"),
        };
        fs::create_dir_all(&folder.memory)?;
        if !folder.link.is_symlink() {
            symlink(volume, &folder.link)?;
        }
        Ok(folder)
    }

    pub fn file(&self) -> PathBuf {
        self.link.join(FILE)
    }

    pub fn follow(&self, DiskUsage { used_bytes, total_bytes }: DiskUsage) -> io::Result<()> {
        let room = total_bytes.saturating_sub(used_bytes);
        let is_quiet = || {
            self.file()
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|time| time.elapsed().ok())
                .is_none_or(|age| age > QUIET)
        };
        match fs::read_link(&self.link)? == self.memory {
            false if room < LEAST_ROOM && total_bytes > 0 => self.lead_to(&self.memory),
            true if room >= 2 * LEAST_ROOM && is_quiet() => self.lead_to(&self.volume),
            // The volume's copy is kept as new as it can be.
            true => self.copy_to(&self.volume).or(Ok(())),
            false => Ok(()),
        }
    }

    /// For when the volume's file has been set aside.
    pub fn forget(&self) {
        let _there_may_be_none = fs::remove_file(self.memory.join(FILE));
    }

    fn lead_to(&self, folder: &Path) -> io::Result<()> {
        tracing::warn!("keeping nodes.conf in {}", folder.display());
        self.copy_to(folder)?;
        let draft = self.link.with_extension("new");
        let _left_by_a_crash = fs::remove_file(&draft);
        symlink(folder, &draft).and_then(|()| fs::rename(draft, &self.link))
    }

    fn copy_to(&self, folder: &Path) -> io::Result<()> {
        match (fs::read(self.file()), folder.join(FILE)) {
            (Ok(text), target) if fs::read(&target).ok().as_ref() != Some(&text) => {
                replace(&target, &text)
            }
            _ => Ok(()),
        }
    }
}

pub fn link(run: &Path) -> PathBuf {
    run.join("nodes")
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn the_file_leaves_a_full_volume_and_returns_with_its_changes() -> io::Result<()> {
        let (volume, run) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let folder = NodesFolder::open(volume.path(), run.path())?;
        let on_volume = || fs::read_to_string(volume.path().join(FILE));
        let with_room =
            |bytes: u64| DiskUsage { used_bytes: (1 << 30) - bytes, total_bytes: 1 << 30 };
        fs::write(folder.file(), "primary")?;

        folder.follow(with_room(0))?;
        assert_eq!(fs::read_to_string(folder.file())?, "primary");
        fs::write(folder.file(), "replica")?;
        assert_eq!(on_volume()?, "primary");

        fs::File::open(folder.file())?.set_modified(UNIX_EPOCH)?;
        NodesFolder::open(volume.path(), run.path())?.follow(with_room(1 << 29))?;
        assert_eq!(on_volume()?, "replica");
        fs::write(folder.file(), "later")?;
        assert_eq!(on_volume()?, "later");
        Ok(())
    }
}
