//! What the stages that run a Job have in common.

use valkey_operator_resources::job::{ClusterJob, JobKind};

use crate::facts::Facts;
use crate::snapshot::Job;
use crate::stages::verdicts::conflict_verdict;
use crate::step::{KeyringChange, Step, Verdict};

/// Nothing while the Secrets or the spec are not fit for a Job, which other stages report.
pub fn create(facts: &Facts, job: ClusterJob, why: &str) -> Option<Verdict> {
    match facts.jobs.get(&job.kind()) {
        Some(Err(conflict)) => {
            Some(conflict_verdict(&format!("Job {}", job.kind().name(&facts.blueprint)), *conflict))
        }
        _ => (facts.secrets.revision.is_some() && facts.desired.is_ok())
            .then(|| Verdict::act(Step::CreateJob(job.into()), why)),
    }
}

pub fn delete(kind: JobKind, job: &Job, why: &str) -> Verdict {
    Verdict::act(Step::DeleteJob { kind, uid: job.uid.clone() }, why)
}

/// Nothing while the Secrets are being written for another cause, because the change is for what is stored.
pub fn change_keyring(facts: &Facts, changes: Vec<KeyringChange>, why: &str) -> Option<Verdict> {
    (!facts.secrets.outdated).then(|| Verdict::act(Step::WriteSecrets(changes), why))
}

/// A Job would refuse the data for what the spec has already corrected.
pub fn has_outdated_pod(facts: &Facts) -> bool {
    facts.members().any(|member| {
        member.pod.is_some() && !facts.is_fresh(member) && !facts.is_replacement_held(member)
    })
}
