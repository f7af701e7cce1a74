//! What a Job is told, and what it answers.

pub mod files;
mod store;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::store::Store;
use crate::Source;

/// The variable that holds the [`Task`].
pub const TASK: &str = "TASK";
pub const PROGRAM: &str = "valkey-backup";
/// The folder with the [`Login`], and its file's name there and in the node Secret.
pub const LOGIN: (&str, &str) = (crate::path::CONFIG, "job.json");
/// Where the store's credentials are mounted.
pub const CREDENTIALS: &str = "/etc/store";
/// Where a PVC is mounted.
pub const CLAIM: &str = "/backups";
/// Where a scratch server may write.
pub const SCRATCH: &str = "/scratch";
/// The exit code for a [`Refusal`].
pub const REFUSED: i32 = 3;
/// The message of a pod that was told to end.
pub const STOPPED: &str = "its pod was stopped";
/// Begins the names of the libraries of functions in which the copier notes how far each primary is.
pub const CHECKPOINT_PREFIX: &str = "valkey_operator_checkpoint_";

/// A failure that another attempt would repeat.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

pub fn refuse<T>(why: impl Into<String>) -> anyhow::Result<T> {
    Err(Refusal(why.into()).into())
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The client Service.
    pub host: String,
    pub port: u16,
    /// Absent for work that needs no files.
    pub store: Option<Store>,
    /// Whether credentials are mounted. If not, the pod's own identity signs in.
    pub has_credentials: bool,
    /// The backup's own folder in the store.
    pub folder: String,
    pub work: Work,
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
        /// That of `spec.restore`, so that no Job is taken for that of a later restore.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        id: Option<String>,
        /// Plain RDB files. With none, the manifest lists them.
        files: Vec<String>,
        target: Target,
    },
    /// Restores into a scratch server, and touches no cluster.
    Check {
        /// The ID of the restore, or the name of the backup of a drill.
        subject: String,
        files: Vec<String>,
        server: ScratchServer,
    },
    /// Keeps the cluster a copy of [`Login::source`], for as long as it runs.
    Copy(CopyTask),
    /// Compares the cluster with its source, and ends once that takes no more writes and the copy has all of them.
    Compare {
        /// The value of the request.
        request: String,
        /// The [`CopyTask::id`]. Absent if the primary is a replica of the source.
        copy: Option<String>,
        compares_keys: bool,
    },
    /// Lets the plugin read and write the folder, through a forwarded port.
    Serve,
}

/// What a scratch server needs in order to take what the cluster's servers take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScratchServer {
    pub settings: crate::Settings,
    pub is_cluster: bool,
    pub largest_value: u64,
    /// If the data is to fit the cluster: how many shards it has, and the bytes that each may hold.
    pub room: Option<(u16, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CopyTask {
    /// Tells this copy's checkpoints from those of any earlier one, whose keys it may replace.
    pub id: String,
    /// [`Source::name`]. A login for another source is not used.
    pub source: String,
    pub largest_value: u64,
    /// That of the keyring when the Job was made, which shows whether its mounted login may be old.
    pub keyring_serial: u64,
    /// Likewise that of the spec, which shows whether what made it fail may have been corrected.
    pub generation: i64,
}

/// What the copier answers on [`PROGRESS`](crate::port::PROGRESS), in JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CopyProgress {
    pub state: CopyState,
    /// Whether every slot has a complete copy, however old. Absent until the cluster has been asked.
    pub is_whole: Option<bool>,
    /// Whether no server of the source takes a connection, so that nothing more can be had from it.
    pub is_source_gone: bool,
    /// While it is copying: how many of the source's keys have been sent.
    pub percent: Option<u8>,
    /// How many bytes of the source's writes took over a second to arrive.
    pub lag_bytes: Option<u64>,
    /// How long ago the source took the oldest write that the copy may lack.
    pub lag_seconds: Option<u64>,
    /// The modules whose data outside any key was left out.
    pub skipped_modules: BTreeSet<String>,
}

/// That of the whole copy is the highest of those of the source's shards.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum CopyState {
    Streaming,
    Copying,
    #[default]
    Connecting,
    /// It goes on by itself once this has passed, such as a reshard of the source.
    Waiting(String),
    /// The source cannot be used, for this reason.
    Failing(String),
    /// Copying the source again could lose keys, for this reason.
    Held(String),
}

/// What a comparison or a restore answers there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Activity {
    pub text: String,
    /// How many keys it has been through, and of how many.
    pub keys: Option<(u64, u64)>,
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
    /// That of `spec.follow`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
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
