//! Which of a data folder's files the server starts from, and what they are worth.
//!
//! Valkey goes by `appendonly` alone, and starts empty or with old data if the files are of the
//! other kind. So it starts in the way of the newest files, and is switched over once it has loaded them.

use std::time::SystemTime;

use valkey_operator_contract::{DataState, Settings};

use crate::config::{Values, yes_or_no};
use crate::persisted::{Aof, PersistedState};

const ON_REPLAY_ERROR: &str = "propagation-error-behavior";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    AppendOnly,
    Snapshot,
}

/// When each kind of file was last written, if there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DataFiles {
    pub snapshot: Option<SystemTime>,
    /// An append-only file that Valkey would find.
    pub aof: Option<SystemTime>,
    /// Parts of one, with or without their manifest.
    pub aof_parts: Option<SystemTime>,
    /// Whether any of those is larger than an empty one.
    pub aof_parts_have_data: bool,
    /// Their size together.
    pub aof_bytes: u64,
}

/// Settings that differ while the server loads its files, and their values afterwards.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Loading {
    pub during: Values,
    pub afterwards: Values,
}

impl Loading {
    pub(crate) fn differ(&mut self, name: &'static str, during: &str, afterwards: &str) {
        if during != afterwards {
            self.during.insert(name, during.to_owned());
            self.afterwards.insert(name, afterwards.to_owned());
        }
    }
}

impl DataFiles {
    pub fn newest(&self, persisted: &PersistedState) -> Option<FileKind> {
        let (Some(written), Some(saved)) = (self.aof, self.snapshot) else {
            return self
                .aof
                .map(|_| FileKind::AppendOnly)
                .or(self.snapshot.map(|_| FileKind::Snapshot));
        };
        let is_snapshot_newer = match persisted.aof {
            Aof::Current => false,
            Aof::Superseded => true,
            Aof::Unknown => saved > written,
            Aof::EndedAt(end) => saved > written.max(end),
        };
        Some(if is_snapshot_newer { FileKind::Snapshot } else { FileKind::AppendOnly })
    }

    pub(crate) fn has_data(&self) -> bool {
        self.aof.or(self.snapshot).is_some()
    }

    /// The files' times would tell that too, until someone copies the volume.
    pub(crate) fn note_newer_snapshot(&self, persisted: &mut PersistedState) {
        if persisted.relies_on_snapshots
            && self.aof.is_some()
            && self.newest(persisted) == Some(FileKind::Snapshot)
        {
            persisted.aof = Aof::Superseded;
        }
    }

    /// Those that the server would write over, and that only their time shows to be the older ones.
    pub(crate) fn older_by_time_alone(
        &self,
        persisted: &PersistedState,
        settings: &Settings,
    ) -> &'static [FileKind] {
        match (self.newest(persisted), persisted.aof, settings.uses_aof()) {
            (Some(FileKind::AppendOnly), Aof::Unknown | Aof::EndedAt(_), false) => {
                &[FileKind::Snapshot]
            }
            (Some(FileKind::Snapshot), Aof::Unknown, true) if self.aof.is_some() => {
                &[FileKind::AppendOnly]
            }
            _ => &[],
        }
    }

    /// Valkey would take such a folder for an empty one, and write over its files.
    pub(crate) fn lacks_aof_manifest(&self, persisted: &PersistedState) -> bool {
        // A server that is killed as it first starts can leave the same, with no data in it.
        let have_held_data =
            self.aof_parts_have_data || (self.aof_parts.is_some() && persisted.position.is_some());
        let are_outdated = match persisted.aof {
            Aof::Current => false,
            Aof::Superseded => self.has_data(),
            Aof::Unknown | Aof::EndedAt(_) => self.snapshot > self.aof_parts,
        };
        self.aof.is_none() && !are_outdated && have_held_data
    }

    pub(crate) fn assess(&self, persisted: &PersistedState, settings: &Settings) -> DataState {
        let was_appended_to = match persisted.aof {
            Aof::Current => true,
            Aof::Unknown => settings.uses_aof(),
            Aof::EndedAt(_) | Aof::Superseded => false,
        };
        match self.newest(persisted) {
            Some(FileKind::AppendOnly) if persisted.aof_behind => DataState::NoData,
            Some(_) if persisted.complete => DataState::CleanShutdown,
            Some(FileKind::AppendOnly) if was_appended_to => {
                DataState::CrashedAof(persisted.position.clone())
            }
            _ => DataState::NoData,
        }
    }

    pub(crate) fn loading(
        &self,
        persisted: &PersistedState,
        settings: &Settings,
        replication_mode: bool,
    ) -> Loading {
        let mut loading = Loading::default();
        let Some(newest) = self.newest(persisted) else { return loading };
        loading.differ(
            "appendonly",
            &yes_or_no(newest == FileKind::AppendOnly),
            &yes_or_no(settings.uses_aof()),
        );
        // Valkey would go on after a `SELECT` that fails, and put the keys into another database.
        if persisted.databases > Some(settings.databases(replication_mode)) {
            let usual = settings.get(&[ON_REPLAY_ERROR]).unwrap_or("ignore");
            loading.differ(ON_REPLAY_ERROR, "panic", usual);
        }
        loading
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use valkey_topology::Position;

    use super::*;

    const CURRENT: &str = r#"{"aof": "current"}"#;

    /// Each has the second at which it was last written.
    fn files(aof: Option<u64>, snapshot: Option<u64>) -> DataFiles {
        let [aof, snapshot] =
            [aof, snapshot].map(|second| Some(UNIX_EPOCH + Duration::from_secs(second?)));
        DataFiles { aof, aof_parts: aof, snapshot, ..DataFiles::default() }
    }

    fn stored(json: &str) -> PersistedState {
        serde_json::from_str(json).unwrap()
    }

    fn settings(uses_aof: bool) -> Settings {
        Settings(format!("appendonly {}", yes_or_no(uses_aof)))
    }

    #[test]
    fn the_newest_files_are_loaded_whatever_the_settings_say() {
        let both = |saved| files(Some(20), Some(saved));
        let ended = r#"{"aof": {"endedAt": {"secs_since_epoch": 40, "nanos_since_epoch": 0}}}"#;
        let cases = [
            (files(None, Some(1)), "{}", false),
            (files(Some(1), None), "{}", true),
            (both(15), "{}", true),
            (both(30), "{}", false),
            // A snapshot that appears beside a current append-only file was not written by the server.
            (both(30), CURRENT, true),
            (both(30), ended, true),
            (both(50), ended, false),
        ];
        for (files, json, loads_aof) in cases {
            let loading = |uses_aof| files.loading(&stored(json), &settings(uses_aof), true);
            assert_eq!(loading(loads_aof), Loading::default(), "{files:?}");
            let Loading { during, afterwards } = loading(!loads_aof);
            assert_eq!(
                (&during["appendonly"], &afterwards["appendonly"]),
                (&yes_or_no(loads_aof), &yes_or_no(!loads_aof))
            );
        }
    }

    #[test]
    fn files_that_lose_by_their_time_alone_are_not_written_over() {
        let older = |saved, json, uses_aof| {
            files(Some(20), Some(saved)).older_by_time_alone(&stored(json), &settings(uses_aof))
        };
        assert_eq!(older(10, "{}", false), [FileKind::Snapshot]);
        assert_eq!(older(30, "{}", true), [FileKind::AppendOnly]);
        assert!(older(10, "{}", true).is_empty() && older(10, CURRENT, false).is_empty());
    }

    #[test]
    fn a_copy_of_the_volume_still_knows_that_its_snapshot_is_newer() {
        let mut persisted =
            PersistedState { relies_on_snapshots: true, ..PersistedState::default() };
        files(Some(1), Some(2)).note_newer_snapshot(&mut persisted);
        assert_eq!(files(Some(3), Some(2)).newest(&persisted), Some(FileKind::Snapshot));
    }

    #[test]
    fn the_saved_state_decides_what_the_files_are_worth() {
        let (aof, snapshot) = (files(Some(1), None), files(None, Some(1)));
        let assess =
            |files: DataFiles, json, uses_aof| files.assess(&stored(json), &settings(uses_aof));
        let complete = r#"{"complete": true}"#;
        assert_eq!(assess(DataFiles::default(), complete, true), DataState::NoData);
        for (files, uses_aof) in [(aof, true), (aof, false), (snapshot, true), (snapshot, false)] {
            assert_eq!(assess(files, complete, uses_aof), DataState::CleanShutdown);
        }
        assert_eq!(
            assess(aof, r#"{"position": {"replication_id": "h", "offset": 7}, "later": 1}"#, true),
            DataState::CrashedAof(Some(Position { replication_id: "h".into(), offset: 7 }))
        );
        assert_eq!(assess(aof, CURRENT, false), DataState::CrashedAof(None));
        assert_eq!(assess(aof, "{}", false), DataState::NoData);
        assert_eq!(assess(aof, r#"{"aofBehind": true}"#, true), DataState::NoData);
        assert_eq!(assess(snapshot, "{}", false), DataState::NoData);
    }

    #[test]
    fn parts_without_their_manifest_are_damage_once_they_have_held_data() {
        let served = stored(r#"{"position": {"replication_id": "h", "offset": 7}}"#);
        let parts = |written, saved| DataFiles { aof: None, ..files(Some(written), saved) };
        assert!(parts(1, None).lacks_aof_manifest(&served));
        assert!(parts(2, Some(1)).lacks_aof_manifest(&served));
        assert!(!parts(1, Some(2)).lacks_aof_manifest(&served));
        assert!(!parts(1, None).lacks_aof_manifest(&stored("{}")));
        assert!(
            DataFiles { aof_parts_have_data: true, ..parts(1, None) }
                .lacks_aof_manifest(&stored("{}"))
        );
        assert!(!files(Some(1), None).lacks_aof_manifest(&served));
    }

    #[test]
    fn a_replay_with_fewer_databases_stops_at_its_first_error() {
        let during =
            |json| files(Some(1), None).loading(&stored(json), &settings(true), true).during;
        assert_eq!(during(r#"{"databases": 32}"#)[ON_REPLAY_ERROR], "panic");
        assert!(during(r#"{"databases": 16}"#).is_empty() && during("{}").is_empty());
    }
}
