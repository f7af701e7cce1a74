//! Backups, a restore, and the Jobs that run them.

use std::net::IpAddr;

use serde::Serialize;
use valkey_operator_api::Location;
use valkey_operator_contract::job::{Report, Spared};
use valkey_operator_plan::{Finding, Severity};

use super::Obstacle;

#[derive(Clone, Debug, Serialize)]
pub struct Backup {
    pub name: String,
    pub is_scheduled: bool,
    pub destination: Option<Location>,
    /// In seconds since 1970, like the next.
    pub created: i64,
    pub completed: Option<i64>,
    pub is_finished: bool,
    /// Why it failed, is stuck, or left old backups behind.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Restoration {
    /// Where the files are, or what is to be said instead.
    pub source: Result<Location, (Severity, Finding)>,
    pub job: Result<Option<Job>, Obstacle>,
    /// Whether the Job is for another spec.
    pub is_outdated: bool,
}

/// A backup or restore Job.
#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub uid: String,
    pub state: JobState,
    /// What its retention leaves, if it has any.
    pub spared: Option<Spared>,
}

#[derive(Clone, Debug, Serialize)]
pub enum JobState {
    Working {
        /// That of its running pod.
        ip: Option<IpAddr>,
        /// Why the last attempt failed.
        setback: Option<String>,
    },
    /// Its pod does not start.
    Stuck(Finding),
    Succeeded(Report),
    Failed(String),
    /// It is being deleted, or has succeeded and lost the pod that had its report.
    Void,
}
