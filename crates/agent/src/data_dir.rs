//! The data folder, and what the agent remembers there across restarts.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use valkey_operator_contract::{DiskUsage, NOT_WRITABLE};
use valkey_topology::Position;
use valkey_topology::guard::Disk;

const NOTES: &str = "agent.json";
const DRAFT: &str = "new";
const SET_ASIDE: &str = "set-aside";
const AOF: &str = "appendonlydir";
const AOF_MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
const SNAPSHOT: &str = "dump.rdb";

/// Stored on users' volumes, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Notes {
    pub position: Option<Position>,
    /// The server stopped on request, and its files hold all that it had.
    pub complete: bool,
    /// The append-only file predates the last full sync, or writes to it fail.
    pub aof_behind: bool,
    /// Another member was asked to take over, so `nodes.conf` may be out of date.
    pub in_doubt: bool,
}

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
        let notes = self.notes().clone();
        if notes != *saved
            && replace(&self.path.join(NOTES), serde_json::json!(notes).to_string().as_bytes())
                .is_ok()
        {
            *saved = notes;
        }
    }

    pub fn assess(&self, uses_aof: bool) -> Disk {
        let notes = self.notes().clone();
        let has_aof = uses_aof && self.path.join(AOF_MANIFEST).exists() && !notes.aof_behind;
        let has_snapshot = !uses_aof && self.path.join(SNAPSHOT).exists();
        match notes.complete {
            true if has_aof || has_snapshot => Disk::Complete,
            false if has_aof => Disk::Good(notes.position),
            _ => Disk::Stale,
        }
    }

    pub fn has_data(&self) -> bool {
        [AOF_MANIFEST, SNAPSHOT].iter().any(|name| self.path.join(name).exists())
    }

    /// Whether the snapshot that a server would start from is in the format of Valkey 9 and later.
    pub fn has_valkey_9_header(&self, uses_aof: bool) -> bool {
        let has_header = |path: PathBuf| {
            let mut header = [0; 6];
            File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
                && header == *b"VALKEY"
        };
        match fs::read_dir(self.path.join(AOF)) {
            Ok(files) if uses_aof => files.flatten().any(|file| has_header(file.path())),
            _ => has_header(self.path.join(SNAPSHOT)),
        }
    }

    pub fn has_snapshot_since(&self, time: SystemTime) -> bool {
        self.path
            .join(SNAPSHOT)
            .metadata()
            .and_then(|file| file.modified())
            .is_ok_and(|written| written >= time)
    }

    /// Only for one that an outside primary sent.
    pub fn discard_snapshot(&self) {
        let _there_may_be_none = fs::remove_file(self.path.join(SNAPSHOT));
    }

    pub fn set_data_aside(&self) -> Result<()> {
        self.notes().position = None;
        self.set_aside(&[AOF, SNAPSHOT])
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_notes_decide_what_the_files_are_worth() {
        let folder = tempfile::tempdir().unwrap();
        let assess = |notes: &str, uses_aof| {
            fs::write(folder.path().join(NOTES), notes).unwrap();
            DataDir::open(folder.path()).unwrap().assess(uses_aof)
        };
        assert_eq!(assess(r#"{"complete": true}"#, true), Disk::Stale);

        fs::create_dir(folder.path().join(AOF)).unwrap();
        [AOF_MANIFEST, SNAPSHOT]
            .iter()
            .for_each(|name| fs::write(folder.path().join(name), "").unwrap());
        let position = Position { replication_id: "h".into(), offset: 7 };
        assert_eq!(
            assess(r#"{"position": {"replication_id": "h", "offset": 7}, "later": 1}"#, true),
            Disk::Good(Some(position))
        );
        assert_eq!(assess("cut sh", true), Disk::Good(None));
        assert_eq!(assess(r#"{"aofBehind": true}"#, true), Disk::Stale);
        assert_eq!(assess("{}", false), Disk::Stale);
        assert_eq!(assess(r#"{"complete": true}"#, false), Disk::Complete);
    }
}
