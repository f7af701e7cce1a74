//! The decisions about one `ValkeyBackup`.

mod endpoint;
mod retention;

use valkey_operator_api::{
    Location, RestorePhase, ValkeyBackup, ValkeyBackupStatus, ValkeyCluster, condition, limit,
    reason,
};
use valkey_operator_contract::job::Report;
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::BackupJob;
use valkey_operator_resources::{Blueprint, OperatorConfig, job};

use crate::snapshot::{Job, JobState};
use crate::status::Stamp;
use crate::text::time;

pub use self::endpoint::secret_to_ask;
pub use self::retention::being_restored;

const DEFAULT_DEADLINE_SECONDS: u32 = 6 * 3600;

pub struct Inputs<'a> {
    pub backup: &'a ValkeyBackup,
    pub cluster: Option<&'a ValkeyCluster>,
    pub operator: &'a OperatorConfig,
    pub job: Option<&'a Job>,
    /// What its Job has just said.
    pub percent: Option<u8>,
    /// The namespace's backups.
    pub others: &'a [&'a ValkeyBackup],
    /// The paths that any cluster is [being restored](being_restored) from.
    pub being_restored: &'a [String],
    /// The annotation of the [Secret that decides](secret_to_ask) where its keys may go.
    pub allowed_endpoint: Option<&'a str>,
    pub unix_seconds: i64,
}

/// The action comes first, and the status is written only if it succeeds.
pub struct BackupPlan<'a> {
    pub action: Option<Action>,
    /// Backups whose files are gone, or that never had any.
    pub obsolete: Vec<&'a ValkeyBackup>,
    pub status: ValkeyBackupStatus,
}

pub enum Action {
    CreateJob(Box<BackupJob>),
    /// Without a uid, also one that is too new to have been seen.
    DeleteJob {
        uid: Option<String>,
    },
}

enum Progress<'a> {
    Waiting(Finding),
    Complete(&'a Report),
    Failed(String),
}

/// For a backup that is not finished.
pub fn decide<'a>(inputs: &Inputs<'a>) -> BackupPlan<'a> {
    let mut status = inputs.backup.status.clone().unwrap_or_default();
    let give_up = |why: String| (Progress::Failed(why), Some(Action::DeleteJob { uid: None }));
    let working = |text: String| Progress::Waiting(Finding::new(reason::BACKING_UP, text));
    let replace_job = || {
        let uid = inputs.job.map(|job| job.uid.clone());
        (working("Its Job is being replaced".into()), Some(Action::DeleteJob { uid }))
    };
    // It is of the first resource that it finds under the name.
    let present = inputs.cluster.and_then(|cluster| cluster.metadata.uid.as_ref());
    status.cluster_uid = status.cluster_uid.or(present.cloned());
    let is_replaced = present.zip(status.cluster_uid.as_ref()).is_some_and(|(now, own)| now != own);
    let (progress, action) = match inputs.job.map(|job| &job.state) {
        Some(JobState::Succeeded(report)) => (Progress::Complete(report), None),
        // Its Job would copy the new cluster, and count that as the newest backup of the old one.
        _ if is_replaced => {
            let name = &inputs.backup.spec.cluster;
            give_up(format!("ValkeyCluster {name} was deleted and created again in the meantime"))
        }
        None => start(inputs, &mut status.location),
        Some(JobState::Failed(why)) => {
            (Progress::Failed(format!("The backup failed: {why}")), None)
        }
        Some(JobState::Void) => replace_job(),
        Some(_) if retention::is_outdated(inputs) || is_being_overwritten(inputs) => replace_job(),
        Some(JobState::Stuck(_)) if has_old_pod_settings(inputs) => replace_job(),
        Some(JobState::Stuck(stuck)) => (Progress::Waiting(stuck.finding()), None),
        Some(JobState::Working { setback: Some(why), .. }) => {
            (working(format!("It is being retried after this error: {why}")), None)
        }
        Some(JobState::Working { .. }) => (
            working(format!(
                "Job {} has been started to copy the shards",
                job::backup_name(inputs.backup)
            )),
            None,
        ),
    };
    let deadline = inputs.backup.spec.deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS);
    let age = inputs
        .backup
        .metadata
        .creation_timestamp
        .as_ref()
        .map_or(0, |time| inputs.unix_seconds - time.0.as_second());
    let (progress, action) = match progress {
        Progress::Waiting(finding) if age > deadline.into() => {
            give_up(format!("It did not finish within {deadline} seconds. {}", finding.evidence))
        }
        progress => (progress, action),
    };
    status.percent = inputs.percent.or(status.percent);
    let obsolete = match &progress {
        Progress::Waiting(_) => Vec::new(),
        Progress::Complete(report) => retention::obsolete(inputs, &report.removed),
        Progress::Failed(_) => retention::obsolete(inputs, &[]),
    };
    BackupPlan { action, obsolete, status: describe(inputs, status, &progress) }
}

/// The spec's new ones may be what its pod lacks.
fn has_old_pod_settings(inputs: &Inputs<'_>) -> bool {
    inputs.cluster.zip(inputs.job).is_some_and(|(cluster, job)| {
        job.revision.as_ref() != Some(&job::backup_revision(&cluster.spec))
    })
}

/// Then a Job would save a mix of the old data and the new.
fn is_being_overwritten(inputs: &Inputs<'_>) -> bool {
    let Some(status) = inputs.cluster.and_then(|cluster| cluster.status.as_ref()) else {
        return false;
    };
    status.restore.as_ref().is_some_and(|restore| restore.phase == RestorePhase::Loading)
        || status
            .conditions
            .iter()
            .any(|it| it.type_ == condition::AVAILABLE && it.reason == reason::COPYING)
}

/// The location is stored before the Job is made, so that status never names another than the Job's.
fn start<'a>(inputs: &Inputs<'_>, stored: &mut Option<Location>) -> (Progress<'a>, Option<Action>) {
    let name = &inputs.backup.spec.cluster;
    let pending = |why: &str| {
        (
            Progress::Waiting(
                Finding::new(reason::BACKUP_PENDING, format!("ValkeyCluster {name} {why}"))
                    .fix("The backup begins once that has changed."),
            ),
            None,
        )
    };
    let Some(cluster) = inputs.cluster else { return pending("does not exist in this namespace") };
    let blueprint = Blueprint::new(cluster, inputs.operator.clone());
    let status = cluster.status.clone().unwrap_or_default();
    let Some(location) = stored.clone().or_else(|| job::location(&blueprint, inputs.backup)) else {
        return pending("has no spec.backup.destination, and this backup names none");
    };
    if let Some(finding) = endpoint::refusal(inputs, cluster, &location) {
        return (Progress::Waiting(finding), None);
    }
    // One that is out of memory or disk takes no writes, and is all the more worth saving.
    let outage = status
        .conditions
        .iter()
        .find(|found| found.type_ == condition::AVAILABLE)
        .map(|found| found.reason.as_str());
    // Either was restored from a copy of the namespace, and stands for files that were written before.
    let source = cluster.spec.bootstrap.as_ref().and_then(|bootstrap| bootstrap.backup.as_ref());
    let is_awaited = outage == Some(reason::RESTORING)
        && source.map(|source| &source.name) == inputs.backup.metadata.name.as_ref();
    let must_exist = is_awaited
        || (job::is_from_a_schedule(inputs.backup)
            && !job::is_scheduled(&blueprint, inputs.backup));
    if must_exist {
        // Its Job reads only the store.
    } else if status.shard_count.unwrap_or_default() == 0
        || matches!(outage, None | Some(reason::HIBERNATED | reason::RESTORING | reason::COPYING))
    {
        return pending("is not serving");
    } else if status.slots_to_move.is_some()
        && status.conditions.iter().all(|found| found.type_ != condition::STALLED)
    {
        return pending("is moving slots");
    }
    if location.path.len() > limit::PATH_LENGTH {
        return (
            Progress::Failed(format!(
                "Its folder's path has {} characters, and the limit is {}",
                location.path.len(),
                limit::PATH_LENGTH
            )),
            None,
        );
    }
    let spared = retention::spared(inputs, &location);
    let recorded = retention::recorded(inputs, &location);
    let backup = inputs.backup.clone();
    let job = BackupJob { backup, location: location.clone(), spared, recorded, must_exist };
    match job.build(&blueprint) {
        Err(invalid) => (Progress::Failed(invalid.to_string()), None),
        Ok(_) => (
            Progress::Waiting(Finding::new(reason::BACKING_UP, "Its Job is starting")),
            stored.replace(location).map(|_| Action::CreateJob(job.into())),
        ),
    }
}

fn describe(
    inputs: &Inputs<'_>,
    mut status: ValkeyBackupStatus,
    progress: &Progress<'_>,
) -> ValkeyBackupStatus {
    let previous = std::mem::take(&mut status.conditions);
    let report = if let Progress::Complete(report) = progress { Some(report) } else { None };
    // A cluster's last success is when `Complete` began, and finding an old backup is no new one.
    let taken_at = report.and_then(|report| Some(report.existing.as_ref()?.taken_at as i64 / 1000));
    let stamp = Stamp {
        previous: &previous,
        generation: inputs.backup.metadata.generation.unwrap_or_default(),
        unix_seconds: taken_at.unwrap_or(inputs.unix_seconds),
    };
    let (finding, held): (_, &[_]) = match progress {
        Progress::Waiting(finding) => (finding.clone(), &[condition::RECONCILING]),
        Progress::Failed(why) => {
            status.location = None;
            (
                Finding::new(reason::BACKUP_FAILED, why)
                    .fix("Correct that, and create another backup."),
                &[condition::FAILED, condition::STALLED],
            )
        }
        Progress::Complete(report) => {
            (status.percent, status.keys, status.bytes, status.shards) = (
                Some(100),
                report.keys.try_into().ok(),
                report.bytes.try_into().ok(),
                Some(report.shards),
            );
            if let Some((existing, location)) =
                report.existing.as_ref().zip(status.location.as_mut())
            {
                location.path =
                    format!("{}/{}", retention::split(&location.path).0, existing.folder);
                status.cluster_uid = Some(existing.cluster_uid.clone());
            }
            (
                Finding::new(
                    reason::BACKUP_COMPLETE,
                    format!("{} keys are saved, in {} bytes", report.keys, report.bytes),
                ),
                &[condition::READY, condition::COMPLETE],
            )
        }
    };
    let said = || (finding.reason, finding.to_string());
    let unready = (!held.contains(&condition::READY))
        .then(|| stamp.condition(condition::READY, "False", said()));
    let existed = taken_at.map(|taken_at| {
        let text = format!(
            "This is the backup that was taken under this name at {}. For a new one, use another name.",
            time(taken_at).0
        );
        (reason::BACKUP_EXISTED, text)
    });
    let retention = report.and_then(|report| report.retention_error.as_ref());
    let warning = retention
        .map(|why| (reason::BACKUP_FAILED, format!("Old backups were not removed: {why}")))
        .or(existed)
        .map(|why| stamp.condition(condition::WARNING, "True", why));
    let conditions = unready
        .into_iter()
        .chain(held.iter().map(|kind| stamp.condition(kind, "True", said())))
        .chain(warning)
        .collect();
    ValkeyBackupStatus { observed_generation: Some(stamp.generation), conditions, ..status }
}
