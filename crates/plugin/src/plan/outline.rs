//! A plan as its user thinks of it: objects and pods by their names, and none of the operator's bookkeeping.

use k8s_openapi::jiff::Timestamp;
use valkey_operator::plan::Severity;
use valkey_operator::reconcile::{Plan, Step};
use valkey_operator_api::{ValkeyClusterStatus, reason};
use valkey_operator_contract::Command;
use valkey_operator_resources::Blueprint;
use valkey_topology::Operation;

use crate::style::{count, moment, size};

/// One line for each kind of action, with all that it is done to.
pub fn actions<'a>(steps: impl Iterator<Item = &'a Step>, names: &Blueprint) -> Vec<String> {
    let mut groups = Vec::<(String, Vec<String>)>::new();
    for (action, subject) in steps.filter_map(|step| action(step, names)) {
        match groups.iter_mut().find(|(other, _)| *other == action) {
            Some((_, subjects)) if subjects.contains(&subject) => {}
            Some((_, subjects)) => subjects.push(subject),
            None => groups.push((action, vec![subject])),
        }
    }
    groups.iter().map(|(action, subjects)| format!("{action} {}.", subjects.join(", "))).collect()
}

/// The start of a sentence, and its end.
fn action(step: &Step, names: &Blueprint) -> Option<(String, String)> {
    let (pod, pvc) = (|id: &_| names.pod_name(*id), |id: &_| names.pvc_name(*id));
    let shard = |index: &u16| format!("shard {index}");
    let (action, subject) = match step {
        Step::WriteSecrets(_) => ("Create or update", "the Secrets".to_owned()),
        Step::Apply(object) => ("Create or update", object.describe(names)),
        Step::Remove(object) => ("Delete", object.describe(names)),
        Step::CreateStatefulSet { shard: index, .. } => ("Start the pods of", shard(index)),
        Step::DeleteStatefulSet { shard: index, .. } => ("Remove the pods of", shard(index)),
        Step::WriteTemplate { shard: index, .. } | Step::OrphanStatefulSet { shard: index, .. } => {
            ("Use the new spec for the next pods of", shard(index))
        }
        Step::Resize { shard: index, from, to, spare: true, .. } if to > from => {
            ("Add a spare pod, for the time of the change, to", shard(index))
        }
        Step::Resize { shard: index, from, to, .. } => {
            return Some((format!("Go from {from} to {} in", count(*to, "pod")), shard(index)));
        }
        Step::DeletePod { member, .. } | Step::EvictPod { member, .. } => ("Replace", pod(member)),
        Step::Configure { member, apply: true } => ("Change the settings of", pod(member)),
        Step::Configure { member, apply: false } => ("Check the settings for", pod(member)),
        Step::GrowPvc { member, bytes, .. } => {
            return Some((format!("Expand to {} the volume of", size(*bytes)), pod(member)));
        }
        Step::OwnPvc { member, owned: true, .. } => {
            ("When the cluster is deleted, also delete", pvc(member))
        }
        Step::OwnPvc { member, owned: false, .. } => {
            ("When the cluster is deleted, keep", pvc(member))
        }
        Step::DeletePvc { member, .. } => ("Delete", format!("PVC {}", pvc(member))),
        Step::MoveKeys { from: (member, _), .. }
        | Step::Operate { member, operation: Operation::Migrate { .. }, .. } => {
            ("Move slots away from", shard(&member.shard))
        }
        Step::Operate { member, operation: Operation::Failover(_), .. }
        | Step::CommandAgent { member, command: Command::SwitchOver { .. } } => {
            ("Make another pod the primary of", shard(&member.shard))
        }
        Step::CreateJob(job) => ("Run", format!("Job {}", job.kind().name(names))),
        Step::DeleteJob { kind, .. } => ("Delete", format!("Job {}", kind.name(names))),
        Step::StartBackup { name, .. } => ("Take", format!("backup {name}")),
        _ => return None,
    };
    Some((action.to_owned(), subject))
}

/// With the reason by which the manual explains each.
pub fn findings(plan: &Plan) -> Vec<String> {
    // These wait for the plan's own first steps, and would read as faults of the cluster.
    let is_passing = |stage, reason| {
        stage == "rolling-update" || [reason::RESHARDING, reason::UNSAFE_STEP].contains(&reason)
    };
    let lines = plan.findings.iter().filter_map(|found| {
        let reason = found.finding.reason;
        let word = match found.severity {
            _ if reason == reason::AWAITING_MAINTENANCE_WINDOW => return None,
            Severity::Waiting if is_passing(found.stage, reason) => return None,
            Severity::Waiting => "Note",
            Severity::Warning => "Warning",
            Severity::Blocked => "Needs you",
        };
        Some(format!("{word} ({reason}): {}", found.finding))
    });
    lines.collect()
}

/// `outlook` is the status that the plan would give.
pub fn wait_for_window(outlook: &ValkeyClusterStatus, now: Timestamp) -> Option<String> {
    let maintenance = outlook.maintenance.as_ref()?;
    let opens = moment(maintenance.next_window.as_ref()?, now);
    // The operator lists work only once it is next, which may be after a new shard has started.
    let foreseen = [
        outlook.pods_to_replace.map(|pods| format!("replacing {}", count(pods, "pod"))),
        outlook.slots_to_move.map(|slots| format!("moving {}", count(slots, "slot"))),
    ];
    let work = match &maintenance.waiting {
        none if none.is_empty() => foreseen.into_iter().flatten().collect(),
        listed => listed.clone(),
    };
    (!work.is_empty()).then(|| {
        format!(
            "This waits for the maintenance window, which opens at {opens}: {}",
            work.join("; ")
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use valkey_operator::reconcile::snapshot::ObjectId;
    use valkey_operator_api::ValkeyCluster;
    use valkey_operator_contract::MemberId;
    use valkey_operator_resources::OperatorConfig;

    use super::*;

    #[test]
    fn like_steps_make_one_sentence_and_bookkeeping_makes_none() {
        let cluster = ValkeyCluster::new("db", from_value(json!({})).unwrap());
        let (member, uid) = (MemberId { shard: 1, ordinal: 0 }, String::new);
        let steps = [
            Step::WriteSecrets(Vec::new()),
            Step::CreateStatefulSet { shard: 2, size: 2 },
            Step::Apply(ObjectId::HeadlessService),
            Step::RefreshMounts { member, revision: String::new() },
            Step::CreateStatefulSet { shard: 3, size: 2 },
            Step::OrphanStatefulSet { shard: 0, uid: uid() },
            Step::WriteTemplate { shard: 0, uid: uid(), is_canary: true },
            Step::GrowPvc { member, uid: uid(), bytes: 2 << 30 },
            Step::Resize { shard: 1, uid: uid(), from: 2, to: 3, spare: false },
            Step::EvictPod { member, uid: uid() },
        ];
        assert_eq!(
            actions(steps.iter(), &Blueprint::new(&cluster, OperatorConfig::default())),
            [
                "Create or update the Secrets, Service db-nodes.",
                "Start the pods of shard 2, shard 3.",
                "Use the new spec for the next pods of shard 0.",
                "Expand to 2.0 GiB the volume of db-1-0.",
                "Go from 2 to 3 pods in shard 1.",
                "Replace db-1-0.",
            ]
        );
    }

    #[test]
    fn only_work_behind_a_closed_window_is_said_to_wait() {
        let line = |status| {
            wait_for_window(&from_value(status).unwrap(), "2030-01-01T00:00:00Z".parse().unwrap())
        };
        let closed = json!({"nextWindow": "2030-01-01T02:00:00Z"});
        assert_eq!(
            line(json!({"maintenance": closed, "podsToReplace": 4, "slotsToMove": 10})).unwrap(),
            "This waits for the maintenance window, which opens at 2030-01-01T02:00:00Z (in 2 hours): \
             replacing 4 pods; moving 10 slots"
        );
        let listed = json!({"nextWindow": "2030-01-01T02:00:00Z", "waiting": ["a switchover"]});
        assert!(line(json!({"maintenance": listed})).unwrap().ends_with("): a switchover"));
        assert_eq!(line(json!({"maintenance": closed})), None);
        assert_eq!(line(json!({"maintenance": {}, "podsToReplace": 4})), None);
    }
}
