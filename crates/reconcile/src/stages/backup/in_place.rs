//! Takes `spec.restore` through its check and the backup of the present data. The restore stage then loads it.
//!
//! An ID that fails is used up, so that no restore begins by surprise when its cause has passed.

use valkey_operator_api::{RestorePhase, RestoreStatus, reason};
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::{self, ClusterJob, JobKind};
use valkey_operator_resources::keyring::Files;

use crate::facts::Facts;
use crate::snapshot::{JobState, NoSource};
use crate::stages::jobs;
use crate::stages::objects::rotation::is_loaded_everywhere;
use crate::step::{KeyringChange, Step, Verdict};

const NOT_YET: &str =
    "The restore begins once every shard and replica of the spec is up to date and in sync";

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let wanted = facts.blueprint.spec.restore.as_ref().map(|restore| &restore.id);
    let verdict = match (&facts.secrets.in_place_restores.last, facts.new_restore_id()) {
        (Some(last), _) if last.phase == RestorePhase::BackingUp => back_up(facts, last, wanted),
        (_, Some(id)) => check(facts, id),
        (Some(last), None) if last.phase == RestorePhase::Failed && wanted == Some(&last.id) => {
            let evidence = format!(
                "Restore {} changed nothing: {}",
                last.id,
                last.message.as_deref().unwrap_or_default()
            );
            let fix = "Remove spec.restore, or correct the cause and give it a new id.";
            Some(Verdict::blocked(Finding::new(reason::RESTORE_FAILED, evidence).fix(fix)))
        }
        _ => None,
    };
    let unneeded = facts.job(JobKind::Check).filter(|_| facts.new_restore_id().is_none());
    verdict
        .into_iter()
        .chain(unneeded.map(|job| jobs::delete(JobKind::Check, job, "the check is over")))
        .collect()
}

fn wait(evidence: String) -> Option<Verdict> {
    Some(Verdict::wait(Finding::new(reason::RESTORING, evidence)))
}

/// The Job waits for this too, and by then there is no way back for clients.
fn can_load(facts: &Facts) -> bool {
    facts.is_formed()
        && facts.pending_moves().is_empty()
        && !jobs::has_outdated_pod(facts)
        && facts.active_shards().all(|shard| facts.is_fully_replicated(shard))
}

fn record(facts: &Facts, status: RestoreStatus, files: Option<&Files>) -> Option<Verdict> {
    let why = format!("restore {} has reached the phase {:?}", status.id, status.phase);
    let accepted = files.map(|files| KeyringChange::AcceptFiles(files.clone().into()));
    jobs::change_keyring(
        facts,
        accepted.into_iter().chain([KeyringChange::RecordRestore(status)]).collect(),
        &why,
    )
}

fn check(facts: &Facts, id: &str) -> Option<Verdict> {
    // After a load that has failed, the servers have nothing to save, and the earlier backup is still the way back.
    let earlier = facts.secrets.in_place_restores.last.as_ref().filter(|_| facts.is_restoring());
    let safety_backup = earlier.and_then(|earlier| earlier.safety_backup.clone());
    let status = RestoreStatus {
        id: id.to_owned(),
        phase: RestorePhase::Failed,
        safety_backup,
        message: None,
    };
    let note = if facts.is_restoring() {
        ". The earlier restore is still pending, and is tried again"
    } else {
        ""
    };
    let fail = |why: String| {
        record(facts, RestoreStatus { message: Some(why + note), ..status.clone() }, None)
    };
    if facts.blueprint.spec.follow.is_some() || facts.secrets.copy.is_some() {
        return fail("the data is that of spec.follow".to_owned());
    }
    let is_loading = facts
        .job(JobKind::Restore)
        .is_some_and(|job| matches!(job.state, JobState::Working { .. }));
    let files = match facts.requested_restore.as_ref()? {
        _ if is_loading => return None,
        Ok(files) => files,
        Err(why @ NoSource::Incomplete(_)) => return wait(why.to_string()),
        Err(why) => return fail(why.to_string()),
    };
    let (wanted, name) = (ClusterJob::Check(files.clone()), JobKind::Check.name(&facts.blueprint));
    let Some(job) = facts.job(JobKind::Check) else {
        return jobs::create(facts, wanted, "spec.restore has a new id");
    };
    match &job.state {
        _ if facts.is_outdated(job, &wanted) => {
            Some(jobs::delete(JobKind::Check, job, "the spec has changed"))
        }
        JobState::Void => Some(jobs::delete(JobKind::Check, job, "its result could not be read")),
        JobState::Stuck(stuck) => Some(Verdict::blocked(stuck.finding())),
        JobState::Failed(why) => fail(why.clone()),
        JobState::Working { setback: Some(why), .. } => {
            wait(format!("The check of the backup is being retried after this error: {why}"))
        }
        JobState::Working { .. } => wait(format!(
            "Job {name} is testing the backup on a temporary server, which does not affect clients"
        )),
        JobState::Succeeded(_) if !can_load(facts) => wait(format!(
            "The backup passed its check. {NOT_YET}, and clients are served until then"
        )),
        JobState::Succeeded(_)
            if facts.blueprint.spec.backup.is_some() && !facts.is_restoring() =>
        {
            let safety_backup = Some(job::safety_backup_name(&facts.blueprint, facts.unix_seconds));
            record(
                facts,
                RestoreStatus { phase: RestorePhase::BackingUp, safety_backup, ..status },
                Some(files),
            )
        }
        JobState::Succeeded(_) => {
            record(facts, RestoreStatus { phase: RestorePhase::Loading, ..status }, Some(files))
        }
    }
}

/// Clients are out by now, so the backup lacks none of their writes.
fn back_up(facts: &Facts, last: &RestoreStatus, wanted: Option<&String>) -> Option<Verdict> {
    let name = last.safety_backup.clone().unwrap_or_default();
    let fail = |why: String| {
        let status = RestoreStatus {
            phase: RestorePhase::Failed,
            safety_backup: None,
            message: Some(why),
            id: last.id.clone(),
        };
        record(facts, status, None)
    };
    match facts.backups.iter().find(|backup| backup.name == name) {
        _ if wanted != Some(&last.id) => fail("it was taken out of the spec".to_owned()),
        Some(backup) if backup.completed.is_some() && !can_load(facts) => {
            let fix = "To let clients in again, remove spec.restore.";
            Some(Verdict::wait(Finding::new(reason::RESTORING, NOT_YET).fix(fix)))
        }
        Some(backup) if backup.completed.is_some() => {
            record(facts, RestoreStatus { phase: RestorePhase::Loading, ..last.clone() }, None)
        }
        Some(backup) => match &backup.error {
            Some(why) if backup.is_finished => {
                fail(format!("the present data could not be backed up. {why}"))
            }
            Some(why) => Some(Verdict::blocked(
                Finding::new(reason::JOB_STUCK, format!("ValkeyBackup {name}: {why}"))
                    .fix("To let clients in again, remove spec.restore."),
            )),
            None => wait(format!("ValkeyBackup {name} saves the present data")),
        },
        None if facts.blueprint.spec.backup.is_none() => fail("spec.backup was removed".to_owned()),
        None if !is_loaded_everywhere(facts) => {
            wait("The pods are disconnecting their clients".to_owned())
        }
        None => Some(Verdict::act(
            Step::StartBackup { name, is_scheduled: false },
            "a restore will replace the data",
        )),
    }
}
