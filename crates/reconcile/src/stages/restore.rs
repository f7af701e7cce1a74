//! Runs the Job that fills a new cluster from a backup.

use valkey_operator_api::reason;
use valkey_operator_contract::job::Report;
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::restore_name;
use valkey_operator_resources::keyring::Restore;

use super::obstructed;
use crate::snapshot::{Job, JobState, Member, Restoration};
use crate::{Snapshot, Step, Verdict};

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let verdict = match (&snapshot.restore, &snapshot.secrets.restore) {
        (Some(restoration), _) => Some(advance(snapshot, restoration)),
        _ if snapshot.blueprint.spec.bootstrap.is_none() => None,
        (None, Some(Restore::Done { skipped, .. })) => (!skipped.is_empty()).then(|| {
            let evidence = format!("Every key was restored, but not {}", skipped.join(", nor "));
            Verdict::warn(
                Finding::new(reason::PARTLY_RESTORED, evidence)
                    .fix("Create it again, and remove spec.bootstrap."),
            )
        }),
        (None, _) => snapshot.secrets.mountable.then(ignored),
    };
    Vec::from_iter(verdict)
}

fn ignored() -> Verdict {
    let evidence = "Nothing was restored, because this cluster already had pods or volumes";
    let fix = "Remove spec.bootstrap. To restore, use another name, or delete the resource and its claims first.";
    Verdict::warn(Finding::new(reason::BOOTSTRAP_IGNORED, evidence).fix(fix))
}

fn advance(snapshot: &Snapshot, restoration: &Restoration) -> Verdict {
    let name = restore_name(&snapshot.blueprint);
    let wait = |evidence: String| Verdict::wait(Finding::new(reason::RESTORING, evidence));
    let again = |job: &Job, why| Verdict::act(Step::DeleteRestoreJob { uid: job.uid.clone() }, why);
    let job = match (&restoration.source, &restoration.job) {
        (Err((severity, finding)), _) => return Verdict::Report(*severity, finding.clone()),
        (_, Err(obstacle)) => return obstructed(&format!("Job {name}"), *obstacle),
        (Ok(location), Ok(None))
            if snapshot.secrets.revision.is_some() && snapshot.edition.is_ok() =>
        {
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
        JobState::Stuck(finding) => Verdict::blocked(finding.clone()),
        JobState::Failed(why) => {
            let evidence = format!("The restore failed: {why}");
            let fix = format!(
                "Correct the spec, or the cause and then delete Job {name}. Nobody can sign in meanwhile."
            );
            Verdict::blocked(Finding::new(reason::RESTORE_FAILED, evidence).fix(fix))
        }
        JobState::Succeeded(report)
            if snapshot.is_layout_certain()
                && !is_held_by(report, &snapshot.members().collect::<Vec<_>>()) =>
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
                snapshot.views().filter(|view| view.owns_slots()).map(|view| view.info.keys).sum();
            wait(format!(
                "Job {name} checks the files and then loads them, with {keys} keys so far"
            ))
        }
    }
}

/// Whether the primaries are those that the Job filled, or their heirs.
fn is_held_by(report: &Report, members: &[&Member]) -> bool {
    let primaries =
        || members.iter().filter_map(|member| member.view()).filter(|view| view.owns_slots());
    let is_continued = |history: &String| {
        primaries().any(|view| {
            view.info.position.replication_id.starts_with(history)
                || view.info.previous_replication_id.starts_with(history)
        })
    };
    report.histories.iter().all(is_continued)
}

impl Restoration {
    /// The Job's report, once clients may be let in.
    #[doc(hidden)]
    pub fn outcome(&self, members: &[&Member]) -> Option<&Report> {
        let Ok(Some(Job { state: JobState::Succeeded(report), .. })) = &self.job else {
            return None;
        };
        (self.source.is_ok() && !self.is_outdated && is_held_by(report, members)).then_some(report)
    }
}

impl Snapshot {
    pub(crate) fn is_restoring(&self) -> bool {
        self.restore.is_some()
    }
}
