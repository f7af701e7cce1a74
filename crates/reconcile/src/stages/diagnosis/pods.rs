//! Says why a pod is not running.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_contract::timing::OVERDUE;
use valkey_operator_plan::Finding;
use valkey_operator_resources::{
    AGENT_CONTAINER, DEFAULT_GRACE_SECONDS, PERMISSIONS_CONTAINER, SERVER_CONTAINER, exporter,
};

use super::servers::OUT_OF_MEMORY_FIX;
use crate::facts::Facts;
use crate::snapshot::{Member, Pod, PodError, Pvc, Shard, Timer};
use crate::stages::verdicts::blocked_after;
use crate::step::Verdict;

/// For a pod or a PVC that Kubernetes has warned of.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(4);
const SCHEDULING_TIMEOUT: Duration = Duration::from_secs(5);
const START_TIMEOUT: Duration = Duration::from_secs(20);
const BINDING_TIMEOUT: Duration = Duration::from_secs(25);

pub fn plan(facts: &Facts) -> Vec<Verdict> {
    let members =
        facts.active_shards().flat_map(|shard| shard.kept().map(move |member| (shard, member)));
    members.filter_map(|(shard, member)| diagnose(facts, shard, member)).collect()
}

fn diagnose(facts: &Facts, shard: &Shard, member: &Member) -> Option<Verdict> {
    let (name, timer) = (&member.name, Timer::NotRunning(member.id));
    let starting = |evidence: String| Verdict::wait(Finding::new(reason::PODS_STARTING, evidence));
    let Some(pod) = &member.pod else {
        return Some(match shard.stateful_set()?.event.as_ref().filter(|event| event.warning) {
            Some(event) => {
                let finding = Finding::new(
                    reason::POD_REJECTED,
                    format!("Pod {name} cannot be created: {}", event.message),
                );
                let fix = match event.message.contains("security context constraint") {
                    true => {
                        "Set spec.pod.platformAssignsUser, and leave out the user in spec.pod.securityContext."
                    }
                    false => "Change the spec, or the quota or policy that refuses it.",
                };
                blocked_after(facts, timer, REFUSAL_TIMEOUT, finding.fix(fix))
            }
            None => starting(format!("Pod {name} has not been created yet")),
        });
    };
    if facts.is_on_lost_node(member) {
        return Some(Verdict::blocked(node_down(member, pod)));
    }
    if pod.terminating {
        let finding = Finding::new(reason::PODS_STARTING, format!("Pod {name} is stopping"));
        let grace = facts
            .blueprint
            .spec
            .pod
            .as_ref()
            .and_then(|pod| pod.termination_grace_period_seconds)
            .unwrap_or(DEFAULT_GRACE_SECONDS);
        let is_overdue = facts
            .has_lasted(Timer::Terminating(member.id), Duration::from_secs(grace.into()) + OVERDUE);
        let stuck = Finding::new(
            reason::POD_STUCK,
            format!("Pod {name} has not terminated within its grace period"),
        );
        return Some(if is_overdue {
            Verdict::blocked(stuck.fix("Look for a finalizer on it, and at its node's kubelet."))
        } else {
            Verdict::wait(finding)
        });
    }
    if let Some(pvc) = member.pvc.as_ref().filter(|pvc| !pvc.bound && !pvc.terminating)
        && let Some(verdict) = unbound(facts, member, pod, pvc)
    {
        return Some(verdict);
    }
    match (&pod.error, pod.event.as_ref().filter(|event| event.warning)) {
        (Some(error @ PodError::Unschedulable(_)), _) => {
            Some(blocked_after(facts, timer, SCHEDULING_TIMEOUT, explain(facts, name, error)))
        }
        (Some(error), _) => Some(Verdict::blocked(explain(facts, name, error))),
        (None, _) if member.is_running() => None,
        (None, Some(event)) => {
            let finding = Finding::new(
                reason::POD_STUCK,
                format!("Pod {name} has not started: {}", event.message),
            );
            Some(blocked_after(
                facts,
                timer,
                START_TIMEOUT,
                finding.fix(format!("See kubectl describe pod {name}.")),
            ))
        }
        (None, None) => Some(starting(format!("Pod {name} is starting"))),
    }
}

fn unbound(facts: &Facts, member: &Member, pod: &Pod, pvc: &Pvc) -> Option<Verdict> {
    let event = pvc.event.as_ref()?;
    // A PVC also waits for a pod that cannot be scheduled for reasons of its own.
    if !event.warning
        && matches!(&pod.error, Some(PodError::Unschedulable(why)) if !why.to_lowercase().contains("volume"))
    {
        return None;
    }
    let evidence =
        format!("PVC {} is not bound: {}", facts.blueprint.pvc_name(member.id), event.message);
    let fix = "Set spec.persistence.storageClassName to a working class (kubectl get storageclass), or provide a volume.";
    let time_limit = if event.warning { REFUSAL_TIMEOUT } else { BINDING_TIMEOUT };
    Some(blocked_after(
        facts,
        Timer::NotRunning(member.id),
        time_limit,
        Finding::new(reason::CLAIM_UNBOUND, evidence).fix(fix),
    ))
}

fn explain(facts: &Facts, pod: &str, error: &PodError) -> Finding {
    match error {
        PodError::Unschedulable(why) => {
            // The scheduler's words depend on its version.
            let is_tied = ["volume node affinity", "PersistentVolume's node affinity"]
                .iter()
                .any(|words| why.contains(words));
            Finding::new(reason::UNSCHEDULABLE, format!("Pod {pod} cannot be scheduled: {why}")).fix(
                if is_tied {
                    "Its volume is tied to a node or zone. Make room there, or rebuild the pod to give it a new volume."
                } else {
                    "Lower spec.resources, loosen spec.scheduling, or add a node."
                },
            )
        }
        PodError::ImagePull { container, image, message } => {
            let field = match container.as_str() {
                SERVER_CONTAINER => "spec.image",
                AGENT_CONTAINER | PERMISSIONS_CONTAINER => "spec.pod.agentImage",
                exporter::CONTAINER => "spec.metrics.image",
                _ => "spec.pod.containers",
            };
            Finding::new(
                reason::IMAGE_PULL_FAILED,
                format!("Pod {pod} cannot pull {image}: {message}"),
            )
            .fix(format!("Correct {field}, or set spec.pod.imagePullSecrets."))
        }
        PodError::NotWritable(why) => {
            Finding::new(reason::VOLUME_NOT_WRITABLE, format!("Pod {pod} {why}"))
                .fix("Its storage ignores fsGroup: set spec.persistence.fixPermissions to true. On a minikube of several nodes, do not: its default StorageClass is unsafe there, and docs/how-to/local-cluster.md says what to use.")
        }
        PodError::DiskFull(why) => Finding::new(reason::DISK_FAILING, format!("Pod {pod} cannot start, because its volume is full: {why}")).fix("Raise spec.persistence.size."),
        PodError::OutOfMemory => Finding::new(reason::OOM_KILLED, format!("Pod {pod} keeps being killed for lack of memory")).fix(OUT_OF_MEMORY_FIX),
        PodError::Failing { container, message } => {
            let logs =
                format!("kubectl -n {} logs {pod} -c {container}", facts.blueprint.namespace);
            Finding::new(
                reason::CONTAINER_FAILING,
                format!("Container {container} of pod {pod} fails: {message}"),
            )
            .fix(format!("Correct the spec if it is the cause; {logs} has more."))
        }
    }
}

fn node_down(member: &Member, pod: &Pod) -> Finding {
    let node = pod.node.as_deref().unwrap_or_default();
    Finding::new(
        reason::NODE_DOWN,
        format!("Pod {} is on node {node}, which is not Ready", member.name),
    )
    .fix(format!(
        "Bring the node back. If you are certain that it is powered off, release its pods with: \
         kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    ))
}
