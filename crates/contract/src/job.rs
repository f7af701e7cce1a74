//! What a backup or restore Job is told, and what it answers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The variable that holds the [`Task`].
pub const TASK: &str = "TASK";
pub const PROGRAM: &str = "valkey-backup";
/// The folder with the [`Login`], and its file's name there and in the node Secret.
pub const LOGIN: (&str, &str) = (crate::path::CONFIG, "job.json");
/// Where the store's credentials are mounted.
pub const CREDENTIALS: &str = "/etc/store";
/// Where a PVC is mounted.
pub const CLAIM: &str = "/backups";
/// The exit code for a failure that another attempt would repeat.
pub const REFUSED: i32 = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The client Service.
    pub host: String,
    pub port: u16,
    pub store: Store,
    /// Whether credentials are mounted. If not, the pod's own identity signs in.
    pub has_credentials: bool,
    /// The backup's own folder in the store.
    pub folder: String,
    pub work: Work,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Store {
    S3 { bucket: String, region: Option<String>, endpoint: Option<String> },
    Gcs { bucket: String },
    Azure { account: String, container: String, endpoint: Option<String> },
    Folder { path: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Work {
    Backup {
        origin: Origin,
        /// Present for a scheduled backup.
        keep: Option<u16>,
        /// Present for one of a series that is made by hand.
        #[serde(default)]
        manual_keep: Option<u16>,
        #[serde(flatten)]
        spared: Spared,
        /// The folders that older `ValkeyBackup`s of the series name. The report lists those that are gone.
        #[serde(default)]
        recorded: BTreeSet<String>,
        /// Whether to fail, and take no backup, if none was taken under this name before.
        #[serde(default)]
        must_exist: bool,
    },
    Restore {
        /// Plain RDB files. With none, the manifest lists them.
        files: Vec<String>,
        target: Target,
    },
}

/// What retention must leave.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spared {
    /// The last backup before each of these times at which a shard lost its data, in milliseconds since 1970.
    pub losses: BTreeSet<u64>,
    /// The names of the folders that are being restored.
    pub folders: BTreeSet<String>,
}

impl Spared {
    pub fn includes(&self, other: &Self) -> bool {
        self.losses.is_superset(&other.losses) && self.folders.is_superset(&other.folders)
    }
}

/// The resource that a backup is of. It is stored in manifests, so fields are only ever added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

/// The cluster that a restore waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub shards: u16,
    pub replicas: u8,
    /// The most bytes that a server takes in one command.
    pub largest_value: u64,
}

/// How a Job signs in to the servers. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    pub password: String,
    pub server_name: String,
    /// In PEM, like the next two.
    pub ca: String,
    pub certificate: String,
    pub key: String,
    pub pins: Vec<String>,
}

/// The termination message of a Job that has succeeded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    pub keys: u64,
    pub bytes: u64,
    pub shards: u16,
    /// Of a backup: the names of the folders that retention removed, in this attempt or an earlier one.
    pub removed: Vec<String>,
    /// Of a backup: why retention did not finish.
    pub retention_error: Option<String>,
    /// Of a backup: the one that was found under its name, so that none was taken.
    pub existing: Option<Existing>,
    /// Of a restore: how each primary's replication ID begins, which shows whether it still has the keys.
    pub histories: Vec<String>,
    /// Of a restore: what was left out, besides keys that have expired.
    pub skipped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Existing {
    pub folder: String,
    pub cluster_uid: String,
    /// In milliseconds since 1970.
    pub taken_at: u64,
}
