//! Says why a pod is not running.

use std::time::Duration;

use valkey_operator_api::reason;
use valkey_operator_plan::Finding;
use valkey_operator_resources::{
    AGENT_CONTAINER, DEFAULT_GRACE_SECONDS, PERMISSIONS_CONTAINER, SERVER_CONTAINER, exporter,
};

use super::{OVERDUE, blocked_after};
use crate::memory::Sign;
use crate::snapshot::{Claim, Member, Pod, Shard, Trouble};
use crate::{Snapshot, Verdict};

/// For a pod or a claim that Kubernetes has warned of.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(4);
const SCHEDULING_PATIENCE: Duration = Duration::from_secs(5);
const START_PATIENCE: Duration = Duration::from_secs(20);
const BINDING_PATIENCE: Duration = Duration::from_secs(25);

pub fn plan(snapshot: &Snapshot) -> Vec<Verdict> {
    let members =
        snapshot.standing().flat_map(|shard| shard.kept().map(move |member| (shard, member)));
    members.filter_map(|(shard, member)| diagnose(snapshot, shard, member)).collect()
}

fn diagnose(snapshot: &Snapshot, shard: &Shard, member: &Member) -> Option<Verdict> {
    let (name, sign) = (&member.name, Sign::NotRunning(member.id));
    let starting = |evidence: String| Verdict::wait(Finding::new(reason::PODS_STARTING, evidence));
    let Some(pod) = &member.pod else {
        return Some(match shard.workload()?.event.as_ref().filter(|event| event.warning) {
            Some(event) => {
                let finding = Finding::new(
                    reason::POD_REJECTED,
                    format!("Pod {name} cannot be created: {}", event.message),
                );
                blocked_after(
                    snapshot,
                    sign,
                    REFUSAL_PATIENCE,
                    finding.fix("Change the spec, or the quota or policy that refuses it."),
                )
            }
            None => starting(format!("Pod {name} has not been created yet")),
        });
    };
    if snapshot.is_on_lost_node(member) {
        return Some(Verdict::blocked(node_down(member, pod)));
    }
    if pod.terminating {
        let finding = Finding::new(reason::PODS_STARTING, format!("Pod {name} is stopping"));
        let grace = snapshot
            .blueprint
            .spec
            .pod
            .as_ref()
            .and_then(|pod| pod.termination_grace_period_seconds)
            .unwrap_or(DEFAULT_GRACE_SECONDS);
        let is_overdue = snapshot
            .has_lasted(Sign::Terminating(member.id), Duration::from_secs(grace.into()) + OVERDUE);
        let stuck = Finding::new(
            reason::POD_STUCK,
            format!("Pod {name} has not gone within its grace period"),
        );
        return Some(if is_overdue {
            Verdict::blocked(stuck.fix("Look for a finalizer on it, and at its node's kubelet."))
        } else {
            Verdict::wait(finding)
        });
    }
    if let Some(claim) = member.claim.as_ref().filter(|claim| !claim.bound && !claim.terminating)
        && let Some(verdict) = unbound(snapshot, member, pod, claim)
    {
        return Some(verdict);
    }
    match (&pod.trouble, pod.event.as_ref().filter(|event| event.warning)) {
        (Some(trouble @ Trouble::Unschedulable(_)), _) => Some(blocked_after(
            snapshot,
            sign,
            SCHEDULING_PATIENCE,
            explain(snapshot, name, trouble),
        )),
        (Some(trouble), _) => Some(Verdict::blocked(explain(snapshot, name, trouble))),
        (None, _) if member.is_running() => None,
        (None, Some(event)) => {
            let finding = Finding::new(
                reason::POD_STUCK,
                format!("Pod {name} has not started: {}", event.message),
            );
            Some(blocked_after(
                snapshot,
                sign,
                START_PATIENCE,
                finding.fix(format!("See kubectl describe pod {name}.")),
            ))
        }
        (None, None) => Some(starting(format!("Pod {name} is starting"))),
    }
}

fn unbound(snapshot: &Snapshot, member: &Member, pod: &Pod, claim: &Claim) -> Option<Verdict> {
    let event = claim.event.as_ref()?;
    // A claim also waits for a pod that cannot be scheduled for reasons of its own.
    if !event.warning
        && matches!(&pod.trouble, Some(Trouble::Unschedulable(why)) if !why.to_lowercase().contains("volume"))
    {
        return None;
    }
    let evidence = format!(
        "Claim {} is not bound: {}",
        snapshot.blueprint.claim_name(member.id),
        event.message
    );
    let fix = "Set spec.persistence.storageClassName to a working class (kubectl get storageclass), or provide a volume.";
    let patience = if event.warning { REFUSAL_PATIENCE } else { BINDING_PATIENCE };
    Some(blocked_after(
        snapshot,
        Sign::NotRunning(member.id),
        patience,
        Finding::new(reason::CLAIM_UNBOUND, evidence).fix(fix),
    ))
}

fn explain(snapshot: &Snapshot, pod: &str, trouble: &Trouble) -> Finding {
    match trouble {
        Trouble::Unschedulable(why) => {
            Finding::new(reason::UNSCHEDULABLE, format!("Pod {pod} cannot be scheduled: {why}"))
                .fix("Lower spec.resources, loosen spec.scheduling, or add a node.")
        }
        Trouble::ImagePull { container, image, message } => {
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
        Trouble::NotWritable(why) => {
            Finding::new(reason::VOLUME_NOT_WRITABLE, format!("Pod {pod} {why}"))
                .fix("Its storage ignores fsGroup: set spec.persistence.fixPermissions to true. On a minikube of several nodes, do not: its default StorageClass is unsafe there, and docs/install.md says what to use.")
        }
        Trouble::Failing { container, message } => {
            let logs =
                format!("kubectl -n {} logs {pod} -c {container}", snapshot.blueprint.namespace);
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
        "Bring the node back. If it is off for certain, free its pods with: \
         kubectl taint node {node} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    ))
}
