//! Backups, a restore, and the Jobs that run them.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use valkey_operator_api::{Location, reason};
use valkey_operator_contract::job::{Report, Spared};
use valkey_operator_plan::Finding;

use super::NameConflict;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backup {
    pub name: String,
    pub is_scheduled: bool,
    pub destination: Option<Location>,
    /// In seconds since 1970, like the next.
    pub created: i64,
    pub completed: Option<i64>,
    pub is_finished: bool,
    /// Why it failed, is stuck, or left old backups behind.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restoration {
    pub source: Result<Location, NoSource>,
    pub job: Result<Option<Job>, NameConflict>,
    /// Whether the Job is for another spec.
    pub is_outdated: bool,
}

/// A backup or restore Job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub uid: String,
    pub state: JobState,
    /// What its retention leaves, if it has any.
    pub spared: Option<Spared>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum JobState {
    Working {
        /// That of its running pod.
        ip: Option<IpAddr>,
        /// Why the last attempt failed.
        setback: Option<String>,
    },
    /// Its pod does not start.
    Stuck(StuckJob),
    Succeeded(Report),
    Failed(String),
    /// It is being deleted, or has succeeded and lost the pod that had its report.
    Void,
}

/// Why the files to restore from cannot be named.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NoSource {
    /// `spec.bootstrap` was removed.
    Removed,
    /// The `ValkeyBackup` of this name, like the next two.
    Missing(String),
    Failed(String),
    Incomplete(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StuckJob {
    pub evidence: String,
    pub fix: String,
}

impl StuckJob {
    pub(crate) fn finding(&self) -> Finding {
        Finding::new(reason::JOB_STUCK, &self.evidence).fix(&self.fix)
    }
}
