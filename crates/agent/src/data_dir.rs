//! The data folder, and what the agent remembers there across restarts.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use valkey_operator_contract::{DiskUsage, NOT_WRITABLE};

use crate::data_files::{self, DataFiles, SNAPSHOT};
use crate::notes::{Aof, Notes};

const NOTES: &str = "agent.json";
const DRAFT: &str = "new";
const SET_ASIDE: &str = "set-aside";
const OTHERS: u32 = 0o007;

pub struct DataDir {
    pub path: PathBuf,
    notes: Mutex<Notes>,
    /// What the file holds. Locked while writing, so that a slow disk never holds up `notes`.
    saved: Mutex<Notes>,
}

impl DataDir {
    pub fn open(path: &Path) -> Result<Self> {
        let stored = fs::read(path.join(NOTES))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Notes>(&bytes).ok());
        let notes = stored.unwrap_or_default();
        let probe = path.join(NOTES).with_added_extension(DRAFT);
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
                saved: Mutex::new(notes.clone()),
                notes: Mutex::new(notes),
            }),
        }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks until the notes are on disk, or cannot be.
    pub fn save(&self) {
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        self.note_a_newer_snapshot();
        let notes = self.notes().clone();
        if notes != *saved
            && replace(&self.path.join(NOTES), serde_json::json!(notes).to_string().as_bytes())
                .is_ok()
        {
            *saved = notes;
        }
    }

    fn note_a_newer_snapshot(&self) {
        let is_open = |notes: &Notes| notes.relies_on_snapshots && notes.aof != Aof::Superseded;
        if is_open(&self.notes()) && self.files().has_outdated_aof() {
            let mut notes = self.notes();
            notes.aof = if is_open(&notes) { Aof::Superseded } else { notes.aof };
        }
    }

    pub fn files(&self) -> DataFiles {
        let notes = self.notes().clone();
        DataFiles::find(&self.path, notes)
    }

    /// Only for one that an outside primary sent.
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

    pub fn set_data_aside(&self) -> Result<()> {
        self.notes().position = None;
        self.set_aside(&data_files::ALL)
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

    pub fn usage(&self) -> Option<DiskUsage> {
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
    fn notes_that_were_cut_short_are_no_notes() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(NOTES), r#"{"complete": tr"#).unwrap();
        assert_eq!(*DataDir::open(folder.path()).unwrap().notes(), Notes::default());
    }

    #[test]
    fn a_copy_of_the_volume_still_knows_that_its_snapshot_is_newer() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, second| {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_modified(UNIX_EPOCH + std::time::Duration::from_secs(second)).unwrap();
        };
        write("appendonly.aof", 1);
        write(SNAPSHOT, 2);
        let data = DataDir::open(folder.path()).unwrap();
        data.notes().relies_on_snapshots = true;
        data.save();
        write("appendonly.aof", 3);
        assert!(DataDir::open(folder.path()).unwrap().files().has_outdated_aof());
    }

    #[test]
    fn only_the_drafts_of_snapshots_are_discarded() {
        let folder = tempfile::tempdir().unwrap();
        let files = ["temp-1798632225.3.rdb", SNAPSHOT].map(|name| folder.path().join(name));
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        DataDir::open(folder.path()).unwrap().discard_unfinished_syncs();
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
