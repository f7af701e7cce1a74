//! Backups, restores, and the Jobs that run them or a copy.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use valkey_operator_api::{Location, reason};
use valkey_operator_contract::job::{Activity, CopyProgress, Report, Spared, Work};
use valkey_operator_plan::Finding;
use valkey_operator_resources::keyring::Files;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Backup {
    pub name: String,
    pub is_scheduled: bool,
    pub destination: Option<Location>,
    /// Its own folder, once it has one.
    pub location: Option<Location>,
    /// In seconds since 1970, like the next.
    pub created: i64,
    pub completed: Option<i64>,
    pub is_finished: bool,
    /// Why it failed, is stuck, or left old backups behind.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub uid: String,
    pub state: JobState,
    /// In seconds since 1970.
    pub created: i64,
    /// A digest of what it was made from.
    pub revision: Option<String>,
    pub work: Option<Work>,
    /// The name of its pod, unless that has ended.
    pub pod: Option<String>,
    /// Whether its pod was stopped from outside, as by a drain, and it has no other yet.
    pub has_lost_its_pod: bool,
    /// What its pod has just answered, if it is the copier, a comparison or a restore.
    pub copy_progress: Option<CopyProgress>,
    pub activity: Option<Activity>,
}

impl Job {
    /// What its retention leaves, if it has any.
    pub fn spared(&self) -> Option<&Spared> {
        let Some(Work::Backup { keep, manual_keep, spared, .. }) = &self.work else { return None };
        keep.or(*manual_keep).map(|_| spared)
    }

    #[doc(hidden)]
    pub fn is_stuck_without_pod(&self) -> bool {
        matches!(self.state, JobState::Stuck(_)) && self.pod.is_none()
    }

    /// `event` is the Job's latest.
    #[doc(hidden)]
    pub fn quote_refusal(&mut self, event: &super::Event) {
        if let (JobState::Stuck(stuck), true) = (&mut self.state, event.warning) {
            stuck.evidence = format!("{}: {}", stuck.evidence, event.message);
            stuck.fix =
                "Give it what the namespace demands in spec.jobs, or change that policy.".into();
        }
    }

    /// What a check or a drill is of.
    pub(crate) fn subject(&self) -> Option<&str> {
        if let Some(Work::Check { subject, .. }) = &self.work { Some(subject) } else { None }
    }
}

/// What a field of the spec names, or why that cannot be restored.
pub type RestoreSource = Result<Files, NoSource>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
    #[default]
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

impl fmt::Display for NoSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Removed => {
                f.write_str("spec.bootstrap was removed before the restore was complete")
            }
            Self::Missing(name) => {
                write!(f, "ValkeyBackup {name} does not exist in this namespace")
            }
            Self::Failed(name) => write!(f, "ValkeyBackup {name} has failed"),
            Self::Incomplete(name) => write!(f, "ValkeyBackup {name} is not complete yet"),
        }
    }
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
