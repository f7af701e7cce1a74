//! Runs the Job that fills the servers from a backup.

use valkey_operator_api::reason;
use valkey_operator_contract::job::Activity;
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::{ClusterJob, JobKind};
use valkey_operator_resources::keyring::{Files, Restore};

use crate::facts::Facts;
use crate::snapshot::{Job, JobState, NoSource};
use crate::stages::jobs;
use crate::stages::objects::rotation::is_loaded_everywhere;
use crate::step::Verdict;
use crate::text::share_of_keys;

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let spec = &facts.blueprint.spec;
    let verdict = match (&facts.restore, &facts.secrets.restore) {
        (Some(Ok(files)), _) => Some(advance(facts, files)),
        (Some(Err(why)), _) => Some(without_source(why)),
        (None, Some(Restore::Done { skipped, .. }))
            if spec.bootstrap.is_some() || spec.restore.is_some() =>
        {
            let evidence = format!("Every key was restored, but not {}", skipped.join(", nor "));
            let fix = "Create it again, and remove spec.bootstrap and spec.restore.";
            (!skipped.is_empty())
                .then(|| Verdict::warn(Finding::new(reason::PARTLY_RESTORED, evidence).fix(fix)))
        }
        (None, _) => (spec.bootstrap.is_some() && facts.secrets.mountable).then(ignored),
    };
    // Its pod would keep the PVC of an upload from being deleted.
    let is_over = !facts.is_restoring() && facts.secrets.in_place_restores.checked.is_some();
    let finished = facts.job(JobKind::Restore).filter(|_| is_over);
    verdict
        .into_iter()
        .chain(finished.map(|job| jobs::delete(JobKind::Restore, job, "the restore is complete")))
        .collect()
}

fn ignored() -> Verdict {
    let evidence = "Nothing was restored, because this cluster already had pods or volumes";
    let fix = "Remove spec.bootstrap. To replace the data, use spec.restore.";
    Verdict::warn(Finding::new(reason::BOOTSTRAP_IGNORED, evidence).fix(fix))
}

fn advance(facts: &Facts, files: &Files) -> Verdict {
    let (name, wanted) =
        (JobKind::Restore.name(&facts.blueprint), ClusterJob::Restore(files.clone()));
    let wait = |evidence: String| Verdict::wait(Finding::new(reason::RESTORING, evidence));
    let again = |job: &Job, why| jobs::delete(JobKind::Restore, job, why);
    let job = match facts.job(JobKind::Restore) {
        Some(job) => job,
        None if jobs::has_outdated_pod(facts) => {
            return wait("The restore begins once every pod has the present spec".to_owned());
        }
        None if files.id.is_some() && !is_loaded_everywhere(facts) => {
            return wait(
                "The restore begins once every pod has disconnected its clients".to_owned(),
            );
        }
        None => {
            let created = jobs::create(facts, wanted, "the spec names a backup");
            return created.unwrap_or_else(|| wait("The restore is about to begin".to_owned()));
        }
    };
    match &job.state {
        _ if facts.is_outdated(job, &wanted) => again(job, "the spec has changed"),
        JobState::Void => again(job, "its result could not be read"),
        JobState::Stuck(stuck) => Verdict::blocked(stuck.finding()),
        JobState::Failed(why) => {
            let evidence = format!("The restore failed: {why}");
            let last = facts.secrets.in_place_restores.last.as_ref();
            let way_back = last.and_then(|last| last.safety_backup.as_ref()).map(|backup| {
                format!(" To go back, restore ValkeyBackup {backup} with a new spec.restore.id.")
            });
            let fix = format!(
                "Correct the spec, or the cause and then delete Job {name}. Clients cannot connect meanwhile.{}",
                way_back.unwrap_or_default()
            );
            Verdict::blocked(Finding::new(reason::RESTORE_FAILED, evidence).fix(fix))
        }
        JobState::Succeeded(report)
            if facts.is_layout_certain() && !facts.holds_what_was_restored(report) =>
        {
            again(job, "a primary has lost the keys that were restored to it")
        }
        JobState::Succeeded(_) => {
            wait("The keys are loaded, and the cluster is about to accept clients".to_owned())
        }
        JobState::Working { setback: Some(why), .. } => {
            wait(format!("The restore is being retried after this error: {why}"))
        }
        JobState::Working { .. } => wait(match &job.activity {
            Some(Activity { text, keys: Some((done, total)) }) => {
                format!("Job {name} {text:.100}: {}", share_of_keys(*done, *total))
            }
            Some(Activity { text, keys: None }) => format!("Job {name} {text:.100}"),
            None => format!("Job {name} checks the files and then loads them"),
        }),
    }
}

fn without_source(why: &NoSource) -> Verdict {
    let fix = "Name a complete backup in spec.bootstrap, or delete this resource to start empty.";
    match why {
        NoSource::Incomplete(_) => Verdict::wait(Finding::new(reason::RESTORING, why.to_string())),
        _ => Verdict::blocked(Finding::new(reason::RESTORE_FAILED, why.to_string()).fix(fix)),
    }
}
