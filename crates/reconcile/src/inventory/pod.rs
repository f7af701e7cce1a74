use k8s_openapi::api::core::v1::{self as core, ContainerStatus, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use valkey_operator_api::label;
use valkey_operator_contract::{NOT_WRITABLE, Settings};
use valkey_operator_resources::{DATA_VOLUME, SERVER_CONTAINER, annotation, bytes};

use super::annotated;
use crate::snapshot::{Container, Pod, PodError, PodRevision, Routing};

const OOM_KILLED: &str = "OOMKilled";

pub fn pod(pod: &core::Pod) -> Pod {
    let status = pod.status.as_ref();
    let mut conditions = status.into_iter().flat_map(|status| status.conditions.iter().flatten());
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    Pod {
        uid: pod.metadata.uid.clone().unwrap_or_default(),
        owner: pod
            .metadata
            .owner_references
            .iter()
            .flatten()
            .find(|owner| owner.controller == Some(true))
            .map(|owner| owner.uid.clone()),
        ip: status.and_then(|status| status.pod_ip.as_ref()?.parse().ok()),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        revision: revision(&pod.metadata),
        mounts_pvc: volumes
            .any(|volume| volume.name == DATA_VOLUME && volume.persistent_volume_claim.is_some()),
        routing: routing(&pod.metadata),
        marked_for_restart: annotated(&pod.metadata, annotation::RESTART).is_some(),
        refreshed_revision: annotated(&pod.metadata, annotation::CONFIG_REVISION),
        terminating: pod.metadata.deletion_timestamp.is_some(),
        is_finished: status
            .is_some_and(|status| matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))),
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        unready_sidecar: status
            .and_then(|status| {
                status
                    .container_statuses
                    .iter()
                    .flatten()
                    .find(|other| !other.ready && other.name != SERVER_CONTAINER)
            })
            .map(|sidecar| sidecar.name.clone()),
        node_timeout: settings(&pod.metadata).node_timeout().unwrap_or_default(),
        memory_limit: memory_limit(pod),
        container: container(pod),
        oom_killed: status.and_then(oom_killed),
        error: status.and_then(error),
        event: None,
    }
}

/// Whether the kubelet has said that this pod's server is down and will not start again.
pub fn has_ended(pod: &core::Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some() && container(pod) == Container::Ended
}

fn memory_limit(pod: &core::Pod) -> Option<u64> {
    let spec = pod.spec.as_ref()?;
    let server = spec.containers.iter().find(|container| container.name == SERVER_CONTAINER)?;
    let limit = |resources: &core::ResourceRequirements| {
        bytes(&resources.limits.as_ref()?.get("memory")?.0).filter(|&limit| limit > 0)
    };
    server.resources.iter().chain(&spec.resources).find_map(limit)
}

fn routing(metadata: &ObjectMeta) -> Routing {
    let labelled = |key| metadata.labels.as_ref()?.get(key).map(String::as_str);
    Routing {
        role: labelled(label::ROLE).and_then(|role| serde_json::from_value(role.into()).ok()),
        reads: labelled(label::READS) == Some("true"),
    }
}

fn settings(metadata: &ObjectMeta) -> Settings {
    Settings(annotated(metadata, annotation::SETTINGS).unwrap_or_default())
}

pub fn revision(metadata: &ObjectMeta) -> PodRevision {
    let noted = |key| annotated(metadata, key).unwrap_or_default();
    PodRevision {
        spec_digest: noted(annotation::REVISION),
        settings: settings(metadata).digest(),
        image: noted(annotation::IMAGE),
        agent_image: noted(annotation::AGENT_IMAGE),
    }
}

fn container(pod: &core::Pod) -> Container {
    let mut statuses =
        pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    match statuses.find(|status| status.name == SERVER_CONTAINER) {
        Some(status) if status.state.as_ref().is_some_and(|state| state.running.is_some()) => {
            Container::Running
        }
        Some(status) if last_exit(status).is_some() => Container::Ended,
        _ => Container::NotStarted,
    }
}

fn oom_killed(status: &PodStatus) -> Option<i64> {
    let server = status
        .container_statuses
        .iter()
        .flatten()
        .find(|status| status.name == SERVER_CONTAINER)?;
    let exit = last_exit(server).filter(|exit| exit.reason.as_deref() == Some(OOM_KILLED))?;
    Some(exit.finished_at.as_ref()?.0.as_second())
}

fn last_exit(status: &ContainerStatus) -> Option<&core::ContainerStateTerminated> {
    [&status.state, &status.last_state]
        .into_iter()
        .find_map(|state| state.as_ref()?.terminated.as_ref())
}

fn error(status: &PodStatus) -> Option<PodError> {
    let unscheduled = status
        .conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
    if let Some(message) = unscheduled.and_then(|condition| condition.message.as_deref()) {
        // What follows is the scheduler's account of what it could not free.
        let cause = [" preemption:", " no new claims to deallocate"]
            .iter()
            .fold(message, |text, end| text.split_once(end).map_or(text, |(cause, _)| cause));
        return Some(PodError::Unschedulable(cause.to_owned()));
    }
    status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten()
        .find_map(container_trouble)
}

fn container_trouble(status: &ContainerStatus) -> Option<PodError> {
    let (container, state) = (status.name.clone(), status.state.as_ref()?);
    let waiting = state.waiting.as_ref();
    let (reason, message) = waiting.map_or(("", ""), |waiting| {
        (
            waiting.reason.as_deref().unwrap_or_default(),
            waiting.message.as_deref().unwrap_or_default(),
        )
    });
    if reason.contains("Image") {
        // The kubelet alternates between the error and the same error behind a back-off notice.
        let message =
            message.rsplit_once("ErrImagePull: ").map_or(message, |(_, cause)| cause).to_owned();
        return Some(PodError::ImagePull { container, image: status.image.clone(), message });
    }
    if reason.ends_with("Error") {
        return Some(PodError::Failing { container, message: message.to_owned() });
    }
    // A container that ends once, as when its node restarts, is not in trouble.
    let exit = last_exit(status).filter(|exit| exit.exit_code != 0 && state.running.is_none())?;
    match exit
        .message
        .as_deref()
        .map(str::trim)
        .filter(|_| exit.reason.as_deref() != Some(OOM_KILLED))
    {
        Some(message) if message.starts_with(NOT_WRITABLE) => {
            Some(PodError::NotWritable(message.to_owned()))
        }
        Some(message)
            if container == SERVER_CONTAINER && message.contains("No space left on device") =>
        {
            Some(PodError::DiskFull(message.to_owned()))
        }
        _ if reason != "CrashLoopBackOff" && (status.restart_count == 0 || exit.exit_code != 1) => {
            None
        }
        _ if container == SERVER_CONTAINER && exit.reason.as_deref() == Some(OOM_KILLED) => {
            Some(PodError::OutOfMemory)
        }
        Some(message) if !message.is_empty() => Some(PodError::Failing {
            container,
            message: message.lines().next_back().unwrap_or_default().to_owned(),
        }),
        _ => {
            let message = format!(
                "{}, exit code {}",
                exit.reason.as_deref().unwrap_or("Error"),
                exit.exit_code
            );
            Some(PodError::Failing { container, message })
        }
    }
}
