//! Restores the newest backup into a scratch server, on request or on a schedule.

use valkey_operator_api::{Request, reason};
use valkey_operator_plan::Finding;
use valkey_operator_resources::job::{ClusterJob, JobKind};

use super::schedule;
use crate::facts::Facts;
use crate::snapshot::{Job, JobState};
use crate::stages::jobs;
use crate::stages::requests::close;
use crate::step::Verdict;

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let warning = facts.drill_status().and_then(|last| {
        let evidence = format!(
            "ValkeyBackup {} could not be restored in a drill: {}",
            last.backup, last.failure?
        );
        let fix = format!(
            "Take a new backup, and test it with: kubectl valkey drill {}",
            facts.blueprint.name
        );
        Some(Verdict::warn(Finding::new(reason::DRILL_FAILED, evidence).fix(fix)))
    });
    let next = match facts.job(JobKind::Drill) {
        _ if facts.blueprint.spec.paused => None,
        Some(job) => watch(facts, job),
        None => start(facts),
    };
    warning.into_iter().chain(next).collect()
}

fn watch(facts: &Facts, job: &Job) -> Option<Verdict> {
    let is_recorded = facts.drill_status() == facts.previous.drill;
    match &job.state {
        JobState::Void => Some(jobs::delete(JobKind::Drill, job, "its result could not be read")),
        JobState::Succeeded(_) | JobState::Failed(_) if is_recorded => {
            Some(jobs::delete(JobKind::Drill, job, "the drill is over"))
        }
        _ if facts.requests.contains_key(&Request::Drill) => {
            Some(close(facts, Request::Drill, None))
        }
        // Its backup may be on a PVC that is gone, and must not keep newer ones from their drill.
        JobState::Stuck(_)
            if newest(facts).is_some_and(|newest| facts.is_outdated(job, &newest)) =>
        {
            Some(jobs::delete(JobKind::Drill, job, "there is a newer backup or spec"))
        }
        JobState::Stuck(stuck) => {
            Some(Verdict::warn(Finding::new(reason::DRILL_FAILED, &stuck.evidence).fix(&stuck.fix)))
        }
        _ => None,
    }
}

fn newest(facts: &Facts) -> Option<ClusterJob> {
    let backup =
        facts.backups.iter().filter(|it| it.completed.is_some()).max_by_key(|it| it.completed)?;
    Some(ClusterJob::Drill { backup: backup.name.clone(), location: backup.location.clone()? })
}

fn start(facts: &Facts) -> Option<Verdict> {
    if facts.requests.contains_key(&Request::Drill) {
        return match newest(facts) {
            Some(drill) => jobs::create(facts, drill, "a drill was requested"),
            None => Some(close(
                facts,
                Request::Drill,
                Some("this cluster has no complete ValkeyBackup"),
            )),
        };
    }
    let schedule = facts.blueprint.spec.backup.as_ref()?.drill_schedule.as_ref()?;
    let last =
        facts.previous.drill.as_ref().and_then(|last| Some(last.time.as_ref()?.0.as_second()));
    match schedule::due(facts, "drillSchedule", schedule) {
        Err(finding) => Some(Verdict::blocked(finding)),
        Ok((due, _)) if last >= Some(due) => None,
        Ok(_) => jobs::create(facts, newest(facts)?, "spec.backup.drillSchedule asks for it"),
    }
}
