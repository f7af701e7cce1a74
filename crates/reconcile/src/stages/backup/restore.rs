//! Runs the Job that fills a new cluster from a backup.

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::restore_name;
use valkey_operator_resources::keyring::Restore;

use crate::facts::Facts;
use crate::snapshot::{Job, JobState, NoSource, Restoration};
use crate::stages::verdicts::conflict_verdict;
use crate::step::{Step, Verdict};

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let verdict = match (&facts.restore, &facts.secrets.restore) {
        (Some(restoration), _) => Some(advance(facts, restoration)),
        _ if facts.blueprint.spec.bootstrap.is_none() => None,
        (None, Some(Restore::Done { skipped, .. })) => (!skipped.is_empty()).then(|| {
            let evidence = format!("Every key was restored, but not {}", skipped.join(", nor "));
            Verdict::warn(
                Finding::new(reason::PARTLY_RESTORED, evidence)
                    .fix("Create it again, and remove spec.bootstrap."),
            )
        }),
        (None, _) => facts.secrets.mountable.then(ignored),
    };
    Vec::from_iter(verdict)
}

fn ignored() -> Verdict {
    let evidence = "Nothing was restored, because this cluster already had pods or volumes";
    let fix = "Remove spec.bootstrap. To restore, use another name, or delete the resource and its PVCs first.";
    Verdict::warn(Finding::new(reason::BOOTSTRAP_IGNORED, evidence).fix(fix))
}

fn advance(facts: &Facts, restoration: &Restoration) -> Verdict {
    let name = restore_name(&facts.blueprint);
    let wait = |evidence: String| Verdict::wait(Finding::new(reason::RESTORING, evidence));
    let again = |job: &Job, why| Verdict::act(Step::DeleteRestoreJob { uid: job.uid.clone() }, why);
    let job = match (&restoration.source, &restoration.job) {
        (Err(why), _) => return without_source(why),
        (_, Err(name_conflict)) => return conflict_verdict(&format!("Job {name}"), *name_conflict),
        // A Job would refuse the backup for what the spec has already corrected.
        (Ok(_), Ok(None)) if has_outdated_pod(facts) => {
            return wait("The restore begins once every pod has the present spec".to_owned());
        }
        (Ok(location), Ok(None)) if facts.secrets.revision.is_some() && facts.desired.is_ok() => {
            return Verdict::act(
                Step::CreateRestoreJob(location.clone().into()),
                "spec.bootstrap names a backup",
            );
        }
        (Ok(_), Ok(None)) => return wait("The restore is about to begin".to_owned()),
        (Ok(_), Ok(Some(job))) => job,
    };
    match &job.state {
        _ if restoration.is_outdated => again(job, "the spec has changed"),
        JobState::Void => again(job, "its report is gone"),
        JobState::Stuck(stuck) => Verdict::blocked(stuck.finding()),
        JobState::Failed(why) => {
            let evidence = format!("The restore failed: {why}");
            let fix = format!(
                "Correct the spec, or the cause and then delete Job {name}. Nobody can sign in meanwhile."
            );
            Verdict::blocked(Finding::new(reason::RESTORE_FAILED, evidence).fix(fix))
        }
        JobState::Succeeded(report)
            if facts.is_layout_certain() && !facts.holds_what_was_restored(report) =>
        {
            again(job, "a primary has lost what it was given")
        }
        JobState::Succeeded(_) => {
            wait("The keys are loaded, and the cluster is about to open".to_owned())
        }
        JobState::Working { setback: Some(why), .. } => {
            wait(format!("The restore is being tried again, after this: {why}"))
        }
        JobState::Working { .. } => {
            let keys: u64 =
                facts.views().filter(|view| view.owns_slots()).map(|view| view.info.keys).sum();
            wait(format!(
                "Job {name} checks the files and then loads them, with {keys} keys so far"
            ))
        }
    }
}

fn has_outdated_pod(facts: &Facts) -> bool {
    facts.members().any(|member| member.pod.is_some() && !facts.is_fresh(member))
}

fn without_source(why: &NoSource) -> Verdict {
    let evidence = match why {
        NoSource::Removed => {
            "spec.bootstrap was removed before the restore was complete".to_owned()
        }
        NoSource::Missing(name) => format!("ValkeyBackup {name} does not exist in this namespace"),
        NoSource::Failed(name) => format!("ValkeyBackup {name} has failed"),
        NoSource::Incomplete(name) => {
            return Verdict::wait(Finding::new(
                reason::RESTORING,
                format!("ValkeyBackup {name} is not complete yet"),
            ));
        }
    };
    let fix = "Name a complete backup in spec.bootstrap, or delete this resource to start empty.";
    Verdict::blocked(Finding::new(reason::RESTORE_FAILED, evidence).fix(fix))
}
