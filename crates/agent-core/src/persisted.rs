//! What the agent remembers about the server's files, in `agent.json`.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use valkey_operator_contract::{KnownPrimary, Settings};
use valkey_topology::{Info, Position};

/// Stored on users' volumes, so fields are only ever added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PersistedState {
    pub position: Option<Position>,
    /// The server stopped on request, and its files hold all that it had.
    pub complete: bool,
    /// The append-only file predates the last full sync, or writes to it fail.
    pub aof_behind: bool,
    /// Another member was asked to take over, so `nodes.conf` may be out of date.
    #[serde(rename = "inDoubt")]
    pub role_unconfirmed: bool,
    /// The server was a replica when it was last seen. If `nodes.conf` says otherwise, nobody saw it promoted.
    pub was_replica: bool,
    pub aof: Aof,
    /// How many databases the server had that wrote the files.
    pub databases: Option<u32>,
    /// That of the pod that last used the volume.
    pub namespace: Option<String>,
    /// In Replication mode.
    pub known_primary: Option<KnownPrimary>,
    /// Whether the server that runs now keeps its data in snapshots alone.
    #[serde(skip)]
    pub relies_on_snapshots: bool,
}

/// Whether the append-only file has the newest data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Aof {
    /// Only the files' times can tell.
    #[default]
    Unknown,
    Current,
    /// It had until then.
    EndedAt(SystemTime),
    /// A snapshot has more.
    Superseded,
}

impl PersistedState {
    /// Follows a server that holds its shard's data.
    pub(crate) fn observe(&mut self, info: &Info, now: SystemTime) {
        let disk = info.persistence;
        self.position = Some(info.position.clone());
        self.was_replica = info.upstream.is_some() && !info.standalone;
        self.relies_on_snapshots = !disk.aof;
        self.aof_behind = disk.failing || (self.aof_behind && disk.rewriting);
        let is_syncing = info.upstream.is_some_and(|upstream| upstream.syncing);
        if !disk.aof || self.aof_behind || is_syncing {
            self.end_aof(now);
        } else if !disk.rewriting {
            // Until its first rewrite is done, the file on disk is an earlier one.
            self.aof = Aof::Current;
        }
    }

    /// The append-only file is rewritten only after the copy has been loaded.
    pub(crate) fn note_full_sync(&mut self, now: SystemTime) {
        self.aof_behind = true;
        self.end_aof(now);
    }

    /// For settings that have changed on a running server.
    pub(crate) fn note_settings(&mut self, old: &Settings, new: &Settings, now: SystemTime) {
        // An append-only file from an earlier time is on disk until the new one is written.
        self.aof_behind |= new.uses_aof() && !old.uses_aof();
        if old.uses_aof() && !new.uses_aof() {
            self.end_aof(now);
        }
    }

    fn end_aof(&mut self, now: SystemTime) {
        if self.aof == Aof::Current {
            self.aof = Aof::EndedAt(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_the_first_release_is_read_whole() {
        let old = r#"{"position": {"replication_id": "h", "offset": 7}, "complete": true, "aofBehind": true, "inDoubt": true}"#;
        let state: PersistedState = serde_json::from_str(old).unwrap();
        assert!(
            state.complete
                && state.aof_behind
                && state.role_unconfirmed
                && state.position.is_some()
        );
    }

    #[test]
    fn the_aof_is_current_from_its_first_rewrite_until_it_is_turned_off() {
        let (mut persisted, mut info, now) =
            (PersistedState::default(), Info::default(), SystemTime::now());
        let states = [(true, true), (true, false), (true, true), (false, false), (true, true)].map(
            |(aof, rewriting)| {
                (info.persistence.aof, info.persistence.rewriting) = (aof, rewriting);
                persisted.observe(&info, now);
                persisted.aof
            },
        );
        let ended = Aof::EndedAt(now);
        assert_eq!(states, [Aof::Unknown, Aof::Current, Aof::Current, ended, ended]);
    }
}
