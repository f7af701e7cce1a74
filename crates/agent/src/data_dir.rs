//! The data folder, and what the agent remembers there across restarts.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use valkey_operator_agent_core::{DataFiles, FileKind, PersistedState};
use valkey_operator_contract::{DiskUsage, NOT_WRITABLE};

use crate::data_files::{self, SNAPSHOT};
use crate::nodes_folder::NodesFolder;

const STATE: &str = "agent.json";
const DRAFT: &str = "new";
const SET_ASIDE: &str = "set-aside";
const OTHERS: u32 = 0o007;

pub struct DataDir {
    pub path: PathBuf,
    /// Locked while the link changes.
    nodes: Mutex<NodesFolder>,
    /// What the state file holds. Locked while writing.
    saved: Mutex<PersistedState>,
}

impl DataDir {
    pub fn open(path: &Path, run: &Path) -> Result<Self> {
        let stored = fs::read(path.join(STATE))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<PersistedState>(&bytes).ok());
        let probe = path.join(STATE).with_added_extension(DRAFT);
        match File::create(&probe).and_then(|_| fs::remove_file(&probe)) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
                ) =>
            {
                let (folder, user) = (path.metadata()?, rustix::process::geteuid().as_raw());
                let (owner, group, mode) = (folder.uid(), folder.gid(), folder.mode() & 0o777);
                bail!(
                    "{NOT_WRITABLE}: {} belongs to {owner}:{group} with mode {mode:o}, and the pod runs as user {user}: {error}",
                    path.display()
                )
            }
            // A full disk must not keep the agent from promoting a replica.
            Ok(()) | Err(_) => Ok(Self {
                path: path.to_owned(),
                nodes: Mutex::new(NodesFolder::open(path, run)?),
                saved: Mutex::new(stored.unwrap_or_default()),
            }),
        }
    }

    pub fn saved(&self) -> PersistedState {
        self.saved.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// `state` is asked under the lock, so that an older one never follows a newer.
    pub fn save(&self, state: impl FnOnce(&DataFiles) -> PersistedState) {
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        let state = state(&self.files());
        if state != *saved
            && replace(&self.path.join(STATE), serde_json::json!(state).to_string().as_bytes())
                .is_ok()
        {
            *saved = state;
        }
    }

    pub fn nodes(&self) -> MutexGuard<'_, NodesFolder> {
        self.nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the volume's usage, once `nodes.conf` is where that asks for.
    pub fn follow_usage(&self) -> Option<DiskUsage> {
        let usage = self.usage()?;
        if let Err(error) = self.nodes().follow(usage) {
            tracing::warn!("cannot move nodes.conf: {error}");
        }
        Some(usage)
    }

    pub fn files(&self) -> DataFiles {
        data_files::find(&self.path)
    }

    /// Only for one that an outside primary sent, or that a full sync would write over.
    pub fn discard_snapshot(&self) {
        let _there_may_be_none = fs::remove_file(self.path.join(SNAPSHOT));
    }

    /// A server that is killed as it receives a snapshot leaves the part that has come.
    pub fn discard_unfinished_syncs(&self) {
        for file in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            if name.starts_with("temp-") && name.ends_with(".rdb") {
                let _tried_again_at_the_next_start = fs::remove_file(file.path());
            }
        }
    }

    pub fn set_data_aside(&self, kinds: &[FileKind]) -> Result<()> {
        let names: Vec<_> =
            kinds.iter().flat_map(|kind| data_files::names(*kind)).copied().collect();
        self.set_aside(&names)
    }

    /// Nothing is ever deleted: a person may be able to mend it.
    pub fn set_aside(&self, names: &[&str]) -> Result<()> {
        let folder = self
            .path
            .join(SET_ASIDE)
            .join(SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis().to_string());
        for name in names.iter().filter(|name| self.path.join(name).exists()) {
            tracing::warn!("moving {name} to {}", folder.display());
            fs::create_dir_all(&folder)
                .and_then(|()| fs::rename(self.path.join(name), folder.join(name)))
                .with_context(|| format!("cannot set {name} aside"))?;
        }
        Ok(())
    }

    pub fn set_aside_folder(&self) -> Option<String> {
        let folder = self.path.join(SET_ASIDE);
        folder.exists().then(|| folder.display().to_string())
    }

    fn usage(&self) -> Option<DiskUsage> {
        let volume = rustix::fs::statvfs(&self.path).ok()?;
        let used = volume.f_blocks.saturating_sub(volume.f_bfree);
        // Blocks reserved for root are of no use to the server.
        Some(DiskUsage {
            used_bytes: used * volume.f_frsize,
            total_bytes: (used + volume.f_bavail) * volume.f_frsize,
        })
    }
}

/// Leaves the old content or the new, whenever the power fails.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension(DRAFT);
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(draft, path)
}

/// For files that were written before the agent set a umask. Links are left alone.
pub fn close_to_others(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(found) = entry.metadata() else { continue };
        if !found.is_symlink() && found.mode() & OTHERS != 0 {
            let _it_may_be_another_users =
                fs::set_permissions(entry.path(), Permissions::from_mode(found.mode() & !OTHERS));
        }
        if found.is_dir() {
            close_to_others(&entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_file_that_was_cut_short_counts_as_none() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(STATE), r#"{"complete": tr"#).unwrap();
        assert_eq!(
            DataDir::open(folder.path(), folder.path()).unwrap().saved(),
            PersistedState::default()
        );
    }

    #[test]
    fn only_the_drafts_of_snapshots_are_discarded() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["temp-1798632225.3.rdb", SNAPSHOT].map(|name| folder.path().join(name));
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        DataDir::open(folder.path(), folder.path()).unwrap().discard_unfinished_syncs();
        assert_eq!(files.map(|file| file.exists()), [false, true]);
    }

    #[test]
    fn files_of_an_earlier_time_are_closed_to_other_users() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("inner/data");
        fs::create_dir(folder.path().join("inner")).unwrap();
        File::create(&file).unwrap().set_permissions(Permissions::from_mode(0o664)).unwrap();
        close_to_others(folder.path());
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o660);
    }
}
