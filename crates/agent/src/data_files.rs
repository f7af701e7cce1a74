//! Which of a data folder's files the server starts from.
//!
//! Valkey goes by `appendonly` alone, and starts empty or with old data if the files are of the
//! other kind. So it starts in the way of the newest files, and is switched over once it has loaded them.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use valkey_operator_contract::Settings;
use valkey_topology::guard::DataState;

use crate::access::{Values, switch};
use crate::notes::{Aof, Notes};

pub const SNAPSHOT: &str = "dump.rdb";
const AOF_FOLDER: &str = "appendonlydir";
const AOF_MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";
/// As Redis 6 wrote it. Valkey moves it into the folder.
const SINGLE_AOF: &str = "appendonly.aof";
pub const ALL: [&str; 3] = [AOF_FOLDER, SINGLE_AOF, SNAPSHOT];

/// More than a snapshot with no keys has.
const EMPTY_BASE_BYTES: u64 = 128;

const ON_REPLAY_ERROR: &str = "propagation-error-behavior";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    AppendOnly,
    Snapshot,
}

/// A data folder's files, at a time when no server runs.
pub struct DataFiles {
    notes: Notes,
    newest: Option<Kind>,
    has_aof: bool,
    /// When the snapshot and the parts were last written.
    saved: Option<SystemTime>,
    appended: Option<SystemTime>,
    aof_parts: Vec<PathBuf>,
    snapshot: PathBuf,
}

/// Settings that differ while the server loads its files, and their values afterwards.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Loading {
    pub during: Values,
    pub afterwards: Values,
}

impl DataFiles {
    pub fn find(folder: &Path, notes: Notes) -> Self {
        // The others there are drafts.
        let is_part =
            |file: &fs::DirEntry| file.file_name().to_string_lossy().starts_with(SINGLE_AOF);
        let parts = fs::read_dir(folder.join(AOF_FOLDER)).into_iter().flatten().flatten();
        let aof_parts: Vec<_> = parts.filter(is_part).map(|file| file.path()).collect();
        let appended = aof_parts.iter().filter_map(|part| modified(part)).max();
        let aof = match folder.join(AOF_MANIFEST).exists() {
            true => appended,
            false => modified(&folder.join(SINGLE_AOF)),
        };
        let snapshot = folder.join(SNAPSHOT);
        let saved = modified(&snapshot);
        let newest = match (aof, saved, notes.aof) {
            (None, saved, _) => saved.map(|_| Kind::Snapshot),
            (Some(_), Some(_), Aof::Superseded) => Some(Kind::Snapshot),
            (Some(written), Some(saved), Aof::Unknown) if saved > written => Some(Kind::Snapshot),
            (Some(written), Some(saved), Aof::EndedAt(end)) if saved > written.max(end) => {
                Some(Kind::Snapshot)
            }
            (Some(_), ..) => Some(Kind::AppendOnly),
        };
        Self { notes, newest, has_aof: aof.is_some(), saved, appended, aof_parts, snapshot }
    }

    pub fn has_data(&self) -> bool {
        self.newest.is_some()
    }

    pub fn has_outdated_aof(&self) -> bool {
        self.has_aof && self.newest == Some(Kind::Snapshot)
    }

    /// Those that the server would write over, and that only their time shows to be the older ones.
    pub fn role_unconfirmed(&self, settings: &Settings) -> &'static [&'static str] {
        match (self.newest, self.notes.aof, settings.uses_aof()) {
            (Some(Kind::AppendOnly), Aof::Unknown | Aof::EndedAt(_), false) => &[SNAPSHOT],
            (Some(Kind::Snapshot), Aof::Unknown, true) if self.has_aof => &[AOF_FOLDER, SINGLE_AOF],
            _ => &[],
        }
    }

    /// Valkey would take such a folder for an empty one, and write over its files.
    pub fn lacks_aof_manifest(&self) -> bool {
        // A server that is killed as it first starts can leave the same, with no data in it.
        let has_data = |part: &PathBuf| {
            let is_base = part.extension().is_some_and(|extension| extension == "rdb");
            let empty = if is_base { EMPTY_BASE_BYTES } else { 0 };
            self.notes.position.is_some() || part.metadata().is_ok_and(|file| file.len() > empty)
        };
        let is_outdated = match self.notes.aof {
            Aof::Current => false,
            Aof::Superseded => self.has_data(),
            Aof::Unknown | Aof::EndedAt(_) => self.saved > self.appended,
        };
        !self.has_aof && !is_outdated && self.aof_parts.iter().any(has_data)
    }

    pub fn assess(&self, settings: &Settings) -> DataState {
        let notes = &self.notes;
        let was_appended_to = match notes.aof {
            Aof::Current => true,
            Aof::Unknown => settings.uses_aof(),
            Aof::EndedAt(_) | Aof::Superseded => false,
        };
        match self.newest {
            Some(Kind::AppendOnly) if notes.aof_behind => DataState::NoData,
            Some(_) if notes.complete => DataState::CleanShutdown,
            Some(Kind::AppendOnly) if was_appended_to => {
                DataState::CrashedAof(notes.position.clone())
            }
            _ => DataState::NoData,
        }
    }

    pub fn loading(&self, settings: &Settings, standalone: bool) -> Loading {
        let mut loading = Loading::default();
        let mut differ = |name, during: String, afterwards: String| {
            if during != afterwards {
                loading.during.insert(name, during);
                loading.afterwards.insert(name, afterwards);
            }
        };
        let Some(newest) = self.newest else { return loading };
        differ("appendonly", switch(newest == Kind::AppendOnly), switch(settings.uses_aof()));
        // Valkey would go on after a `SELECT` that fails, and put the keys into another database.
        if self.notes.databases > Some(settings.databases(standalone)) {
            let usual = settings.get(&[ON_REPLAY_ERROR]).unwrap_or("ignore");
            differ(ON_REPLAY_ERROR, "panic".to_owned(), usual.to_owned());
        }
        loading
    }

    /// Whether the snapshot that a server starts from is in a format of Valkey 9 or later.
    pub fn has_valkey_9_header(&self) -> bool {
        let has_header = |path: &PathBuf| {
            let mut header = [0; 6];
            File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
                && header == *b"VALKEY"
        };
        match self.newest {
            Some(Kind::AppendOnly) => self.aof_parts.iter().any(has_header),
            _ => has_header(&self.snapshot),
        }
    }

    pub fn has_snapshot_since(&self, time: SystemTime) -> bool {
        self.saved.is_some_and(|saved| saved >= time)
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use valkey_topology::Position;

    use super::*;

    const INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";
    const CURRENT: &str = r#"{"aof": "current"}"#;

    /// Each file has the second at which it was last written.
    fn found(files: &[(&str, u64)], notes: &str) -> DataFiles {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(AOF_FOLDER)).unwrap();
        for (name, second) in files {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(*second)).unwrap();
        }
        DataFiles::find(folder.path(), serde_json::from_str(notes).unwrap())
    }

    fn settings(uses_aof: bool) -> Settings {
        Settings(format!("appendonly {}", switch(uses_aof)))
    }

    #[test]
    fn the_newest_files_are_loaded_whatever_the_settings_say() {
        let both = |saved| vec![(AOF_MANIFEST, 10), (INCREMENT, 20), (SNAPSHOT, saved)];
        let ended = r#"{"aof": {"endedAt": {"secs_since_epoch": 40, "nanos_since_epoch": 0}}}"#;
        let draft = [both(30), vec![("appendonlydir/temp-appendonly.aof.incr", 40)]].concat();
        let cases = [
            (vec![(SNAPSHOT, 1)], "{}", false),
            (vec![(AOF_MANIFEST, 1)], "{}", true),
            (vec![(SINGLE_AOF, 2), (SNAPSHOT, 1)], "{}", true),
            (both(15), "{}", true),
            (both(30), "{}", false),
            (draft, "{}", false),
            // A snapshot that appears beside a current append-only file is a stray.
            (both(30), CURRENT, true),
            (both(30), ended, true),
            (both(50), ended, false),
        ];
        for (files, notes, loads_aof) in cases {
            let found = found(&files, notes);
            assert_eq!(found.loading(&settings(loads_aof), true), Loading::default(), "{files:?}");
            let Loading { during, afterwards } = found.loading(&settings(!loads_aof), true);
            assert_eq!(
                (&during["appendonly"], &afterwards["appendonly"]),
                (&switch(loads_aof), &switch(!loads_aof))
            );
        }
    }

    #[test]
    fn files_that_lose_by_their_time_alone_are_not_written_over() {
        let role_unconfirmed = |saved, notes, uses_aof| {
            found(&[(AOF_MANIFEST, 20), (SNAPSHOT, saved)], notes)
                .role_unconfirmed(&settings(uses_aof))
        };
        assert_eq!(role_unconfirmed(10, "{}", false), [SNAPSHOT]);
        assert!(role_unconfirmed(30, "{}", true).contains(&AOF_FOLDER));
        assert!(
            role_unconfirmed(10, "{}", true).is_empty()
                && role_unconfirmed(10, CURRENT, false).is_empty()
        );
    }

    #[test]
    fn stored_notes_decide_what_the_files_are_worth() {
        let (aof, snapshot) = ([(AOF_MANIFEST, 1)], [(SNAPSHOT, 1)]);
        let assess = |files: &[_], notes, uses_aof| found(files, notes).assess(&settings(uses_aof));
        let complete = r#"{"complete": true}"#;
        assert_eq!(assess(&[], complete, true), DataState::NoData);
        for (files, uses_aof) in [(aof, true), (aof, false), (snapshot, true), (snapshot, false)] {
            assert_eq!(assess(&files, complete, uses_aof), DataState::CleanShutdown);
        }
        assert_eq!(
            assess(&aof, r#"{"position": {"replication_id": "h", "offset": 7}, "later": 1}"#, true),
            DataState::CrashedAof(Some(Position { replication_id: "h".into(), offset: 7 }))
        );
        assert_eq!(assess(&aof, CURRENT, false), DataState::CrashedAof(None));
        assert_eq!(assess(&aof, "{}", false), DataState::NoData);
        assert_eq!(assess(&aof, r#"{"aofBehind": true}"#, true), DataState::NoData);
        assert_eq!(assess(&snapshot, "{}", false), DataState::NoData);
    }

    #[test]
    fn parts_without_their_manifest_are_damage_once_they_have_held_data() {
        let served = r#"{"position": {"replication_id": "h", "offset": 7}}"#;
        assert!(found(&[(INCREMENT, 1)], served).lacks_aof_manifest());
        assert!(found(&[(INCREMENT, 2), (SNAPSHOT, 1)], served).lacks_aof_manifest());
        assert!(!found(&[(INCREMENT, 1), (SNAPSHOT, 2)], served).lacks_aof_manifest());
        assert!(!found(&[(INCREMENT, 1)], "{}").lacks_aof_manifest());

        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(AOF_FOLDER)).unwrap();
        fs::write(folder.path().join(INCREMENT), "*1").unwrap();
        assert!(DataFiles::find(folder.path(), Notes::default()).lacks_aof_manifest());
        assert!(!found(&[(INCREMENT, 1), (AOF_MANIFEST, 1)], served).lacks_aof_manifest());
    }

    #[test]
    fn a_replay_with_fewer_databases_stops_at_its_first_error() {
        let during =
            |notes| found(&[(AOF_MANIFEST, 1)], notes).loading(&settings(true), true).during;
        assert_eq!(during(r#"{"databases": 32}"#)[ON_REPLAY_ERROR], "panic");
        assert!(during(r#"{"databases": 16}"#).is_empty() && during("{}").is_empty());
    }
}
