//! Keeps the copier's Job running, and says what it is doing.

use valkey_operator_api::reason;
use valkey_operator_contract::job::{CopyProgress, CopyState, CopyTask, Work};
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::{ClusterJob, JobKind};
use valkey_operator_resources::keyring::LiveCopy;

use crate::facts::Facts;
use crate::snapshot::{Job, JobState};
use crate::stages::jobs;
use crate::stages::verdicts::accept_loss_command;
use crate::step::Verdict;

pub fn plan(facts: &Facts, copy: &LiveCopy) -> Vec<Verdict> {
    let replace = |job, why| vec![jobs::delete(JobKind::Copy, job, why)];
    match (facts.job(JobKind::Copy), facts.copy_job().and_then(|job| job.work.as_ref())) {
        (Some(job), Some(Work::Copy(task))) => match why_to_replace(facts, job, task) {
            Some(why) => replace(job, why),
            None => report(facts, job, &copy.source),
        },
        (Some(job), _) => replace(job, "it is that of an earlier copy"),
        (None, _) => {
            let job = ClusterJob::Copy {
                copy: copy.clone(),
                keyring_serial: facts.secrets.serial,
                generation: facts.generation,
            };
            Vec::from_iter(jobs::create(facts, job, "spec.follow asks for it"))
        }
    }
}

/// A copier that works is left alone, because the next may have to begin with a full copy.
fn why_to_replace(facts: &Facts, job: &Job, task: &CopyTask) -> Option<&'static str> {
    let is_hindered = |progress: &CopyProgress| {
        matches!(progress.state, CopyState::Failing(_) | CopyState::Waiting(_))
    };
    let has_new_spec = task.generation != facts.generation && facts.blueprint.spec.follow.is_some();
    match &job.state {
        JobState::Void | JobState::Succeeded(_) => Some("it has ended"),
        JobState::Failed(_) | JobState::Stuck(_) => {
            (has_new_spec && !jobs::has_outdated_pod(facts)).then_some("the spec has changed")
        }
        // Kubernetes would wait for up to six minutes.
        JobState::Working { .. } if job.has_lost_its_pod => Some("its pod was stopped"),
        // The kubelet takes up to a minute to bring it the new ones.
        JobState::Working { .. } => (task.keyring_serial != facts.secrets.serial
            && job.copy_progress.as_ref().is_some_and(is_hindered))
        .then_some("its credentials may be old"),
    }
}

fn report(facts: &Facts, job: &Job, source: &str) -> Vec<Verdict> {
    let (name, progress) =
        (JobKind::Copy.name(&facts.blueprint), job.copy_progress.clone().unwrap_or_default());
    let wait = |evidence: String| Some(Verdict::wait(Finding::new(reason::COPYING, evidence)));
    let unusable = |evidence: String, fix: String| {
        Some(Verdict::blocked(Finding::new(reason::SOURCE_UNUSABLE, evidence).fix(fix)))
    };
    let verdict = match (&job.state, progress.state) {
        (JobState::Stuck(stuck), _) => Some(Verdict::blocked(stuck.finding())),
        (JobState::Failed(why), _) => unusable(
            format!("The copy of {source} has stopped: {why}"),
            format!(
                "Correct the spec, or the source and then delete Job {name}. To empty this copy first: {}",
                accept_loss_command(facts, 0)
            ),
        ),
        (JobState::Working { ip: None, setback: Some(why) }, _) => {
            wait(format!("Job {name} is being restarted after this error: {why}"))
        }
        (_, CopyState::Failing(why) | CopyState::Held(why)) => unusable(
            format!("Job {name} cannot follow {source}: {why}"),
            "Correct the spec, or the source. It is retried automatically.".to_owned(),
        ),
        (_, CopyState::Waiting(why)) => wait(format!("The copy of {source} waits, because {why}")),
        (_, CopyState::Connecting) => wait(format!("Job {name} is connecting to {source}")),
        (_, CopyState::Copying) => wait(format!(
            "Job {name} has copied {}% of the keys of {source}",
            progress.percent.unwrap_or(0)
        )),
        (_, CopyState::Streaming) => None,
    };
    let skipped = (!progress.skipped_modules.is_empty()).then(|| {
        let modules = Vec::from_iter(progress.skipped_modules).join(", ");
        let evidence = format!("Every key is copied, but not the data that these modules keep outside any key: {modules:.200}");
        Verdict::warn(Finding::new(reason::PARTLY_RESTORED, evidence).fix("Create any indexes again after the cut-over."))
    });
    verdict.into_iter().chain(skipped).collect()
}
