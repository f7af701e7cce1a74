use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use valkey_operator_contract::job::{PROGRAM, REFUSED, STOPPED, TASK, Task, Work};
use valkey_operator_resources::annotation;

use crate::snapshot::{Job, JobState, PodError, StuckJob};

/// Longer than a pod takes to start.
const START_SECONDS: i64 = 15;

pub fn job(job: &batch::Job, pods: &[&core::Pod], unix_seconds: i64) -> Job {
    let is_stopped = |pod: &&core::Pod| {
        pod.metadata.deletion_timestamp.is_some()
            || exit(pod).is_some_and(|it| it.message.as_deref() == Some(STOPPED))
    };
    let has_had_one =
        !pods.is_empty() || job.status.as_ref().is_some_and(|status| status.failed.is_some());
    Job {
        uid: job.metadata.uid.clone().unwrap_or_default(),
        state: state(job, pods, unix_seconds),
        created: job.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second()),
        revision: super::annotated(&job.metadata, annotation::REVISION),
        work: work(job),
        pod: current(pods).and_then(|pod| pod.metadata.name.clone()),
        has_lost_its_pod: has_had_one && pods.iter().all(is_stopped),
        copy_progress: None,
        activity: None,
    }
}

fn work(job: &batch::Job) -> Option<Work> {
    let container = job.spec.as_ref()?.template.spec.as_ref()?.containers.first()?;
    let task = container.env.iter().flatten().find(|variable| variable.name == TASK)?;
    Some(serde_json::from_str::<Task>(task.value.as_ref()?).ok()?.work)
}

fn exit(pod: &core::Pod) -> Option<&core::ContainerStateTerminated> {
    pod.status
        .as_ref()?
        .container_statuses
        .as_ref()?
        .iter()
        .find(|status| status.name == PROGRAM)?
        .state
        .as_ref()?
        .terminated
        .as_ref()
}

fn current<'a>(pods: &[&'a core::Pod]) -> Option<&'a core::Pod> {
    pods.iter()
        .copied()
        .find(|pod| exit(pod).is_none() && pod.metadata.deletion_timestamp.is_none())
}

fn state(job: &batch::Job, pods: &[&core::Pod], unix_seconds: i64) -> JobState {
    let exits = || pods.iter().filter_map(|pod| exit(pod));
    let condition = |kind: &str| {
        job.status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten())
            .find(|found| found.type_ == kind && found.status == "True")
    };
    let report = exits()
        .filter(|exit| exit.exit_code == 0)
        .find_map(|exit| serde_json::from_str(exit.message.as_ref()?).ok());
    let last =
        exits().filter(|exit| exit.exit_code != 0).max_by_key(|exit| exit.finished_at.clone());
    let setback = last.map(|exit| {
        match exit.message.as_deref().filter(|_| [1, REFUSED].contains(&exit.exit_code)) {
            Some(message) => message.trim().to_owned(),
            None => format!(
                "its pod ended with {} and exit code {}",
                exit.reason.as_deref().unwrap_or("Error"),
                exit.exit_code
            ),
        }
    });
    let is_old = |time: Option<&Time>| {
        time.is_some_and(|time| unix_seconds - time.0.as_second() > START_SECONDS)
    };
    let has_lost_its_report = condition("Complete")
        .is_some_and(|complete| is_old(complete.last_transition_time.as_ref()));
    match report {
        _ if job.metadata.deletion_timestamp.is_some() => return JobState::Void,
        Some(report) => return JobState::Succeeded(report),
        None if has_lost_its_report => return JobState::Void,
        None => {}
    }
    // Pods are watched apart from Jobs, so the cause may be a moment late.
    let given_up = condition("Failed")
        .filter(|failed| setback.is_some() || is_old(failed.last_transition_time.as_ref()));
    if given_up.is_some() || last.is_some_and(|exit| exit.exit_code == REFUSED) {
        return JobState::Failed(setback.or_else(|| given_up?.message.clone()).unwrap_or_default());
    }
    let current = current(pods);
    let ip = current.and_then(|pod| {
        pod.status
            .as_ref()
            .filter(|status| status.phase.as_deref() == Some("Running"))?
            .pod_ip
            .as_ref()?
            .parse()
            .ok()
    });
    let is_late = match current {
        Some(pod) => ip.is_none() && is_old(pod.metadata.creation_timestamp.as_ref()),
        None => {
            pods.is_empty()
                && is_old(job.metadata.creation_timestamp.as_ref())
                && job
                    .status
                    .as_ref()
                    .is_none_or(|status| status.failed.or(status.succeeded).is_none())
        }
    };
    if is_late {
        JobState::Stuck(why_stuck(job, current))
    } else {
        JobState::Working { ip, setback }
    }
}

fn why_stuck(job: &batch::Job, pod: Option<&core::Pod>) -> StuckJob {
    let name = job.metadata.name.as_deref().unwrap_or_default();
    let Some(pod) = pod else {
        let fix = format!(
            "See kubectl describe job {name}: its ServiceAccount may be missing, or a quota may refuse it."
        );
        return StuckJob { evidence: format!("Job {name} has no pod"), fix };
    };
    // The first volume is our own Secret.
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).skip(1);
    let needs = volumes.filter_map(|volume| {
        let claim = || {
            Some(format!("; it needs PVC {}", volume.persistent_volume_claim.as_ref()?.claim_name))
        };
        volume
            .secret
            .as_ref()
            .and_then(|secret| Some(format!("; it needs Secret {}", secret.secret_name.as_ref()?)))
            .or_else(claim)
    });
    let why = match super::pod(pod).error {
        Some(
            PodError::Unschedulable(why)
            | PodError::NotWritable(why)
            | PodError::DiskFull(why)
            | PodError::ImagePull { message: why, .. }
            | PodError::Failing { message: why, .. },
        ) => format!(": {why}"),
        Some(PodError::OutOfMemory) | None => needs.collect(),
    };
    let fix =
        format!("See kubectl describe pod {}.", pod.metadata.name.as_deref().unwrap_or_default());
    StuckJob { evidence: format!("The pod of Job {name} has not started{why}"), fix }
}
