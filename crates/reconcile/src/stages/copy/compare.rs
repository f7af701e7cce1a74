//! Runs the comparison that comes before a cut-over.

use valkey_operator_api::Request;
use valkey_operator_resources::job::{ClusterJob, JobKind};

use crate::facts::Facts;
use crate::snapshot::JobState;
use crate::stages::jobs;
use crate::stages::requests::close;
use crate::step::Verdict;

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    Vec::from_iter(next(facts))
}

fn next(facts: &Facts) -> Option<Verdict> {
    let job = facts.job(JobKind::Compare);
    let Some(request) = facts.requests.get(&Request::Compare).cloned() else {
        return job.map(|job| jobs::delete(JobKind::Compare, job, "the request is closed"));
    };
    if facts.blueprint.spec.follow.is_none() {
        return Some(close(facts, Request::Compare, Some("spec.follow is not set")));
    }
    let wanted = ClusterJob::Compare {
        request,
        copy: facts.secrets.copy.as_ref().map(|copy| copy.id.clone()),
    };
    let stored = facts.previous.follow.as_ref().and_then(|follow| follow.comparison.clone());
    match (job, facts.comparison()) {
        (None, _) => jobs::create(facts, wanted, "a comparison was requested"),
        (Some(job), _)
            if facts.is_outdated(job, &wanted) || matches!(job.state, JobState::Void) =>
        {
            Some(jobs::delete(JobKind::Compare, job, "it is for an earlier request or copy"))
        }
        (_, Some(ended)) if ended.passed.is_some() && stored.as_ref() == Some(&ended) => Some(
            close(facts, Request::Compare, (ended.passed == Some(false)).then_some(&ended.message)),
        ),
        _ => None,
    }
}
